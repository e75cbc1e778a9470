"""The bandits of a run, named as on the command line or given as objects."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .._core import BanditCore
from ..inputs.actions import Rule
from ..inputs.model_files import is_bandit, model_in, resumable_in
from . import candidates, rules
from .candidates import Candidate

DEFAULT = "squarecb"
PRESETS: dict[str, dict[str, Any]] = {
    **{name: {"explore": name} for name in ("squarecb", "epsilon", "linucb", "thompson")},
    "greedy": {"explore": "epsilon", "epsilon": 0},
    "uniform": {"explore": "epsilon", "epsilon": 1},
}
_OWN_KEYS = ("explore", "epsilon", "gamma", "alpha", "max_weight", "random_state")


@dataclass(frozen=True)
class BanditCandidate:
    """A bandit, before the run's own options for its encoder are known."""

    name: str
    # Those that were given for it, without the encoder's.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Only its `encoder` and `chosen` are used.
    reading: Candidate = field(default_factory=lambda: Candidate({}))
    seed: int = 0
    # One that has learned before, or a policy.
    started: BanditCore | None = None
    # What chooses in its place. The bandit then only predicts rewards, for the robust estimate.
    rule: Rule | None = None

    def core(self, shared: Mapping[str, Any]) -> BanditCore:
        """The bandit, with the `shared` encoder settings of the whole run."""
        if self.started is None:
            encoder = self.reading.settings(shared)
            return BanditCore(json.dumps({**self.settings, "encoder": encoder}), self.seed)
        own = json.loads(self.started.settings)["encoder"]
        # The order of a date's parts is a matter for the log, too.
        for key in (key for key in shared if key != "day_first" and shared[key] != own[key]):
            raise ValueError(
                f"the bandit has learned with {key}={own[key]!r}, "
                f"which cannot be changed to {shared[key]!r}"
            )
        return self.started


def is_one(model: Any) -> bool:
    """Whether `model` is a bandit, a policy, a rule, or the name of an explorer."""
    if rules.is_one(model):
        return True
    return model.lower() in PRESETS if isinstance(model, str) else hasattr(model, "_current")


def is_saved(path: Any) -> bool:
    """Whether `path` names the file of a bandit or policy."""
    return isinstance(path, str | os.PathLike) and os.path.isfile(path) and is_bandit(path)


def _learner(candidate: Candidate) -> dict[str, Any]:
    """Rewards are quantities, unless the learner only has classes."""
    task = "regression" if "regression" in candidate.tasks else candidate.tasks[0]
    return {"learner": candidate.specs[task]}


def _of_rule(model: str | Rule) -> BanditCandidate:
    name, rule = rules.of_model(model)
    return BanditCandidate(name, PRESETS["uniform"], rule=rule)


def named(name: str, params: Mapping[str, Any] | None = None) -> BanditCandidate:
    """An explorer over its usual learner or that in `params`, or SquareCB over a named learner.

    A column of choices and a saved bandit are fixed policies, which take no parameters.
    """
    if rules.is_one(name):
        return _of_rule(name)
    if name.lower() not in PRESETS and is_saved(name):
        (policy,) = fixed(name).values()
        return replace(policy, name=name)
    params = dict(params or {})
    settings = dict(PRESETS.get(name.lower(), {}))
    learner = params.pop("learner", None) if settings else name
    # Many learners have an `alpha` too, and SquareCB has none.
    own = [key for key in _OWN_KEYS if key in params and (settings or key != "alpha")]
    settings |= {key: params.pop(key) for key in own}
    encoder = {key: params.pop(key) for key in candidates._ENCODER_KEYS if key in params}
    if learner is not None:
        inner = {key.removeprefix("learner."): value for key, value in params.items()}
        settings |= _learner(candidates.named(str(learner), inner))
    elif params:
        raise ValueError(
            f"a bandit has no parameter {next(iter(params))!r}; choose from "
            f"{', '.join(_OWN_KEYS)}, or set the learner's as in "
            "--set learner=ftrl --set learner.alpha=0.5"
        )
    return BanditCandidate(name, settings, Candidate({}, encoder, chosen=True))


def of_core(core: BanditCore) -> BanditCandidate:
    """A bandit that goes on learning, or a policy. The run leaves `core` as it is."""
    return BanditCandidate(json.loads(core.settings)["explore"], started=core)


def of_model(model: Any) -> BanditCandidate:
    """What a user gave as a model. A learner is taken as that of a default bandit."""
    if model is None or isinstance(model, str | os.PathLike):
        return named(os.fspath(model or DEFAULT))
    if rules.is_one(model):
        return _of_rule(model)
    if isinstance(model, type) or not is_one(model):
        candidate = candidates.of_model(model)
        if candidate.started is not None:
            raise ValueError("this pipeline has learned labels, and cannot go on as a bandit")
        settings = _learner(candidate)
        return BanditCandidate(settings["learner"]["name"], settings, candidate, candidate.seed)
    if model._core is not None and (model._core.frozen or model._core.rows_learned):
        return of_core(model._current())
    settings = json.loads(model._settings())
    reading = Candidate({}, settings.pop("encoder"))
    return BanditCandidate(str(model.explore), settings, reading, model._seed())


def of_models(models: Mapping[str, Any] | Sequence[Any]) -> dict[str, BanditCandidate]:
    """What a user gave to compare."""
    return candidates.by_name(models, of_model, lambda _, candidate: candidate.name)


def fixed(model: Any) -> dict[str, BanditCandidate]:
    """The policy of a bandit, of a saved one, the uniform one, or a rule."""
    if is_saved(model):
        core = model_in(model)
    elif rules.is_one(model):
        return of_models([model])
    elif isinstance(model, str) and model.lower() == "uniform":
        return {model: of_core(named(model).core({}).freeze())}
    elif hasattr(model, "_current"):
        core = model._current()
    else:
        # A bare word is less likely a file than a guess at how to name a policy.
        if isinstance(model, os.PathLike) or (isinstance(model, str) and not model.isidentifier()):
            os.stat(model)
        raise ValueError(
            "logged actions are for judging a Bandit that has learned, its frozen policy, the file "
            "of one, 'uniform', a function of (context, actions), or 'column:NAME' for a column "
            "that holds a policy's choices"
        )
    candidate = of_core(core if core.frozen else core.freeze())
    return {candidate.name: candidate}


def resumed(path: Any, given: Mapping[str, BanditCandidate]) -> dict[str, BanditCandidate]:
    """The saved bandit, with the parameters of the one that was given, if any."""
    core = resumable_in(path, bandit=True)
    if core.frozen or len(given) > 1 or any(own.rule for own in given.values()):
        raise ValueError(
            "--resume goes on with one saved bandit; name no policy and no other model"
        )
    for candidate in given.values():
        core.retune(json.dumps(json.loads(core.settings) | dict(candidate.settings)))
        of_core(core).core(candidate.reading.encoder if candidate.reading.chosen else {})
    candidate = of_core(core)
    return {candidate.name: candidate}
