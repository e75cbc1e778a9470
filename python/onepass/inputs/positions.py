"""Rows of bare values, for a model that began with a table. They are taken by position."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .lazy_numpy import np

# The table's columns, and those of them that give features.
Header = tuple[Sequence[str], Sequence[str]]


def is_bare(row: Any) -> bool:
    """Whether a record holds values without names."""
    return type(row) in (list, tuple) or (isinstance(row, np.ndarray) and row.ndim == 1)


def named(row: Any, header: Header) -> Any:
    """A bare row as a dict of the header's columns, and any other record as it is."""
    if not is_bare(row):
        return row
    for names in header:
        if len(names) == len(row):
            return dict(zip(names, row.tolist() if hasattr(row, "tolist") else row, strict=True))
    raise ValueError(
        f"X has {len(row)} features, but the model learned from a table of {len(header[0])} "
        "columns; give those in their order, or a data frame"
    )
