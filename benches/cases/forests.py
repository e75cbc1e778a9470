"""Forests and half-space trees against River's, on public logs, scoring each row first."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import onepass as op

from .. import trivial
from ..harness import Quality, Run, Work, case, data_file
from ..peers.streams import dicts, event_by_event

# River has native trees for classes over numbers. Its others are slow, and get only the first rows.
NATIVE = ("elec2", "insects_gradual", "letter")


def _arena(log: str, rows: int | None) -> tuple[Any, Any, list[int] | None]:
    """Arrays, and the columns of codes. A time is its hour and weekday, and a gap the median."""
    about = json.loads(data_file("arena/sets.json").read_text())[log]
    X = pd.read_csv(data_file(f"arena/{log}.csv.gz"), low_memory=False)
    y = X.pop("label").to_numpy()
    for name in about["times"]:
        at = pd.to_datetime(X.pop(name))
        X[f"{name} hour"], X[f"{name} day"] = at.dt.hour + at.dt.minute / 60, at.dt.day_of_week
    for name in about["categorical"]:
        X[name] = pd.factorize(X[name], use_na_sentinel=False)[0]
    codes = [list(X).index(name) for name in about["categorical"]]
    return np.ascontiguousarray(X.fillna(X.median()), float)[:rows], y[:rows], codes or None


def _race(
    interface: str,
    ours: tuple[Callable[[], Any], Any],
    river: tuple[Callable[[], Any], Any],
    y: Any,
    quality: Callable[[Any], float],
    measure: Quality,
) -> Work:
    """Each side is a maker of its model, and its rows."""
    make, X = ours
    labels = None if y is None else y.tolist()
    if interface == "batch":
        run = Run(lambda model: model.progressive(X, y), make, quality)
    else:
        run = Run(partial(event_by_event, events=list(X), labels=labels), make, quality)

    def peer() -> Run:
        events = dicts(river[1])
        return Run(partial(event_by_event, events=events, labels=labels), river[0], quality)

    return Work(len(X), run, {"River": peer}, measure)


def classes(small: bool, log: str, interface: str) -> Work:
    X, y, codes = _arena(log, None if log in NATIVE else 5000)

    def river() -> Any:
        from river import forest

        return forest.ARFClassifier(seed=0, nominal_attributes=codes)

    def accuracy(ahead: Any) -> float:
        ahead = np.array(ahead)
        found = ahead.argmax(axis=1) if ahead.ndim == 2 else ahead
        return float(np.mean((found == y)[len(y) // 10 :]))

    ours = partial(op.AdaptiveForestClassifier, random_state=0, categorical_features=codes)
    return _race(interface, (ours, X), (river, X), y, accuracy, trivial.accuracy(y[len(y) // 10 :]))


def quantities(small: bool, kind: str, log: str, interface: str) -> Work:
    """River's linear leaves need running z-scores, which it is given ready-made."""
    X, y, codes = _arena(log, 8000)
    so_far = pd.DataFrame(X).expanding()
    scores = np.nan_to_num((X - so_far.mean()) / so_far.std(ddof=0), posinf=0, neginf=0)
    scores[:, codes or []] = X[:, codes or []]

    def river() -> Any:
        from river import forest, tree

        if kind == "tree":
            return tree.HoeffdingTreeRegressor(nominal_attributes=codes)
        return forest.ARFRegressor(seed=0, nominal_attributes=codes)

    def rmse(ahead: Any) -> float:
        return float(np.sqrt(np.mean((ahead - y)[len(y) // 10 :] ** 2)))

    learner = op.HoeffdingTreeRegressor if kind == "tree" else op.AdaptiveForestRegressor
    ours = partial(learner, random_state=0, categorical_features=codes)
    return _race(interface, (ours, X), (river, scores), y, rmse, trivial.rmse(y[len(y) // 10 :]))


def anomalies(small: bool, log: str, interface: str) -> Work:
    """River needs values within [0, 1], and is given its `MinMaxScaler`'s ready-made."""
    table = pd.read_csv(data_file(f"streams/{log}.csv.gz")).to_numpy()
    if log == "mammography":  # which is sorted
        table = table[np.random.default_rng(0).permutation(len(table))]
    X, odd = np.ascontiguousarray(table[:, :-1]), table[:, -1] == 1
    low, high = np.minimum.accumulate(X), np.maximum.accumulate(X)

    def river() -> Any:
        from river import anomaly

        return anomaly.HalfSpaceTrees(seed=0)

    def auc(scores: Any) -> float:
        """Only our scores are ever negative, and theirs grow the other way."""
        return float(roc_auc_score(odd, np.negative(scores) if min(scores) < 0 else scores))

    ours = partial(op.HalfSpaceTrees, random_state=0)
    scaled = (X - low) / np.maximum(high - low, 1e-300)
    return _race(interface, (ours, X), (river, scaled), None, auc, trivial.AUC)


def _add(
    function: Any, name: str, batch: tuple[str, ...], events: tuple[str, ...], **more: str
) -> None:
    for interface, target, logs in (("batch", 15, batch), ("one_event", 5, events)):
        for log in logs:
            full = f"forests/{name}/{interface}/{log}"
            case(full, target=target, log=log, interface=interface, **more)(function)


_add(classes, "classes", (*NATIVE, "adult"), NATIVE)
_add(quantities, "quantities", ("california",), ("fried",), kind="forest")
_add(quantities, "tree", ("california",), ("fried",), kind="tree")
_add(anomalies, "anomalies", ("http", "smtp", "mammography"), ("smtp",))
