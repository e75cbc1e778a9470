"""Sharded replays on a local Dask cluster: speed, quality, and the cost of a merge round."""

from __future__ import annotations

import math
import pickle
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import polars as pl
from sklearn.metrics import log_loss

import onepass as op
from onepass.runs.distributed import _rounds

from ..clicklog import click_log
from ..harness import Figure, cached, case

# The log of the speed case is made long enough to take one worker this long.
LEAST_SECONDS = 5


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=no_dashboard,
            silence_logs=100,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@case("cluster/two-workers")
def two_workers(small: bool) -> list[Figure]:
    """Four files of a million rows, each listed as often as it takes to fill the time."""
    rows, least = (250_000, 2) if small else (1_000_000, LEAST_SECONDS)
    files = [click_log(rows, seed=seed) for seed in range(2 if small else 4)]

    def replay(log: list[Path], **options: Any) -> float:
        return seconds(lambda: op.replay(log, "adagrad", label="click", threads=1, **options))

    replay(files)
    log = files * math.ceil(1.1 * least / replay(files))
    alone, times = replay(log), {}
    for workers in (1, 2):
        with local_cluster(workers) as client:
            replay(files[:2], executor=client)
            times[workers] = replay(log, executor=client)
    return [
        Figure("rows", rows * len(log)),
        Figure("one thread, no cluster", alone, "s"),
        Figure("one worker", times[1], "s", at_least=None if small else least),
        Figure("two workers", times[2], "s"),
        Figure(
            "two workers against one", times[1] / times[2], "x", at_least=None if small else 1.7
        ),
        Figure("two workers against one thread", alone / times[2], "x"),
    ]


def split(rows: int, count: int) -> list[Path]:
    """The click log of `rows`, cut into `count` files."""
    whole, size = pl.scan_csv(click_log(rows), infer_schema=False), rows // count
    return [
        cached(f"clicks-{rows}-part-{part}-of-{count}.csv", whole.slice(part * size, size).sink_csv)
        for part in range(count)
    ]


@case("cluster/quality")
def quality(small: bool) -> list[Figure]:
    """SGD, which merging costs most. The executor changes nothing, so threads stand in for one."""
    rows = 400_000 if small else 4_000_000
    learner = op.SGDClassifier("log_loss")
    held_out = pl.read_csv(click_log(100_000, seed=99), infer_schema=False)

    def loss(log: Any, **options: Any) -> float:
        learned = op.replay(log, learner, label="click", **options).model
        return float(log_loss(held_out["click"] == "1", learned.predict_proba(held_out)))

    alone = loss(click_log(rows))
    figures = [Figure("held-out log loss, sequential", alone)]
    with ThreadPoolExecutor(2) as pool:
        for count in (2, 8, 32):
            excess = 100 * (loss(split(rows, count), executor=pool) / alone - 1)
            figures.append(Figure(f"excess with {count} shards", excess, "%", at_most=1))
        # A log this short never gets many copies, so the plan is made to hand them out sooner.
        with patch.object(_rounds, "ROWS_PER_SQUARED_COPY", rows // 4 // 32**2):
            excess = 100 * (loss(split(rows, 32), executor=pool) / alone - 1)
        figures.append(Figure("excess with 32 shards, forced to 32 copies", excess, "%"))
    return figures


@case("cluster/merge-round")
def merge_round(small: bool) -> list[Figure]:
    """What each copy of the default model adds to a round, once all its slots are in use."""
    rows = 250_000 if small else 1_000_000
    start = op.replay(click_log(rows), "adagrad", label="click").model
    copies = [op.replay(click_log(rows, seed=seed), start, label="click").model for seed in (1, 2)]
    saved = pickle.dumps(copies[0])

    def milliseconds(work: Callable[[], Any]) -> float:
        return 1e3 * statistics.median(seconds(work) for _ in range(5))

    with local_cluster(2) as client:
        here, there = client.nthreads()
        held = client.scatter(copies[0]._core, workers=[here])

        def move() -> None:
            fresh = client.submit(type(copies[0]._core).copy, held, workers=[here], pure=False)
            client.submit(id, fresh, workers=[there], pure=False).result()

        moving = milliseconds(move)
    return [
        Figure("one model, as sent", len(saved) / 1e6, "MB"),
        Figure("moving it between two local workers", moving, "ms"),
        Figure("merging two", milliseconds(lambda: op.merge(copies, start=start)), "ms"),
    ]
