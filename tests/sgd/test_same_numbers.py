"""The SGD family gives scikit-learn's coefficients, over a seeded grid of options."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file

import onepass as op

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

REGRESSION_LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
LOSSES = ["hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", *REGRESSION_LOSSES]
# scikit-learn 1.8 gives its one-class SVM half the penalty, and so is no oracle for it.
ONE_CLASS = "SGDRegressor" if sklearn.__version__.startswith("1.8.") else "SGDOneClassSVM"
NAMES = ["SGDClassifier"] * 4 + ["SGDRegressor"] * 2 + [ONE_CLASS, "Perceptron"]


def draw(seed, is_sparse):
    """A class, options and data on which no departure applies: steps are too small to overshoot."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    name, rows, width = NAMES[seed % len(NAMES)], 150, pick(1, 3, 8, 21, 40)
    X = rng.uniform(-1, 1, (rows, width)) * (rng.random((rows, width)) < 0.7) / np.sqrt(width)
    y = X @ rng.normal(0, 2, width) + 0.3 * rng.normal(size=rows) + 0.2
    options = {
        "fit_intercept": pick(True, True, False),
        "shuffle": pick(True, True, False),
        "random_state": seed,
        "eta0": pick(0.01, 0.1),
        "max_iter": pick(1, 4, 40),
        # On sparse rows scikit-learn's objective has other norms.
        "tol": None if is_sparse else pick(None, 1e-3, 1e-2),
    }
    if name == "SGDOneClassSVM":
        options["nu"] = pick(0.1, 0.5)
    else:
        options["penalty"] = pick(None, "l2", "l1", "elasticnet")
        options["alpha"] = pick(1e-4, 0.003, 0.05)
        options["n_iter_no_change"] = pick(2, 5)
    if name != "Perceptron":
        options["learning_rate"] = pick("constant", "optimal", "invscaling", "adaptive")
        options["power_t"] = pick(0.25, 0.5, 0.3)
        if options.get("penalty") not in ("l1", "elasticnet"):
            options["average"] = pick(False, False, True, 100)
    if name in ("SGDClassifier", "SGDRegressor"):
        losses = LOSSES if name == "SGDClassifier" else REGRESSION_LOSSES
        options["loss"] = losses[seed // len(NAMES) % len(losses)]
        if options["loss"].startswith("squared") and options["learning_rate"] == "optimal":
            options["learning_rate"] = "invscaling"
        if options["learning_rate"] == "optimal":
            options["alpha"] = 0.05
        if options["loss"] == ("hinge" if name == "SGDClassifier" else "epsilon_insensitive"):
            options["learning_rate"] = pick("pa1", "pa2", options["learning_rate"])
    if name in ("SGDClassifier", "Perceptron"):
        y = np.argsort(np.argsort(y)) ** 2 * pick(2, 2, 3, 10) // rows**2
        options["class_weight"] = pick(None, None, {0: 0.5, 1: 1.5}, "balanced")
    if options.get("learning_rate") in ("pa1", "pa2"):
        # Short rows overshoot through the intercept, which magnifies rounding without bound.
        X = X + 2 * np.sign(X)
        options["average"] = bool(options.get("average"))
    if options.get("average"):
        # scikit-learn's lazy average loses digits under long, strong shrinkage.
        options["max_iter"] = min(options["max_iter"], 8)
    weights = pick(None, rng.uniform(0.2, 1.5, rows))
    return name, options, sparse.csr_array(X) if is_sparse else X, y, weights


def pair(name, options, X):
    decay = 0.01 if sparse.issparse(X) else 1.0
    return getattr(op, name)(**options, intercept_decay=decay), getattr(linear_model, name)(
        **options
    )


def assert_same(ours, theirs, X, tolerance=1e-8):
    for name in ("coef_", "intercept_", "offset_", "n_iter_", "t_"):
        assert hasattr(ours, name) == hasattr(theirs, name)
        if hasattr(theirs, name):
            found, expected = getattr(ours, name), getattr(theirs, name)
            assert np.shape(found) == np.shape(expected)
            assert_allclose(found, expected, tolerance, tolerance, err_msg=f"{name} of {ours}")
    for method in ("decision_function", "predict_proba", "score_samples"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(theirs, method):
            assert_allclose(
                getattr(ours, method)(X), getattr(theirs, method)(X), atol=10 * tolerance
            )


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("first", range(0, 288, 36))
def test_fit(first, is_sparse):
    for seed in range(first, first + 36):
        name, options, X, y, weights = draw(seed, is_sparse)
        ours, theirs = (model.fit(X, y, sample_weight=weights) for model in pair(name, options, X))
        assert_same(ours, theirs, X)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("first", range(0, 216, 72))
def test_partial_fit(first, is_sparse):
    for seed in range(first, first + 72):
        name, options, X, y, weights = draw(seed, is_sparse)
        options["shuffle"] = False
        if options.get("class_weight") == "balanced":
            del options["class_weight"]
        extra = {"classes": np.unique(y)} if y.dtype.kind == "i" else {}
        models = pair(name, options, X)
        assert_same(*(m.partial_fit(X, y, sample_weight=weights, **extra) for m in models), X)


@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("extra", [{}, {"penalty": "elasticnet"}, {"average": True}], ids=str)
def test_single_precision_is_within_1e_4(extra, container, classes):
    rng = np.random.default_rng(0)
    X = container(rng.normal(size=(400, 37)).astype(np.float32))
    y = rng.integers(0, classes, 400)
    options = {"loss": "log_loss", "learning_rate": "constant", "shuffle": False, **extra}
    ours, theirs = (m.partial_fit(X, y, range(classes)) for m in pair("SGDClassifier", options, X))
    assert ours.coef_.dtype == np.float32
    assert_same(ours, theirs, X, 1e-4)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("generator", [int, np.random.RandomState])
def test_early_stopping(classes, generator):
    """Without an L2 penalty, scikit-learn's held-out scores are right."""
    rng = np.random.default_rng(1)
    X, weights = rng.normal(size=(500, 5)), rng.uniform(0.5, 1.5, 500)
    y = X[:, 0] + rng.normal(size=500)
    name = "SGDClassifier" if classes else "SGDRegressor"
    y = np.argsort(np.argsort(y)) * classes // 500 if classes else y
    options = {"early_stopping": True, "penalty": None, "learning_rate": "adaptive"}
    models = [m.set_params(random_state=generator(3)) for m in pair(name, options, X)]
    assert_same(*(model.fit(X, y, sample_weight=weights) for model in models), X)


@pytest.mark.parametrize("seed", range(16))
def test_initial_coefficients_warm_starts_and_changed_parameters(seed):
    name, options, X, y, _ = draw(seed, False)
    options = options | {"warm_start": True} | ({"average": False} if "average" in options else {})
    ours, theirs = pair(name, options, X)
    shape = getattr(op, name)(**options).fit(X, y).coef_.shape
    coef = np.random.default_rng(0).normal(size=shape)
    for model in (ours, theirs):
        model.fit(X, y, coef.copy(), np.full(shape[:-1] or 1, 0.3))
        model.set_params(eta0=0.02).fit(X, y)
        model.set_params(eta0=0.03, shuffle=False).partial_fit(X, y)
    assert_same(ours, theirs, X)


def test_default_fit_on_a9a(data_dir):
    X, y = load_svmlight_file(str(data_dir / "sparse/a9a.libsvm.gz"))
    X = sparse.csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)))
    options = {"random_state": 0, "max_iter": 5, "tol": None}
    ours, theirs = (model.fit(X, y) for model in pair("SGDClassifier", options, X))
    assert_same(ours, theirs, X)
    assert_array_equal(ours.predict(X), theirs.predict(X))
