import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import naive_bayes

import onepass as op

CASES = [
    ("GaussianNB", {}),
    ("GaussianNB", {"priors": [0.2, 0.5, 0.1, 0.1, 0.1], "var_smoothing": 0.0}),
    ("CategoricalNB", {}),
    ("CategoricalNB", {"alpha": 1e-6, "min_categories": 7, "fit_prior": False}),
    ("MultinomialNB", {}),
    ("MultinomialNB", {"alpha": np.linspace(0.1, 2, 29), "class_prior": [0.4, 0.3, 0.1, 0.1, 0.1]}),
    ("BernoulliNB", {}),
    ("BernoulliNB", {"alpha": 0.01, "binarize": 1.5}),
]
ATTRIBUTES = [
    *("class_count_", "class_prior_", "class_log_prior_", "theta_", "var_"),
    *("feature_count_", "feature_log_prob_", "category_count_", "n_categories_"),
]


def data(name, rows=600, classes=5):
    rng = np.random.default_rng(0)
    y = rng.integers(0, classes, rows)
    if name == "GaussianNB":
        return rng.normal(size=(rows, 29)) * np.geomspace(0.01, 100, 29) + y[:, None] / 100, y
    return rng.poisson(np.geomspace(0.005, 1, 29) * (1 + y[:, None] / 3)).astype(float), y


def assert_same(ours, theirs, X, rtol=1e-9):
    for name in filter(lambda name: hasattr(theirs, name), ATTRIBUTES):
        for mine, expected in zip(getattr(ours, name), getattr(theirs, name), strict=True):
            assert_allclose(mine, expected, rtol=rtol, atol=1e-12, err_msg=name)
    for method in ("predict_joint_log_proba", "predict_log_proba", "predict_proba"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol, atol=1e-9)


@pytest.mark.parametrize(("name", "params"), CASES)
def test_any_order_and_chunking_gives_the_batch_model(name, params):
    X, y = data(name)
    ours = getattr(op, name)(**params)
    for rows in np.split(np.argsort(-y, kind="stable"), [1, 2, 50, 400]):
        ours.progressive(X[rows], y[rows])
    assert_same(ours, getattr(naive_bayes, name)(**params).fit(X, y), X)


@pytest.mark.parametrize(("name", "params"), CASES[1:])
def test_weights_count_as_in_scikit_learn(name, params):
    X, y = data(name)
    weights = np.random.default_rng(1).exponential(size=len(y))
    theirs = getattr(naive_bayes, name)(**params).fit(X, y, weights)
    assert_same(getattr(op, name)(**params).fit(X, y, weights), theirs, X)


@pytest.mark.parametrize("shared", [0, 100])
@pytest.mark.parametrize(("name", "params"), CASES)
def test_merging_is_exact(name, params, shared):
    X, y = data(name)
    start = getattr(op, name)(**params)
    start.partial_fit(X[:shared], y[:shared])
    parts = [pickle.loads(pickle.dumps(start)) for _ in range(3)]
    for part, rows in zip(parts, np.array_split(np.arange(shared, len(y)), 3), strict=True):
        part.partial_fit(X[rows], y[rows])
    merged = op.merge(parts, start=start if shared else None)
    assert_same(merged, getattr(naive_bayes, name)(**params).fit(X, y), X)


@pytest.mark.parametrize("classes", [2, 3, 9, 20, 32, 35, 70])
@pytest.mark.parametrize("name", ["MultinomialNB", "BernoulliNB"])
def test_counts_take_any_number_of_classes(name, classes):
    X, y = data(name, classes=classes)
    X = sparse.csr_array(X)
    assert_same(getattr(op, name)().fit(X, y), getattr(naive_bayes, name)().fit(X, y), X)


def test_the_tables_of_categories_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        op.CategoricalNB().fit(*data("CategoricalNB")).category_count_[0][0, 0] = 1


def test_mixed_columns_multiply_the_two_models():
    numbers, y = data("GaussianNB")
    codes, _ = data("CategoricalNB")
    X = np.stack([numbers, codes], axis=2).reshape(len(y), -1)
    ours = op.MixedNB(categorical_features=list(range(1, 58, 2)), var_smoothing=0).fit(X, y)
    gaussian = naive_bayes.GaussianNB(var_smoothing=0).fit(numbers, y)
    expected = gaussian.predict_joint_log_proba(numbers) - np.log(gaussian.class_prior_)
    expected += naive_bayes.CategoricalNB().fit(codes, y).predict_joint_log_proba(codes)
    assert_allclose(ours.predict_joint_log_proba(X), expected, rtol=1e-10)


@pytest.mark.parametrize("name", ["GaussianNB", "CategoricalNB", "MultinomialNB", "BernoulliNB"])
def test_thousands_of_features_do_not_underflow(name):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 3, (60, 5000)), np.arange(60) % 3
    theirs = getattr(naive_bayes, name)().fit(X, y)
    assert_allclose(
        getattr(op, name)().fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-8
    )


def test_bernoulli_counts_the_absent_among_many_rare_features():
    X = sparse.random_array((3000, 20_000), density=0.001, format="csr", random_state=0)
    y = np.arange(3000) % 2
    assert_same(op.BernoulliNB().fit(X, y), naive_bayes.BernoulliNB().fit(X, y), X[:50])


def test_a_huge_code_takes_little_memory_and_an_unseen_one_says_nothing():
    model = op.CategoricalNB().fit([[0, 16_000_000], [1, 5], [1, 5]], ["a", "b", "b"])
    assert len(pickle.dumps(model)) < 2000
    assert_allclose(model.predict_proba([[7, 16_000_000]]), [[0.5, 0.5]], rtol=1e-6)
    assert_allclose(model.predict_proba([[7, 16_000_001]]), [[1 / 3, 2 / 3]])


@pytest.mark.parametrize(
    ("model", "bad"),
    [
        (op.CategoricalNB(), -1),
        (op.CategoricalNB(), 0.5),
        (op.CategoricalNB(), 2**24),
        (op.MultinomialNB(), -1),
        (op.BernoulliNB(binarize=None), 2),
    ],
)
def test_values_outside_the_model_are_refused_by_place(model, bad):
    with pytest.raises(ValueError, match="row 1, column 0"):
        model.fit([[0, 1], [bad, 1]], [0, 1])


def test_priors_must_match_the_classes():
    X = np.arange(6.0).reshape(3, 2)
    with pytest.raises(ValueError, match="Number of priors"):
        op.GaussianNB(priors=[0.5, 0.3, 0.2]).fit(X, [0, 1, 1])
    model = op.GaussianNB(priors=[0.3, 0.7]).partial_fit(X, [1, 0, 1])
    with pytest.raises(ValueError, match="Number of priors"):
        model.learn_one(X[0], 2)
    assert model.class_prior_.tolist() == [0.3, 0.7]
