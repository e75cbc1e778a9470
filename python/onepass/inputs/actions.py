"""The forms in which a bandit takes its actions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

# A user's own policy takes a context and the actions, and gives one or a probability for each.
Rule = Callable[[dict[str, Any], Sequence[Any]], Any]


def listed(actions: Any) -> Iterable[Any]:
    """The actions one by one, in the order that an index refers to."""
    if hasattr(actions, "iloc") and hasattr(actions, "columns"):
        return list(actions.to_dict("records"))
    for method in ("to_dicts", "to_pylist", "tolist"):
        if hasattr(actions, method) and isinstance(rows := getattr(actions, method)(), list):
            return rows
    if isinstance(actions, Iterable) and not isinstance(actions, str | bytes | Mapping | Set):
        return actions
    raise TypeError(
        "actions must be a list of dicts or of values, such as ['a', 'b'] or range(3), or a data "
        f"frame; got {type(actions).__name__}"
    )


def is_bare(action: Any) -> bool:
    """Whether an action is one value that names it, and no record."""
    return isinstance(action, bytes) or not isinstance(action, Iterable)
