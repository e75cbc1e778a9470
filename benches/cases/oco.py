"""Whole games against NumPy loops. Both sides give the losses, the average and the regret."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from onepass import oco

from ..harness import Quality, Run, Work, case

ROUNDS = 10_000


def descent_on_ball(X: Any, y: Any) -> Any:
    w, points = np.zeros(X.shape[1]), np.empty_like(X)
    for t, x in enumerate(X):
        points[t] = w
        w -= x / math.sqrt(t + 1)
        w /= max(1.0, math.sqrt(w.dot(w)))
    best = -X.sum(axis=0)
    losses = np.einsum("ij,ij->i", X, points)
    return points.mean(axis=0), np.cumsum(losses - X @ (best / np.linalg.norm(best)))


def exponentiated_gradient(X: Any, y: Any) -> Any:
    logarithms, points = np.zeros(X.shape[1]), np.empty_like(X)
    for t, x in enumerate(X):
        w = np.exp(logarithms - logarithms.max())
        points[t] = w / w.sum()
        logarithms -= x / math.sqrt(t + 1)
    losses = np.einsum("ij,ij->i", X, points)
    return points.mean(axis=0), np.cumsum(losses - X[:, X.sum(axis=0).argmin()])


def logistic_descent_on_ball(X: Any, y: Any) -> Any:
    """Measured against the origin, so that neither side searches for the best point."""
    w, points = np.zeros(X.shape[1]), np.empty_like(X)
    for t, (x, label) in enumerate(zip(X, y.tolist(), strict=True)):
        points[t] = w
        w += x * (label / (1 + math.exp(label * w.dot(x))) / math.sqrt(t + 1))
        w /= max(1.0, math.sqrt(w.dot(w)))
    losses = np.logaddexp(0, -y * np.einsum("ij,ij->i", X, points))
    return points.mean(axis=0), np.cumsum(losses - math.log(2))


def _play(kind: str, X: Any, y: Any) -> oco.Game:
    dim = X.shape[1]
    if kind == "logistic":
        player = oco.GradientDescent(oco.Ball(dim))
        return oco.play(player, X, y, loss="logistic", comparator=np.zeros(dim))
    return oco.play(oco.MirrorDescent((oco.Ball if kind == "linear" else oco.Simplex)(dim)), X)


def _regret_at_the_centre(kind: str, X: Any) -> float:
    """That of a player who never moves from the origin, or from equal weights."""
    totals = X.sum(axis=0)
    regrets = {"linear": np.linalg.norm(totals), "experts": totals.mean() - totals.min()}
    return float(regrets.get(kind, 0))


LOOPS: dict[str, Callable[[Any, Any], Any]] = {
    "linear": descent_on_ball,
    "experts": exponentiated_gradient,
    "logistic": logistic_descent_on_ball,
}


@case("oco/{kind}/{dim}", kind="linear", dim=100, target=20)
@case("oco/{kind}/{dim}", kind="logistic", dim=100, target=20)
@case("oco/{kind}/{dim}", kind="experts", dim=100, target=20)
def game(small: bool, kind: str, dim: int) -> Work:
    rng = np.random.default_rng(0)
    # The columns differ in their means, or no expert would be better than another.
    X = (rng.normal(size=(ROUNDS, dim)) + np.linspace(0, 0.2, dim)) / math.sqrt(dim)
    y = np.sign(X.sum(axis=1) + rng.normal(size=ROUNDS))
    ours = Run(lambda: _play(kind, X, y), quality=lambda game: float(game.regret[-1]))
    theirs = Run(lambda: LOOPS[kind](X, y), quality=lambda found: float(found[1][-1]))
    staying = Quality("regret", _regret_at_the_centre(kind, X), higher_is_better=False)
    return Work(ROUNDS, ours, {"NumPy": lambda: theirs}, staying)
