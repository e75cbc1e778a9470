"""Gradient-boosted trees for a stream."""

from __future__ import annotations

from ..estimator.base import Classifier, Regressor

__all__ = ["OnlineGradientBoostingClassifier", "OnlineGradientBoostingRegressor"]


class OnlineGradientBoostingClassifier(Classifier):
    """Boosted trees that are renewed one at a time, on a window of the latest rows.

    In a `Pipeline` they take missing values and categories, ids included. `fit` makes one pass.

    Parameters
    ----------
    n_estimators : int
        The trees for each score: one score for two classes, and otherwise one per class. Older
        trees count for less.
    learning_rate : float
        The share of its Newton step that a new tree takes.
    max_leaf_nodes : int
        From 2 to 128.
    l2_regularization : float
        Shrinks a leaf as if it held this much more curvature, at a gradient of 0.
    window : int
        The rows that trees are grown on. Records of more than 170 columns get fewer, and so does an
        array of more than 511.
    loss, epsilon
        As for `AdaGradClassifier`.
    random_state : int or None
        Seeds the draws of rows, columns and bin edges.
    """

    def __init__(
        self,
        n_estimators: int = 128,
        *,
        learning_rate: float = 0.22,
        max_leaf_nodes: int = 32,
        l2_regularization: float = 8.0,
        window: int = 65_536,
        loss: str = "log_loss",
        epsilon: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self._store(locals())


class OnlineGradientBoostingRegressor(Regressor):
    """`OnlineGradientBoostingClassifier` for a quantity, in any units.

    `loss`, `epsilon` and `quantile` are as for `AdaGradRegressor`.
    """

    def __init__(
        self,
        n_estimators: int = 128,
        *,
        learning_rate: float = 0.3,
        max_leaf_nodes: int = 32,
        l2_regularization: float = 8.0,
        window: int = 65_536,
        loss: str = "squared_error",
        epsilon: float = 0.1,
        quantile: float = 0.5,
        random_state: int | None = None,
    ) -> None:
        self._store(locals())
