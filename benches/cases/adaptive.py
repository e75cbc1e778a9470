"""AdaGrad and FTRL on sparse rows. Their replays are in replay.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import log_loss

import onepass as op

from .. import trivial
from ..harness import Run, Work, case

KINDS = {"adagrad": op.AdaGradClassifier, "ftrl": op.FTRLClassifier}
PER_ROW, VALUES = 40, 26_000
SLOW_ROWS = 2000


def hashed_rows(rows: int) -> tuple[Any, Any]:
    """40 skewed indicators a row among 2^20 columns, and labels that depend on them."""
    rng = np.random.default_rng(0)
    ranks = np.exp(rng.random((rows, PER_ROW)) * np.log(VALUES)).astype(np.int32)
    indices = ranks * 7919 % VALUES + VALUES * np.arange(PER_ROW, dtype=np.int32)
    starts = np.arange(rows + 1, dtype=np.int32) * PER_ROW
    X = sparse.csr_array((np.ones(indices.size, "f4"), indices.ravel(), starts), (rows, 1 << 20))
    return X, (X @ rng.normal(0, 0.3, 1 << 20) + rng.logistic(size=rows) > 0).astype(int)


def _each(step: Callable[..., Any], *columns: Any) -> None:
    for event in zip(*columns, strict=False):
        step(*event)


def _river(kind: str, events: list[dict[int, float]], y: Any) -> Run:
    from river import linear_model, optim

    rule = {"adagrad": optim.AdaGrad, "ftrl": optim.FTRLProximal}[kind]
    return Run(
        lambda model: _each(model.learn_one, events, y.tolist()),
        setup=lambda: linear_model.LogisticRegression(rule(0.1)),
        rows=len(events),
    )


def _vowpal_wabbit(kind: str, events: list[dict[int, float]], y: Any) -> Run:
    """Its Python binding, on examples that are parsed beforehand."""
    import vowpalwabbit

    rule = {"adagrad": "--adaptive -l 0.1", "ftrl": "--ftrl --ftrl_alpha 0.1 --ftrl_beta 1"}[kind]
    model = vowpalwabbit.Workspace(f"{rule} --loss_function logistic -b 20 --quiet")
    examples = [
        model.example(f"{2 * label - 1} | " + " ".join(f"{j}:{x}" for j, x in event.items()))
        for event, label in zip(events, y, strict=False)
    ]
    return Run(lambda: _each(model.learn, examples), rows=len(events))


@case("adaptive/{kind}/partial_fit/csr", kind="adagrad")
@case("adaptive/{kind}/partial_fit/csr", kind="ftrl")
def partial_fit(small: bool, kind: str) -> Work:
    X, y = hashed_rows(100_000 if small else 400_000)
    columns = X.indices.reshape(-1, PER_ROW)

    def quality(model: Any) -> float:
        return float(log_loss(y, model.predict_proba(X)))

    def datatable() -> Run:
        import datatable as dt
        from datatable.models import Ftrl

        dt.options.nthreads, dt.options.progress.enabled = 1, False
        frame, labels = dt.Frame(np.asfortranarray(columns)), dt.Frame(y.astype(bool))
        return Run(
            lambda model: (model.fit(frame, labels), model)[1],
            setup=lambda: Ftrl(alpha=0.1, beta=1, lambda2=0, nbins=1 << 20),
            quality=lambda model: log_loss(y, model.predict(frame)["True"].to_numpy()),
        )

    events = [dict.fromkeys(row, 1.0) for row in columns[:SLOW_ROWS].tolist()]
    peers = {
        "River": lambda: _river(kind, events, y),
        "Vowpal Wabbit": lambda: _vowpal_wabbit(kind, events, y),
        "datatable": datatable,
    }
    ours = Run(lambda model: model.partial_fit(X, y), KINDS[kind], quality)
    return Work(len(y), ours, peers, trivial.log_loss(y, "training log loss"), {"X": X, "y": y})
