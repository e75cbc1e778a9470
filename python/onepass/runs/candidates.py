"""The models of a run, named as on the command line or given as objects, before the task is known.

Nothing here imports scikit-learn, so learners are described by their specs.
"""

from __future__ import annotations

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .._core import Core
from .._registry import LEARNERS

DEFAULT_MODEL = "auto"
MAX_MODELS = 256

_SUFFIXES = {"classification": "Classifier", "regression": "Regressor", "unsupervised": ""}
_ALIASES = {
    "gbdt": "onlinegradientboosting",
    "nb": "mixednb",
    "tree": "hoeffdingtree",
    "forest": "adaptiveforest",
    "anomaly": "halfspacetrees",
    "bagging": "onlinebagging",
    "boosting": "onlineboosting",
    "kmeans": "minibatchkmeans",
    "oneclass": "sgdoneclasssvm",
    "krls": "kernelrls",
    "kernel": "kernelsgd",
    "pca": "incrementalpca",
    "dictionary": "minibatchdictionarylearning",
}
# Where a name does not take its class's defaults. scikit-learn's `nu` flags half of all rows.
_PRESETS = {"oneclass": {"nu": 0.05}}
# Parameters whose value is the name of another learner.
_MEMBERS = ("estimator", "features")
# Parameters of the encoder that can be swept like a learner's.
_ENCODER_KEYS = (
    "bits",
    "numeric",
    "ngrams",
    "width",
    "max_names",
    "names",
    "max_keys",
    "day_first",
)
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None}

# Each model if it has learned before, and the function that makes them all once the task is known.
Models = tuple[list[Core | None], Callable[[str], list[tuple[str, Core]]]]
T = TypeVar("T")


@dataclass(frozen=True)
class Candidate:
    """A model for whichever of its tasks the log turns out to have."""

    # By task: a spec, or the reason that there is none.
    specs: Mapping[str, Any]
    encoder: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    # A pipeline that has learned before, which the run may use up.
    started: Core | None = None
    # Whether `encoder` holds only what was set for this model, and so outranks the run's options.
    chosen: bool = False

    @property
    def tasks(self) -> list[str]:
        """The tasks that it can learn."""
        return [task for task, spec in self.specs.items() if not isinstance(spec, str)]

    @property
    def is_fixed(self) -> bool:
        """Whether it is only evaluated."""
        return self.started is not None and self.started.frozen

    @property
    def is_detector(self) -> bool:
        """Whether it needs no label, and scores how normal each row is."""
        if self.tasks != ["unsupervised"]:
            return False
        return Core(json.dumps(self.specs["unsupervised"]), 0).offers("score")

    def without_trees(self) -> Candidate | None:
        """For an `Auto` that was given by name, the one whose members can all be merged."""
        specs = {task: self.specs[task] for task in self.tasks}
        is_auto = all(spec["name"].startswith("Auto") for spec in specs.values())
        if self.started or not is_auto or any("trees" in spec["params"] for spec in specs.values()):
            return None
        for task, spec in specs.items():
            specs[task] = {**spec, "params": {**spec["params"], "trees": False}}
        return replace(self, specs={**self.specs, **specs})

    def settings(self, shared: Mapping[str, Any]) -> dict[str, Any]:
        """Its encoder's settings under the run's `shared` ones, whose lists add to its own."""
        settings = dict(self.encoder)
        for key, value in shared.items():
            if isinstance(value, list):
                own = settings.get(key, [])
                settings[key] = own + [item for item in value if item not in own]
            elif not (self.chosen and key in settings):
                settings[key] = value
        return settings

    def core(self, task: str, encoder: Mapping[str, Any]) -> Core:
        """The pipeline for `task`, with the `encoder` settings that the whole run was given."""
        if self.started is not None:
            for key, value in encoder.items():
                if not self._agrees(key, value, self.started):
                    raise ValueError(
                        f"the model has learned with {key}={self.encoder.get(key)!r}, "
                        f"which cannot be changed to {value!r}"
                    )
            return self.started
        spec = self.specs.get(task) or self.specs[self.tasks[0]]
        if isinstance(spec, str):
            raise ValueError(spec)
        return Core.pipeline(json.dumps(self.settings(encoder)), json.dumps(spec), self.seed)

    def _agrees(self, key: str, value: Any, started: Core) -> bool:
        """Whether a setting of the encoder leaves what the model has learned as it is."""
        own = self.encoder.get(key)
        if key == "ignore":
            columns = json.loads(started.encoder_columns)
            return all(each["kind"] == "ignored" for each in columns if each["name"] in value)
        if key in ("categorical", "numbers", "times", "text"):
            return set(value) <= set(own or ())
        return bool(own == value)


def _stem(name: str) -> str:
    return re.sub("(Classifier|Regressor)$", "", name).lower()


def model_names() -> list[str]:
    """The short name of each kind of learner."""
    short = {stem: alias for alias, stem in _ALIASES.items()}
    return sorted({short.get(_stem(name), _stem(name)) for name in LEARNERS})


def _class_name(name: str, task: str) -> str:
    plain = re.sub("[-_]", "", name).lower()
    plain = _ALIASES.get(plain, plain)
    found = [kind for kind in LEARNERS if plain in (kind.lower(), _stem(kind))]
    if not found:
        raise ValueError(f"there is no model {name!r}; choose from {', '.join(model_names())}")
    return next((kind for kind in found if kind.endswith(_SUFFIXES[task])), found[0])


def _spec(name: str, params: Mapping[str, Any], task: str) -> dict[str, Any]:
    own: dict[str, Any] = dict(_PRESETS.get(name.lower(), {}))
    for key, value in params.items():
        member, _, inner = key.partition(".")
        if inner and not (member in _MEMBERS and member in params):
            raise ValueError(
                f"{key} is not a parameter; a member's is set as in "
                "--set estimator=tree --set estimator.max_depth=8"
            )
        if key in _MEMBERS:
            start = f"{key}."
            nested = {k.removeprefix(start): v for k, v in params.items() if k.startswith(start)}
            own[key] = _spec(str(value), nested, task)
        elif not inner:
            own[key] = value
    return {"name": _class_name(name, task), "params": own}


def named(name: str, params: Mapping[str, Any] | None = None) -> Candidate:
    """The learner that a short name stands for, with parameters for it or for its encoder."""
    encoder = {key: value for key, value in (params or {}).items() if key in _ENCODER_KEYS}
    params = {key: value for key, value in (params or {}).items() if key not in encoder}
    specs: dict[str, Any] = {}
    for task in _SUFFIXES:
        spec = _spec(name, params, task)
        try:
            specs.setdefault(Core(json.dumps(spec), 0).task, spec)
        except ValueError as error:
            specs.setdefault(task, str(error))
    candidate = Candidate(specs, encoder, chosen=True)
    if not candidate.tasks:
        raise ValueError(specs["classification"])
    return candidate


def defaults(request: Mapping[str, Any]) -> dict[str, Candidate]:
    """The model of a run that names none."""
    if request.get("exposure"):
        return {"adagrad": named("adagrad", {"loss": "poisson"})}
    return {DEFAULT_MODEL: named(DEFAULT_MODEL)}


def of_core(core: Core) -> Candidate:
    """A pipeline that goes on learning. The run uses `core` up."""
    if core.frozen:
        raise ValueError("a frozen scorer cannot learn; give the model that it was made from")
    if core.encoder is None:
        raise ValueError("this model has learned from arrays, so it has no encoder for a log")
    return Candidate({core.task: json.loads(core.spec)}, json.loads(core.encoder), started=core)


def of_model(model: Any) -> Candidate:
    """What a user gave as a model. It is left as it is."""
    if model is None or isinstance(model, str):
        return named(model or DEFAULT_MODEL)
    if isinstance(model, type):
        raise TypeError(f"a model must be an instance, such as {model.__name__}(), not a class")
    if not hasattr(model, "_new_core"):
        raise TypeError(
            "a model must be a onepass learner, a Pipeline or a name such as 'ftrl'; "
            f"got {type(model).__module__}.{type(model).__name__}"
        )
    core = model._core
    if core is not None and core.encoder is not None and core.width is not None:
        return of_core(model._learning().copy())
    core = model._blank()
    encoder = json.loads(core.encoder or "{}")
    return Candidate({core.task: json.loads(core.spec)}, encoder, model._seed())


def _name(model: Any, candidate: Candidate) -> str:
    """What a model is called unless the user names it: as it was given, or by its learner."""
    if model is None or isinstance(model, str):
        return model or DEFAULT_MODEL
    return str(candidate.specs[candidate.tasks[0]]["name"])


def of_models(models: Mapping[str, Any] | Sequence[Any]) -> dict[str, Candidate]:
    """What a user gave to compare."""
    return by_name(models, of_model, _name)


def by_name(
    models: Mapping[str, Any] | Sequence[Any],
    make: Callable[[Any], T],
    name_of: Callable[[Any, T], str],
) -> dict[str, T]:
    """What `make` makes of each model. In a list, a name that comes again gets a number."""
    is_several = isinstance(models, Collection) and not isinstance(models, str)
    if not is_several or not 0 < len(models) <= MAX_MODELS:
        raise ValueError(
            f"models must be a list of 1 to {MAX_MODELS} models, such as ['adagrad', 'ftrl'], "
            "or a dict of them by name"
        )
    if isinstance(models, Mapping):
        return {str(name): make(model) for name, model in models.items()}
    candidates: dict[str, T] = {}
    seen: Counter[str] = Counter()
    for model in models:
        candidate = make(model)
        name = name_of(model, candidate)
        seen[name] += 1
        candidates[name if seen[name] == 1 else f"{name} {seen[name]}"] = candidate
    return candidates


def _value(text: str) -> Any:
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if text.startswith(("[", "(", "{")) and text[0] + text[-1] not in ("[]", "()", "{}"):
        raise ValueError(f"--set: the bracket of {text!r} is not closed; quote the whole option")
    if text.startswith(("[", "(")):
        return [_value(item) for item in _split(text[1:-1])]
    if text.startswith("{"):
        # A shell takes the quotes away from JSON, so they are optional.
        pairs = (item.rpartition(":")[::2] for item in _split(text[1:-1]))
        return {"items": [[_value(part.strip().strip("\"'")) for part in pair] for pair in pairs]}
    for kind in (int, float):
        try:
            return number if math.isfinite(number := kind(text)) else text
        except ValueError:
            continue
    return text


def _split(text: str) -> list[str]:
    """Cut at the commas outside brackets."""
    return [item.strip() for item in re.findall(r"[\[({][^\])}]*[\])}]|[^,\s][^,]*", text)]


def sweep(
    names: Sequence[str], assignments: Iterable[str], make: Callable[[str, dict[str, Any]], T]
) -> dict[str, T]:
    """Each model with each combination of `KEY=A,B` values. `MODEL.KEY` applies to one model."""
    choices: dict[str, list[str]] = {}
    for assignment in assignments:
        key, _, values = (part.strip() for part in assignment.partition("="))
        if not key or not _split(values):
            raise ValueError(f"--set takes KEY=VALUE, as in alpha=0.1; got {assignment!r}")
        choices[key] = list(dict.fromkeys(choices.get(key, []) + _split(values)))
    candidates: dict[str, T] = {}
    for name in names:
        others = tuple(f"{other}." for other in names if other != name)
        own = {
            k.removeprefix(f"{name}."): v for k, v in choices.items() if not k.startswith(others)
        }
        if len(candidates) + math.prod(map(len, own.values())) > MAX_MODELS:
            raise ValueError(f"these options make more than {MAX_MODELS} models")
        for combination in itertools.product(*own.values()):
            chosen = dict(zip(own, combination, strict=True))
            varied = [f"{key}={text}" for key, text in chosen.items() if len(own[key]) > 1]
            params = {key: _value(text) for key, text in chosen.items()}
            candidates[" ".join([name, *varied])] = make(name, params)
    return candidates
