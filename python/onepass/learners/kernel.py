"""Kernel learners, which keep some of their rows as centres."""

from __future__ import annotations

from ..estimator.base import Classifier, Fitted, Regressor

__all__ = ["KernelRLSRegressor", "KernelSGDClassifier", "KernelSGDRegressor"]


class KernelSGDClassifier(Classifier):
    """Stochastic gradient descent with a kernel: NORMA (Kivinen et al. 2004).

    Each row whose loss has a slope becomes a centre. With more than two classes, one score per
    class shares the centres. `fit` makes one pass.

    Parameters
    ----------
    loss : str
        Any loss of `SGDClassifier`. "log_loss" and "modified_huber" give probabilities.
    kernel : {"rbf", "laplacian", "polynomial", "linear"}
        As scikit-learn defines them.
    gamma : float or None
        The kernel's scale. None means ``1 / n_features``.
    degree, coef0 : int, float
        The polynomial kernel's power and constant.
    budget : int or None
        The most centres; a further one replaces the oldest. None keeps all, which is the exact
        recursion, with time per row and memory that grow with the stream.
    merge_radius : float or None
        A row this near a centre adds to it instead of becoming one (Chen et al. 2012). The
        distance is Euclidean for "rbf" and Manhattan for "laplacian".
    alpha : float
        The L2 penalty.
    learning_rate : {"constant", "invscaling", "optimal"}
        The schedule, as in `SGDClassifier`.
    eta0, power_t : float
        The first rate, and the power at which "invscaling" lowers it.
    epsilon : float
        The width of the Huber and epsilon-insensitive losses.
    fit_intercept : bool
        Whether to learn an unpenalised intercept. It moves at every row's full rate, which costs
        a classifier more than it gains, so only the regressor has one by default.

    Attributes
    ----------
    centers_ : ndarray of shape (n_centers, n_features)
        The rows that were kept.
    dual_coef_, intercept_ : ndarray
        The scores are ``kernel(X, centers_) @ dual_coef_.T + intercept_``.
    """

    centers_ = Fitted()
    dual_coef_ = Fitted("scores")
    intercept_ = Fitted("scores")

    def __init__(
        self,
        loss: str = "hinge",
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        budget: int | None = 1000,
        merge_radius: float | None = None,
        alpha: float = 1e-4,
        learning_rate: str = "constant",
        eta0: float = 0.3,
        power_t: float = 0.5,
        epsilon: float = 0.1,
        fit_intercept: bool = False,
    ) -> None:
        self._store(locals())


class KernelSGDRegressor(Regressor):
    """Stochastic gradient descent with a kernel; with the squared error, kernel LMS.

    `loss` is any loss of `SGDRegressor`. The other parameters and the attributes are those of
    `KernelSGDClassifier`.
    """

    centers_ = Fitted()
    dual_coef_ = Fitted()
    intercept_ = Fitted()

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        budget: int | None = 1000,
        merge_radius: float | None = None,
        alpha: float = 1e-4,
        learning_rate: str = "constant",
        eta0: float = 0.3,
        power_t: float = 0.5,
        epsilon: float = 0.1,
        fit_intercept: bool = True,
    ) -> None:
        self._store(locals())


class KernelRLSRegressor(Regressor):
    """Kernel recursive least squares (Engel et al. 2004), with a ridge and forgetting.

    Every row is fitted, but only one that the centres cannot express becomes a centre. A row costs
    about ``n_centers ** 2`` operations. `y` may have several columns. The paper's algorithm is
    ``alpha=0, fit_intercept=False``.

    Parameters
    ----------
    kernel, gamma, degree, coef0
        As in `KernelSGDClassifier`.
    nu : float
        A row becomes a centre if its squared distance from their span, in the kernel's feature
        space, is above this.
    budget : int or None
        The most centres; once it is reached they stay fixed. None sets no limit.
    alpha : float
        The ridge penalty, as in scikit-learn's `KernelRidge`.
    forgetting, fit_intercept
        As in `RLSRegressor`.

    Attributes
    ----------
    centers_ : ndarray of shape (n_centers, n_features)
        The rows that were kept.
    dual_coef_, intercept_ : ndarray
        The predictions are ``kernel(X, centers_) @ dual_coef_.T + intercept_``.
    """

    _takes_several_targets = True

    centers_ = Fitted()
    dual_coef_ = Fitted()
    intercept_ = Fitted()

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        nu: float = 1e-3,
        budget: int | None = 500,
        alpha: float = 1e-3,
        forgetting: float = 1.0,
        fit_intercept: bool = True,
    ) -> None:
        self._store(locals())
