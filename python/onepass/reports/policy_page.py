"""The reports of bandits as a page, and its charts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from . import charts, page, policy_summary
from .charts import Chart
from .policy_summary import LOGGER, NAMES
from .summary import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .policies import PolicyBoard, PolicyReport


def charts_of(board: PolicyBoard) -> Iterator[Chart]:
    """The charts that a run has the data for."""
    key = board.ranked_by
    if key is not None:
        drawn = [report for report in board.reports if key in report.scores][: charts._MOST_LINES]
        yield Chart("Reward per event", "With 95% intervals.", partial(_intervals, drawn, key))
        yield Chart("Along the log", "Over all events so far.", partial(_curves, drawn, key))


def _intervals(reports: Sequence[PolicyReport], key: str, axes: Axes) -> None:
    """Each estimate of one bandit, or one estimate of each of several."""
    best = reports[0]
    bars = [(report.name, report, key) for report in reports]
    if len(reports) == 1:
        bars = [(NAMES[own], best, own) for own in best.scores]
    if "logged_reward" in best.metrics:
        bars.append((LOGGER, best, "logged_reward"))
    for place, (_, report, own) in enumerate(bars):
        colour = charts._GUIDE["color"] if own == "logged_reward" else "C0"
        axes.plot(report.intervals[own], [place, place], "|-", color=colour)
        axes.plot(report.metrics[own], place, "o", color=colour)
    axes.set_yticks(range(len(bars)), [charts._short(bar[0]) for bar in bars], parse_math=False)
    axes.set(ylim=(len(bars) - 0.5, -0.5), xlabel=NAMES[key] if len(reports) > 1 else "reward")


def _curves(reports: Sequence[PolicyReport], key: str, axes: Axes) -> None:
    def series(report: PolicyReport, name: str) -> tuple[list[float], list[float]]:
        # The first events are far off, and would flatten the rest.
        points = [point for point in report.curve[len(report.curve) // 20 :] if name in point]
        return [point["rows"] for point in points], [point[name] for point in points]

    best, names = reports[0], [charts._short(report.name) for report in reports]
    for report in reports:
        axes.plot(*series(report, key), linewidth=1.4)
    if "logged_reward" in best.metrics:
        axes.plot(*series(best, "logged_reward"), **charts._GUIDE)
        names.append(LOGGER)
    (events, low), (_, high) = series(best, f"{key}_low"), series(best, f"{key}_high")
    axes.fill_between(events, low, high, alpha=0.15, linewidth=0)
    charts._legend(axes, names)
    axes.set(xlabel="events", ylabel=NAMES[key])


def render(board: PolicyBoard) -> str:
    """The page for one bandit or for several."""
    best = board.reports[0]
    how = "by a fixed policy" if best._core.frozen else "before it was learned"
    title = "Off-policy evaluation" if best.task == "logged" else "Simulated bandit"
    verdict = [text for _, text in policy_summary.verdict(board)]
    panels = [page._section(own.title, own.remark, charts.svg(own)) for own in charts_of(board)]
    facts = page._table([("", ""), *policy_summary.about(board)], 2)
    return page.document(
        title,
        f"""<p>{counted(best.rows, "event")}, each weighed {how}.</p>
{page._paragraphs("verdict", [f"Best: {verdict[0]}", *verdict[1:]] if verdict else [])}
{page._paragraphs("note", [f"Note: {note}" for note in policy_summary.notes(board)])}
{page._table(policy_summary.rows(board), 2)}
<div class="grid">{"".join(panels)}</div>
{page._section("Inferred and skipped", "", facts)}""",
    )
