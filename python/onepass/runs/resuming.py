"""Going on from a checkpoint or a saved model: what they bring, and what may change."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from .._core import Checkpoint, Core
from ..inputs.model_files import resumable_in
from .arguments import Path, pick
from .candidates import Candidate, of_core
from .files import identity, is_checkpoint

_DELAYS = ("delay", "delay_seconds")


def is_model(resume: Path) -> bool:
    """Whether `resume` names a saved model, not a checkpoint."""
    return os.path.exists(resume) and not is_checkpoint(resume)


def checkpoint_path(resume: Path | None, checkpoint: Path | None) -> Path | None:
    """Where the run saves its checkpoints. One that resumes a checkpoint goes on with that."""
    if resume is None or not os.path.exists(resume) or not is_checkpoint(resume):
        return checkpoint
    if checkpoint is not None and identity(checkpoint) != identity(resume):
        raise ValueError("a resumed run goes on saving to its own checkpoint; drop --checkpoint")
    return resume


def earlier_file(options: Mapping[str, Any]) -> Path | None:
    """What the run goes on from. One command both starts and resumes a file that it writes."""
    resume: Path | None = options.get("resume")
    if resume is None or os.path.exists(resume):
        return resume
    written = filter(None, pick(options, ("checkpoint", "save")).values())
    return None if identity(resume) in map(identity, written) else resume


def load(resume: Path | None) -> Checkpoint | Core | None:
    """What `resume` names."""
    if resume is None:
        return None
    if is_checkpoint(resume):
        return Checkpoint.load(resume)
    core: Core = resumable_in(resume, bandit=False)
    return core


def same_request(given: Mapping[str, Any], checkpoint: Checkpoint) -> dict[str, Any]:
    """Options that are left out are those of the checkpoint; the others must match it."""
    # A run that was saved without an encoding took its bytes as they came.
    saved: dict[str, Any] = {"encoding": "bytes"} | json.loads(checkpoint.request)
    own = _for_task(saved, checkpoint.task)
    for key, value in _for_task(given, checkpoint.task).items():
        if own.get(key) != value:
            was = "other models" if key == "models" else f"{key}={own.get(key)!r}, not {value!r}"
            raise ValueError(f"the run of the checkpoint had {was}; a resumed run cannot change")
    return saved


def _for_task(request: Mapping[str, Any], task: str) -> Mapping[str, Any]:
    """The `request` with only the learner that each of its models has for `task`."""
    if "models" not in request:
        return request
    models = request["models"].items()
    return {**request, "models": {name: (specs.get(task), own) for name, (specs, own) in models}}


def saved_candidate(saved: Core, given: Mapping[str, Candidate]) -> dict[str, Candidate]:
    """The saved model, with the parameters of the one that was given, if any."""
    spec = json.loads(saved.spec)
    for candidate in given.values():
        asked = candidate.specs.get(saved.task)
        if len(given) > 1 or not isinstance(asked, dict) or asked["name"] != spec["name"]:
            raise ValueError(f"the saved model is one {spec['name']}; name no other with --resume")
        saved.retune(json.dumps({**spec, "params": spec["params"] | asked["params"]}))
        of_core(saved).core(saved.task, candidate.encoder)
    return {next(iter(given), spec["name"]): of_core(saved)}


def inherited(candidates: Iterable[Candidate], request: Mapping[str, Any]) -> dict[str, Any]:
    """The options that models bring from their last log, where the `request` leaves them out."""
    cores = [candidate.started for candidate in candidates if candidate.started is not None]
    saved = [_lasting(core, request.get("label", core.label)) for core in cores]
    brought = [own for options in saved if (own := _left_open(options, request))]
    for other in brought:
        if other != brought[0]:
            raise ValueError(
                f"the models have learned with different options, {brought[0]} and {other}; "
                "give those that this run is to have"
            )
    labels = [{"label": core.label} for core in cores if core.label is not None]
    options = next(iter(labels), {}) | next(iter(brought), {})
    return {key: value for key, value in options.items() if key not in request}


def _lasting(core: Core, label: str | None) -> dict[str, Any]:
    """A fixed model may be judged on another kind of log, but its label means the same."""
    options: dict[str, Any] = json.loads(core.log_options)
    if label != core.label:
        options |= {"occurrences": None, "in_order": None}
    return pick(options, ("exposure", "occurrences")) if core.frozen else options


def _left_open(saved: Mapping[str, Any], request: Mapping[str, Any]) -> dict[str, Any]:
    replaced = set(request)
    if replaced.intersection(_DELAYS):
        replaced.update(_DELAYS)
    if "time" in request and bool(request["time"]) != bool(saved.get("time")):
        # A delay in rows is none in time, nor the other way round.
        replaced.update(_DELAYS, ["label_time"])
    if request.get("label_time", saved.get("label_time")) != saved.get("label_time"):
        replaced.add("in_order")
    return {key: value for key, value in saved.items() if value is not None and key not in replaced}
