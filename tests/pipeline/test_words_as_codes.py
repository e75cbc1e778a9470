"""Sentences under the learners that take one value per column."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import onepass as op

ROWS = 2000
RNG = np.random.default_rng(0)
X = RNG.normal(size=(ROWS, 3))
Y = (X[:, 0] > 0).astype(int)
CHATTER = [" ".join(f"w{word}" for word in row) for row in RNG.integers(200, size=(ROWS, 9))]
REVIEWS = [{"t": f"{text} {['bad', 'good'][y]}"} for text, y in zip(CHATTER, Y, strict=True)]


def held_out_score(learner, records, y=Y, **settings):
    model = op.Pipeline(op.Encoder(**settings), learner).fit(records[:1500], y[:1500])
    return model.score(records[1500:], y[1500:])


@pytest.mark.parametrize(
    "learner",
    [
        op.MixedNB(),
        op.GaussianNB(),
        op.CategoricalNB(),
        op.HoeffdingTreeClassifier(),
        op.HoeffdingTreeRegressor(),
        op.AdaptiveForestClassifier(random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_one_word_gives_the_label(learner):
    assert held_out_score(learner, REVIEWS) > 0.9


def test_a_column_listed_as_text_gives_words_however_short():
    records = [{"t": f"id{row} {['bad', 'good'][y]}"} for row, y in enumerate(Y)]
    assert held_out_score(op.MixedNB(), records, text="t") > 0.95


@pytest.mark.parametrize("learner", [op.MixedNB(), op.HoeffdingTreeClassifier()], ids=str)
def test_irrelevant_words_leave_the_other_columns_their_say(learner):
    records = [{"x": x, "t": text} for x, text in zip(X[:, 0], CHATTER, strict=True)]
    assert held_out_score(learner, records) > 0.9


@pytest.mark.parametrize("learner", [op.MixedNB(), op.HoeffdingTreeClassifier()], ids=str)
def test_late_text_is_learned_beside_other_late_columns(learner):
    first = [{"x": 0.5}, dict.fromkeys("abcdefg", "v")]
    late = [review | {"h": "v", "n": x} for review, x in zip(REVIEWS, X[:, 1], strict=True)]
    model = op.Pipeline(op.Encoder(), clone(learner))
    for record, y in zip(first + late[:1000], [0, 1, *Y[:1000]], strict=True):
        model.learn_one(record, y)
    model = pickle.loads(pickle.dumps(model))
    assert model.score(late[1000:], Y[1000:]) > 0.95
    # No word lies in the place of another column.
    row = model.encode([dict.fromkeys("abcdefgh", "v") | {"x": 0.5, "n": 0.5}])
    assert np.isfinite(row).sum() == 10 + 128


def test_late_text_is_a_category_in_rows_that_cannot_grow():
    model = op.Pipeline(op.Encoder(width=16), op.MixedNB())
    model.learn_one({"x": 0.5}, 0)
    model.learn_one(REVIEWS[0], 1)
    assert model.columns_["t"].kind == "category"


def test_words_do_not_hide_outliers():
    is_odd = np.arange(ROWS) % 100 == 99
    records = [{"x": x, "t": t} for x, t in zip(X[:, 0] + 5 * is_odd, CHATTER, strict=True)]
    scores = op.Pipeline(op.Encoder(), op.HalfSpaceTrees(random_state=0)).progressive(records)
    assert roc_auc_score(is_odd, -scores) > 0.9
