"""Files of every released format open, give their answers, and go on learning as they did."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from registry import answers

import onepass as op
from onepass._registry import LEARNERS

FILES = sorted(Path(__file__).parent.glob("v*/*.onepass"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_pinned_model(path):
    record, model = json.loads(path.with_suffix(".json").read_text()), op.load(path)
    X, y = record["X"], record["y"]
    assert_allclose(answers(model, X), record["saved"], rtol=1e-4, atol=1e-5)
    if "continued" in record:
        assert_allclose(answers(model.partial_fit(X, y), X), record["continued"], 1e-4, 1e-5)


def test_every_learner_is_pinned():
    assert set(LEARNERS) <= {path.stem.split("-")[0] for path in FILES}, "run tests/saved/pin.py"
