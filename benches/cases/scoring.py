"""Scoring batches, rows and dicts with a linear model, and the cost of a memory map."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import linear_model

import onepass as op

from ..harness import Figure, Missing, Run, Work, cached, case, command
from .sgd import LOGISTIC, by_column, dense, hashed, libsvm, widened

EVENTS = 100_000


def batch_race(
    X: Any, y: Any, method: str = "predict_proba", scored: Any = None, size: int = 0
) -> Work:
    """Both libraries score with the same coefficients, all at once or in a thousand batches."""
    options = LOGISTIC | {"learning_rate": "constant", "eta0": 1e-3}
    theirs = linear_model.SGDClassifier(**options).partial_fit(X[:5000], y[:5000], np.unique(y))
    ours = op.SGDClassifier(**options).partial_fit(X[:5000], y[:5000], np.unique(y))
    ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_

    def run(model: Any, rows: Any) -> Run:
        batches = np.split(rows[: 1000 * size], 1000) if size else [rows]
        return Run(
            lambda: [getattr(model, method)(batch) for batch in batches],
            quality=lambda found: np.concatenate(found).std(),
        )

    scored = X if scored is None else scored
    peers = {"scikit-learn": lambda: run(theirs, scored)}
    return Work(1000 * size or len(y), run(ours, scored), peers, "spread of the output")


@case("scoring/predict_proba/{width}/{dtype}", width=3, dtype="f64")
@case("scoring/predict_proba/{width}/{dtype}", width=16, dtype="f64")
@case("scoring/predict_proba/{width}/{dtype}", width=37, dtype="f32")
@case("scoring/predict_proba/{width}/{dtype}", width=128, dtype="f64")
@case("scoring/predict_proba/{width}/{dtype}", width=1024, dtype="f64")
@case("scoring/predict_proba/{classes}-classes", width=128, classes=10)
@case("scoring/predict_proba/{classes}-classes", width=128, classes=100)
@case("scoring/predict_proba/avx2", width=128, simd="avx2")
@case("scoring/predict_proba/batches-of-{size}", width=37, size=32)
@case("scoring/{method}/{width}", width=37, method="predict")
def dense_rows(small: bool, width: int, classes: int = 2, dtype: str = "f64", **how: Any) -> Work:
    """C-ordered arrays."""
    return batch_race(*dense(small, width, classes, dtype), **how)


@case("scoring/predict_proba/{layout}", layout="fortran")
@case("scoring/predict_proba/{layout}", layout="pandas")
def columns(small: bool, layout: str) -> Work:
    return batch_race(*by_column(small, layout))


@case("scoring/predict_proba/csr/{form}", form="sorted")
@case("scoring/predict_proba/csr/{form}", form="int64")
@case("scoring/predict_proba/csr/{form}", form="a9a")
@case("scoring/predict_proba/csr/{form}", form="news20")
def sparse_rows(small: bool, form: str) -> Work:
    """CSR matrices."""
    X, y = libsvm(form) if form in ("a9a", "news20") else hashed(small)
    return batch_race(X, y, scored=widened(X) if form == "int64" else None)


def each(method: Any, events: list[Any]) -> Run:
    """Call `method` on each event."""

    def run() -> None:
        for event in events:
            method(event)

    return Run(run)


@case("scoring/predict_one/row", target=1.5)
def one_row(small: bool) -> Work:
    """A checked prediction against an unchecked dot product."""
    X, y = dense(True, 16)
    model, rows = op.SGDClassifier(**LOGISTIC).partial_fit(X, y), list(X[:1000]) * (EVENTS // 1000)
    peers = {"NumPy w.dot(x)": lambda: each(model.coef_[0].copy().dot, rows)}
    return Work(EVENTS, each(model.predict_one, rows), peers)


@case("scoring/{method}/dict", method="predict_proba_one", target=2.5, quick=True)
@case("scoring/{method}/dict", method="learn_one", target=8, quick=True)
def one_dict(small: bool, method: str) -> Work:
    """Sixteen numbers, taken as they are by both."""
    X, y = (part[:20_000] for part in dense(True, 16))
    names = [f"x{column}" for column in range(16)]
    dicts, answers = [dict(zip(names, row, strict=True)) for row in X.tolist()], (y == 1).tolist()

    def learn(model: Any) -> Any:
        for x, answer in zip(dicts, answers, strict=True):
            model.learn_one(x, answer)
        return model

    def error(model: Any) -> float:
        return float(np.mean([model.predict_one(x) for x in dicts] != y))

    def run(make: Any) -> Run:
        if method == "learn_one":
            return Run(learn, setup=make, quality=error)
        return each(learn(make()).predict_proba_one, dicts)

    def river() -> Run:
        from river.linear_model import LogisticRegression

        return run(LogisticRegression)

    options = {"loss": "log_loss", "learning_rate": "constant", "penalty": None}
    ours = run(lambda: op.Pipeline(op.Encoder(numeric="raw"), op.SGDClassifier(**options)))
    return Work(len(y), ours, {"River": river}, "error rate" if method == "learn_one" else "")


# Mapped pages count as resident, so only anonymous memory is watched.
_LEARN_FROM_MAP = """
import re, sys, threading, numpy as np, onepass as op
def allocated(): return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
X = np.load(sys.argv[1], mmap_mode="r")
y = np.concatenate([part[:, 0] > 0 for part in np.array_split(X, 1000)])
model = op.SGDClassifier("log_loss", max_iter=1, tol=None)
model.fit(X[:100], y[:100])
before = peak = allocated()
call = threading.Thread(target=getattr(model, sys.argv[2]), args=(X, y))
call.start()
while call.is_alive():
    peak = max(peak, allocated())
    call.join(0.002)
assert model.t_ > len(y)
print((peak - before) * 1024 / 1e6)
""".lstrip()


@case("scoring/memory-map")
def memory_map(small: bool) -> list[Figure]:
    """What learning from a 2 GB file allocates, sampled every 2 ms."""
    if sys.platform != "linux":
        raise Missing("allocated memory is read from /proc")
    block, _ = dense(False, 128)
    repeats = 2 if small else 16

    def write(path: Path) -> None:
        mapped = np.lib.format.open_memmap(path, "w+", shape=(repeats * len(block), 128))
        mapped.reshape(repeats, *block.shape)[:] = block

    path = cached(f"rows-{repeats}.npy", write)
    found = {
        call: float(command(sys.executable, "-c", _LEARN_FROM_MAP, path, call).result.stdout)
        for call in ("partial_fit", "fit")
    }
    return [Figure(f"allocated by {call}", mb, "MB", at_most=20) for call, mb in found.items()]
