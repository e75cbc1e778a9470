"""Online convex optimisation: play a point, suffer a convex loss, update.

>>> player = GradientDescent(Ball(2), eta=0.5, schedule="constant")
>>> player.update([1.0, 0.0])
>>> player.point
array([-0.5,  0. ])
"""

from __future__ import annotations

import json
import operator
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from .estimator import specs
from .inputs import arrays

__all__ = [
    "AdaGrad",
    "Ball",
    "Box",
    "CoinBetting",
    "Domain",
    "FollowTheLeader",
    "FollowTheRegularizedLeader",
    "Game",
    "GradientDescent",
    "MirrorDescent",
    "OnlineNewtonStep",
    "Player",
    "Simplex",
    "Space",
    "play",
]

Vector = NDArray[np.float64]
Schedule = Literal["constant", "sqrt", "strongly_convex"]
Geometry = Literal["euclidean", "entropic"]
Loss = Literal["linear", "squared", "hinge", "logistic"]


def _choice(name: str, value: str, choices: Any) -> str:
    if value not in get_args(choices):
        raise ValueError(f"{name} must be one of {', '.join(get_args(choices))}; got {value!r}")
    return value


class Domain:
    """A convex set in `dim` dimensions whose points are at most `diameter` apart."""

    def __init__(self, dim: int, description: Any) -> None:
        self.dim = operator.index(dim)
        if self.dim < 1:
            raise ValueError(f"dim must be in the range [1, inf); got {dim}")
        self.diameter = _core.Player.diameter(self.dim, json.dumps(description))
        self._description = description

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of dimension {self.dim} and diameter {self.diameter:g}>"


class Space(Domain):
    """Every point."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, "space")


class Ball(Domain):
    """The points within `radius` of the origin."""

    def __init__(self, dim: int, radius: float = 1.0) -> None:
        super().__init__(dim, {"ball": {"radius": specs._encode("radius", float(radius))}})


class Box(Domain):
    """The points between `low` and `high`, each one number or one per dimension."""

    def __init__(self, dim: int, low: ArrayLike = -1.0, high: ArrayLike = 1.0) -> None:
        corners = {}
        for name, corner in ("low", low), ("high", high):
            if np.shape(corner) not in [(), (dim,)]:
                raise ValueError(
                    f"{name} must be one number or {dim}; got shape {np.shape(corner)}"
                )
            corners[name] = specs._encode(name, np.full(dim, corner, dtype=float))
        super().__init__(dim, {"box": corners})


class Simplex(Domain):
    """The vectors whose entries are not negative and sum to 1."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim, "simplex")


class Player:
    """A method with its state. It starts at the point of `domain` that is nearest the origin."""

    def __init__(self, domain: Domain, method: str, **parameters: Any) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"domain must be a Space, Ball, Box or Simplex; got {domain!r}")
        for name, value in parameters.items():
            if isinstance(value, str) and name not in ("schedule", "geometry"):
                raise TypeError(f"{name} cannot be text; got {value!r}")
        self.domain = domain
        encoded = {name: specs._encode(name, value) for name, value in parameters.items()}
        setup = {"dim": domain.dim, "domain": domain._description, "method": {method: encoded}}
        self._core = _core.Player(json.dumps(setup))

    @property
    def point(self) -> Vector:
        """The point for the coming round."""
        return self._core.point()

    @property
    def average(self) -> Vector:
        """The mean of the points played so far."""
        return self._core.average()

    @property
    def rounds(self) -> int:
        """How many rounds have been played."""
        return self._core.rounds

    def update(self, gradient: ArrayLike) -> None:
        """End the round with a subgradient of its loss at `point`."""
        self._core.update(np.asarray(gradient, dtype=np.float64).ravel())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} in {self.domain} after {self.rounds} rounds>"


class FollowTheLeader(Player):
    """Play the point that would have lost least so far.

    `update` takes each loss to be linear plus ``strong_convexity * |w|² / 2``. `play` follows the
    leader of the losses themselves; with targets, that is a full solve in every round.
    """

    def __init__(self, domain: Domain, strong_convexity: float = 0.0) -> None:
        super().__init__(domain, "leader", strong_convexity=strong_convexity)


def _steps(eta: float, schedule: str, geometry: str | None) -> dict[str, Any]:
    return {
        "eta": eta,
        "schedule": _choice("schedule", schedule, Schedule),
        "geometry": geometry and _choice("geometry", geometry, Geometry),
    }


class FollowTheRegularizedLeader(Player):
    """Map minus the step size times the summed gradients into the domain.

    With a constant step this is lazy projection, and with a falling one dual averaging (Nesterov
    2009). The entropic geometry gives Hedge. The parameters are those of `MirrorDescent`.
    """

    def __init__(
        self,
        domain: Domain,
        eta: float = 1.0,
        schedule: Schedule = "sqrt",
        geometry: Geometry = "euclidean",
    ) -> None:
        super().__init__(domain, "regularized_leader", **_steps(eta, schedule, geometry))


class MirrorDescent(Player):
    """Step against the gradient, staying near the last point in the given geometry.

    "euclidean" is `GradientDescent`, whose `eta` and `schedule` these are. "entropic", on a
    simplex, is exponentiated gradient. None means entropic on a simplex and Euclidean elsewhere.
    """

    def __init__(
        self,
        domain: Domain,
        eta: float = 1.0,
        schedule: Schedule = "sqrt",
        geometry: Geometry | None = None,
    ) -> None:
        super().__init__(domain, "mirror", **_steps(eta, schedule, geometry))


class GradientDescent(MirrorDescent):
    """Projected subgradient descent (Zinkevich 2003).

    The step of round t is `eta` for "constant", ``eta / sqrt(t)`` for "sqrt", and ``eta / t`` for
    "strongly_convex", where `eta` should be one over the losses' strong convexity.
    """

    def __init__(self, domain: Domain, eta: float = 1.0, schedule: Schedule = "sqrt") -> None:
        super().__init__(domain, eta, schedule, "euclidean")


class AdaGrad(Player):
    """Step by `eta` over the root of the summed squared gradients (Duchi et al. 2011).

    `per_coordinate` keeps a sum for each coordinate; it needs a box or all of space, and is the
    default there. `eta` defaults to the diameter (or each side) over ``sqrt(2)``, or 1 in space.
    """

    def __init__(
        self, domain: Domain, eta: float | None = None, per_coordinate: bool | None = None
    ) -> None:
        super().__init__(domain, "adagrad", eta=eta, per_coordinate=per_coordinate)


class OnlineNewtonStep(Player):
    """Logarithmic regret for exp-concave losses (Hazan et al. 2007), at ``dim ** 2`` a round.

    `lipschitz` bounds the gradients' length. `gamma` and `epsilon` default to the paper's values,
    which need a bounded domain; those are cautious, and a smaller `epsilon` often does better.
    """

    def __init__(
        self,
        domain: Domain,
        exp_concavity: float = 1.0,
        lipschitz: float = 1.0,
        *,
        gamma: float | None = None,
        epsilon: float | None = None,
    ) -> None:
        bounds = {"exp_concavity": exp_concavity, "lipschitz": lipschitz}
        super().__init__(domain, "newton", gamma=gamma, epsilon=epsilon, **bounds)


class CoinBetting(Player):
    """Krichevsky-Trofimov betting (Orabona and Pál 2016): all of space, and no step size.

    `wealth` is the first stake. A gradient longer than `lipschitz` is refused.
    """

    def __init__(self, domain: Space, wealth: float = 1.0, lipschitz: float = 1.0) -> None:
        super().__init__(domain, "coin", wealth=wealth, lipschitz=lipschitz)


@dataclass(frozen=True, eq=False)
class Game:
    """What `play` returns.

    Attributes
    ----------
    losses : ndarray of shape (rounds,)
        The player's loss in each round.
    regret : ndarray of shape (rounds,)
        After each round, the player's total loss less that of `comparator`.
    average : ndarray of shape (dim,)
        The mean of the points played in this game.
    comparator : ndarray of shape (dim,)
        The best fixed point for the whole game, unless another was given.
    points : ndarray of shape (rounds, dim), or None
        The points played, with `keep_points`.
    """

    losses: Vector
    regret: Vector
    average: Vector
    comparator: Vector
    points: Vector | None


def play(
    player: Player,
    X: Any,
    y: ArrayLike | None = None,
    *,
    loss: Loss = "linear",
    comparator: ArrayLike | None = None,
    keep_points: bool = False,
) -> Game:
    """Let `player` go on through one round per row of `X`. After an error it is unchanged.

    Parameters
    ----------
    X, y : arrays
        Each round's row x and target y. Hinge and logistic targets are 1, and -1 or 0.
    loss : {"linear", "squared", "hinge", "logistic"}
        ``x·w``; ``(x·w - y)² / 2``, or ``|w - x|² / 2`` without `y`; ``max(0, 1 - y x·w)``;
        ``log(1 + exp(-y x·w))``.
    comparator : array or None
        A point to measure regret against, which saves the search for the best one.
    keep_points : bool
        Whether to return every point played.
    """
    losses, regret, average, fixed, points = player._core.play(
        arrays.matrix(X),
        None if y is None else arrays.targets(y, labels=False, several=False),
        _choice("loss", loss, Loss),
        None if comparator is None else np.asarray(comparator, dtype=float).ravel().tolist(),
        keep_points,
    )
    kept = points.reshape(len(losses), -1) if keep_points else None
    return Game(losses, regret, average, fixed, kept)
