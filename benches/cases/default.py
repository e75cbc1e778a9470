"""The default model and its members, against LightGBM, Vowpal Wabbit and MOA."""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import log_loss, root_mean_squared_error

import onepass as op

from .. import arena, trivial
from ..clicklog import IDS, click_log
from ..harness import Figure, Run, Work, cached, case, data_file, repeated, replay_run
from ..peers import moa
from ..peers.vw import LOGISTIC, average_loss, vw, vw_run
from .replay import race


def real_log(name: str) -> arena.Log:
    """One of the public logs. `sets.json` has each one's task and kinds of column."""
    about = json.loads(data_file("arena/sets.json").read_text())[name]
    X = pd.read_csv(data_file(f"arena/{name}.csv.gz"), low_memory=False)
    y = X.pop("label").to_numpy()
    return arena.Log(name, X, y, about["task"], about["categorical"], about["times"])


@case("quality/arena")
def quality(small: bool) -> list[Figure]:
    names = list(json.loads(data_file("arena/sets.json").read_text()))
    return arena.figures([real_log(name) for name in names[:: 5 if small else 1]])


@case("default/moa", target=100)
def against_moa(small: bool) -> Work:
    """MOA's adaptive forest with its defaults gets the first 5,000 rows of Elec2."""
    log = real_log("elec2")
    rows = log.rows
    ours = Run(lambda: op.replay(rows, label="label"), quality=lambda r: r.metrics["accuracy"])
    first = log.X.to_numpy(float)[:5000], log.y[:5000]
    peers = {"MOA": lambda: moa.progressive("meta.AdaptiveRandomForest", *first, "replay")}
    return Work(len(rows), ours, peers, trivial.accuracy(log.y))


@case("default/taxi/{model}", model="auto", target=1, threads=2, quick=True)
@case("default/taxi/{model}", model="adagrad", threads=2, quick=True)
def taxi(small: bool, model: str) -> Work:
    """465,000 real trips. VW is given their hour and weekday, and the rest as categories."""
    trips = pl.read_csv(data_file("streams/taxi-green.csv.gz"), try_parse_dates=True)
    at, label = pl.col("lpep_pickup_datetime"), "duration_s"
    words = [label, pl.lit("|"), pl.format("h{} d{}", at.dt.hour(), at.dt.weekday())]
    others = trips.drop(label, "lpep_pickup_datetime").columns
    words += [pl.format(f"c{at}={{}}", name) for at, name in enumerate(others)]
    lines = trips.select(pl.concat_str(words, separator=" ", ignore_nulls=True))
    text = cached("taxi.vw", lambda path: lines.write_csv(path, include_header=False))

    def ours(log: Path) -> Run:
        return replay_run(log, "--label", label, "--model", model, metric="rmse")

    def theirs(log: Path) -> Run:
        return Run(lambda: vw("-d", log, "-l", 50), quality=lambda done: average_loss(done) ** 0.5)

    log, rows, copies = cached("taxi.csv", trips.write_csv), len(trips), 2 if small else 5
    # One pass of the default is long enough, and its trees would grow differently on repeats.
    run = ours(log) if model == "auto" else repeated(ours, log, rows, copies)
    peers = {"VW": lambda: repeated(theirs, text, rows, copies)}
    return Work(rows, run, peers, trivial.rmse(trips[label].to_numpy()))


@case("default/fm", target=15, threads=2, quick=True)
def factorisation(small: bool) -> Work:
    """Rank 4 on ten id columns, from the same VW text with a namespace for each.

    VW has its plain SGD, because its default update diverges here.
    """
    rows, spaces = 100_000 if small else 500_000, "abcdefghij"

    def write(path: Any) -> None:
        log = pl.read_csv(click_log(rows), infer_schema=False).fill_null("none")
        words = [
            pl.format(f"|{space} {{}}", "x" + pl.col(name))
            for space, name in zip(spaces, IDS, strict=False)
        ]
        lines = pl.concat_str([pl.col("click").cast(int) * 2 - 1, *words], separator=" ")
        log.select(lines).write_csv(path, include_header=False)

    text = cached(f"clicklog-{rows}-fields.vw", write)
    peer = ("-d", text, *LOGISTIC, "-b", 24, "--lrqfa", f"{spaces}4", "--sgd", "-l", 0.1)
    return race(rows, replay_run(text, "--model", "fm"), {"VW --lrqfa": lambda: vw_run(*peer)})


@case("default/score/{form}/{log}", form="one", log="hotel_bookings", target=10, quick=True)
@case("default/score/{form}/{log}", form="frame", log="hotel_bookings", quick=True)
@case("default/score/{form}/{log}", form="one", log="taxi_green", target=10)
@case("default/score/{form}/{log}", form="frame", log="taxi_green")
def scoring(small: bool, form: str, log: str) -> Work:
    """A frozen default on raw records. LightGBM gets them as an array that is already coded."""
    data = real_log(log)
    learned = len(data.y) * 4 // 5
    later = slice(learned, learned + 3000 if form == "one" else None)
    rows = data.rows[:learned]
    scorer = op.replay(rows, label="label", task=data.task).model.freeze()
    measure = log_loss if data.classes else root_mean_squared_error

    def run(score: Any) -> Run:
        return Run(score, quality=lambda found: measure(data.y[later], np.ravel(found)))

    def ours() -> Any:
        if form == "frame":
            return scorer.predict_proba(frame)[:, 1] if data.classes else scorer.predict(frame)
        if data.classes:
            return [scorer.predict_proba_one(x)[1] for x in records]
        return [scorer.predict_one(x) for x in records]

    def lightgbm() -> Run:
        model, X = arena.fit_lightgbm(data, learned), data.coded.to_numpy()[later]
        batches = [X] if form == "frame" else list(X[:, None])
        return run(lambda: [model.predict(batch, num_threads=1) for batch in batches])

    frame = data.X[later]
    records = frame.to_dict("records")
    judged = (trivial.log_loss if data.classes else trivial.rmse)(data.y[later])
    return Work(len(frame), run(ours), {"LightGBM": lightgbm}, judged)


@case("default/costs", threads=2)
def costs(small: bool) -> list[Figure]:
    """Memory on the click log, beyond two linear tables; the slowest event on taxi trips."""
    log = click_log(100_000 if small else 500_000)
    once, tenfold = (
        replay_run(*[log] * copies, "--label", "click").run().peak_mb - 2 * 33.6
        for copies in (1, 10)
    )
    trips = real_log("taxi_green")
    model = op.Pipeline(op.Encoder(), op.AutoRegressor())
    seconds = []
    for x, y in zip(trips.X.to_dict("records"), trips.y.tolist(), strict=True):
        start = time.thread_time()
        model.learn_one(x, y)
        seconds.append(time.thread_time() - start)
    return [
        Figure("peak memory beyond the hashed tables", once, "MB", at_most=300),
        Figure("the same at ten times the rows", tenfold, "MB", at_most=300),
        Figure("mean learn_one", 1e6 * np.mean(seconds), "µs"),
        Figure("slowest learn_one after the first", 1e3 * max(seconds[1:]), "ms", at_most=5),
    ]
