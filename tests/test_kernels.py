import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import onepass as op

KERNELS = ["linear", "polynomial", "rbf", "laplacian"]
REGRESSION_LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
CLASS_LOSSES = ["hinge", "perceptron", "squared_hinge", "modified_huber", "log_loss"]


def wave(rows, width=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.1 * rng.normal(size=rows)


@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
@pytest.mark.parametrize("loss", REGRESSION_LOSSES + CLASS_LOSSES)
def test_a_linear_kernel_reproduces_sgd(loss, schedule):
    X, y = wave(200)
    y += X[:, 0]
    shared = {"loss": loss, "alpha": 0.01, "learning_rate": schedule, "eta0": 0.02, "power_t": 0.3}
    ours = shared | {"kernel": "linear", "budget": None, "fit_intercept": True}
    theirs = shared | {"shuffle": False}
    if loss in REGRESSION_LOSSES:
        expected = linear_model.SGDRegressor(**theirs).partial_fit(X, y).predict(X)
        assert_allclose(op.KernelSGDRegressor(**ours).fit(X, y).predict(X), expected, atol=1e-10)
    for labels in np.where(y > 0, "up", "down"), np.digitize(y, [-0.5, 0.5]):
        peer = linear_model.SGDClassifier(**theirs).partial_fit(X, labels, np.unique(labels))
        model = op.KernelSGDClassifier(**ours).fit(X, labels)
        assert_allclose(model.decision_function(X), peer.decision_function(X), atol=1e-10)
        if hasattr(peer, "predict_proba"):
            assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("budget", [None, 1, 37])
@pytest.mark.parametrize("kernel", KERNELS)
def test_sgd_follows_the_recursion(kernel, budget):
    X, y = wave(150)
    gram, coefficients, expected = pairwise_kernels(X, metric=kernel), np.zeros(len(X)), []
    for t in range(len(X)):
        expected.append(gram[t] @ coefficients)
        coefficients *= 1 - 0.005 * 0.5
        coefficients[t] = 0.005 * (y[t] - expected[t])
        coefficients[: max(0, t + 1 - (budget or len(X)))] = 0
    model = op.KernelSGDRegressor(
        kernel=kernel, budget=budget, eta0=0.005, alpha=0.5, fit_intercept=False
    )
    assert_allclose(model.progressive(X, y), expected, atol=1e-12)
    assert len(model.centers_) == (budget or len(X))
    expansion = pairwise_kernels(X, model.centers_, metric=kernel) @ model.dual_coef_
    assert_allclose([model.predict(X), expansion], [gram @ coefficients] * 2, atol=1e-12)


def test_merging_near_rows_keeps_few_centres_and_the_accuracy():
    X, y = wave(3000, 2)
    merged = op.KernelSGDRegressor(gamma=1, merge_radius=0.3)
    exact = op.KernelSGDRegressor(gamma=1, budget=None)
    errors = [np.mean((model.progressive(X, y) - y)[1000:] ** 2) for model in (merged, exact)]
    gaps = pairwise_kernels(merged.centers_, metric="rbf", gamma=1) - np.eye(len(merged.centers_))
    assert gaps.max() < np.exp(-(0.3**2))
    assert errors[0] < 1.3 * errors[1]


def engel(X, y, gamma, nu, budget):
    """The paper's recursion, with its two explicit inverses."""
    centers, Q, P, c, ahead = X[:1], np.eye(1), np.eye(1), y[:1].copy(), [0.0]
    for x, target in zip(X[1:], y[1:], strict=True):
        k = np.exp(-gamma * ((centers - x) ** 2).sum(axis=1))
        a, error = Q @ k, target - k @ c
        ahead.append(k @ c)
        if 1 - k @ a > nu and len(centers) < budget:
            v = np.r_[-a, 1]
            Q, c = np.pad(Q, (0, 1)) + np.outer(v, v) / (1 - k @ a), np.r_[c, 0]
            c += v * error / (1 - k @ a)
            P, centers = np.pad(P, (0, 1)), np.vstack([centers, x])
            P[-1, -1] = 1
        else:
            gain = P @ a / (1 + a @ P @ a)
            P -= np.outer(gain, a @ P)
            c += Q @ gain * error
    return ahead, centers, c


@pytest.mark.parametrize("budget", [13, 1000])
def test_krls_matches_the_paper(budget):
    X, y = wave(300)
    model = op.KernelRLSRegressor(gamma=0.7, nu=0.1, budget=budget, alpha=0, fit_intercept=False)
    ahead, centers, coefficients = engel(X, y, 0.7, 0.1, budget)
    assert_allclose(model.progressive(X, y), ahead, atol=1e-8)
    assert_allclose(model.centers_, centers)
    assert_allclose(model.dual_coef_, coefficients, atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
def test_krls_without_a_threshold_is_kernel_ridge(kernel):
    X, y = wave(90, 5)
    Y = np.c_[y, y**2]
    model = op.KernelRLSRegressor(kernel=kernel, nu=0, budget=None, alpha=0.1, fit_intercept=False)
    expected = KernelRidge(kernel=kernel, alpha=0.1).fit(X[:70], Y[:70]).predict(X)
    assert_allclose(model.fit(X[:70], Y[:70]).predict(X), expected, atol=1e-7)


def test_krls_with_forgetting_follows_a_change():
    X, y = wave(3000, 2)
    y[1500:] *= -1
    ahead = op.KernelRLSRegressor(forgetting=0.99, alpha=0.01).progressive(X, y)
    assert np.median(np.abs(ahead - y)[2500:]) < 0.15


@pytest.mark.parametrize("settings", [{}, {"alpha": 0, "fit_intercept": False}], ids=str)
def test_krls_reaches_the_published_error_on_mackey_glass(data_dir, settings):
    series = np.loadtxt(data_dir / "series" / "mg30.dat")
    X = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(10), series[:-1]], 11)
    model = op.KernelRLSRegressor(gamma=1 / (2 * 0.6**2), nu=5e-3, **settings)
    errors = model.progressive(X, series[1:]) - series[1:]
    assert 10 * np.log10(np.mean(errors[1000:] ** 2)) < -45.61 + 1


@pytest.mark.parametrize(
    "model",
    [
        op.KernelSGDClassifier(),
        op.KernelSGDClassifier("log_loss", gamma=2),
        op.KernelApproximation(op.Nystroem(gamma=2), op.AdaGradClassifier()),
        op.KernelApproximation(
            op.RandomFourierFeatures(gamma=2, random_state=0), op.AdaGradClassifier()
        ),
    ],
)
def test_bananas(data_dir, model):
    X, y = load_svmlight_file(data_dir / "streams" / "banana.libsvm")
    ahead = model.progressive(X, y)
    positive = ahead > 0 if ahead.ndim == 1 else ahead[:, 1] > 0.5
    assert np.mean(positive == (y > 0)) > 0.87


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", [op.KernelSGDRegressor, op.KernelRLSRegressor])
def test_extreme_values_leave_everything_finite(kind, kernel):
    table = np.random.default_rng(1).choice([0, 1e-300, 1e-30, 1, -1e15, 1e30, -1e30], (500, 6))
    model, X = kind(kernel=kernel, degree=9, budget=40), table[:, 2:]
    assert np.isfinite(model.progressive(X, table[:, 0], np.abs(table[:, 1]))).all()
    assert np.isfinite(model.predict(X)).all()


def test_the_default_gamma_counts_the_columns_of_records():
    X, y = wave(50, 2)
    records = [{"a": a, "b": b, "kind": "xyz"[i % 3]} for i, (a, b) in enumerate(X)]
    usual, given = (
        op.Pipeline(op.Encoder(), op.KernelRLSRegressor(gamma=g)) for g in (None, 1 / 3)
    )
    assert_allclose(usual.progressive(records, y), given.progressive(records, y))


def test_an_oversized_rate_does_not_diverge():
    X, y = wave(500)
    assert np.abs(op.KernelSGDRegressor(eta0=100.0).progressive(X, y)).max() < 30


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (op.KernelSGDRegressor(gamma=0), r"gamma must be in the range \(0, inf\); got 0"),
        (op.KernelSGDRegressor(budget=0), r"budget must be in the range \[1, inf\)"),
        (op.KernelSGDRegressor("hinge"), "loss must be one of .*squared_error"),
        (op.KernelSGDRegressor(kernel="cosine"), "kernel.*laplacian"),
        (op.KernelSGDRegressor(kernel="linear", merge_radius=1), "needs the rbf"),
        (op.KernelRLSRegressor(budget=10**6), "GiB.*smaller budget"),
        (op.KernelRLSRegressor(degree=2.5), "degree must be whole"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*wave(5))


def test_scores_are_the_expansion_for_any_order_of_classes():
    X, y = wave(200)
    for labels in y > 0, y < 0, np.digitize(y, [-0.5, 0.5]):
        model = op.KernelSGDClassifier().partial_fit(X, labels)
        scores = rbf_kernel(X, model.centers_) @ model.dual_coef_.T + model.intercept_
        assert_allclose(model.decision_function(X), scores.squeeze(), atol=1e-12)


@pytest.mark.parametrize("kind", [op.KernelSGDRegressor, op.KernelRLSRegressor])
def test_what_was_scored_last_does_not_change_what_is_learned(kind):
    X, y = wave(120)
    scored, plain = kind(budget=40), kind(budget=40)
    for t, (x, target) in enumerate(zip(X, y, strict=True)):
        scored.predict_one(X[t - t % 3])
        for model in (scored, plain, scored, plain):
            model.learn_one(x, target)
    assert scored.dual_coef_.tolist() == plain.dual_coef_.tolist()
