"""`onepass predict`"""

from __future__ import annotations

from typing import Any

import click

from ..reports import summary
from ..runs import predicting
from .shared import STANDARD_OUTPUT, columns, progress_bar, reading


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
    with progress_bar(predictions in STANDARD_OUTPUT) as progress:
        counts = predicting.predict(model, list(logs), predictions, progress=progress, **options)
    facts = summary.skipped(counts["skipped"], counts["skipped_rows"])
    for line in summary.facts([*facts, *(("Notes", note) for note in counts["notes"])]):
        click.echo(line, err=True)
