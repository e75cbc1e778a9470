"""Promise 3: scoring changes nothing, and every thread sees a whole state."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from registry import CASES, INCREMENTAL, answers, learn, part

import onepass as op


@pytest.mark.parametrize("case", CASES, ids=str)
def test_scoring_leaves_the_state_alone(case):
    X, y = case.data()
    model = learn(case.make(), X, y)
    before = pickle.dumps(model)
    assert_array_equal(answers(model, X), answers(model, X))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_frozen_scorer_keeps_its_answers(case, tmp_path):
    X, y = case.data()
    model = learn(case.make(), X, y)
    frozen, expected = model.freeze(), answers(model, X)
    learn(model, *case.data(seed=1))
    frozen.save(tmp_path / "frozen")
    for scorer in (frozen, pickle.loads(pickle.dumps(frozen)), op.load(tmp_path / "frozen")):
        assert_allclose(answers(scorer, X), expected, case.tolerance, case.tolerance)
        assert not hasattr(scorer, "partial_fit")


@pytest.mark.parametrize("case", INCREMENTAL, ids=str)
def test_readers_see_only_states_between_calls(case, tmp_path):
    X, y = case.data(rows=3200)
    calls = [(X[start::8], part(y, slice(start, None, 8))) for start in range(8)]
    probe, alone = X[:4], case.make()
    whole_states = {answers(alone.partial_fit(*call), probe).tobytes() for call in calls}
    model = case.make().partial_fit(*calls[0])

    def through_a_file():
        model.save(tmp_path / "model")
        return op.load(tmp_path / "model")

    def watch(view):
        seen = {answers(view(), probe).tobytes()}
        while not learning.done():
            seen.add(answers(view(), probe).tobytes())
        return seen

    views = [lambda: model, lambda: pickle.loads(pickle.dumps(model)), through_a_file]
    with ThreadPoolExecutor(4) as pool:
        learning = pool.submit(lambda: [model.partial_fit(*call) for call in calls[1:]])
        for seen in pool.map(watch, views):
            assert seen <= whole_states
    learning.result()
    assert_array_equal(answers(model, probe), answers(alone, probe))
