"""Replays of logs unlike the click log, and saving and loading, beside Vowpal Wabbit."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import polars as pl

import onepass as op

from .. import trivial
from ..clicklog import click_log, clicks_of
from ..harness import NoQuality, Run, Work, cache_dir, cached, case, replay_run
from ..peers.vw import LOGISTIC, vw, vw_run


def _frame(rows: int, columns: int, length: int) -> pl.DataFrame:
    """Alternate columns of decimals and of skewed strings of about `length` bytes."""
    rng = np.random.default_rng(0)
    words = pl.Series([rng.bytes(length)[: 1 + length // 2].hex()[i % 3 :] for i in range(5000)])
    cells, score = {}, rng.logistic(size=rows)
    for column in range(columns):
        if column % 2:
            ranks = np.exp(rng.random(rows) * np.log(len(words))).astype(int)
            cells[f"c{column}"], effect = words.gather(ranks), np.cos(ranks)
        else:
            effect = rng.normal(size=rows).round(3)
            cells[f"c{column}"] = pl.Series(effect)
        score += effect * (column < 5)
    return pl.DataFrame({"label": (score > 0).astype(int), **cells})


def _write_vw(frame: pl.DataFrame, path: Path) -> None:
    joints = {
        name: ":" if kind.is_float() else "=" for name, kind in frame.drop("label").schema.items()
    }
    words = [pl.format(f"{name}{joint}{{}}", name) for name, joint in joints.items()]
    lines = pl.concat_str([pl.col("label") * 2 - 1, pl.lit("|"), *words], separator=" ")
    frame.select(lines).write_csv(path, include_header=False)


@case("shapes/{columns}-columns", threads=2, columns=5, rows=5_000_000)
@case("shapes/{columns}-columns", threads=2, columns=500, rows=120_000)
@case("shapes/long-strings", threads=2, columns=10, rows=1_000_000, length=150)
def replay(small: bool, columns: int, rows: int, length: int = 6) -> Work:
    """Each side's default learner."""
    rows //= 4 if small else 1
    name = f"shape-{rows}-{columns}-{length}"
    log = cached(f"{name}.csv", lambda path: _frame(rows, columns, length).write_csv(path))
    text = cached(f"{name}.vw", lambda path: _write_vw(_frame(rows, columns, length), path))
    ours = replay_run(log, "--label", "label", "--model", "adagrad")
    peers = {"VW": lambda: vw_run("-d", text, *LOGISTIC, "-b", 20)}
    return Work(rows, ours, peers, trivial.log_loss(clicks_of(log)))


@case("files/{action}", action="save")
@case("files/{action}", action="load")
def model_file(small: bool, action: str) -> Work:
    """FTRL's whole state at 22 bits, after 500,000 rows. The time is per file.

    Ours includes the checksum and the flush to disk, and VW has neither.
    """
    path, theirs = cache_dir() / "timed.onepass", cache_dir() / "timed.vwmodel"
    model = op.replay(click_log(500_000), "ftrl", label="click", numeric="raw", bits=22).model
    model.save(path)

    def peer() -> Run:
        import vowpalwabbit

        learn = ("-d", click_log(500_000, "vw"), *LOGISTIC, "--ftrl", "-b", 22, "-f")
        saved = cached("files.vwmodel", lambda out: vw(*learn, out))

        def load() -> vowpalwabbit.Workspace:
            return vowpalwabbit.Workspace(arg_list=["-i", str(saved), "--quiet"])

        return Run(load) if action == "load" else Run(lambda loaded: loaded.save(theirs), load)

    ours = Run(lambda: model.save(path)) if action == "save" else Run(lambda: op.load(path))
    return Work(1, ours, {"VW": peer}, NoQuality("only a file is written or read"))
