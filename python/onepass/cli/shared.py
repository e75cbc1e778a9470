"""The options that commands share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

STANDARD_OUTPUT = ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


def _split(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def columns(*names: str, help: str, metavar: str = "A,B") -> Callable[[Command], Command]:
    """An option that lists columns, with commas or by being repeated."""
    return click.option(*names, multiple=True, callback=_split, metavar=metavar, help=help)


def _separator(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    text = _SEPARATORS.get(text or "", text)
    if text is not None and len(text) != 1:
        raise click.BadParameter("give one character, 'tab' or 'space'")
    return text


def _with(command: Command, options: Sequence[Callable[[Any], Any]]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def judging(command: Command) -> Command:
    """Add the options that say how predictions are judged, and where the results go."""
    options = [
        click.option(
            "--task",
            type=click.Choice(["binary", "multiclass", "classification", "regression"]),
            metavar="TASK",
            help="binary, multiclass, classification or regression; inferred by default.",
        ),
        click.option(
            "--positive", metavar="LABEL", help="The positive class; by default the event."
        ),
        click.option("--weight", metavar="COLUMN", help="Each row's weight."),
        click.option(
            "--exposure", metavar="COLUMN", help="How long each row was at risk of its count."
        ),
        click.option(
            "--negative-rate",
            type=float,
            metavar="SHARE",
            help="The share of the negative rows that the log kept.",
        ),
        click.option(
            "--segment", metavar="COLUMN", help="Give metrics for each value of this column."
        ),
        click.option(
            "--group", metavar="COLUMN", help="Rank the rows of each request; qid in libsvm."
        ),
        click.option(
            "--window",
            type=click.IntRange(1),
            metavar="N",
            help="Rows in recent metrics; 10,000 by default.",
        ),
        click.option("--action", metavar="COLUMN", help="For a bandit, the action that was taken."),
        click.option("--propensity", metavar="COLUMN", help="The probability that the action had."),
        click.option(
            "--actions", metavar="FILE", help="A table of actions; by default those seen."
        ),
        click.option(
            "--predictions",
            metavar="FILE",
            help="Write predictions as CSV or Parquet; - is standard output.",
        ),
        columns("--id", help="Columns to copy beside the predictions."),
        click.option("--report", metavar="FILE.html", help="Write a page with charts."),
        click.option("--importance", is_flag=True, help="Also print the columns that matter."),
        click.option("--json", "as_json", is_flag=True, help="Print the report as JSON."),
    ]
    return _with(command, options)


def reading(command: Command) -> Command:
    """Add the options that say how a log is read."""
    formats = ["csv", "tsv", "jsonl", "parquet", "libsvm", "libffm", "vw"]
    formats += ["vw_cb", "vw_adf", "dsjson"]
    options = [
        click.option(
            "--format", type=click.Choice(formats), help="The format, if it is misjudged."
        ),
        click.option(
            "--encoding",
            metavar="NAME",
            help="The encoding of text files, such as cp1252; by default UTF-8.",
        ),
        click.option(
            "--header/--no-header",
            default=None,
            help="Whether the first row names the columns. Otherwise they are 0, 1, ...",
        ),
        click.option(
            "--separator", metavar="CHAR", callback=_separator, help="What separates cells."
        ),
        click.option("--quotes/--no-quotes", default=None, help="Whether quotes enclose cells."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
        click.option(
            "--day-first/--month-first",
            default=None,
            help="How to read 01/04/2016, if no date in the file shows it.",
        ),
        click.option(
            "--skip-lines",
            type=click.IntRange(0),
            metavar="N",
            help="Lines to pass over at the start of each file.",
        ),
        click.option(
            "--on-error",
            type=click.Choice(["fail", "skip"]),
            help="Stop at a bad row (the default), or count it and go on.",
        ),
        click.option(
            "--threads",
            type=click.IntRange(1),
            metavar="N",
            help="The most threads; by default one per core.",
        ),
        click.option(
            "--scheduler",
            "executor",
            metavar="ADDRESS",
            help="Run on the workers of this Dask scheduler.",
        ),
    ]
    return _with(command, options)
