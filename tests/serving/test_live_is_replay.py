"""A log that is fed to `Live` gives the bits of a replay with the same delays."""

import random

import pytest
from logs import events

import onepass as op

HISTORY = [op.Count(by="site", window=50), op.Mean(by="site"), op.Lag(by="site"), op.Since("site")]
MODELS = {
    "auto": ("click", op.AutoClassifier, ()),
    "auto with history": ("click", op.AutoClassifier, HISTORY),
    "auto of three classes": ("tier", op.AutoClassifier, ()),
    "auto regressor with history": ("spend", op.AutoRegressor, HISTORY),
    "adagrad": ("click", op.AdaGradClassifier, ()),
    "scores": ("click", lambda: op.SGDClassifier(random_state=0), ()),
    "dense rows": ("spend", op.RLSRegressor, ()),
    "tree": ("tier", op.HoeffdingTreeClassifier, ()),
}
ROWS = 1500


def setting(name):
    """A new pipeline, its label, the records without it, and their labels."""
    label, learner, history = MODELS[name]
    log = events(ROWS)
    records = [{"site": row["site"], "price": row["price"]} for row in log]
    pipeline = op.Pipeline(op.Encoder(bits=12, history=history), learner())
    return pipeline, label, records, [row[label] for row in log]


def replayed(report):
    frame = report.predictions
    if "p_low" in frame:
        return frame.filter(like="p_").rename(columns=lambda name: name[2:]).to_dict("records")
    return frame["prediction"].tolist()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("hold", [False, True], ids=["on arrival", "held"])
def test_a_delay_in_rows(name, hold):
    pipeline, label, records, labels = setting(name)
    log = [record | {label: y} for record, y in zip(records, labels, strict=True)]
    report = op.replay(log, pipeline, label=label, delay=20, predictions=True)

    classes = set(labels) if label == "tier" else ()
    live = op.Live(pipeline, 20 if hold else "1h", hold_labels=hold, classes=classes)
    delay, served = 0 if hold else 20, []
    for row, record in enumerate(records):
        served.append(live.predict(row, record))
        if row >= delay:
            assert live.feedback(row - delay, labels[row - delay])
    assert served == replayed(report)

    for row in range(ROWS - delay, ROWS):
        live.feedback(row, labels[row])
    live.flush()
    assert live.metrics == pytest.approx(report.metrics, rel=1e-12)


@pytest.mark.parametrize("hold", [None, False], ids=["in order", "at once"])
@pytest.mark.parametrize("name", ["auto with history", "adagrad"])
def test_clicks_at_their_own_times_and_a_default_across_restarts(name, hold, tmp_path):
    pipeline, _, records, labels = setting(name)
    draw = random.Random(0)
    # Whole seconds, so that many labels tie with each other, with rows and with ends of windows.
    seen = [row // 2 + draw.randint(1, 30) if y else None for row, y in enumerate(labels)]
    due = seen if hold is None else [at or row // 2 + 30 for row, at in enumerate(seen)]
    log = [
        record | {"at": row // 2, "seen": due[row], "click": labels[row]}
        for row, record in enumerate(records)
    ]
    options = {"time": "at", "label_time": "seen", "delay": "30s", "ignore": ["at"]}
    report = op.replay(log, pipeline, label="click", predictions=True, **options)

    live = op.Live(pipeline, "30s", default_label=0, hold_labels=hold)
    clicks = sorted(((at, row) for row, at in enumerate(seen) if at is not None), reverse=True)
    served = []
    for row, record in enumerate(records):
        while clicks and clicks[-1][0] <= row // 2:
            at, clicked = clicks.pop()
            assert live.feedback(clicked, 1, now=at)
        served.append(live.predict(row, record, now=row // 2))
        if row % 400 == 10:
            live.save(tmp_path / "live")
            live = op.load(tmp_path / "live")
    assert served == replayed(report)
    assert live.counts["waiting"] <= report.waiting


def test_feedback_for_every_event_is_learned_as_it_comes():
    pipeline, _, records, labels = setting("adagrad")
    log = [record | {"click": y} for record, y in zip(records, labels, strict=True)]
    report = op.replay(log, pipeline, label="click", delay=1, predictions=True)

    live = op.Live(pipeline, "1h", default_label=0)
    served = [live.predict(0, records[0])]
    for row, record in enumerate(records[1:], 1):
        served.append(live.predict(row, record))
        live.feedback(row - 1, labels[row - 1])
    assert served == replayed(report)


@pytest.mark.parametrize("learner", [op.AutoClassifier, op.KernelSGDClassifier])
def test_a_sample_types_the_columns_as_a_replay_does(learner):
    _, _, records, labels = setting("auto")
    records = [{"site": "a"}, *(x | {"code": row % 3} for row, x in enumerate(records[1:300]))]
    log = [record | {"click": y} for record, y in zip(records, labels, strict=False)]
    report = op.replay(log, learner(), label="click", delay=5, predictions=True)

    live, served = op.Live(learner(), 5, hold_labels=True, sample=records), []
    for row, record in enumerate(records):
        served.append(live.predict(row, record))
        live.feedback(row, labels[row])
    assert served == replayed(report)


def test_it_goes_on_from_a_replay_as_the_next_log_would():
    log = [{key: row[key] for key in ("site", "price", "click")} for row in events(2000)]
    for row in log[1500::7]:
        row["late"] = "new column"
    first = op.replay(log[:1000], label="click", bits=12)
    second = op.replay(log[1000:], first.model, delay=5, predictions=True)

    live, served = op.Live(first.model, 5, hold_labels=True), []
    for row, record in enumerate(log[1000:]):
        served.append(live.predict(row, record))
        live.feedback(row, record["click"])
    assert served == replayed(second)
    assert live.freeze().predict_proba_one(log[0]) == live.model.freeze().predict_proba_one(log[0])
