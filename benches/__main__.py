"""The benchmark command: `python -m benches --help`."""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import traceback
from fnmatch import fnmatch
from pathlib import Path

import click

import onepass as op

from . import cases, peers
from .harness import output
from .harness.measure import Result, measure
from .harness.model import CASES, Case, UselessModel


def _run(case: Case, small: bool, rounds: int, budget: float) -> Result:
    if case.simd and case.simd != op.simd_level():
        return _run_at_its_level(case, small, rounds, budget)
    try:
        return measure(case, small, rounds, budget)
    except Exception as cause:
        if not isinstance(cause, UselessModel):
            traceback.print_exc()
        return {"name": case.name, "failed": str(cause)}


def _run_at_its_level(case: Case, small: bool, rounds: int, budget: float) -> Result:
    """The level is fixed when onepass loads, so the case runs in another process."""
    if op.simd_level() != "avx512":
        return {"name": case.name, "skipped": f"this CPU has no level above {case.simd}"}
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--rounds={rounds}", f"--budget={budget}", f"--out={folder}"]
        subprocess.run(
            [sys.executable, "-m", "benches", case.name, *options, *["--quick"] * small],
            env=os.environ | {"ONEPASS_SIMD": case.simd or ""},
            stdout=subprocess.DEVNULL,
            check=False,
        )
        result: Result = json.loads(Path(folder, "results.json").read_text())["results"][0]
    return result


def load_cases() -> None:
    """Register every case and added peer."""
    for package in (cases, peers):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def _matches(name: str, pattern: str) -> bool:
    return fnmatch(name, pattern) or name.startswith(pattern.rstrip("/") + "/")


@click.command()
@click.argument("patterns", nargs=-1)
@click.option("--quick", is_flag=True, help="Less data; without PATTERNS, the main cases only.")
@click.option("--list", "only_list", is_flag=True, help="Name the cases and stop.")
@click.option("--rounds", default=3, show_default=True, help="Timed turns per contender.")
@click.option("--budget", type=float, help="Seconds after which a main case's contender sits out.")
@click.option("--out", type=click.Path(path_type=Path), help="A folder for JSON, table and chart.")
@click.option("--log", type=click.Path(exists=True, path_type=Path), help="A log of your own.")
@click.option("--label", help="Its label column.")
def main(
    patterns: tuple[str, ...],
    quick: bool,
    only_list: bool,
    rounds: int,
    budget: float | None,
    out: Path | None,
    log: Path | None,
    label: str | None,
) -> None:
    """Time onepass beside its peers. PATTERNS are case names, their prefixes, or globs."""
    load_cases()
    if log:
        if not label:
            raise click.UsageError("--log needs --label")
        try:
            importlib.import_module("benches.own_log").register(log, label)
        except ValueError as cause:
            raise click.ClickException(str(cause)) from None
        patterns += ("own",)
    for pattern in patterns:
        if not any(_matches(name, pattern) for name in CASES):
            raise click.UsageError(f"no case matches {pattern!r}; see --list")
    chosen = [
        case
        for name, case in sorted(CASES.items(), key=lambda item: item[0].split("/")[0])
        if (any(_matches(name, p) for p in patterns) if patterns else case.quick or not quick)
    ]
    if only_list:
        click.echo("\n".join(case.name for case in chosen))
        return
    results = []
    for case in chosen:
        results.append(_run(case, quick, rounds, budget or (2 if quick else 10)))
        click.echo(output.lines(results[-1]))
    if out:
        output.write(out, output.environment(), results)
        click.echo(f"Wrote results.json, results.md and the charts to {out}")
    sys.exit(any("failed" in result for result in results))


if __name__ == "__main__":
    main()
