"""Online boosted trees, beside scikit-learn's batch ones and closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

import onepass as op


@pytest.fixture(autouse=True)
def _one_thread():
    """scikit-learn's threads spin while other tests hold the cores."""
    with threadpool_limits(1):
        yield


def classifier(**params):
    return op.OnlineGradientBoostingClassifier(random_state=0, **params)


def regressor(**params):
    return op.OnlineGradientBoostingRegressor(random_state=0, **params)


def in_pipeline(learner):
    return op.Pipeline(op.Encoder(), learner)


def test_one_pass_comes_near_batch_trees_on_a_quantity():
    X, y = make_friedman1(12_000, noise=1.0, random_state=0)
    batch = HistGradientBoostingRegressor(random_state=0).fit(X[:9000], y[:9000])
    online = regressor().fit(X[:9000], y[:9000])
    errors = [root_mean_squared_error(y[9000:], m.predict(X[9000:])) for m in (online, batch)]
    assert errors[0] < 1.15 * errors[1]


@pytest.mark.parametrize("classes", [2, 5])
def test_one_pass_comes_near_batch_trees_on_classes(classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 5))
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.4 * rng.normal(size=9000)
    y = np.digitize(signal, np.quantile(signal, np.arange(1, classes) / classes))
    batch = HistGradientBoostingClassifier(max_iter=60, random_state=0).fit(X[:6000], y[:6000])
    online = classifier().fit(X[:6000], y[:6000])
    losses = [log_loss(y[6000:], model.predict_proba(X[6000:])) for model in (online, batch)]
    assert losses[0] < 1.1 * losses[1]


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1.0), (0.0, 1e-12), (-5e14, 1e13)])
def test_the_units_of_the_target_do_not_matter(offset, unit):
    X, y = make_friedman1(3000, noise=0.5, random_state=0)
    plain = regressor().fit(X, y).predict(X)
    scaled = (regressor().fit(X, offset + unit * y).predict(X) - offset) / unit
    assert root_mean_squared_error(y, scaled) == pytest.approx(
        root_mean_squared_error(y, plain), rel=0.05
    )


@pytest.mark.parametrize("row", [0, 3000])
def test_a_wild_label_does_little_harm(row):
    X, y = make_friedman1(8000, noise=1.0, random_state=0)
    wild = np.where(np.arange(8000) == row, 1e9, y)
    errors = [
        root_mean_squared_error(y[6000:], regressor().fit(X[:6000], t[:6000]).predict(X[6000:]))
        for t in (wild, y)
    ]
    assert errors[0] < 1.15 * errors[1]


def test_the_absolute_loss_finds_the_median():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (8000, 1)).astype(float)
    y = (1 + X[:, 0]) * rng.exponential(size=8000)
    model = regressor(loss="epsilon_insensitive", epsilon=0.0).fit(X, y)
    assert model.predict([[0], [1]]) == pytest.approx([np.log(2), 2 * np.log(2)], rel=0.15)


def test_weights_shift_the_odds():
    y = np.arange(4000) % 2
    model = classifier().fit(np.zeros((4000, 1)), y, sample_weight=np.where(y, 3e-5, 1e-5))
    assert model.predict_proba([[0]])[0, 1] == pytest.approx(0.75, abs=0.02)


def test_missing_values_ids_and_their_pairs_are_learned():
    rng = np.random.default_rng(0)
    rows = 30_000
    user, shop = rng.integers(0, 40, rows), rng.integers(0, 12, rows)
    is_missing = rng.random(rows) < 0.3
    y = rng.normal(size=(40, 12))[user, shop] + 2 * is_missing + 0.1 * rng.normal(size=rows)
    price = np.where(is_missing, np.nan, rng.normal(size=rows))
    X = pd.DataFrame({"user": user, "shop": [f"shop {s}" for s in shop], "price": price})
    model = in_pipeline(regressor()).fit(X[:-2000], y[:-2000])
    assert root_mean_squared_error(y[-2000:], model.predict(X[-2000:])) < 0.3


def test_ready_made_features_are_split_on(tmp_path):
    X = np.random.default_rng(0).normal(size=(6000, 3))
    lines = (f"{int(a * b > 0)} 1:{a:.4f} 7:{b:.4f} 90:{c:.4f}\n" for a, b, c in X)
    (tmp_path / "log.libsvm").write_text("".join(lines))
    report = op.replay(tmp_path / "log.libsvm", "gbdt", window=2000)
    assert report.recent["accuracy"] > 0.95


def test_it_follows_a_drift():
    X = np.random.default_rng(0).normal(size=(12_000, 2))
    y = (X[:, 0] > 0) ^ (np.arange(12_000) >= 8000)
    assert classifier().fit(X, y).score(X[8000:], y[8000:]) > 0.95


def test_a_frozen_scorer_holds_no_rows():
    X, y = make_friedman1(20_000, random_state=0)
    model = regressor().fit(X.astype("float32"), y)
    marks = [X[row, 0].astype("float32").tobytes() for row in range(0, 20_000, 500)]
    assert all(mark in pickle.dumps(model) for mark in marks[:3])
    frozen = pickle.dumps(model.freeze())
    assert len(frozen) < 100_000
    assert not any(mark in frozen for mark in marks)


def test_the_window_bounds_the_state():
    X, y = make_friedman1(6000, random_state=0)
    assert len(pickle.dumps(regressor(window=500, n_estimators=8).fit(X, y))) < 50_000
