"""Telling apart the kinds of file that hold a model."""

from __future__ import annotations

from os import PathLike
from typing import Any

from .._core import BanditCore, Core, LiveCore


def file_kind(path: str | PathLike[str]) -> tuple[bool, bool]:
    """Whether a file holds a bandit, and whether it was saved by a `Live`."""
    with open(path, "rb") as file:
        signature = file.read(len(BanditCore.SIGNATURE))
    is_live = signature in (LiveCore.MODEL_SIGNATURE, LiveCore.BANDIT_SIGNATURE)
    return signature in (BanditCore.SIGNATURE, LiveCore.BANDIT_SIGNATURE), is_live


def is_bandit(path: str | PathLike[str]) -> bool:
    """Whether an existing file holds a bandit or a policy."""
    return file_kind(path)[0]


def model_in(path: str | PathLike[str]) -> Any:
    """The core of the model or bandit in a file, without what a `Live` keeps around it."""
    holds_bandit, is_live = file_kind(path)
    if is_live:
        return LiveCore.load(path, holds_bandit).model(False)
    return (BanditCore if holds_bandit else Core).load(path)


def resumable_in(path: str | PathLike[str], *, bandit: bool) -> Any:
    """The model or `bandit` to go on learning; not a `Live`, whose waiting events would be lost."""
    if file_kind(path)[1]:
        raise ValueError(f"{path} holds a Live with its settings; open it with onepass.load")
    return (BanditCore if bandit else Core).load(path)
