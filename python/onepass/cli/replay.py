"""`onepass replay`"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ..inputs.model_files import resumable_in
from ..reports import summary
from ..reports.board import Leaderboard
from ..runs import bandits, policies, replaying, resuming
from ..runs.bandits import BanditCandidate
from ..runs.candidates import DEFAULT_MODEL, Candidate, model_names, named, sweep
from ..runs.progress import command_bar
from .shared import STANDARD_OUTPUT, columns, judging, reading


@click.command(
    short_help="Predict each row of a log, then learn from it.",
    epilog=f"Models: {', '.join(model_names())}. Bandits: {', '.join(bandits.PRESETS)}.",
)
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--label", metavar="COLUMN", help="The column to predict.")
@columns(
    "--model",
    "models",
    metavar="NAME",
    help="The learner; auto by default. Repeat it to compare several.",
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="A parameter of the learner. Values A,B,C are compared.",
)
@click.option("--rank-by", metavar="METRIC", help="Ranks several; log_loss or rmse by default.")
@columns("--ignore", help="Columns to leave out.")
@columns("--categorical", help="Columns to read as categories.")
@columns("--numbers", help="Columns to read as numbers.")
@columns("--times", help="Columns to read as timestamps.")
@columns("--text", help="Columns to split into words.")
@click.option("--ngrams", type=click.IntRange(1), metavar="N", help="The longest run of words.")
@columns(
    "--interactions", metavar="A:B", help="Columns to cross. A* is every column that starts so."
)
@click.option(
    "--history",
    multiple=True,
    metavar="FEATURE",
    help="What a key has done so far: count, since, lag or mean, as in 'count by=card window=1h'.",
)
@click.option(
    "--numeric", type=click.Choice(["auto", "standardize", "raw"]), help="What becomes of numbers."
)
@click.option(
    "--bits", type=click.IntRange(1), metavar="N", help="Hash into 2^N weights; 20 by default."
)
@click.option(
    "--delay", metavar="AMOUNT", help="How late labels are: rows, or with --time a span such as 2h."
)
@click.option("--time", metavar="COLUMN", help="When each row happened.")
@click.option("--label-time", metavar="COLUMN", help="When each label arrived.")
@click.option(
    "--update-every",
    metavar="AMOUNT",
    help="Predict with a frozen copy, renewed after so many rows, or with --time a span.",
)
@click.option("--warmup", metavar="AMOUNT", help="Rows or a span that the metrics leave out.")
@click.option(
    "--interval", type=float, metavar="SHARE", help="Keep prediction intervals, as with 0.9."
)
@judging
@click.option("--save", metavar="FILE", help="Save the model, or the best of several.")
@click.option("--checkpoint", metavar="FILE", help="Save the run now and then, and on Ctrl-C.")
@click.option(
    "--checkpoint-every", metavar="SPAN", help="The time between checkpoints; 5m by default."
)
@click.option("--resume", metavar="FILE", help="Go on from a checkpoint or a saved model.")
@click.option("--relearn", is_flag=True, help="Read what the saved model has been through, too.")
@reading
def replay(
    logs: tuple[str, ...],
    models: list[str],
    assignments: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Predict each row of a log, then learn from it, and say how good the predictions were.

    A LOG is a file, a folder, a glob, or - for standard input.
    """
    if policies.is_asked(list(logs), models, options):
        if assignments and not models:
            models = [_default_bandit(options["resume"])]
        return run_bandits(logs, sweep(models, assignments, bandits.named), options, as_json)
    if assignments and not models:
        models = [_default_model(options["resume"])]
    return run_and_show(logs, sweep(models, assignments, named), options, as_json)


def run_bandits(
    logs: Sequence[str],
    candidates: Mapping[str, BanditCandidate],
    options: Mapping[str, Any],
    as_json: bool,
) -> None:
    """Run the bandits over the logs, and print their report."""
    options = dict(options)
    if options.pop("importance"):
        raise ValueError("--importance does not apply to a bandit; leave it out")
    piped = options["predictions"] in STANDARD_OUTPUT
    with command_bar(piped) as progress:
        board = policies.run(list(logs), candidates, {**options, "progress": progress})
    click.echo(_as_json(board, False) if as_json else repr(board), err=piped)


def run_and_show(
    logs: Sequence[str],
    candidates: Mapping[str, Candidate],
    options: Mapping[str, Any],
    as_json: bool,
) -> None:
    """Run the models over the logs, and print their report."""
    options = dict(options)
    importance = options.pop("importance")
    piped = options["predictions"] in STANDARD_OUTPUT
    with command_bar(piped) as progress:
        board = replaying.run(list(logs), candidates, {**options, "progress": progress})
    click.echo(_as_json(board, importance) if as_json else _as_text(board, importance), err=piped)


def _as_json(board: Leaderboard, importance: bool) -> str:
    found = (board if len(board) > 1 else board.best).to_dict()
    if importance:
        found |= {key: getattr(board.best, key) for key in ("importance", "strongest_values")}
    return json.dumps(found)


def _as_text(board: Leaderboard, importance: bool) -> str:
    text = summary.of_leaderboard(board) if len(board) > 1 else summary.of_report(board.best)
    return text + (summary.of_importance(board.best) if importance else "")


def _default_model(resume: str | None) -> str:
    """The model that --set means when none is named."""
    if resume is not None and resuming.is_model(resume):
        return str(json.loads(resumable_in(resume, bandit=False).spec)["name"])
    return DEFAULT_MODEL


def _default_bandit(resume: str | None) -> str:
    """The same for a run of bandits."""
    if resume is not None and bandits.is_saved(resume):
        return bandits.of_core(resumable_in(resume, bandit=True)).name
    return bandits.DEFAULT
