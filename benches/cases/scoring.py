"""Scoring batches, rows and dicts with a linear model, and the cost of a memory map."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.metrics import log_loss

import onepass as op

from .. import trivial
from ..harness import Figure, Missing, Run, Work, cached, case, command
from .sgd import LOGISTIC, dense, frame, hashed

EVENTS = 100_000


@case("scoring/predict_proba/{form}", form="array")
@case("scoring/predict_proba/{form}", form="pandas")
@case("scoring/predict_proba/{form}", form="csr")
def batch(small: bool, form: str) -> Work:
    """Both libraries score with the same coefficients."""
    X, y = {"array": partial(dense, width=128), "pandas": frame, "csr": hashed}[form](small)
    options = LOGISTIC | {"learning_rate": "constant", "eta0": 0.01}
    theirs = linear_model.SGDClassifier(**options).partial_fit(X, y, np.unique(y))
    ours = op.SGDClassifier(**options).partial_fit(X, y, np.unique(y))
    ours.coef_, ours.intercept_ = theirs.coef_, theirs.intercept_

    def run(model: Any) -> Run:
        return Run(lambda: model.predict_proba(X), quality=partial(log_loss, y))

    peers = {"scikit-learn": lambda: run(theirs)}
    return Work(len(y), run(ours), peers, trivial.log_loss(y, "training log loss"))


def each(method: Any, events: list[Any], quality: Any = None) -> Run:
    """Call `method` on each event."""

    def run() -> None:
        for event in events:
            method(event)

    return Run(run, quality=quality)


@case("scoring/predict_one/row", target=1.5)
def one_row(small: bool) -> Work:
    """A checked prediction against an unchecked dot product."""
    X, y = dense(True, 16)
    model, rows = op.SGDClassifier(**LOGISTIC).partial_fit(X, y), list(X[:1000]) * (EVENTS // 1000)
    peers = {"NumPy w.dot(x)": lambda: each(model.coef_[0].copy().dot, rows)}
    ours = each(model.predict_one, rows, lambda _: np.mean(list(map(model.predict_one, X)) == y))
    return Work(EVENTS, ours, peers, trivial.accuracy(y, "training accuracy"))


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

    def accuracy(model: Any) -> float:
        return float(np.mean([model.predict_one(x) for x in dicts] == y))

    def run(make: Any) -> Run:
        if method == "learn_one":
            return Run(learn, setup=make, quality=accuracy)
        model = learn(make())
        return each(model.predict_proba_one, dicts, lambda _: accuracy(model))

    def river() -> Run:
        from river.linear_model import LogisticRegression

        return run(LogisticRegression)

    options = {"loss": "log_loss", "learning_rate": "constant", "penalty": None}
    ours = run(lambda: op.Pipeline(op.Encoder(numeric="raw"), op.SGDClassifier(**options)))
    return Work(len(y), ours, {"River": river}, trivial.accuracy(y, "training accuracy"))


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
