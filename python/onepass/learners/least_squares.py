"""Recursive least squares."""

from __future__ import annotations

from typing import Any

from ..estimator.base import Fitted, Regressor

__all__ = ["RLSRegressor"]


class RLSRegressor(Regressor):
    """The exact weighted ridge solution after every row, with optional forgetting.

    It keeps a triangular factor, updated by square-root-free Givens rotations (Gentleman 1973).
    A row costs about ``n_features ** 2`` operations. `y` may have several columns.

    Parameters
    ----------
    alpha : float
        The penalty on the squared weights; 0 gives plain least squares. Under forgetting it
        fades like the rows and is topped up before it halves, so idle input cannot wind it up.
    forgetting : float in (0, 1]
        Each new row multiplies the weight of all earlier ones by this.
    window : int or None
        How many of the latest rows count. None means all.
    fit_intercept : bool
        Whether to fit an intercept. It is never penalised.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The weights.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept.
    alpha_ : float
        The penalty at this moment, between ``alpha / 2`` and `alpha`.

    Examples
    --------
    >>> model = RLSRegressor(alpha=0.0).fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> round(model.predict_one([10.0]), 9)
    21.0
    """

    _takes_several_targets = True

    coef_ = Fitted()
    intercept_ = Fitted()
    alpha_ = Fitted()

    def __init__(
        self,
        alpha: float = 1.0,
        forgetting: float = 1.0,
        window: int | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.forgetting = forgetting
        self.window = window
        self.fit_intercept = fit_intercept

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The value of each row; with `return_std`, also the standard deviation of its error."""
        return self._predict(X, return_std)
