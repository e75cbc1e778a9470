"""Reports as pandas frames."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

    from .board import Leaderboard
    from .report import Report


def library(name: str) -> Any:
    """A library of the frames extra."""
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            f"a data frame needs {name}: install it, or onepass with its frames extra"
        ) from error


def _indexed(name: str, rows: dict[str, dict[str, Any]]) -> DataFrame:
    pandas = library("pandas")
    return pandas.DataFrame(list(rows.values()), pandas.Index(list(rows), name=name))


def _listed(rows: list[dict[str, Any]]) -> DataFrame:
    return library("pandas").DataFrame(rows)


def _metrics(report: Report) -> DataFrame:
    rows = {
        "model": report.metrics,
        "frozen": report.frozen,
        "recent": report.recent,
        "baseline": report.baseline,
    }
    return _indexed("predictor", {name: metrics for name, metrics in rows.items() if metrics})


def _importance(report: Report) -> DataFrame:
    return _indexed("column", {name: {"importance": v} for name, v in report.importance.items()})


def _timed(report: Report, points: list[dict[str, float]], rows: str) -> DataFrame:
    frame = _listed(points)
    if report._clock and points:
        frame.insert(1, "time", report._clock.at(frame[rows]))
    return frame


def _segments(report: Report) -> DataFrame:
    rows = {name: {"rows": own["rows"], **own["metrics"]} for name, own in report.segments.items()}
    return _indexed("segment", rows)


_PARTS: dict[str, Callable[[Report], DataFrame]] = {
    "metrics": _metrics,
    "importance": _importance,
    "strongest_values": lambda report: _listed(report.strongest_values),
    "features": lambda report: _listed(report.features),
    "curve": lambda report: _timed(report, report.curve, "rows"),
    "drift": lambda report: _timed(report, report.drift, "row"),
    "calibration": lambda report: _listed(report.calibration),
    "segments": _segments,
    "columns": lambda report: _listed(report.columns),
}


def of_report(report: Report, part: str) -> DataFrame:
    """One part of a report."""
    if part not in _PARTS:
        raise ValueError(f"a report has no part {part!r}; choose from {', '.join(_PARTS)}")
    return _PARTS[part](report)


def of_board(board: Leaderboard, part: str) -> DataFrame:
    """The models' metrics and costs, or another part of each one's report."""
    if part != "metrics":
        parts = {name: of_report(report, part) for name, report in board.items()}
        return library("pandas").concat(parts, names=["model"])
    rows = {
        name: {**report.scores, "seconds": report.model_seconds, "nbytes": report.nbytes}
        for name, report in board.items()
    }
    return _indexed("model", rows)
