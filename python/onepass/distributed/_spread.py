"""Work that needs no merging, and so gives exactly the results of one machine."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _core
from .._core import Core, Tally
from .._request import Path, Progress
from .._sources import Input
from ._job import Job
from ._workers import Workers

# As many as a run on one machine describes.
_DESCRIBED_ROWS = 10


def compare(
    workers: Workers,
    job: Job,
    models: Sequence[tuple[str, Core]],
    shards: Sequence[Input],
    progress: Progress | None,
) -> list[tuple[Core, Tally]]:
    """Each model after the whole log, in order, and how it did."""
    results = []
    for core, tally, _ in workers.results(Job.replay, ((job, *model, shards) for model in models)):
        results.append((core, tally))
        if progress:
            progress(tally.rows, len(results) / len(models))
    return results


def _score(job: Job, model: Core, ids: list[str], shard: Input) -> tuple[list[str], bytes, str]:
    return _core.predict_part(model, ([shard], job.reading), ids, job.control(predictions=None))


def predict(
    workers: Workers,
    job: Job,
    model: Core,
    ids: list[str],
    shards: Sequence[Input],
    output: Path,
    progress: Progress | None,
) -> dict[str, Any]:
    """Write the predictions for each shard, in order, and return the counts."""
    total: dict[str, Any] = {"rows": 0, "unlabelled": 0, "skipped": 0, "skipped_rows": []}
    held = workers.hold(model)

    def parts() -> Iterator[tuple[list[str], bytes]]:
        scored = workers.results(_score, ((job, held, ids, shard) for shard in shards))
        for done, (names, rows, counts) in enumerate(scored, 1):
            for key, value in json.loads(counts).items():
                total[key] += value
            del total["skipped_rows"][_DESCRIBED_ROWS:]
            if progress:
                progress(total["rows"], done / len(shards))
            yield names, rows

    _core.write_parts(output, parts())
    return total
