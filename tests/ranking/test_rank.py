"""`rank` against the predictions for the merged records."""

import functools
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from registry import STREAMING
from sklearn.base import is_classifier, is_regressor

import onepass as op

WORDS = ["red", "blue", "shoe", "hat", "wool", "sale", "new", "kids"]


def user(rng):
    record = {
        "user": f"u{rng.integers(12)}",
        "age": float(rng.uniform(18, 80)),
        "visits": int(rng.poisson(3)),
        "at": f"2024-03-{rng.integers(1, 29):02} {rng.integers(24):02}:15:00",
        "query": " ".join(rng.choice(WORDS, 3)),
        "likes": rng.choice(WORDS, rng.integers(1, 4)).tolist(),
    }
    return {key: value for key, value in record.items() if key == "at" or rng.random() < 0.9}


def item(rng):
    record = {
        "item": f"i{rng.integers(15)}",
        "price": round(float(rng.lognormal()), 2),
        "stock": int(rng.integers(5)),
        "title": " ".join(rng.choice(WORDS, rng.integers(1, 25))),
        "vector": rng.random(3).tolist(),
    }
    return {key: value if rng.random() < 0.9 else None for key, value in record.items()}


def without(records, columns):
    return [{k: v for k, v in record.items() if k not in columns} for record in records]


@functools.cache
def log(rows=700, seed=0, lacking=()):
    rng = np.random.default_rng(seed)
    records = sorted((user(rng) | item(rng) for _ in range(rows)), key=lambda own: own["at"])
    match = [hash_of(r.get("user")) % 2 == hash_of(r["item"]) % 2 for r in records]
    signal = np.array(match) - np.log([r["price"] or 1 for r in records]) / 2
    return without(records, lacking), signal + 0.3 * rng.normal(size=rows)


def hash_of(name):
    return int(name[1:]) if name else 0


@functools.cache
def request(count=40, seed=1, lacking=()):
    rng = np.random.default_rng(seed)
    return without([user(rng)], lacking)[0], without([item(rng) for _ in range(count)], lacking)


def trained(learner, lacking=(), **options):
    records, signal = log(lacking=lacking)
    text = [] if "title" in lacking else ["query", "title"]
    model = op.Pipeline(op.Encoder(text=text, **options), learner)
    return model.partial_fit(records, signal if is_regressor(learner) else signal > 0.5)


def merged_scores(model, context, items):
    records = [context | own for own in items]
    if hasattr(model, "predict_proba"):
        return model.predict_proba(records)[:, 1]
    return getattr(model, "decision_function", model.predict)(records)


def check(model, context, items, candidates=None, subset=None):
    expected = merged_scores(model, context, items)
    best, scores = model.rank(context, items if candidates is None else candidates, subset=subset)
    assert sorted(best) == sorted(range(len(items)) if subset is None else set(subset))
    assert_allclose(scores, expected[best], rtol=1e-4, atol=1e-5)
    assert (np.diff(scores) <= 0).all()


SUPERVISED = [case for case in STREAMING if is_classifier(case.make()) or is_regressor(case.make())]


@pytest.mark.parametrize("case", SUPERVISED, ids=str)
def test_every_learner_gives_the_scores_of_the_merged_records(case):
    lacking = ("query", "title", "likes", "vector")
    model = trained(case.make(), lacking, bits=14)
    context, items = request(300, lacking=lacking)
    for scorer in (model, model.freeze()):
        check(scorer, context, items)
        check(scorer, context, items, scorer.prepare(items), subset=[31, 2, 7])


HISTORY = [
    op.Count(by="user", window="2d"),
    op.Mean(by="item", half_life="5d"),
    op.Since(by=["user", "item"]),
]
ENCODERS = {
    "plain": {},
    "raw": {"numeric": "raw"},
    "crosses": {"interactions": [("user", "item"), ("query", "title"), ("item", "price")]},
    "scaled crosses": {
        "numeric": "standardize",
        "interactions": [("age", "price"), ("age", "vector", "item"), ("price", "stock")],
    },
    "all pairs": {"interactions": [("*", "*")]},
    "triples": {"interactions": [("v*", "v*", "at")]},
    "history": {"time": "at", "history": HISTORY, "interactions": [("user", "*")]},
}
LEARNERS = [
    op.AutoClassifier(),
    op.AutoRegressor(),
    op.FMClassifier(rank=6),
    op.OnlineGradientBoostingRegressor(),
    op.AdaGradClassifier(),
    op.SGDClassifier(loss="log_loss"),
]


@pytest.mark.parametrize("learner", LEARNERS, ids=lambda learner: type(learner).__name__)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_kind_of_feature(encoder, learner):
    model = trained(learner, bits=16, **ENCODERS[encoder])
    for scorer in (model, model.freeze()):
        context, items = request(70)
        catalogue = scorer.prepare(items)
        check(scorer, context, items, catalogue)
        for seed in (2, 3):
            check(scorer, request(0, seed)[0], items[:20])
            check(scorer, request(0, seed)[0], items, catalogue, subset=[69, 5, 5, 17])


@pytest.fixture(scope="module")
def model():
    return trained(op.AdaGradClassifier(), **ENCODERS["crosses"])


def test_the_best_come_first_and_ties_keep_their_order(model):
    context, items = request()
    order, scores = model.rank(context, items * 2)
    assert_array_equal(order[1::2], order[::2] + len(items))
    for k in (0, 1, 7, 80, 500):
        best, top = model.rank(context, items * 2, k)
        assert_array_equal(best, order[:k])
        assert_array_equal(top, scores[:k])
    assert (best.dtype, top.dtype) == (np.int64, np.float64)
    assert [len(part) for part in model.rank(context, [], 3)] == [0, 0]


def by_item(items):
    return pd.DataFrame(items).set_index("item")


@pytest.mark.parametrize("form", [pd.DataFrame, by_item, pl.DataFrame, tuple, iter])
def test_candidates_come_in_any_container(model, form):
    context, items = request()
    check(model, context, items, form(items))
    check(model, context, items, model.prepare(form(items)), subset=np.arange(30, 3, -2))


@pytest.mark.parametrize("encoder", ["crosses", "history"])
def test_a_candidates_column_replaces_the_contexts(encoder):
    model = trained(op.AutoClassifier(), **ENCODERS[encoder])
    context, items = request()
    context = context | {"price": 9.0, "item": "i3"}
    check(model, context, items)
    check(model, context, [own | {"user": "u1"} if own["stock"] else {} for own in items])
    blank = [own | {"price": None} for own in without(items, ["item"])]
    check(model, context, blank, pl.DataFrame(blank, schema_overrides={"price": float}))


def test_a_catalogue_follows_a_model_that_learns_and_serves_others(tmp_path):
    context, items = request()
    items = [own | {"brand": f"b{at % 3}"} for at, own in enumerate(items)]
    model = op.Pipeline(op.Encoder(), op.AdaGradClassifier())
    catalogue = model.prepare(items)
    assert_array_equal(model.rank(context, catalogue, 2), [[0, 1], [0.5, 0.5]])
    records, signal = log(300)
    model.partial_fit(records, signal > 0.5)
    old = model.freeze()
    check(model, context, items, catalogue)
    for at, own in enumerate(items):
        model.learn_one(context | own | {"price": 50.0 * at}, at % 3 == 0)
        check(model, context, items, catalogue)
    model.save(tmp_path / "model")
    others = [trained(op.FMClassifier(), bits=12), trained(op.RLSRegressor())]
    for other in [old, op.load(tmp_path / "model"), *others, old]:
        check(other, context, items, catalogue)


def test_the_score_of_a_classifier():
    records, signal = log()
    context, items = request()
    merged = [context | own for own in items]

    def scores(labels, learner=None, **options):
        model = op.Pipeline(op.Encoder(), learner or op.AdaGradClassifier()).fit(records, labels)
        best, found = model.rank(context, items, **options)
        return model, found[np.argsort(best)]

    model, found = scores(np.where(signal > 0.5, "click", "none"))
    assert_allclose(found, model.predict_proba(merged)[:, 0], atol=1e-6)
    model, found = scores(signal > 0.5, op.FTRLClassifier(loss="hinge"), label=False)
    assert_allclose(found, -model.decision_function(merged), atol=1e-5)
    grades = np.array([0, 1, 5])[np.digitize(signal, [0, 1])]
    model, found = scores(grades, op.AutoClassifier())
    assert_allclose(found, model.predict_proba(merged) @ [0, 1, 5], atol=1e-5)
    words = np.array(["view", "cart", "buy"])[np.digitize(signal, [0, 1])]
    model, found = scores(words, label="cart")
    assert_allclose(found, model.predict_proba(merged)[:, 1], atol=1e-6)
    with pytest.raises(ValueError, match="3 classes; say with label"):
        model.rank(context, items)
    with pytest.raises(ValueError, match="none of the model's 3 classes"):
        model.rank(context, items, label="sell")


@pytest.mark.parametrize("only", [0, 1])
def test_one_class_so_far(only):
    model = op.Pipeline(op.Encoder(), op.AdaGradClassifier())
    model.learn_one({"user": "u", "item": "a"}, only)
    expected = model.predict_proba_one({"user": "u", "item": "a"})[1]
    assert_allclose(model.rank({"user": "u"}, [{"item": "a"}])[1], expected, rtol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "quantile"])
@pytest.mark.parametrize("family", ["OnlineGradientBoosting", "FM", "AdaGrad"])
def test_counts_and_quantiles(family, loss):
    records, signal = log()
    model = op.Pipeline(op.Encoder(bits=16), getattr(op, f"{family}Regressor")(loss=loss))
    model.partial_fit(records, np.exp(signal).round())
    for scorer in (model, model.freeze()):
        check(scorer, *request())


def test_down_sampled_negatives_are_corrected_for():
    records, signal = log()
    rows = [own | {"y": int(value > 0.5)} for own, value in zip(records, signal, strict=True)]
    check(op.replay(rows, "adagrad", label="y", negative_rate=0.1).model, *request())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"subset": [40]}, ValueError, "index 40, and there are 40"),
        ({"subset": np.array([-1])}, ValueError, "counted from 0; got -1"),
        ({"subset": np.ones(40, bool)}, TypeError, "got True"),
        ({"subset": [0.5]}, TypeError, "got 0.5"),
        ({"k": -1}, ValueError, "k must be 0 or more"),
        ({"candidates": {"item": "i1"}}, TypeError, "a list of dicts or a data frame"),
        ({"candidates": [{}, ["i1"]]}, TypeError, "must be a dict"),
        ({"candidates": [{}, {"item": object()}]}, TypeError, "candidate 1: column 'item'"),
        ({"candidates": [{"itm": 1}, {"itm": 2}]}, ValueError, "none of the items' columns"),
        ({"context": {"usr": 1}, "candidates": [{"itm": 1}]}, ValueError, "candidate 0: .* none"),
    ],
)
def test_bad_requests_are_refused(model, options, error, message):
    context, items = request()
    model.rank(context, items)
    with pytest.raises(error, match=message):
        model.rank(**{"context": context, "candidates": items} | options)
    check(model, context, items)


def test_a_catalogue_of_no_use_is_refused(model):
    with pytest.raises(ValueError, match=r"none of the items' columns.*item"):
        model.prepare([{"itme": "i1"}])
    with pytest.raises(TypeError, match="prepare its items in each process"):
        pickle.dumps(model.prepare([]))


def test_a_large_catalogue_gives_the_same_bits_on_any_threads(model):
    context, items = request()
    catalogue, subset = model.prepare(items * 550), np.arange(20_000, 0, -1)
    found = []
    for threads in (1, 3, 0):
        op.set_threads(threads)
        found.append(model.rank(context, catalogue, subset=subset))
    assert_array_equal(found[0], found[1])
    best, scores = found[0]
    assert_allclose(scores, merged_scores(model, context, items)[best % 40], atol=1e-5)
    assert_array_equal(np.sort(best), np.sort(subset))


def test_an_index_that_a_subset_repeats_counts_once(model):
    context, items = request()
    for subset in ([3, 3, 9, 3, 20, 9], [9, 3, 20, 20]):
        assert_array_equal(
            model.rank(context, items, 3, subset=subset),
            model.rank(context, items, subset=[3, 9, 20]),
        )


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.parametrize("is_prepared", [False, True])
def test_signals_are_handled_in_the_middle_of_a_large_request(is_prepared):
    context, items = request()
    model = op.Pipeline(op.Encoder(), op.MLPClassifier(hidden_layer_sizes=(2048, 2048)))
    model.partial_fit(items[:2], [0, 1])
    many = model.prepare(items * 2000) if is_prepared else items * 2000
    expected, seen = model.rank(context, items[:3]), []

    def stop(*_):
        # Signals that wait for the end of a call are merged, so only one would be seen.
        seen.append(model.rank(context, items[:1], 1))
        if len(seen) == 3:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, stop)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.2, 0.2)
            model.rank(context, many, 3)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert_array_equal(model.rank(context, items[:3]), expected)


def test_threads_share_a_catalogue_while_the_model_learns():
    model = trained(op.FMClassifier())
    scorer, (context, items) = model.freeze(), request(400)
    catalogue = scorer.prepare(items)
    expected, found = scorer.rank(context, catalogue, 5), []

    def serve():
        for _ in range(20):
            model.rank(context, catalogue, 5)
            found.append(scorer.rank(context, catalogue, 5))

    threads = [threading.Thread(target=serve) for _ in range(3)]
    for thread in threads:
        thread.start()
    for at in range(30):
        model.learn_one({f"new{at}": at}, at % 2 == 0)
    for thread in threads:
        thread.join()
    assert_array_equal(found, [expected] * 60)
