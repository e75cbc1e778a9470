"""The charts of a report, as SVG."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .summary import METRICS, plain

try:
    from matplotlib import rc_context
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter
except ImportError as error:
    raise ImportError(
        "a report needs matplotlib: install it, or onepass with its plot extra"
    ) from error

if TYPE_CHECKING:
    from .report import Report

MOST_LINES = 8
_RECENT_POINTS = 50
_GREY = "#8a8f98"


def _axes() -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 3.3), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceef1")
    return figure, axes


def _svg(figure: Figure, axes: Axes, names: Sequence[str]) -> bytes:
    """The finished chart. `names` label the first lines, and are never read as formulas."""
    labels = [plain(name if len(name) <= 40 else name[:39] + "…") for name in names]
    # Set afterwards, because matplotlib 3.9 leaves out a label that starts with an underscore.
    legend = axes.legend(axes.lines[: len(labels)], ["-"] * len(labels), fontsize=8)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    out = io.BytesIO()
    # The browser draws the text, so glyphs that matplotlib's font lacks do no harm.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})
    return out.getvalue()


def _series(report: Report, key: str, smooth: bool) -> tuple[list[float], list[float]]:
    """A metric along the curve. With `smooth`, neighbouring stretches are pooled."""
    points = [point for point in report.curve if key in point]
    step = math.ceil(len(points) / _RECENT_POINTS) if smooth and points else 1
    power = 2 if key.endswith("rmse") else 1
    groups = [points[start : start + step] for start in range(0, len(points), step)]
    means = [sum(point[key] ** power for point in group) / len(group) for group in groups]
    return [group[-1]["rows"] for group in groups], [mean ** (1 / power) for mean in means]


def learning_curve(reports: Sequence[Report], metric: str, *, recent: bool) -> bytes:
    """`metric` so far, or stretch by stretch with the best model's drift points."""
    figure, axes = _axes()
    start = "recent_" if recent else ""
    series = [_series(report, start + metric, recent) for report in reports]
    for rows, values in series:
        axes.plot(rows, values, linewidth=1.4)
    series.append(_series(reports[0], f"{start}baseline_{metric}", recent))
    axes.plot(*series[-1], color=_GREY, linestyle="--", linewidth=1.1)
    names = [*(report.name for report in reports), "trivial predictor"]
    if recent and reports[0].drift:
        names.append("drift")
        for point in reports[0].drift:
            axes.axvline(point["row"], color="#d9822b", linewidth=0.6, alpha=0.5, zorder=0)
    # The first rows are far off, and would flatten the rest.
    settled = [value for _, values in series for value in values[len(values) // 20 :]]
    if settled and (margin := 0.08 * (max(settled) - min(settled))) > 0:
        axes.set_ylim(min(settled) - margin, max(settled) + margin)
    axes.set(xlabel="rows", ylabel=METRICS[metric])
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return _svg(figure, axes, names)


def calibration(reports: Sequence[Report]) -> bytes:
    """Observed against predicted frequency."""
    figure, axes = _axes()
    for report in reports:
        predicted, observed = (
            [g[key] for g in report.calibration] for key in ("predicted", "observed")
        )
        axes.plot(predicted, observed, marker="o", markersize=3.5, linewidth=1.2)
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1.1)
    axes.set(xlabel="predicted probability", ylabel="observed frequency")
    return _svg(figure, axes, [*(report.name for report in reports), "perfect"])
