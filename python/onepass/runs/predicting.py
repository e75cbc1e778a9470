"""Scoring a log with a model that learns nothing."""

from __future__ import annotations

import json
import os
from typing import Any, Unpack

from .. import _core
from .._core import Core
from ..inputs import sources
from . import arguments
from .arguments import Path, ReadingOptions


def predict(
    model: Any, source: Any, predictions: Path, /, **options: Unpack[ReadingOptions]
) -> dict[str, Any]:
    """Write a model's prediction for each row of a log, in order, as ``onepass predict`` does.

    Parameters
    ----------
    model
        A `Pipeline` that has learned, its frozen scorer, or the path of a saved one.
    source
        The log, as for `replay`.
    predictions
        A CSV or Parquet file, or ``"-"`` for standard output.
    **options
        How the log is read, `id` columns to copy, and an `executor` to score its shards.

    Returns
    -------
    dict
        `rows` that were scored, `skipped` bad rows, the first of those as `skipped_rows`, and
        `notes`.
    """
    for key in options.keys() - ReadingOptions.__annotations__.keys():
        raise TypeError(f"predict has no option {key!r}")
    request, inputs = arguments.normalize(options), sources.resolve(source)
    saved = [sources.Input("path", model)] if isinstance(model, str | os.PathLike) else []
    arguments.check_outputs([*inputs, *saved], {"predictions": predictions})
    core = Core.load(model) if saved else _scorer(model)
    known = json.loads(core.encoder_columns) if core.encoder else []
    log = arguments.log(inputs, request, [column["name"] for column in known])
    controls = arguments.controls({**options, "predictions": predictions})
    ids, progress = request.get("ids", []), options.get("progress")
    if options.get("executor") is None:
        counts = json.loads(_core.predict_log(core, log, ids, json.dumps(controls), progress))
    else:
        from . import distributed

        counts = distributed.predict(options["executor"], core, log, ids, controls, progress)
    return arguments.pick(counts, ("rows", "skipped", "skipped_rows", "notes"))


def _scorer(model: Any) -> Core:
    if not hasattr(model, "_fitted"):
        raise TypeError(
            "model must be a onepass Pipeline, its frozen scorer or the path of a saved one; "
            f"got {type(model).__module__}.{type(model).__name__}"
        )
    core: Core = model._fitted()
    return core if core.frozen else core.freeze()
