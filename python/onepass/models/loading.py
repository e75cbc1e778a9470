"""Opening model files."""

from __future__ import annotations

from os import PathLike
from typing import Any

import onepass

from .._core import BanditCore, Core, LiveCore
from ..estimator import specs
from ..estimator.record_scoring import FrozenPipeline
from ..estimator.scoring import Frozen
from .policy import Policy


def load(path: str | PathLike[str]) -> Any:
    """Open a file written by `save`. A damaged file raises `ValueError`; none can run code."""
    is_bandit, is_live = file_kind(path)
    if is_live:
        return onepass.Live.load(path)
    return wrap((BanditCore if is_bandit else Core).load(path))


def file_kind(path: str | PathLike[str]) -> tuple[bool, bool]:
    """Whether a file holds a bandit, and whether it was saved by a `Live`."""
    with open(path, "rb") as file:
        signature = file.read(len(BanditCore.SIGNATURE))
    is_live = signature in (LiveCore.MODEL_SIGNATURE, LiveCore.BANDIT_SIGNATURE)
    return signature in (BanditCore.SIGNATURE, LiveCore.BANDIT_SIGNATURE), is_live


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
