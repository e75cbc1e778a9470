"""Linear learners with a learning rate per feature: AdaGrad and FTRL-Proximal."""

from __future__ import annotations

from collections.abc import Sequence

from ..estimator.base import Classifier, Fitted, Learner, Regressor

__all__ = ["AdaGradClassifier", "AdaGradRegressor", "FTRLClassifier", "FTRLRegressor"]


class _AdaGrad(Learner):
    mixture_ = Fitted()

    def __init__(
        self, eta0: float | Sequence[float] = (0.03, 0.1, 0.3, 1.0), *, fit_intercept: bool = True
    ) -> None:
        self.eta0 = eta0
        self.fit_intercept = fit_intercept


class _FTRL(Learner):
    def __init__(
        self,
        alpha: float = 0.1,
        beta: float = 1.0,
        l1: float = 0.0,
        l2: float = 0.0,
        *,
        fit_intercept: bool = True,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.l1 = l1
        self.l2 = l2
        self.fit_intercept = fit_intercept


class AdaGradClassifier(Classifier, _AdaGrad):
    """Logistic regression by AdaGrad (Duchi et al. 2011), at several rates mixed online.

    One model runs per rate, and their probabilities are averaged with shares that follow which
    has predicted best lately. More than two classes use the softmax. `fit` makes one pass.

    Parameters
    ----------
    eta0 : float or sequence of up to 16 floats
        The learning rates. Four cost about as much as one.
    fit_intercept : bool
        Whether to add a constant feature.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The models' weights, averaged by their shares.
    mixture_ : ndarray
        The current share of each rate.
    """

    coef_ = Fitted("scores")
    intercept_ = Fitted("scores")


class AdaGradRegressor(Regressor, _AdaGrad):
    """Least squares by AdaGrad, at several rates mixed online.

    The target is standardised as it streams by, so its scale needs no tuning. Parameters and
    attributes are those of `AdaGradClassifier`.
    """

    coef_ = Fitted()
    intercept_ = Fitted()


class FTRLClassifier(Classifier, _FTRL):
    """Logistic regression by FTRL-Proximal (McMahan et al. 2013), whose L1 gives exact zeros.

    More than two classes use the softmax. `fit` makes one pass.

    Parameters
    ----------
    alpha, beta : float
        A feature's rate is ``alpha / (beta + sqrt(sum of its squared gradients))``.
    l1, l2 : float
        Penalties on the summed loss, not on its mean.
    fit_intercept : bool
        Whether to add a constant feature. It is penalised like any other.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights.
    """

    coef_ = Fitted("scores")
    intercept_ = Fitted("scores")


class FTRLRegressor(Regressor, _FTRL):
    """Least squares by FTRL-Proximal, with the parameters and attributes of `FTRLClassifier`.

    The target is taken as it is, so `alpha` should be of the size of the expected weights.
    """

    coef_ = Fitted()
    intercept_ = Fitted()
