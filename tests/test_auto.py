"""The default model: as good as its best member when shipped, and better while it learns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, root_mean_squared_error

import onepass as op


def pipeline(learner):
    return op.Pipeline(op.Encoder(bits=16), learner)


def orders(rows, seed=0):
    """A price that matters in steps, a user's taste for an item, and a linear effect."""
    tastes = np.random.default_rng(99).normal(size=(2, 30))
    rng = np.random.default_rng(seed)
    user, item = rng.integers(0, 30, (2, rows))
    price, age = rng.normal(size=(2, rows))
    signal = tastes[0, user] * tastes[1, item] + 2 * ((price > 0) & (age > 0.5)) + age
    X = pd.DataFrame(
        {"user": [f"u{u}" for u in user], "item": [f"i{i}" for i in item]}
        | {"price": price, "age": age}
    )
    return X, signal + 0.3 * rng.normal(size=rows)


def test_it_is_as_good_as_its_best_member_on_later_rows():
    X, y = orders(20_000)
    fresh, truth = orders(4000, seed=1)
    learners = [op.AdaGradRegressor(), op.FMRegressor(), op.OnlineGradientBoostingRegressor()]
    auto, *members = (
        root_mean_squared_error(truth, pipeline(learner).fit(X, y).freeze().predict(fresh))
        for learner in (op.AutoRegressor(), *learners)
    )
    assert auto < 1.02 * min(members)


def test_a_hopeless_log_stays_at_the_base_rate():
    X, _ = orders(20_000)
    rng = np.random.default_rng(3)
    # Long runs of one label reward chasing the latest rows, which a frozen model cannot do.
    y = np.repeat(rng.random(400) < 0.3, 50)
    model = pipeline(op.AutoClassifier())
    assert log_loss(y[2000:], model.progressive(X, y)[2000:]) < 0.2
    chances = model.freeze().predict_proba(X)[:, 1]
    assert np.abs(chances - y.mean()).mean() < 0.06


def test_a_key_s_last_value_counts_only_while_labels_come():
    rng = np.random.default_rng(0)
    levels = np.cumsum(rng.normal(size=(1500, 8)), axis=0).ravel()
    X = pd.DataFrame({"station": [f"s{at % 8}" for at in range(len(levels))]})
    ahead = pipeline(op.AutoRegressor()).progressive(X, levels)
    assert root_mean_squared_error(levels[4000:], ahead[4000:]) < 1.15  # the floor is 1


def test_after_fit_it_predicts_as_if_frozen_and_goes_on_learning():
    X, y = orders(4000)
    model = pipeline(op.AutoRegressor()).fit(X, y)
    assert_allclose(
        model.predict(X),
        pipeline(op.AutoRegressor()).partial_fit(X, y).freeze().predict(X),
        atol=0.3,
    )
    assert_allclose(model.predict(X), model.freeze().predict(X), atol=0.05)
    first = model.predict(X[:1])
    assert model.progressive(X, y)[0] == pytest.approx(first[0])


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_way_of_feeding_and_the_threads_change_no_bit(classes):
    X, y = orders(5000)
    y = np.digitize(y, np.arange(classes - 1)) if classes else y
    make = op.AutoClassifier if classes else op.AutoRegressor
    threads = op.get_threads()
    try:
        op.set_threads(1)
        whole = pipeline(make()).partial_fit(X, y)
        op.set_threads(2)
        parts = pipeline(make()).partial_fit(X[:1111], y[:1111])
    finally:
        op.set_threads(threads)
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(X[1111:4000], y[1111:4000])
    for record, target in zip(X[4000:].to_dict("records"), y[4000:].tolist(), strict=True):
        parts.learn_one(record, target)
    method = "predict_proba" if classes else "predict"
    assert_array_equal(getattr(parts, method)(X), getattr(whole, method)(X))


def test_members_that_earn_nothing_sleep_and_wake():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900_000, 2)).astype("float32")
    noise = rng.normal(size=len(X))
    model = op.AutoRegressor().partial_fit(X[:70_000], (X[:, 0] + noise)[:70_000])
    assert_allclose(model.blend_, [1, 0, 0], atol=0.05)
    assert model.blend_[2] == 0
    later = np.abs(X[:, 1]) + noise
    assert model.partial_fit(X[70_000:], later[70_000:]).blend_[2] > 0.3


@pytest.mark.parametrize("frozen", [False, True])
def test_contributions_credit_what_only_trees_and_pairs_see(frozen):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(8000, 3)), columns=["a", "b", "noise"])
    y = 3.0 * ((X.a > 0) == (X.b > 0)) + 0.1 * rng.normal(size=8000)
    model = pipeline(op.AutoRegressor()).partial_fit(X, y)
    model = model.freeze() if frozen else model
    record = {"a": 1.0, "b": 1.2, "noise": 0.4}
    parts = model.contributions(record)
    assert sum(parts.values()) == pytest.approx(model.predict_one(record))
    assert parts["(intercept)"] == pytest.approx(1.5, abs=0.3)
    assert sum(size for name, size in parts.items() if name[0] in "ab") > 1.2
    assert abs(sum(size for name, size in parts.items() if name.startswith("noise"))) < 0.1


def test_weights_are_those_of_the_linear_member():
    X, y = orders(3000)
    auto, linear = (
        pipeline(m).partial_fit(X, y) for m in (op.AutoRegressor(), op.AdaGradRegressor())
    )
    assert auto.top_features(5) == linear.top_features(5)
    assert auto.weight("user", "u3") == linear.weight("user", "u3")


def test_hundreds_of_classes_of_text_lose_nothing_to_the_linear_learner():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 150, 6000)
    texts = [f"about topic{label} and word{rng.integers(50)} of the day" for label in y]
    log = pd.DataFrame({"text": texts, "y": y.astype(str)}).replace({"y": {r"^": "c"}}, regex=True)
    auto, linear = (op.replay(log, name, label="y", window=2000) for name in ("auto", "adagrad"))
    assert auto.recent["log_loss"] < 1.01 * linear.recent["log_loss"]


def test_late_labels_are_judged_on_what_was_served():
    X, _ = orders(20_000)
    y = np.repeat(np.random.default_rng(3).random(400) < 0.3, 50)
    report = op.replay(X.assign(y=y), "auto", label="y", delay=1000, window=10_000)
    assert report.recent["log_loss"] < 1.04 * log_loss(y[-10_000:], np.full(10_000, y.mean()))


def test_without_its_trees_it_merges():
    fresh, truth = orders(3000, seed=9)
    shards = [pipeline(op.AutoRegressor(trees=False)).partial_fit(*orders(8000, s)) for s in (1, 2)]
    errors = [
        root_mean_squared_error(truth, model.freeze().predict(fresh))
        for model in (op.merge(shards), *shards)
    ]
    assert errors[0] < 1.05 * min(errors[1:])
    with pytest.raises(ValueError, match="trees=False"):
        op.merge([pipeline(op.AutoRegressor()).partial_fit(*orders(50, s)) for s in (1, 2)])


@pytest.mark.parametrize("model", ["auto", "gbdt", "fm"])
def test_a_target_far_from_zero_is_near_from_the_second_row(model):
    X, y = orders(100)
    found = op.replay(X.assign(y=y + 1e4), model, label="y", predictions=True).predictions
    assert np.abs(found["prediction"][1:] - 1e4).max() < 20
