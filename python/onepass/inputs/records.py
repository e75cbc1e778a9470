"""Users' records and values in the few forms that the core reads."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import ipaddress
import os
import uuid
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from numbers import Real
from typing import Any

from . import sources
from .lazy_numpy import np

# The types that the core reads from their text, by their positions in its `Type::ALL`.
_TYPES = {datetime.date: 1, Decimal: 3, datetime.time: 5, uuid.UUID: 6}
_DATETIME64, _DURATION = 2, 4
# Values of these types are plain text.
_SPELLED = (os.PathLike, ipaddress.IPv4Address, ipaddress.IPv6Address)


def stream(X: Any) -> Any:
    """A list of records, or a tuple of inputs for the core's readers."""
    if type(X) is list:
        return X
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return (sources.Input("dicts", map(np.ndarray.tolist, X)),)
    if isinstance(X, Mapping):
        raise TypeError("X is one record; put it in a list, or use the _one methods")
    if hasattr(X, "columns") or hasattr(X, "__arrow_c_stream__"):
        return tuple(sources.resolve(X))
    if isinstance(X, Iterable) and not isinstance(X, str | bytes) and not hasattr(X, "tocsr"):
        return (sources.Input("dicts", X),)
    raise TypeError(
        "a pipeline takes records: a list of dicts, a data frame or a 2d array; "
        f"got {type(X).__name__}. For a log use onepass.replay, and for a sparse matrix a learner"
    )


def candidates(items: Any) -> Any:
    """The records to rank, as a list or as the inputs of a frame."""
    if hasattr(items, "iloc") and hasattr(items, "columns"):
        # A catalogue is often indexed by the item, which would otherwise count as missing.
        named = [name for name in items.index.names if name is not None and name not in items]
        return stream(items.reset_index(named) if named else items)
    if hasattr(items, "collect_schema") or hasattr(items, "__arrow_c_stream__"):
        return tuple(sources.resolve(items))
    if isinstance(items, Iterable) and not isinstance(items, str | bytes | Mapping):
        return items if type(items) is list else list(items)
    raise TypeError(
        f"candidates must be a list of dicts or a data frame; got {type(items).__name__}"
    )


def plain_record(record: Any) -> dict[Any, Any]:
    """One record that is no plain dict, list or tuple."""
    if hasattr(record, "items"):
        return dict(record.items())
    if hasattr(record, "_asdict"):
        return dict(record._asdict())
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if isinstance(record, np.void) and record.dtype.names:
        return {name: record[name] for name in record.dtype.names}
    if isinstance(record, np.ndarray) and record.ndim == 1:
        return dict(enumerate(record.tolist()))
    raise TypeError(f"a record must be a dict of columns and values; got {type(record).__name__}")


def typed_value(value: Any, column: str) -> tuple[int | None, Any]:
    """One value of a type that the core does not know: a type and its text, or a plainer value."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None, None
    if isinstance(value, np.datetime64 | np.timedelta64) and np.isnat(value):
        return None, None
    if isinstance(value, np.datetime64):
        return _DATETIME64, str(value + np.timedelta64(0, "s")).replace("T", " ")
    if isinstance(value, np.timedelta64):
        return _DURATION, str(value / np.timedelta64(1, "s"))
    if isinstance(value, datetime.timedelta):
        return _DURATION, str(value.total_seconds())
    for kind, number in _TYPES.items():
        if isinstance(value, kind) and not isinstance(value, enum.Enum):
            return number, str(value)
    return None, _plain_value(value, column)


def _plain_value(value: Any, column: str) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return value.encode(errors="surrogateescape" if _is_escaped(value) else "surrogatepass")
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, _SPELLED):
        return str(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set):
        return sorted(value, key=repr)
    raise TypeError(
        f"column {column!r} holds a {type(value).__name__}; "
        "give a number, a string, a timestamp, a list, a dict or None"
    )


def _is_escaped(text: str) -> bool:
    """Whether every surrogate stands for a byte that was not UTF-8."""
    return all("\udc80" <= char <= "\udcff" for char in text if "\ud800" <= char <= "\udfff")
