"""A pipeline refuses to score what lacks the columns that it learned from."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import onepass as op

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"size": RNG.uniform(size=600), "id": range(600), "city": ["a", "b"] * 300})
Y = (TABLE.city == "a") ^ (TABLE["size"] > 0.9)


def pipeline():
    return op.Pipeline(op.Encoder(12, ignore="id"), op.AdaGradClassifier())


@pytest.fixture(params=["live", "frozen", "replayed"])
def model(request):
    if request.param == "replayed":
        log = pd.concat([Y.rename("y"), TABLE], axis=1)
        return pickle.loads(pickle.dumps(op.replay(log, pipeline(), label="y").model))
    fitted = pipeline().fit(TABLE, Y)
    return fitted.freeze() if request.param == "frozen" else fitted


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_needs_every_learned_column(model, container):
    for method in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(ValueError, match='no column "city"; did you mean "City"'):
            method(container(TABLE.rename(columns={"city": "City"})))
    shuffled = container(TABLE[["city", "size"]].assign(other=1))
    assert_allclose(model.predict_proba(shuffled), model.predict_proba(TABLE), rtol=1e-5)


def test_a_frame_of_mixed_values_is_checked_too(model):
    with pytest.raises(ValueError, match='no column "size"'):
        model.predict(pd.DataFrame({"city": ["a", 1, 2.5, b"b", (1,)]}))


def test_bare_rows_are_taken_by_position(model):
    expected = model.predict_proba(TABLE)
    for rows in (TABLE.to_numpy(), TABLE.to_numpy().tolist(), TABLE.drop(columns="id").to_numpy()):
        assert_array_equal(model.predict_proba(rows), expected)
        assert model.predict_proba_one(rows[3])[True] == expected[3, 1]
    with pytest.raises(ValueError, match="X has 1 features"):
        model.predict(TABLE[["size"]].to_numpy())


def test_bare_rows_are_learned_by_position():
    by_name, by_position = (pipeline().fit(TABLE, Y) for _ in range(2))
    by_name.partial_fit(TABLE, Y).learn_one(TABLE.iloc[0].to_dict(), True)
    by_position.partial_fit(TABLE.to_numpy(), Y).learn_one(TABLE.to_numpy()[0], True)
    assert_array_equal(by_position.predict_proba(TABLE), by_name.predict_proba(TABLE))


@pytest.mark.parametrize("record", [{"CITY": "a", "SIZE": 1}, {"id": 7}, {"other": None}])
def test_a_record_needs_a_known_key(model, record):
    for _ in range(2):  # the second time, the dict is read where it lies
        with pytest.raises(ValueError, match="none of the record's keys"):
            model.predict_proba_one(record)
    with pytest.raises(ValueError, match=r"row 500: .* none of the record's keys"):
        model.predict([{"city": "a"}] * 500 + [record])
    assert model.predict_proba_one(record | {"city": None}) == model.predict_proba_one({})


def test_an_array_after_dicts_is_refused():
    model = pipeline().fit(TABLE.to_dict("records"), Y)
    with pytest.raises(ValueError, match="none of the record's keys"):
        model.predict(TABLE.to_numpy())


def test_a_bag_of_words_may_bring_only_new_keys():
    model = op.Pipeline(op.Encoder(12), op.AdaGradClassifier())
    for row in range(300):
        words = {f"w{row}": 1, f"v{row}": 2}
        assert 0 < model.predict_proba_one(words)[1] < 1
        model.learn_one(words, row % 2)


def test_set_output_reaches_a_pipeline_with_an_encoder():
    steps = make_pipeline(op.Encoder(8, ignore="id"), LogisticRegression())
    assert steps.set_output(transform="pandas").fit(TABLE, Y).score(TABLE, Y) > 0.85


@pytest.mark.parametrize("width", [2, 4])
def test_an_array_must_be_as_wide_as_the_arrays_that_were_learned(width):
    X = RNG.normal(size=(600, 3))
    X[:, 2] = np.nan
    model, other = (
        op.Pipeline(op.Encoder(), op.AdaGradClassifier()).fit(X, Y),
        np.ones((600, width)),
    )
    calls = [
        lambda: model.predict(other),
        lambda: model.freeze().predict(other.tolist()),
        lambda: model.predict_one(other[0]),
        lambda: model.learn_one(tuple(other[0]), True),
        lambda: model.partial_fit(other, Y),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=f"X has {width} features.* rows of 3"):
            call()
    assert model.predict_one(X[0]) == model.predict(X)[0]


def test_a_polars_frame_of_objects_is_checked_too(model):
    frame = pl.DataFrame({"size": [0.5], "other": pl.Series([(1, 2)], dtype=pl.Object)})
    with pytest.raises(ValueError, match='no column "city"'):
        model.predict(frame)


@pytest.mark.parametrize("record", [{"city": [], "new": 1}, {"city": {}, "new": 1}])
def test_a_record_without_values_is_no_mistake(model, record):
    assert model.predict_proba_one(record) == model.predict_proba_one({})


def test_a_record_may_hold_only_its_label():
    log = [{"city": "a", "y": 1}, {"y": 0}] * 50
    assert op.replay(log, "adagrad", label="y").model.score(log, [1, 0] * 50) == 1


def test_a_record_that_cannot_be_scored_is_not_explained(model):
    with pytest.raises(ValueError, match="none of the record's keys"):
        model.contributions({"City": "a"})
