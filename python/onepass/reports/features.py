"""The weights of a linear model, as a person would want them listed."""

from __future__ import annotations

import json
import re
from typing import Any

from .._core import Core

STRONGEST = 20
_JOINED = 3
# What follows a column's name in that of a bucket or a value.
_BUCKET_OR_VALUE = re.compile(r" in [\[(].*|=.*", re.DOTALL)


def toward_positive(core: Core, weight: float) -> float:
    """A weight for the larger of two classes, as one for the positive class."""
    return 0.0 - weight if core.classes[:1] == [core.positive] else weight


def strongest(core: Core, count: int) -> list[dict[str, Any]]:
    """The named features with the largest weights, if the model is linear."""
    try:
        # More than are wanted, because two that are joined may pass stronger ones.
        found = json.loads(core.top_named_features(min(10 * count, 2**31)))
    except ValueError:
        return []
    # Features that have always come together, such as a value and its bucket, share one weight.
    twins: dict[float, list[dict[str, Any]]] = {}
    for feature in found:
        twins.setdefault(feature["weight"], []).append(feature)
    joined = [
        {"name": name, "weight": toward_positive(core, weight * parts), "label": alike[0]["label"]}
        for weight, alike in twins.items()
        for name, parts in _joined([_name(core, feature) for feature in alike])
    ]
    return sorted(joined, key=lambda feature: -abs(feature["weight"]))[:count]


def _joined(names: list[str]) -> list[tuple[str, int]]:
    """Features of equal weight under one name, with their number."""
    values = [name for name in names if "=" in name]
    columns = [name.partition("=")[0] for name in values if " * " not in name]
    if len(set(columns)) < len(columns):
        return [(name, 1) for name in names]  # two values of a column are equal by chance
    by_column = {_BUCKET_OR_VALUE.sub("", name): name for name in [*names, *values]}
    shown = sorted(by_column.values())
    more = [f"{len(shown) - _JOINED} more"] if len(shown) > _JOINED else []
    return [(" & ".join(shown[:_JOINED] + more), len(names))]


def _name(core: Core, feature: dict[str, Any]) -> str:
    is_position = core.encoder is None and feature["name"] == f"#{feature['index']}"
    return f"column {feature['index']}" if is_position else str(feature["name"])
