"""Predictions that the caller wants as a data frame. They pass through a temporary file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..reports.frames import library

if TYPE_CHECKING:
    from pandas import DataFrame


@contextmanager
def destination(
    predictions: Any, source: Any
) -> Iterator[tuple[Any, Callable[[], DataFrame | None]]]:
    """Where the `predictions` of `source` go, and what reads them back if that option is True."""
    if predictions is not True:
        yield (None if predictions is False else predictions), lambda: None
        return
    from tempfile import TemporaryDirectory

    library("pyarrow")
    pandas = library("pandas")
    with TemporaryDirectory(prefix="onepass-") as folder:
        path = f"{folder}/predictions.parquet"

        def read() -> DataFrame:
            frame = pandas.read_parquet(path)
            if isinstance(source, pandas.DataFrame) and len(source) == len(frame):
                frame.index = source.index
            return frame

        yield path, read
