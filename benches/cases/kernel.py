"""Kernel learners against vectorised NumPy loops, and feature maps against scikit-learn."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import SGDRegressor
from sklearn.metrics.pairwise import rbf_kernel

import onepass as op

from ..harness import Run, Work, case
from ..peers.loops import ALPHA, CENTERS, FORGETTING, NU, RATE, kernel_rls, kernel_sgd
from ..peers.streams import event_by_event

LOOP_ROWS = 4000


def _data(rows: int, width: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=rows)


LEARNERS = {
    "sgd": (op.KernelSGDRegressor, {"eta0": RATE, "alpha": ALPHA}, kernel_sgd),
    "krls": (op.KernelRLSRegressor, {"nu": NU, "alpha": 0, "forgetting": FORGETTING}, kernel_rls),
}


@case("kernel/{kind}/progressive/{width}", kind="sgd", width=10, target=10)
@case("kernel/{kind}/progressive/{width}", kind="krls", width=10, target=4)
@case("kernel/{kind}/progressive/{width}", kind="sgd", width=37)
@case("kernel/{kind}/progressive/{width}/avx2", kind="sgd", width=10, simd="avx2")
@case("kernel/{kind}/progressive/{width}/avx2", kind="krls", width=10, simd="avx2")
@case("kernel/{kind}/one_event/{width}", kind="sgd", width=10, events=True)
@case("kernel/{kind}/one_event/{width}", kind="krls", width=10, events=True)
def learner(small: bool, kind: str, width: int, events: bool = False) -> Work:
    X, y = _data(LOOP_ROWS, width)
    model, settings, loop = LEARNERS[kind]

    def error(ahead: Any) -> float:
        return float(np.sqrt(np.mean((ahead - y)[1000:] ** 2)))

    ours = Run(
        lambda model: event_by_event(model, X, y.tolist()) if events else model.progressive(X, y),
        lambda: model(budget=CENTERS, fit_intercept=False, **settings),
        error,
    )
    peers = {"NumPy": lambda: Run(lambda: loop(X, y), quality=error)}
    return Work(len(y), ours, peers, "RMSE")


@case("kernel/fourier/{width}x{count}", width=10, count=500)
@case("kernel/fourier/{width}x{count}", width=37, count=100)
@case("kernel/fourier/{width}x{count}", width=784, count=1000)
@case("kernel/fourier/{width}x{count}/float32", width=10, count=500, dtype="f4")
@case("kernel/fourier/{width}x{count}/avx2", width=10, count=500, simd="avx2")
@case("kernel/fourier/{width}x{count}/batches_of_32", width=10, count=500, batch=32)
@case("kernel/nystroem/{width}x{count}", width=10, count=100, nystroem=True)
@case("kernel/nystroem/{width}x{count}", width=37, count=500, nystroem=True)
def transform(
    small: bool, width: int, count: int, dtype: str = "f8", batch: int = 0, nystroem: bool = False
) -> Work:
    X = _data(2_000_000 // count, width)[0].astype(dtype)
    parts = np.split(X, len(X) // batch) if batch else [X]

    def error(features: list[Any]) -> float:
        Z = features[0][:200]
        return float(np.abs(Z @ Z.T - rbf_kernel(X[: len(Z)])).mean())

    def run(kind: Any) -> Run:
        mapping = kind(gamma=1 / width, n_components=count, random_state=0).fit(X)
        return Run(lambda: [mapping.transform(part) for part in parts], quality=error)

    ours, theirs = (op.Nystroem, Nystroem) if nystroem else (op.RandomFourierFeatures, RBFSampler)
    return Work(len(X), run(ours), {"scikit-learn": lambda: run(theirs)}, "kernel error")


@case("kernel/fourier_into_sgd/10x500")
def streamed(small: bool) -> Work:
    X, y = _data(10_000, 10)
    settings = {"gamma": 0.1, "n_components": 500, "random_state": 0}

    def scikit_learn() -> Any:
        mapping, model = RBFSampler(**settings).fit(X), SGDRegressor(eta0=0.5, shuffle=False)
        for rows, targets in zip(np.split(X, 10), np.split(y, 10), strict=True):
            model.partial_fit(mapping.transform(rows), targets)
        return lambda rows: model.predict(mapping.transform(rows))

    def onepass() -> Any:
        features, estimator = op.RandomFourierFeatures(**settings), op.SGDRegressor(eta0=0.5)
        return op.KernelApproximation(features, estimator).partial_fit(X, y).predict

    def error(predict: Any) -> float:
        return float(np.sqrt(np.mean((predict(X) - y) ** 2)))

    peers = {"scikit-learn": lambda: Run(scikit_learn, quality=error)}
    return Work(len(y), Run(onepass, quality=error), peers, "training RMSE")
