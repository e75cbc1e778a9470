"""Python peers that go through a stream, predicting before they learn.

A peer is described by a `spec`, so that it is imported only when it races.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

Spec = dict[str, Any]

# scikit-learn predicts a tenth of a log and then learns it, since it is slow on single rows.
CHUNKS = 10


def spec(name: str, **params: Any) -> Spec:
    """A class or function by its dotted name, with parameters that may be specs themselves."""
    return {"name": name, "params": params}


def make(described: Spec) -> Any:
    params = {k: make(v) if isinstance(v, dict) else v for k, v in described["params"].items()}
    return pkgutil.resolve_name(described["name"])(**params)


def output(model: Any) -> Callable[[Any], Any]:
    """The method for a batch: a detector's scores, or else predictions, or else features."""
    names = ("decision_function",) if hasattr(model, "offset_") else ("predict", "transform")
    return next(getattr(model, name) for name in names if hasattr(model, name))


def chunked(model: Any, X: Any, y: Any, size: int) -> Any:
    """scikit-learn's protocol. A new model has no predictions for its first chunk."""
    predict, ahead = None, []
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        if hasattr(model, "n_features_in_"):
            predict = predict or output(model)
            ahead.append(predict(X[rows]))
        learn(model, X[rows], None if y is None else y[rows])
    return np.concatenate(ahead)


def learn(model: Any, X: Any, y: Any) -> Any:
    """One call of `partial_fit`. Whole numbers in `y` are the classes 0 and 1."""
    first = y is not None and y.dtype.kind == "i" and not hasattr(model, "n_features_in_")
    return model.partial_fit(X, y, classes=[0, 1]) if first else model.partial_fit(X, y)


def event_by_event(model: Any, events: Any, labels: list[Any] | None) -> list[Any]:
    """River's protocol, which is also ours."""
    names = ("score_one", "predict_one") if labels is None else ("predict_one",)
    predict = next(filter(None, (getattr(model, n, None) for n in (*names, "transform_one"))))
    learn_one, ahead = model.learn_one, []
    if labels is None:
        for x in events:
            ahead.append(predict(x))
            learn_one(x)
    else:
        for x, label in zip(events, labels, strict=False):
            ahead.append(predict(x))
            learn_one(x, label)
    return ahead


def dicts(X: Any) -> list[dict[int, float]]:
    return [dict(enumerate(x)) for x in X.tolist()]


def stream(peer: Spec, X: Any, y: Any) -> Any:
    """The predictions of a scikit-learn class or of a function, perhaps behind `features`."""
    if "features" in peer:
        X = stream(peer["features"], X, None)
    if peer["name"].startswith("sklearn"):
        return chunked(make(peer), X, y, len(X) // CHUNKS)
    return pkgutil.resolve_name(peer["name"])(X, y, **peer["params"])


def replay(peer: Spec, log: Path) -> Any:
    """Read a CSV whose label is `y`, if it has one, and go through it."""
    frame = pl.read_csv(log)
    y = frame.drop_in_place("y").to_numpy() if "y" in frame else None
    if peer["name"].startswith("river"):
        labels = None if y is None else y.tolist()
        return event_by_event(make(peer), frame.iter_rows(named=True), labels)
    return stream(peer, frame.to_numpy(order="fortran" if "polars" in peer["name"] else "c"), y)
