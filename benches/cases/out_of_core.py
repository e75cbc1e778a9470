"""k-means, incremental PCA, dictionary learning and SAG against scikit-learn."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn import cluster, decomposition, linear_model
from sklearn.exceptions import ConvergenceWarning

import onepass as op

from .. import trivial
from ..harness import Quality, Run, Work, case


def blobs(rows: int, width: int) -> Any:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width), np.float32)
    X += rng.standard_normal((100, width), np.float32)[rng.integers(100, size=rows)]
    return X.astype(float)


def documents(rows: int, width: int = 50_000, words: int = 60) -> Any:
    """Unit rows of skewed words, from 20 topics."""
    rng = np.random.default_rng(0)
    ranks = np.exp(rng.random((rows, words)) * np.log(width)).astype(np.int32)
    shifts = 997 * rng.integers(20, size=(rows, 1), dtype=np.int32) * (ranks > 10)
    starts = np.arange(rows + 1, dtype=np.int32) * words
    X = sparse.csr_matrix(
        (np.ones(ranks.size), ((ranks + shifts) % width).ravel(), starts), (rows, width)
    )
    X.sum_duplicates()
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    return X


def race(
    X: Any, kinds: tuple[Any, Any], make: Callable[[Any], Any], quality: Any, measure: Quality
) -> Work:
    """One call of `partial_fit`, after a short, untimed one."""

    def run(kind: Any) -> Run:
        return Run(
            lambda model: model.partial_fit(X), lambda: make(kind).partial_fit(X[:128]), quality
        )

    peers = {"scikit-learn": lambda: run(kinds[1])}
    return Work(X.shape[0], run(kinds[0]), peers, measure, {"X": X})


@case("kmeans/partial_fit/{rows}x{width}-k{k}", rows=100_000, width=50, k=64)
@case("kmeans/partial_fit/csr-{rows}-k{k}", rows=20_000, width=0, k=20)
def kmeans(small: bool, rows: int, width: int, k: int) -> Work:
    X = blobs(rows, width) if width else documents(rows)
    start = X[:k] if width else X[:k].toarray()
    kinds = (op.MiniBatchKMeans, cluster.MiniBatchKMeans)

    def make(kind: Any) -> Any:
        return kind(k, init=start.copy(), reassignment_ratio=0)

    spread = np.square(X if width else X.data).sum() / rows - np.square(X.mean(axis=0)).sum()
    one_centre = Quality("inertia per row", float(spread), higher_is_better=False)
    return race(X, kinds, make, lambda model: -model.score(X) / rows, one_centre)


@case("pca/partial_fit/{rows}x{width}-k{k}", rows=4000, width=784, k=50)
def pca(small: bool, rows: int, width: int, k: int) -> Work:
    kinds = (op.IncrementalPCA, decomposition.IncrementalPCA)

    def explained(model: Any) -> float:
        return float(model.explained_variance_ratio_.sum())

    X = blobs(rows, width)
    return race(X, kinds, lambda kind: kind(k), explained, trivial.VARIANCE_EXPLAINED)


@case("dictionary/partial_fit/{rows}x{width}-k{k}", rows=1024, width=64, k=100)
def dictionary(small: bool, rows: int, width: int, k: int) -> Work:
    """scikit-learn runs its faster coder, coordinate descent, to the same codes."""
    X = blobs(rows + k, width)
    X, start = X[k:], X[:k] / np.linalg.norm(X[:k], axis=1, keepdims=True)
    kinds = (op.MiniBatchDictionaryLearning, decomposition.MiniBatchDictionaryLearning)

    def make(kind: Any) -> Any:
        return kind(k, dict_init=start.copy(), fit_algorithm="cd", transform_algorithm="lasso_cd")

    def objective(model: Any) -> float:
        codes = model.transform(X[:100])
        errors = X[:100] - codes @ model.components_
        return float(0.5 * (errors**2).sum() + np.abs(codes).sum()) / 100

    no_atoms = Quality("objective", 0.5 * (X[:100] ** 2).sum() / 100, higher_is_better=False)
    return race(X, kinds, make, objective, no_atoms)


@case("sag/{task}/{rows}x{width}", task="logistic", rows=30_000, width=37)
@case("sag/{task}/csr", task="logistic", rows=10_000, width=0)
@case("sag/{task}/{rows}x{width}", task="ridge", rows=30_000, width=37)
def sag(small: bool, task: str, rows: int, width: int) -> Work:
    """Both sides run SAG until no weight moves by 1e-4 of the largest."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    X = blobs(rows, width) / np.sqrt(width) if width else documents(rows)
    rng, alpha = np.random.default_rng(1), 1 / rows
    scores = X @ rng.normal(size=(X.shape[1], 2))
    scores += rng.gumbel(size=scores.shape)
    y = scores[:, 0] if task == "ridge" else scores.argmax(axis=1)

    def objective(model: Any) -> float:
        if task == "ridge":
            losses = 0.5 * (model.predict(X) - y) ** 2
        else:
            losses = -special.xlogy(1, model.predict_proba(X)[np.arange(rows), y])
        return float(losses.mean() + 0.5 * alpha * (model.coef_**2).sum())

    shared = {"tol": 1e-4, "random_state": 0}
    ours = (op.SAGRegressor if task == "ridge" else op.SAGClassifier)(alpha, **shared)
    theirs = linear_model.Ridge if task == "ridge" else linear_model.LogisticRegression

    def run(model: Any) -> Run:
        return Run(lambda: model.fit(X, y), quality=objective)

    peers = {"scikit-learn": lambda: run(theirs(solver="sag", **shared))}
    constant = 0.5 * y.var() if task == "ridge" else trivial.log_loss(y).trivial
    intercept_alone = Quality("objective", float(constant), higher_is_better=False)
    return Work(rows, run(ours), peers, intercept_alone, {"X": X, "y": y})
