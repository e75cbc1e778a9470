"""Labels that outlast a log wait in its model."""

import pickle

import logs
import numpy as np
import pytest

import onepass as op

EVENTS = logs.events(3000)
BY_TIME = {"time": "second", "delay": "1h"}


def log(label):
    """A positive label comes within minutes, and any other when its hour is over."""
    return [
        record | {"seen": record["second"] + 200 if event["click"] else None}
        for event, record in zip(
            EVENTS, logs.only(EVENTS, "site", "price", "second", label), strict=True
        )
    ]


def scores(model):
    rows = log("click")[:50]
    return model.predict_proba(rows) if hasattr(model, "classes_") else model.predict(rows)


@pytest.mark.parametrize(
    ("model", "label"),
    [("adagrad", "click"), ("adagrad", "tier"), ("rls", "spend"), ("tree", "tier")],
)
@pytest.mark.parametrize("late", [{"delay": 1100}, BY_TIME | {"label_time": "seen"}])
def test_logs_in_turn_equal_one_long_run(tmp_path, model, label, late):
    records, out, saved = log(label), tmp_path / "p.csv", tmp_path / "m.onepass"
    options = {"label": label, "bits": 10, "predictions": out, **late}
    whole = op.replay(records, model, **options)
    expected = logs.read(out)

    op.replay(records[:1000], model, save=saved, **options)
    found = logs.read(out)
    second = op.replay(records[1000:1200], resume=saved, predictions=out).model
    found += logs.read(out)
    last = op.replay(records[1200:], pickle.loads(pickle.dumps(second)), predictions=out)
    assert found + logs.read(out) == expected
    assert last.waiting == whole.waiting > 0
    assert np.array_equal(scores(last.model), scores(whole.model))


def test_the_saved_model_has_not_learned_a_burst_of_late_negatives():
    report = op.replay(log("click"), label="click", ignore="second", label_time="seen", **BY_TIME)
    rate = np.mean([event["click"] for event in EVENTS])
    predicted = report.model.freeze().predict_proba(EVENTS)[:, 1].mean()
    assert predicted == pytest.approx(rate, abs=0.08)
    assert f"{report.waiting} labels had not arrived by the last row" in report.notes[-1]


def test_a_log_shorter_than_its_delay_teaches_nothing_yet(tmp_path):
    report = op.replay(log("click")[:300], label="click", delay=500, save=tmp_path / "m")
    assert (report.waiting, report._core.rows_learned) == (300, 0)
    assert "nothing has been learned yet" in repr(report)
    assert "0 rows; 300 labels to come" in logs.onepass("inspect", tmp_path / "m").stdout
    with pytest.raises(ValueError, match="learned nothing yet"):
        op.predict(tmp_path / "m", log("click"), tmp_path / "p.csv")


@pytest.mark.parametrize("other", [{"time": ""}, {"time": "", "delay": 1}])
def test_without_their_clock_waiting_labels_are_learned_first(other):
    first = op.replay(log("click")[:1000], "ftrl", label="click", **BY_TIME)
    second = op.replay(log("click")[1000:], first.model, **other)
    assert "were learned before its first row" in second.notes[0]
    assert second.waiting == (2 if "delay" in other else 0)
    assert second._core.rows_learned + second.waiting == 3000


@pytest.mark.parametrize("rows", [100, 1000], ids=["all waiting", "some learned"])
def test_a_log_that_comes_again_is_refused(rows):
    first = op.replay(log("click")[:rows], "ftrl", label="click", **BY_TIME)
    with pytest.raises(ValueError, match=r"row 0: the model's last log began .* relearn=True"):
        op.replay(log("click")[:rows], first.model)


def test_logs_may_overlap():
    first = op.replay(log("click")[:1000], "ftrl", label="click", **BY_TIME)
    assert op.replay(log("click")[500:], first.model).rows == 2500


def test_a_log_may_start_its_clock_again():
    first = op.replay(log("click")[:1000], label="click", **BY_TIME)
    again = op.replay(log("click")[:1000], first.model, relearn=True)
    assert again.waiting == first.waiting
    assert "moved back in time" in str(again.notes)


def test_only_a_model_that_goes_on_holds_waiting_rows(tmp_path):
    model = op.replay(log("click"), "ftrl", label="click", bits=8, delay=2000).model
    assert len(pickle.dumps(model.freeze())) < len(pickle.dumps(model)) / 10
    model.partial_fit(log("click")[:5], [0, 1, 0, 1, 0])
    model.learn_one(log("click")[0], 1)
    assert op.replay(log("click")[:10], model).waiting == 2001
    assert model.fit(log("click")[:5], [0, 1, 0, 1, 0])._core.waiting == 0


def test_merged_models_keep_each_waiting_label_once():
    records = logs.only(EVENTS, "site", "tier")
    start = op.replay(records[:1000], "nb", label="tier", delay=99).model
    assert op.merge([start, start], start=start)._core.waiting == 100
    start = op.replay(records[:1000], "nb", label="tier").model
    parts = [
        op.replay(part, start, delay=99).model for part in (records[1000:1050], records[1050:])
    ]
    finished = op.replay(records[:1], op.merge(parts, start=start), delay=0).model
    at_once = op.replay(records + records[:1], "nb", label="tier").model
    assert finished.predict_proba(records) == pytest.approx(at_once.predict_proba(records))


def test_each_compared_model_brings_its_own_waiting_labels():
    records = log("click")
    old = op.replay(records[:1000], "ftrl", label="click", **BY_TIME).model
    board = op.compare(records[1000:], {"new": "ftrl", "old": old})
    assert board["old"].metrics == op.replay(records[1000:], old).metrics
    alone = op.replay(records[1000:], "ftrl", label="click", **BY_TIME)
    assert board["new"].metrics == alone.metrics
