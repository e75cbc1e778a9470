"""What a worker needs to read its part of a log."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ... import _core
from ..._core import Core, Results
from ...inputs import sources

Log = tuple[list[sources.Input], str]


def list_shards(log: Log) -> list[sources.Input]:
    """The files and Parquet row groups of a log, in order."""
    return [sources.shard(shard) for shard in json.loads(_core.list_shards(log))]


@dataclass(frozen=True)
class Job:
    """The options that all the tasks of a run share."""

    reading: str
    controls: dict[str, Any]
    # What the sample settled: the task, the classes and the columns with a role.
    setup: str = ""

    def control(self, **more: Any) -> str:
        """A task's controls. The executor decides how many tasks run, so each has one thread."""
        return json.dumps({**self.controls, "threads": self.controls["threads"] or 1, **more})

    def replay(
        self, name: str, model: Core, shards: Sequence[sources.Input], **controls: Any
    ) -> tuple[Core, Results, str | None]:
        """A copy of `model` that has learned from `shards`, how it did, and where it stopped."""
        log, named = (list(shards), self.reading), [(name, model)]
        (core,), results, rest = _core.replay_shard(
            log, self.setup, self.control(**controls), named
        )
        return core, results, rest
