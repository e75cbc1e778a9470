"""Results as lines, tables and a chart, with the machine that they came from."""

from __future__ import annotations

import contextlib
import datetime
import importlib.metadata
import json
import os
import platform
import re
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import onepass as op

from .measure import Result
from .model import GRID, INTERFACES


def environment() -> Result:
    """The hardware, and the version of each package that the benchmarks use."""
    cpu = platform.processor()
    with contextlib.suppress(OSError, KeyError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        facts = dict(re.split(r"\s*:\s*", line, maxsplit=1) for line in lines if ":" in line)
        cpu = f"{facts['model name']} (family {facts['cpu family']})"
    versions = {"onepass": op.__version__, "python": platform.python_version()}
    requirements = (Path(__file__).parents[1] / "requirements.txt").read_text()
    for name in re.findall(r"^[\w-]+", requirements, re.MULTILINE):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return {
        "date": datetime.date.today().isoformat(),
        "cpu": cpu,
        "cores": os.cpu_count(),
        "simd": op.simd_level(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": versions,
    }


def _time(contender: Result) -> str:
    value, unit = contender["ns_per_row"], "ns"
    for larger in ("µs", "ms", "s"):
        if value >= 999.5:
            value, unit = value / 1000, larger
    spread = f" ±{contender['spread']:.0%}" if len(contender["seconds"]) > 1 else ""
    return f"{value:.3g} {unit}{spread}"


def _ratio(value: float) -> str:
    return f"{value:.1f}x" if value < 100 else f"{value:,.0f}x"


def _quality(race: Result) -> str:
    both = race["ours"]["quality"], race["peers"][race["fastest"]]["quality"]
    values = " / ".join("–" if value is None else f"{value:.4g}" for value in both)
    return f"{race['quality']} {values}" if race["quality"] else ""


def _race_cells(result: Result) -> list[str]:
    ours, missing = result["ours"], [f"{name} missing" for name in result["missing"]]
    if "fastest" not in result:
        return [result["name"], _time(ours), ", ".join(missing), "", "", "", "", ""]
    best = result["peers"][result["fastest"]]
    others = [f"{n} {_ratio(c['ratio'])}" for n, c in result["peers"].items() if c is not best]
    return [
        result["name"],
        _time(ours),
        result["fastest"],
        _time(best),
        _ratio(result["ratio"]),
        f"{result['target']:g}x" + " **missed**" * _missed(result),
        _quality(result),
        ", ".join(others + missing),
    ]


def _figure_cells(result: Result) -> list[list[str]]:
    rows = []
    for figure in result["figures"]:
        limits = (("≥", figure["at_least"]), ("≤", figure["at_most"]))
        bound = ", ".join(f"{sign} {limit:.4g}" for sign, limit in limits if limit is not None)
        value = f"{figure['value']:.4g} {figure['unit']}".strip()
        rows.append(
            [result["name"], figure["name"], value, bound + " **missed**" * (not figure["met"])]
        )
    return rows


def lines(result: Result) -> str:
    """One result, for a terminal."""
    if "ours" in result:
        rows = [_race_cells(result)]
    elif "figures" in result:
        rows = _figure_cells(result)
    else:
        rows = [[result["name"], result.get("skipped") or f"failed: {result['failed']}"]]
    return "\n".join("  ".join(filter(None, row)) for row in rows)


def _table(header: str, rows: list[list[str]]) -> list[str]:
    cells = [header.split(", "), ["---"] * len(header.split(", ")), *rows]
    return ["\n".join(f"| {' | '.join(row)} |" for row in cells)] if rows else []


def _only_in_grid(race: Result) -> bool:
    return race["name"].startswith("learners/")


def _missed(race: Result) -> bool:
    return "ratio" in race and race["ratio"] < race["target"]


def _grid_cell(race: Result | None) -> str:
    if race is None:
        return ""
    mark = "**" * _missed(race)
    return f"{mark}{_ratio(race['ratio'])}{mark} {race['fastest']}"


def _grid(races: list[Result]) -> list[str]:
    """A row per learner and a column per interface, with the quality of the replay."""
    by_name = {race["name"]: race for race in races if "ratio" in race}
    found = {cell: by_name[name] for cell, name in GRID.items() if name in by_name}
    rows = []
    for learner in dict.fromkeys(learner for learner, _ in found):
        cells = [_grid_cell(found.get((learner, interface))) for interface in INTERFACES]
        judged = found.get((learner, "replay")) or found.get((learner, "batch"))
        rows.append([learner, *cells, _quality(judged) if judged else ""])
    header = ", ".join(["learner", *INTERFACES, "quality (ours / its)"]).replace("_", " ")
    legend = (
        "Times faster than the fastest peer; a miss is in bold. "
        "The quality is that of the replay. results.json has every time and quality."
    )
    return ["### Every learner", legend, *_table(header, rows)] if rows else []


def markdown(machine: Result, results: list[Result]) -> str:
    """The machine, the misses, the grid of learners, each family's races, and other figures."""
    versions = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    parts = [
        f"Measured on {machine['date']}: {machine['cpu']}, {machine['cores']} cores, "
        f"{machine['simd']}, {machine['system']}. Versions: {versions}."
    ]
    races = [result for result in results if "ours" in result]
    header = (
        "case, onepass, fastest peer, its time, ratio, target, quality (ours / its), other peers"
    )
    if misses := sorted(filter(_missed, races), key=lambda race: race["ratio"]):
        parts += ["### Under target", *_table(header, [_race_cells(race) for race in misses])]
    parts += _grid(races)
    # Without a peer there is no ratio for the grid to show.
    races = [race for race in races if "ratio" not in race or not _only_in_grid(race)]
    for family in dict.fromkeys(result["name"].split("/")[0] for result in races):
        rows = [_race_cells(result) for result in races if result["name"].split("/")[0] == family]
        parts += [f"### {family}", *_table(header, rows)]
    figures = [row for result in results if "figures" in result for row in _figure_cells(result)]
    if figures:
        parts += ["### Other figures", *_table("case, figure, value, bound", figures)]
    not_run = [lines(r) for r in results if "ours" not in r and "figures" not in r]
    if not_run:
        parts += ["### Not run", "\n".join(f"- {line}" for line in not_run)]
    return "\n\n".join(parts) + "\n"


def _plain_ticks(axis: Any, form: str, steps: tuple[float, ...]) -> None:
    """Ordinary numbers on a logarithmic axis, at these `steps` of each decade."""
    from matplotlib.ticker import LogLocator, NullLocator

    axis.set(major_locator=LogLocator(subs=steps), minor_locator=NullLocator())
    axis.set_major_formatter(form)


def _spread_labels(axes: Any) -> None:
    """Move each label to the side of its point where it covers least of the rest."""
    axes.figure.draw_without_rendering()
    taken = [point.get_window_extent().padded(2) for point in axes.lines]
    frame = axes.get_window_extent()
    across = (("center", 0), ("left", 6), ("right", -6))
    upward = (("bottom", 6), ("top", -6), ("center", 0))

    def place(label: Any, side: Any) -> tuple[bool, int]:
        (ha, x), (va, y) = side
        label.set(ha=ha, va=va, position=(x, y))
        box = label.get_window_extent()
        return not frame.x0 < box.x0 < box.x1 < frame.x1, box.count_overlaps(taken)

    for label in axes.texts:
        place(label, min(product(across, upward), key=partial(place, label)))
        taken.append(label.get_window_extent())


def chart(races: list[Result], path: Path) -> None:
    """A bar per case: how many times faster onepass is than the fastest peer."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8.5, 1 + 0.27 * len(races)), layout="constrained")
    axes = figure.subplots()
    colours = ["#d9822b" if _missed(race) else "#2a6fb0" for race in races]
    ratios = [race["ratio"] for race in races]
    # From 1x, so that a race that is lost points left.
    axes.barh([r["name"] for r in races], [r - 1 for r in ratios], left=1, color=colours)
    for row, race in enumerate(races):
        text, end = f"{_ratio(race['ratio'])} {race['fastest']}", (max(1, race["ratio"]), row)
        axes.annotate(text, end, (4, 0), textcoords="offset points", va="center")
    axes.set(xscale="log", xlim=(min(1, 0.8 * min(ratios)), 5 * max(1, *ratios)))
    axes.set(ylim=(len(races) - 0.4, -0.6), xlabel="times faster than the fastest peer")
    _plain_ticks(axes.xaxis, "{x:g}x", (1, 2, 5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def quality_chart(figures: list[Result], path: Path) -> None:
    """A point per contender: its loss against its CPU time."""
    from matplotlib.figure import Figure

    values = {figure["name"]: figure["value"] for figure in figures}
    figure = Figure(figsize=(8.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name in (name.removesuffix(": loss") for name in values if name.endswith(": loss")):
        point = values[f"{name}: CPU"], values[f"{name}: loss"]
        colour = "#2a6fb0" if name.startswith("onepass") else "#555b66"
        axes.plot(*point, "o", color=colour, fillstyle="none" if "live" in name else "full")
        axes.annotate(name, point, (0, 6), textcoords="offset points", color=colour, fontsize=9)
    axes.set(xscale="log", xlabel="µs of CPU a row")
    axes.set(yscale="log", ylabel="loss over a retrained LightGBM's")
    axes.margins(0.22, 0.1)
    _plain_ticks(axes.xaxis, "{x:g}", (1, 2, 5))
    _plain_ticks(axes.yaxis, "{x:g}", (1, 1.2, 1.5, 2, 3, 4, 6, 8))
    _spread_labels(axes)
    axes.axhline(1, color="#c9ced6", linewidth=1, zorder=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def write(folder: Path, machine: Result, results: list[Result]) -> None:
    """results.json, results.md, chart.png, headline.png for the main cases, and quality.png."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(
        json.dumps({"machine": machine, "results": results}, indent=1)
    )
    (folder / "results.md").write_text(markdown(machine, results), encoding="utf-8")
    if races := [result for result in results if "ratio" in result and not _only_in_grid(result)]:
        chart(races, folder / "chart.png")
    if headline := [race for race in races if race["headline"]]:
        chart(headline, folder / "headline.png")
    for result in results:
        if result["name"].endswith("/arena") and "figures" in result:
            quality_chart(result["figures"], folder / "quality.png")
