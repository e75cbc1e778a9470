"""A user's log as a table for the peers, read by onepass so that all see the same cells."""

from __future__ import annotations

import math
import tempfile
import warnings
from pathlib import Path

import pandas as pd

import onepass as op

from .arena import Log

_MISSING = ("", "na", "n/a", "nan", "null", r"\n", "?")
# What onepass leaves of an amount such as (1.200,50 €), and what each part becomes, in order.
_AMOUNTS = {
    r"[$£¥₹€%\s]": "",
    r"^\((.*)\)$": r"-\1",
    r"\.(\d{3}[.,])": r"\1",
    r",(\d\d?)$": r".\1",
    ",": "",
}


def _numbers(cells: pd.Series) -> pd.Series:
    for pattern, plain in _AMOUNTS.items():
        cells = cells.str.replace(pattern, plain, regex=True)
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    return numbers.where(numbers.abs() < math.inf)


def _times(cells: pd.Series) -> pd.Series:
    """Counts since 1970, or text. Of two orders of day and month, the one that reads more."""
    counts = pd.to_numeric(cells, errors="coerce")
    if counts.count() > cells.count() / 2:
        per_second = 1000 ** math.floor(math.log(counts.median() / 1e8, 1000))
        return pd.to_datetime(counts / per_second, unit="s")
    forms = ({"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True})
    with warnings.catch_warnings(action="ignore"):
        readings = [pd.to_datetime(cells, errors="coerce", utc=True, **form) for form in forms]
    # Where both orders read every date, a log's own is the one in which time runs forwards.
    return max(readings, key=lambda at: (at.count(), at.dropna().is_monotonic_increasing))


def _cells(path: Path, label: str, names: list[str]) -> pd.DataFrame:
    """A replay copies its `id` columns beside the predictions, however the log is written."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "cells.csv")
        op.replay(path, "adagrad", label=label, id=names, predictions=copy)
        cells = pd.read_csv(copy, usecols=range(len(names)), dtype=str, keep_default_na=False)
    cells = cells.set_axis(names, axis=1)
    return cells.mask(cells.apply(lambda column: column.str.lower().isin(_MISSING)))


def read(path: Path, label: str, name: str) -> Log:
    """The labelled rows, with the task and the kinds of column that onepass finds."""
    report = op.replay(path, "adagrad", label=label)
    kinds = {key: own.kind for key, own in report.model.columns_.items() if own.kind != "ignored"}
    cells = _cells(path, label, [*kinds, report.label])
    labels = cells.pop(report.label)
    if report.task == "regression":
        y = _numbers(labels).dropna()
    else:
        # 1 and 1.0 are one class, and of two classes so are Yes and yes.
        texts = labels.dropna().str.lower() if report.task == "binary" else labels.dropna()
        values = pd.to_numeric(texts, errors="coerce")
        y = pd.Series((values if values.notna().all() else texts).factorize()[0], texts.index)

    # The arena has names of its own, such as "label", so the columns get neutral ones.
    X, categorical, times = {}, [], []
    for at, (key, column) in enumerate(cells.loc[y.index].reset_index(drop=True).items()):
        if kinds[key] == "number":
            X[f"c{at}"] = _numbers(column)
        elif kinds[key] == "time":
            X[f"c{at}"] = _times(column)
            times.append(f"c{at}")
        else:
            X[f"c{at}"] = column
            categorical.append(f"c{at}")
    return Log(name, pd.DataFrame(X), y.to_numpy(), report.task, categorical, times)
