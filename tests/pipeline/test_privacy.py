"""Which of users' values a saved model holds."""

import pickle

import numpy as np
import pytest

import onepass as op

RNG = np.random.default_rng(0)
ZIPF = np.minimum(RNG.zipf(1.15, 6000), 10**5)
PRIVATE = {
    "note": [f"secret{i % 5}@example.org" for i in range(6000)],
    "Customer Name": [f"secret {'abc'[i % 3]}" for i in range(6000)],
    "who": [f"secret_{'abcdefghij'[i % 10]}{i}" for i in ZIPF],
    "via": [f"+44 20 7946 000{i % 4} secret" for i in range(6000)],
    "body": [f"a secret is what {i % 7} people told me on the day" for i in range(6000)],
    "job": [f"secret {i}" if i % 1000 < 3 else "clerk" for i in range(6000)],
}


def fitted(column, **settings):
    records = [{column: value, "site": "ab"[i % 2]} for i, value in enumerate(PRIVATE[column])]
    encoder = op.Encoder(interactions=[("site", column)], **settings)
    return op.Pipeline(encoder, op.FTRLClassifier()).fit(records, np.arange(6000) % 2), records


@pytest.mark.parametrize("column", PRIVATE)
def test_identifiers_free_text_and_rare_values_are_not_saved(column):
    model, records = fitted(column)
    saved = pickle.dumps((model, model.freeze()))
    assert b"secret" not in saved and b"site=a" in saved
    assert any("secret" in name for name in model.contributions(records[0]))
    assert model.weight(column, records[0][column]) != 0
    assert any("secret" in feature.name for feature in model.top_features(100, records))
    assert b"secret" in pickle.dumps(fitted(column, names="all")[0])


def test_a_hidden_value_keeps_its_column():
    names = {feature.name for feature in fitted("note")[0].top_features(50)}
    assert {"note=(hidden)", "note=(hidden) * site=a"} <= names


@pytest.mark.parametrize("column", ["user_country", "card_type", "product_name", "is_user"])
def test_ordinary_columns_are_named(column):
    records = [{column: ["gold", "silver"][i % 2]} for i in range(100)]
    model = op.Pipeline(op.Encoder(), op.FTRLClassifier()).fit(records, [0, 1] * 50)
    assert {f.name for f in model.top_features(2)} == {f"{column}=gold", f"{column}=silver"}
