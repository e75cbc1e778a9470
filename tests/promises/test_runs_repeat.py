"""Promise 2: the same bits at any thread count, and across save and resume."""

import copy
import pickle

import pytest
from numpy.testing import assert_array_equal
from registry import CASES, INCREMENTAL, answers, learn, part

import onepass as op


@pytest.mark.parametrize("case", CASES, ids=str)
def test_thread_count(case, set_threads):
    X, y = case.data(rows=3000, width=8)
    many, _ = case.data(rows=45_000, width=8, seed=1)
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(answers(learn(case.make(), X, y), many))
    assert_array_equal(*results)


@pytest.mark.parametrize("case", INCREMENTAL, ids=str)
def test_resuming(case, tmp_path):
    X, y = case.data()
    first, rest = slice(0, 137), slice(137, None)
    unbroken = case.make().partial_fit(X[first], part(y, first))
    unbroken.save(tmp_path / "model")
    copies = [op.load(tmp_path / "model"), pickle.loads(pickle.dumps(unbroken))]
    copies.append(copy.deepcopy(unbroken))
    expected = answers(unbroken.partial_fit(X[rest], part(y, rest)), X)
    for resumed in copies:
        assert repr(resumed) == repr(unbroken)
        assert_array_equal(answers(resumed.partial_fit(X[rest], part(y, rest)), X), expected)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_fit_starts_afresh(case):
    X, y = case.data()
    used = learn(case.make(), *case.data(width=7, seed=5))
    assert_array_equal(answers(used.fit(X, y), X), answers(case.make().fit(X, y), X))
