"""AdaGrad and FTRL on arrays and single rows. Their replays are in replay.py."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import onepass as op

from ..harness import Run, Work, case

KINDS = {"adagrad": op.AdaGradClassifier, "ftrl": op.FTRLClassifier}


def hashed_rows(rows: int) -> tuple[Any, Any]:
    """40 skewed indicators a row among 2^20 columns, and labels that depend on them."""
    rng = np.random.default_rng(0)
    ranks = np.exp(rng.random((rows, 40)) * np.log(26_000)).astype(np.int32)
    indices = ranks * 7919 % 26_000 + 26_000 * np.arange(40, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * 40
    X = sparse.csr_array((np.ones(rows * 40, np.float32), indices.ravel(), starts), (rows, 1 << 20))
    return X, (X @ rng.normal(0, 0.3, 1 << 20) + rng.logistic(size=rows) > 0).astype(int)


@case("adaptive/{kind}/partial_fit", kind="adagrad")
@case("adaptive/{kind}/partial_fit", kind="ftrl", quick=True)
def partial_fit(small: bool, kind: str) -> Work:
    """No library has these rules on arrays; plain SGD, which does less per row, is the nearest."""
    X, y = hashed_rows(100_000 if small else 400_000)

    def run(make: Any) -> Run:
        return Run(
            lambda model: model.partial_fit(X, y, classes=[0, 1]),
            setup=make,
            quality=lambda model: log_loss(y, model.predict_proba(X)),
        )

    plain = {"loss": "log_loss", "learning_rate": "constant", "shuffle": False}
    peers = {"scikit-learn SGD": lambda: run(lambda: SGDClassifier(**plain))}
    return Work(len(y), run(KINDS[kind]), peers, "training log loss", {"X": X, "y": y})
