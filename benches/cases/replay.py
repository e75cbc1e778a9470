"""The command line on a click log, as whole processes that may use two cores."""

from __future__ import annotations

import json
import string
import sys
from collections.abc import Callable
from pathlib import Path

import polars as pl
from sklearn import metrics

from .. import trivial
from ..clicklog import COUNTS, IDS, click_log, clicks_of, log_loss
from ..harness import (
    Figure,
    Run,
    Timed,
    Work,
    cache_dir,
    cached,
    case,
    command,
    data_file,
    onepass_command,
    repeated,
    replay_run,
    require,
)
from ..peers.vw import LOGISTIC, average_loss, vw, vw_run

ALPHA = 0.1
FTRL = ("--model", "ftrl", "--numeric", "raw", "--set", "beta=1")
# As in the log's VW text.
CATEGORIES = ("--categorical", ",".join(COUNTS))

_DATATABLE = """
import sys
import datatable as dt
from datatable.models import Ftrl
dt.options.nthreads = 2
dt.options.progress.enabled = False
frame = dt.fread(sys.argv[1])
Ftrl(alpha=float(sys.argv[2]), beta=1, nbins=2**22).fit(frame[:, 1:], frame[:, 0])
"""


def _rows(small: bool) -> int:
    return 500_000 if small else 2_000_000


def vw_ftrl(alpha: float, bits: int = 22) -> tuple[object, ...]:
    return (*LOGISTIC, "-b", bits, "--ftrl", "--ftrl_alpha", alpha, "--ftrl_beta", 1)


def vw_cache(rows: int) -> Path:
    """To read it without `-d`, VW also needs `--passes 1`."""
    learn = ("-d", click_log(rows, "vw"), *vw_ftrl(ALPHA), "--cache_file")
    return cached(f"clicklog-{rows}-0.22.vwcache", lambda path: vw(*learn, path))


def _replay(logs: list[Path], *options: object, bits: int = 22) -> Run:
    return replay_run(*logs, "--label", "click", "--bits", bits, *CATEGORIES, *options)


def _ours(rows: int, *options: object, bits: int = 22) -> Run:
    return _replay([click_log(rows)], *options, bits=bits)


def race(rows: int, ours: Run, peers: dict[str, Callable[[], Run]]) -> Work:
    """A race on the click log."""
    return Work(rows, ours, peers, log_loss(rows))


@case("replay/ftrl", target=8, threads=2, quick=True)
@case("replay/ftrl/one-thread", target=5, threads=2, quick=True, our_threads=1)
@case("replay/ftrl/avx2", threads=2, simd="avx2")
def ftrl(small: bool, our_threads: int = 2) -> Work:
    """Both read the same VW text. VW always has two threads."""
    rows = _rows(small)
    text = click_log(rows, "vw")
    ours = replay_run(
        text, *FTRL, "--set", f"alpha={ALPHA}", "--bits", 22, "--threads", our_threads
    )
    return race(rows, ours, {"VW --ftrl": lambda: vw_run("-d", text, *vw_ftrl(ALPHA))})


@case("replay/ftrl/datatable", target=6, threads=2)
def datatable(small: bool) -> Work:
    rows = _rows(small)

    def peer() -> Run:
        require("datatable")
        return Run(lambda: command(sys.executable, "-c", _DATATABLE, click_log(rows), ALPHA))

    ours = _ours(rows, *FTRL, "--set", f"alpha={ALPHA}")
    return race(rows, ours, {"datatable": peer})


def _vw_default(text: Path) -> Run:
    return vw_run("-d", text, *LOGISTIC, "-b", 22)


@case("replay/{model}", model="auto", target=1, threads=2, quick=True)
@case("replay/{model}", model="adagrad", target=6, threads=2, quick=True)
def against_default(small: bool, model: str) -> Work:
    """From CSV, against VW's default on its own text."""
    rows = _rows(small)
    peers = {"VW": lambda: _vw_default(click_log(rows, "vw"))}
    return race(rows, _ours(rows, "--model", model), peers)


@case("replay/criteo", target=6, threads=2, quick=True)
def criteo(small: bool) -> Work:
    """`replay/adagrad` on 10,000 real rows, repeated. Their few ids fit the processor's cache."""
    names = ["click", *COUNTS, *IDS]
    options = {"separator": "\t", "has_header": False, "infer_schema": False}
    log = pl.read_csv(data_file("clicks/criteo-10k.tsv.gz"), new_columns=names, **options)
    words = [pl.col("click").cast(int) * 2 - 1]
    for space, group in (("|i", COUNTS), ("|c", IDS)):
        letters = zip(string.ascii_lowercase, group, strict=False)
        words += [pl.lit(space), *(letter + pl.col(name) for letter, name in letters)]
    lines = log.select(pl.concat_str(words, separator=" ", ignore_nulls=True))
    text = cached("criteo.vw", lambda path: lines.write_csv(path, include_header=False))
    table, rows = cached("criteo.csv", log.write_csv), len(log)
    copies = _rows(small) // rows
    ours = repeated(lambda path: _replay([path], "--model", "adagrad"), table, rows, copies)
    peers = {"VW": lambda: repeated(_vw_default, text, rows, copies)}
    return Work(rows, ours, peers, trivial.log_loss(clicks_of(table)))


@case("replay/predict", target=8, threads=2, quick=True)
def predict(small: bool) -> Work:
    """Each side loads its FTRL model and writes a probability for each row that it learned."""
    rows, folder = _rows(small), cache_dir()
    log, model, out = click_log(rows), folder / "predict.onepass", folder / "predictions.csv"
    _replay([log], *FTRL, "--set", f"alpha={ALPHA}", "--save", model).run()

    def loss(has_header: bool) -> float:
        return metrics.log_loss(clicks_of(log), pl.read_csv(out, has_header=has_header)[:, -1])

    def peer() -> Run:
        text = click_log(rows, "vw")
        learn = ("-d", text, *vw_ftrl(ALPHA), "--predict_only_model", "-f")
        saved = cached(f"clicklog-{rows}-{ALPHA}.vwmodel", lambda path: vw(*learn, path))
        return Run(
            lambda: vw("-d", text, "-t", "-i", saved, "--link", "logistic", "-p", out, "--quiet"),
            quality=lambda _: loss(has_header=False),
        )

    ours = Run(
        lambda: onepass_command("predict", model, log, "-o", out, "--threads", 2),
        quality=lambda _: loss(has_header=True),
    )
    return race(rows, ours, {"VW -t -p": peer})


@case("replay/interactions", target=3, threads=2)
def interactions(small: bool) -> Work:
    """Every pair of the 26 id columns. VW also crosses each with itself, 26 more features."""
    rows = _rows(small) // 4
    peer = ("-d", click_log(rows, "vw"), *vw_ftrl(ALPHA / 10), "-q", "cc")
    ours = _ours(rows, *FTRL, "--set", f"alpha={ALPHA / 10}", "--interactions", "C*:C*")
    return race(rows, ours, {"VW -q": lambda: vw_run(*peer)})


def _alphas() -> list[float]:
    return [ALPHA / 2**step for step in range(8)]


def _sweep(rows: int) -> Run:
    return _ours(rows, *FTRL, "--set", f"alpha={','.join(map(str, _alphas()))}")


@case("replay/8-settings", target=15, threads=2)
def sweep(small: bool) -> Work:
    """The quality is that of the best setting."""
    rows = _rows(small)

    def peer() -> Run:
        read = ("--cache_file", vw_cache(rows), "--passes", 1)

        def each() -> Timed:
            runs = [vw(*read, *vw_ftrl(alpha)) for alpha in _alphas()]
            return Timed(sum(run.seconds for run in runs), [run.result for run in runs])

        return Run(each, quality=lambda runs: min(map(average_loss, runs)))

    return race(rows, _sweep(rows), {"8 VW runs from cache": peer})


@case("replay/costs", threads=2)
def costs(small: bool) -> list[Figure]:
    rows = 500_000
    log, tiny = click_log(rows), click_log(1000)

    def seconds(run: Run) -> float:
        return sorted(run.run().seconds for _ in range(3))[1]

    def extra_memory(copies: int) -> float:
        timed = _replay([log] * copies, *FTRL).run()
        return (timed.peak_mb or 0) - json.loads(timed.result.stdout)["nbytes"] / 1e6

    once = extra_memory(1)
    start_up = Run(lambda: onepass_command("replay", tiny, "--label", "click"))
    single = _ours(rows, *FTRL, "--set", f"alpha={ALPHA}")
    return [
        Figure("1,000 rows from the command line", seconds(start_up), "s", at_most=0.3),
        Figure("peak memory beyond the model", once, "MB", at_most=150),
        Figure("the same at ten times the rows", extra_memory(10), "MB", at_most=once + 5),
        Figure("8 settings over one", seconds(_sweep(rows)) / seconds(single), "x", at_most=3),
    ]
