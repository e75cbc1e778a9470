"""Replaying logged decisions to bandits, or a log of classes as if it were one."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from typing import Any

from .. import _core
from .._core import Outputs
from ..inputs import actions, sources
from ..reports.policies import PolicyBoard, check_ranking, of_run
from . import arguments, bandits, files, in_memory, resuming, rules
from .bandits import BanditCandidate
from .progress import showing
from .spelling import for_python, python_errors

_ROLES = ("action", "propensity", "actions")
_FORMATS = ("vw_cb", "vw_adf", "dsjson")
_TAKEN = {
    *_ROLES,
    *arguments.SOURCE_KEYS,
    *arguments.ENCODER_KEYS,
    *("label", "weight", "warmup", "rank_by", "id", "predictions", "report", "save", "resume"),
    *("relearn", "on_error", "threads", "progress"),
} - {"history"}


def is_asked(source: Any, models: Iterable[Any], options: Mapping[str, Any]) -> bool:
    """Whether a run is one of bandits, as its models, its options or its first file shows."""
    given = [model for model in models if model is not None]
    if any(map(bandits.is_one, given)) or bandits.is_saved(options.get("resume")):
        return True
    if any(options.get(key) is not None for key in _ROLES) or options.get("format") in _FORMATS:
        return True
    if options.get("label") is not None or not _are_paths(source):
        return False
    # A fault is left for the run itself to report.
    with suppress(OSError, TypeError, ValueError):
        first = sources.resolve(source)[:1]
        is_file = first[0].kind == "path" and files.identity(first[0].value) is not None
        request = arguments.normalize(arguments.pick(options, arguments.SOURCE_KEYS))
        return is_file and _core.has_decisions(arguments.log(first, request))
    return False


def _are_paths(source: Any) -> bool:
    each = source if isinstance(source, list | tuple) else [source]
    return bool(each) and all(isinstance(p, str) or hasattr(p, "__fspath__") for p in each)


def from_python(
    source: Any, candidates: Mapping[str, BanditCandidate], options: Mapping[str, Any]
) -> PolicyBoard:
    """A run that speaks of Python's options, and that can keep its predictions in memory."""
    with python_errors(), in_memory.destination(options.get("predictions"), source) as (path, read):
        board = run(source, candidates, {**options, "predictions": path}, for_python)
        predictions = read()
    for report in board.reports:
        report.predictions = predictions
    return board


def _request(options: Mapping[str, Any]) -> dict[str, Any]:
    check_ranking(options.get("rank_by"))
    request = arguments.normalize({**options, "rank_by": None})
    for key, value in options.items():
        if key not in _TAKEN and value is not None and value not in ((), [], False):
            flag = "scheduler" if key == "executor" else key.replace("_", "-")
            raise ValueError(f"--{flag} does not apply to a bandit; leave it out")
    if "seconds" in request.get("warmup", ()):
        raise ValueError("the warm-up of a bandit is a number of rows")
    return request | {k: str(options[k]) for k in _ROLES[:2] if options.get(k) is not None}


def _table(given: Any, column: str | None) -> list[sources.Input]:
    """The inputs that hold the table of actions. Bare values go in `column`."""
    if not _are_paths([given]) and not hasattr(given, "columns"):
        given = list(actions.listed(given))
        if column is None and any(isinstance(a, str) or actions.is_bare(a) for a in given):
            raise ValueError("name the column that has these actions with --action or --label")
        given = [{column: a} if isinstance(a, str) or actions.is_bare(a) else a for a in given]
    return sources.resolve(given)


def run(
    source: Any,
    candidates: Mapping[str, BanditCandidate],
    options: Mapping[str, Any],
    respell: Callable[[str], str] = str,
) -> PolicyBoard:
    """What `replay`, `compare`, `evaluate` and their commands share."""
    request = _request(options)
    if options.get("report") is not None:
        from ..reports import policy_page  # now, so that a missing matplotlib wastes no run
    if (earlier := resuming.earlier_file(options)) is not None:
        candidates = bandits.resumed(earlier, candidates)
    candidates = candidates or {bandits.DEFAULT: bandits.named(bandits.DEFAULT)}
    encoder = arguments.pick(request, arguments.ENCODER_KEYS)
    if options.get("save") is not None and all(own.rule for own in candidates.values()):
        raise ValueError("a policy of your own is no bandit to save; leave out --save")
    cores = [
        (name, own.core(encoder), None if own.rule is None else rules.Asker(own.rule))
        for name, own in candidates.items()
    ]

    known = json.loads(cores[0][1].log_columns) | arguments.pick(request, ("label", *_ROLES))
    inputs, table = sources.resolve(source), []
    if options.get("actions") is not None:
        table = _table(options["actions"], known["action"] or known["label"])
    written = arguments.pick(options, ("predictions", "report"))
    files.check_outputs(inputs + table, {**written, "model": options.get("save")})
    if options.get("resume") is not None:
        files.check_outputs([sources.Input("path", options["resume"])], written)
    expected = list(filter(None, known.values()))
    driver = arguments.pick(request, ("label", "action", "propensity", "weight", "ids", "relearn"))
    driver["warmup"] = request.get("warmup", {}).get("rows", 0)

    started = time.perf_counter()
    with closing(Outputs(None)) as outputs:
        with showing(options.get("progress")) as progress:
            learned, results = _core.replay_policies(
                arguments.log(inputs, request, expected),
                arguments.log(table, {}, expected) if options.get("actions") is not None else None,
                json.dumps(driver),
                json.dumps(arguments.controls(options)),
                cores,
                progress,
                outputs,
            )
            found = json.loads(results)
            if progress:
                progress(found["counts"]["rows"], 1.0)
        found["notes"] = list(map(respell, found["notes"]))
        seconds = time.perf_counter() - started
        reports = [
            of_run(core, found, place, seconds, candidate.rule)
            for place, (core, candidate) in enumerate(
                zip(learned, candidates.values(), strict=True)
            )
        ]
        board = PolicyBoard(reports, options.get("rank_by"))
        if options.get("save") is not None:
            best = next(report for report in board.reports if report._rule is None)
            outputs.add_bandit(options["save"], best._core)
        if options.get("report") is not None:
            outputs.add_bytes(options["report"], policy_page.render(board).encode())
        outputs.commit()
    return board
