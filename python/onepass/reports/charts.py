"""The charts of a report: as SVG for the page, or together in a matplotlib figure."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from .summary import METRICS, baseline_name, importance_measure, largest_drifts, plain

try:
    from matplotlib import dates, rc_context, ticker
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError(
        "a report needs matplotlib: install it, or onepass with its plot extra"
    ) from error

if TYPE_CHECKING:
    from .report import Report

_MOST_LINES = 8
_MOST_BARS = 12
# In characters.
_LEGEND_WIDTH = 80
_RECENT_POINTS = 40
_SIZE = (5.2, 3.7)
_GUIDE: dict[str, Any] = {"color": "#8a8f98", "linestyle": "--", "linewidth": 1.1}
# An axis whose ends differ by this factor is logarithmic.
_WIDE_RANGE = 6
# Calibration is drawn on logarithmic axes if the event is rarer than this.
_RARE = 0.1
_FEWEST_EVENTS = 10


class Chart(NamedTuple):
    """A chart that is yet to be drawn."""

    title: str
    remark: str
    draw: Callable[[Axes], None]


def of_run(reports: Sequence[Report], ranked_by: str | None) -> Iterator[Chart]:
    """The charts that these reports, best first, have the data for."""
    best = reports[0]
    known = best.curve[-1] if best.curve else {}
    if metric := next((key for key in (ranked_by or "", *METRICS) if key in known), None):
        drawn = [r for r in reports if r.curve and metric in r.curve[-1]][:_MOST_LINES]
        yield Chart("Learning curve", "Over all rows so far.", partial(_curves, drawn, metric, ""))
        remark = "Each stretch of rows by itself."
        yield Chart("Along the log", remark, partial(_curves, drawn, metric, "recent_"))
    if calibrated := [report for report in reports if report.calibration][:_MOST_LINES]:
        is_binary = best.task == "binary"
        event = f"the label is {best.positive}" if is_binary else "the top class is right"
        yield Chart("Calibration", f"How often {event}.", partial(_calibration, calibrated))


def svg(chart: Chart) -> bytes:
    """One chart, without its title."""
    canvas = Figure(figsize=_SIZE, layout="constrained")
    _draw(chart, canvas.subplots())
    out = io.BytesIO()
    # The browser draws the text, so glyphs that matplotlib's font lacks do no harm.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        canvas.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()


def figure(reports: Sequence[Report], ranked_by: str | None) -> Figure:
    """All the charts, in a figure that pyplot can show."""
    charts = list(of_run(reports, ranked_by))
    if reports[0].importance:
        charts.insert(0, Chart("Columns that matter", "", partial(_importance, reports[0])))
    return grid(charts)


def grid(charts: Sequence[Chart]) -> Figure:
    """These charts, in a figure that pyplot can show."""
    from matplotlib import pyplot

    if not charts:
        raise ValueError("there is nothing to plot, because no row had a label")
    columns = min(len(charts), 2)
    rows = math.ceil(len(charts) / columns)
    canvas = pyplot.figure(figsize=(columns * _SIZE[0], rows * _SIZE[1]), layout="constrained")
    for place, chart in enumerate(charts, 1):
        axes = canvas.add_subplot(rows, columns, place)
        axes.set_title(chart.title, loc="left")
        _draw(chart, axes)
    return canvas


def _draw(chart: Chart, axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceef1")
    axes.set_axisbelow(True)
    chart.draw(axes)


def _short(name: str) -> str:
    return plain(name if len(name) <= 40 else name[:39] + "…")


def _legend(axes: Axes, names: Sequence[str]) -> None:
    """`names` label the first lines, and are never read as formulas."""
    # Set afterwards, because matplotlib 3.9 leaves out a label that starts with an underscore.
    widths = [len(name) + 8 for name in names]
    columns = len(names) if sum(widths) <= _LEGEND_WIDTH else max(1, _LEGEND_WIDTH // max(widths))
    below: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.2), "ncols": columns}
    lines = axes.lines[: len(names)]
    legend = axes.legend(lines, ["-"] * len(names), fontsize=8, frameon=False, **below)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def _log_ticks(axis: Any, ratio: float, spell: Callable[[float], str]) -> None:
    steps = (1,) if ratio > 300 else (1, 2, 5)
    axis.set_major_locator(ticker.LogLocator(subs=steps))
    axis.set_major_formatter(lambda value, _: spell(value))
    axis.set_minor_locator(ticker.NullLocator())


def _importance(report: Report, axes: Axes) -> None:
    leading = list(report.importance.items())[:_MOST_BARS][::-1]
    axes.barh(range(len(leading)), [rise for _, rise in leading], height=0.6)
    axes.set_yticks(range(len(leading)), [_short(name) for name, _ in leading], parse_math=False)
    axes.set_xlabel(f"{importance_measure(report)} if shuffled")


def _series(report: Report, key: str) -> tuple[list[float], list[float]]:
    """A metric along the curve. Neighbouring stretches of a recent one are pooled."""
    points = [point for point in report.curve if key in point]
    count = min(len(points), _RECENT_POINTS) if key.startswith("recent_") else len(points)
    power = 2 if key.endswith("rmse") else 1
    groups = [
        points[len(points) * at // count : len(points) * (at + 1) // count] for at in range(count)
    ]
    means = [sum(point[key] ** power for point in group) / len(group) for group in groups]
    return [group[-1]["rows"] for group in groups], [mean ** (1 / power) for mean in means]


def _fit_values(axes: Axes, models: Sequence[list[float]], trivial: list[float]) -> list[bool]:
    """Fit the axis to the best model, the trivial predictor and the models that are near them.

    Returns whether each model is in view.
    """
    # The first rows are far off, and would flatten the rest.
    trivial, *models = (values[len(values) // 10 :] for values in (trivial, *models))
    anchors = models[0] + trivial
    reach = max(max(anchors) - min(anchors), 0.05 * abs(median(anchors)))
    near = [min(anchors) - reach <= median(own) <= max(anchors) + reach for own in models]
    shown = anchors + [v for own, is_near in zip(models, near, strict=True) if is_near for v in own]
    low = max(min(shown), min(anchors) - reach / 4)
    high = min(max(shown), max(anchors) + 2 * reach)
    if low > 0 and high > _WIDE_RANGE * low:
        axes.set(yscale="log", ylim=(low / 1.2, high * 1.2))
        _log_ticks(axes.yaxis, high / low, "{:g}".format)
    elif margin := 0.08 * (high - low):
        axes.set_ylim(low - margin, high + margin)
    return near


def _follows_trivial(report: Report, metric: str) -> bool:
    """Whether a loss mostly shows how many events there were, as it does with rare clicks."""
    is_close = report.metrics[metric] > 0.8 * report.baseline.get(metric, math.inf)
    return metric in ("log_loss", "brier") and is_close


def _curves(reports: Sequence[Report], metric: str, prefix: str, axes: Axes) -> None:
    """`metric` so far or, if the `prefix` says so, stretch by stretch with the largest drifts."""
    best = reports[0]
    clock = best._clock
    place = clock.at if clock else list
    series = [_series(report, prefix + metric) for report in reports]
    rows, trivial = _series(best, f"{prefix}baseline_{metric}")
    axes.set_ylabel(METRICS[metric])
    if _follows_trivial(best, metric) and all(own == rows for own, _ in series) and all(trivial):
        series = [(rows, [v / t for v, t in zip(own, trivial, strict=True)]) for _, own in series]
        trivial = [1.0] * len(rows)
        axes.set_ylabel(f"{METRICS[metric]} ÷ the {baseline_name(best)}'s")
    for rank, (own_rows, values) in enumerate(series):
        axes.plot(place(own_rows), values, linewidth=1.2 if rank else 1.8, zorder=3 - rank / 10)
    axes.plot(place(rows), trivial, **_GUIDE)
    in_view = _fit_values(axes, [values for _, values in series], trivial)
    names = [
        _short(report.name) + ("" if is_shown else " (off the chart)")
        for report, is_shown in zip(reports, in_view, strict=True)
    ]
    names.append(baseline_name(best))
    if prefix and best.drift:
        marks = place([point["row"] for point in largest_drifts(best.drift)])
        along_foot = axes.get_xaxis_transform()
        axes.plot(marks, [0.025] * len(marks), "^", color="#1c2128", ms=5, transform=along_foot)
        names.append("drift")
    _legend(axes, names)
    axes.set_xlabel(_short(clock.column) if clock else "rows", parse_math=False)
    if clock and clock.has_dates:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))


def _pooled_rates(report: Report) -> list[tuple[float, float]]:
    """The predicted and the observed rate of each group, joined until each has some events."""
    rows_per_weight = report.rows / sum(group["weight"] for group in report.calibration)
    pools: list[list[float]] = []
    for group in reversed(report.calibration):
        if not pools or pools[-1][2] * rows_per_weight >= _FEWEST_EVENTS:
            pools.append([0.0, 0.0, 0.0])
        for at, rate in enumerate((1, group["predicted"], group["observed"])):
            pools[-1][at] += rate * group["weight"]
    if len(pools) > 1 and pools[-1][2] == 0:
        pools[-2:] = [[sum(pair) for pair in zip(*pools[-2:], strict=True)]]
    return [(predicted / weight, observed / weight) for weight, predicted, observed in pools]


def _calibration(reports: Sequence[Report], axes: Axes) -> None:
    """Observed against predicted frequency, on axes that fit the first model."""
    curves = [_pooled_rates(report) for report in reports]
    low, high = min(map(min, curves[0])), max(map(max, curves[0]))
    if low > 0 and median(observed for _, observed in curves[0]) < _RARE:
        ends = (low / 2, min(2 * high, 1.05))
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            _log_ticks(axis, ends[1] / ends[0], lambda rate: f"{100 * rate:g}%")
    else:
        margin = 0.1 * (high - low) or 0.1
        ends = (max(low - margin, -0.02), min(high + margin, 1.02))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(ticker.PercentFormatter(1))
    names = []
    for rank, (report, curve) in enumerate(zip(reports, curves, strict=True)):
        axes.plot(*zip(*curve, strict=True), "o-", ms=3.5, linewidth=1.2, zorder=3 - rank / 10)
        is_shown = any(ends[0] <= min(point) and max(point) <= ends[1] for point in curve)
        names.append(_short(report.name) + ("" if is_shown else " (off the chart)"))
    axes.plot(ends, ends, **_GUIDE)
    axes.set(xlim=ends, ylim=ends, xlabel="predicted probability", ylabel="observed frequency")
    _legend(axes, [*names, "perfect"])
