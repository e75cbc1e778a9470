"""Linear learners with a learning rate per feature: AdaGrad and FTRL-Proximal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ..estimator.base import Classifier, Fitted, Regressor

__all__ = ["AdaGradClassifier", "AdaGradRegressor", "FTRLClassifier", "FTRLRegressor"]

_RATES = (0.03, 0.1, 0.3, 1.0)


class AdaGradClassifier(Classifier):
    """A linear classifier by AdaGrad (Duchi et al. 2011), at several rates mixed online.

    One model runs per rate, and their predictions are averaged with shares that follow which has
    done best lately. `freeze()` takes instead the shares that hold up without new labels, with the
    base rate among them. The units of features and row weights do not matter, but the columns of an
    array should be roughly centred. `fit` makes one pass, and leaves the live shares.

    Parameters
    ----------
    eta0 : float or sequence of up to 16 floats
        The learning rates. Four cost about as much as one.
    fit_intercept : bool
        Whether to add a constant feature.
    loss : str
        Any loss of `SGDClassifier`. "log_loss" is logistic regression, with the softmax for more
        than two classes; the others score each class against the rest.
    epsilon : float
        The width of the Huber and epsilon-insensitive losses.
    class_weight : dict, "balanced" or None
        A factor on the weight of each class's rows; "balanced" evens out the classes so far.
        Probabilities are then those of the weighted rows.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The models' weights, averaged by their shares.
    mixture_ : ndarray
        The current share of each rate. Any remainder is the base rate's.
    """

    coef_ = Fitted("scores")
    intercept_ = Fitted("scores")
    mixture_ = Fitted()
    loss, epsilon, class_weight = "log_loss", 0.1, None  # for pickles that lack them

    def __init__(
        self,
        eta0: float | Sequence[float] = _RATES,
        *,
        fit_intercept: bool = True,
        loss: str = "log_loss",
        epsilon: float = 0.1,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())


class AdaGradRegressor(Regressor):
    """A linear regressor by AdaGrad, at several rates mixed online.

    The target is standardised as it streams by, so its scale needs no tuning, and `epsilon` is in
    its standard deviations. `loss` is any of `SGDRegressor`'s, ``"poisson"`` for counts and rates,
    or ``"quantile"`` to predict the value that the share `quantile` of the targets lie below. The
    other parameters and the attributes are as for `AdaGradClassifier`.
    """

    coef_ = Fitted()
    intercept_ = Fitted()
    mixture_ = Fitted()
    loss, epsilon, quantile = "squared_error", 0.1, 0.5  # for pickles that lack them

    def __init__(
        self,
        eta0: float | Sequence[float] = _RATES,
        *,
        fit_intercept: bool = True,
        loss: str = "squared_error",
        epsilon: float = 0.1,
        quantile: float = 0.5,
    ) -> None:
        self._store(locals())


class FTRLClassifier(Classifier):
    """A linear classifier by FTRL-Proximal (McMahan et al. 2013), whose L1 gives exact zeros.

    `fit` makes one pass.

    Parameters
    ----------
    alpha, beta : float
        A feature's rate is ``alpha / (beta + sqrt(sum of its squared gradients))``.
    l1, l2 : float
        Penalties on the summed loss, not on its mean.
    fit_intercept : bool
        Whether to add a constant feature. It is penalised like any other.
    loss, epsilon, class_weight
        As for `AdaGradClassifier`.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        The weights.
    """

    coef_ = Fitted("scores")
    intercept_ = Fitted("scores")
    loss, epsilon, class_weight = "log_loss", 0.1, None  # for pickles that lack them

    def __init__(
        self,
        alpha: float = 0.1,
        beta: float = 1.0,
        l1: float = 0.0,
        l2: float = 0.0,
        *,
        fit_intercept: bool = True,
        loss: str = "log_loss",
        epsilon: float = 0.1,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self._store(locals())


class FTRLRegressor(Regressor):
    """A linear regressor by FTRL-Proximal, with the parameters and attributes of `FTRLClassifier`.

    On arrays and on VW or libsvm text the target is taken as it is, so `alpha` should be of the
    size of the expected weights, and `epsilon` is in the target's units. On other records it is
    standardised. `loss` and `quantile` are as for `AdaGradRegressor`.
    """

    coef_ = Fitted()
    intercept_ = Fitted()
    loss, epsilon, quantile = "squared_error", 0.1, 0.5  # for pickles that lack them

    def __init__(
        self,
        alpha: float = 0.1,
        beta: float = 1.0,
        l1: float = 0.0,
        l2: float = 0.0,
        *,
        fit_intercept: bool = True,
        loss: str = "squared_error",
        epsilon: float = 0.1,
        quantile: float = 0.5,
    ) -> None:
        self._store(locals())
