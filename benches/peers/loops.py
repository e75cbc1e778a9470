"""Learners as vectorised NumPy loops. Each predicts a row, then learns it."""

from __future__ import annotations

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
