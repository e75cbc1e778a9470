"""The default encoder and learner against the peers' defaults, by progressive loss on real logs.

Peers get each number as it is and every other value as an indicator.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import onepass as op

from ..harness import Figure, Missing, cached, case, data_file
from ..peers.vw import LOGISTIC, vw

# The other columns of the flights are known only after departure.
BEFORE_DEPARTURE = (
    "Year Month DayofMonth DayOfWeek CRSDepTime CRSArrTime UniqueCarrier FlightNum "
    "CRSElapsedTime Origin Dest Distance IsDepDelayed"
)


class Log(NamedTuple):
    """A public log, its label, its positive class if it has one, and how pandas reads it."""

    path: str
    label: str
    positive: str | None
    options: dict[str, Any]
    dropped: tuple[str, ...] = ()


CLASSES = {
    "Criteo": Log("clicks/criteo-10k.tsv.gz", "0", "1", {"sep": "\t", "header": None}),
    "Avazu": Log("clicks/avazu-10k.csv.gz", "click", "1", {}, ("id",)),
    "Elec2": Log("streams/electricity.csv.gz", "class", "UP", {}),
    "airlines": Log(
        "streams/airlines-allyears2k.csv.gz",
        "IsDepDelayed",
        "YES",
        {"encoding": "latin-1", "usecols": BEFORE_DEPARTURE.split()},
    ),
    "Adult": Log("uci/adult-train.csv.gz", "14", ">50K", {"header": None}),
    "German": Log("uci/german.csv", "20", "2", {"header": None}),
}
QUANTITIES = {
    "bike sharing": Log(
        "streams/bike-sharing-hour.csv.gz", "cnt", None, {}, ("instant", "casual", "registered")
    ),
    "Toulouse": Log("streams/toulouse_bikes.csv.gz", "bikes", None, {}),
}


def read(log: Log) -> tuple[pd.DataFrame, Any]:
    """The inputs as text, and the targets."""
    frame = pd.read_csv(data_file(log.path), dtype=str, skipinitialspace=True, **log.options)
    frame = frame.rename(columns=str).drop(columns=list(log.dropped))
    y = frame.pop(log.label)
    return frame, (y.astype(float) if log.positive is None else y == log.positive).to_numpy()


def loss(y: Any, predicted: Any) -> float:
    """Log loss for classes, RMSE for quantities."""
    predicted = np.asarray(predicted, dtype=float)
    if y.dtype != bool:
        return float(np.sqrt(np.mean((predicted - y) ** 2)))
    return float(-np.log(np.where(y, predicted, 1 - predicted).clip(1e-15)).mean())


def ours(frame: pd.DataFrame, y: Any) -> float:
    """The pipeline that a replay uses when it is given no options."""
    if y.dtype != bool:
        return loss(y, op.Pipeline(op.Encoder(), op.AdaGradRegressor()).progressive(frame, y))
    return loss(y, op.Pipeline(op.Encoder(), op.AdaGradClassifier()).progressive(frame, y)[:, 1])


def split(frame: pd.DataFrame) -> list[tuple[dict[str, float], list[str]]]:
    """Each row's numbers, and the names of its indicators."""
    columns = op.Encoder().fit(frame).columns_
    numeric = {name for name, column in columns.items() if column.kind == "number"}
    rows = (
        {k: v for k, v in row.items() if isinstance(v, str)} for row in frame.to_dict("records")
    )
    return [
        (
            {name: float(value) for name, value in row.items() if name in numeric},
            [f"{name}={value}" for name, value in row.items() if name not in numeric],
        )
        for row in rows
    ]


def vowpal_wabbit(frame: pd.DataFrame, y: Any) -> dict[str, float]:
    """VW's default update, and coin betting."""
    classifies, safe = y.dtype == bool, str.maketrans(" :|", "___")
    link = [*LOGISTIC, "--link", "logistic"] if classifies else []
    lines = [
        f"{2 * int(target) - 1 if classifies else target} | "
        + " ".join([f"x{k}:{v}" for k, v in numbers.items()] + [n.translate(safe) for n in names])
        for (numbers, names), target in zip(split(frame), y, strict=True)
    ]
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "data"), Path(folder, "out")
        data.write_text("\n".join(lines) + "\n")
        for name, options in {"VW": [], "VW --coin": ["--coin"]}.items():
            vw("-d", data, "-b", 20, "-p", out, *link, *options)
            found[name] = loss(y, np.loadtxt(out))
    return found


def river(frame: pd.DataFrame, y: Any) -> dict[str, float]:
    """River's scaler on the numbers, before SGD and before AdaGrad."""
    from river import linear_model, optim, preprocessing

    kind = linear_model.LogisticRegression if y.dtype == bool else linear_model.LinearRegression
    models = {"River SGD": kind(), "River AdaGrad": kind(optim.AdaGrad())}
    scaler, predicted = preprocessing.StandardScaler(), {name: [] for name in models}
    for (numbers, names), target in zip(split(frame), y.tolist(), strict=True):
        scaler.learn_one(numbers)
        x = scaler.transform_one(numbers) | dict.fromkeys(names, 1.0)
        for name, model in models.items():
            answer = model.predict_proba_one(x)[True] if y.dtype == bool else model.predict_one(x)
            predicted[name].append(answer)
            model.learn_one(x, target)
    return {name: loss(y, values) for name, values in predicted.items()}


def remembered(name: str, package: str, measure: Callable[[], dict[str, float]]) -> Any:
    """A peer's losses, which depend only on its version and are slow to get."""
    try:
        key = f"quality-{name}-{package}-{version(package)}.json"
    except PackageNotFoundError as error:
        raise Missing(f"{package} is not installed") from error
    return json.loads(cached(key, lambda path: path.write_text(json.dumps(measure()))).read_text())


def compare(name: str, log: Log, bound: float) -> list[Figure]:
    """Our loss, each peer's, and last the ratio of ours to the best of theirs."""
    frame, y = read(log)
    peers = remembered(name, "vowpalwabbit", lambda: vowpal_wabbit(frame, y))
    peers |= remembered(name, "river", lambda: river(frame, y))
    losses = {"onepass": ours(frame, y)} | peers
    ratio = losses["onepass"] / np.nanmin(list(peers.values()))
    unit = "RMSE" if log.positive is None else "log loss"
    figures = [Figure(f"{name}, {who}", value, unit) for who, value in losses.items()]
    return [*figures, Figure(f"{name}, ratio to the best peer", ratio, at_most=bound)]


@case("quality/classes")
def classes(small: bool) -> list[Figure]:
    """Six logs with two classes."""
    found = [compare(name, log, 1.03) for name, log in CLASSES.items()]
    mean = float(np.exp(np.mean([np.log(figures[-1].value) for figures in found])))
    return [*chain(*found), Figure("geometric mean of the ratios", mean, at_most=0.94)]


@case("quality/quantities")
def quantities(small: bool) -> list[Figure]:
    """Two logs with a numeric target."""
    return [figure for name, log in QUANTITIES.items() for figure in compare(name, log, 1.0)]
