"""Reports as one self-contained page. It has no script, and all text from a log is escaped."""

from __future__ import annotations

import base64
import html
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from . import charts, summary
from .board import Leaderboard
from .report import Report
from .summary import alike, counted, number

_MOST_ROWS = 200
_LEADING_COLUMNS = 15
# Every rule is under .onepass, because a notebook puts the page inside its own.
_STYLE = """
.onepass { font: 14px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 1120px; margin: 0 auto; padding: 12px 20px; }
.onepass h1 { font-size: 22px; margin: 8px 0 2px; }
.onepass h2 { font-size: 15px; margin: 22px 0 6px; }
.onepass p { color: #59636e; margin: 2px 0 8px; }
.onepass .verdict { margin: 2px 0; }
.onepass p:not(.verdict) + .verdict { color: inherit; font-weight: 600; }
.onepass .note { color: inherit; background: #fff8e5; border-left: 3px solid #d9a22b;
  padding: 4px 10px; margin: 6px 0; }
.onepass .grid { display: grid; gap: 0 32px;
  grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); }
.onepass .scroll { max-height: 440px; overflow: auto; }
.onepass img { width: 100%; max-width: 560px; }
.onepass table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
.onepass th, .onepass td { padding: 3px 10px; text-align: right; white-space: nowrap;
  border-bottom: 1px solid #e6e9ed; }
.onepass th { color: #59636e; font-weight: 600; position: sticky; top: 0; background: #fff; }
.onepass .bar { display: block; height: 10px; background: #1f77b4; }
.onepass td:has(.bar) { width: 26%; }
.onepass .detail td { color: #59636e; white-space: pre; }
.onepass .words { text-align: left; white-space: normal; overflow-wrap: anywhere; }
"""


class _Bar(NamedTuple):
    """A cell with a bar over this `share` of its width."""

    share: float


def _text(value: object) -> str:
    if isinstance(value, _Bar):
        return f'<span class="bar" style="width: {max(value.share, 0):.1%}"></span>'
    return html.escape(summary.plain(value))


def _table(rows: Sequence[Sequence[object]], words: int = 1) -> str:
    """The first row is the heading, and the first `words` columns are aligned as prose."""

    def line(tag: str, cells: Sequence[object]) -> str:
        starts = [f'<{tag} class="words">'] * words + [f"<{tag}>"] * len(cells)
        inner = "".join(f"{s}{_text(c)}</{tag}>" for s, c in zip(starts, cells, strict=False))
        is_indented = str(cells[0]).startswith("  ")
        return f'<tr class="detail">{inner}</tr>' if is_indented else f"<tr>{inner}</tr>"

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


def _importance(report: Report) -> str:
    names = list(report.importance)[:_LEADING_COLUMNS]
    rises = list(report.importance.values())[:_LEADING_COLUMNS]
    bars = [_Bar(rise / rises[0] if rises[0] > 0 else 0) for rise in rises]
    rows = zip(names, bars, alike(rises), strict=True)
    table = _table([("column", "", summary.importance_measure(report)), *rows])
    remark = f"Each was shuffled for {report.name}"
    if first_row := report._importance["first_row"]:
        remark += f", as frozen at row {first_row:,}"
    return _section("Columns that matter", f"{remark}.", table)


def _strongest_values(report: Report) -> str:
    several = report.task == "multiclass"
    values = report.strongest_values
    rows = [
        [own["column"], own["value"], *[own["label"]] * several, f"{own['share']:.1%}", effect]
        for own, effect in zip(values, alike([own["effect"] for own in values], "+"), strict=True)
    ]
    output = "probability" if "log_loss" in report.metrics else "score"
    moved = {"binary": f"{output} of {report.positive}", "multiclass": f"{output} of a class"}
    remark = f"How far the {moved.get(report.task, 'prediction')} would move if every row had one."
    table = _table(
        [["column", "value", *["class"] * several, "rows", "effect"], *rows], 2 + several
    )
    return _section("Their strongest values", remark, table)


def _features(report: Report) -> str:
    several = report.task == "multiclass"
    rows = [[f["name"], *[f["label"]] * several, number(f["weight"])] for f in report.features]
    side = f" A positive weight favours {report.positive}." if report.task == "binary" else ""
    table = _table([["feature", *["class"] * several, "weight"], *rows], 1 + several)
    return _section("Strongest features", f"The largest weights in {report.name}.{side}", table)


def _drift(report: Report) -> str:
    points = summary.largest_drifts(report.drift)
    rows = [[f"{p['row']:,}", number(p["before"]), number(p["after"])] for p in points]
    rows.insert(0, ["row", "error before", "error after"])
    if clock := report._clock:
        times = clock.at([point["row"] for point in points])
        spell = "{:%Y-%m-%d %H:%M}" if clock.has_dates else "{:,.6g}"
        spelled = [clock.column, *map(spell.format, times.tolist())]
        rows = [[time, *row] for time, row in zip(spelled, rows, strict=True)]
    remark = f"Where ADWIN found the error of {report.name} to rise"
    if len(points) < len(report.drift):
        remark += f": the largest of {len(report.drift):,} rises"
    return _section("Drift", f"{remark}.", _table(rows, 0))


def _panels(board: Leaderboard) -> Iterator[str]:
    best = board.best
    if best.importance:
        yield _importance(best)
    if best.strongest_values:
        yield _strongest_values(best)
    for chart in charts.of_run(list(board.values()), board.ranked_by):
        yield _section(chart.title, chart.remark, charts.svg(chart))
    if best.features:
        yield _features(best)
    if best.drift:
        yield _drift(best)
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


def _paragraphs(kind: str, texts: Iterable[str]) -> str:
    return "".join(f'<p class="{kind}">{_text(text)}</p>' for text in texts)


def render(shown: Report | Leaderboard) -> str:
    """The page for one model or for several."""
    board = Leaderboard([shown]) if isinstance(shown, Report) else shown
    best = board.best
    kind, how = (
        ("Evaluation", "by a fixed model")
        if best._core.frozen
        else ("Replay", "before it was learned")
    )
    title = kind + (f" of {best.label}" if best.label is not None else "")
    facts = [("Model", summary.call(best.learner, best.params)), *summary.about(best)]
    notes = [text for heading, text in facts if heading == "Notes"]
    facts = [fact for fact in facts if fact[0] != "Notes"]
    verdict = [text for _, text in summary.verdict(board)] if len(board) > 1 else []
    body = f"""<p>{counted(best.rows, "row")}, each predicted {how}.</p>
{_paragraphs("verdict", [f"Best: {verdict[0]}", *verdict[1:]] if verdict else [])}
{_paragraphs("note", [f"Note: {note}" for note in notes])}
{_table(summary.leaderboard_rows(list(board.values())))}
<div class="grid">{"".join(_panels(board))}</div>
{_section("Inferred and skipped", "", _table([("", ""), *facts], 2))}"""
    return document(title, body)


def document(title: str, body: str) -> str:
    """A whole page around `body`, which is HTML."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(title)}</title><style>{_STYLE}</style></head>
<body><div class="onepass"><h1>{_text(title)}</h1>
{body}
</div></body></html>
"""
