"""Scoring a log with a model that learns nothing."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any, Unpack

from .. import _core
from .._core import Core
from ..inputs import sources
from ..inputs.model_files import is_bandit, model_in
from ..reports.summary import listed
from . import arguments, files, in_memory
from .arguments import Path, ReadingOptions
from .progress import showing
from .spelling import for_python, python_errors

_UNUSABLE = {"nothing": "absent or empty", "unreadable": "unreadable"}


def predict(
    model: Any, source: Any, predictions: Path | None = None, /, **options: Unpack[ReadingOptions]
) -> dict[str, Any]:
    """Write a model's prediction for each row of a log, in order, as ``onepass predict`` does.

    Parameters
    ----------
    model
        A `Pipeline` that has learned, its frozen scorer, or the path of a saved one.
    source
        The log, as for `replay`.
    predictions
        A CSV or Parquet file, or ``"-"`` for standard output. Without one, they are returned.
    **options
        How the log is read, `id` columns to copy, `progress`, and an `executor` for its shards.

    Returns
    -------
    dict
        `rows` that were scored, `skipped` bad rows and the first of those as `skipped_rows`; the
        `positive` class, if the predictions are of one of two; `notes`; and, if no file was named,
        the `predictions` as a pandas frame.

    Warns
    -----
    UserWarning
        If no row has a usable value for a column that the model learned from. The `notes` say
        so too, and `unusable_columns` lists them all.
    """
    for key in options.keys() - ReadingOptions.__annotations__.keys():
        raise TypeError(f"predict has no option {key!r}")
    in_frame = predictions is None
    with python_errors(), in_memory.destination(in_frame or predictions, source) as (path, read):
        found = run(model, source, path, options)
        found |= {"predictions": read()} if in_frame else {}
    found |= {key: list(map(for_python, found[key])) for key in ("notes", "skipped_rows")}
    if found["unusable_columns"]:
        warnings.warn("; ".join(found["notes"]), stacklevel=2)
    return found


def run(model: Any, source: Any, predictions: Path, options: Mapping[str, Any]) -> dict[str, Any]:
    """What `predict` and the command share."""
    request = arguments.normalize(options)
    inputs = sources.resolve(source)
    files.check_outputs(inputs, {"predictions": predictions})
    core = scorer(model, {"predictions": predictions})
    known = json.loads(core.encoder_columns) if core.encoder else []
    log = arguments.log(inputs, request, [column["name"] for column in known])
    controls = arguments.controls({**options, "predictions": predictions})
    ids = request.get("ids", [])
    with showing(options.get("progress")) as progress:
        if options.get("executor") is None:
            summary = json.loads(_core.predict_log(core, log, ids, json.dumps(controls), progress))
        else:
            from . import distributed

            summary = distributed.predict(options["executor"], core, log, ids, controls, progress)
        found = _described(summary)
        if progress:
            progress(found["rows"], 1.0)
    return found


def _described(summary: Mapping[str, Any]) -> dict[str, Any]:
    unusable = summary["unusable"] if summary["counts"]["rows"] else {}
    notes = []
    for held, cause in _UNUSABLE.items():
        if names := [name or "(unnamed)" for name in unusable if unusable[name] == held]:
            notes.append(f"learned columns that are {cause} in every row: {listed(names)}")
    return {
        **arguments.pick(summary["counts"], ("rows", "skipped", "skipped_rows")),
        "positive": summary["positive"],
        "unusable_columns": list(unusable),
        "notes": notes + summary["notes"],
    }


def _core_of(model: Any) -> Core:
    if not hasattr(model, "_fitted"):
        raise TypeError(
            "model must be a onepass Pipeline, its frozen scorer or the path of a saved one; "
            f"got {type(model).__module__}.{type(model).__name__}"
        )
    core: Core = model._fitted()
    return core


def scorer(model: Any, outputs: Mapping[str, Any]) -> Core:
    """The frozen form of a model, or of a saved one that none of the `outputs` may replace."""
    if isinstance(model, str | os.PathLike):
        paths = {key: path for key, path in outputs.items() if not isinstance(path, bool)}
        files.check_outputs([sources.Input("path", model)], paths)
        if is_bandit(model):
            raise ValueError(
                f"{os.fsdecode(model)} is a bandit, which predicts no label; evaluate it on logged "
                "actions, or load it and call choose"
            )
        core: Core = model_in(model)
    else:
        core = _core_of(model)
    if core.waiting and not core.rows_learned:
        raise ValueError(
            "the model has learned nothing yet, because its log was shorter than its delay; "
            "resume it on a later log, or replay without the delay"
        )
    return core if core.frozen else core.freeze()
