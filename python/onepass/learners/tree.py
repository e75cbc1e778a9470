"""A decision tree that grows from a stream."""

from __future__ import annotations

from collections.abc import Sequence

from ..estimator.base import Classifier, Fitted

__all__ = ["HoeffdingTreeClassifier"]


class HoeffdingTreeClassifier(Classifier):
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

    Attributes
    ----------
    n_leaves_, n_active_leaves_, depth_, nbytes_ : int
        Its size. A leaf is active while it has the statistics to split.
    feature_importances_ : ndarray
        Each column's share of the information gained by splits.
    """

    depth_ = Fitted()
    feature_importances_ = Fitted()
    n_active_leaves_ = Fitted()
    n_leaves_ = Fitted()
    nbytes_ = Fitted()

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
    ) -> None:
        self.grace_period = grace_period
        self.max_depth = max_depth
        self.delta = delta
        self.tau = tau
        self.leaf_prediction = leaf_prediction
        self.max_size = max_size
        self.categorical_features = categorical_features
