"""Reports as one self-contained page. It has no script, and all text from a log is escaped."""

from __future__ import annotations

import base64
import html
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from . import charts, summary
from .summary import METRICS, counted, number

if TYPE_CHECKING:
    from .report import Report

_MOST_ROWS = 200
# Every rule is under .onepass, because a notebook puts the page inside its own.
_STYLE = """
.onepass { font: 14px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 1120px; margin: 0 auto; padding: 12px 20px; }
.onepass h1 { font-size: 22px; margin: 8px 0 2px; }
.onepass h2 { font-size: 15px; margin: 22px 0 6px; }
.onepass p { color: #59636e; margin: 2px 0 8px; }
.onepass .grid { display: grid; gap: 0 32px;
  grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); }
.onepass .scroll { max-height: 340px; overflow: auto; }
.onepass img { width: 100%; max-width: 560px; }
.onepass table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
.onepass th, .onepass td { padding: 3px 10px; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #e6e9ed; }
.onepass th { color: #59636e; font-weight: 600; position: sticky; top: 0; background: #fff; }
.onepass .words { text-align: left; white-space: normal; overflow-wrap: anywhere; }
"""


def _text(value: object) -> str:
    return html.escape(summary.plain(value))


def _table(rows: Sequence[Sequence[object]], words: int = 1) -> str:
    """The first row is the heading, and the first `words` columns are aligned as prose."""

    def line(tag: str, cells: Iterable[object]) -> str:
        starts = (
            f'<{tag} class="words">' if i < words else f"<{tag}>" for i in range(len(rows[0]))
        )
        return (
            "<tr>"
            + "".join(f"{s}{_text(c)}</{tag}>" for s, c in zip(starts, cells, strict=True))
            + "</tr>"
        )

    heading = line("th", rows[0]) if any(rows[0]) else ""
    body = "\n".join(line("td", row) for row in rows[1 : _MOST_ROWS + 1])
    more = f"<p>and {len(rows) - 1 - _MOST_ROWS:,} more</p>" if len(rows) > _MOST_ROWS + 1 else ""
    return f'<div class="scroll"><table>{heading}\n{body}</table>{more}</div>'


def _section(title: str, remark: str, content: str | bytes) -> str:
    """A titled table, or a titled SVG chart."""
    if isinstance(content, bytes):
        source = "data:image/svg+xml;base64," + base64.b64encode(content).decode()
        content = f'<img alt="{_text(title)}" src="{source}">'
    return f"<section><h2>{_text(title)}</h2><p>{_text(remark)}</p>{content}</section>"


def _panels(reports: Sequence[Report]) -> Iterator[str]:
    best, drawn = reports[0], reports[: charts.MOST_LINES]
    shared = (key for key in METRICS if all(r.curve and key in r.curve[-1] for r in drawn))
    if metric := next(shared, None):
        for title, remark, recent in [
            ("Learning curve", "Over all rows so far.", False),
            ("Along the log", "Each stretch of rows by itself.", True),
        ]:
            yield _section(title, remark, charts.learning_curve(drawn, metric, recent=recent))
    if calibrated := [report for report in drawn if report.calibration]:
        event = (
            f"the label is {best.positive}" if best.task == "binary" else "the top class is right"
        )
        yield _section("Calibration", f"How often {event}.", charts.calibration(calibrated))
    if best.features:
        weights = [[feature["name"], number(feature["weight"])] for feature in best.features]
        side = f" A positive weight favours {best.positive}." if best.task == "binary" else ""
        yield _section(
            "Strongest features",
            f"In {best.name}.{side}",
            _table([["feature", "weight"], *weights]),
        )
    if best.drift:
        points = [[f"{p['row']:,}", number(p["before"]), number(p["after"])] for p in best.drift]
        remark = f"Where ADWIN found the error of {best.name} to rise."
        yield _section(
            "Drift", remark, _table([["row", "error before", "error after"], *points], 0)
        )
    if best.segments:
        yield _section("Segments", f"For {best.name}.", _table(summary.segment_rows(best)))
    if best.assignments:
        groups = [[key, f"{rows:,}"] for key, rows in best.assignments.items()]
        remark = "Rows per cluster, or inliers (1) and outliers (-1)."
        yield _section("Groups", remark, _table([["group", "rows"], *groups]))
    columns = [
        [c["name"], c["kind"], f"{c['strays']:,}"] for c in best.columns if c["name"] != best.label
    ]
    remark = "Strays did not fit their column's kind, and were kept as categories."
    yield _section("Columns", remark, _table([["column", "read as", "strays"], *columns], 2))


def render(reports: Mapping[str, Report]) -> str:
    """The page for the reports of one run, best first."""
    ranked = list(reports.values())
    best = ranked[0]
    title = "Replay" + (f" of {best.label}" if best.label is not None else "")
    facts = [("Model", summary.call(best.learner, best.params)), *summary.about(best)]
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)}</title><style>{_STYLE}</style></head>
<body><div class="onepass"><h1>{_text(title)}</h1>
<p>{counted(best.rows, "row")}, each predicted before it was learned.</p>
{_table(summary.leaderboard_rows(ranked))}
<div class="grid">{"".join(_panels(ranked))}</div>
{_section("Inferred and skipped", "", _table([("", ""), *facts], 2))}
</div></body></html>
"""
