"""Joining models that learned from different rows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar, cast

from .._core import Core
from ..estimator import specs
from .loading import wrap
from .pipeline import Encoder

Model = TypeVar("Model")


def merge(models: Iterable[Model], *, start: Model | None = None) -> Model:
    """One new model from several with the same settings, each fed different rows.

    The result is exact for RLS, naive Bayes and the encoder's statistics. Gradient learners are
    averaged, and bagging merges member by member. Other learners raise `ValueError`.

    Parameters
    ----------
    models : iterable of learners, pipelines or encoders
        They are left unchanged. Where order matters, as with forgetting, give the oldest first.
    start : learner or pipeline, optional
        The model that all were copied from, so that what it had learned counts once.
    """
    models = list(models)
    cores = [_core_of(model) for model in models]
    if not cores:
        raise ValueError("merge needs at least one model")
    common = None if start is None else _core_of(start)
    # A model made on the command line names only the parameters that were set, so blanks with
    # every default filled in are what is compared.
    described = dict.fromkeys(core.spec for core in (*cores, common or cores[0]))
    first, *others = (Core(specs.dumps(specs.loads(spec)), 0) for spec in described)
    first.merged(others, None)
    if len({isinstance(model, Encoder) for model in models}) > 1:
        raise ValueError("an Encoder can only be merged with other encoders")
    core = cores[0].merged(cores[1:], common)
    merged: Any = wrap(core)
    if isinstance(models[0], Encoder):
        merged = merged.encoder
        merged._core = core
    return cast(Model, merged)


def _core_of(model: Any) -> Core:
    if isinstance(model, Encoder):
        return model._fitted()
    if not hasattr(model, "_new_core"):
        raise ValueError(
            "merge takes onepass learners or pipelines, and no frozen scorers or bandits; "
            f"got {type(model).__module__}.{type(model).__name__}"
        )
    core: Core = model._learning() if model._core else model._new_core()
    return core
