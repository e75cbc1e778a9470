"""Loss against CPU time on a labelled table, for onepass and for what its users would else use.

A log is cut into twenty parts, and the first two are not judged. A *shipped* contender scores each
part with a model that has learned the parts before. A *live* one gets each label after its row.
"""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

import onepass as op

from .harness import Figure, Missing, cached
from .peers import moa
from .peers.vw import LOGISTIC, vw

PARTS, UNJUDGED = 20, 2
REFERENCE = "LightGBM, shipped"
# MOA splits a nominal column into a branch for each value, so a larger one is left as its codes.
MOST_NOMINAL = 32


@dataclass
class Log:
    """Classes are numbered from 0. Only the peers are told which columns are of which kind."""

    name: str
    X: pd.DataFrame
    y: Any
    task: str
    categorical: list[str]
    times: list[str]

    @property
    def classes(self) -> int:
        return 0 if self.task == "regression" else int(self.y.max()) + 1

    @cached_property
    def rows(self) -> pd.DataFrame:
        return pd.concat([self.X, pd.Series(self.y, self.X.index, name="label")], axis=1)

    def parts(self) -> list[slice]:
        cuts = [len(self.y) * part // PARTS for part in range(UNJUDGED, PARTS + 1)]
        return [slice(*ends) for ends in pairwise(cuts)]

    @cached_property
    def coded(self) -> pd.DataFrame:
        """Numbers, a code for each category, and each time's hour, weekday and seconds."""
        X = self.X.copy()
        for name in self.times:
            at = pd.to_datetime(X[name])
            X[f"{name} hour"], X[f"{name} weekday"] = at.dt.hour + at.dt.minute / 60, at.dt.weekday
            X[name] = (at - at.min()).dt.total_seconds()
        for name in self.categorical:
            X[name] = X[name].factorize(use_na_sentinel=False)[0]
        return X.apply(pd.to_numeric, errors="coerce").astype(float)

    @cached_property
    def matrix(self) -> Any:
        return self.coded.to_numpy("float32")

    def events(self) -> Iterator[tuple[dict[str, float], list[str]]]:
        """Each row's numbers, and the names of its indicators."""
        kinds = [name in self.categorical for name in self.coded]
        for row in self.coded.to_numpy().tolist():
            cells = list(enumerate(zip(row, kinds, strict=True)))
            numbers = {f"c{at}": x for at, (x, is_code) in cells if not is_code and x == x}
            yield numbers, [f"c{at}={x:.0f}" for at, (x, is_code) in cells if is_code]

    def write_vw(self, path: Path) -> None:
        """The same as Vowpal Wabbit's text, in which classes are ±1, or numbered from 1."""
        labels = {0: self.y, 2: 2 * self.y - 1}.get(self.classes, self.y + 1)
        with path.open("w") as text:
            for label, (numbers, names) in zip(labels, self.events(), strict=True):
                print(label, "|", *(f"{k}:{x:g}" for k, x in numbers.items()), *names, file=text)

    @property
    def vw_options(self) -> list[object]:
        """Its default learner for the task, giving probabilities for classes."""
        many = [*LOGISTIC, "--oaa", self.classes, "--probabilities"]
        return ["-b", 20, *{0: [], 2: [*LOGISTIC, "--link", "logistic"]}.get(self.classes, many)]

    def loss(self, predicted: Any) -> float:
        """RMSE or log loss. `predicted` ends with the judged rows; of two classes, one will do."""
        y = self.y[self.parts()[0].start :]
        predicted = np.asarray(predicted, float)[-len(y) :].reshape(len(y), -1)
        if not self.classes:
            return float(np.sqrt(np.mean((predicted[:, 0] - y) ** 2)))
        if predicted.shape[1] == 1:
            predicted = np.c_[1 - predicted, predicted]
        return float(-np.log(predicted[np.arange(len(y)), y].clip(1e-4)).mean())


# It prepares its input, and returns the work that is timed, which gives the predictions.
Contender = Callable[[Log], Callable[[], Any]]


def _onepass_live(model: str, log: Log) -> Callable[[], Any]:
    def run() -> Any:
        found = op.replay(rows, model, label="label", task=log.task, predictions=True).predictions
        return found[[f"p_{k}" for k in range(log.classes)] if log.classes > 2 else ["prediction"]]

    rows = log.rows
    return run


def _onepass_shipped(name: str, log: Log) -> Callable[[], Any]:
    def run() -> Any:
        model, learned, found = name, 0, []
        for part in log.parts():
            model = op.replay(rows[learned : part.start], model, label="label", task=log.task).model
            learned, scorer = part.start, model.freeze()
            if log.classes:
                known = pd.DataFrame(scorer.predict_proba(log.X[part]), columns=scorer.classes_)
                found.append(known.reindex(columns=range(log.classes), fill_value=0))
            else:
                found.append(scorer.predict(log.X[part]))
        return np.concatenate(found)

    rows = log.rows
    return run


def fit_lightgbm(log: Log, rows: int) -> Any:
    """Defaults with a ridge, stopped early on a random tenth of the first `rows`."""
    import lightgbm

    X, y = log.matrix[:rows], log.y[:rows]
    is_held = np.random.default_rng(0).random(rows) < 0.1
    codes = [at for at, name in enumerate(log.coded) if name in log.categorical]
    learned = lightgbm.Dataset(X[~is_held], y[~is_held], categorical_feature=codes)
    settings = {"objective": log.task, "lambda_l2": 1, "num_threads": 1, "verbose": -1}
    settings |= {"num_class": log.classes} if log.classes > 2 else {}
    return lightgbm.train(
        settings,
        learned,
        100 if log.classes > 2 else 300,
        [learned.create_valid(X[is_held], y[is_held])],
        callbacks=[lightgbm.early_stopping(15, verbose=False)],
    )


def _lightgbm(log: Log) -> Callable[[], Any]:
    X = log.matrix
    return lambda: np.concatenate(
        [fit_lightgbm(log, part.start).predict(X[part], num_threads=1) for part in log.parts()]
    )


def _vowpal_wabbit(log: Log) -> Callable[[], Any]:
    folder = tempfile.TemporaryDirectory()
    log.write_vw(Path(folder.name, "log"))

    def run() -> Any:
        out = Path(folder.name, "out")
        vw("-d", Path(folder.name, "log"), "-p", out, *log.vw_options)
        words = re.sub(r"\d+:", "", out.read_text()).split()
        return np.array(words, float).reshape(len(log.y), -1)

    return run


def _river(log: Log) -> Callable[[], Any]:
    """Its scaler before its linear model, with AdaGrad, since plain SGD can diverge."""
    from river import linear_model, optim, preprocessing

    kinds = {0: linear_model.LinearRegression, 2: linear_model.LogisticRegression}
    model = kinds.get(log.classes, linear_model.SoftmaxRegression)(optim.AdaGrad())
    if not log.classes:
        model = preprocessing.TargetStandardScaler(model)
    scaler, events = preprocessing.StandardScaler(), list(log.events())

    def run() -> Any:
        found = []
        for (numbers, names), y in zip(events, log.y.tolist(), strict=True):
            scaler.learn_one(numbers)
            x = scaler.transform_one(numbers) | dict.fromkeys(names, 1.0)
            if log.classes:
                chances = model.predict_proba_one(x)
                found.append([chances.get(label, 0) for label in range(log.classes)])
            else:
                found.append(model.predict_one(x))
            model.learn_one(x, y)
        return found

    return run


def _moa(log: Log) -> Callable[[], Any]:
    X, counts = log.coded.copy(), dict.fromkeys(log.coded, 0)
    if log.classes:
        for name in log.categorical:
            counts[name] = int(X[name].max()) + 1 if X[name].max() < MOST_NOMINAL else 0
            X[name] = X[name].where(log.X[name].notna())
    else:
        # Its regression trees pass over nominal columns, and fail on a missing value.
        X = X.fillna(X.median()).fillna(0)
    return moa.forest(X.to_numpy(), list(counts.values()), log.y, log.classes)


OURS: dict[str, Contender] = {
    f"onepass {model}, {way}": partial(contender, model)
    for model in ("auto", "adagrad")
    for way, contender in (("shipped", _onepass_shipped), ("live", _onepass_live))
}
# Each with the package whose version its kept figures are of.
PEERS: dict[str, tuple[str, Contender]] = {
    REFERENCE: ("lightgbm", _lightgbm),
    "VW, live": ("vowpalwabbit", _vowpal_wabbit),
    "River, live": ("river", _river),
    f"MOA's forest of {moa.TREES} trees, live": ("moa", _moa),
}


def _measure(contender: Contender, log: Log) -> list[float]:
    """Its loss, and its microseconds of CPU a row."""
    run = contender(log)
    start = sum(os.times()[:4])
    predicted = run()
    seconds = max(sum(os.times()[:4]) - start, 0.01)
    return [log.loss(predicted), 1e6 * seconds / len(log.y)]


def _of_peer(package: str, contender: Contender, log: Log) -> list[float]:
    """Peers take minutes, so their figures are kept for each version."""
    release = moa.CAPYMOA if package == "moa" else version(package)
    name = f"arena-{log.name}-{package}-{release}.json"
    path = cached(name, lambda path: path.write_text(json.dumps(_measure(contender, log))))
    return json.loads(path.read_text())


def figures(logs: list[Log]) -> list[Figure]:
    """For each contender, its loss over LightGBM's and its CPU time, as geometric means."""
    found, missing = {}, []
    for name, (package, contender) in PEERS.items():
        try:
            found[name] = [_of_peer(package, contender, log) for log in logs]
        except (Missing, ImportError):
            if name == REFERENCE:
                raise
            missing.append(Figure(f"{name}: missing", 0, at_least=1))
    found |= {name: [_measure(contender, log) for log in logs] for name, contender in OURS.items()}
    table = []
    for name, results in found.items():
        ratios = [own[0] / theirs[0] for own, theirs in zip(results, found[REFERENCE], strict=True)]
        table += [
            Figure(f"{name}: loss", geometric_mean(ratios), "x"),
            Figure(f"{name}: worst loss", max(ratios), "x"),
            Figure(f"{name}: CPU", geometric_mean(cpu for _, cpu in results), "µs a row"),
        ]
    return table + missing
