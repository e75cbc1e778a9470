"""Factorisation machines."""

from __future__ import annotations

from ..estimator.base import Classifier, Regressor

__all__ = ["FMClassifier", "FMRegressor"]


class FMClassifier(Classifier):
    """A linear model plus a learned product for every pair of features.

    In a `Pipeline` it is field-aware (Juan et al. 2016): a value has a vector per column, up to
    15. On an array, a column has one vector (Rendle 2010), and should be roughly centred. `fit`
    makes one pass.

    Parameters
    ----------
    rank : int
        The length of a vector.
    eta0 : float
        The vectors' AdaGrad rate. A row of more than ten features is learned more gently.
    loss, epsilon
        As for `AdaGradClassifier`.
    random_state : int or None
        Seeds the first vectors. None is 0, so that models which began apart can be merged.
    """

    def __init__(
        self,
        rank: int = 4,
        *,
        eta0: float = 0.25,
        loss: str = "log_loss",
        epsilon: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self._store(locals())


class FMRegressor(Regressor):
    """`FMClassifier` for a quantity, in any units.

    `loss`, `epsilon` and `quantile` are as for `AdaGradRegressor`.
    """

    def __init__(
        self,
        rank: int = 4,
        *,
        eta0: float = 0.25,
        loss: str = "squared_error",
        epsilon: float = 0.1,
        quantile: float = 0.5,
        random_state: int | None = None,
    ) -> None:
        self._store(locals())
