"""The scikit-learn protocol, written once for every learner."""

from __future__ import annotations

import copyreg
import inspect
from functools import cache
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from .._core import Core, Events
from ..inputs import arrays
from . import specs
from .scoring import ClassScoring, Frozen, Scoring, flat


@cache
def _parameter_names(kind: type) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)


class Fitted:
    """A fitted attribute, read from the core as a read-only copy.

    `classes="rows"` marks an array with a row per class, and `"scores"` one that has a single
    row for two classes. Either comes back in the order of `classes_`.
    """

    def __init__(self, classes: Literal["rows", "scores"] | None = None) -> None:
        self.classes = classes

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, learner: Learner | None, owner: type | None = None) -> Any:
        if learner is None:
            return self
        value, slots = learner._fitted().attribute(self.name)
        if value is None:
            raise AttributeError(f"this {type(learner).__name__} has no {self.name}")
        if isinstance(value, list):
            return [self._arranged(table, slots) for table in value]
        return self._arranged(value, slots)

    def _arranged(self, value: Any, slots: list[int]) -> Any:
        if self.classes == "scores" and len(slots) <= 2:
            value = 0 - value if slots[-1:] == [0] else value
        elif self.classes:
            value = value[slots]
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    def __set__(self, learner: Learner, value: Any) -> None:
        raise AttributeError(f"{self.name} is learned, and cannot be set")


class Learner(Events, Scoring, BaseEstimator):
    """A learner whose state lives in the core. A subclass adds a signature and `Fitted` names."""

    _takes_several_targets: ClassVar[bool] = False
    _core: Core | None = None
    # Whether a parameter was set since the core last learned.
    _retuned = False
    # In a pipeline's `fit`, the core to start from. It knows how many columns the rows stand for.
    _unstarted: Core | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        kind: type = type(self)
        if self._core is not None and name in _parameter_names(kind):
            self._retuned = True
        self._remember(None)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle's oldest protocols cannot rebuild a native base class by themselves.
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._remember(None)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's `locals()` as the parameters."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def _parameters(self, kind: type) -> dict[str, Any]:
        """What the core is told, when this is an instance of the registered class `kind`."""
        return {name: getattr(self, name) for name in _parameter_names(kind)}

    def _seed(self) -> int:
        random_state = getattr(self, "random_state", 0)
        if isinstance(random_state, int | np.integer):
            return 0  # the core reads the parameter itself
        return int(check_random_state(random_state).randint(2**31 - 1))

    def _new_core(self) -> Core:
        if self._unstarted is None:
            return Core(specs.dumps(self), self._seed())
        self._unstarted.retune(specs.dumps(self))
        return self._unstarted

    def _blank(self) -> Core:
        """A stand-in that answers before anything is learned, and draws no random number."""
        return Core(specs.dumps(self), 0)

    def _learning(self) -> Core:
        """The core, with the current parameters."""
        # If two threads make the first call at once, setdefault gives both the same core.
        core = self._core or self.__dict__.setdefault("_core", self._new_core())
        if self._retuned and core.width is None:
            core = self._core = self._new_core()
        elif self._retuned:
            core.retune(specs.dumps(self))
        self._retuned = False
        self._remember_if_current()
        return core

    def _remember_if_current(self) -> None:
        """Let calls on one event go straight to the core, until an attribute is set."""
        self._remember(None if self._retuned else self._core)

    def _fitted(self) -> Core:
        core = self._core
        if core is None or core.width is None:
            raise NotFittedError(
                f"This {type(self).__name__} has learned nothing yet; call fit or partial_fit first"
            )
        return core

    def _offers(self, output: str) -> bool:
        try:
            return (self._core if self._core and not self._retuned else self._blank()).offers(
                output
            )
        except ValueError:
            return False

    def _output(self, output: str, X: Any) -> NDArray[np.float64]:
        if self._retuned and not self._fitted().offers(output):
            self._learning()  # only the changed parameters offer it
        return super()._output(output, X)

    def _targets(self, y: Any) -> NDArray[Any] | None:
        return None

    def _feed(self, core: Core, call: str, X: Any, y: Any, weight: Any, classes: Any = None) -> Any:
        rows, names = self._rows(core, X), arrays.column_names(X)
        return core.learn(call, rows, self._targets(y), arrays.weights(weight, X), classes, names)

    def _fit(self, core: Core, X: Any, y: Any, sample_weight: Any) -> Self:
        self._feed(core, "fit", X, y, sample_weight)
        self._core, self._retuned = core, False
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn from these rows."""
        return self._fit(self._new_core(), X, y, sample_weight)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Go on learning from these rows, in order."""
        self._feed(self._learning(), "partial_fit", X, y, sample_weight)
        return self

    def progressive(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.float64]:
        """Predict each row, then learn from it, and return the predictions."""
        return flat(self._feed(self._learning(), "progressive", X, y, sample_weight))

    def freeze(self) -> Frozen:
        """An immutable scorer of what has been learned, for rows whose labels it will not see."""
        return Frozen((self._core or self._blank()).freeze())

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole state to a file that `onepass.load` opens."""
        (self._learning() if self._core else self._new_core()).save(path)

    @property
    def n_features_in_(self) -> int:
        """The number of columns."""
        return self._fitted().width or 0

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The column names, if learning began with a data frame."""
        names = self._fitted().feature_names
        if names is None:
            raise AttributeError("feature_names_in_ exists after learning from a data frame")
        return np.array(names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return self._core is not None and self._core.width is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._takes_several_targets
        return tags


class Predictor(Learner):
    """A learner with one answer per row."""

    def _ahead(self, X: Any, y: Any, sample_weight: Any) -> NDArray[np.float64]:
        """`progressive`, for a learner that may give probabilities."""
        core = self._learning()
        before: NDArray[np.float64] = self._feed(core, "progressive", X, y, sample_weight)
        return before if core.offers("probability") else flat(before)

    def predict(self, X: Any) -> Any:
        """The class or value of each row."""
        return self._predict(X)

    def predict_one(self, x: Any) -> Any:
        """The class or value of one row. Works before anything is learned."""
        return (self._core or self._blank()).predict_one(x)


class Classifier(ClassifierMixin, ClassScoring, Predictor):
    """A learner of classes, which may appear at any time."""

    def _targets(self, y: Any) -> NDArray[Any]:
        return arrays.targets(y, labels=True, several=False)

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Go on learning from these rows, in order. `classes` may announce labels early."""
        self._feed(self._learning(), "partial_fit", X, y, sample_weight, classes)
        return self

    def progressive(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.float64]:
        """Predict each row, then learn from it.

        Returns `predict_proba`'s columns, or scores if there are no probabilities.
        """
        return self._ahead(X, y, sample_weight)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """The probability of each class, for one row. Works before anything is learned."""
        return (self._core or self._blank()).predict_proba_one(x)


class Regressor(RegressorMixin, Predictor):
    """A learner of quantities."""

    def _targets(self, y: Any) -> NDArray[Any]:
        return arrays.targets(y, labels=False, several=self._takes_several_targets)


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Learner):
    """A learner of new features."""

    def transform(self, X: Any) -> NDArray[Any]:
        """The new features of each row: float32 if `X` is, otherwise float64."""
        core = self._fitted()
        return core.transform(self._rows(core, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Composite(Predictor):
    """A learner with other estimators among its parameters."""

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of a part as ``part__name``."""
        try:
            super().set_params(**params)
        finally:
            # Setting one of a part's does not pass through this object's attributes.
            self._retuned = self._core is not None
        return self


class Wrapper(Composite):
    """A composite that has the task of the learner inside it, whichever that is."""

    def partial_fit(  # type: ignore[override]
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Go on learning from these rows, in order. `classes` may announce labels early."""
        self._feed(self._learning(), "partial_fit", X, y, sample_weight, classes)
        return self

    def progressive(self, X: Any, y: Any = None, sample_weight: Any = None) -> NDArray[np.float64]:
        """Predict each row, then learn from it.

        Returns values, `predict_proba`'s columns, or scores if there are no probabilities.
        """
        return self._ahead(X, y, sample_weight)
