"""Promise 4: a refused call changes nothing, and no NaN ever enters a model."""

import contextlib
import pickle

import numpy as np
import pytest
from registry import CASES, STREAMING, answers, learn, part
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter


@contextlib.contextmanager
def refused(model, message):
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        yield
    assert pickle.dumps(model) == before


def spoiled(values, place, value):
    values = np.array(values, dtype=float)
    values[place] = value
    return values


@pytest.mark.parametrize("rows", [40, 5000])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_bad_values(case, rows):
    model = learn(case.make(), *case.data())
    X, y = case.data(rows=rows, seed=1)
    last = rows - 1
    for value, name in [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e200")]:
        bad = spoiled(X, (last, 4), value)
        for call in (lambda X: learn(model, X, y), lambda X: model.fit(X, y)):
            with refused(model, f"{name}.* at row {last}, column 4; "):
                call(bad)
        with refused(model, f"row {last}, column 4"):
            answers(model, bad)
    if y is not None:
        with refused(model, f"y contains NaN at row {last}"):
            learn(model, X, spoiled(y, last, np.nan))
        with refused(model, "inconsistent numbers"):
            learn(model, X, y[:-1])
    if has_fit_parameter(model, "sample_weight"):
        with refused(model, f"negative .* at row {last}"):
            learn(model, X, y, sample_weight=spoiled(np.ones(rows), last, -1))
    with refused(model, "has 5 features, but .* is expecting 6"):
        answers(model, X[:, :5])


@pytest.mark.parametrize("case", STREAMING, ids=str)
def test_bad_events(case):
    X, y = case.data()
    model = case.make().partial_fit(X, y)
    with refused(model, "NaN at row 0, column 2"):
        model.learn_one(spoiled(X[0], 2, np.nan), part(y, 0))
    with refused(model, "is expecting 6"):
        model.learn_one(X[0, :5], part(y, 0))
    with refused(model, "is expecting 6"):
        model.partial_fit(X[:, :5], y)
    with refused(model, "negative"):
        model.learn_one(X[0], part(y, 0), -1.0)
    if y is not None:
        with refused(model, "y "):
            model.learn_one(X[0], float("nan"))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_refused_first_call_leaves_no_trace(case):
    X, y = case.data()
    model = case.make()
    with pytest.raises(ValueError, match="NaN"):
        learn(model, spoiled(X, (200, 0), np.nan), y)
    with pytest.raises(NotFittedError):
        answers(model, X)
    other = case.data(width=7)
    expected = answers(learn(case.make(), *other), other[0])
    assert (answers(learn(model, *other), other[0]) == expected).all()


@pytest.mark.parametrize(
    "case", [case for case in CASES if get_tags(case.make()).input_tags.sparse], ids=str
)
def test_malformed_csr(case):
    X, y = case.data()
    model = learn(case.make(), X, y)
    for array, at, value in [
        ("indices", -1, 6),
        ("indices", -1, -1),
        ("indptr", -1, 10**6),
        ("indptr", 100, 0),
        ("indptr", 0, 1),
    ]:
        broken = sparse.csr_array(X)
        getattr(broken, array)[at] = value
        for call in (lambda X: learn(model, X, y), lambda X: answers(model, X)):
            with refused(model, "not a valid CSR matrix"):
                call(broken)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", STREAMING, ids=str)
def test_extreme_values_leave_the_state_finite(case, dtype):
    X, y = case.data(rows=600)
    rng = np.random.default_rng(2)
    scales = [0.0, 1e-30, 1.0, 1e15, 1e29]
    wild = X if case.values == "counts" else X * rng.choice(scales, X.shape)
    if y is not None and y.dtype.kind == "f":
        y = y * rng.choice(scales, len(y))
    model = case.make().partial_fit(wild.astype(dtype), y, sample_weight=rng.choice(scales, len(X)))
    for rows in (X, wild):
        assert np.isfinite(answers(model, rows.astype(dtype))).all()
