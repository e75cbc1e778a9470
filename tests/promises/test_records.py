"""The promises for raw records: every streaming learner in a pipeline, in replay and by command."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from logs import write
from numpy.testing import assert_allclose, assert_array_equal
from registry import STREAMING, answers, part
from sklearn.base import is_classifier

import onepass as op
from onepass.cli import cli

CASES = [case for case in STREAMING if hasattr(case.make(), "predict")]
pytestmark = pytest.mark.parametrize("case", CASES, ids=str)


def records(case, rows=400):
    """Numbers, categories and gaps, with the labels apart."""
    X, y = case.data(rows=rows)
    events = [
        {
            "price": a + 0.5,
            "count": int(3 * b),
            "site": f"site {c:.0f}",
            "tag": "x|y" if d else None,
        }
        for a, b, c, d in abs(X[:, :4]).tolist()
    ]
    events[0]["tag"] = "x|y"  # one event at a time, the first is the whole leading sample
    return events, y


def labelled(events, y):
    return events if y is None else [e | {"y": v} for e, v in zip(events, y.tolist(), strict=True)]


def pipeline(case):
    return op.Pipeline(op.Encoder(bits=10), case.make())


def test_file_frame_and_dict_give_one_model(case, tmp_path):
    events, y = records(case)
    rows, label = labelled(events, y), None if y is None else "y"
    task = "multiclass" if is_classifier(case.make()) else None
    singly = pipeline(case)
    for row, event in enumerate(events):
        singly.learn_one({k: v for k, v in reversed(event.items()) if v is not None}, part(y, row))
    models = [singly, pipeline(case).partial_fit(pd.DataFrame(events), y)]
    for source in (write(tmp_path / "log.csv", rows), pl.DataFrame(rows), iter(rows)):
        models.append(op.replay(source, pipeline(case), label=label, task=task).model)
    expected = answers(pipeline(case).partial_fit(events, y), events)
    tolerance = max(case.tolerance, 1e-6)  # encoded values are f32
    for model in models:
        assert_allclose(answers(model, events), expected, tolerance, tolerance)


def test_replay_repeats_at_any_thread_count(case, tmp_path):
    events, y = records(case, rows=12_000)
    log, label = write(tmp_path / "log.csv", labelled(events, y)), None if y is None else "y"
    one, three = (op.replay(log, pipeline(case), label=label, threads=n) for n in (1, 3))
    assert one.metrics == three.metrics
    assert_array_equal(answers(one.model, events[:50]), answers(three.model, events[:50]))


def test_a_pipeline_resumes_and_freezes(case, tmp_path):
    events, y = records(case)
    first, rest = slice(0, 150), slice(150, None)
    unbroken = pipeline(case).partial_fit(events[first], part(y, first))
    unbroken.save(tmp_path / "model")
    frozen, before = unbroken.freeze(), answers(unbroken, events)
    copies = [op.load(tmp_path / "model"), pickle.loads(pickle.dumps(unbroken))]
    expected = answers(unbroken.partial_fit(events[rest], part(y, rest)), events)
    for resumed in copies:
        assert_array_equal(
            answers(resumed.partial_fit(events[rest], part(y, rest)), events), expected
        )
    assert_allclose(answers(frozen, events), before, case.tolerance, case.tolerance)


def test_the_command_line_replays_predicts_and_inspects(case, tmp_path):
    events, y = records(case)
    log, model = str(write(tmp_path / "log.csv", labelled(events, y))), str(tmp_path / "model")
    label = [] if y is None else ["--label", "y"]
    replay = ["replay", log, *label, "--model", case.name, "--save", model, "--json"]
    replay += [f"--set={k}={type(v).__name__}" for k, v in case.params.items() if hasattr(v, "fit")]
    done = [CliRunner().invoke(cli, words) for words in (replay, ["inspect", model])]
    done.append(
        CliRunner().invoke(cli, ["predict", model, log, "--output", str(tmp_path / "p.csv")])
    )
    assert [result.exit_code for result in done] == [0, 0, 0], [result.output for result in done]
    assert json.loads(done[0].stdout)["rows"] == len(events)
    assert case.name in done[1].stdout
    assert np.isfinite(pd.read_csv(tmp_path / "p.csv").to_numpy()).sum() >= len(events)
