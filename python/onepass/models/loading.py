"""Opening model files."""

from __future__ import annotations

from os import PathLike
from typing import Any

from .._core import BanditCore, Core
from ..estimator import specs
from ..estimator.record_scoring import FrozenPipeline
from ..estimator.scoring import Frozen
from ..inputs.actions import is_bandit


def load(path: str | PathLike[str]) -> Any:
    """Open a file written by `save`. A damaged file raises `ValueError`; none can run code."""
    if is_bandit(path):
        from . import bandit

        return bandit.wrap(BanditCore.load(path))
    return wrap(Core.load(path))


def wrap(core: Core) -> Any:
    """The public object around `core`."""
    if core.frozen:
        return FrozenPipeline(core) if core.encoder else Frozen(core)
    if core.encoder:
        from .pipeline import Pipeline

        return Pipeline._around(core)
    return specs.around(core)
