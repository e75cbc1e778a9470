"""Opening model files."""

from __future__ import annotations

from os import PathLike
from typing import Any

import onepass

from .._core import BanditCore, Core
from ..estimator import specs
from ..estimator.record_scoring import FrozenPipeline
from ..estimator.scoring import Frozen
from ..inputs.model_files import file_kind, model_in
from .policy import Policy


def load(path: str | PathLike[str]) -> Any:
    """Open a file written by `save`. A damaged file raises `ValueError`; none can run code."""
    _, is_live = file_kind(path)
    return onepass.Live.load(path) if is_live else wrap(model_in(path))


def wrap(core: Core | BanditCore) -> Any:
    """The public object around `core`. A frozen one needs no scikit-learn."""
    if isinstance(core, BanditCore):
        if core.frozen:
            return Policy(core)
        from . import bandit

        return bandit.wrap(core)
    if core.frozen:
        return FrozenPipeline(core) if core.encoder else Frozen(core)
    if core.encoder:
        from .pipeline import Pipeline

        return Pipeline._around(core)
    return specs.around(core)
