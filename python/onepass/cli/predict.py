"""`onepass predict`"""

from __future__ import annotations

from typing import Any

import click

from ..reports import summary
from ..runs import predicting
from ..runs.progress import command_bar
from .shared import STANDARD_OUTPUT, columns, reading


@click.command(short_help="Score a log with a saved model.")
@click.argument("model")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    "--predictions",
    "predictions",
    metavar="FILE",
    default="-",
    help="Write to a CSV or Parquet file instead of standard output.",
)
@columns("--id", help="Columns to copy beside the predictions.")
@reading
def predict(model: str, logs: tuple[str, ...], predictions: str, **options: Any) -> None:
    """Write a saved MODEL's prediction for each row of a log, in order. Nothing is learned.

    With two classes, the prediction is the probability of the positive one.
    """
    with command_bar(predictions in STANDARD_OUTPUT) as progress:
        found = predicting.run(model, list(logs), predictions, {**options, "progress": progress})
    facts = summary.skipped(found["skipped"], found["skipped_rows"])
    if found["positive"] is not None:
        facts.insert(0, ("Task", f"binary, the predictions are for the class {found['positive']}"))
    facts += [("Notes", note) for note in found["notes"]]
    for line in summary.facts(facts):
        click.echo(line, err=True)
