"""The promises, for pipelines over raw records."""

import copy
import json
import pickle
import random
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from records import clicks
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.preprocessing import StandardScaler

import onepass as op

RECORDS, Y = clicks()
LEARNERS = [
    "AdaGradClassifier",
    "FTRLRegressor",
    "SGDClassifier",
    "RLSRegressor",
    "MLPClassifier",
    "MixedNB",
    "MultinomialNB",
    "HoeffdingTreeClassifier",
]


@pytest.fixture(params=LEARNERS)
def model(request):
    learner = getattr(op, request.param)()
    if "random_state" in learner.get_params():
        learner.set_params(random_state=0)
    return op.Pipeline(op.Encoder(16), learner)


def default(**settings):
    return op.Pipeline(op.Encoder(16, **settings), op.AdaGradClassifier())


def answers(model, X=RECORDS[:200]):
    for method in ("predict_proba", "decision_function", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X)


def test_chunking_key_order_and_absent_keys_do_not_matter(model):
    expected = answers(clone(model).partial_fit(RECORDS, Y))
    chunked, single, shuffle = clone(model), clone(model), random.Random(0).sample
    for start in range(0, len(Y), 37):
        chunked.partial_fit(iter(RECORDS[start : start + 37]), Y[start : start + 37])
    for record, y in zip(RECORDS, Y, strict=True):
        items = shuffle(list(record.items()), len(record))
        single.learn_one({key: value for key, value in items if value is not None}, y)
    np.testing.assert_allclose(answers(chunked), expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(answers(single), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("container", ["pandas", "polars", "strings", "times"])
def test_containers_agree(container):
    X = {
        "pandas": lambda: pd.DataFrame(RECORDS),
        "polars": lambda: pl.DataFrame(RECORDS),
        "strings": lambda: [
            {key: "" if value is None else str(value) for key, value in record.items()}
            for record in RECORDS
        ],
        "times": lambda: pd.DataFrame(RECORDS).astype({"at": "datetime64[ns]", "site": "category"}),
    }[container]()
    np.testing.assert_allclose(default().progressive(X, Y), default().progressive(RECORDS, Y))


def test_columns_that_come_late_do_not_depend_on_chunking():
    records = [
        record | ({"late": row % 3} if row > 700 and row % 2 else {}) | {f"k{row // 9}": "x"}
        for row, record in enumerate(RECORDS)
    ]
    single, ahead = default(), []
    for record, y in zip(records, Y, strict=True):
        single.learn_one(record, y)
        ahead.append(single.encode([record]).nnz)
    whole = default().partial_fit(records, Y)
    np.testing.assert_allclose(answers(single, records), answers(whole, records), rtol=1e-5)
    assert max(ahead) < 64 + 15


def test_progressive_is_predict_then_learn(model):
    model.partial_fit(RECORDS[:20], Y[:20])
    twin, expected = copy.deepcopy(model), []
    for record, y in zip(RECORDS[20:200], Y[20:200], strict=True):
        expected.append(answers(twin, [record])[0])
        twin.learn_one(record, y)
    np.testing.assert_allclose(model.progressive(RECORDS[20:200], Y[20:200]), expected, atol=1e-6)


def test_rows_of_weight_zero_leave_no_trace(model):
    weights = (np.arange(len(Y)) % 3 > 0).astype(float)
    noisy = [
        record if weight else record | {"price": 1e6, "site": "junk"}
        for record, weight in zip(RECORDS, weights, strict=True)
    ]
    kept = np.flatnonzero(weights)
    expected = clone(model).partial_fit([RECORDS[row] for row in kept], Y[kept])
    model.partial_fit(noisy, Y, sample_weight=weights)
    np.testing.assert_allclose(answers(model), answers(expected))
    assert model.columns_ == expected.columns_


def test_saving_resumes_with_the_same_bits(model, tmp_path):
    unbroken = clone(model).partial_fit(RECORDS, Y)
    model.partial_fit(RECORDS[:1100], Y[:1100]).save(tmp_path / "m")
    for resumed in op.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        resumed.partial_fit(RECORDS[1100:], Y[1100:])
        assert pickle.dumps(resumed._core) == pickle.dumps(unbroken._core)
        assert resumed.encoder.get_params() == model.encoder.get_params()


def test_a_frozen_scorer_keeps_its_moment(model, tmp_path):
    scorer = model.partial_fit(RECORDS[:500], Y[:500]).freeze()
    expected, one = answers(model), model.predict_one(RECORDS[0])
    model.partial_fit(RECORDS[500:], Y[500:])
    scorer.save(tmp_path / "f")
    for each in scorer, op.load(tmp_path / "f"), pickle.loads(pickle.dumps(scorer)):
        np.testing.assert_allclose(answers(each), expected)
        assert each.predict_one(RECORDS[0]) == one


def test_scoring_is_pure_and_works_before_learning(model):
    model.predict_one(RECORDS[0])
    model.freeze().predict_one(RECORDS[0])
    with pytest.raises(NotFittedError):
        model.predict(RECORDS)
    before = pickle.dumps(model.partial_fit(RECORDS[:99], Y[:99]))
    odd = {"site": "new", "unseen": 1, "price": "word", "at": 3}
    assert np.isfinite(answers(model, [odd, {}])).all()
    model.predict_one(odd)
    assert pickle.dumps(model) == before


def failing(records):
    yield from records
    raise OSError("disk")


LONG = RECORDS * 8
WIDE = {"tags": [f"t{tag}" for tag in range(2000)]}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({"new": 1, "price": 9}, "text"), "mix strings with numbers"),
        (lambda m: m.learn_one({"new": 1}, 1, -1.0), "negative"),
        (lambda m: m.learn_one({"new": object()}, 1), "column 'new' holds a object"),
        (lambda m: m.learn_one({"new": "01/02/2020"}, 2), "day_first"),
        (lambda m: m.learn_one({"new": 1} | WIDE, 2), "past the limit of 1048576"),
        (lambda m: m.partial_fit([*LONG, WIDE], [2] * (len(LONG) + 1)), "row 12000: the inter"),
        (lambda m: m.partial_fit([{"new": 1}, 5], [0, 1]), "row 1: a record must be a dict"),
        (lambda m: m.partial_fit(RECORDS, Y[:-1]), "inconsistent numbers of samples"),
        (lambda m: m.partial_fit(RECORDS[:-1], Y), "inconsistent numbers of samples"),
        (lambda m: m.partial_fit(failing(LONG), np.tile(Y, 9)), "disk"),
        (lambda m: m.partial_fit(RECORDS[0], [1]), "_one methods"),
        (lambda m: m.fit([], []), "at least one record"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    model = op.Pipeline(op.Encoder(10, interactions="tags:tags"), op.AdaGradClassifier())
    before = pickle.dumps(model.partial_fit(RECORDS[:50], Y[:50]))
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        call(model)
    assert pickle.dumps(model) == before


def test_the_number_of_columns_is_limited():
    model = default().partial_fit(RECORDS[:5], Y[:5])
    with pytest.raises(ValueError, match="more than 262144 columns"):
        model.learn_one(dict.fromkeys(range(270_000), 1), 1)


def test_categories_share_a_set_width():
    wide = op.Pipeline(op.Encoder(width=16), op.RLSRegressor())
    wide.learn_one({"a": 0.0}, 1.0)
    cities = [{"city": f"c{city}"} for city in range(40)]
    places = wide.partial_fit(cities, np.ones(40)).encode(cities)[:, 1:]  # the first is a's
    assert (places.sum(axis=1) == 1).all()


def test_fit_with_several_passes_equals_scaling_first():
    X = np.random.default_rng(0).normal(50, 9, size=(400, 3))
    y = X @ [1, -2, 0.5]
    learner = op.SGDRegressor(random_state=0)
    model = op.Pipeline(op.Encoder(numeric="standardize"), learner).fit(X, y)
    scaled = StandardScaler().fit_transform(X)
    np.testing.assert_allclose(model.predict(X), learner.fit(scaled, y).predict(scaled), atol=0.01)


def test_it_is_a_scikit_learn_estimator():
    assert is_classifier(default()) and is_regressor(op.Pipeline(op.Encoder(), op.RLSRegressor()))
    assert cross_val_score(default(), RECORDS, Y, scoring="roc_auc").mean() > 0.8
    grid = {"learner__eta0": [1e-6, 0.3], "encoder__bits": [12]}
    search = GridSearchCV(default(), grid, scoring="neg_log_loss").fit(pd.DataFrame(RECORDS), Y)
    assert search.best_params_["learner__eta0"] == 0.3
    assert not hasattr(op.Pipeline(op.Encoder(), op.SGDClassifier()), "predict_proba")


def test_changed_parameters_are_adopted_or_refused():
    model = default().partial_fit(RECORDS[:50], Y[:50])
    before = model.set_params(learner__eta0=(1e-9,) * 4).learner_.intercept_
    model.learn_one({"site": "site 1"}, 1, 1e-3)
    assert json.loads(model._core.spec)["params"]["eta0"] == [1e-9] * 4
    np.testing.assert_allclose(model.learner_.intercept_, before, atol=0.01)
    with pytest.raises(ValueError, match="encoder's parameters cannot change"):
        model.set_params(encoder__bits=12).learn_one(RECORDS[0], 1)


@pytest.mark.parametrize("name", ["MiniBatchKMeans", "SGDOneClassSVM"])
def test_learners_without_labels(name):
    model = op.Pipeline(op.Encoder(), getattr(op, name)(random_state=0)).fit(RECORDS)
    model.partial_fit(RECORDS).learn_one(RECORDS[0])
    assert model.predict_one(RECORDS[1]) == model.predict(RECORDS[:2])[1]


def test_merged_statistics_are_those_of_all_the_records():
    start = default().partial_fit(RECORDS[:100], Y[:100])
    late = [record | {"late": row} for row, record in enumerate(RECORDS[800:])]
    first = copy.deepcopy(start).partial_fit(RECORDS[100:800], Y[100:800])
    merged = op.merge([first, copy.deepcopy(start).partial_fit(late, Y[800:])], start=start)
    for name, column in default().fit(RECORDS[:800] + late, Y).columns_.items():
        assert merged.columns_[name][:2] == column[:2]
        if column.kind == "number":
            assert merged.columns_[name][2:] == pytest.approx(column[2:], rel=1e-12)
    with pytest.raises(ValueError, match='"price" is read as number in one and as category'):
        op.merge([start, default().fit([{"price": "low"}], [1])])


def test_threads_score_and_save_beside_learning():
    model, seen = default().partial_fit(RECORDS[:9], Y[:9]), []

    def score():
        for record in RECORDS[:60]:
            seen.append(sum(model.predict_proba_one(record).values()))
            seen.append(pickle.loads(pickle.dumps(model)).predict_proba([record]).sum())

    threads = [threading.Thread(target=score) for _ in range(2)]
    for thread in threads:
        thread.start()
    for _ in range(5):
        model.partial_fit(iter(RECORDS), Y)
    for thread in threads:
        thread.join()
    np.testing.assert_allclose(seen, np.ones(240))
