"""The regression tree, calibrated probabilities, and adaptive random forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.tree import DecisionTreeRegressor

import onepass as op

REGRESSORS = [op.HoeffdingTreeRegressor, op.AdaptiveForestRegressor]
FORESTS = [op.AdaptiveForestClassifier, op.AdaptiveForestRegressor]


def friedman(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 8))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    return X, y + 5 * X[:, 4] + rng.normal(size=rows)


def target_for(kind, y):
    return (y > np.median(y)).astype(int) if "Classifier" in kind.__name__ else y


def rmse(found, y):
    return np.sqrt(np.mean((found - y) ** 2))


def river_predictions(model, X, y):
    ahead = []
    for x, target in zip(X.tolist(), y.tolist(), strict=True):
        ahead.append(model.predict_one(dict(enumerate(x))) or 0)
        model.learn_one(dict(enumerate(x)), target)
    return np.array(ahead)


def test_a_regression_split_is_the_best_one():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 12, (500, 4)) * [1, 1e-6, 1e9, -3.0]
    y = 1e9 + 2 * (X[:, 1] > 4.5e-6) + 0.1 * X[:, 0] + rng.normal(size=500)
    weights = rng.integers(1, 4, 500)
    tree = op.HoeffdingTreeRegressor(grace_period=weights.sum(), leaf_prediction="mean")
    stump = DecisionTreeRegressor(max_depth=1).fit(X, y - 1e9, weights)
    assert_allclose(tree.fit(X, y, weights).predict(X) - 1e9, stump.predict(X), atol=1e-5)
    assert tree.feature_importances_.tolist() == [0, 1, 0, 0]


def test_a_regression_tree_splits_categories_and_a_column_that_only_grows():
    rng = np.random.default_rng(0)
    X = np.c_[np.arange(6000), rng.integers(0, 40, 6000)]
    y = 5.0 * (X[:, 1] == 17) + 3 * (X[:, 0] > 100)
    tree = op.HoeffdingTreeRegressor(categorical_features=[1], leaf_prediction="mean").fit(X, y)
    assert_allclose(tree.predict([[6000, 17], [6000, 18], [6000, 999]]), [8, 3, 3], atol=0.3)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_units_do_not_matter(kind):
    X, y = friedman(2000)
    plain = kind(random_state=0).progressive(X, y)
    scaled = kind(random_state=0).progressive(X * 2.0 ** np.arange(-40, 40, 10), y * 2**50)
    assert_allclose(scaled / 2**50, plain, rtol=1e-9)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize("row", [0, 5, 1000])
def test_a_wild_row_does_no_lasting_harm(kind, row):
    X, y = friedman(4000)
    clean = kind(random_state=0).progressive(X, y)
    X[row, 3], y[row] = -1e30, 1e30
    spoiled = kind(random_state=0).progressive(X, y)
    assert rmse(spoiled[3000:], y[3000:]) < 1.25 * rmse(clean[3000:], y[3000:])


@pytest.mark.parametrize("kind", REGRESSORS)
def test_predictions_stay_within_the_targets(kind):
    X, y = friedman(2000)
    y = np.maximum(y - 14, 0)
    found = kind(random_state=0).fit(X, y).predict(10 * X - 5)
    assert found.min() >= 0 and found.max() <= y.max() * (1 + 1e-12)


def test_a_regression_tree_stays_within_its_memory():
    X, y = friedman(20_000)
    tree = op.HoeffdingTreeRegressor(max_size=0.05, grace_period=20, tau=0.4)
    for rows in np.split(np.arange(len(y)), 50):
        assert tree.partial_fit(X[rows], y[rows]).nbytes_ <= 0.05 * 2**20
    assert tree.n_active_leaves_ < tree.n_leaves_ and tree.score(X, y) > 0.8


@pytest.mark.parametrize("kind", [op.HoeffdingTreeClassifier, op.AdaptiveForestClassifier])
@pytest.mark.parametrize("classes", [2, 5])
def test_probabilities_beat_the_base_rate_where_naive_bayes_is_too_sure(kind, classes):
    rng = np.random.default_rng(0)
    y = np.minimum(rng.geometric(0.6, 5000), classes) - 1
    X = (1.2 * y + rng.normal(size=5000))[:, None] + 0.05 * rng.normal(size=(5000, 20))
    base = log_loss(y, np.tile(np.bincount(y) / len(y), (len(y), 1)))
    model = kind(random_state=0).partial_fit(X[:0], y[:0], classes=range(classes))
    assert log_loss(y, model.progressive(X, y)) < 0.97 * base
    assert log_loss(y, op.HoeffdingTreeClassifier(calibrate=False).progressive(X, y)) > 1.1 * base


def test_calibration_keeps_the_order_of_rows():
    X, y = friedman(3000)
    raw, calibrated = (
        op.HoeffdingTreeClassifier(calibrate=on).fit(X, y > 18).predict_proba(X)[:, 1]
        for on in (False, True)
    )
    assert np.diff(calibrated[np.argsort(raw)]).min() > -1e-12
    assert roc_auc_score(y > 18, calibrated) > 0.85


def test_the_forest_is_as_accurate_as_rivers():
    theirs = pytest.importorskip("river.forest").ARFClassifier(seed=0)
    X, y = friedman(5000)
    y = np.r_[y[:2500] > 14, y[2500:] < 17].astype(int)
    ours = op.AdaptiveForestClassifier(random_state=0).progressive(X, y).argmax(axis=1)
    assert np.mean(ours == y) > np.mean(river_predictions(theirs, X, y) == y) - 0.01


@pytest.mark.parametrize(
    ("kind", "peer", "rows"),
    [
        (REGRESSORS[0], "tree.HoeffdingTreeRegressor", 4000),
        (REGRESSORS[1], "forest.ARFRegressor", 800),
    ],
)
def test_regression_is_as_close_as_rivers(kind, peer, rows):
    module, name = peer.split(".")
    theirs = getattr(pytest.importorskip(f"river.{module}"), name)
    theirs = theirs(seed=0) if module == "forest" else theirs()
    X, y = friedman(rows)
    X = (X - 0.5) * 12**0.5
    ours, theirs = kind(random_state=0).progressive(X, y), river_predictions(theirs, X, y)
    assert rmse(ours[200:], y[200:]) < 1.03 * rmse(theirs[200:], y[200:])


@pytest.mark.parametrize("kind", FORESTS)
def test_background_trees_take_over_after_a_drift(kind):
    X, y = friedman(9000)
    y = target_for(kind, np.r_[y[:6000], 28 - y[6000:]])
    forest = kind(random_state=0).fit(X[:6000], y[:6000])
    assert forest.n_replacements_.sum() <= 2
    for row in range(6000, 7000, 50):  # with a restart while background trees grow
        forest = pickle.loads(pickle.dumps(forest.partial_fit(X[row:][:50], y[row:][:50])))
    assert_array_equal(forest.predict(X), kind(random_state=0).fit(X[:7000], y[:7000]).predict(X))
    assert forest.n_replacements_.sum() >= 8
    fixed = kind(random_state=0, drift_delta=None).fit(X[:7000], y[:7000])
    assert not fixed.n_replacements_.any() and not fixed.n_warnings_.any()
    assert forest.score(X[7000:], y[7000:]) > fixed.score(X[7000:], y[7000:])


def test_a_class_or_a_key_may_arrive_while_background_trees_grow():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 2))
    y = ((x[:, 0] > 0) ^ (rng.random(6000) < np.linspace(0, 0.9, 6000))).astype(int)
    model = op.Pipeline(
        op.Encoder(), op.AdaptiveForestClassifier(random_state=0, drift_delta=1e-99)
    )
    model.fit(pd.DataFrame({"a": x[:, 0]}), y)
    late = pd.DataFrame(dict.fromkeys("bcdefgh", x[:, 1])).assign(a=x[:, 0])
    y = np.where(x[:, 1] > 0, 2, 0)
    assert np.mean(model.partial_fit(late, y).predict(late) == y) > 0.75


def test_the_regressor_is_the_weighted_mean_of_its_trees():
    X, y = friedman(2000)
    forest = op.AdaptiveForestRegressor(random_state=0).fit(X, y)
    each = np.array([tree.predict(X[:20]) for tree in forest.estimators_])
    mean = np.average(each, axis=0, weights=forest.estimator_weights_)
    variance = np.average((each - mean) ** 2, axis=0, weights=forest.estimator_weights_)
    assert_allclose(forest.predict(X[:20], return_std=True), (mean, np.sqrt(variance)))
    assert np.ptp(forest.estimator_weights_) > 0
    assert forest.feature_importances_[:5].sum() > 0.8


@pytest.mark.parametrize("kind", FORESTS)
def test_leaves_draw_their_columns(kind):
    X, y = friedman(400)
    y = target_for(kind, X[:, 3])

    def first_splits(**params):
        trees = kind(40, 0, max_depth=1, **params).fit(X, y).estimators_
        return {tree.feature_importances_.argmax() for tree in trees}

    assert first_splits(max_features=None) == first_splits(max_features=1.0) == {3}
    assert len(first_splits(max_features=1)) >= 7


@pytest.mark.parametrize("kind", FORESTS)
def test_constant_columns_do_not_stop_a_tree(kind):
    X = np.zeros((6000, 30))
    X[:, 7] = np.random.default_rng(0).random(6000)
    forest = kind(random_state=0).fit(X, target_for(kind, X[:, 7]))
    assert min(tree.n_leaves_ for tree in forest.estimators_) > 1


@pytest.mark.parametrize("kind", FORESTS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("max_features", value) for value in (0, -1, 1.5, "all")],
        *[("n_estimators", 0), ("warning_delta", 2), ("tau", -1), ("leaf_prediction", "best")],
    ],
)
def test_bad_parameters_are_named(kind, name, value):
    with pytest.raises(ValueError, match=name):
        kind(**{name: value}).fit([[0.0], [1.0]], [0, 1])


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_a_short_name_serves_a_regression_log(name):
    X, y = friedman(3000)
    log = pd.DataFrame(X).add_prefix("x").assign(site=np.resize(["a", "b", None], 3000), y=y)
    log["y"] += 20 * (log.site == "a")
    assert op.replay(log, name, label="y").metrics["rmse"] < 0.4 * log.y.std()
