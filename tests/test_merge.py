"""`merge`: the checks around every rule, and the rules of AdaGrad and FTRL."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import onepass as op

CLASSIFIERS = [op.AdaGradClassifier, op.FTRLClassifier]


def stream(rows, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 5))
    return X, (1.5 * X[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("classes", [2, 4])
def test_merged_shards_predict_as_well_as_one_stream(kind, classes):
    (X, y), (held_out, truth) = stream(12_000, classes), stream(4000, classes, seed=1)
    shards = [kind().partial_fit(X[part::4], y[part::4]) for part in range(4)]
    before = pickle.dumps(shards)
    merged, whole = op.merge(shards), kind().partial_fit(X, y)
    losses = [log_loss(truth, model.predict_proba(held_out)) for model in (merged, whole)]
    assert losses[0] < 1.02 * losses[1]
    assert type(merged) is kind
    assert pickle.dumps(shards) == before


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("order", [[1, 0], [2, 0, 1], [3, 2, 0, 1]])
def test_the_order_in_which_classes_arrived_does_not_matter(kind, order):
    X, y = stream(600, len(order))

    def shard(rows, arrivals):
        model = kind()
        for label in arrivals:
            model.partial_fit(X[:0], y[:0], classes=[label])
        return model.partial_fit(X[rows], y[rows])

    first = shard(slice(300), sorted(order))
    found, expected = (
        op.merge([first, shard(slice(300, None), o)]) for o in (order, sorted(order))
    )
    assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_shards_that_saw_different_classes(kind):
    X, y = stream(3000, 3)
    merged = op.merge(kind().partial_fit(X[y != gone], y[y != gone]) for gone in (0, 1, 2))
    assert merged.classes_.tolist() == [0, 1, 2]
    assert merged.coef_[:, :3].argmax(axis=0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", [*CLASSIFIERS, op.AdaGradRegressor, op.FTRLRegressor])
def test_the_start_counts_once(kind):
    X, y = stream(900, 3)
    start = kind().partial_fit(X[:300], y[:300])
    busy = copy.deepcopy(start).partial_fit(X[300:600], y[300:600])
    merged = op.merge([start, busy, start], start=start)
    for model in (merged, busy):
        model.partial_fit(X[600:], y[600:])
    assert_allclose(merged.coef_, busy.coef_, atol=1e-5)
    assert_allclose(merged.intercept_, busy.intercept_, atol=1e-5)


@pytest.mark.parametrize("blank", [op.AdaGradClassifier(0.3), op.FTRLClassifier()], ids=repr)
def test_a_feature_seen_by_one_shard_keeps_its_weight(blank):
    X, y = stream(500)
    halves = [copy.deepcopy(blank).fit(X * (np.arange(5) == column), y) for column in (0, 1)]
    assert_allclose(op.merge(halves).coef_, halves[0].coef_ + halves[1].coef_, rtol=1e-6)


def test_targets_of_different_levels_keep_their_slopes():
    X, _ = stream(8000)
    shards = [op.AdaGradRegressor().partial_fit(X, 2 * X[:, 0] + level) for level in (100, 200)]
    merged = op.merge(shards)
    assert_allclose(merged.coef_, [2, 0, 0, 0, 0], atol=0.05)
    assert merged.intercept_ == pytest.approx(150, abs=0.1)


def test_blank_models_add_nothing_and_the_result_is_a_copy():
    X, y = stream(100)
    model = op.FTRLClassifier().partial_fit(X, y)
    merged = op.merge([op.FTRLClassifier(), model, op.FTRLClassifier()])
    assert_array_equal(merged.coef_, model.coef_)
    assert (merged.partial_fit(X, y).coef_ != model.coef_).all()


def test_encoders_pool_their_statistics():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(5, 3, 200)})
    merged = op.merge(op.Encoder().fit(part) for part in (frame[:50], frame[50:]))
    whole = op.Encoder().fit(frame)
    assert_allclose(merged.transform(frame).data, whole.transform(frame).data, atol=1e-6)


def test_a_parameter_left_at_its_default_is_compared_too(tmp_path):
    (tmp_path / "log.csv").write_text("x,y\n1,0\n2,1\n")
    plain = op.replay(tmp_path / "log.csv", "ftrl", label="y").model
    same, other = (
        op.replay(tmp_path / "log.csv", op.FTRLClassifier(l1=l1), label="y").model for l1 in (0, 2)
    )
    assert op.merge([plain, same])._core.rows_learned == 4
    with pytest.raises(ValueError, match="settings differ: l1"):
        op.merge([plain, other])


def test_refusals():
    X, y = stream(100)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = op.FTRLClassifier().fit(frame, y)
    for other, message in [
        (op.FTRLClassifier(l1=2).fit(X, y), "settings differ: l1 is 0.0 in one model and 2"),
        (op.AdaGradClassifier().fit(X, y), "another of the models is AdaGradClassifier"),
        (op.FTRLClassifier().fit(X[:, :3], y), "5 features and another 3"),
        (op.FTRLClassifier().fit(frame[list("edcba")], y), "columns differ"),
        (op.FTRLClassifier().fit(X, y.astype(str)), "mix strings with numbers"),
        (model.freeze(), "frozen"),
        (SGDClassifier(), "takes onepass learners"),
    ]:
        with pytest.raises(ValueError, match=message):
            op.merge([model, other])
    with pytest.raises(ValueError, match="at least one"):
        op.merge([])
    with pytest.raises(ValueError, match="the start has learned more"):
        op.merge([model, model], start=copy.deepcopy(model).partial_fit(X, y))
    with pytest.raises(ValueError, match="IncrementalPCA cannot be merged: "):
        op.merge([op.IncrementalPCA().fit(X), op.IncrementalPCA().fit(X)])


def indicators(rows):
    """Five columns of ids, most of them too rare for one shard to learn."""
    rng = np.random.default_rng(0)
    sizes = np.array([20, 100, 1000, 3000, 6000])
    ids = rng.integers(sizes, size=(rows, 5)) + sizes.cumsum() - sizes
    X = sparse.csr_array((np.ones(ids.size), ids.ravel(), np.arange(rows + 1) * 5))
    return X, X @ rng.normal(size=X.shape[1]) + rng.logistic(size=rows) > 0


def embeddings(rows):
    """Small values with a common offset, which every shard corrects in full.

    One pass is too short to learn the rest, so an average must lag a little.
    """
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((rows, 60), np.float32) + 2) / 60
    return X, 8 * (X - X.mean()) @ rng.normal(size=60) + rng.logistic(size=rows) > 2


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(("data", "bound"), [(indicators, 1.01), (embeddings, 1.1)])
def test_rounds_of_eight_shards_neither_lag_nor_overshoot(kind, data, bound):
    X, y = data(140_000)
    model, at = kind().partial_fit(X[:8000], y[:8000]), 8000
    for size in (1000, 1000, 2000, 2000, 3000, 5000):
        parts = [slice(start, start + size) for start in range(at, at + 8 * size, size)]
        shards = [copy.deepcopy(model).partial_fit(X[part], y[part]) for part in parts]
        model, at = op.merge(shards, start=model), at + 8 * size
    whole = kind().partial_fit(X[:at], y[:at])
    losses = [log_loss(y[at:], m.predict_proba(X[at:])) for m in (model, whole)]
    assert losses[0] < bound * losses[1]
