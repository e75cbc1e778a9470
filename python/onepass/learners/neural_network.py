"""Multilayer perceptrons that learn row by row."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from ..estimator import specs
from ..estimator.base import Classifier, Fitted, Predictor, Regressor

__all__ = ["MLPClassifier", "MLPRegressor"]


class _MLP(Predictor):
    max_iter: int
    verbose: bool | int
    warm_start: bool

    best_loss_ = Fitted()
    best_validation_score_ = Fitted()
    loss_ = Fitted()
    loss_curve_ = Fitted()
    n_iter_ = Fitted()
    n_layers_ = Fitted()
    n_outputs_ = Fitted()
    t_ = Fitted()
    validation_scores_ = Fitted()

    def __init__(
        self,
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        updates_per_row: int = 1,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Make up to `max_iter` passes over these rows; with `warm_start`, from the last model."""
        if self.warm_start and self._core is not None:
            core = self._core.copy()
            core.retune(specs.dumps(self))
        else:
            core = self._new_core()
        self._fit(core, X, y, sample_weight)
        for number, loss in enumerate(self.loss_curve_ if self.verbose else [], 1):
            print(f"Pass {number}: loss {loss:.8f}")
        if self.n_iter_ == self.max_iter:
            message = f"The loss was still falling after max_iter={self.max_iter} passes"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _layers(self, name: str) -> list[NDArray[np.float64]]:
        (*hidden, last), slots = self._fitted().attribute(name)
        if len(slots) > 2:
            last = last[..., slots]
        elif slots == [1, 0]:
            last = -last
        layers = [*hidden, last]
        for layer in layers:
            layer.flags.writeable = False
        return layers

    @property
    def coefs_(self) -> list[NDArray[np.float64]]:
        """Each layer's weights, with a row per input and a column per unit."""
        return self._layers("coefs_")

    @property
    def intercepts_(self) -> list[NDArray[np.float64]]:
        """Each layer's intercepts."""
        return self._layers("intercepts_")


class MLPClassifier(Classifier, _MLP):
    """A multilayer perceptron that takes a step after every row.

    It computes what scikit-learn's class does with ``batch_size=1``, and has its parameters and
    attributes. The solver is "adam" or "sgd". `fit` makes several passes; `shuffle`, `tol`,
    `early_stopping` and ``learning_rate="adaptive"`` apply to it alone. "invscaling" lowers the
    rate after every row. A row's weight multiplies its gradient.

    Parameters
    ----------
    updates_per_row : int
        How many steps in a row are taken on each row. Oza (2005) uses ten.
    """

    @property
    def out_activation_(self) -> str:
        """The output function."""
        return "logistic" if self.n_outputs_ == 1 else "softmax"


class MLPRegressor(Regressor, _MLP):
    """A multilayer perceptron for one or more quantities, otherwise like `MLPClassifier`.

    A `Pipeline` standardises the target. Otherwise it is taken as it is, and learned soonest when
    it is of the order of 1.

    Parameters
    ----------
    loss : {"squared_error", "poisson"}
        With "poisson", the output is the exponential of the last layer.
    """

    _takes_several_targets = True
    loss: str

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: int | Sequence[int] = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15000,
        updates_per_row: int = 1,
    ) -> None:
        self._store(locals())

    @property
    def out_activation_(self) -> str:
        """The output function."""
        self._fitted()
        return "exp" if self.loss == "poisson" else "identity"
