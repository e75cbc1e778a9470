"""Running one case: contenders take turns, and the medians are compared."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict
from fnmatch import fnmatch
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

import onepass as op

from .model import ADDED_PEERS, Case, Figure, Missing, Quality, Run, Timed, Work

Result = dict[str, Any]


def measure(case: Case, small: bool, rounds: int, budget: float) -> Result:
    """Up to `rounds` turns each; a contender that has used `budget` seconds sits the rest out."""
    result: Result = {"name": case.name, "threads": case.threads, "headline": case.quick}
    op.set_threads(case.threads)
    try:
        work = case.build(small)
        if isinstance(work, list):
            return result | {"figures": [_judge(figure) for figure in work]}
        return result | _race(case, work, rounds, budget * case.share)
    except (Missing, ImportError) as cause:
        return result | {"skipped": str(cause)}


def _judge(figure: Figure) -> Result:
    too_high = figure.at_most is not None and figure.value > figure.at_most
    too_low = figure.at_least is not None and figure.value < figure.at_least
    return asdict(figure) | {"met": not (too_high or too_low)}


def _race(case: Case, work: Work, rounds: int, budget: float) -> Result:
    makers: dict[str, Callable[[], Run]] = {"onepass": lambda: work.ours, **work.peers}
    makers |= {
        name: partial(make, work) for name, glob, make in ADDED_PEERS if fnmatch(case.name, glob)
    }
    runs, turns, missing = {}, {}, {}
    for name, make in makers.items():
        try:
            runs[name] = make()
            # After the peer's imports, so that the limit reaches the libraries that they load.
            with threadpool_limits(case.threads):
                turns[name] = [_turn(runs[name], judge=True)]
        except (Missing, ImportError) as cause:
            if name == "onepass":
                raise
            missing[name] = str(cause)
    with threadpool_limits(case.threads):
        for _ in range(rounds):
            for name, taken in turns.items():
                if sum(turn.seconds for turn in taken) < budget:
                    taken.append(_turn(runs[name], judge=False))

    contenders = {
        name: _summary(taken, runs[name].rows or work.rows) for name, taken in turns.items()
    }
    ours = contenders.pop("onepass")
    for other in contenders.values():
        other["ratio"] = other["ns_per_row"] / ours["ns_per_row"]
    result = {"rows": work.rows, "quality": "", "target": case.target}
    if isinstance(work.quality, Quality):
        work.quality.require_useful(ours["quality"])
        result |= {"quality": work.quality.name, "trivial": work.quality.trivial}
    result |= {"ours": ours, "peers": contenders, "missing": missing}
    if contenders:
        fastest = min(contenders, key=lambda name: contenders[name]["ratio"])
        result |= {"fastest": fastest, "ratio": contenders[fastest]["ratio"]}
    return result


def _settle() -> None:
    """Wait for the last contender's idle threads, such as OpenBLAS's, to stop spinning."""
    for _ in range(60):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _turn(run: Run, judge: bool) -> Timed:
    """One timed run. Its result is replaced by its quality, if that is wanted."""
    arguments = [run.setup()] if run.setup else []
    gc.collect(0)
    if op.get_threads() > 1:
        _settle()
    start = time.perf_counter()
    outcome = run.run(*arguments)
    seconds = time.perf_counter() - start
    timed = outcome if isinstance(outcome, Timed) else Timed(seconds, outcome)
    timed.result = float(run.quality(timed.result)) if judge and run.quality else None
    return timed


def _summary(turns: list[Timed], rows: int) -> Result:
    # The first turn warms caches up, and counts only if there was no time for another.
    seconds = [turn.seconds for turn in turns[1:] or turns]
    median = statistics.median(seconds)
    return {
        "seconds": seconds,
        "rows": rows,
        "ns_per_row": 1e9 * median / rows,
        "spread": (max(seconds) - min(seconds)) / 2 / median,
        "quality": turns[0].result,
        "peak_mb": turns[0].peak_mb,
    }
