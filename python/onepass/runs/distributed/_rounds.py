"""One model over many shards: copies take turns at their own shards, and are merged in rounds.

The plan of rounds depends on the log alone, so the result is the same on any number of workers.
"""

from __future__ import annotations

import heapq
import json
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._core import Core, Results
from ...inputs.sources import Input
from ..progress import Progress
from ._job import Job
from ._workers import Workers

# Copies that start from nothing disagree too much to be merged, so one learns these rows alone.
WARM_UP_ROWS = 8192
# A round has n copies, an even number, once n² times this many rows have been learned.
ROWS_PER_SQUARED_COPY = 65_536
MOST_COPIES = 256


@dataclass(frozen=True)
class _Shard:
    number: int
    source: Input
    size: float
    # Where to go on reading, as the core's JSON.
    position: str = "null"

    def left(self) -> float:
        """Roughly, the bytes still to read. An offset counts them after decompression."""
        offset: int = (json.loads(self.position) or {}).get("offset", 0)
        return self.size - offset if offset <= self.size else self.size / 2


def _shards(sources: Sequence[Input]) -> list[_Shard]:
    paths = [json.loads(source.value)["path"] for source in sources]
    sizes = {path: os.path.getsize(path) for path in set(paths)}
    # Row groups share their file's bytes.
    groups = Counter(path for path, _ in set(zip(paths, sources, strict=True)))
    pairs = enumerate(zip(sources, paths, strict=True))
    return [_Shard(number, source, sizes[path] / groups[path]) for number, (source, path) in pairs]


def _share_out(shards: Sequence[_Shard], copies: int) -> list[list[_Shard]]:
    """Share the shards out evenly, so that no worker is left to finish the log alone."""
    shares: list[list[_Shard]] = [[] for _ in range(copies)]
    loads = [(0.0, 0, copy) for copy in range(copies)]
    for shard in sorted(shards, key=_Shard.left, reverse=True):
        load, count, copy = loads[0]
        shares[copy].append(shard)
        heapq.heapreplace(loads, (load + shard.left(), count + 1, copy))
    ranked = [sorted(shares[copy], key=lambda shard: shard.number) for *_, copy in sorted(loads)]
    # Neighbours share a worker, so light shares alternate with heavy ones.
    return [ranked[place // 2 if place % 2 == 0 else -1 - place // 2] for place in range(copies)]


@dataclass
class _Totals:
    """What some turns did, apart from their model."""

    results: Results
    rows: int
    # By number, where each shard that was read goes on; None at its end.
    positions: dict[int, str | None]
    copies: int = 1

    def plus(self, later: _Totals, copies: int) -> _Totals:
        results, rows = self.results.merged(later.results), self.rows + later.rows
        return _Totals(results, rows, self.positions | later.positions, copies)


@dataclass
class _Turn:
    model: Core
    totals: _Totals | None = None

    def __sizeof__(self) -> int:
        """Lets Dask weigh the cost of moving it."""
        return self.model.nbytes


def plan(rows: int, shards: int) -> tuple[int, int | None]:
    """The copies in the round after `rows` rows with `shards` left, and the rows for each.

    A round learns a fixed multiple of all that came before: rounds are frequent while the model
    changes fast, and their number grows only with the logarithm of the log's length.
    """
    if shards == 1:
        return 1, None
    if rows < WARM_UP_ROWS:
        return 1, WARM_UP_ROWS
    pairs = max(1, math.isqrt(rows // ROWS_PER_SQUARED_COPY) // 2)
    copies = min(shards, MOST_COPIES, 2 * pairs)
    # A few copies lose little by a merge, so they can go on for longer.
    return copies, int(rows * max(2, 16 / copies) / copies)


def _take_turn(job: Job, name: str, start: _Turn, assignment: _Assignment) -> _Turn:
    """Learn from the shards of `assignment` in order, until its rows are used up."""
    model, totals = start.model, None
    for shard in assignment.shards:
        left = None if assignment.rows is None else assignment.rows - (totals.rows if totals else 0)
        if left is not None and left <= 0:
            break
        where = {"start": json.loads(shard.position), "max_rows": left}
        model, results, rest = job.replay(name, model, [shard.source], **where)
        read = _Totals(results, results.rows, {shard.number: rest})
        totals = totals.plus(read, 1) if totals else read
    return _Turn(model, totals)


@dataclass(frozen=True)
class _Assignment:
    shards: Sequence[_Shard]
    rows: int | None


def _join(start: _Turn, first: _Turn, second: _Turn) -> _Turn:
    assert first.totals and second.totals
    try:
        model = first.model.merged([second.model], start.model)
    except ValueError:
        # The learner merges, so the encoders have put new columns or categories in different
        # places. The second's rows are left to a later round, which starts from the first's places.
        return first
    if max(len(first.model.classes), len(second.model.classes)) <= 2 < len(model.classes):
        # Each took the task for binary. In a later round the second meets a third class as such.
        return first
    copies = first.totals.copies + second.totals.copies
    return _Turn(model, first.totals.plus(second.totals, copies))


def _totals(turn: _Turn) -> _Totals | None:
    return turn.totals


def _as_tree(items: Iterable[Any], join: Callable[[Any, Any], Any]) -> Any:
    """Join neighbours as they come, holding one item per level of the tree."""
    stack: list[Any] = []
    for count, item in enumerate(items, 1):
        stack.append(item)
        for _ in range((count & -count).bit_length() - 1):
            stack[-2:] = [join(*stack[-2:])]
    while len(stack) > 1:
        stack[-2:] = [join(*stack[-2:])]
    return stack[0]


def _round(
    workers: Workers, job: Job, name: str, start: Any, assignments: Iterable[_Assignment]
) -> Any:
    turns = workers.run(_take_turn, [(job, name, start, assignment) for assignment in assignments])
    return _as_tree(turns, lambda first, second: workers.here(_join, start, first, second))


def replay(
    workers: Workers,
    job: Job,
    name: str,
    model: Core,
    sources: Sequence[Input],
    progress: Progress | None,
) -> tuple[Core, Results, str]:
    """The model after all of `sources`, how its copies did, and a note for the report."""
    model.merged([model], model)  # refuses now what could not be merged later
    shards = _shards(sources)
    merged, total, copies_by_round = workers.hold(_Turn(model)), None, []
    allowed, dropped = MOST_COPIES, 0
    while shards:
        copies, rows = plan(total.rows if total else 0, len(shards))
        copies = min(copies, allowed)
        assignments = (_Assignment(share, rows) for share in _share_out(shards, copies))
        merged = _round(workers, job, name, merged, assignments)
        done: _Totals = workers.fetch(workers.here(_totals, merged))
        # Turns that had to be dropped were wasted, so then try fewer at once.
        allowed = min(2 * allowed, MOST_COPIES) if done.copies == copies else done.copies
        dropped += copies - done.copies
        copies_by_round.append(done.copies)
        total = total.plus(done, 1) if total else done
        places = ((shard, done.positions.get(shard.number, shard.position)) for shard in shards)
        shards = [replace(shard, position=place) for shard, place in places if place is not None]
        if progress:
            progress(total.rows, 1 - len(shards) / len(sources))
    assert total
    note = _note(len(sources), copies_by_round, dropped)
    learned: Core = workers.fetch(merged).model
    total.results.name_positive(learned)
    return learned, total.results, note


def _note(shards: int, copies_by_round: Sequence[int], dropped: int) -> str:
    start, merges = "These are the metrics of a sharded run", sum(n > 1 for n in copies_by_round)
    if shards == 1:
        return f"{start}, but the log is one shard. Split it into files to use more workers."
    if not merges and dropped:
        return (
            f"{start}: {shards} shards were read by one copy at a time, because copies met "
            "different new categories or classes and could not be merged."
        )
    if not merges:
        return f"{start}: {shards} shards were read in order, with too few rows to share out."
    return (
        f"{start}: {shards} shards were read by up to {max(copies_by_round)} copies of the model, "
        f"merged in {merges} round{'s' * (merges > 1)}. Each row was predicted by the copy that "
        "read it, and the curve follows the rounds, not the log."
    )
