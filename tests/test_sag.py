"""SAG reaches the optima that scikit-learn's exact solvers find."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

import onepass as op

FORMS = [np.asarray, sparse.csr_array]


def rows(width, seed=0):
    rng = np.random.default_rng(seed)
    X = (1 + rng.normal(size=(400, width))) * (rng.random((400, width)) < 0.5)
    return X, X @ rng.normal(size=width) + rng.normal(size=400), rng.choice([0, 1, 2.5], 400)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("width", "classes"), [(3, 2), (16, 2), (21, 4), (9, 11)])
def test_logistic_regression(form, intercept, width, classes):
    X, signal, weights = rows(width)
    y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1]))
    exact = LogisticRegression(
        C=1 / (0.01 * weights.sum()), fit_intercept=intercept, solver="newton-cholesky", tol=1e-12
    ).fit(X, y, weights)
    model = op.SAGClassifier(0.01, fit_intercept=intercept, tol=1e-10, random_state=0)
    model.fit(form(X), y, weights)
    assert_allclose(model.coef_, exact.coef_, atol=1e-6)
    assert_allclose(model.predict_proba(form(X)), exact.predict_proba(X), atol=1e-6)
    assert_array_equal(model.predict(form(X)), exact.predict(X))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.0, 0.01, 1e4])
def test_ridge_regression(form, intercept, alpha):
    X, y, weights = rows(13)
    exact = Ridge(alpha * weights.sum(), fit_intercept=intercept).fit(X, y, weights)
    model = op.SAGRegressor(alpha, fit_intercept=intercept, tol=1e-10, random_state=0)
    model.fit(form(X), y, weights)
    assert_allclose(model.coef_, exact.coef_, rtol=1e-6)
    assert_allclose(model.predict(form(X)), exact.predict(X), atol=1e-6)


def test_large_offsets_do_not_slow_the_fit():
    X, y, _ = rows(5)
    plain = op.SAGRegressor(random_state=0).fit(X, y)
    shifted = op.SAGRegressor(random_state=0).fit(X + 1e6, y + 1e7)
    assert shifted.n_iter_ == plain.n_iter_
    assert_allclose(shifted.coef_, plain.coef_, rtol=1e-6)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_rows_of_zeros_give_the_mean(form, alpha):
    X = form(np.zeros((4, 2)))
    assert_allclose(op.SAGRegressor(alpha).fit(X, [1, 2, 3, 6]).predict(X), 3)


def test_an_unfinished_fit_warns():
    X, y, _ = rows(5)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert op.SAGRegressor(max_iter=2).fit(X, y).n_iter_ == 2


def test_there_is_no_streaming():
    assert not hasattr(op.SAGClassifier(), "partial_fit")
    with pytest.raises(AttributeError, match="only has fit"):
        op.SAGRegressor().learn_one([1.0], 1.0)
