"""Feature maps whose inner products approximate a kernel, and a learner that runs behind one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.metaestimators import available_if

from .._core import Core
from ..estimator.base import Fitted, Learner, Transformer, Wrapper
from ..estimator.scoring import AnomalyScoring, ClassScoring, Method, if_offered
from ..inputs import arrays

__all__ = ["KernelApproximation", "Nystroem", "RandomFourierFeatures"]


def _if_estimator_has(name: str) -> Callable[[Method], Method]:
    decorator: Callable[[Method], Method] = available_if(lambda self: hasattr(self.estimator, name))
    return decorator


class _FeatureMap(Transformer):
    n_components: int
    components_ = Fitted()

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Start afresh with rows like these."""
        return super().fit(X)

    def transform_one(self, x: Any) -> NDArray[np.float64]:
        """The new features of one row. Works before anything is learned."""
        features: NDArray[np.float64] = (self._core or self._learning()).output_one("transform", x)
        return features

    @property
    def _n_features_out(self) -> int:
        self._fitted()
        return self.n_components


class RandomFourierFeatures(_FeatureMap):
    """Cosines of random projections (Rahimi and Recht 2007). Only the rows' width is learned.

    Parameters
    ----------
    kernel : {"rbf", "laplacian"}
        The kernel to approximate.
    gamma : float or None
        Its scale. None means ``1 / n_features``.
    n_components : int
        The number of features. The error falls as its square root.
    random_state : int, RandomState or None
        Decides the projections.

    Attributes
    ----------
    components_, random_offset_ : ndarray
        The features are ``sqrt(2 / n_components) * cos(X @ components_.T + random_offset_)``.
    """

    random_offset_ = Fitted()

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float | None = None,
        n_components: int = 100,
        random_state: Any = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_components = n_components
        self.random_state = random_state


class Nystroem(_FeatureMap):
    """Coordinates in the span of some landmark rows (Williams and Seeger 2001).

    `fit` samples the landmarks that scikit-learn's class does, and gives its features up to a
    rotation. In a stream, the first rows that differ enough become landmarks: each fills one more
    column, which was zero until then, and leaves the others as they were.

    Parameters
    ----------
    kernel : {"rbf", "laplacian", "polynomial", "linear"}
        The kernel to approximate.
    gamma, coef0, degree : float or None
        Its parameters. None means ``1 / n_features``, 1 and 3.
    kernel_params : dict or None
        Another way to give those three.
    n_components : int
        The number of features, and the most landmarks.
    random_state : int, RandomState or None
        Decides the sample that `fit` takes.
    n_jobs : int or None
        Ignored; see `onepass.set_threads`.

    Attributes
    ----------
    components_, component_indices_ : ndarray
        The landmarks, and which rows they were. Rows that add nothing are left out.
    normalization_ : ndarray
        The features are ``kernel(X, components_) @ normalization_.T``.
    """

    component_indices_ = Fitted()
    normalization_ = Fitted()

    def __init__(
        self,
        kernel: str = "rbf",
        *,
        gamma: float | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: Mapping[str, float] | None = None,
        n_components: int = 100,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _parameters(self, kind: type) -> dict[str, Any]:
        given = super()._parameters(kind)
        del given["n_jobs"], given["kernel_params"]
        others = self.kernel_params or {}
        return given | {name: value for name, value in others.items() if given.get(name) is None}

    def _seed(self) -> int:
        return 0  # drawing one would shift the sample

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Take a random sample of the rows as landmarks."""
        core, rows = self._new_core(), arrays.matrix(X)
        count = X.shape[0] if hasattr(X, "shape") else len(rows)
        sampled = np.zeros(count, dtype=bool)
        order = check_random_state(self.random_state).permutation(count)
        sampled[order[: self.n_components]] = True
        return self._fit(core, X, None, sampled)


class KernelApproximation(ClassScoring, AnomalyScoring, Wrapper):
    """A learner behind a feature map, learned, scored and saved as one model.

    It classifies, regresses or finds outliers as `estimator` does. `fit` makes one pass, in order.

    Parameters
    ----------
    features : RandomFourierFeatures or Nystroem
        The map. Only its parameters are used. None means ``RandomFourierFeatures()``.
    estimator : learner
        Any onepass learner that takes real numbers a row at a time. It must be given, and only its
        parameters are used.

    Attributes
    ----------
    coef_, intercept_, offset_ : ndarray
        Those of the estimator, over the new features.
    components_ : ndarray
        Those of the map.
    """

    coef_ = Fitted("scores")
    intercept_ = Fitted("scores")
    offset_ = Fitted()
    components_ = Fitted()

    def __init__(
        self, features: RandomFourierFeatures | Nystroem | None = None, estimator: Any = None
    ) -> None:
        self.features = features
        self.estimator = estimator

    def _parameters(self, kind: type) -> dict[str, Any]:
        given = super()._parameters(kind)
        for name, part in given.items():
            if not isinstance(part, Learner | None):
                raise ValueError(f"{name} must be a onepass estimator; got {part!r}")
        return given

    def _seed(self) -> int:
        return self.features._seed() if isinstance(self.features, Learner) else 0

    def _scoring(self) -> Core:
        return self._core or self._blank()

    def _targets(self, y: Any) -> Any:
        return self.estimator._targets(y)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The class or value of each row; with `return_std`, also its uncertainty."""
        return self._predict(X, return_std)

    @if_offered("probability")
    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """The probability of each class, for one row. Works before anything is learned."""
        return (self._core or self._blank()).predict_proba_one(x)

    @_if_estimator_has("score_samples")
    def score_samples(self, X: Any) -> Any:
        """An anomaly detector's scores before its offset is taken off."""
        return self.decision_function(X) + self.offset_

    @_if_estimator_has("score")
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """A classifier's accuracy, or a regressor's R²."""
        measure = accuracy_score if is_classifier(self) else r2_score
        return measure(y, self.predict(X), sample_weight=sample_weight)

    @_if_estimator_has("fit_predict")
    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Learn from these rows, then mark each as an inlier (1) or an outlier (-1)."""
        return self.fit(X).predict(X)

    def __sklearn_tags__(self) -> Tags:
        known = isinstance(self.estimator, Learner)
        return get_tags(self.estimator) if known else super().__sklearn_tags__()
