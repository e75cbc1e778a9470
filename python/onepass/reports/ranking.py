"""Which metric ranks models, and whether a difference between two could be chance."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

from .summary import FROZEN, METRICS, OF_GROUPS

# The first of these that any model has is the default.
DEFAULTS = ("log_loss", "deviance", "pinball", "rmse", "auc", "accuracy")
_LOSSES = ("log_loss", "brier", "rmse", "mae", "deviance", "pinball", "width")
_OF_QUANTITIES = ("rmse", "mae", "r2", "deviance", "pinball", "width")
_RANKING = [key for key in METRICS if key not in ("predicted_over_observed", "coverage")]


class Difference(NamedTuple):
    """One model's metric minus another's, with the bounds of a 95% interval."""

    mean: float
    low: float
    high: float


def check(metric: str, task: str | None = None) -> None:
    """Refuse a `metric` that cannot rank models, or not those for `task`."""
    of_task = {
        None: list(_RANKING),
        "classification": [key for key in _RANKING if key not in _OF_QUANTITIES],
        "regression": [*_OF_QUANTITIES, *OF_GROUPS],
    }
    if task not in of_task:
        raise ValueError("models that learn without a label have no metric to be ranked by")
    if str(metric).removeprefix(FROZEN) not in of_task[task]:
        where = f" for {task}" if task else ""
        choices = ", ".join(of_task[task])
        raise ValueError(
            f"{metric!r} is no metric to rank by{where}; choose from {choices}, "
            f"or one of those after {FROZEN}"
        )


def as_loss(scores: Mapping[str, float], metric: str) -> float:
    """A key that sorts the best first, and last those that lack the metric."""
    if metric not in scores:
        return math.inf
    return scores[metric] if metric.removeprefix(FROZEN) in _LOSSES else -scores[metric]


def margin(first: Mapping[str, Any], second: Mapping[str, Any], metric: str) -> float:
    """Half the width of the 95% interval of a difference, from the two models' jackknives.

    Each batch of rows is left out of both models at once, so what they share cancels.
    """
    if metric in OF_GROUPS:
        first, second = first["of_groups"], second["of_groups"]
    if len(first["without"]) != len(second["without"]):
        return math.inf  # models of different ages were frozen at different rows
    weights, shifts = [], []
    whole = first["whole"][metric] - second["whole"][metric]
    for (weight, mine), (_, theirs) in zip(first["without"], second["without"], strict=True):
        if metric not in mine or metric not in theirs:
            return math.inf  # one batch holds all the rows of a class
        weights.append(weight)
        shifts.append(mine[metric] - theirs[metric] - whole)
    return _jackknife_margin([weight / sum(weights) for weight in weights], shifts)


def _jackknife_margin(shares: Sequence[float], shifts: Sequence[float]) -> float:
    # Batches of unequal weight count as fewer.
    batches = 1 / sum(share**2 for share in shares)
    if batches < 3:
        return math.inf
    spread = sum(((1 - share) * shift) ** 2 for share, shift in zip(shares, shifts, strict=True))
    return _student_quantile(batches - 1) * math.sqrt(spread * batches / (batches - 1))


def _student_quantile(freedom: float) -> float:
    """The 97.5% point, by the Cornish-Fisher expansion; SciPy is too slow to import."""
    z = NormalDist().inv_cdf(0.975)
    first = (z**3 + z) / 4
    second = (5 * z**5 + 16 * z**3 + 3 * z) / 96
    third = (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
    return z + first / freedom + second / freedom**2 + third / freedom**3
