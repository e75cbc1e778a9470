"""The three kinds of run: one model over shards, several models over a log, and scoring."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ... import _core
from ..._core import Core, Results
from ...inputs.sources import Input, shard
from ...reports.board import Leaderboard, leaderboard
from ..candidates import Models
from ..progress import Progress
from . import _rounds
from ._job import Job, Log, list_shards
from ._workers import Workers, connect

_IN_ONE_ORDER = {
    **dict.fromkeys(("delay", "delay_seconds", "label_time"), "late labels need"),
    "update_every": "a schedule of updates needs",
    "warmup": "a warm-up needs",
    "group": "groups need",
}


def replay(
    executor: Any,
    log: Log,
    driver: Mapping[str, Any],
    candidates: Models,
    controls: dict[str, Any],
    progress: Progress | None,
    sharded: bool,
) -> Leaderboard:
    """Replay one model over shards if `sharded`, or else each model over the whole log."""
    started = time.perf_counter()
    _check_options(driver, controls, sharded)
    if sharded:
        driver = {**driver, "group": ""}  # a shard may begin in the middle of a qid
    learned, choose = candidates
    primed = sharded and not driver.get("fixed")
    names = list[str]()

    def named(task: str) -> list[tuple[str, Core]]:
        models = choose(task)
        names.extend(name for name, _ in models)
        return models

    cores, setup, listed = _core.prepare_shards(log, json.dumps(driver), (learned, named), primed)
    shards = [shard(each) for each in json.loads(listed)]
    job, models, notes = Job(log[1], controls, setup), list(zip(names, cores, strict=True)), []
    with connect(executor) as workers:
        if driver.get("fixed"):
            outcomes = [(cores[0], _evaluate(workers, job, *models[0], shards, progress))]
        elif sharded and shards:
            core, results, note = _rounds.replay(workers, job, *models[0], shards, progress)
            outcomes, notes = [(core, results)], [note]
        else:
            outcomes, calls = [], ((job, name, core, shards) for name, core in models)
            for core, results, _ in workers.results(Job.replay, calls):
                outcomes.append((core, results))
                if progress:
                    progress(results.rows, len(outcomes) / len(models))
    seconds = time.perf_counter() - started
    board = Leaderboard([leaderboard([core], results, seconds).best for core, results in outcomes])
    board.best.notes += notes
    return board


def _check_options(driver: Mapping[str, Any], controls: Mapping[str, Any], sharded: bool) -> None:
    if "checkpoint" in controls:
        raise ValueError("a run on workers keeps no checkpoint; save the model and resume from it")
    if "predictions" in controls:
        raise ValueError("a replay on workers writes no predictions; score the log with predict")
    for key, subject in _IN_ONE_ORDER.items():
        if sharded and driver.get(key):
            raise ValueError(
                f"{subject} the log in one order, which a sharded run does not keep; "
                "replay it on one machine"
            )


def _evaluate_shard(job: Job, name: str, model: Core, part: Input) -> Results:
    return job.replay(name, model, [part])[1]


def _evaluate(
    workers: Workers,
    job: Job,
    name: str,
    model: Core,
    shards: Sequence[Input],
    progress: Progress | None,
) -> Results:
    """How a fixed model does on all the shards."""
    held, total = workers.hold(model), None
    calls = ((job, name, held, part) for part in shards)
    for done, results in enumerate(workers.results(_evaluate_shard, calls), 1):
        total = total.merged(results) if total else results
        if progress:
            progress(total.rows, done / len(shards))
    assert total
    return total


def _score(job: Job, model: Core, ids: list[str], part: Input) -> tuple[list[str], bytes, str]:
    return _core.predict_part(model, ([part], job.reading), ids, job.control(predictions=None))


def predict(
    executor: Any,
    model: Core,
    log: Log,
    ids: list[str],
    controls: dict[str, Any],
    progress: Progress | None,
) -> dict[str, Any]:
    """Write the predictions for each shard, in order, and return their summary."""
    job = Job(log[1], controls)
    shards = list_shards(log)
    total = ""

    def parts(scored: Iterator[tuple[list[str], bytes, str]]) -> Iterator[tuple[list[str], bytes]]:
        nonlocal total
        for done, (names, rows, summary) in enumerate(scored, 1):
            total = _core.merge_summaries(total, summary) if total else summary
            if progress:
                progress(json.loads(total)["counts"]["rows"], done / len(shards))
            yield names, rows

    with connect(executor) as workers:
        held = workers.hold(model)
        scored = workers.results(_score, ((job, held, ids, part) for part in shards))
        notes = _core.write_parts(controls["predictions"], parts(scored))
    summary: dict[str, Any] = json.loads(total)
    return summary | {"notes": summary["notes"] + notes}
