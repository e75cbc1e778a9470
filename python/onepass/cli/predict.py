"""`onepass predict`"""

from __future__ import annotations

import json
from typing import Any

import click

from .. import _core, _request, _sources, _summary
from .shared import columns, progress_bar, reading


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
def predict(model: str, logs: tuple[str, ...], **options: Any) -> None:
    """Write a saved MODEL's prediction for each row of a log, in order. Nothing is learned.

    With two classes, the prediction is the probability of the positive one.
    """
    request, inputs = _request.normalize(options), _sources.resolve(list(logs))
    read = [*inputs, _sources.Input("path", model)]
    _request.check_outputs(read, {"predictions": options["predictions"]})
    core, controls = _core.Core.load(model), json.dumps(_request.controls(options))
    known = json.loads(core.encoder_columns) if core.encoder else []
    log = _request.log(inputs, request, [column["name"] for column in known])
    with progress_bar(options["predictions"] == "-") as progress:
        counts = json.loads(
            _core.predict_log(core, log, request.get("ids", []), controls, progress)
        )
    for line in _summary.facts(_summary.skipped(counts["skipped"], counts["skipped_rows"])):
        click.echo(line, err=True)
