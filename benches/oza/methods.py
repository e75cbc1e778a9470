"""The five columns of the table, over naive Bayes or MLPs."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import ensemble, naive_bayes, neural_network

import onepass as op

METHODS = ("single", "bagging", "online bagging", "AdaBoost", "online boosting")
MEMBERS = 100
# The paper does not state its smoothing, but its figure for Mushroom needs next to none.
ALPHA = 0.01
NETWORK = {"hidden_layer_sizes": (16,), "activation": "logistic", "alpha": 0.0}
# Oza (2005) trains for ten passes in batch, and takes ten updates per row online.
PASSES = 10
BATCHES_PER_PASS = 16


class CountingNB(naive_bayes.CategoricalNB):
    """AdaBoost's weights sum to 1. Scaled back to counts, they are smoothed as the others are."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        weights = None if sample_weight is None else sample_weight / sample_weight.mean()
        return super().fit(X, y, weights)


class TolerantMLP(neural_network.MLPClassifier):
    """scikit-learn's network fails on a minibatch whose rows a bootstrap has all left out."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        return super().fit(X, y, None if sample_weight is None else sample_weight + 1e-15)


def features(member: str, codes: Any) -> Any:
    """Naive Bayes reads codes, and a network an indicator per category."""
    if member == "nb":
        return codes
    return np.hstack([np.eye(column.max() + 1)[column] for column in codes.T])


def _members(member: str, X: Any, rows: int, seed: int) -> tuple[Any, Any]:
    """The batch member and the online one."""
    if member == "nb":
        settings = {"alpha": ALPHA, "min_categories": X.max(axis=0) + 1}
        return CountingNB(**settings), op.CategoricalNB(**settings)
    batch = TolerantMLP(
        batch_size=-(-rows // BATCHES_PER_PASS),
        learning_rate_init=0.03,
        max_iter=PASSES,
        random_state=seed,
        **NETWORK,
    )
    online = op.MLPClassifier(
        solver="sgd", momentum=0, learning_rate_init=0.1, updates_per_row=PASSES, **NETWORK
    )
    return batch, online


def model(member: str, method: str, X: Any, rows: int, seed: int) -> Any:
    """The estimator of one column, to be trained on `rows` of the rows of `X`."""
    batch, online = _members(member, X, rows, seed)
    return {
        "single": batch,
        "bagging": ensemble.BaggingClassifier(batch, MEMBERS, random_state=seed),
        "online bagging": op.OnlineBaggingClassifier(online, MEMBERS, seed, voting="hard"),
        "AdaBoost": ensemble.AdaBoostClassifier(batch, n_estimators=MEMBERS, random_state=seed),
        "online boosting": op.OnlineBoostingClassifier(online, MEMBERS, seed),
    }[method]
