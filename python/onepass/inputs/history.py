"""History features: numeric columns that tell what a row's key has done so far."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import timedelta
from typing import Any, TypeAlias

from . import spans

__all__ = ["Count", "Lag", "Mean", "Since"]

Span: TypeAlias = "float | str | timedelta"
_SPANS = ("window", "half_life")


@dataclass
class HistoryFeature:
    """What all history features have: a key, and the name of the column that they make."""

    by: str | int | Sequence[str | int] = ()
    _: KW_ONLY
    name: str | None = None

    def _settings(self) -> dict[str, Any]:
        """The feature as the core checks and saves it."""
        by = [
            str(name) for name in ([self.by] if isinstance(self.by, str | int) else self.by or ())
        ]
        own = [field.name for field in fields(self) if field.name not in ("by", "name")]
        options = {key: _to_core(key, getattr(self, key)) for key in own}
        kind = type(self).__name__.lower()
        spelled = [_from_core(key, value) for key, value in options.items()]
        words = [kind, *(word for key, word in zip(own, spelled, strict=True) if _shows(key, word))]
        name = "_".join(map(str, [*words, "by", *by] if by else words))
        return {"name": self.name or name, "by": by, "statistic": {kind: options}}


@dataclass
class Count(HistoryFeature):
    """How many earlier rows had this row's key.

    Parameters
    ----------
    by : str or sequence of str
        The columns whose values together are the key. Without any, all rows share one.
    window : str, timedelta or number, optional
        Count only the rows that are at most this old, such as ``"1h"``. A number is in the unit
        of the encoder's `time`, or in rows without that.
    name : str, optional
        The name of its column; by default such as ``count_1h_by_card``.
    """

    window: Span | None = None


@dataclass
class Since(HistoryFeature):
    """The seconds since the previous row with this row's key, or the rows without `time`.

    `by` and `name` are as for `Count`.
    """


@dataclass
class Lag(HistoryFeature):
    """The latest label that has arrived for this row's key. `by` and `name` are as for `Count`.

    Parameters
    ----------
    column : str, optional
        A numeric column to take in place of the label.
    steps : int
        1 is the latest value, 2 the one before it, and so on.
    """

    column: str | int | None = None
    steps: int = 1


@dataclass
class Mean(HistoryFeature):
    """The mean of the labels that have arrived for this row's key.

    `by` and `name` are as for `Count`.

    Parameters
    ----------
    column : str, optional
        A numeric column to take in place of the label.
    half_life : str, timedelta or number, optional
        The age at which a value counts half, given as `Count`'s window is. By default none fades.
    """

    column: str | int | None = None
    half_life: Span | None = None


_KINDS = {kind.__name__.lower(): kind for kind in (Count, Since, Lag, Mean)}


def _to_core(key: str, value: Any) -> Any:
    if key == "steps":
        if not str(value).isdecimal():
            raise ValueError(f"steps must be a whole number from 1 up; got {value!r}")
        return int(value)
    if value is None:
        return None
    if key in _SPANS:
        length, in_seconds = spans.amount(key, value)
        return {"seconds" if in_seconds else "units": length}
    return str(value)


def _from_core(key: str, value: Any) -> Any:
    if key not in _SPANS or value is None:
        return value
    if "seconds" in value:
        return spans.duration(value["seconds"])
    return int(value["units"]) if value["units"].is_integer() else value["units"]


def _shows(key: str, value: Any) -> bool:
    """Whether an option is part of a feature's default name."""
    return value is not None and (key, value) != ("steps", 1)


def parse(text: str) -> HistoryFeature:
    """A feature as the command line spells it: ``count by=card,shop window=1h``."""
    kind, *words = shlex.split(text) or [""]
    if kind.lower() not in _KINDS:
        raise ValueError(
            f"history: {text!r} must start with one of {', '.join(_KINDS)}, "
            "as in 'count by=card window=1h'"
        )
    make = _KINDS[kind.lower()]
    keys = [field.name for field in fields(make)]
    options: dict[str, Any] = {}
    for word in words:
        key, _, value = word.partition("=")
        key = key.replace("-", "_")
        if key not in keys or not value:
            choices = ", ".join(f"{known}=" for known in keys)
            raise ValueError(f"history: {kind} takes {choices}; got {word!r}")
        options[key] = value.split(",") if key == "by" else value
    return make(**options)


def settings(features: Any) -> list[dict[str, Any]]:
    """One feature or several, as objects or as text, in the form that the core takes."""
    is_several = isinstance(features, Iterable) and not isinstance(features, str)
    given = list(features) if is_several else [] if features is None else [features]
    given = [parse(feature) if isinstance(feature, str) else feature for feature in given]
    for feature in given:
        if not isinstance(feature, HistoryFeature):
            raise ValueError(f"history takes Count, Since, Lag and Mean objects; got {feature!r}")
    return [feature._settings() for feature in given]


def from_settings(saved: Mapping[str, Any]) -> HistoryFeature:
    """The feature that the core has saved."""
    [(kind, options)] = saved["statistic"].items()
    own = {key: _from_core(key, value) for key, value in options.items()}
    return _KINDS[kind](tuple(saved["by"]), name=saved["name"], **own)


def columns_read(encoder: Mapping[str, Any]) -> list[str]:
    """The columns that the history in an encoder's settings reads."""
    features = encoder.get("history", ())
    keys = [name for feature in features for name in feature["by"]]
    values = [own.get("column") for feature in features for own in feature["statistic"].values()]
    times = [encoder.get("time")] if features else []
    return [name for name in (*keys, *values, *times) if name is not None]
