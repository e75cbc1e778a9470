"""What the SGD estimators share: NumPy's random draws for `fit`, and assignable coefficients."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._core import Core
from ..estimator.base import Fitted, Predictor
from ..inputs import arrays

_LARGEST_SEED = 2**31 - 1
_MOST_CLASSES = 10_000


class Assignable(Fitted):
    """A fitted attribute that a user may replace, also before anything is learned."""

    def __get__(self, learner: Any, owner: type | None = None) -> Any:
        value = super().__get__(learner, owner)
        if learner is not None and self.name == "coef_" and learner._sparse_coef:
            return sparse.csr_matrix(value)
        return value

    def __set__(self, learner: Any, value: Any) -> None:
        learner._assign(self.name, value)


class BaseSGD(Predictor):
    """A linear learner with scikit-learn's `fit`."""

    _sparse_coef = False
    _intercept_name = "intercept"

    coef_ = Assignable()
    t_ = Assignable()
    n_iter_ = Fitted()

    def _fit_epochs(self, X: Any, y: Any, coef: Any, intercept: Any, sample_weight: Any) -> Self:
        core, y = self._blank(), self._targets(y)
        if self.warm_start and self.__sklearn_is_fitted__():
            coef = self.coef_ if coef is None else coef
            if intercept is None:
                intercept = getattr(self, f"{self._intercept_name}_")
        weights = arrays.weights(sample_weight, X)
        scores = _count_scores(y, weights) if y is not None and is_classifier(self) else 1
        given = self._draws(y, scores)
        if coef is not None:
            given["coef_init"] = _rows_of(coef, scores, "coef_init")
        if intercept is not None:
            name = f"{self._intercept_name}_init"
            given[name] = _rows_of(intercept, scores, name)
        core.learn("fit", arrays.matrix(X), y, weights, None, arrays.column_names(X), given)
        self._core, self._retuned, self._sparse_coef = core, False, False
        if self.verbose:
            self._print_epochs(core)
        if self.tol is not None and self.n_iter_ == self.max_iter:
            warnings.warn(
                "Maximum number of iteration reached before convergence; raise max_iter",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _draws(self, y: Any, scores: int) -> dict[str, NDArray[np.float64]]:
        """Each score's shuffling seed and the held-out rows, drawn in scikit-learn's order."""
        random, draws = check_random_state(self.random_state), {}
        if scores == 1 and is_classifier(self):
            random.randint(1, _LARGEST_SEED)
        if getattr(self, "early_stopping", False):
            from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

            kind = StratifiedShuffleSplit if is_classifier(self) else ShuffleSplit
            splitter = kind(1, test_size=self.validation_fraction, random_state=self.random_state)
            draws["held_out"] = next(splitter.split(y, y))[1]
        seeds = random.randint(_LARGEST_SEED, size=scores)
        if scores > 1:
            own = np.random.RandomState(0)
            for score, seed in enumerate(seeds):
                own.seed(seed)
                own.randint(1, _LARGEST_SEED)
                seeds[score] = own.randint(_LARGEST_SEED)
        elif not is_classifier(self):
            random.randint(1, _LARGEST_SEED)
        draws["seeds"] = seeds
        return {name: values.astype(np.float64) for name, values in draws.items()}

    def _print_epochs(self, core: Core) -> None:
        held_out = getattr(self, "early_stopping", False)
        for objectives in core.attribute("objectives_")[0]:
            for epoch, objective in enumerate(objectives, 1):
                name, value = (
                    ("Validation score", -objective) if held_out else ("Objective", objective)
                )
                print(f"-- Epoch {epoch}" + ("" if np.isnan(value) else f"\n{name}: {value:f}"))

    def _assign(self, name: str, value: Any) -> None:
        """Set a fitted attribute. Without a model, keep it until `coef_` gives the shape."""
        if self.__sklearn_is_fitted__():
            self._set(self._learning(), name, value)
            return
        early = self.__dict__.get("_early", {}) | {name: value}
        if "coef_" not in early:
            self._early = early
            return
        core = self._started_for(early["coef_"], early.pop("classes_", None))
        for name, value in early.items():
            self._set(core, name, value)
        self._core, self._retuned = core, False
        self.__dict__.pop("_early", None)

    def _started_for(self, coef: Any, classes: Any) -> Core:
        """A core that has learned nothing, of the shape and precision of `coef`."""
        coef, core = np.atleast_2d(_dense(coef)), self._blank()
        if is_classifier(self) and classes is None:
            classes = range(max(len(coef), 2))
        core.learn("partial_fit", arrays.matrix(coef[:0]), self._targets([]), None, classes, None)
        return core

    def _set(self, core: Core, name: str, value: Any) -> None:
        if name == "t_":
            core.set_attribute(name, float(value))
            return
        slots = core.attribute("t_")[1]
        rows = _rows_of(value, len(slots) if len(slots) > 2 else 1, name)
        if len(slots) > 2:
            rows = rows[np.argsort(slots)]
        core.set_attribute(name, -rows if len(slots) <= 2 and slots[-1:] == [0] else rows)
        if name == "coef_":
            self._sparse_coef = sparse.issparse(value)

    def sparsify(self) -> Self:
        """Make `coef_` a SciPy CSR matrix. Scoring and learning go on as before."""
        self._fitted()
        self._sparse_coef = True
        return self

    def densify(self) -> Self:
        """Make `coef_` an array again."""
        self._fitted()
        self._sparse_coef = False
        return self


def _dense(values: Any) -> NDArray[Any]:
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def _rows_of(values: Any, scores: int, name: str) -> NDArray[np.float64]:
    """`values` with a row per score. The core checks the length of the rows."""
    rows = _dense(values).astype(np.float64)
    if scores > 1 and rows.shape[:1] != (scores,):
        raise ValueError(
            f"Provided {name} does not match dataset: shape {rows.shape} for {scores} classes"
        )
    return rows.reshape(scores, -1)


def _count_scores(y: NDArray[Any], weights: NDArray[Any] | None) -> int:
    """One for two classes, else one per class. Labels that the core will refuse count as any."""
    labels: set[Any] = set()
    for start in range(0, len(y), 1 << 16):
        part = y[start : start + (1 << 16)]
        if weights is not None and len(weights) == len(y):
            part = part[weights[start : start + len(part)] > 0]
        labels.update((part if part.dtype.kind in "OU" else np.unique(part)).tolist())
        if len(labels) > _MOST_CLASSES:
            return 1
    return len(labels) if len(labels) > 2 else 1
