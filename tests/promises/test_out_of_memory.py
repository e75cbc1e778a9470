"""Running out of memory is a clear error, after which the model goes on."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")

PROGRAM = """
import pickle, resource, sys
import numpy as np
from scipy import sparse
import onepass as op

def rows(count, width, seed=0):
    columns = np.random.default_rng(seed).integers(0, width, (count, 20))
    starts = 20 * np.arange(count + 1)
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (count, width))

def many_classes():
    for label in range(2, 10_000):
        model.partial_fit(rows(3, width, label), [label] * 3)

def many_features():
    for seed in range(1000):
        model.partial_fit(rows(2000, width, seed), np.arange(2000) % len(model.classes_))

def keep(make):
    return [make() for _ in range(1000)]

model, width, classes = eval(sys.argv[1])
X, y = rows(2 * classes, width), np.arange(2 * classes) % classes
model.partial_fit(X, y)
_, most = resource.getrlimit(resource.RLIMIT_AS)
with open("/proc/self/statm") as sizes:
    used = int(sizes.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000, most))
try:
    eval(sys.argv[2])
except (MemoryError, ValueError) as error:
    print(type(error).__name__, error)
resource.setrlimit(resource.RLIMIT_AS, (most, most))
chances = model.partial_fit(X[:2], y[:2]).predict_proba(X[:2])
assert chances.shape == (2, len(model.classes_)) and np.allclose(chances.sum(axis=1), 1)
"""
LOGISTIC = "op.SGDClassifier(loss='log_loss')"


@pytest.mark.parametrize(
    ("start", "growth"),
    [
        ("op.AdaGradClassifier(), 1 << 20, 2", "many_classes()"),
        ("op.FTRLClassifier(), 1 << 22, 200", "many_features()"),
        (f"{LOGISTIC}, 1 << 18, 2", "many_classes()"),
        ("op.MultinomialNB(), 1 << 18, 2", "many_classes()"),
        ("op.GaussianNB(), 1 << 15, 2", "many_classes()"),
        (f"op.OnlineBaggingClassifier({LOGISTIC}), 1 << 16, 2", "many_classes()"),
        (f"op.OnlineBoostingClassifier({LOGISTIC}), 1 << 16, 2", "many_classes()"),
        ("op.AdaGradClassifier(), 1 << 20, 2", "keep(model.freeze)"),
        ("op.AdaGradClassifier(), 1 << 20, 2", "keep(lambda: op.merge([model, model]))"),
        ("op.AdaGradClassifier(), 1 << 20, 2", "keep(lambda: pickle.loads(pickle.dumps(model)))"),
        ("op.FTRLClassifier(), 1 << 22, 100", "model.coef_"),
    ],
)
def test_growth_past_the_memory_is_refused(start, growth):
    run = subprocess.run(
        [sys.executable, "-c", PROGRAM, start, growth],
        capture_output=True,
        text=True,
        env=os.environ | {"ONEPASS_THREADS": "1"},
    )
    assert run.returncode == 0, run.stderr
    assert "out of memory" in run.stdout
