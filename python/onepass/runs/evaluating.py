"""Judging a model that learns nothing."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Unpack

from ..inputs import sources
from ..reports.report import Report
from . import arguments, bandits, files, policies, predicting, replaying
from .arguments import EvaluationOptions
from .bandits import BanditCandidate
from .candidates import Candidate


def evaluate(model: Any, source: Any, **options: Unpack[EvaluationOptions]) -> Report:
    """Score a labelled log with a fixed model, as `predict` does, and report how that went.

    Parameters
    ----------
    model
        A `Pipeline` that has learned, its frozen scorer, or the path of a saved one. For logged
        actions, a `Bandit`, its policy, the path of one, ``"uniform"``, a function of
        ``(context, actions)``, or ``"column:NAME"`` for a column of a policy's choices.
    source
        The log, as for `replay`.
    label : str or int
        The column to judge by; by default the one that the model learned from.
    weight : str
        A column of row weights. Those that the model learned with are not assumed.
    exposure : str
        The column of exposures; by default the one that the model learned with.
    negative_rate : float
        The share of the negatives that this log kept. The model's own correction always applies.
    **options
        As for `replay`: `task`, `positive`, `segment`, `group`, `window`, `predictions`, `id`,
        `report`, `action`, `propensity`, `actions`, `on_error`, `threads`, `progress`, `executor`,
        and how the log is read.
    """
    for key in options.keys() - EvaluationOptions.__annotations__.keys():
        choices = ", ".join(EvaluationOptions.__annotations__)
        raise TypeError(f"evaluate has no option {key!r}; choose from {choices}")
    if policy := fixed_policy(model, options):
        return policies.from_python(source, policy, options).best
    return replaying.from_python(source, fixed_candidate(model, options), options).best


def fixed_candidate(model: Any, options: Mapping[str, Any]) -> dict[str, Candidate]:
    """A frozen copy of `model` for a run to use up, by the name of its learner."""
    core = predicting.scorer(model, arguments.pick(options, ("predictions", "report")))
    if core.encoder is None:
        raise ValueError("this model has learned from arrays, so it has no encoder for a log")
    spec = json.loads(core.spec)
    candidate = Candidate({core.task: spec}, json.loads(core.encoder), started=core.copy())
    return {spec["name"]: candidate}


def fixed_policy(model: Any, options: Mapping[str, Any]) -> dict[str, BanditCandidate]:
    """The policy of `model` by its name, or nothing if this is no run of bandits."""
    is_file = isinstance(model, str | os.PathLike) and os.path.exists(model)
    if bandits.is_saved(model):
        written = arguments.pick(options, ("predictions", "report"))
        paths = {key: path for key, path in written.items() if not isinstance(path, bool)}
        files.check_outputs([sources.Input("path", model)], paths)
    elif not policies.is_asked(None, [] if is_file else [model], options):
        return {}
    return bandits.fixed(model)
