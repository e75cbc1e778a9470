"""The SGD family against scikit-learn's, with the same options and the same resulting model."""

from __future__ import annotations

import warnings
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning

import onepass as op

from .. import trivial
from ..harness import Quality, Run, Work, case, data_file

LOGISTIC = {"loss": "log_loss", "shuffle": False}


@cache
def _values() -> Any:
    """More numbers than a processor's cache holds."""
    return np.random.default_rng(0).standard_normal(1 << 24)


def labels(X: Any, classes: int) -> Any:
    """Noisy classes of a linear model."""
    rng = np.random.default_rng(1)
    scores = X @ rng.normal(size=(X.shape[1], classes)).astype(X.dtype)
    return np.argmax(3 * scores / scores.std() + rng.gumbel(size=scores.shape), axis=1)


def dense(small: bool, width: int, classes: int = 2, dtype: str = "f64") -> tuple[Any, Any]:
    """Standard normal rows and their classes."""
    rows = min(len(_values()) // (width if classes == 2 else width * classes // 2), 1 << 20)
    rows //= 4 if small else 1
    X = _values()[: rows * width].reshape(rows, width).astype(f"float{dtype[1:]}", copy=False)
    return X, labels(X, classes)


def frame(small: bool) -> tuple[Any, Any]:
    """Dense rows that lie column by column, and their classes."""
    X, y = dense(small, 37)
    return pd.DataFrame(np.asfortranarray(X)).add_prefix("x"), y


def hashed(small: bool) -> tuple[Any, Any]:
    """40 values a row, spread evenly over 2^20 columns."""
    rows, rng, band = 100_000 if small else 400_000, np.random.default_rng(0), (1 << 20) // 40
    indices = rng.integers(0, band, (rows, 40)) + band * np.arange(40)
    X = sparse.csr_array(
        (
            _values()[: rows * 40],
            indices.astype(np.int32).ravel(),
            np.arange(rows + 1, dtype=np.int32) * 40,
        ),
        (rows, 1 << 20),
    )
    return X, labels(X, 2)


def race(X: Any, y: Any, call: Any, name: str = "SGDClassifier", **options: Any) -> Work:
    """Both libraries make `call(model, X)`. scikit-learn's decay is matched on sparse rows."""

    def run(kind: Any, **own: Any) -> Run:
        return Run(
            lambda model: call(model, X),
            setup=lambda: kind(**options, **own),
            quality=lambda model: model.score(X, y),
        )

    decay = 0.01 if sparse.issparse(X) else 1.0
    ours = run(getattr(op, name), intercept_decay=decay)
    peers = {"scikit-learn": lambda: run(getattr(linear_model, name))}
    r2 = Quality("training R²", trivial=0, higher_is_better=True)
    measure = r2 if name == "SGDRegressor" else trivial.accuracy(y, "training accuracy")
    return Work(len(y), ours, peers, measure, {"X": X, "y": y})


def one_pass(X: Any, y: Any) -> Work:
    """One call of `partial_fit`."""
    classes = np.unique(y)
    return race(X, y, lambda model, X: model.partial_fit(X, y, classes), **LOGISTIC)


@case("sgd/partial_fit/log/{width}/{dtype}", width=128, dtype="f64", target=5, quick=True)
@case("sgd/partial_fit/log/{width}/{dtype}", width=128, dtype="f32", target=5)
@case("sgd/partial_fit/log/{width}/{dtype}", width=16, dtype="f64", target=3)
@case("sgd/partial_fit/{classes}-classes", width=128, classes=10, target=10)
def partial_fit(small: bool, width: int, dtype: str = "f64", classes: int = 2) -> Work:
    """Dense rows in one call."""
    return one_pass(*dense(small, width, classes, dtype))


@case("sgd/partial_fit/regression")
def regression(small: bool) -> Work:
    """The default regressor."""
    X, _ = dense(small, 37)
    y = X[:, 0] - X[:, 1] + np.roll(X[:, 2], 1)
    return race(X, y, lambda model, X: model.partial_fit(X, y), "SGDRegressor", shuffle=False)


@case("sgd/partial_fit/csr")
def partial_fit_csr(small: bool) -> Work:
    return one_pass(*hashed(small))


@case("sgd/partial_fit/pandas")
def partial_fit_frame(small: bool) -> Work:
    return one_pass(*frame(small))


@case("sgd/partial_fit/batches-of-{size}", size=32)
def small_batches(small: bool, size: int) -> Work:
    """A thousand calls."""
    X, y = (part[: 1000 * size] for part in dense(True, 37))
    batches, classes = list(zip(np.split(X, 1000), np.split(y, 1000), strict=True)), np.arange(2)

    def feed(model: Any, _: Any) -> Any:
        for rows, targets in batches:
            model.partial_fit(rows, targets, classes)
        return model

    return race(X, y, feed, **LOGISTIC)


def libsvm(name: str) -> tuple[Any, Any]:
    """A public sparse set, with the 32-bit indices that scikit-learn needs."""
    X, y = load_svmlight_file(str(data_file(f"sparse/{name}.libsvm.gz")))
    parts = X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return sparse.csr_array(parts, X.shape), y


@case("sgd/fit/{data}", data="news20")
@case("sgd/fit/{data}", data="fortran")
def fit(small: bool, data: str) -> Work:
    """Five shuffled epochs at the defaults; the stopping rule runs, but needs six to stop."""
    X, y = libsvm(data) if data == "news20" else dense(small, 100)
    X = np.asfortranarray(X) if data == "fortran" else X
    warnings.simplefilter("ignore", ConvergenceWarning)
    return race(X, y, lambda model, X: model.fit(X, y), max_iter=5, random_state=0)
