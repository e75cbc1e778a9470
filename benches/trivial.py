"""Measures of quality, each with what the best single answer for all rows gets."""

from __future__ import annotations

from typing import Any

import numpy as np

from .harness import Quality

AUC = Quality("AUC", trivial=0.5, higher_is_better=True)
# One centre explains nothing, and so do zero components.
VARIANCE_EXPLAINED = Quality("variance explained", trivial=0, higher_is_better=True)


def _shares(y: Any) -> Any:
    return np.unique(y, return_counts=True)[1] / len(y)


def accuracy(y: Any, name: str = "accuracy") -> Quality:
    """Against the majority class."""
    return Quality(name, float(_shares(y).max()), higher_is_better=True)


def log_loss(y: Any, name: str = "log loss") -> Quality:
    """Against the base rates."""
    shares = _shares(y)
    return Quality(name, float(-shares @ np.log(shares)), higher_is_better=False)


def rmse(y: Any, name: str = "RMSE") -> Quality:
    """Against the mean."""
    return Quality(name, float(np.std(y)), higher_is_better=False)


def reward(rewards: Any, name: str) -> Quality:
    """Against a uniform policy, given the rewards of all actions or of uniformly drawn ones."""
    return Quality(name, float(np.mean(rewards)), higher_is_better=True)
