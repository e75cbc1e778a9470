"""Files of every released format open, give their answers, and go on learning as they did."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from registry import answers
from saved.released import COMMON, RUNS, amount, frame, write_logs
from sklearn.base import clone

import onepass as op
from onepass._registry import LEARNERS

FILES = sorted(Path(__file__).parent.glob("v*/*.onepass"))
PICKLES = sorted(Path(__file__).parent.glob("v*/*.pickle"))
CHECKPOINTS = sorted(Path(__file__).parent.glob("v*/*.checkpoint"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_pinned_model(path):
    record, model = json.loads(path.with_suffix(".json").read_text()), op.load(path)
    X, y = record["X"], record["y"]
    assert_allclose(answers(model, X), record["saved"], rtol=1e-4, atol=1e-5)
    if "continued" in record:
        assert_allclose(answers(model.partial_fit(X, y), X), record["continued"], 1e-4, 1e-5)


def test_every_learner_is_pinned():
    assert set(LEARNERS) <= {path.stem.split("-")[0] for path in FILES}, "run tests/saved/pin.py"


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.parent.name)
def test_pinned_pickles(path):
    pinned = pickle.loads(path.read_bytes())
    table = frame(range(300, 312))
    X = np.array([[amount(row), row % 7] for row in range(5)])
    for kind, rows in (("pipelines", table), ("learners", X)):
        for model, expected in pinned[kind]:
            assert_allclose(answers(model, rows), expected, rtol=1e-4, atol=1e-5)
            if hasattr(model, "partial_fit"):
                assert repr(clone(model)) == repr(model)
                model.partial_fit(rows[:1], ["ok"] if hasattr(model, "classes_") else [1.0])
    encoder, sums = pinned["encoder"]
    assert_allclose(encoder.partial_fit(table[:0]).transform(table).sum(axis=1), sums, rtol=1e-5)
    detector, mean = pinned["detector"]
    assert detector.estimation == mean
    board, plain = pinned["board"]
    for report, old in zip(board.values(), plain["leaderboard"], strict=True):
        assert report.to_dict().items() >= old.items()
    assert "log loss" in repr(board)
    features, columns = pinned["explanations"]
    assert (len(features), columns["at"].kind) == (3, "time")


@pytest.mark.parametrize("path", CHECKPOINTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_pinned_checkpoint_resumes(path, tmp_path):
    write_logs(tmp_path)
    for file in path.parent.glob(f"{path.name}*"):
        shutil.copy(file, tmp_path)
    (kind, models, options), written = RUNS[path.stem], tmp_path / "p.csv"
    going_on = {"resume": tmp_path / path.name, "predictions": written, "on_error": "skip"}
    board = op.compare(tmp_path / kind, models, **going_on, **COMMON | options)
    pinned = json.loads(path.with_suffix(".checkpoint.json").read_text())
    for name, metrics in pinned["metrics"].items():
        assert {key: board[name].metrics[key] for key in metrics} == pytest.approx(metrics, 1e-4)
    found = pd.read_csv(written)[::25].reset_index(drop=True)
    pd.testing.assert_frame_equal(found, pd.DataFrame(pinned["predictions"]), rtol=1e-3, atol=1e-4)
