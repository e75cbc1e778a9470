"""Linear learners by stochastic gradient descent, as drop-ins for scikit-learn's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from .._core import Core
from ..estimator.base import Classifier, Regressor
from ..estimator.scoring import AnomalyScoring, flat
from .sgd_base import Assignable, BaseSGD

__all__ = ["Perceptron", "SGDClassifier", "SGDOneClassSVM", "SGDRegressor"]


class _Supervised(BaseSGD):
    intercept_ = Assignable()

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn over several epochs, from zero, the given values or a `warm_start`."""
        return self._fit_epochs(X, y, coef_init, intercept_init, sample_weight)


class _Classifier(Classifier, _Supervised):
    coef_ = Assignable("scores")
    intercept_ = Assignable("scores")

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels seen so far, ascending. Assigning as many others renames them."""
        return super().classes_

    @classes_.setter
    def classes_(self, labels: Any) -> None:
        labels = np.asarray(labels).tolist()
        if labels != sorted(set(labels)):
            raise ValueError(f"classes_ must be distinct and ascending; got {labels}")
        if not self.__sklearn_is_fitted__():
            self._assign("classes_", labels)
        elif labels != self._fitted().classes:
            core = self._started_for(self.coef_, labels)
            for name in ("coef_", "intercept_", "t_"):
                self._set(core, name, getattr(self, name))
            self._core = core


class SGDClassifier(_Classifier):
    """A linear classifier: an SVM, logistic regression and others, by their loss.

    More than two classes are each learned against the rest. Parameters, defaults and results are
    scikit-learn's, but for the departures in docs/switching.md.

    Parameters
    ----------
    loss : str
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", or one of
        `SGDRegressor`'s. Only "log_loss" and "modified_huber" give probabilities.
    penalty : "l2", "l1", "elasticnet" or None
    alpha : float
        The strength of the penalty. It also sets the "optimal" rate.
    l1_ratio : float
        The share of L1 in the elastic net.
    fit_intercept : bool
    max_iter : int
        The most epochs that `fit` runs.
    tol : float or None
        `fit` stops after `n_iter_no_change` epochs that fail to improve by this much.
    shuffle : bool
        Whether `fit` shuffles before each epoch. `partial_fit` never does.
    verbose : int
        Above 0, `fit` prints each epoch's objective when it ends.
    epsilon : float
        The width of the Huber and epsilon-insensitive losses.
    n_jobs : int or None
        The most threads that `fit` uses; by default `onepass.get_threads()`.
    random_state : int, RandomState or None
        Decides the shuffles and the held-out rows.
    learning_rate : str
        "constant", "optimal" (about ``1 / (alpha * t)``), "invscaling" (``eta0 / t**power_t``),
        "adaptive" (`eta0`, divided by 5 at each plateau), or "pa1" and "pa2" for
        passive-aggressive steps (Crammer et al. 2006) with `eta0` as their C.
    eta0, power_t : float
    early_stopping : bool
        Whether `fit` stops by its score on `validation_fraction` of the rows, which it holds out.
    validation_fraction : float
    n_iter_no_change : int
    class_weight : dict, "balanced" or None
        "balanced" needs all the rows, so it is for `fit`.
    warm_start : bool
        Whether `fit` starts from the present coefficients.
    average : bool or int
        Predict with the mean of the weights from this step on; True is 1.
    intercept_decay : float
        The intercept's rate relative to the weights'. scikit-learn uses 0.01 on sparse input.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        A row per class, or one for two classes. Read-only copies: assign to change them.
    classes_ : ndarray
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        One more than the number of steps taken.

    Examples
    --------
    >>> SGDClassifier().partial_fit([[-1.0], [1.0]], ["no", "yes"]).predict_one([2.0])
    'yes'
    """

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        average: bool | int = False,
        intercept_decay: float = 1.0,
    ) -> None:
        self._store(locals())


class Perceptron(_Classifier):
    """The perceptron: `SGDClassifier` with its loss, a constant rate and by default no penalty."""

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        intercept_decay: float = 1.0,
    ) -> None:
        self._store(locals())


class SGDRegressor(Regressor, _Supervised):
    """A linear regressor, with the parameters and attributes of `SGDClassifier`.

    `loss` is "squared_error", "huber", "epsilon_insensitive" or "squared_epsilon_insensitive".
    A step that would leave its own row worse is shortened, so unscaled columns do not diverge.
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "invscaling",
        eta0: float = 0.01,
        power_t: float = 0.25,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
        intercept_decay: float = 1.0,
    ) -> None:
        self._store(locals())


class SGDOneClassSVM(OutlierMixin, AnomalyScoring, BaseSGD):
    """A linear one-class SVM. `predict` gives 1 for inliers and -1 for outliers.

    Parameters
    ----------
    nu : float in (0, 1]
        About the share of training rows that end up as outliers. The other parameters are those
        of `SGDClassifier`.

    Attributes
    ----------
    coef_, offset_ : ndarray
        A row is an inlier when ``x @ coef_ >= offset_``.
    """

    _intercept_name = "offset"
    offset_ = Assignable()

    def __init__(
        self,
        nu: float = 0.5,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 0.001,
        shuffle: bool = True,
        verbose: int = 0,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        warm_start: bool = False,
        average: bool | int = False,
        *,
        intercept_decay: float = 1.0,
    ) -> None:
        self._store(locals())

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any = None,
        coef_init: Any = None,
        offset_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn over several epochs, from zero, the given values or a `warm_start`."""
        return self._fit_epochs(X, None, coef_init, offset_init, sample_weight)

    def _scoring(self) -> Core:
        return self._core or self._blank()

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Each row's signed distance from the boundary, negative for outliers."""
        return flat(self._output("score", X))

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """`decision_function` without the offset."""
        return self.decision_function(X) + float(self.offset_[0])
