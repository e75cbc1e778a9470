"""Lengths of time, as options spell them."""

from __future__ import annotations

import re
from datetime import timedelta

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 1e-3}
_UNITS = {**_SECONDS, "min": 60}


def amount(name: str, value: float | str | timedelta) -> tuple[float, bool]:
    """A number, and whether it came with a unit and so is in seconds."""
    if isinstance(value, timedelta):
        value = f"{value.total_seconds()}s"
    found = re.fullmatch(r"(\d+\.?\d*(?:e[-+]?\d\d?)?) *([a-z]*)", str(value).strip().lower())
    if not found or found[2] not in (*_UNITS, ""):
        raise ValueError(
            f"{name} must be a number from 0 up, or a duration such as 30s, 15m, 2h or 7d; "
            f"got {value!r}"
        )
    return float(found[1]) * _UNITS.get(found[2], 1), bool(found[2])


def duration(seconds: float) -> str:
    """A span as the options take it, in its largest whole unit."""
    whole = (unit for unit, size in _SECONDS.items() if seconds >= size and seconds % size == 0)
    unit = next(whole, "s")
    return f"{seconds / _SECONDS[unit]:.15g}{unit}"
