"""Reports as plain text. What came from a log or a model file is made harmless to a terminal."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..inputs.sources import natural

if TYPE_CHECKING:
    from .board import Leaderboard
    from .report import Report

METRICS = {
    "log_loss": "log loss",
    "auc": "AUC",
    "pr_auc": "PR-AUC",
    "accuracy": "accuracy",
    "brier": "Brier",
    "predicted_over_observed": "pred/obs",
    "macro_f1": "macro F1",
    "kappa": "kappa",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "ndcg": "NDCG",
    "mrr": "MRR",
    "group_auc": "group AUC",
    "deviance": "deviance",
    "pinball": "pinball",
    "coverage": "coverage",
    "width": "width",
}
OF_GROUPS = ("ndcg", "mrr", "group_auc")
FROZEN = "frozen_"
_WIDTH = 100
_LISTED = 8
_SEGMENTS = 20
_LEADING = 5


def plain(text: object) -> str:
    """`text` with control characters spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Aligned lines, with the first `left` columns on the left and the others on the right."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust] * left + [str.rjust] * len(widths)
    aligned = (zip(pads, row, widths, strict=False) for row in cells)
    return ["  ".join(pad(cell, width) for pad, cell, width in row).rstrip() for row in aligned]


def facts(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """A line per fact, under its heading unless the line before has the same one."""
    lines, last = [], ""
    for heading, text in pairs:
        start = f"{'' if heading == last else heading:<9}"
        wrapper = textwrap.TextWrapper(
            _WIDTH, start, " " * 11, break_long_words=False, break_on_hyphens=False
        )
        lines += wrapper.wrap(plain(text))
        last = heading
    return lines


def number(value: float | None) -> str:
    """A metric or a weight, with four decimals where that suits it."""
    if value is None:
        return "-"
    return f"{value:.4f}" if value == 0 or 0.001 <= abs(value) < 1e5 else f"{value:.3e}"


def size(nbytes: int) -> str:
    """A size in memory."""
    return f"{nbytes / 1e6:,.1f} MB" if nbytes >= 1e5 else f"{nbytes / 1e3:.1f} kB"


def counted(count: int, noun: str) -> str:
    """A count of things."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    """The first few items."""
    more = f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(map(str, items[:_LISTED])) + more


def call(name: str, params: Mapping[str, Any]) -> str:
    """A learner as it would be written in Python."""
    spelled = (
        f"{key}={call(**value) if isinstance(value, dict) and 'params' in value else repr(value)}"
        for key, value in params.items()
    )
    return f"{name}({', '.join(spelled)})"


def task(name: str, label: str | None, classes: Sequence[Any], positive: Any) -> str:
    """The task with its label and classes."""
    parts = [name] if label is None else [name, f"label {label}"]
    if len(classes) == 2:
        parts += [f"positive {positive}", f"negative {classes[classes[0] == positive]}"]
    elif classes:
        parts.append(f"classes {listed(classes)}")
    return ", ".join(parts)


def options(given: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A fact about the weights, late labels and schedule, if there are any."""
    parts = {key: f"{key.replace('_', ' ')} {value}" for key, value in given.items()}
    in_rows = ["update_every", "warmup", *["delay"] * ("time" not in given)]
    for key in (key for key in in_rows if isinstance(given.get(key), int)):
        parts[key] = f"{key.replace('_', ' ')} {counted(given[key], 'row')}"
    return [("Options", ", ".join(parts.values()))] if parts else []


def skipped(count: int, first: Sequence[str]) -> list[tuple[str, str]]:
    """Facts about the bad rows."""
    lines = [counted(count, "bad row") + (", the first:" if count > 3 else ":"), *first[:3]]
    return [("Skipped", line) for line in lines if count]


def _columns(columns: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    kinds: dict[str, list[str]] = {}
    for column in columns:
        kinds.setdefault(column["kind"], []).append(column["name"] or "(unnamed)")
    strays = [f"{column['name']} ({column['strays']:,})" for column in columns if column["strays"]]
    lines = [
        f"{kind}: {listed(sorted(names, key=natural))}" for kind, names in sorted(kinds.items())
    ]
    lines += [f"values of another kind, kept as categories: {listed(strays)}"] if strays else []
    return [("Columns", line) for line in lines]


def about(report: Report) -> list[tuple[str, str]]:
    """What holds for every model of the run."""
    rows = f"{report.rows:,} in {report.seconds:.2f} s"
    if report.unlabelled:
        rows += f"; {report.unlabelled:,} without a label, scored and not learned"
    if not report.metrics and report.rows > report.unlabelled and report.task != "unsupervised":
        rows += "; none counts, as each was in the warm-up or came before the model had a label"
    columns = [column for column in report.columns if column["name"] != report.label]
    return [
        ("Rows", rows),
        *skipped(report.skipped, report.skipped_rows),
        ("Task", task(report.task, report.label, report.classes, report.positive)),
        *options(report.options),
        *_columns(columns),
        *(("Notes", note) for note in report.notes),
    ]


def _scores(
    heading: Sequence[str], rows: Sequence[tuple[Sequence[object], Mapping[str, float]]]
) -> list[list[object]]:
    keys = [key for key in METRICS if any(key in metrics for _, metrics in rows)]
    if "auc" in keys:  # two classes have figures enough for a line
        keys = [key for key in keys if key not in ("macro_f1", "kappa")]
    if "ndcg" in keys:
        keys = [key for key in keys if key not in ("pr_auc", "brier", "macro_f1", "kappa")]
    body = [[*start, *(number(metrics.get(key)) for key in keys)] for start, metrics in rows]
    return [[*heading, *(METRICS[key] for key in keys)], *body]


def segment_rows(report: Report) -> list[list[object]]:
    """A heading, then the metrics of each segment, largest first."""
    largest = sorted(report.segments.items(), key=lambda item: -item[1]["rows"])
    rows = [([name or "(empty)", f"{s['rows']:,}"], s["metrics"]) for name, s in largest]
    return _scores(["segment", "rows"], rows)


def baseline_name(report: Report) -> str:
    return "last label" if report._scored[0].last_label_is_stronger else "trivial predictor"


def _has_frozen_row(report: Report) -> bool:
    """Not for a fixed model, which has no other."""
    return bool(report.frozen) and not report._core.frozen


def leaderboard_rows(ranked: Sequence[Report]) -> list[list[object]]:
    """A heading, then each model's metrics and costs, then the trivial predictor's metrics."""
    baseline = ranked[0].baseline
    scored: list[tuple[Sequence[object], Mapping[str, float]]] = []
    costs = []
    for report in ranked:
        scored.append(([report.name], report.metrics))
        costs.append(
            [f"{report.model_seconds / max(report.rows, 1) * 1e9:,.0f}", size(report.nbytes)]
        )
        if _has_frozen_row(report):
            scored.append((["  frozen"], report.frozen))
            costs.append(["", ""])
    scored.append(([baseline_name(ranked[0])], baseline))
    parts = zip(_scores([""], scored), [["ns/row", "size"], *costs, ["", ""]], strict=True)
    return [[*row, *cost] for row, cost in parts][: None if baseline else -1]


def largest_drifts(points: Sequence[Mapping[str, float]]) -> list[Mapping[str, float]]:
    """A few of the largest rises, in order, of which no two are close together."""
    apart = points[-1]["row"] / (4 * _LISTED)
    chosen: list[Mapping[str, float]] = []
    for point in sorted(points, key=lambda point: point["before"] - point["after"]):
        if all(abs(point["row"] - other["row"]) >= apart for other in chosen):
            chosen.append(point)
    return sorted(chosen[:_LISTED], key=lambda point: point["row"])


def score_name(key: str) -> str:
    """One of a report's `scores`, in words."""
    return "frozen " * key.startswith(FROZEN) + METRICS[key.removeprefix(FROZEN)]


def verdict(board: Leaderboard, measure: str | None = None) -> list[tuple[str, str]]:
    """Which model is best, and whether that could be chance. `measure` names the metric."""
    key = board.ranked_by
    if key is None:
        return []
    gaps, tied = board.gaps, board.tied
    measure = measure or score_name(key)
    lines = [f"{board.best.name}, by {measure}"]
    if tied:
        lines[0] += f", but tied with {listed(tied)}: the gap could be chance"
    if gaps:
        name, gap = next(iter(gaps.items()))
        interval = f"95% interval {number(gap.low)} to {number(gap.high)}"
        lines.append(f"{name} minus {board.best.name} is {number(gap.mean)}, {interval}")
    if unranked := [name for name, report in board.items() if key not in report.scores]:
        lines.append(f"not ranked, for lack of {measure}: {listed(unranked)}")
    return [("Best", line) for line in lines]


def importance_measure(report: Report) -> str:
    """What the figures of `importance` are."""
    metric = report._importance["metric"]
    if metric is None:
        return "change in the output"
    return f"{'fall' if metric in ('auc', 'accuracy') else 'rise'} in {METRICS[metric]}"


def alike(values: Sequence[float], sign: str = "-") -> list[str]:
    """Estimates with the same decimals: enough for three digits of the largest."""
    largest = max(map(abs, values), default=0) or 1
    decimals = min(max(2 - math.floor(math.log10(largest)), 0), 9)
    return [f"{value:{sign}z,.{decimals}f}" for value in values]


def of_importance(report: Report) -> str:
    """Lines to add to a summary: the columns that matter, each with its strongest value."""
    leading = dict([item for item in report.importance.items() if item[1] > 0][:_LEADING])
    if not leading:
        return ""
    strongest: dict[str, str] = {}
    values = report.strongest_values
    for own, effect in zip(values, alike([own["effect"] for own in values], "+"), strict=True):
        whose = "" if own["label"] is None else f" for {own['label']}"
        strongest.setdefault(own["column"], f"{own['value']}: {effect}{whose}")
    rises = zip(leading, alike(list(leading.values())), strict=True)
    rows = [[name, strongest.get(name, ""), rise] for name, rise in rises]
    heading = ["column", "strongest value", f"{importance_measure(report)} if shuffled"]
    return "\n\n" + "\n".join(table([heading, *rows], 2))


def _details(report: Report) -> list[str]:
    """Segments, drift and clusters."""
    lines: list[str] = []
    if count := len(report.segments):
        lines += ["", *table(segment_rows(report)[: _SEGMENTS + 1])]
        lines += [f"and {count - _SEGMENTS:,} more"] if count > _SEGMENTS else []
    if report.drift:
        points = listed([point["row"] for point in largest_drifts(report.drift)])
        if more := len(report.drift) - len(largest_drifts(report.drift)):
            points += f"; by less at {more:,} more"
        lines += ["", *facts([("Drift", f"the error rose by row {points}")])]
    if -1 in report.assignments:
        lines += facts([("Outliers", f"{report.assignments.get(-1, 0):,} of {report.rows:,} rows")])
    elif report.assignments:
        sizes = [f"{key}: {counted(rows, 'row')}" for key, rows in report.assignments.items()]
        lines += facts([("Clusters", listed(sizes))])
    return lines


def of_report(report: Report) -> str:
    """The summary of one model's run."""
    model = ("Model", f"{call(report.learner, report.params)}, {size(report.nbytes)}")
    lines = facts([model, *about(report)])
    if report.metrics:
        trivial = {key: value for key, value in report.baseline.items() if key in report.metrics}
        rows = [(["model"], report.metrics)]
        if _has_frozen_row(report):
            rows.append((["frozen"], report.frozen))
        if report.rows > report.window:
            rows.append(([f"model, last {counted(report.window, 'row')}"], report.recent))
        rows.append(([baseline_name(report)], trivial))
        lines += ["", *table(_scores([""], rows))]
    return "\n".join(lines + _details(report))


def of_leaderboard(board: Leaderboard) -> str:
    """The ranking of several models."""
    best = board.best
    found = about(best) + verdict(board)
    ranking = table(leaderboard_rows(list(board.values())))
    return "\n".join([*facts(found), "", *ranking, *_details(best)])
