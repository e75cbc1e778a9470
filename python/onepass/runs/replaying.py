"""Progressive validation over a log: predict each row, then learn from it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import Any, Unpack

from .. import _core
from .._core import Checkpoint, Core, Outputs
from ..inputs import history, sources
from ..reports import ranking
from ..reports.board import Leaderboard, leaderboard
from ..reports.report import Report
from . import arguments, bandits, files, in_memory, policies, resuming
from .arguments import Options
from .candidates import Candidate, Models, defaults, of_models
from .progress import showing
from .spelling import for_python, python_errors

# An empty name turns these off, where a model would bring them along.
_OPTIONAL_COLUMNS = ("weight", "exposure", "time", "label_time")
_WITHOUT_TREES = (
    "boosted trees cannot be merged, so on an executor the model has only its linear member and "
    "its factorisation machine"
)


def replay(source: Any, model: Any = None, **options: Unpack[Options]) -> Report:
    """Predict each row of a log, then learn from it, and report how that went.

    Parameters
    ----------
    source
        A file, folder or glob, a list of those, ``"-"``, a data frame, an iterable of dicts, or
        one of pairs of a dict and its label, such as a River data set.
    model
        A learner, a `Pipeline`, or a name such as ``"ftrl"``; by default ``"auto"``. It is not
        changed: what was learned is in the report's `model`.
    label : str or int
        The column to predict. One that is empty but for times, or but for ones, is read as 0 and 1.
    task : "binary", "multiclass", "classification" or "regression"
        By default it is inferred from the labels.
    positive
        The positive one of two classes; by default the event.
    action, propensity : str
        For a `Bandit`, the columns of the action that was taken and of its probability. `label`
        is then the reward, and the result is a `PolicyReport`. Without them, a bandit's actions
        are the classes of `label`.
    actions : path, frame or list
        All the actions, by default those seen. A table has a column named like `action`.
    weight : str
        A column of row weights, for both model and metrics.
    exposure : str
        A column of how long each row was at risk. Model, predictions and metrics are then of the
        label per unit of that, and the default model is AdaGrad with the Poisson loss.
    interval : float
        Keep prediction intervals that hold this share of a quantity's values, such as 0.9.
    delay : int, str or timedelta
        How late labels arrive: a number of rows, or with `time` a span such as ``"2h"``.
    time, label_time : str
        The columns that say when each row happened, and when its label arrived. A label without
        a time takes the `delay`; if those are the negatives, the others wait for their turn.
    update_every : int, str or timedelta
        Predict with a frozen copy that is renewed after so many rows, or with `time` after each
        span such as ``"1d"``.
    warmup : int, str or timedelta
        The rows or the span at the start of the log that the metrics leave out.
    negative_rate : float
        The share of the negative rows that the log kept. Model and metrics correct for it.
    segment : str
        A column for each of whose values there are metrics too.
    group : str
        A column that names the request or query of each row; in libsvm's format by default `qid`.
        A group is predicted whole before it is learned, and the metrics add `ndcg`, `mrr` and
        `group_auc`. Its rows must be together.
    window : int, default 10,000
        The rows that `recent` covers.
    rank_by : str
        The metric by which `compare` ranks; by default ``"log_loss"`` or ``"rmse"``.
    ignore, categorical, numbers, times, text : list of str
        Columns to leave out, or to read as categories, numbers, timestamps or words.
    interactions : list
        Columns to cross, as ``"site:app"`` or ``("site", "app")``.
    history : list
        `Count`, `Since`, `Lag` and `Mean` features, whose spans follow `time`, or else count rows.
    bits, numeric, ngrams
        As for `Encoder`.
    predictions : path or True
        A CSV or Parquet file for each row's prediction. True keeps them in the report instead.
    id : list of str
        Columns to copy beside the predictions.
    save, report : path
        Files for the model, and for an HTML page with charts.
    checkpoint : path
        Where the run is saved now and then, and on Ctrl-C.
    checkpoint_every : str or timedelta, default "5m"
        The time between checkpoints.
    resume : path
        A checkpoint or a saved model to go on from. It need not exist yet if the run saves to it.
    relearn : bool
        Whether to read files that the model has already learned, or its last log again.
    format, encoding, header, separator, quotes, decimal, day_first, skip_lines
        How the log is written, where that is not inferred or is misjudged.
    on_error : "fail" or "skip", default "fail"
        Whether a bad row ends the run, or is counted and passed over.
    threads : int
        The most threads; by default one per core.
    progress : bool or function
        Whether to show a bar; by default a long run in a notebook does. A function is called
        instead, with the rows so far and their share of the log.
    executor
        A Dask client or any `concurrent.futures.Executor`, which shares out the log's files.
    """
    if policies.is_asked(source, [model], options):
        given = {} if model is None else bandits.of_models([model])
        return policies.from_python(source, given, options).best
    return from_python(source, {} if model is None else of_models([model]), options).best


def compare(
    source: Any, models: Mapping[str, Any] | Sequence[Any], **options: Unpack[Options]
) -> Leaderboard:
    """Replay a log to several models in one pass, and rank them.

    `models` is a list, such as ``["adagrad", "ftrl"]``, or a dict of models by name. Each gets
    the results that `replay` would give it. The options are those of `replay`: `rank_by` names
    the metric, and `save` saves the best model.
    """
    each = models.values() if isinstance(models, Mapping) else models
    if isinstance(each, Collection) and policies.is_asked(source, each, options):
        return policies.from_python(source, bandits.of_models(models), options)
    return from_python(source, of_models(models), options, exact=True)


def from_python(
    source: Any,
    candidates: Mapping[str, Candidate],
    options: Mapping[str, Any],
    exact: bool = False,
) -> Leaderboard:
    """A run that speaks of Python's options, and that can keep its predictions in memory."""
    with python_errors(), in_memory.destination(options.get("predictions"), source) as (path, read):
        board = run(source, candidates, {**options, "predictions": path}, exact, for_python)
        predictions = read()
    for report in board.values():
        report.predictions = predictions
    return board


def run(
    source: Any,
    candidates: Mapping[str, Candidate],
    options: Mapping[str, Any],
    exact: bool = False,
    respell: Callable[[str], str] = str,
) -> Leaderboard:
    """What `replay`, `compare` and the command share. Without candidates, the default one runs.

    On an executor, a single model learns from shards at once unless the results must be `exact`.
    `respell` puts the flags that notes name into the caller's words.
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
        earlier = resuming.load(resuming.earlier_file(options))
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
        board = _ranked(board, options.get("rank_by"))
        for report in board.values():
            report.notes = list(map(respell, report.notes))
            report.skipped_rows = list(map(respell, report.skipped_rows))
        if options.get("save") is not None:
            outputs.add_model(options["save"], board.best._core)
        if options.get("report") is not None:
            outputs.add_bytes(options["report"], page.render(board).encode())
        outputs.commit()
    return board


def _ranked(board: Leaderboard, rank_by: str | None) -> Leaderboard:
    """A metric that only the whole log shows to be missing is noted, lest the run be lost."""
    board = Leaderboard(list(board.values()), rank_by)
    if rank_by not in (None, board.ranked_by):
        board.best.notes.append(f"no model has {rank_by} on this log, so it could not rank them")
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
    candidates = candidates or defaults(request)
    sharded = executor is not None and len(candidates) == 1 and not exact
    notes = []
    for name, candidate in candidates.items():
        if sharded and (mergeable := candidate.without_trees()):
            candidates, notes = {name: mergeable}, [_WITHOUT_TREES]
    inherited = resuming.inherited(candidates.values(), request)
    request = {**inherited, **request}
    if pairs := sources.pairs_among(inputs):
        request.setdefault("label", pairs[0].label)
        if pairs[0].are_quantities and all("regression" in c.tasks for c in candidates.values()):
            request.setdefault("task", "regression")
    driver, models = settle(candidates, request, options.get("rank_by"))
    driver["inherited"] = list(inherited)
    controls["request"] = json.dumps({"encoding": "utf-8", **request})
    log = arguments.log(inputs, request)
    if executor is not None:
        from . import distributed

        board = distributed.replay(executor, log, driver, models, controls, progress, sharded)
        board.best.notes[:0] = notes
        return board
    cores, results, _ = _core.replay(
        log, json.dumps(driver), json.dumps(controls), models, progress, outputs
    )
    return leaderboard(cores, results, time.perf_counter() - started)


def _share_clock(driver: dict[str, Any], clocks: Sequence[str | None]) -> None:
    """The driver takes the column of times that history has if it needs one, and else not."""
    is_timed = any("seconds" in driver.get(key, ()) for key in ("update_every", "warmup"))
    needs_time = is_timed or "delay_seconds" in driver or driver.get("label_time") is not None
    if needs_time and len(set(clocks)) == 1:
        driver.setdefault("time", clocks[0])
    elif not needs_time and "delay" not in driver and driver.get("time") in clocks:
        driver["time"] = None


def settle(
    candidates: Mapping[str, Candidate], request: Mapping[str, Any], rank_by: str | None = None
) -> tuple[dict[str, Any], Models]:
    """The driver's options, and the models as it takes them."""
    driver = arguments.pick(request, arguments.DRIVER_KEYS)
    driver |= {key: None for key in _OPTIONAL_COLUMNS if driver.get(key) == ""}
    driver["compared"] = len(candidates) > 1
    if any(candidate.started for candidate in candidates.values()):
        driver.setdefault("occurrences", False)
    if any(candidate.is_fixed for candidate in candidates.values()):
        driver["fixed"] = driver["relearn"] = True
    tasks = set.intersection(*(set(candidate.tasks) for candidate in candidates.values()))
    if not tasks:
        kinds = [f"{name} ({' or '.join(model.tasks)})" for name, model in candidates.items()]
        raise ValueError(f"the models have no task in common: {', '.join(kinds)}")
    if driver.get("label") and all(candidate.is_detector for candidate in candidates.values()):
        tasks = {"binary"}
    if "regression" in tasks and (driver.get("exposure") or driver.get("interval")):
        tasks = {"regression"}
    if len(tasks) == 1:
        driver.setdefault("task", tasks.pop())
    encoder = arguments.pick(request, arguments.ENCODER_KEYS)
    if "history" in encoder and driver.get("time") is not None:
        encoder["time"] = driver["time"]
    settings = [candidate.settings(encoder) for candidate in candidates.values()]
    _share_clock(driver, [own.get("time") for own in settings if own.get("history")])
    unread = (set(own.get("ignore", ())) - set(history.columns_read(own)) for own in settings)
    if by_all := set.intersection(*unread):
        driver["ignored"] = sorted(by_all)
    if len(orders := {own.get("day_first") for own in settings} - {None}) == 1:
        driver["day_first"] = orders.pop()

    def choose(task: str) -> list[tuple[str, Core]]:
        if rank_by is not None:
            ranking.check(rank_by, task)
        return [(name, candidate.core(task, encoder)) for name, candidate in candidates.items()]

    return driver, ([candidate.started for candidate in candidates.values()], choose)
