"""A bandit's frozen policy, which needs no scikit-learn."""

from __future__ import annotations

import json
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from .._core import BanditCore

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Choosing:
    """What a bandit and its frozen policy share."""

    def _current(self) -> BanditCore:
        raise NotImplementedError

    def choose(self, context: Any, actions: Any) -> tuple[int, float]:
        """Draw one of `actions`. Returns its position, and the probability that it had.

        `context` is a dict, or None. `actions` is a list of dicts or of plain values, or a frame.
        """
        return self._current().choose(context, actions)

    def probabilities(self, context: Any, actions: Any) -> NDArray[np.float64]:
        """The probability with which `choose` would now take each action."""
        return self._current().assess(context, actions, False)

    def predict_rewards(self, context: Any, actions: Any) -> NDArray[np.float64]:
        """The reward that is expected of each action; 0 before anything is learned."""
        return self._current().assess(context, actions, True)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to a file that `onepass.load` opens."""
        self._current().save(path)

    @property
    def n_events_(self) -> int:
        """The number of rewards that have been learned."""
        return self._current().rows_learned


class Policy(Choosing):
    """What `Bandit.freeze` returns. It learns no more, and explores as much as the bandit did."""

    def __init__(self, core: BanditCore) -> None:
        self._core = core

    def _current(self) -> BanditCore:
        return self._core

    def freeze(self) -> Self:
        """Itself."""
        return self

    def __repr__(self) -> str:
        explore = json.loads(self._core.settings)["explore"]
        return f"<Policy: {explore}, after {self.n_events_:,} events>"
