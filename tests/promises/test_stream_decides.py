"""Promise 1: the stream decides the model, not the calls or the container."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from registry import CASES, STREAMING, answers, learn, part
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import get_tags

SUPERVISED = [case for case in STREAMING if get_tags(case.make()).target_tags.required]


def assert_same(case, model, reference, X):
    assert_allclose(answers(model, X), answers(reference, X), case.tolerance, case.tolerance)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("case", STREAMING, ids=str)
def test_calls_of_any_size(case, classes):
    X, y = case.data(classes=classes)
    whole = case.make().partial_fit(X, y)
    for size in (1, 7, 100):
        pieces = case.make()
        for start in range(0, len(X), size):
            pieces.partial_fit(X[start : start + size], part(y, slice(start, start + size)))
        assert_same(case, pieces, whole, X)


@pytest.mark.parametrize("case", STREAMING, ids=str)
def test_one_event_at_a_time_with_weights(case):
    X, y = case.data()
    weights = np.random.default_rng(1).choice([0.0, 0.5, 1.0, 2.0], len(X))
    events = case.make()
    for row, x in enumerate(X):
        events.learn_one(x.tolist() if row % 2 else x, part(y, row), weights[row])
    assert_same(case, events, case.make().partial_fit(X, y, sample_weight=weights), X)


@pytest.mark.parametrize("case", STREAMING, ids=str)
def test_rows_without_weight_change_nothing(case):
    X, y = case.data()
    kept = np.arange(len(X)) % 3 > 0
    weighted = case.make().partial_fit(X, y, sample_weight=kept)
    weighted.partial_fit(X[:0], part(y, slice(0)))
    weighted.partial_fit(X, y, sample_weight=np.zeros(len(X)))
    assert_same(case, weighted, case.make().partial_fit(X[kept], part(y, kept)), X)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("case", SUPERVISED, ids=str)
def test_progressive_predicts_each_row_before_learning_it(case, classes):
    X, y = case.data(rows=120, classes=classes)
    model, events = case.make(), case.make().partial_fit(X[:40], y[:40])
    ahead = model.progressive(X, y)
    for row in range(40, len(X)):
        expected = answers(events, X[row : row + 1])[0]
        assert_allclose(ahead[row], expected, case.tolerance, case.tolerance)
        events.learn_one(X[row], y[row])
    assert_same(case, model, events, X)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_containers(case):
    X, y = case.data()
    reference = learn(case.make(), X, y)
    names = [f"x{column}" for column in range(X.shape[1])]
    containers = [X.tolist(), pd.DataFrame(X, columns=names), pl.DataFrame(X, schema=names)]
    if case.sparse_is_same and get_tags(reference).input_tags.sparse:
        wide = sparse.csr_array(X)
        wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
        containers += [sparse.csr_matrix(X), wide, sparse.coo_array(X), halves_in_reverse(X)]
    for container in containers:
        model = learn(case.make(), container, y)
        assert_allclose(
            answers(model, container), answers(reference, X), case.tolerance, case.tolerance
        )


def halves_in_reverse(X):
    """CSR with unsorted indices, and each value stored as two halves."""
    rows, width = X.shape
    values = np.tile(X[:, ::-1] / 2, 2).ravel()
    indices = np.tile(np.arange(width)[::-1], 2 * rows)
    return sparse.csr_array((values, indices, np.arange(rows + 1) * 2 * width), shape=X.shape)


@pytest.mark.parametrize("case", SUPERVISED, ids=str)
def test_one_event_is_scored_like_a_batch(case):
    X, y = case.data()
    model = case.make()
    assert model.predict_one(X[0]) is not None
    model.partial_fit(X, y)
    for scorer in (model, model.freeze()):
        singly = [scorer.predict_one(x) for x in X[:20]]
        assert_allclose(singly, model.predict(X[:20]), case.tolerance, case.tolerance)
        if hasattr(model, "predict_proba"):
            one = scorer.predict_proba_one(X[0])
            assert list(one) == list(model.classes_)
            assert_allclose(list(one.values()), model.predict_proba(X[:1])[0], atol=case.tolerance)


@pytest.mark.parametrize("labels", [("no", "yes"), (-1, 1), (False, True), (2.0, 7.0)], ids=str)
@pytest.mark.parametrize("case", [c for c in STREAMING if is_classifier(c.make())], ids=str)
def test_labels_come_back_as_they_came(case, labels):
    X, y = case.data(classes=2)
    named = case.make().partial_fit(X, np.array(labels)[y])
    assert named.classes_.tolist() == list(labels)
    assert type(named.predict_one(X[0])) is type(labels[0])
    assert (named.predict(X) == np.array(labels)[case.make().partial_fit(X, y).predict(X)]).all()
