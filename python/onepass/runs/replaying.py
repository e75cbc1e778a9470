"""Progressive validation over a log: predict each row, then learn from it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from .. import _core
from .._core import Checkpoint, Core
from ..inputs import sources
from ..reports.report import Leaderboard, Report, leaderboard
from . import arguments
from .arguments import Options, Path
from .candidates import DEFAULT_MODEL, MAX_MODELS, Candidate, of_core, of_model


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
        ``predictions="out.csv"``. `progress` is called with the rows so far and their share.
        `executor`, a Dask client or any `concurrent.futures.Executor`, shares out the log's files.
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

    On an executor, a lone model learns from shards at once unless the results must be `exact`.
    """
    options = dict(options)
    request, inputs = arguments.normalize(options), sources.resolve(source)
    if candidates:
        models = {name: [model.specs, model.encoder] for name, model in candidates.items()}
        request["models"] = json.loads(json.dumps(models))
    earlier = _earlier(options)
    _check_outputs(inputs, options, earlier)
    if options.get("report") is not None:
        from ..reports import page
    try:
        board = _drive(inputs, candidates, request, options, earlier, exact)
    except BaseException as stopped:
        if not isinstance(stopped, Exception) and os.path.exists(options.get("checkpoint") or ""):
            stopped.add_note(f"go on with --resume {os.fsdecode(options['checkpoint'])}")
        raise
    if options.get("save") is not None:
        board.best._core.save(options["save"])
    if options.get("report") is not None:
        _core.write_file(options["report"], page.render(board).encode())
    return board


def _drive(
    inputs: list[sources.Input],
    candidates: Mapping[str, Candidate],
    request: Mapping[str, Any],
    options: Mapping[str, Any],
    earlier: Checkpoint | Core | None,
    exact: bool,
) -> Leaderboard:
    started, executor = time.perf_counter(), options.get("executor")
    controls, progress = arguments.controls(options), options.get("progress")
    if isinstance(earlier, Checkpoint):
        if executor is not None:
            raise ValueError("a checkpoint cannot be resumed on workers; a saved model can")
        # A run that was saved without an encoding took its bytes as they came.
        saved = {"encoding": "bytes"} | json.loads(earlier.request)
        log = arguments.log(inputs, _same_request(request, saved))
        cores, tally, _ = earlier.resume(log, json.dumps(controls), progress)
        return leaderboard(cores, tally, time.perf_counter() - started)
    if earlier is not None:
        candidates = _going_on(earlier, candidates)
    candidates = candidates or {DEFAULT_MODEL: of_model(None)}
    driver, choose = settle(candidates, request)
    controls["request"] = json.dumps(
        {"encoding": "utf-8", **request, **arguments.pick(driver, ["label"])}
    )
    log = arguments.log(inputs, {**request, **driver})
    if executor is not None:
        from . import distributed

        sharded = len(candidates) == 1 and not exact
        return distributed.replay(executor, log, driver, choose, controls, progress, sharded)
    cores, tally, _ = _core.replay(log, json.dumps(driver), json.dumps(controls), choose, progress)
    return leaderboard(cores, tally, time.perf_counter() - started)


def settle(
    candidates: Mapping[str, Candidate], request: Mapping[str, Any]
) -> tuple[dict[str, Any], Callable[[str], list[tuple[str, Core]]]]:
    """The driver's options, and the function that makes the models once the task is known."""
    driver = arguments.pick(request, arguments.DRIVER_KEYS)
    tasks = set.intersection(*(set(candidate.tasks) for candidate in candidates.values()))
    if not tasks:
        kinds = [f"{name} ({' or '.join(model.tasks)})" for name, model in candidates.items()]
        raise ValueError(f"the models have no task in common: {', '.join(kinds)}")
    if len(tasks) == 1:
        driver.setdefault("task", tasks.pop())
    for candidate in candidates.values():
        if candidate.started is not None and candidate.started.label is not None:
            driver.setdefault("label", candidate.started.label)
    encoder = arguments.pick(request, arguments.ENCODER_KEYS)
    settings = [candidate.settings(encoder) for candidate in candidates.values()]
    if by_all := set.intersection(*(set(own.get("ignore", ())) for own in settings)):
        driver["ignored"] = sorted(by_all)
    if len(orders := {own.get("day_first") for own in settings} - {None}) == 1:
        driver["day_first"] = orders.pop()
    return driver, lambda task: [(name, c.core(task, encoder)) for name, c in candidates.items()]


def _is_checkpoint(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(len(Checkpoint.SIGNATURE)) == Checkpoint.SIGNATURE


def is_model(resume: Path) -> bool:
    """Whether `resume` names a saved model, not a checkpoint."""
    return os.path.exists(resume) and not _is_checkpoint(resume)


def _earlier(options: dict[str, Any]) -> Checkpoint | Core | None:
    """What `resume` names. A checkpoint is where later checkpoints go, too."""
    resume, checkpoint = options.get("resume"), options.get("checkpoint")
    if resume is None:
        return None
    same = checkpoint is not None and arguments.identity(checkpoint) == arguments.identity(resume)
    if same and not os.path.exists(resume):
        return None  # so that one command line both starts a run and resumes it
    if not _is_checkpoint(resume):
        return Core.load(resume)
    if checkpoint is not None and not same:
        raise ValueError("a resumed run goes on saving to its own checkpoint; drop --checkpoint")
    options["checkpoint"] = resume
    return Checkpoint.load(resume)


def _check_outputs(
    inputs: list[sources.Input], options: Mapping[str, Any], earlier: object
) -> None:
    outputs = {key: options.get(key) for key in ("predictions", "report", "checkpoint")}
    checkpoint, save = outputs["checkpoint"], options.get("save")
    if checkpoint is not None:
        outputs["checkpoint's predictions"] = f"{os.fsdecode(checkpoint)}.predictions"
    arguments.check_outputs(inputs, {**outputs, "model": save})
    if isinstance(earlier, Core):
        arguments.check_outputs([sources.Input("path", options["resume"])], outputs)
    if checkpoint is None or isinstance(earlier, Checkpoint) or not os.path.exists(checkpoint):
        return
    name = os.fsdecode(checkpoint)
    if os.path.getsize(checkpoint) and not _is_checkpoint(checkpoint):
        raise ValueError(f"{name} exists and is not a checkpoint; choose another file")
    if os.path.getsize(checkpoint) and not Checkpoint.load(checkpoint).finished:
        raise ValueError(f"{name} holds an unfinished run; go on with --resume, or delete it")


def _same_request(given: Mapping[str, Any], saved: dict[str, Any]) -> dict[str, Any]:
    """Options that are left out are those of the checkpoint; the others must match it."""
    for key, value in given.items():
        if saved.get(key) != value:
            was = "other models" if key == "models" else f"{key}={saved.get(key)!r}, not {value!r}"
            raise ValueError(f"the run of the checkpoint had {was}; a resumed run cannot change")
    return saved


def _going_on(saved: Core, given: Mapping[str, Candidate]) -> dict[str, Candidate]:
    """The saved model, with the parameters of the one that was given, if any."""
    spec = json.loads(saved.spec)
    for candidate in given.values():
        asked = candidate.specs.get(saved.task)
        if len(given) > 1 or not isinstance(asked, dict) or asked["name"] != spec["name"]:
            raise ValueError(f"the saved model is one {spec['name']}; name no other with --resume")
        saved.retune(json.dumps({**spec, "params": spec["params"] | asked["params"]}))
        of_core(saved).core(saved.task, candidate.encoder)
    return {next(iter(given), spec["name"]): of_core(saved)}
