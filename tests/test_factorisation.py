"""The factorisation machine, on signals that only pairs of features carry."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, r2_score

import onepass as op


def matches(rows, seed=0):
    """Users and items with tastes of rank 2, and the true log-odds of each row."""
    tastes = np.random.default_rng(99).normal(size=(2, 60, 2))
    rng = np.random.default_rng(seed)
    user, item = rng.integers(0, 60, (2, rows))
    logit = 1.5 * (tastes[0, user] * tastes[1, item]).sum(axis=1)
    X = pd.DataFrame({"user": [f"u{u}" for u in user], "item": [f"i{i}" for i in item]})
    return X, (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int), logit


def machine(**params):
    return op.Pipeline(op.Encoder(bits=16), op.FMClassifier(**params))


@pytest.mark.parametrize("rank", [2, 4, 7])
@pytest.mark.parametrize("first", [0, 1])
def test_it_comes_near_the_true_odds(rank, first):
    X, y, _ = matches(60_000)
    y[0] = first
    fresh, labels, logit = matches(5000, seed=1)
    found = log_loss(labels, machine(rank=rank).partial_fit(X, y).predict_proba(fresh))
    assert found < 1.08 * log_loss(labels, 1 / (1 + np.exp(-logit)))


@pytest.mark.parametrize("units", [1.0, np.array([1e6, 1e-5, 3.0, 1.0])])
def test_a_plain_machine_learns_products_in_any_units(units):
    X = np.random.default_rng(0).normal(size=(12_000, 4))
    y = 500 + 40 * (X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3] + X[:, 0])
    model = op.FMRegressor().fit((X * units)[:10_000], y[:10_000])
    assert r2_score(y[10_000:], model.predict((X * units)[10_000:])) > 0.97


def test_a_number_keeps_its_slope():
    x = np.random.default_rng(0).normal(37.7, 0.05, 5000)
    model = op.Pipeline(op.Encoder(), op.FMRegressor()).fit(pd.DataFrame({"x": x}), 3 * x)
    assert model.score(pd.DataFrame({"x": x}), 3 * x) > 0.98


def test_items_of_one_list_pair_up():
    rng = np.random.default_rng(0)
    baskets = [list(rng.choice(list("abcdef"), 2, replace=False)) for _ in range(8000)]
    y = [(first in "abc") == (second in "abc") for first, second in baskets]
    records = [{"basket": basket} for basket in baskets]
    assert machine().fit(records, y).score(records, y) == 1.0


@pytest.mark.parametrize("firsts", [(0, 0), (0, 1), (1, 0)])
def test_shards_merge_whichever_class_they_met_first(firsts):
    start = machine().partial_fit(*matches(20_000, seed=9)[:2])
    fresh, labels, _ = matches(5000, seed=1)
    shards = []
    for seed, first in enumerate(firsts, 2):
        X, y, _ = matches(20_000, seed)
        y[0] = first
        shards.append(machine().partial_fit(X, y))
    loss = log_loss(labels, op.merge(shards).predict_proba(fresh))
    assert loss < log_loss(labels, start.predict_proba(fresh))
