"""The three kinds of run: one model over shards, several models over a log, and scoring."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ... import _core
from ..._core import Core
from ...inputs.sources import Input
from ...reports.report import Leaderboard, leaderboard
from ..arguments import Progress
from . import _rounds
from ._job import Job, Log, list_shards
from ._workers import connect

# As many as a run on one machine describes.
_DESCRIBED_ROWS = 10


def replay(
    executor: Any,
    log: Log,
    driver: Mapping[str, Any],
    choose: Callable[[str], list[tuple[str, Core]]],
    controls: dict[str, Any],
    progress: Progress | None,
    sharded: bool,
) -> Leaderboard:
    """Replay one model over shards if `sharded`, or else each model over the whole log."""
    started = time.perf_counter()
    _check_options(driver, controls, sharded)
    shards, names = list_shards(log), list[str]()

    def named(task: str) -> list[tuple[str, Core]]:
        models = choose(task)
        names.extend(name for name, _ in models)
        return models

    cores, setup = _core.prepare_shards(log, json.dumps(driver), named, sharded)
    job, models, notes = Job(log[1], controls, setup), list(zip(names, cores, strict=True)), []
    with connect(executor) as workers:
        if sharded:
            core, tally, note = _rounds.replay(workers, job, *models[0], shards, progress)
            results, notes = [(core, tally)], [note]
        else:
            results, calls = [], ((job, name, core, shards) for name, core in models)
            for core, tally, _ in workers.results(Job.replay, calls):
                results.append((core, tally))
                if progress:
                    progress(tally.rows, len(results) / len(models))
    seconds = time.perf_counter() - started
    board = Leaderboard([leaderboard([core], tally, seconds).best for core, tally in results])
    board.best.notes += notes
    return board


def _check_options(driver: Mapping[str, Any], controls: Mapping[str, Any], sharded: bool) -> None:
    if "checkpoint" in controls:
        raise ValueError("a run on workers keeps no checkpoint; save the model and resume from it")
    if "predictions" in controls:
        raise ValueError("a replay on workers writes no predictions; score the log with predict")
    if sharded and any(driver.get(key) for key in ("delay", "delay_seconds", "label_time")):
        raise ValueError(
            "late labels need the log in one order, which a sharded run does not keep; "
            "replay it on one machine"
        )


def _score(job: Job, model: Core, ids: list[str], shard: Input) -> tuple[list[str], bytes, str]:
    return _core.predict_part(model, ([shard], job.reading), ids, job.control(predictions=None))


def predict(
    executor: Any,
    model: Core,
    log: Log,
    ids: list[str],
    controls: dict[str, Any],
    progress: Progress | None,
) -> dict[str, Any]:
    """Write the predictions for each shard, in order, and return the counts."""
    job, shards = Job(log[1], controls), list_shards(log)
    total: dict[str, Any] = {"rows": 0, "unlabelled": 0, "skipped": 0}
    total |= {"skipped_rows": [], "notes": []}

    def parts(scored: Iterator[tuple[list[str], bytes, str]]) -> Iterator[tuple[list[str], bytes]]:
        for done, (names, rows, counts) in enumerate(scored, 1):
            for key, value in json.loads(counts).items():
                total[key] += value
            del total["skipped_rows"][_DESCRIBED_ROWS:]
            if progress:
                progress(total["rows"], done / len(shards))
            yield names, rows

    with connect(executor) as workers:
        held = workers.hold(model)
        scored = workers.results(_score, ((job, held, ids, shard) for shard in shards))
        notes = _core.write_parts(controls["predictions"], parts(scored))
    return total | {"notes": list(dict.fromkeys(total["notes"] + notes))}
