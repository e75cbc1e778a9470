"""Finding unusual rows in a stream, without labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from .._core import Core
from ..estimator.base import Fitted, Predictor
from ..estimator.scoring import AnomalyScoring, flat

__all__ = ["HalfSpaceTrees"]


class HalfSpaceTrees(OutlierMixin, AnomalyScoring, Predictor):
    """Half-space trees (Tan et al. 2011): a row is unusual where few recent rows have been.

    `predict` gives 1 for inliers and -1 for outliers, and scores are negative for outliers. Columns
    need no scaling. The first 24 rows score 0. Like any stream, `fit` leaves a model of the latest
    rows. It then sets the threshold so that `contamination` of all its rows are outliers.

    Parameters
    ----------
    n_estimators : int
        The number of trees, up to 10,000.
    random_state : int, RandomState or None
        The seed of the cuts.
    contamination : float in (0, 0.5]
        About the share of ordinary rows that are flagged. It sets only the threshold, and may be
        changed between calls.
    max_depth : int
        The cuts on a row's way, up to 20. Memory doubles with each.
    window_size : int
        The rows from which a tree takes what is usual. Something new is flagged until it has lasted
        for two to three windows.
    categorical_features : sequence of int, optional
        The columns of an array that hold category codes. In a `Pipeline`, the encoder decides.

    Attributes
    ----------
    offset_ : float
        The threshold: a row is an outlier when its `score_samples` is below it.
    """

    offset_ = Fitted()

    def __init__(
        self,
        n_estimators: int = 25,
        random_state: Any = None,
        *,
        contamination: float = 0.01,
        max_depth: int = 8,
        window_size: int = 1000,
        categorical_features: Sequence[int] | None = None,
    ) -> None:
        self._store(locals())

    def _scoring(self) -> Core:
        return self._core or self._blank()

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each row's score less the threshold, negative for outliers."""
        return flat(self._output("score", X))

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """How usual each row is: about 0 for an average row, and -1 for one in a hundred."""
        return self.decision_function(X) + float(self.offset_)
