import numpy as np
import pytest
from numpy.testing import assert_allclose

import onepass as op


def accuracy(model, X, y):
    return np.mean(model.progressive(X, y).argmax(axis=1) == y)


def test_it_splits_when_the_hoeffding_bound_allows():
    # The first column gains H(1/2) - H(1/4) bits, and the second nothing.
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (1000, 1))
    y = X[:, 0] ^ (np.arange(4000) // 4 % 4 == 0)
    gain = 1 + 0.25 * np.log2(0.25) + 0.75 * np.log2(0.75)
    needed = int(np.ceil(np.log(1e7) / (2 * gain**2) / 16) * 16)
    tree = op.HoeffdingTreeClassifier(grace_period=16, categorical_features=[0, 1])
    assert tree.partial_fit(X[: needed - 1], y[: needed - 1]).n_leaves_ == 1
    assert tree.partial_fit(X[needed - 1 : needed], y[needed - 1 : needed]).n_leaves_ == 2
    assert tree.feature_importances_.tolist() == [1, 0]


def test_it_learns_a_rule_over_numbers_and_categories():
    rng = np.random.default_rng(0)
    X = np.c_[rng.random((30_000, 2)), rng.integers(0, 6, 30_000) * 1000]
    y = np.where(np.isin(X[:, 2], [1000, 4000]), X[:, 0] > 0.3, X[:, 0] < 0.6).astype(int)
    tree = op.HoeffdingTreeClassifier(categorical_features=[2], leaf_prediction="mc").fit(X, y)
    assert tree.score(X, y) > 0.97 and tree.feature_importances_[1] < 0.01
    assert op.HoeffdingTreeClassifier(max_depth=1).fit(X, y).depth_ == 1


def test_it_is_as_accurate_as_rivers():
    tree = pytest.importorskip("river.tree").HoeffdingTreeClassifier()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = (X[:, 0] > 0.5) + ((X[:, 0] > -0.5) ^ (X[:, 1] > 1)).astype(int)
    right = 0
    for x, label in zip(X.tolist(), y.tolist(), strict=True):
        right += tree.predict_one(dict(enumerate(x))) == label
        tree.learn_one(dict(enumerate(x)), label)
    assert accuracy(op.HoeffdingTreeClassifier(), X, y) > right / len(y) - 0.01


@pytest.mark.parametrize("categorical", [None, [2]])
def test_memory_stays_within_its_bound_and_learning_goes_on(categorical):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(40_000, 2)), rng.integers(0, 2**24, 40_000)]
    y = (np.hypot(X[:, 0], X[:, 1]) > 1.2) ^ (rng.random(40_000) < 0.05)
    tree = op.HoeffdingTreeClassifier(
        max_size=0.03, grace_period=20, tau=0.4, categorical_features=categorical
    )
    for rows in np.split(np.arange(40_000), 100):
        assert tree.partial_fit(X[rows], y[rows]).nbytes_ <= 0.03 * 2**20
    assert tree.n_active_leaves_ < tree.n_leaves_ and tree.score(X, y) > 0.85


def test_a_bound_too_small_for_one_leaf_is_refused():
    with pytest.raises(ValueError, match="max_size"):
        op.HoeffdingTreeClassifier(max_size=0.01).fit(np.eye(500), np.arange(500) % 2)


def test_a_majority_leaf_rules_out_no_class():
    tree = op.HoeffdingTreeClassifier(leaf_prediction="mc")
    tree.partial_fit([[0.0]] * 3, [0, 0, 0], classes=[0, 1])
    assert_allclose(tree.predict_proba([[0.0]]), [[3.1 / 3.2, 0.1 / 3.2]])


@pytest.mark.parametrize("kind", [op.HoeffdingTreeClassifier, op.MixedNB])
@pytest.mark.parametrize("given", [["name"], [True, False], [-1], "name"])
def test_categorical_features_are_positions(kind, given):
    with pytest.raises(ValueError, match=r"categorical_features: .* positions .*Encoder"):
        kind(categorical_features=given).fit([[0, 1], [1, 0]], [0, 1])
