"""An encoder that changes no number changes no result."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import onepass as op

X = np.random.default_rng(0).normal(size=(3000, 3))
SHRINKING = X * np.linspace(3, 1, len(X))[:, None]
MIXED = pd.DataFrame(X[:300], columns=list("abc")).assign(site=list("xyz") * 100)


def name(learner):
    return type(learner).__name__


def raw(learner):
    return op.Pipeline(op.Encoder(numeric="raw"), learner)


@pytest.mark.parametrize(
    "learner",
    [
        op.HalfSpaceTrees(random_state=0),
        op.MiniBatchKMeans(4, random_state=0),
        op.MiniBatchKMeans(2, init=X[:2], random_state=0),
        op.IncrementalPCA(),
        op.MiniBatchDictionaryLearning(max_iter=2, random_state=0),
        op.Nystroem(n_components=20, random_state=0),
        op.RandomFourierFeatures(n_components=20, random_state=0),
    ],
    ids=name,
)
@pytest.mark.parametrize("call", ["fit", "progressive"])
def test_a_learner_without_labels_gives_what_it_does_alone(learner, call):
    models, rows = [clone(learner), raw(learner)], SHRINKING[::5]
    method = "transform" if hasattr(learner, "transform") else "decision_function"
    for model in models:
        getattr(model, call)(rows)
    alone, piped = (getattr(model, method)(rows) for model in models)
    np.testing.assert_allclose(piped, alone, atol=1e-9)


def test_fit_sets_the_threshold_on_records_with_gaps_late_keys_and_weights():
    records = [
        {"a": a, "b": b if b > -2 else None, "site": "xy"[c > 0]} for a, b, c in SHRINKING.tolist()
    ]
    records[2000:] = [record | dict.fromkeys("defghij", 0.5) for record in records[2000:]]
    weights = np.arange(len(X)) % 3
    model = op.Pipeline(op.Encoder(), op.HalfSpaceTrees(random_state=0))
    flagged = model.fit(iter(records), sample_weight=weights).predict(records) < 0
    assert flagged[weights > 0].mean() == pytest.approx(0.01, abs=0.001)


@pytest.mark.parametrize(("call", "settles"), [("fit", True), ("partial_fit", False)])
def test_fit_settles_the_default_model(call, settles):
    model = getattr(op.Pipeline(op.Encoder(16), op.AutoClassifier()), call)(X, X[:, 0] > 0)
    live, frozen = (each.predict_proba(X[:50]) for each in (model, model.freeze()))
    assert np.allclose(live, frozen, atol=1e-6) == settles


def test_centres_have_a_column_for_each_key_late_ones_too():
    model = raw(op.MiniBatchKMeans(1))
    model.learn_one({"b": 2.0, "a": 1.0})
    assert model.learner_.cluster_centers_.tolist() == [[1.0, 2.0]]
    model.learn_one({"a": 1.0, "b": 2.0, "c": 6.0})
    np.testing.assert_allclose(model.learner_.cluster_centers_, [[1.0, 2.0, 3.0]])


@pytest.mark.parametrize("model", ["pca", "dictionary"])
def test_a_replay_writes_a_component_for_each_column(model, tmp_path):
    op.replay(MIXED[list("abc")], model, predictions=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").filter(like="prediction").shape[1] == 3


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_defaults_count_columns_and_not_the_places_of_their_categories(call):
    def transformed(learner):
        return getattr(op.Pipeline(op.Encoder(), learner), call)(MIXED).transform(MIXED)

    assert transformed(op.IncrementalPCA()).shape[1] == 4
    assert transformed(op.MiniBatchDictionaryLearning(max_iter=1)).shape[1] == 4
    default, stated = (op.Nystroem(gamma=g, n_components=9, random_state=0) for g in (None, 1 / 4))
    np.testing.assert_allclose(transformed(default), transformed(stated))
