"""Ids, windows, limits, refusals, files and threads."""

import os
import pickle
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest
from logs import events

import onepass as op

A, B = {"site": "a", "price": 1.5}, {"site": "b", "price": 0.5}


def pipeline(learner=None, **options):
    return op.Pipeline(op.Encoder(bits=10, **options), learner or op.AdaGradClassifier())


def counts(live):
    return {key: count for key, count in live.counts.items() if count}


def state(live):
    return pickle.dumps(live.model)


def test_a_repeated_or_unknown_id_is_counted_and_changes_nothing():
    live = op.Live(pipeline())
    live.predict(1, A)
    assert live.feedback("1", 1) is True
    first = live.predict(uuid.UUID(int=2), B)
    before = state(live)
    assert live.predict(uuid.UUID(int=2), A) == first
    assert live.feedback(1, 0) is False
    assert live.feedback("never", 1) is False
    assert state(live) == before
    assert counts(live) == {"served": 2, "waiting": 1, "labelled": 1, "repeated": 2, "unknown": 1}


def test_the_model_that_was_given_is_left_alone():
    model = pipeline().fit([A, B], [1, 0])
    before = pickle.dumps(model)
    live = op.Live(model)
    assert live.predict(0, A) == model.predict_proba_one(A)[1]
    live.feedback(0, 0)
    assert pickle.dumps(model) == before
    assert live.model.predict_proba_one(A)[1] < model.predict_proba_one(A)[1]


@pytest.mark.parametrize("default", [0, None])
def test_a_window_ends_with_the_default_label_or_none(default):
    live = op.Live(pipeline(), "10s", default)
    live.predict("old", A, now=datetime(2024, 1, 1, tzinfo=UTC))
    assert live.feedback("old", 1, now=datetime(2024, 1, 1, 0, 0, 11, tzinfo=UTC)) is False
    assert counts(live) == {"served": 1, "expired": 1, "unknown": 1}
    chance = live.predict("new", A, now=1704067212)
    assert chance == 0.5 if default is None else chance < 0.5


def test_by_the_system_clock_windows_end_without_any_call():
    live = op.Live(pipeline(), "1ms", 0)
    live.predict(0, A)
    deadline = time.monotonic() + 30
    while "0 waiting" not in repr(live) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert live.predict(1, A) < 0.5


def test_memory_is_bounded():
    live = op.Live(pipeline(), "200s", 0, max_events=100)
    sizes = []
    for row in range(60_000):
        live.predict(row, A, now=row)
        if row in (29_999, 59_999):
            sizes.append(len(pickle.dumps(live)))
    found = live.counts
    assert found["waiting"] <= 100
    assert found["waiting"] + found["expired"] + found["evicted"] == 60_000
    assert sizes[1] < 1.1 * sizes[0]
    assert live.predict("next", A, now=60_000) < 0.01


def test_a_file_has_everything_but_the_ids(tmp_path):
    live = op.Live(pipeline(), "1h", "no")
    for row in range(50):
        live.predict(f"secret-{row}", [A, B][row % 2])
        if row % 3:
            live.feedback(f"secret-{row}", ["yes", "no"][row % 2])
    live.save(path := tmp_path / "live")
    assert b"secret" not in path.read_bytes()
    all_three = [live, op.load(path), pickle.loads(pickle.dumps(live))]
    for each in all_three:
        assert each.feedback("secret-3", "yes") and not each.feedback("secret-4", "yes")
    results = [(each.counts, each.metrics, each.classes, each.predict(0, A)) for each in all_three]
    assert results[0] == results[1] == results[2]

    live.model.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"use Live\(path\)"):
        op.Live.load(tmp_path / "model")

    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="damaged"):
        op.load(path)


@pytest.mark.parametrize(
    ("labels", "options", "classes"),
    [
        ([True, False], {}, [False, True]),
        ([1, -1], {}, [-1, 1]),
        (["spam", "ham"], {}, ["ham", "spam"]),
        (["click", "skip"], {"default_label": "skip"}, ["skip", "click"]),
        (["cat", "dog"], {"positive": "cat"}, ["dog", "cat"]),
        (["fraud", "ok"], {"classes": ["fraud", "ok"]}, ["ok", "fraud"]),
    ],
)
def test_the_prediction_is_of_the_positive_class(labels, options, classes):
    live = op.Live(pipeline(), **options)
    for row in range(100):
        chance = live.predict(row, [A, B][row % 2])
        live.feedback(row, labels[row % 2])
        live.flush()
    assert repr(live.classes) == repr(classes)
    assert chance < 0.2
    assert live.metrics["auc"] > 0.95
    assert live.model.rank({}, [B, A])[0].tolist() == [1, 0]


def test_a_further_class_joins_three():
    live = op.Live(pipeline(), classes=["a", "b", "c"])
    for row in range(40):
        live.predict(row, A)
    for row in range(40):
        live.feedback(row, "abcd"[row % 4])
    chances = live.predict("last", A)
    assert list(chances) == ["a", "b", "c", "d"]
    assert sum(chances.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda live: live.feedback("open", 2), "none of the classes.*list it in classes"),
        (lambda live: live.feedback("open", "yes"), "mix strings with numbers"),
        (lambda live: live.feedback("open", 0.5), "string or a whole number"),
        (lambda live: live.feedback("open", None), "string or a whole number"),
        (lambda live: live.feedback("open", 1, weight=-1), "weight"),
        (lambda live: live.feedback("open", 1, item=-1), "index of a candidate"),
        (lambda live: live.predict("new", A, now=1.7e12), "in seconds"),
        (lambda live: live.predict("new", A, now=float("nan")), "in seconds"),
        (lambda live: live.predict("new", {"site": object()}), "column 'site'"),
        (lambda live: live.predict("new", ["a", 1.5]), "must be a dict"),
        (lambda live: live.predict(None, A), "id is None"),
        (lambda live: live.rank("open", A, [B], 1), "another method"),
        (lambda live: live.choose("new", A, [B]), "only a Bandit"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    live = op.Live(pipeline().fit([A, B], [1, 0]))
    live.predict("open", A)
    before = pickle.dumps(live)
    with pytest.raises((ValueError, TypeError), match=message):
        call(live)
    assert pickle.dumps(live) == before


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: op.Live(pipeline().freeze()), "frozen scorer cannot learn"),
        (lambda: op.Live(op.MiniBatchKMeans()), "needs no feedback"),
        (lambda: op.Live(op.FTRLClassifier().fit([[0], [1]], [0, 1])), "plain numbers"),
        (lambda: op.Live(op.AutoClassifier), "such as AutoClassifier"),
        (lambda: op.Live(pipeline(), "soon"), "window must be"),
        (lambda: op.Live(pipeline(), max_events=10**8), "max_events must be from 1 to"),
        (lambda: op.Live(pipeline().fit([A, B], ["y", "n"]), "1h", 0), "none of the classes"),
        (lambda: op.Live(op.RLSRegressor(), "1h", float("nan")), "NaN"),
        (lambda: op.Live(pipeline(), log="decisions.json"), "Bandit"),
    ],
)
def test_what_cannot_be_served_is_refused_at_once(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_a_model_of_down_sampled_negatives_stays_calibrated():
    draw = random.Random(0)
    labels = [int(draw.random() < 0.05) for _ in range(40_000)]
    log = [{"site": "a", "y": y} for y in labels if y or draw.random() < 0.1]
    live = op.Live(op.replay(log, "adagrad", label="y", negative_rate=0.1, bits=10).model)
    for row, y in enumerate(labels[:20_000]):
        live.predict(row, {"site": "a"})
        live.feedback(row, y)
    assert live.recent["predicted_over_observed"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("learner", [op.AutoClassifier(), op.FMClassifier()], ids=["auto", "fm"])
def test_a_ranking_learns_from_clicks_on_what_was_shown(learner):
    live = op.Live(pipeline(learner), window=30, default_label=0)
    items = [{"topic": topic} for topic in "abcd"]
    catalogue, draw = live.prepare(items), random.Random(0)
    for row in range(1200):
        user = draw.randrange(4)
        best, _ = live.rank(
            row, {"user": f"u{user}"}, catalogue, 3, subset=draw.sample(range(4), 3)
        )
        assert live.feedback(row, 1, item=user) == (user in best)
    assert live.counts["served"] == 3600
    for user in range(4):
        live.flush()
        expected = live.model.rank({"user": f"u{user}"}, items, 2)
        for _ in range(2):
            np.testing.assert_array_equal(
                live.rank(-1 - user, {"user": f"u{user}"}, items, 2), expected
            )
        assert expected[0][0] == user
    with pytest.raises(ValueError, match="with item"):
        live.feedback(-4, 1)
    assert [len(part) for part in live.rank("none", {"user": "u0"}, [], 3)] == [0, 0]


def test_threads_lose_nothing(tmp_path):
    live = op.Live(pipeline(op.AutoClassifier(), history=[op.Mean(by="site")]), "5ms", 0)
    log = events(1000)

    def serve(thread):
        joined = 0
        for row, event in enumerate(log):
            assert 0 <= live.predict((thread, row), {key: event[key] for key in A}) <= 1
            if event["click"]:
                joined += live.feedback((thread, row), 1)
            if row == 300 * thread:
                live.save(tmp_path / str(thread))
                saved = op.load(tmp_path / str(thread)).counts
                assert saved["served"] == saved["waiting"] + saved["labelled"] + saved["expired"]
        return joined

    with ThreadPoolExecutor(4) as pool:
        joined = sum(pool.map(serve, range(4)))
    live.flush()
    found = live.counts
    assert (found["served"], found["labelled"], found["expired"]) == (4000, joined, 4000 - joined)
    assert live.model._core.rows_learned == 4000


def test_requests_are_served_in_the_middle_of_learning():
    live = op.Live(op.MLPClassifier(hidden_layer_sizes=(256, 256)), "1h", 0)
    for row in range(3000):
        live.predict(row, A)
    learner = threading.Thread(target=live.flush)
    learner.start()
    chances = set()
    while learner.is_alive():
        chances.add(live.predict(uuid.uuid4(), A))
        # Slowly enough for the learner to get to the end.
        time.sleep(0.005)
    # Requests that waited would see only the model from before, and that from after.
    assert len(chances) > 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_child_of_a_fork_goes_on_ending_windows():
    live = op.Live(pipeline(), "1ms", 0)
    if (child := os.fork()) == 0:
        live.predict(0, A)
        deadline = time.monotonic() + 30
        while "0 waiting" not in repr(live) and time.monotonic() < deadline:
            time.sleep(0.01)
        os._exit(int(live.predict(1, A) == 0.5))
    assert os.waitpid(child, 0)[1] == 0
