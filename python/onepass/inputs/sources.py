"""Turns a user's ``source`` argument into the inputs that the core reads."""

from __future__ import annotations

import errno
import fnmatch
import glob
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

# What stands beside the logs in a folder and is no log.
_SIDE_FILES = re.compile(r"^[._]|^readme|\.(crc|md|md5|sha256|onepass|html)$", re.IGNORECASE)
# The types of polars that `_standard` may change.
_RECAST = ("Int128", "UInt128", "Null", "List", "Array", "Struct")
# So many values of a column of objects show whether it holds times.
_LEADING_VALUES = 20


class Input(NamedTuple):
    """One thing to read: a path, stdin, a shard (as JSON), Arrow streams or dicts."""

    kind: str
    value: Any


class Pairs:
    """Pairs of a dict and its label, as River's data sets give them, read as records."""

    def __init__(self, pairs: Iterable[Any], task: object) -> None:
        self.pairs = pairs
        # River's data sets say so, which matters where a quantity has a few whole values.
        self.are_quantities = task == "Regression"
        # The column in which each label is put.
        self.label = "target"

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        return map(self._record, self.pairs)

    def _record(self, pair: Any) -> dict[Any, Any]:
        if not _is_pair(pair):
            raise TypeError(f"pairs of a dict and a label are followed by a {type(pair).__name__}")
        if isinstance(pair[1], Mapping):
            raise ValueError("each label is a dict of several, and a replay takes one; pick one")
        if self.label in pair[0]:
            raise ValueError(
                f"the features have a column {self.label!r}, which is the name for their label; "
                "choose another with label="
            )
        return {**pair[0], self.label: pair[1]}


def pairs_among(inputs: Iterable[Input]) -> list[Pairs]:
    """The inputs that bring their labels apart from their columns."""
    return [value for _, value in inputs if isinstance(value, Pairs)]


def shard(description: Mapping[str, Any]) -> Input:
    """One of the shards that a source listed, as a source of its own."""
    return Input("shard", json.dumps(description))


def resolve(source: Any) -> list[Input]:
    """The inputs that ``source`` stands for, in reading order."""
    if isinstance(source, Input):
        return [source]
    if isinstance(source, str | bytes | os.PathLike):
        name = os.fsdecode(source)
        if name == "-":
            return [Input("stdin", None)]
        return [Input("path", path) for path in _files(name)]
    if _is_pandas(source):
        return [_pandas_input(source)]
    if hasattr(source, "iter_rows") and hasattr(source, "collect_schema"):
        return [_polars_input(source)]
    if _object_columns(source):  # of a lazy frame
        return [_polars_input(source.collect())]
    if hasattr(source, "__arrow_c_stream__"):
        return [Input("arrow", iter([_exportable(source)]))]
    if hasattr(source, "collect_batches"):  # A lazy polars frame.
        return resolve(_exportable(source).collect_batches())
    if hasattr(source, "to_batches") and hasattr(source, "scanner"):  # A pyarrow data set.
        return resolve(source.scanner().to_reader())
    if isinstance(source, list | tuple) and source and _is_pair(source[0]):
        return _iterated(source)
    if isinstance(source, list | tuple) and source and not _is_record(source[0]):
        if not isinstance(source[0], list | tuple) or isinstance(source[0], Input):
            return [part for item in source for part in resolve(item)]
    elif isinstance(source, Iterable) and not _is_not_records(source):
        return _iterated(source)
    raise TypeError(
        f"cannot read records from this {type(source).__name__}; give a path, a glob, a folder, "
        "'-', a data frame, an iterable of dicts, or a list of those"
    )


def _is_record(item: object) -> bool:
    """Whether it is a dict, or a row of a pandas frame."""
    return isinstance(item, Mapping) or (hasattr(item, "iloc") and getattr(item, "ndim", 0) == 1)


def _is_pair(item: object) -> bool:
    """Whether it is a dict and its label. River's may have further arguments for the model."""
    return type(item) is tuple and len(item) in (2, 3) and isinstance(item[0], Mapping)


def _is_not_records(source: object) -> bool:
    return isinstance(source, Mapping) or hasattr(source, "readline") or hasattr(source, "shape")


def _iterated(items: Iterable[Any]) -> list[Input]:
    """An iterable of paths, of frames or of dicts, as its first item shows."""
    rest = iter(items)
    for first in rest:

        def whole(first: Any = first) -> Iterator[Any]:
            yield first
            yield from rest

        if isinstance(first, str | os.PathLike):
            return resolve(list(whole()))
        if hasattr(first, "__arrow_c_stream__") and not _is_record(first):
            return [Input("arrow", map(_one_of_many, whole()))]
        if _is_pair(first):
            return [Input("dicts", Pairs(whole(), getattr(items, "task", None)))]
        return [Input("dicts", whole())]
    return []


def _is_pandas(source: object) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")


def _exportable(frame: Any) -> Any:
    """pandas would export its index as a column, and polars some types in forms of its own."""
    if _is_pandas(frame):
        return frame.reset_index(drop=True)
    if hasattr(frame, "collect_schema"):
        kinds = frame.collect_schema().items()
        if changed := {name: new for name, kind in kinds if (new := _standard(kind)) is not kind}:
            return frame.cast(changed)
    return frame


def _standard(kind: Any) -> Any:
    """A polars type that holds the same values as `kind`, and exports them as standard Arrow."""
    match type(kind).__name__:
        case "Int128" | "UInt128" | "Null":
            return str
        case "List" if (inner := _standard(kind.inner)) is not kind.inner:
            return type(kind)(inner)
        case "Array" if (inner := _standard(kind.inner)) is not kind.inner:
            return type(kind)(inner, kind.size)
        case "Struct" if any(_standard(field.dtype) is not field.dtype for field in kind.fields):
            return type(kind)({field.name: _standard(field.dtype) for field in kind.fields})
    return kind


def _arrow_form(frame: Any) -> Any:
    """The Arrow stream of a pandas frame, or None if a column has no Arrow type."""
    if not frame.columns.is_unique:
        name = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"the frame has two columns named {name!r}; rename one")
    objects = (name for name, kind in frame.dtypes.items() if kind == "object")
    if any(_mixes_clocks(frame[name]) for name in objects):
        return None
    try:
        return _exportable(frame).__arrow_c_stream__()
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        return None


def _mixes_clocks(column: Any) -> bool:
    """Whether it has times of several zones, or times beside dates. Arrow would make them alike."""
    if not any(isinstance(value, date) for value in column.values[:_LEADING_VALUES]):
        return False
    kinds = {(hasattr(at, "hour"), str(getattr(at, "tzinfo", None))) for at in column.dropna()}
    return len(kinds) > 1


def _object_columns(frame: Any) -> list[str]:
    """The columns of Python objects in a polars frame, which it would export as their addresses."""
    kinds = frame.collect_schema().items() if hasattr(frame, "collect_schema") else ()
    return [name for name, kind in kinds if type(kind).__name__ == "Object"]


def _one_of_many(frame: Any) -> Any:
    """A frame of an Arrow stream. A column without an Arrow type becomes text."""
    if not _is_pandas(frame):
        for name in _object_columns(frame):
            column = frame[name]
            _require_spelled(name, (value for value in column if value is not None))
            texts = [None if value is None else str(value) for value in column]
            frame = frame.with_columns(type(column)(name, texts, str))
        return _exportable(frame)
    if (stream := _arrow_form(frame)) is not None:
        return stream
    frame = frame.copy(deep=False)
    for name in [name for name in frame.columns if _arrow_form(frame[[name]]) is None]:
        values = frame[name].astype(object)
        _require_spelled(name, values.dropna())
        frame[name] = values.map(str, na_action="ignore")
    return _exportable(frame)


def _require_spelled(name: str, values: Iterable[Any]) -> None:
    """Refuse values that do not read the same as text."""
    kinds = set(map(type, values))
    if not all(issubclass(kind, str | Real | Decimal | date | time | UUID) for kind in kinds):
        listed = ", ".join(sorted(kind.__name__ for kind in kinds))
        raise ValueError(
            f"column {name!r} of a frame holds {listed}, which cannot be read as one type; "
            "convert it, or give the records as dicts"
        )


def _polars_input(frame: Any) -> Input:
    kinds = {type(kind).__name__ for kind in frame.dtypes}
    if "Object" in kinds:
        return Input("dicts", frame.iter_rows(named=True))
    return Input("arrow", iter([frame if kinds.isdisjoint(_RECAST) else _exportable(frame)]))


def _pandas_input(frame: Any) -> Input:
    with suppress(ImportError, AttributeError):
        if (stream := _arrow_form(frame)) is not None:
            return Input("arrow", iter([stream]))
    # Without pyarrow, or with a column of mixed types, pandas has no Arrow form.
    names, rows = list(frame.columns), frame.itertuples(index=False, name=None)
    return Input("dicts", (dict(zip(names, row, strict=True)) for row in rows))


def natural(path: str) -> tuple[list[tuple[int, str]], str]:
    """A key that sorts day-2 before day-10."""
    runs = re.findall(r"[0-9]+|[^0-9]", path)
    return [(int(run), "") if run.isdecimal() else (2**63, run) for run in runs], path


def _files(name: str) -> list[str]:
    """The files that a path, a folder or a glob stands for, in natural order."""
    name = os.path.expanduser(name)
    if os.path.isdir(name):
        files = sorted(_walk(name), key=natural)
        if not files:
            raise FileNotFoundError(errno.ENOENT, "The folder holds no logs", name)
        return files
    if os.path.lexists(name) or not re.search(r"[*?\[]", name):
        return [name]
    files = []
    for match in glob.glob(name, recursive=True):
        if not os.path.basename(match).startswith("_SUCCESS"):
            files.extend(_walk(match) if os.path.isdir(match) else [match])
    if not files:
        raise FileNotFoundError(errno.ENOENT, "No file matches the pattern", name)
    return sorted({os.path.normpath(file) for file in files}, key=natural)


def would_read(source: object, path: str) -> bool:
    """Whether a folder or glob of ``source`` would take in a file that appeared at ``path``."""
    if isinstance(source, list | tuple) and source and not _is_record(source[0]):
        return any(would_read(item, path) for item in source)
    if not isinstance(source, str | bytes | os.PathLike):
        return False
    name = os.path.expanduser(os.fsdecode(source))
    parent, base = os.path.split(path)
    parent = os.path.realpath(parent)
    matches = [name]
    if not os.path.lexists(name):
        head, tail = os.path.split(name)
        parents = glob.glob(os.path.join(head, os.curdir), recursive=True)
        is_hidden = base.startswith(".") and not tail.startswith(".")
        if (
            fnmatch.fnmatch(base, tail)
            and not is_hidden
            and parent in map(os.path.realpath, parents)
        ):
            return True
        matches = glob.glob(name, recursive=True)
    file = PurePath(parent, base)
    folders = [os.path.realpath(match) for match in matches if os.path.isdir(match)]
    inside = (file.relative_to(folder) for folder in folders if file.is_relative_to(folder))
    return any(not any(map(_SIDE_FILES.search, below.parts)) for below in inside)


def _walk(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not _SIDE_FILES.search(entry.name):
                yield from _walk(entry.path) if entry.is_dir() else [entry.path]
