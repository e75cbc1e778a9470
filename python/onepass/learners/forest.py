"""Random forests that follow a changing stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..estimator.base import Classifier, Fitted, Regressor
from .ensemble import Bag

__all__ = ["AdaptiveForestClassifier", "AdaptiveForestRegressor"]


class _Forest(Bag):
    n_warnings_ = Fitted()

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of splits, as the mean over the trees that have any."""
        shares: NDArray[np.float64] = np.sum([t.feature_importances_ for t in self.estimators_], 0)
        return shares / (shares.sum() or 1.0)


class AdaptiveForestClassifier(Classifier, _Forest):
    """An adaptive random forest (Gomes et al. 2017) of Hoeffding trees.

    Each tree learns each row a Poisson number of times, and each leaf sees a random subset of the
    columns. When a tree's error seems to rise, another starts to grow in the background, and takes
    its place once the rise is certain. Trees vote by their recent accuracy, and the vote is
    calibrated. `fit` makes one pass. Large batches use threads, with the same result as on one.

    Parameters
    ----------
    n_estimators : int
        The number of trees, up to 10,000.
    random_state : int, RandomState or None
        The seed of the draws.
    max_features : {"sqrt", "log2"}, int, float or None
        The columns of each leaf: by a rule, a count, a fraction, or all.
    poisson_mean : float
        How often a tree learns a row, on average.
    warning_delta, drift_delta : float or None
        The bounds on false alarms of the `ADWIN` that starts a background tree, and of the one that
        replaces a tree. `None` turns either off.
    grace_period, max_depth, delta, tau, leaf_prediction, max_size, categorical_features
        Those of each `HoeffdingTreeClassifier`. The forest holds up to twice `n_estimators` trees
        of `max_size` MiB.

    Attributes
    ----------
    estimators_ : list
        Copies of the trees.
    estimator_errors_ : ndarray
        Each tree's error on rows that it had not yet learned, since it began to vote.
    estimator_weights_ : ndarray
        Each tree's vote.
    n_warnings_, n_replacements_ : ndarray
        For each place in the forest, the background trees started and the trees replaced.
    feature_importances_ : ndarray
        Each column's share of the gain of splits.
    """

    def __init__(
        self,
        n_estimators: int = 10,
        random_state: Any = None,
        *,
        max_features: str | float | None = "sqrt",
        poisson_mean: float = 6.0,
        warning_delta: float | None = 0.01,
        drift_delta: float | None = 0.001,
        grace_period: float = 50,
        max_depth: int | None = None,
        delta: float = 0.01,
        tau: float = 0.05,
        leaf_prediction: str = "nba",
        max_size: float = 32.0,
        categorical_features: Sequence[int] | None = None,
    ) -> None:
        self._store(locals())


class AdaptiveForestRegressor(Regressor, _Forest):
    """An adaptive random forest (Gomes et al. 2018) of `HoeffdingTreeRegressor`s.

    It predicts the mean of its trees, each weighted by the inverse square of its recent squared
    error. Neither the columns nor the target need scaling. The parameters and attributes are those
    of `AdaptiveForestClassifier`; `leaf_prediction` is "adaptive", "mean" or "model".
    """

    def __init__(
        self,
        n_estimators: int = 10,
        random_state: Any = None,
        *,
        max_features: str | float | None = 0.6,
        poisson_mean: float = 6.0,
        warning_delta: float | None = 0.01,
        drift_delta: float | None = 0.001,
        grace_period: float = 50,
        max_depth: int | None = None,
        delta: float = 0.01,
        tau: float = 0.05,
        leaf_prediction: str = "adaptive",
        max_size: float = 32.0,
        categorical_features: Sequence[int] | None = None,
    ) -> None:
        self._store(locals())
