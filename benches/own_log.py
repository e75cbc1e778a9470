"""The user's own CSV log: a race against Vowpal Wabbit's default, and loss against CPU time."""

from __future__ import annotations

import hashlib
import json
import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from . import arena
from .harness import Figure, Missing, Run, Work, cached, case, replay_run
from .peers.vw import average_loss, vw

_CHUNK_ROWS = 100_000
# VW would take these for its own syntax.
_RESERVED = r"[\s|:]"


def _write_vw(log: Path, report: dict[str, Any], path: Path) -> None:
    """The same rows as VW text, each column being a number or a category as onepass read it."""
    kinds = {column["name"]: column["kind"] for column in report["columns"]}
    separator = "\t" if ".tsv" in log.suffixes else ","
    options = {"dtype": str, "skipinitialspace": True, "encoding_errors": "replace"}
    with path.open("w") as out:
        for chunk in pd.read_csv(log, sep=separator, chunksize=_CHUNK_ROWS, **options):
            labels = chunk.pop(report["label"])
            if report["task"] == "binary":
                positive = labels.str.lower() == str(report["positive"]).lower()
                positive |= pd.to_numeric(labels, errors="coerce") == report["positive"]
                labels = positive.map({True: "1", False: "-1"}).where(labels.notna())
            lines = labels.fillna("") + " |"
            for position, name in enumerate(chunk):
                cells = chunk[name]
                if kinds.get(name) == "number":
                    numbers = cells.where(pd.to_numeric(cells, errors="coerce").notna())
                    lines += (f" c{position}:" + numbers).fillna("")
                else:
                    lines += (
                        f" c{position}=" + cells.str.replace(_RESERVED, "_", regex=True)
                    ).fillna("")
            out.writelines(lines + "\n")


def _as_log(log: Path, key: str, report: dict[str, Any]) -> arena.Log:
    kinds = {column["name"]: column["kind"] for column in report["columns"]}
    X = pd.read_csv(log, sep="\t" if ".tsv" in log.suffixes else ",", low_memory=False)
    X = X.dropna(subset=report["label"])
    y = X.pop(report["label"])
    y = y.to_numpy() if report["task"] == "regression" else y.factorize()[0]
    times = [name for name in X if kinds.get(name) == "time"]
    categorical = [name for name in X if kinds.get(name) not in ("number", "time")]
    return arena.Log(key, X, y, report["task"], categorical, times)


def register(log: str | Path, label: str) -> None:
    """Add the cases under `own`."""
    log = Path(log).resolve()
    stamp = f"{log} {label} {log.stat().st_size} {log.stat().st_mtime_ns}"
    key = f"own-{hashlib.sha256(stamp.encode()).hexdigest()[:16]}"
    replay = partial(replay_run, log, "--label", label, "--model")
    described = cache(lambda: json.loads(replay("adagrad").run().result.stdout))

    @case("own/arena")
    def quality(small: bool) -> list[Figure]:
        return arena.figures([_as_log(log, key, described())])

    @case("own/{model}", threads=2, quick=True, model="auto", target=1)
    @case("own/{model}", threads=2, quick=True, model="adagrad")
    def speed(small: bool, model: str) -> Work:
        report = described()
        binary = report["task"] == "binary"
        metric = "rmse" if report["task"] == "regression" else "log_loss"

        def peer() -> Run:
            if report["task"] == "multiclass":
                raise Missing("the log is converted for two classes or a quantity only")
            text = cached(f"{key}.vw", lambda path: _write_vw(log, report, path))
            loss = "logistic" if binary else "squared"
            return Run(
                lambda: vw("-d", text, "-b", 20, "--loss_function", loss),
                quality=average_loss if binary else lambda done: math.sqrt(average_loss(done)),
            )

        ours = replay(model, metric=metric)
        return Work(report["rows"], ours, {"VW": peer}, metric.replace("_", " "))
