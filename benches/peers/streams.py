"""Python peers that go through a stream, predicting before they learn.

A peer is described by a `spec`, so that a whole process can run it and import nothing else:
`python -m benches.peers.streams SPEC TASK LOG` prints the quality.
"""

from __future__ import annotations

import json
import os
import pkgutil
import sys
from typing import Any

import numpy as np

Spec = dict[str, Any]

# By task, the name of what `quality` gives.
QUALITIES = {
    "classes": "accuracy",
    "quantity": "RMSE",
    "outliers": "share flagged",
    "clusters": "variance explained",
    "features": "mean square norm",
}
# scikit-learn predicts a tenth of a log and then learns it, since it is slow on single rows.
CHUNKS = 10


def spec(name: str, **params: Any) -> Spec:
    """A class or function by its dotted name, with parameters that may be specs themselves."""
    return {"name": name, "params": params}


def make(described: Spec) -> Any:
    params = {k: make(v) if isinstance(v, dict) else v for k, v in described["params"].items()}
    return pkgutil.resolve_name(described["name"])(**params)


def quality(task: str, found: Any, X: Any, y: Any) -> float:
    """How good the predictions for the last rows of `X` are."""
    found = np.asarray(found)
    X, y = X[-len(found) :], None if y is None else y[-len(found) :]
    if task == "classes":
        return float(np.mean(found == y))
    if task == "quantity":
        return float(np.sqrt(np.mean((found - y) ** 2)))
    if task == "outliers":
        return float(np.mean(found < 0))
    if task == "clusters":
        parts = (X[found == cluster] for cluster in np.unique(found))
        return 1 - sum(len(part) * part.var(axis=0).sum() for part in parts) / X.var(0).sum() / len(
            X
        )
    return float(np.einsum("ij,ij->", found, found) / len(found))


def chunked(model: Any, X: Any, y: Any, size: int) -> Any:
    """scikit-learn's protocol. A new model has no predictions for its first chunk."""
    predict, ahead = getattr(model, "predict", None) or model.transform, []
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        if hasattr(model, "n_features_in_"):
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


def replay(peer: Spec, task: str, log: str) -> tuple[Any, Any, Any]:
    """Read a CSV whose last column is the label, if the task has one, and go through it."""
    labelled, frame = task in ("classes", "quantity"), None
    if os.path.getsize(log) < 1e6:  # sooner done than polars is imported
        table = np.loadtxt(log, delimiter=",", skiprows=1)
        X, y = (table[:, :-1], table[:, -1]) if labelled else (table, None)
    else:
        import polars as pl

        frame = pl.read_csv(log)
        y = frame.drop_in_place("y").to_numpy() if labelled else None
        X = frame.to_numpy(order="fortran" if "polars" in peer["name"] else "c")
    y = y.astype(int) if task == "classes" else y
    if not peer["name"].startswith("river"):
        return stream(peer, X, y), X, y
    events = dicts(X) if frame is None else frame.iter_rows(named=True)
    return event_by_event(make(peer), events, y.tolist() if labelled else None), X, y


if __name__ == "__main__":
    _, described, task, log = sys.argv
    print(quality(task, *replay(json.loads(described), task, log)))
