"""The options of a replay, sorted by who reads them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from ..inputs import history, spans
from ..inputs.history import HistoryFeature
from ..inputs.sources import Input, pairs_among
from ..reports import ranking
from .progress import Progress

Path: TypeAlias = "str | os.PathLike[str]"
Columns: TypeAlias = "str | int | Sequence[str | int]"


class ReadingOptions(TypedDict, total=False):
    """The keywords of every call that reads a log."""

    format: str | None
    encoding: str | None
    header: bool | None
    separator: str | None
    quotes: bool | None
    decimal: str | None
    day_first: bool | None
    skip_lines: int | None

    on_error: Literal["fail", "skip"] | None
    id: Columns
    threads: int | None
    progress: Progress | bool | None
    executor: Any


class EvaluationOptions(ReadingOptions, total=False):
    """The keywords of `evaluate`."""

    label: str | int | None
    task: Literal["binary", "multiclass", "classification", "regression"] | None
    positive: object
    weight: str | int | None
    exposure: str | int | None
    negative_rate: float | None
    segment: str | int | None
    group: str | int | None
    window: int | None
    action: str | int | None
    propensity: str | float | None
    actions: Any
    predictions: Path | bool | None
    report: Path | None


class Options(EvaluationOptions, total=False):
    """The keywords of `replay` and `compare`. They mirror the command's options."""

    rank_by: str | None
    interval: float | None
    delay: float | str | timedelta | None
    time: str | int | None
    label_time: str | int | None
    update_every: int | str | timedelta | None
    warmup: int | str | timedelta | None

    bits: int | None
    numeric: Literal["auto", "standardize", "raw"] | None
    categorical: Columns
    numbers: Columns
    times: Columns
    text: Columns
    ignore: Columns
    interactions: str | Sequence[str | Sequence[str]]
    ngrams: int | None
    history: HistoryFeature | str | Sequence[HistoryFeature | str] | None

    save: Path | None
    checkpoint: Path | None
    checkpoint_every: float | str | timedelta | None
    resume: Path | None
    relearn: bool | None


SOURCE_KEYS = (
    "format",
    "encoding",
    "header",
    "separator",
    "quotes",
    "decimal",
    "day_first",
    "skip_lines",
)
_COLUMN_KEYS = ("label", "weight", "exposure", "segment", "group", "time", "label_time")
_LIST_KEYS = ("categorical", "numbers", "times", "text", "ignore")
ENCODER_KEYS = ("bits", "numeric", "ngrams", "interactions", "history", "day_first", *_LIST_KEYS)
DRIVER_KEYS = (
    *_COLUMN_KEYS,
    "task",
    "positive",
    "window",
    "delay",
    "delay_seconds",
    "update_every",
    "warmup",
    "negative_rate",
    "interval",
    "occurrences",
    "in_order",
    "ids",
    "relearn",
)

_CHECKPOINT_SECONDS = 300


def _span(name: str, value: int | str | timedelta) -> dict[str, float]:
    amount, in_seconds = spans.amount(name, value)
    if not in_seconds and not (amount.is_integer() and amount < 2**63):
        raise ValueError(f"{name} must be a number of rows, or a span such as 1d; got {value!r}")
    return {"seconds": amount} if in_seconds else {"rows": int(amount)}


def _names(columns: Any) -> list[str]:
    return [str(name) for name in ([columns] if isinstance(columns, str | int) else columns)]


def normalize(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given and that decide the results, as the core spells them."""
    for key in options.keys() - Options.__annotations__.keys():
        raise TypeError(
            f"there is no option {key!r}; choose from {', '.join(Options.__annotations__)}"
        )
    given = {key: value for key, value in options.items() if value is not None}
    if "rank_by" in given:
        ranking.check(given["rank_by"])
    request = pick(given, (*SOURCE_KEYS, *ENCODER_KEYS, *DRIVER_KEYS))
    for key in ("bits", "ngrams", "window", "skip_lines"):
        if key in given:
            request[key] = _count(key, given[key])
    request |= {key: str(value) for key, value in pick(given, (*_COLUMN_KEYS, "positive")).items()}
    request |= {key: _names(value) for key, value in pick(given, _LIST_KEYS).items()}
    if request.pop("relearn", False):
        request["relearn"] = True
    request["ids"] = _names(given.get("id", ()))
    request["history"] = history.settings(given.get("history"))
    crossed = request.get("interactions", ())
    request["interactions"] = [
        group.split(":") if isinstance(group, str) else _names(group)
        for group in ([crossed] if isinstance(crossed, str) else crossed)
    ]
    request |= {
        key: _span(key, span) for key, span in pick(given, ("update_every", "warmup")).items()
    }
    request |= {
        key: _share(key, share) for key, share in pick(given, ("negative_rate", "interval")).items()
    }
    if "delay" in request:
        amount, in_seconds = spans.amount("delay", request.pop("delay"))
        request["delay_seconds" if in_seconds else "delay"] = amount
    return {key: value for key, value in request.items() if value != []}


def _count(name: str, value: Any) -> int:
    if not hasattr(value, "__index__") or not 0 <= value < 2**32:
        raise ValueError(f"{name} must be a whole number from 0 up; got {value!r}")
    return int(value)


def _share(name: str, value: Any) -> float:
    if not hasattr(value, "__float__") or not 0 < value <= 1:
        raise ValueError(f"{name} must be a share above 0 and at most 1; got {value!r}")
    return float(value)


def pick(request: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    """The part of `request` that has these keys."""
    return {key: request[key] for key in keys if key in request}


def log(
    inputs: list[Input], request: Mapping[str, Any], known: Iterable[str] = ()
) -> tuple[list[Input], str]:
    """The inputs with the options for reading them. `known` columns help to tell a header."""
    for pairs in pairs_among(inputs):
        pairs.label = request.get("label", pairs.label)
    expected = [*known, *filter(None, pick(request, _COLUMN_KEYS).values())]
    for names in pick(request, (*_LIST_KEYS, "ids")).values():
        expected += names
    expected += history.columns_read(pick(request, ["history"]))
    return inputs, json.dumps({**pick(request, SOURCE_KEYS), "expected": expected})


def controls(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say how the run is carried out."""
    on_error, threads = options.get("on_error") or "fail", options.get("threads")
    if on_error not in ("fail", "skip"):
        raise ValueError(f"on_error must be 'fail' or 'skip'; got {on_error!r}")
    every = options.get("checkpoint_every")
    if every is not None and options.get("checkpoint") is None:
        raise ValueError("--checkpoint-every needs --checkpoint, the file to save to")
    paths = pick(options, ("predictions", "checkpoint"))
    return {
        "threads": _count("threads", threads) if threads else None,
        "skip_bad_rows": on_error == "skip",
        "checkpoint_seconds": spans.amount(
            "checkpoint_every", _CHECKPOINT_SECONDS if every is None else every
        )[0],
        **{key: os.fsdecode(path) for key, path in paths.items() if path is not None},
    }
