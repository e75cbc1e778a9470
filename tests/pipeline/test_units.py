"""In a pipeline, every regressor takes any units."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from registry import CASES
from sklearn.base import is_regressor
from sklearn.linear_model import Ridge

import onepass as op

REGRESSORS = [case for case in CASES if is_regressor(case.make())]


def problem(rows=1500):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    return pd.DataFrame(X).add_prefix("c"), X @ [0.5, -0.5, 0.7] + 0.05 * rng.normal(size=rows)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("columns", "factor", "offset"), [(1e-7, 1e-6, 0), (1e5, 300, 1e6)])
@pytest.mark.parametrize("case", REGRESSORS, ids=str)
def test_units_do_not_decide_the_fit(case, columns, factor, offset):
    X, y = problem()
    for method in ("fit", "partial_fit")[: 1 if case.takes == "fit" else 2]:

        def score(X, y):
            model = op.Pipeline(op.Encoder(bits=12), case.make())
            return getattr(model, method)(X[:1200], y[:1200]).score(X[1200:], y[1200:])  # noqa: B023

        assert score(X * columns, y * factor + offset) == pytest.approx(score(X, y), abs=0.03)


@pytest.mark.parametrize("kind", [op.FTRLRegressor, op.SGDRegressor])
def test_weights_are_in_the_units_of_the_target(kind):
    X, y = problem()
    model = op.Pipeline(op.Encoder(bits=12), kind()).partial_fit(X, 500 + 40 * y)
    linear = model.encode(X[:9]) @ model.learner_.coef_ + model.learner_.intercept_
    assert_allclose(linear, model.predict(X[:9]), rtol=1e-5)
    record = X.iloc[0].to_dict()
    assert sum(model.contributions(record).values()) == pytest.approx(model.predict_one(record))


def test_raw_numbers_and_vw_text_leave_ftrl_its_target(tmp_path):
    X, y = problem(300)
    bare = op.FTRLRegressor().fit(X, 50 + y).predict(X)
    raw = op.Pipeline(op.Encoder(numeric="raw"), op.FTRLRegressor()).fit(X, 50 + y)
    lines = (f"{50 + y} | c0:{a} c1:{b} c2:{c}\n" for y, (a, b, c) in zip(y, X.values, strict=True))
    (tmp_path / "a.vw").write_text("".join(lines))
    for model in (raw, op.replay(tmp_path / "a.vw", "ftrl").model):
        assert_allclose(model.predict(X), bare, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"forgetting": 0.99}, {"window": 100}])
def test_least_squares_fits_narrow_and_late_columns_and_merges(options):
    X, y = problem()
    X = X * [1e-9, 0.02, 1] + [0, 47, 0]
    X["late"] = np.where(X.index > 900, 1e-5 * np.cos(X.index), 0)
    y = y + 1e5 * X.late
    parts = [
        op.Pipeline(op.Encoder(), op.RLSRegressor(**options)).fit(X[rows], y[rows])
        for rows in (slice(700), slice(700, None), slice(None))
    ]
    exact = Ridge(1e-9).fit((X - X.mean()) / X.std(), y).coef_ / X.std()
    for model in (op.merge(parts[:2]), parts[2]):
        assert_allclose([model.weight(name) for name in X], exact, rtol=0.08)
