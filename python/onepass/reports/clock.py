"""When each row of a log happened."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from .._core import Results

# A column is the log's clock if at least this share of its steps do not go back.
_IN_ORDER = 0.9
# Smaller numbers, which would be before 1973, count from some start of their own.
_EPOCH_NUMBERS = 1e8


@dataclass(frozen=True)
class Clock:
    """A column of times that rise along the log, at some counts of rows."""

    column: str
    rows: Sequence[int]
    times: Sequence[float]

    @property
    def has_dates(self) -> bool:
        """Whether the times count from 1970."""
        return max(map(abs, self.times)) >= _EPOCH_NUMBERS

    def at(self, rows: Sequence[float]) -> Any:
        """The time after each count of rows, as an array of dates or of the column's numbers."""
        import numpy as np

        times = np.interp(rows, self.rows, np.maximum.accumulate(self.times))
        if not self.has_dates:
            return times
        # Seconds, or milli-, micro- or nanoseconds: whichever is before the year 5000.
        unit = next((u for u in (1, 1e3, 1e6) if max(map(abs, self.times)) / u < 1e11), 1e9)
        return (times / unit * 1000).astype("datetime64[ms]")


def find(results: Results) -> Clock | None:
    """The first column of times that follows the order of the rows."""
    for column, marks in json.loads(results.times()):
        times = [time for _, time in marks]
        forward = sum(a <= b for a, b in pairwise(times))
        if times and times[0] < times[-1] and forward >= _IN_ORDER * (len(times) - 1):
            return Clock(column, [rows for rows, _ in marks], times)
    return None
