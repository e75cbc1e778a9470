"""Peers as functions from rows to predictions. Most are vectorised NumPy loops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

CENTERS, RATE, ALPHA, NU, FORGETTING = 200, 0.3, 1e-4, 1e-3, 0.999


def _augmented(X: Any) -> tuple[Any, Any]:
    """Rows and centres whose inner product is the RBF kernel's exponent."""
    gamma = 1 / X.shape[1]
    squares, ones = -gamma * (X**2).sum(axis=1), np.ones(len(X))
    return np.c_[X, squares, ones], np.c_[2 * gamma * X, ones, squares]


def kernel_sgd(X: Any, y: Any) -> Any:
    rows, as_centers = _augmented(X)
    centers, coefficients = np.zeros((CENTERS, rows.shape[1])), np.zeros(CENTERS)
    ahead = np.empty(len(y))
    for t, (x, target) in enumerate(zip(rows, y.tolist(), strict=True)):
        ahead[t] = score = np.exp(centers.dot(x)).dot(coefficients)
        coefficients *= 1 - RATE * ALPHA
        coefficients[t % CENTERS] = RATE * (target - score)
        centers[t % CENTERS] = as_centers[t]
    return ahead


def kernel_rls(X: Any, y: Any) -> Any:
    """Engel's recursion with forgetting, in place on one triangle through BLAS."""
    from scipy.linalg import blas

    rows, as_centers = _augmented(X)
    centers, coefficients = np.zeros((CENTERS, rows.shape[1])), np.zeros(CENTERS)
    Q, P = np.zeros((CENTERS, CENTERS), order="F"), np.zeros((CENTERS, CENTERS), order="F")
    ahead, count, weight = np.empty(len(y)), 0, 1.0
    for t, (x, target) in enumerate(zip(rows, y.tolist(), strict=True)):
        k = np.exp(centers.dot(x))
        a = blas.dsymv(1.0, Q, k)
        ahead[t] = score = k.dot(coefficients)
        weight /= FORGETTING  # a growing weight saves rescaling P
        if count < CENTERS and (novelty := 1 - k.dot(a)) > NU:
            a[count], centers[count], P[count, count] = -1, as_centers[t], 1 / weight
            blas.dsyr(1 / novelty, a, a=Q, overwrite_a=True)
            coefficients -= a * ((target - score) / novelty)
            count += 1
        else:
            gain = blas.dsymv(1.0, P, a)
            share = 1 / (1 / weight + a.dot(gain))
            blas.dsyr(-share, gain, a=P, overwrite_a=True)
            coefficients += blas.dsymv(share * (target - score), Q, gain)
    return ahead


def kernel_classes(X: Any, y: Any) -> Any:
    """Two classes, by the squared loss."""
    return kernel_sgd(X, 2.0 * y - 1) > 0


def least_mean_squares(X: Any, y: Any, rate: float) -> Any:
    weights, ahead = np.zeros(X.shape[1]), np.empty(len(y))
    for t, (x, target) in enumerate(zip(X, y.tolist(), strict=True)):
        ahead[t] = score = weights.dot(x)
        weights += x * (rate * (target - score))
    return ahead


def fourier(X: Any, y: None, count: int, singly: bool = False) -> Any:
    """Random Fourier features of the RBF kernel, for all rows at once or `singly`."""
    rng, scale = np.random.default_rng(0), (2 / count) ** 0.5
    axes = rng.normal(0, (2 / X.shape[1]) ** 0.5, (X.shape[1], count))
    phases = rng.uniform(0, 2 * np.pi, count)
    features = [np.cos(x.dot(axes) + phases) * scale for x in (X if singly else [X])]
    return np.array(features) if singly else features[0]


def nystroem(X: Any, y: None, count: int, singly: bool = False) -> Any:
    """The same for Nystroem's features, with the first rows as the landmarks."""
    rows, landmarks = _augmented(X)[0], _augmented(X[:count])[1].T
    whitening = np.linalg.inv(np.linalg.cholesky(np.exp(rows[:count] @ landmarks))).T
    features = [np.exp(x.dot(landmarks)).dot(whitening) for x in (rows if singly else [rows])]
    return np.array(features) if singly else features[0]


def padasip_rls(X: Any, y: Any) -> Any:
    from padasip.filters import FilterRLS

    return FilterRLS(X.shape[1], mu=FORGETTING, eps=1.0, w="zeros").run(y, X)[0]


def polars_rls(X: Any, y: Any) -> Any:
    """Fitted values: shifting the coefficients to predict ahead would cost it more."""
    import polars as pl
    import polars_ols  # noqa: F401

    frame, half_life = pl.from_numpy(X).with_columns(y=y), math.log(0.5, FORGETTING)
    fitted = pl.col("y").least_squares.rls(
        *frame.columns[:-1], mode="predictions", half_life=half_life, initial_state_covariance=1.0
    )
    return frame.select(fitted).to_series().to_numpy()
