"""The click log, replayed from other containers and spellings than plain CSV."""

from __future__ import annotations

import csv
import gzip
import shutil
from pathlib import Path
from typing import Any

from ..clicklog import COUNTS, IDS, click_log
from ..harness import Run, Work, cached, case, replay_run
from ..peers.vw import vw_run
from .replay import ALPHA, CATEGORIES, FTRL, race, vw_cache, vw_ftrl

BITS = 22


def _table(rows: int) -> Any:
    import pyarrow as pa
    import pyarrow.csv

    types = dict.fromkeys(COUNTS, pa.int64()) | dict.fromkeys(IDS, pa.string())
    options = pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True)
    return pyarrow.csv.read_csv(click_log(rows), convert_options=options)


def _write(form: str, rows: int, path: Path) -> None:
    """Each form as the usual tool writes it by default."""
    import polars as pl
    import pyarrow.parquet

    if form == "parquet":
        pyarrow.parquet.write_table(_table(rows), path)
    elif form == "jsonl":
        pl.DataFrame(_table(rows)).write_ndjson(path)
    elif form == "quoted.csv":
        with click_log(rows).open(newline="") as plain, path.open("w", newline="") as out:
            csv.writer(out, quoting=csv.QUOTE_ALL).writerows(csv.reader(plain))
    elif form == "libsvm":
        counts = [pl.format(f"{i}:{{}}", pl.col(n).log1p().round(3)) for i, n in enumerate(COUNTS)]
        # Each id column has its own range of indices, which keeps them ascending.
        ids = [pl.col(n).str.to_integer(base=16) % 2**15 + i * 2**15 for i, n in enumerate(IDS, 1)]
        words = [pl.col("click") * 2 - 1, *counts, *(pl.format("{}:1", index) for index in ids)]
        lines = pl.concat_str(words, separator=" ", ignore_nulls=True)
        pl.DataFrame(_table(rows)).select(lines).write_csv(path, include_header=False)
    else:
        log = click_log(rows, form.removesuffix(".gz"))
        with log.open("rb") as plain, gzip.open(path, "wb", compresslevel=1) as out:
            shutil.copyfileobj(plain, out)


def _log(form: str, rows: int) -> Path:
    return cached(f"clicklog-{rows}-0.{form}", lambda path: _write(form, rows, path))


@case("formats/{form}", form="parquet", target=5, threads=2)
@case("formats/{form}", form="jsonl", target=3, threads=2)
@case("formats/{form}", form="quoted.csv", threads=2)
@case("formats/{form}", form="csv.gz", threads=2)
def against_vw(small: bool, form: str) -> Work:
    rows = 500_000 if small else 2_000_000

    def peer() -> Run:
        if form == "parquet":
            # VW's Python launcher reads nothing unless it is given --data or --passes.
            return vw_run("--cache_file", vw_cache(rows), "--passes", 1, *vw_ftrl(ALPHA))
        text = _log("vw.gz", rows) if form == "csv.gz" else click_log(rows, "vw")
        return vw_run("-d", text, *vw_ftrl(ALPHA))

    model = [*FTRL, "--set", f"alpha={ALPHA}", "--bits", BITS]
    ours = replay_run(_log(form, rows), *model, *CATEGORIES, "--label", "click")
    return race(rows, ours, {"VW": peer})


@case("formats/libsvm", target=10, threads=2)
def libsvm(small: bool) -> Work:
    """Read and learn in this process, so that scikit-learn's import is not counted."""
    import onepass as op

    rows = 200_000 if small else 500_000
    log = _log("libsvm", rows)
    settings = {"loss": "log_loss", "learning_rate": "constant", "eta0": 0.002}

    def peer() -> Run:
        from sklearn.datasets import load_svmlight_file
        from sklearn.linear_model import SGDClassifier

        def run() -> None:
            X, y = load_svmlight_file(log)
            X.indices, X.indptr = X.indices.astype("int32"), X.indptr.astype("int32")
            SGDClassifier(shuffle=False, **settings).partial_fit(X, y, classes=[-1, 1])

        return Run(run)

    ours = Run(
        lambda: op.replay(log, op.SGDClassifier(**settings)),
        quality=lambda report: report.metrics["log_loss"],
    )
    return race(rows, ours, {"scikit-learn": peer})
