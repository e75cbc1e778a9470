"""One model shared by threads, carried across `fork`, and fed from a memory map."""

import os
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import onepass as op


def data(rows):
    X = np.random.default_rng(0).normal(size=(rows, 32))
    return X, X[:, 0] > 0


def test_threads_that_learn_at_once_lose_no_row(tmp_path):
    X, y = data(2000)
    model = op.SGDClassifier("log_loss").partial_fit(X, y)

    def work(worker):
        for turn in range(20):
            model.partial_fit(X, y)
            model.learn_one(X[turn], y[turn])
            assert sum(model.predict_proba_one(X[turn]).values()) == pytest.approx(1)
            assert model.freeze().predict(X).shape == y.shape
        model.save(tmp_path / "model")
        assert op.load(tmp_path / "model").score(X, y) > 0.9

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert model.t_ == 1 + 2000 + 4 * 20 * 2001


def test_threaded_scoring_reports_the_first_bad_row(set_threads):
    X, y = data(60_000)
    model = op.SGDClassifier().partial_fit(X, y)
    X[[25_000, 59_000], 3] = np.nan
    set_threads(4)
    with pytest.raises(ValueError, match="row 25000, column 3"):
        model.predict(X)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_learning_has_a_whole_model(set_threads):
    X, y = data(40_000)
    set_threads(2)
    model, done = op.SGDClassifier().partial_fit(X, y), threading.Event()
    model.predict(X)

    def learn():
        while not done.is_set():
            model.partial_fit(X, y)

    def in_the_child():
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        is_whole = model.t_ % len(X) == 1
        copy = pickle.loads(pickle.dumps(model.partial_fit(X, y)))
        return is_whole and copy.score(X, y) > 0.9

    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(learn)
        try:
            for _ in range(5):
                if (child := os.fork()) == 0:
                    passed = False
                    try:
                        passed = in_the_child()
                    finally:
                        os._exit(0 if passed else 1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        learning.result()


@pytest.mark.parametrize("call", ["partial_fit", "fit"])
def test_a_read_only_memory_map_is_read_in_place(call, tmp_path):
    X, y = data(100_000)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    learn = getattr(op.SGDClassifier(random_state=0, max_iter=1, tol=None), call)
    expected = getattr(op.SGDClassifier(random_state=0, max_iter=1, tol=None), call)(X, y).coef_
    tracemalloc.start()
    found = learn(mapped, y).coef_
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert allocated < X.nbytes / 20
    assert_array_equal(found, expected)
