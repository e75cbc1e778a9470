"""The rows of the grid's races, and how good each task's answers are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from . import trivial
from .harness import Quality, cached

# One row in so many is an outlier.
ODD_EVERY = 50
# Features and clusters change as they are learned, so only the last rows' are judged.
LAST_ROWS = 2000


@dataclass(frozen=True)
class Data:
    """Rows and targets, in memory and as each contender's file."""

    task: str
    values: str
    rows: int
    width: int

    @cached_property
    def X(self) -> Any:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(self.rows, self.width))
        if self.task in ("clusters", "features"):
            X += rng.normal(size=(8, self.width))[rng.integers(8, size=self.rows)]
        if self.task == "outliers":
            # Within [0, 1] for River's trees, and off the origin for a linear one-class SVM.
            X = np.where(self.is_odd[:, None], rng.random(X.shape), 0.7 + 0.05 * X)
        return X.round(4) if self.values == "real" else np.digitize(X, [0, 0.5, 1]).astype(float)

    @cached_property
    def y(self) -> Any:
        X, noise = self.X, np.random.default_rng(1).normal(size=self.rows)
        score = X @ (-0.7) ** np.arange(self.width) + 0.3 * X[:, 0] * X[:, 1] + 0.3 * noise
        targets = {"classes": (score > np.median(score)).astype(int), "quantity": score.round(4)}
        return targets.get(self.task)

    @property
    def is_odd(self) -> Any:
        return np.arange(1, self.rows + 1) % ODD_EVERY == 0

    @property
    def names(self) -> list[str]:
        return [f"x{column}" for column in range(self.width)]

    @property
    def stem(self) -> str:
        return f"grid-{self.values}-{self.task}-{self.rows}x{self.width}"

    def measure(self, judged: int) -> Quality:
        """What `quality` gives, when the last rows are `judged`."""
        if self.y is not None:
            return (trivial.accuracy if self.task == "classes" else trivial.rmse)(self.y[-judged:])
        return trivial.AUC if self.task == "outliers" else trivial.VARIANCE_EXPLAINED

    def part(self, rows: slice) -> tuple[Any, Any]:
        return self.X[rows], None if self.y is None else self.y[rows]

    def frame(self) -> pl.DataFrame:
        frame = pl.from_numpy(self.X if self.values == "real" else self.X.astype(int), self.names)
        return frame if self.y is None else frame.with_columns(y=self.y)

    def csv(self) -> Path:
        return cached(f"{self.stem}.csv", lambda path: self.frame().write_csv(path))

    def vw_text(self) -> Path:
        """Numbers as names, which VW does not hash."""
        label = pl.col("y") * 2 - 1 if self.task == "classes" else pl.col("y")
        words = [pl.format(f"{column}:{{}}", name) for column, name in enumerate(self.names)]
        lines = pl.concat_str([label, pl.lit("|"), *words], separator=" ")
        return cached(
            f"{self.stem}.vw",
            lambda path: self.frame().select(lines).write_csv(path, include_header=False),
        )

    def quality(self, found: Any) -> float:
        """How good the answers for the last rows are. An outlier's score is low."""
        found = np.asarray(found)
        last = slice(-len(found), None)
        X, y = self.part(last)
        if self.task == "classes":
            return float(np.mean(found == y))
        if self.task == "quantity":
            return float(np.sqrt(np.mean((found - y) ** 2)))
        if self.task == "outliers":
            return float(roc_auc_score(self.is_odd[last], -found))
        if self.task == "clusters":
            found = found[:, None] == np.unique(found)
        return _explained(found[-LAST_ROWS:], X[-LAST_ROWS:])


def _explained(features: Any, X: Any) -> float:
    """The share of the variance of half the rows that a linear fit on the other half restores."""
    features = np.c_[features, np.ones(len(X))]
    weights = np.linalg.lstsq(features[::2], X[::2], rcond=None)[0]
    return float(1 - np.mean((features[1::2] @ weights - X[1::2]) ** 2) / X[1::2].var(0).mean())
