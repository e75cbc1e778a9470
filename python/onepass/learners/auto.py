"""The default model."""

from __future__ import annotations

from ..estimator.base import Classifier, Fitted, Regressor

__all__ = ["AutoClassifier", "AutoRegressor"]


class AutoClassifier(Classifier):
    """A blend of the base rate, AdaGrad, a factorisation machine and boosted trees.

    It needs no tuning. While it learns, it also follows the latest labels; after `fit`, and when
    frozen, it predicts with the blend that holds up without them. A member that earns nothing is
    put to sleep, and tried again later.

    Parameters
    ----------
    fm, trees : bool
        Whether it has those members. Without the trees, it can be merged.
    random_state : int or None
        Seeds the trees. None is 0.

    Attributes
    ----------
    blend_ : ndarray
        The weights of AdaGrad, the factorisation machine and the trees, when frozen.
    """

    blend_ = Fitted()

    def __init__(
        self, *, fm: bool = True, trees: bool = True, random_state: int | None = None
    ) -> None:
        self._store(locals())


class AutoRegressor(Regressor):
    """`AutoClassifier` for a quantity, in any units."""

    blend_ = Fitted()

    def __init__(
        self, *, fm: bool = True, trees: bool = True, random_state: int | None = None
    ) -> None:
        self._store(locals())
