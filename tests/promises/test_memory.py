"""Promises 5 and 6: memory does not grow with the stream, and input is not copied."""

import pickle
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from registry import CASES, INCREMENTAL, STREAMING, answers, learn

# A learner with a memory bound may still be growing towards it.
STILL_GROWING = 256 << 10


@pytest.mark.parametrize("case", INCREMENTAL, ids=str)
def test_state_does_not_grow_with_the_stream(case):
    model, sizes = case.make(), []
    for seed in range(5):
        model.partial_fit(*case.data(rows=case.fills, seed=seed))
        sizes.append(len(pickle.dumps(model)))
    assert sizes[-1] <= 1.5 * sizes[0] + STILL_GROWING


def layouts(X, folder):
    np.save(folder / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    unaligned[:] = X
    yield np.load(folder / "X.npy", mmap_mode="r")
    yield np.asfortranarray(X)
    yield np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]
    yield X[::-1, ::-1].copy()[::-1, ::-1]
    yield unaligned
    yield from (X.astype(dtype) for dtype in (np.int8, np.int32, np.int64, ">f8"))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_any_layout_gives_the_same_model(case, tmp_path):
    X, y = case.data()
    X = X.round()
    expected = answers(learn(case.make(), X, y), X)
    for rows in layouts(X, tmp_path):
        found = answers(learn(case.make(), rows, y), rows)
        assert_allclose(found, expected, case.tolerance, case.tolerance)


def peak_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("case", STREAMING, ids=str)
def test_input_is_not_copied(case, order):
    X, y = case.data(rows=500, width=64)
    model = case.make().partial_fit(X, y)
    # Past the size at which the allocator maps fresh memory, so a copy would show in the peak.
    X, y = np.asarray(np.tile(X, (160, 1)), order=order), None if y is None else np.tile(y, 160)
    weights = (np.arange(len(X)) % 40 == 0).astype(float)
    Path("/proc/self/clear_refs").write_text("5")
    before = peak_bytes()
    tracemalloc.start()
    model.partial_fit(X, y, sample_weight=weights)
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(allocated, peak_bytes() - before) < X.nbytes / 4
