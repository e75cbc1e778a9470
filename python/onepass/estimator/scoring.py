"""The predict methods that learners and their frozen scorers share."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._core import Core
from ..inputs import arrays
from ..inputs.lazy_numpy import np

if TYPE_CHECKING:
    from numpy.typing import NDArray

Method = TypeVar("Method", bound=Callable[..., Any])


class _Offered(Generic[Method]):
    """A method that exists only while the model offers an output, as scikit-learn expects."""

    def __init__(self, output: str, method: Method) -> None:
        self.output, self.method = output, method

    def __get__(self, model: Scoring | None, owner: type | None = None) -> Any:
        if model is None:
            return self.method
        if not model._offers(self.output):
            raise AttributeError(
                f"{type(model).__name__} has no {self.method.__name__} with these parameters"
            )
        return MethodType(self.method, model)


def if_offered(output: str) -> Callable[[Method], Method]:
    """Make a method conditional on the core offering `output`."""
    return lambda method: _Offered(output, method)  # type: ignore[return-value]


def flat(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """A single column as a vector."""
    return values[:, 0] if values.shape[1] == 1 else values


class Scoring:
    """Scoring through a core. Subclasses say how to reach it and may read `X` another way."""

    def _fitted(self) -> Core:
        raise NotImplementedError

    def _offers(self, output: str) -> bool:
        return self._fitted().offers(output)

    def _rows(self, core: Core, X: Any) -> Any:
        names = arrays.column_names(X)
        if names is not None:
            arrays.check_names(names, core.feature_names)
        return arrays.matrix(X)

    def _output(self, output: str, X: Any) -> NDArray[np.float64]:
        core = self._fitted()
        return core.predict(output, self._rows(core, X))

    def _classify(self, X: Any) -> tuple[list[Any], NDArray[np.int64]]:
        core = self._fitted()
        return core.classify(self._rows(core, X))

    def _predict(self, X: Any, return_std: bool = False) -> Any:
        task = self._fitted().task
        if task == "classification":
            classes, positions = self._classify(X)
            predicted = np.array(classes or [0])[positions[:, 0]]
        else:
            predicted = flat(self._output("value", X))
            if task == "unsupervised":
                predicted = predicted.astype(np.int64)
        return (predicted, flat(self._output("spread", X))) if return_std else predicted


class ClassScoring(Scoring):
    """The batch methods of a classifier, each present only if its parameters allow."""

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels seen so far, ascending."""
        core = self._fitted()
        if core.task != "classification":
            raise AttributeError("only a classifier has classes_")
        return np.array(core.classes)

    @if_offered("probability")
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`, for each row."""
        return self._output("probability", X)

    @if_offered("probability")
    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self._output("probability", X))

    @if_offered("score")
    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """A score per row and class; with two classes, one that is positive for the larger."""
        return flat(self._output("score", X))


class AnomalyScoring(Scoring):
    """The one-event score of a model that may be an anomaly detector."""

    def _scoring(self) -> Core:
        """A core that answers, even if nothing has been learned."""
        raise NotImplementedError

    def _score_event(self, core: Core, x: Any) -> Any:
        return core.output_one("score", x)

    @if_offered("score")
    def score_one(self, x: Any) -> Any:
        """An anomaly detector's `decision_function` for one event: negative for an outlier."""
        core = self._scoring()
        if core.task == "classification":
            raise ValueError("score_one is for anomaly detectors; use predict_proba_one")
        return self._score_event(core, x)


class Frozen(ClassScoring, AnomalyScoring):
    """An immutable scorer, made by `freeze()`. It never waits for a learner."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def _fitted(self) -> Core:
        return self._core

    def _scoring(self) -> Core:
        return self._core

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The class or value of each row; with `return_std`, also its uncertainty."""
        return self._predict(X, return_std)

    @if_offered("transform")
    def transform(self, X: Any) -> NDArray[np.float64]:
        """The new features of each row."""
        return self._output("transform", X)

    def predict_one(self, x: Any) -> Any:
        """The class or value of one event."""
        return self._core.predict_one(x)

    def predict_proba_one(self, x: Any) -> dict[Any, float]:
        """The probability of each class, for one event."""
        return self._core.predict_proba_one(x)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the scorer to a file that `onepass.load` opens."""
        self._core.save(path)
