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

from ..harness import Run, Work, case


def blobs(rows: int, width: int, dtype: Any = np.float64) -> Any:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width), np.float32)
    X += rng.standard_normal((100, width), np.float32)[rng.integers(100, size=rows)]
    return X.astype(dtype)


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
    X: Any, batch: int, kinds: tuple[Any, Any], make: Callable[[Any], Any], quality: Any, name: str
) -> Work:
    """`partial_fit` on each batch after a first, untimed one; or one `fit` if `batch` is 0."""
    batches = [X[start : start + batch] for start in range(0, X.shape[0], batch)] if batch else []

    def learn(model: Any) -> Any:
        for rows in batches:
            model.partial_fit(rows)
        return model if batch else model.fit(X)

    def run(kind: Any) -> Run:
        return Run(learn, lambda: make(kind).partial_fit(X[:128]) if batch else make(kind), quality)

    return Work(X.shape[0], run(kinds[0]), {"scikit-learn": lambda: run(kinds[1])}, name, {"X": X})


KMEANS = (op.MiniBatchKMeans, cluster.MiniBatchKMeans)


@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=1, width=37, k=8, rows=500)
@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=32, width=37, k=8, rows=16_000)
@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=1024, width=50, k=64, rows=100_000)
@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=100_000, width=50, k=64, rows=100_000)
@case(
    "kmeans/partial_fit/{batch}x{width}-k{k}-avx2",
    batch=100_000,
    width=50,
    k=64,
    rows=100_000,
    simd="avx2",
)
@case(
    "kmeans/partial_fit/{batch}x{width}-k{k}-f32",
    batch=100_000,
    width=50,
    k=64,
    rows=100_000,
    dtype="f4",
)
@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=1_000_000, width=3, k=8, rows=1_000_000)
@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=8192, width=784, k=100, rows=8192)
@case("kmeans/partial_fit/{batch}x{width}-k{k}", batch=1024, width=5000, k=8, rows=2048)
@case("kmeans/partial_fit/csr-{batch}-k{k}", batch=32, width=0, k=20, rows=1600)
@case("kmeans/partial_fit/csr-{batch}-k{k}", batch=20_000, width=0, k=20, rows=20_000)
def kmeans(small: bool, batch: int, width: int, k: int, rows: int, dtype: str = "f8") -> Work:
    X = blobs(rows, width, dtype) if width else documents(rows)
    start = X[:k] if width else X[:k].toarray()

    def make(kind: Any) -> Any:
        return kind(k, init=start.copy(), reassignment_ratio=0)

    return race(X, batch, KMEANS, make, lambda model: -model.score(X) / rows, "inertia per row")


@case("kmeans/fit/{form}", form="dense")
@case("kmeans/fit/{form}", form="csr")
def kmeans_fit(small: bool, form: str) -> Work:
    """Two passes, so that both sides take the same number of batches."""
    X = blobs(50_000, 50) if form == "dense" else documents(20_000)

    def make(kind: Any) -> Any:
        return kind(20, max_iter=2, max_no_improvement=None, random_state=0)

    return race(X, 0, KMEANS, make, lambda model: model.inertia_ / X.shape[0], "inertia per row")


@case("pca/partial_fit/{batch}x{width}-k{k}", batch=1, width=37, k=5, rows=300)
@case("pca/partial_fit/{batch}x{width}-k{k}", batch=32, width=37, k=5, rows=6400)
@case("pca/partial_fit/{batch}x{width}-k{k}", batch=32, width=5000, k=10, rows=640)
@case("pca/partial_fit/{batch}x{width}-k{k}", batch=500, width=100, k=10, rows=20_000)
@case("pca/partial_fit/{batch}x{width}-k{k}", batch=256, width=256, k=32, rows=2048)
@case("pca/partial_fit/{batch}x{width}-k{k}", batch=4000, width=784, k=50, rows=4000)
@case("pca/partial_fit/{batch}x{width}-k{k}", batch=1_000_000, width=3, k=2, rows=1_000_000)
@case(
    "pca/partial_fit/{batch}x{width}-k{k}-constant",
    batch=2000,
    width=64,
    k=64,
    rows=20_000,
    constant=True,
)
def pca(small: bool, batch: int, width: int, k: int, rows: int, constant: bool = False) -> Work:
    """A `constant` column gives a component without variance, which needs the slower method."""
    X = blobs(rows, width)
    X[:, 0] *= not constant
    kinds = (op.IncrementalPCA, decomposition.IncrementalPCA)

    def explained(model: Any) -> float:
        return float(model.explained_variance_ratio_.sum())

    return race(X, batch, kinds, lambda kind: kind(k), explained, "variance explained")


@case("dictionary/partial_fit/{batch}x{width}-k{k}", batch=1, width=37, k=16, rows=100)
@case("dictionary/partial_fit/{batch}x{width}-k{k}", batch=32, width=64, k=100, rows=256)
@case("dictionary/partial_fit/{batch}x{width}-k{k}", batch=1024, width=64, k=100, rows=1024)
def dictionary(small: bool, batch: int, width: int, k: int, rows: int) -> Work:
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

    return race(X, batch, kinds, make, objective, "objective")


@case("sag/{task}/{rows}x{width}", task="logistic", rows=500, width=3)
@case("sag/{task}/{rows}x{width}", task="logistic", rows=30_000, width=37)
@case("sag/{task}/{rows}x{width}", task="logistic", rows=1000, width=2000)
@case("sag/{task}/csr", task="logistic", rows=10_000, width=0)
@case("sag/{task}/{rows}x{width}", task="softmax", rows=5000, width=37)
@case("sag/{task}/csr", task="softmax", rows=3000, width=0)
@case("sag/{task}/{rows}x{width}", task="ridge", rows=500, width=3)
@case("sag/{task}/{rows}x{width}", task="ridge", rows=30_000, width=37)
@case("sag/{task}/csr", task="ridge", rows=10_000, width=0)
def sag(small: bool, task: str, rows: int, width: int) -> Work:
    """Both sides run SAG until no weight moves by 1e-4 of the largest."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    X = blobs(rows, width) / np.sqrt(width) if width else documents(rows)
    rng, alpha = np.random.default_rng(1), 1 / rows
    scores = X @ rng.normal(size=(X.shape[1], 10 if task == "softmax" else 2))
    scores += rng.gumbel(size=scores.shape)
    y = scores[:, 0] if task == "ridge" else scores.argmax(axis=1)

    def objective(model: Any) -> float:
        if task == "ridge":
            losses = 0.5 * (model.predict(X) - y) ** 2
        else:
            losses = -special.xlogy(1, model.predict_proba(X)[np.arange(rows), y])
        return float(losses.mean() + 0.5 * alpha * (model.coef_**2).sum())

    # With a max_iter, or a tol of 1e-4 or less, Ridge swaps SAG for another solver on sparse rows.
    shared = {"tol": 1.001e-4, "random_state": 0}
    warnings.filterwarnings("ignore", '"sag" solver requires many iterations')
    ours = (op.SAGRegressor if task == "ridge" else op.SAGClassifier)(alpha, **shared)
    theirs = linear_model.Ridge if task == "ridge" else linear_model.LogisticRegression

    def run(model: Any) -> Run:
        return Run(lambda: model.fit(X, y), quality=objective)

    peers = {"scikit-learn": lambda: run(theirs(solver="sag", **shared))}
    return Work(rows, run(ours), peers, "objective", {"X": X, "y": y})
