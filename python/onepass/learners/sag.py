"""Logistic and ridge regression on a fixed set of rows, by stochastic average gradient."""

from __future__ import annotations

import warnings
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from ..estimator.base import Classifier, Fitted, Learner, Regressor

__all__ = ["SAGClassifier", "SAGRegressor"]


class _NotStreaming:
    """Hides an inherited method, so that `hasattr` tells the truth."""

    def __get__(self, learner: Any, owner: type) -> Any:
        raise AttributeError(
            f"{owner.__name__} needs all its rows at once, so it only has fit; "
            "for a stream, use an SGD or AdaGrad learner"
        )


class _SAG(Learner):
    n_iter_ = Fitted()

    def __init__(
        self,
        alpha: float = 1e-4,
        *,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and make passes over these rows until the weights settle."""
        super().fit(X, y, sample_weight)
        if not self._fitted().attribute("converged")[0]:
            warnings.warn(
                f"the weights had not settled after max_iter={self.max_iter} passes; "
                "bring the columns to one scale, or raise max_iter or alpha",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self


class SAGClassifier(Classifier, _SAG):
    """Logistic regression by stochastic average gradient (Schmidt et al. 2017).

    It minimises the weighted mean log loss plus ``alpha·|coef_|²/2``, as scikit-learn's
    ``LogisticRegression(C=1 / (alpha * n_samples))`` does. More than two classes use the softmax.

    Parameters
    ----------
    alpha : float
        The L2 penalty.
    fit_intercept : bool
        Whether to fit an intercept. It is not penalised.
    max_iter : int
        The most passes over the rows.
    tol : float
        Stop after a pass in which no weight moved by more than this share of the largest.
    random_state : int, RandomState or None
        Seeds the draws of rows.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights.
    n_iter_ : int
        The passes made.
    """

    coef_ = Fitted("scores")
    intercept_ = Fitted("scores")
    partial_fit = progressive = learn_one = _NotStreaming()


class SAGRegressor(Regressor, _SAG):
    """Ridge regression by stochastic average gradient, with the parameters of `SAGClassifier`.

    It minimises half the weighted mean squared error plus ``alpha·|coef_|²/2``, as scikit-learn's
    ``Ridge(alpha=alpha * n_samples)`` does.
    """

    coef_ = Fitted()
    intercept_ = Fitted()
    partial_fit = progressive = learn_one = _NotStreaming()
