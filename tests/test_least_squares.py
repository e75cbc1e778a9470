import copy
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

import onepass as op


def problem(rows, width, targets=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, width)) + 2
    Y = X @ rng.normal(size=(width, targets)) + 3 + 0.3 * rng.normal(size=(rows, targets))
    return X, Y[:, 0] if targets == 1 else Y, rng.uniform(0.2, 3, rows)


def direct(X, y, weights, alpha=1.0, forgetting=1.0, window=None, fit_intercept=True):
    """The weighted ridge solution, with the intercept last, from one orthogonal solve."""
    rows, width = X.shape
    period = max(1, math.floor(math.log(0.5, forgetting))) if forgetting < 1 else 1
    ages = np.arange(rows)[::-1]
    root = np.sqrt(weights * forgetting**ages * (ages < (window or rows)))
    penalty = math.sqrt(alpha * forgetting ** (rows % period)) * np.eye(width, width + 1)
    design = np.vstack([np.c_[X, np.full(rows, float(fit_intercept))] * root[:, None], penalty])
    targets = np.concatenate([(y.T * root).T, np.zeros((width, *y.shape[1:]))])
    return np.linalg.lstsq(design, targets)[0]


def solution(model):
    return np.concatenate([model.coef_.T, [model.intercept_]])


SETTINGS = [
    {},
    {"alpha": 0.01, "fit_intercept": False},
    {"forgetting": 0.9},
    {"forgetting": 0.4, "alpha": 3.0},
    {"window": 25},
    {"window": 1},
    {"window": 30, "forgetting": 0.95, "fit_intercept": False},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("width", "targets"), [(1, 1), (8, 2), (19, 1), (3, 9)])
def test_equals_weighted_ridge_at_every_step(settings, width, targets):
    X, y, weights = problem(70, width, targets)
    ahead = op.RLSRegressor(**settings).progressive(X, y, weights)
    model = op.RLSRegressor(**settings)
    for t in range(1, len(X)):
        model.learn_one(X[t - 1], y[t - 1], weights[t - 1])
        expected = direct(X[:t], y[:t], weights[:t], **settings)
        assert_allclose(solution(model), expected, atol=1e-10)
        assert_allclose(ahead[t], np.r_[X[t], 1] @ expected, atol=1e-9)


@pytest.mark.parametrize("settings", [*SETTINGS, {"alpha": 0}, {"alpha": 0, "forgetting": 0.9}])
@pytest.mark.parametrize(("width", "targets"), [(3, 9), (8, 1), (37, 2)])
def test_the_bits_do_not_depend_on_the_size_of_calls(settings, width, targets):
    X, y, weights = problem(200, width, targets)
    X[:, 2] = X[:, 0] - X[:, 1]
    whole, parts = op.RLSRegressor(**settings), op.RLSRegressor(**settings)
    calls = np.split(np.arange(200), np.cumsum([1, 1, 2, 3] * 15))
    ahead = [parts.progressive(X[rows], y[rows], weights[rows]) for rows in calls]
    assert_array_equal(np.concatenate(ahead), whole.progressive(X, y, weights))
    assert_array_equal(solution(parts), solution(whole))


def test_the_ridge_on_small_signals_is_that_of_ridge_regression():
    X, y, _ = problem(3000, 3)
    fading, small = 0.99 ** np.arange(3000)[::-1], 1e-3

    def fit(size, alpha):
        return op.RLSRegressor(alpha, forgetting=0.99).fit(size * X, size * y)

    shrunk = fit(small, 1.0)
    ridge = Ridge(shrunk.alpha_).fit(small * X, small * y, sample_weight=fading)
    assert_allclose(shrunk.coef_, ridge.coef_, rtol=1e-9)
    assert_allclose(fit(small, small**2).coef_, fit(1.0, 1.0).coef_, rtol=1e-9)
    assert_allclose(fit(small, 0.0).coef_, Ridge(0).fit(X, y, fading).coef_, rtol=1e-9)


@pytest.mark.parametrize("window", [None, 3, 20])
def test_no_ridge_gives_least_squares_and_the_shortest_solution_before_that(window):
    X, y, weights = problem(60, 6)
    settings = {"alpha": 0, "window": window, "fit_intercept": False}
    model = op.RLSRegressor(**settings)
    for t in range(1, len(X)):
        model.learn_one(X[t - 1], y[t - 1], weights[t - 1])
        assert_allclose(solution(model), direct(X[:t], y[:t], weights[:t], **settings), atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"forgetting": 0.95}, {"window": 100}], ids=str)
def test_no_ridge_copes_with_dependent_columns(settings):
    X, y, _ = problem(5000, 3)
    levels = np.eye(3)[np.arange(len(X)) % 3]
    wide = np.c_[X, X[:, 0] / 3 + X[:, 1] + 1000, np.full(len(X), 0.1), levels]
    model = op.RLSRegressor(alpha=0, **settings).fit(wide, y)
    independent = np.c_[X, levels[:, 1:]]
    expected = op.RLSRegressor(alpha=0, **settings).fit(independent, y).predict(independent)
    assert_allclose(model.predict(wide), expected, atol=1e-7)
    assert np.abs(model.coef_).max() < 1e3


@pytest.mark.parametrize(
    ("name", "degree", "digits"),
    [
        ("Norris", 1, 9),
        ("Pontius", 2, 9),
        ("Longley", 1, 9),
        ("Wampler1", 5, 9),
        ("Wampler4", 5, 7),
    ],
)
def test_nist_certified_values(data_dir, name, degree, digits):
    path = data_dir / "nist" / f"{name}.dat"
    certified = np.array(re.findall(r"^\s+B\d+\s+(\S+)\s+\S+\s*$", path.read_text(), re.M), float)
    table = np.loadtxt(path, skiprows=60)
    X = np.hstack([table[:, 1:] ** power for power in range(1, degree + 1)])
    model = op.RLSRegressor(alpha=0).fit(X, table[:, 0])
    assert_allclose(np.r_[model.intercept_, model.coef_], certified, rtol=10.0**-digits)


@pytest.mark.parametrize("alpha", [1.0, 0.0])
@pytest.mark.parametrize("quiet", ["zero", "constant", "collinear"])
def test_tracks_again_after_a_million_uninformative_rows(alpha, quiet):
    rng = np.random.default_rng(0)
    model = op.RLSRegressor(alpha=alpha, forgetting=0.95).fit(*problem(100, 3)[:2])
    level = rng.normal(size=10**6) if quiet == "collinear" else np.full(10**6, quiet == "constant")
    ahead = model.progressive(np.outer(level, [1.0, 0.3, -2.0]), level * 0.5)
    assert np.abs(ahead).max() < 100
    X = 10 * rng.normal(size=(300, 3))
    assert_allclose(model.partial_fit(X, X @ [4, -1, 2]).coef_, [4, -1, 2], atol=0.01)


@pytest.mark.parametrize("quiet", ["constant", "collinear"])
def test_without_a_ridge_unexcited_weights_do_not_fit_rounding_errors(quiet):
    rng = np.random.default_rng(0)
    level = rng.normal(size=5000) if quiet == "collinear" else np.ones(5000)
    X = np.r_[rng.normal(size=(200, 3)), np.outer(level, [0.1, 0.3, 0.7])]
    y = X @ [1, -2, 0.5] + 4 + 0.1 * rng.normal(size=len(X))
    model = op.RLSRegressor(alpha=0, forgetting=0.95).fit(X, y)
    assert_allclose(model.coef_, [1, -2, 0.5], atol=5)


@pytest.mark.parametrize("forgetting", [1.0, 0.99])
def test_a_pipeline_is_exact_on_a_wandering_feature_with_gaps(forgetting):
    price = 100 + np.cumsum(np.random.default_rng(0).normal(size=500))
    known = np.arange(500) % 50 != 7
    records = [{"price": p if k else None} for p, k in zip(price.tolist(), known, strict=True)]
    filled = np.where(known, price, np.cumsum(price * known) / np.cumsum(known))
    bare = op.RLSRegressor(forgetting=forgetting).progressive(filled[:, None], 1.5 * price)
    piped = op.Pipeline(op.Encoder(), op.RLSRegressor(forgetting=forgetting))
    assert_allclose(piped.progressive(records, 1.5 * price), bare, rtol=1e-6)


@pytest.mark.parametrize("spoiled", ["X", "y", "weight"])
def test_an_outlier_leaves_no_trace_once_out_of_the_window(spoiled):
    X, y, weights = problem(95, 4)
    {"X": X[:, 1], "y": y, "weight": weights}[spoiled][45] = 1e15
    model = op.RLSRegressor(window=40).fit(X, y, weights)
    assert_allclose(solution(model), direct(X[-40:], y[-40:], weights[-40:]), atol=1e-10)


def test_a_prediction_does_not_depend_on_its_own_target():
    X, y, _ = problem(50, 5)
    assert_array_equal(
        op.RLSRegressor().progressive(X, np.r_[y[:-1], 1e30]), op.RLSRegressor().progressive(X, y)
    )


def test_spread_matches_the_bayesian_formula():
    X, Y, weights = problem(60, 11, 2)
    model = op.RLSRegressor(alpha=2.0).fit(X, Y, weights)
    design, penalty = np.c_[X, np.ones(len(X))], np.diag([2.0] * 11 + [0])
    best = direct(X, Y, weights, alpha=2.0)
    objective = weights @ (Y - design @ best) ** 2 + np.diag(best.T @ penalty @ best)
    covariance = np.linalg.inv(design.T * weights @ design + penalty)
    inflation = 1 + np.einsum("ij,jk,ik->i", design, covariance, design)
    expected = np.sqrt(np.outer(inflation, objective / weights.sum()))
    for scorer in model, model.freeze():
        assert_allclose(scorer.predict(X, return_std=True)[1], expected)


@pytest.mark.parametrize("settings", [*SETTINGS, {"alpha": 0}], ids=str)
@pytest.mark.parametrize("shared", [0, 40])
def test_merging_equals_one_pass(settings, shared):
    X, Y, weights = problem(200, 10, 2)
    start = op.RLSRegressor(**settings).partial_fit(X[:shared], Y[:shared], weights[:shared])
    parts = [slice(shared, 100), slice(100, 104), slice(104, 180)]
    models = [copy.deepcopy(start).partial_fit(X[p], Y[p], weights[p]) for p in parts]
    merged = op.merge(models, start=start if shared else None)
    merged.partial_fit(X[180:], Y[180:], weights[180:])
    whole = op.RLSRegressor(**settings).fit(X, Y, weights)
    assert_allclose(
        merged.predict(X, return_std=True), whole.predict(X, return_std=True), atol=1e-9
    )


@pytest.mark.parametrize("alpha", [0, 1e-300, 1, 1e30])
@pytest.mark.parametrize("settings", [{}, {"forgetting": 1e-9}, {"forgetting": 0.9, "window": 7}])
def test_extreme_values_leave_everything_finite(alpha, settings):
    rng = np.random.default_rng(1)
    table = rng.choice([0, 1e-300, 1e-30, 1, -1e15, 1e30, -1e30], (2000, 14))
    model = op.RLSRegressor(alpha=alpha, **settings)
    X = table[:, 2:]
    assert np.isfinite(model.progressive(X, table[:, 0], np.abs(table[:, 1]))).all()
    assert np.isfinite(model.predict(X, return_std=True)).all()


def test_forgetting_can_change_in_a_stream():
    X, y, _ = problem(60, 3)
    model = op.RLSRegressor(alpha=0).fit(X[:40], y[:40]).set_params(forgetting=0.9)
    weights = 0.9 ** np.minimum(np.arange(60)[::-1], 20)
    assert_allclose(solution(model.partial_fit(X[40:], y[40:])), direct(X, y, weights, alpha=0))


@pytest.mark.parametrize(
    ("settings", "width", "message"),
    [
        ({"alpha": -1}, 2, r"alpha must be in the range \[0, inf\); got -1"),
        ({"forgetting": 0}, 2, r"forgetting must be in the range \(0, 1\]; got 0"),
        ({"window": -5}, 2, r"window must be in the range \[1, inf\); got -5"),
        ({"window": 10**12}, 2, "GiB.*shorter window"),
        ({}, 10**6, r"3725\.\d GiB"),
    ],
)
def test_refusals_name_the_range_or_the_size(settings, width, message):
    with pytest.raises(ValueError, match=message):
        op.RLSRegressor(**settings).fit(np.zeros((1, width)), [0.0])
