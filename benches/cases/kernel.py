"""Maps of kernel features against scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.kernel_approximation import Nystroem, RBFSampler
from sklearn.linear_model import SGDRegressor
from sklearn.metrics.pairwise import rbf_kernel

import onepass as op

from .. import trivial
from ..harness import Quality, Run, Work, case


def _data(rows: int, width: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=rows)


@case("kernel/fourier/{width}x{count}", width=784, count=1000)
@case("kernel/nystroem/{width}x{count}", width=37, count=500, nystroem=True)
def transform(small: bool, width: int, count: int, nystroem: bool = False) -> Work:
    X, _ = _data(2_000_000 // count, width)
    exact = rbf_kernel(X[-200:])

    def error(features: Any) -> float:
        Z = features[-len(exact) :]
        return float(np.abs(Z @ Z.T - exact).mean())

    def run(kind: Any) -> Run:
        mapping = kind(gamma=1 / width, n_components=count, random_state=0).fit(X)
        return Run(lambda: mapping.transform(X), quality=error)

    ours, theirs = (op.Nystroem, Nystroem) if nystroem else (op.RandomFourierFeatures, RBFSampler)
    no_features = Quality("kernel error", error(X[:, :0]), higher_is_better=False)
    return Work(len(X), run(ours), {"scikit-learn": lambda: run(theirs)}, no_features)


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
    return Work(len(y), Run(onepass, quality=error), peers, trivial.rmse(y, "training RMSE"))
