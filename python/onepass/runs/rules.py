"""A user's own policy, as a function or as a column of the log, in the form that a run asks."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any

from ..inputs.actions import Rule, is_bare

COLUMN_PREFIX = "column:"
# Probabilities that were rounded to three places may be this far from summing to 1.
_ROUNDING = 0.01


class _RefusedError(Exception):
    """An event for which the rule has no usable answer. It is a bad row of the log."""


def is_one(model: Any) -> bool:
    """Whether `model` is a function, or names a column of choices."""
    if isinstance(model, str):
        return model.startswith(COLUMN_PREFIX)
    return callable(model) and not isinstance(model, type)


def of_model(model: str | Rule) -> tuple[str, Rule]:
    """The rule's name in a report, and its function."""
    if isinstance(model, str):
        return model, _of_column(model.removeprefix(COLUMN_PREFIX))
    try:
        inspect.signature(model).bind({}, [])
    except TypeError:
        raise TypeError(
            "a function is judged as a policy, so it must take (context, actions), and return one "
            "of the actions or a probability for each"
        ) from None
    name = getattr(model, "__name__", "")
    return name if name.isidentifier() else "rule", model


def _of_column(name: str) -> Rule:
    def rule(context: dict[str, Any], actions: Sequence[Any]) -> Any:
        if context.get(name) is None:
            raise _RefusedError(
                f"the policy's column {name!r} has no action here; the event's context has "
                + (", ".join(map(repr, context)) or "no columns")
            )
        return context[name]

    return rule


class Asker:
    """Puts the events of one run to a rule."""

    def __init__(self, rule: Rule) -> None:
        self._rule = rule
        self._actions: tuple[Any, ...] = ()
        self._positions: dict[Any, int] = {}

    def __call__(self, records: list[dict[str, Any]], field: str) -> list[float] | str:
        """The probability of each action, or why the event is bad.

        `records` has the context, and then the actions unless they are those of the last event.
        """
        context, *actions = records
        if actions:
            self._offer(actions, field)
        try:
            return self._probabilities(self._rule(context, self._actions))
        except _RefusedError as refusal:
            return str(refusal)

    def _offer(self, actions: list[dict[str, Any]], field: str) -> None:
        are_bare = all(action.keys() == {field} for action in actions)
        self._actions = tuple(action[field] if are_bare else action for action in actions)
        names = enumerate(action.get(field) for action in actions)
        self._positions = {
            spelling: position
            for position, name in names
            if isinstance(name, str | int | float)
            for spelling in (name, str(name))
        }

    def _probabilities(self, answer: Any) -> list[float]:
        if isinstance(answer, str | Mapping) or is_bare(answer):
            certain = [0.0] * len(self._actions)
            certain[self._position(answer)] = 1.0
            return certain
        shares = list(map(float, answer))
        total = math.fsum(shares) if all(0 <= share <= 1 for share in shares) else math.nan
        if len(shares) != len(self._actions) or not abs(total - 1) <= _ROUNDING:
            raise _RefusedError(
                f"the policy must give a probability for each of the {len(self._actions)} actions, "
                f"and those must sum to 1; got {shares[:10]}"
            )
        return [share / total for share in shares]

    def _position(self, action: Any) -> int:
        if not isinstance(action, Mapping):
            found = [
                self._positions[own] for own in (action, str(action)) if own in self._positions
            ]
        else:
            # Actions with equal features are still different ones.
            found = [at for at, own in enumerate(self._actions) if own is action]
            found = found or [at for at, own in enumerate(self._actions) if own == action]
        if not found:
            raise _RefusedError(
                f"the policy chose {action!r}, which is not one of the {len(self._actions)} "
                "actions on offer; choose among those, or list them all with --actions"
            )
        return found[0]
