"""Choosing where to cut the predictions of two classes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def choose(
    points: Sequence[Mapping[str, float]], precision: float | None, recall: float | None
) -> float:
    """The best threshold that reaches the goal, among `points` from the highest down."""
    goal = recall if precision is None else precision
    if goal is None or None not in (precision, recall):
        raise TypeError("give either precision or recall, as in threshold(precision=0.9)")
    name = "recall" if precision is None else "precision"
    if not 0 < goal <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1; got {goal!r}")
    if not points:
        raise ValueError("a threshold needs a log of two classes, with rows of the positive one")
    reaching = [point["threshold"] for point in points if point[name] >= goal]
    if not reaching:
        best = max(point[name] for point in points)
        raise ValueError(f"no threshold gave a {name} of {goal}; the highest was {best:.4g}")
    return reaching[0] if precision is None else reaching[-1]
