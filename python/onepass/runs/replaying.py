"""Progressive validation over a log: predict each row, then learn from it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any, Unpack

from .. import _core
from .._core import Checkpoint, Core, Outputs
from ..inputs import sources
from ..reports.report import Leaderboard, Report, leaderboard
from . import arguments, files, resuming
from .arguments import Options
from .candidates import DEFAULT_MODEL, MAX_MODELS, Candidate, Models, of_model
from .progress import showing

# An empty name turns these off, where a model would bring them along.
_OPTIONAL_COLUMNS = ("weight", "time", "label_time")


def replay(source: Any, model: Any = None, **options: Unpack[Options]) -> Report:
    """Predict each row of a log, then learn from it, and report how that went.

    Parameters
    ----------
    source
        A file, folder or glob, a list of those, ``"-"``, a data frame or an iterable of dicts.
    model
        A learner, a `Pipeline`, or a name such as ``"ftrl"``; by default AdaGrad. It is not
        changed: what was learned is in the report's `model`.
    label
        The column to predict.
    **options
        The options of ``onepass replay``, such as ``ignore=["id"]``, ``delay="2h"`` or
        ``predictions="out.csv"``. ``progress=True`` shows a bar; a function is called with the
        rows so far and their share instead. `executor`, a Dask client or any
        `concurrent.futures.Executor`, shares out the log's files.
    """
    if model is None:
        return run(source, {}, options).best
    candidate = of_model(model)
    name = model if isinstance(model, str) else candidate.specs[candidate.tasks[0]]["name"]
    return run(source, {name: candidate}, options).best


def compare(source: Any, models: Mapping[str, Any], **options: Unpack[Options]) -> Leaderboard:
    """Replay a log to several named models in one pass, and rank them.

    Each model gets the results that `replay` would give it. The options are those of `replay`;
    `save` saves the best model.
    """
    if not isinstance(models, Mapping) or not 0 < len(models) <= MAX_MODELS:
        raise ValueError(f"models must be a dict of 1 to {MAX_MODELS} models by name")
    candidates = {str(name): of_model(model) for name, model in models.items()}
    return run(source, candidates, options, exact=True)


def run(
    source: Any,
    candidates: Mapping[str, Candidate],
    options: Mapping[str, Any],
    exact: bool = False,
) -> Leaderboard:
    """What `replay`, `compare` and the command share. Without candidates, the default one runs.

    On an executor, a single model learns from shards at once unless the results must be `exact`.
    """
    request = arguments.normalize(options)
    if candidates:
        models = {name: [model.specs, model.encoder] for name, model in candidates.items()}
        request["models"] = json.loads(json.dumps(models))
    if options.get("report") is not None:
        from ..reports import page  # now, so that a missing matplotlib wastes no run
    checkpoint = resuming.checkpoint_path(options.get("resume"), options.get("checkpoint"))
    with closing(Outputs(checkpoint)) as outputs:
        options = {**options, "checkpoint": checkpoint}
        earlier = resuming.load(options.get("resume"), checkpoint)
        inputs = _checked_inputs(source, options, earlier)
        try:
            with showing(options.get("progress")) as progress:
                options["progress"] = progress
                board = _drive(inputs, candidates, request, options, earlier, outputs, exact)
                if progress:
                    progress(board.best.rows, 1.0)
        except BaseException as stopped:
            if not isinstance(stopped, Exception) and checkpoint and os.path.exists(checkpoint):
                stopped.add_note(f"go on with --resume {os.fsdecode(checkpoint)}")
            raise
        if options.get("save") is not None:
            outputs.add_model(options["save"], board.best._core)
        if options.get("report") is not None:
            outputs.add_bytes(options["report"], page.render(board).encode())
        outputs.commit()
    return board


def _checked_inputs(
    source: Any, options: Mapping[str, Any], earlier: Checkpoint | Core | None
) -> list[sources.Input]:
    """The inputs of a run whose outputs can all be written."""
    inputs = sources.resolve(source)
    checkpoint = options["checkpoint"]
    if isinstance(earlier, Checkpoint):
        inputs = files.without_checkpoint(inputs, checkpoint)
    written = arguments.pick(options, ("predictions", "report")) | files.checkpoint_files(
        checkpoint
    )
    files.check_outputs(inputs, {**written, "model": options.get("save")})
    if isinstance(earlier, Core):
        files.check_outputs([sources.Input("path", options["resume"])], written)
    if checkpoint is not None and not isinstance(earlier, Checkpoint):
        files.check_new_checkpoint(checkpoint, source)
    return inputs


def _drive(
    inputs: list[sources.Input],
    candidates: Mapping[str, Candidate],
    request: Mapping[str, Any],
    options: Mapping[str, Any],
    earlier: Checkpoint | Core | None,
    outputs: Outputs,
    exact: bool,
) -> Leaderboard:
    started = time.perf_counter()
    executor = options.get("executor")
    progress = options["progress"]
    controls = arguments.controls(options)
    if isinstance(earlier, Checkpoint):
        if executor is not None:
            raise ValueError("a checkpoint cannot be resumed on workers; a saved model can")
        log = arguments.log(inputs, resuming.same_request(request, earlier))
        cores, results, _ = earlier.resume(log, json.dumps(controls), progress, outputs)
        return leaderboard(cores, results, time.perf_counter() - started)

    if earlier is not None:
        candidates = resuming.saved_candidate(earlier, candidates)
    candidates = candidates or {DEFAULT_MODEL: of_model(None)}
    inherited = resuming.inherited(candidates.values(), request)
    request = {**inherited, **request}
    driver, models = settle(candidates, request)
    driver["inherited"] = list(inherited)
    controls["request"] = json.dumps({"encoding": "utf-8", **request})
    log = arguments.log(inputs, request)
    if executor is not None:
        from . import distributed

        sharded = len(candidates) == 1 and not exact
        return distributed.replay(executor, log, driver, models, controls, progress, sharded)
    cores, results, _ = _core.replay(
        log, json.dumps(driver), json.dumps(controls), models, progress, outputs
    )
    return leaderboard(cores, results, time.perf_counter() - started)


def settle(
    candidates: Mapping[str, Candidate], request: Mapping[str, Any]
) -> tuple[dict[str, Any], Models]:
    """The driver's options, and the models as it takes them."""
    driver = arguments.pick(request, arguments.DRIVER_KEYS)
    driver |= {key: None for key in _OPTIONAL_COLUMNS if driver.get(key) == ""}
    tasks = set.intersection(*(set(candidate.tasks) for candidate in candidates.values()))
    if not tasks:
        kinds = [f"{name} ({' or '.join(model.tasks)})" for name, model in candidates.items()]
        raise ValueError(f"the models have no task in common: {', '.join(kinds)}")
    if len(tasks) == 1:
        driver.setdefault("task", tasks.pop())
    encoder = arguments.pick(request, arguments.ENCODER_KEYS)
    settings = [candidate.settings(encoder) for candidate in candidates.values()]
    if by_all := set.intersection(*(set(own.get("ignore", ())) for own in settings)):
        driver["ignored"] = sorted(by_all)
    if len(orders := {own.get("day_first") for own in settings} - {None}) == 1:
        driver["day_first"] = orders.pop()

    def choose(task: str) -> list[tuple[str, Core]]:
        return [(name, candidate.core(task, encoder)) for name, candidate in candidates.items()]

    return driver, ([candidate.started for candidate in candidates.values()], choose)
