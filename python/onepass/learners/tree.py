"""Decision trees that grow from a stream."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..estimator.base import Classifier, Fitted, Learner, Regressor

__all__ = ["HoeffdingTreeClassifier", "HoeffdingTreeRegressor"]


class _Tree(Learner):
    depth_ = Fitted()
    feature_importances_ = Fitted()
    n_active_leaves_ = Fitted()
    n_leaves_ = Fitted()
    nbytes_ = Fitted()


class HoeffdingTreeClassifier(Classifier, _Tree):
    """A Hoeffding tree (Domingos and Hulten 2000), with binary splits by information gain.

    A leaf splits once it has seen enough rows to be sure of its best column. A numeric split is a
    threshold, and a categorical one is one category against the rest. `fit` makes one pass.

    Parameters
    ----------
    grace_period : float
        The weight that a leaf takes in between attempts to split.
    max_depth : int, optional
        The most splits on a row's way.
    delta : float
        The chance of splitting on another column than an endless stream would choose.
    tau : float
        Columns whose gains are known to within this count as tied, and the leaf splits.
    leaf_prediction : {"nba", "nb", "mc"}
        Naive Bayes ("nb"), the majority ("mc"), or whichever has done better at the leaf.
    max_size : float
        The bound on the state, in MiB. At the bound, the leaves with the fewest errors drop their
        statistics and predict by majority.
    categorical_features : sequence of int, optional
        The columns of an array that hold category codes. In a `Pipeline`, the encoder decides.
    max_features : {"sqrt", "log2"}, int or float, optional
        How many columns each leaf draws at random: by a rule, a count or a fraction. By default
        a leaf has them all.
    calibrate : bool
        Temper naive Bayes' probabilities by how they have done so far. Alone, it is far too sure
        of itself.
    random_state : int, RandomState or None
        The seed of the draws of columns.

    Attributes
    ----------
    n_leaves_, n_active_leaves_, depth_, nbytes_ : int
        Its size. A leaf is active while it has the statistics to split.
    feature_importances_ : ndarray
        Each column's share of the information gained by splits.
    """

    # What a pickle of release 0.1 lacks.
    max_features = random_state = None
    calibrate = True

    def __init__(
        self,
        *,
        grace_period: float = 200,
        max_depth: int | None = None,
        delta: float = 1e-7,
        tau: float = 0.05,
        leaf_prediction: str = "nba",
        max_size: float = 100.0,
        categorical_features: Sequence[int] | None = None,
        max_features: str | float | None = None,
        calibrate: bool = True,
        random_state: Any = None,
    ) -> None:
        self._store(locals())


class HoeffdingTreeRegressor(Regressor, _Tree):
    """A Hoeffding tree that splits to reduce variance (Ikonomovska et al. 2011).

    Neither the columns nor the target need scaling. A prediction stays within the range of the
    targets so far. `fit` makes one pass.

    Parameters
    ----------
    leaf_prediction : {"adaptive", "mean", "model"}
        The mean of the leaf's targets, its linear models of all columns, or a blend of both by
        their recent errors at that leaf.
    grace_period, max_depth, delta, tau, max_size, categorical_features, max_features, random_state
        As for `HoeffdingTreeClassifier`. Here `tau` is a share of the best gain.

    Attributes
    ----------
    n_leaves_, n_active_leaves_, depth_, nbytes_ : int
        Its size. A leaf is active while it has the statistics to split.
    feature_importances_ : ndarray
        Each column's share of the variance that splits have removed.
    """

    def __init__(
        self,
        *,
        grace_period: float = 200,
        max_depth: int | None = None,
        delta: float = 1e-7,
        tau: float = 0.05,
        leaf_prediction: str = "adaptive",
        max_size: float = 100.0,
        categorical_features: Sequence[int] | None = None,
        max_features: str | float | None = None,
        random_state: Any = None,
    ) -> None:
        self._store(locals())
