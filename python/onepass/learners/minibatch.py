"""Unsupervised learners for which each call is one batch: k-means, PCA and dictionaries."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin
from sklearn.utils import check_array, check_random_state

from ..estimator import specs
from ..estimator.base import Fitted, Predictor, Transformer
from ..inputs import arrays

__all__ = ["IncrementalPCA", "MiniBatchDictionaryLearning", "MiniBatchKMeans"]

Array = NDArray[np.float64]


def _packed(rows: Any, name: str) -> specs.Packed:
    return specs.Packed(check_array(rows, dtype=np.float64, input_name=name))


class _Transformer(Transformer):
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Go on learning from these rows, as one batch."""
        return super().partial_fit(X, y, sample_weight)

    def transform_one(self, x: Any) -> Any:
        """The new features of one row."""
        return (self._core or self._blank()).output_one("transform", x)

    @property
    def _n_features_out(self) -> int:
        no_rows = np.empty((0, self.n_features_in_))
        return int(self._fitted().predict("transform", no_rows).shape[1])

    def _check_transformed(self, X: Any) -> Array:
        rows: Array = check_array(X, input_name="X", dtype=np.float64)
        if rows.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {rows.shape[1]} columns, but transform gives {self._n_features_out}"
            )
        return rows


class MiniBatchKMeans(ClusterMixin, _Transformer, Predictor):
    """k-means by mini-batches (Sculley 2010), on dense or sparse rows.

    `partial_fit` assigns a batch to the current centres, then moves each centre to the mean of
    all the rows that it has taken. `fit` does so with batches drawn at random. `learn_one`,
    `progressive` and replay move one centre per row. `transform` gives the distance to each centre.

    Parameters
    ----------
    n_clusters : int
        The number of centres.
    init : "k-means++", "random", array or callable
        How the centres start. A callable ``init(X, n_clusters, random_state)`` is called once.
    max_iter : int
        The most passes that `fit` makes.
    batch_size : int
        Rows per batch in `fit`.
    verbose : int
        Has no effect.
    compute_labels : bool
        Whether a call ends by finding `labels_` and `inertia_` for its rows.
    random_state : int, RandomState or None
        Seeds the start, the batches and the reassignments.
    tol, max_no_improvement : float, int or None
        `fit` stops when the centres move by less than `tol` times the mean variance, or when the
        smoothed inertia has not improved for `max_no_improvement` batches.
    init_size, n_init : int or None, int or "auto"
        The rows that a start is chosen from (three batches), and how many starts `fit` tries.
    reassignment_ratio : float
        A centre with less than this share of the heaviest one's weight moves to a random row.

    Attributes
    ----------
    cluster_centers_ : ndarray
        A row per centre.
    labels_, inertia_ : ndarray, float
        For the last call's rows: their centres, and the weighted sum of squared distances.
    n_iter_, n_steps_ : int
        The passes that `fit` began, and the batches learned.
    """

    cluster_centers_ = Fitted()
    labels_ = Fitted()
    inertia_ = Fitted()
    n_iter_ = Fitted()
    n_steps_ = Fitted()
    n_clusters: int
    init: Any
    compute_labels: bool
    random_state: Any
    _called_init: Any = "k-means++"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self._store(locals())

    def _parameters(self, kind: type) -> dict[str, Any]:
        init = self._called_init if callable(self.init) else self.init
        init = init if isinstance(init, str) else _packed(init, "init")
        return super()._parameters(kind) | {"init": init}

    def _call_init(self, X: Any) -> None:
        rows = check_array(X, accept_sparse="csr", input_name="X")
        centres = self.init(rows, self.n_clusters, check_random_state(self.random_state))
        self._called_init = centres.toarray() if hasattr(centres, "toarray") else centres

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and cluster these rows."""
        if callable(self.init):
            self._call_init(X)
        return super().fit(X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Go on learning from these rows, as one batch."""
        if callable(self.init) and not self.__sklearn_is_fitted__():
            self._call_init(X)
            self._retuned = False
            self._core = self._new_core()
        self._feed(self._learning(), "partial_fit", X, y, sample_weight)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Cluster these rows, and return the centre of each."""
        self.fit(X, y, sample_weight)
        return self.labels_.copy() if self.compute_labels else self.predict(X)

    def progressive(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Find each row's centre, then learn from the row, and return the centres' numbers."""
        return super().progressive(X, y, sample_weight).astype(np.int64)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows."""
        squares = self._output("spread", X)[:, 0] ** 2
        weights = arrays.weights(sample_weight, X)
        return -float(squares.sum() if weights is None else squares @ weights)


class IncrementalPCA(_Transformer):
    """Principal components, updated a batch at a time (Ross et al. 2008).

    The result is exact while the components kept span all that has been seen.

    Parameters
    ----------
    n_components : int or None
        How many to keep. By default, the smaller side of the first batch.
    whiten : bool
        Whether `transform` gives each component unit variance.
    copy : bool
        Has no effect: the input is never copied whole or written to.
    batch_size : int or None
        Rows per batch in `fit`. By default, five times the number of features.

    Attributes
    ----------
    components_, singular_values_, explained_variance_, explained_variance_ratio_ : ndarray
        A row or value per component, the strongest first.
    mean_, var_ : ndarray
        The mean and variance of each feature.
    noise_variance_ : float
        The mean variance of the components that the last batch dropped.
    n_components_, n_samples_seen_, batch_size_ : int
        The components kept, the rows learned and the batch size of `fit`.
    """

    components_ = Fitted()
    singular_values_ = Fitted()
    explained_variance_ = Fitted()
    explained_variance_ratio_ = Fitted()
    mean_ = Fitted()
    var_ = Fitted()
    noise_variance_ = Fitted()
    n_components_ = Fitted()
    n_samples_seen_ = Fitted()
    batch_size_ = Fitted()

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.copy = copy
        self.batch_size = batch_size

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Forget what was learned, and learn from these rows in batches of `batch_size`."""
        return super().fit(X)

    def _axes(self) -> Array:
        """The components in the units of `transform`'s columns."""
        scale = np.sqrt(self.explained_variance_)[:, None] if self.whiten else 1.0
        return np.asarray(scale * self.components_)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that `transform` maps to `X`, within the span of the components."""
        return np.asarray(self._check_transformed(X) @ self._axes() + self.mean_)

    def get_covariance(self) -> Array:
        """The covariance of the features under the probabilistic PCA model."""
        axes, noise = self.components_, self.noise_variance_
        signal = (axes.T * (self.explained_variance_ - noise).clip(min=0)) @ axes
        return np.asarray(signal + noise * np.eye(len(signal)))

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`."""
        return np.asarray(np.linalg.inv(self.get_covariance()))


class MiniBatchDictionaryLearning(_Transformer):
    """A dictionary of atoms in which rows have sparse codes (Mairal et al. 2010).

    It minimises ``|X - codes @ components_|²/2 + alpha·Σ|codes|`` over atoms of norm at most 1.

    Parameters
    ----------
    n_components : int or None
        The number of atoms. By default, the number of features.
    alpha : float
        The L1 penalty on the codes.
    max_iter, batch_size, shuffle : int, int, bool
        The most passes of `fit`, its rows per batch, and whether it shuffles them first.
    fit_algorithm : "lars" or "cd"
        Both give the exact lasso codes.
    n_jobs, verbose, callback
        The first two have no effect, and `callback` must be None.
    dict_init : ndarray or None
        The first atoms. By default, the principal axes of the first rows.
    transform_algorithm : "omp", "lars", "lasso_lars", "lasso_cd" or "threshold"
        How `transform` codes a row.
    transform_n_nonzero_coefs : int or None
        Atoms per code for "omp" and "lars". By default, a tenth of the features.
    transform_alpha : float or None
        The penalty or threshold of the other three. By default, `alpha`.
    split_sign : bool
        Whether `transform` gives the positive and the negative parts separate columns.
    random_state : int, RandomState or None
        Seeds the shuffle and the restarts of unused atoms.
    positive_code, positive_dict : bool
        Whether lasso and threshold codes, and the atoms, are kept from going below zero.
    transform_max_iter : int
        Bounds the work on one lasso code.
    tol, max_no_improvement : float, int or None
        `fit` stops when the atoms move by less than `tol` each, or when the smoothed cost has not
        improved for `max_no_improvement` batches.

    Attributes
    ----------
    components_ : ndarray
        A row per atom.
    n_iter_, n_steps_ : int
        The passes that `fit` began, and the batches learned.
    """

    components_ = Fitted()
    n_iter_ = Fitted()
    n_steps_ = Fitted()
    dict_init: Any
    split_sign: bool
    callback: object

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        fit_algorithm: str = "lars",
        n_jobs: int | None = None,
        batch_size: int = 256,
        shuffle: bool = True,
        dict_init: Any = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        verbose: bool = False,
        split_sign: bool = False,
        random_state: Any = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        callback: None = None,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
    ) -> None:
        self._store(locals())

    def _parameters(self, kind: type) -> dict[str, Any]:
        if self.callback is not None:
            raise ValueError("callback must be None; to watch progress, loop over partial_fit")
        given = None if self.dict_init is None else _packed(self.dict_init, "dict_init")
        return super()._parameters(kind) | {"dict_init": given}

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Forget what was learned, and make passes over these rows until the atoms settle."""
        return super().fit(X)

    def inverse_transform(self, X: Any) -> Array:
        """The rows that the codes `X` stand for."""
        codes = self._check_transformed(X)
        codes = np.subtract(*np.hsplit(codes, 2)) if self.split_sign else codes
        return np.asarray(codes @ self.components_)
