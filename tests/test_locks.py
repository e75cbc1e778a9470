"""No Python code runs under a model's lock, and a score waits for no save."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onepass as op

LONG = 30_000  # records, past what a call reads before it takes the lock


def pipeline():
    return op.Pipeline(op.Encoder(10), op.FTRLRegressor()).fit([{"x": 1}, {"x": 2}], [1.0, 2.0])


def records(count, meanwhile):
    for row in range(count):
        if row == count - 1:
            meanwhile()
        yield {"x": row % 7}


def in_another_thread(work):
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(20)
    assert not thread.is_alive()


@pytest.mark.parametrize("count", [300, LONG])
def test_scores_see_the_old_model_while_a_stream_is_read(count):
    model, seen = pipeline(), []
    before = model.predict_one({"x": 3})

    def score():
        seen.append(model.predict_one({"x": 3}))

    model.partial_fit(records(count, lambda: [score(), in_another_thread(score)]), np.ones(count))
    assert seen == [before, before] != [model.predict_one({"x": 3})] * 2


def test_a_long_stream_is_scored_by_one_state_while_the_model_learns():
    model = pipeline()
    expected = model.predict(list(records(LONG, list)))
    teach = lambda: in_another_thread(lambda: model.learn_one({"x": 1}, 50.0))  # noqa: E731
    assert_array_equal(model.predict(records(LONG, teach)), expected)
    assert model.predict_one({"x": 1}) != expected[1]


def test_what_is_learned_beside_a_long_stream_is_not_lost():
    model, plain = pipeline(), pipeline()
    teacher = threading.Thread(target=model.learn_one, args=({"x": 1}, 50.0))
    model.partial_fit(records(LONG, teacher.start), np.ones(LONG))
    teacher.join()
    plain.partial_fit(records(LONG, list), np.ones(LONG)).learn_one({"x": 1}, 50.0)
    assert model.predict_one({"x": 1}) == plain.predict_one({"x": 1})


def test_a_long_stream_cannot_teach_the_model_that_it_feeds():
    model = pipeline()
    before = model.predict_one({"x": 3})
    with pytest.raises(RuntimeError, match="records that it is learning from"):
        model.partial_fit(records(LONG, lambda: model.learn_one({"x": 1}, 1.0)), np.ones(LONG))
    assert model.predict_one({"x": 3}) == before
    model.learn_one({"x": 1}, 1.0)


def test_a_label_may_use_the_model():
    model = pipeline()

    class Label:
        def __float__(self):
            return model.predict_one({"x": 1}) + 1

    before = model.predict_one({"x": 1})
    in_another_thread(lambda: model.learn_one({"x": 1}, Label()))
    assert model.predict_one({"x": 1}) > before


def test_scores_pass_a_learner_that_waits_for_a_save(tmp_path):
    model = op.Pipeline(op.Encoder(22), op.AdaGradRegressor())
    model.fit([{"x": f"k{i}"} for i in range(200_000)], np.arange(200_000.0))
    saver = threading.Thread(target=model.save, args=(tmp_path / "m",))
    learner = threading.Thread(target=model.learn_one, args=({"x": "k1"}, 9.0))
    saver.start()
    while saver.is_alive() and not os.listdir(tmp_path):
        pass
    learner.start()
    # While only the draft is there, the save has not ended.
    during = [(model.predict_one({"x": "k2"}), os.listdir(tmp_path))[1] for _ in range(20)]
    saver.join(), learner.join()
    assert during[-1] != ["m"]


FORKS = {
    "beside scoring": """
X = np.ones((2000, 8)); model = op.AdaGradClassifier().partial_fit(X, [0, 1] * 1000)
def score():
    while True: model.predict(X), model.predict_proba(X), model.predict_proba_one(X[0])
threading.Thread(target=score, daemon=True).start()
for _ in range(40):
    if not (child := os.fork()):
        signal.alarm(20); model.learn_one(X[0], 1); os._exit(0)
    assert not os.waitpid(child, 0)[1]""",
    "by the stream": """
model = op.Pipeline(op.Encoder(), op.FTRLClassifier())
def parse(row): return {"x": row % 7}
with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=8) as pool:
    model.partial_fit(pool.imap(parse, range(30_000), 500), [0, 1] * 15_000)
    model.predict(pool.imap(parse, range(30_000), 500))""",
    "beside a stream": """
model, reached, forked = op.Pipeline(op.Encoder(8), op.FTRLRegressor()), Event(), Event()
def rows():
    yield from [{"x": 1}] * 30_000
    reached.set(), forked.wait()
threading.Thread(target=lambda: model.partial_fit(rows(), np.ones(30_000))).start()
reached.wait()
if not (child := os.fork()):
    signal.alarm(20); model.learn_one({"x": 1}, 1.0); os._exit(0)
forked.set()
assert not os.waitpid(child, 0)[1]""",
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("name", FORKS)
def test_a_fork_does_not_hang(name):
    start = "import multiprocessing, os, signal, threading, numpy as np, onepass as op\n"
    script = f"{start}from threading import Event{FORKS[name]}\nos._exit(0)"
    assert subprocess.run([sys.executable, "-c", script], timeout=100).returncode == 0
