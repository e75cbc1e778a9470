"""Of two classes the positive one is the event, and every output agrees on it."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import onepass as op


def records(event, other, rows=300, share=0.2):
    """The site `hot` has most of the events."""
    draw = random.Random(0)
    events = [draw.random() < share for _ in range(rows)]
    return [
        {"site": ["cold", "hot"][happened ^ (draw.random() < 0.1)], "y": [other, event][happened]}
        for happened in events
    ]


@pytest.mark.parametrize(
    "pair",
    [
        *["click/no_click", "fraud/ok", "anomaly/normal", "churned/stayed", "spam/not spam"],
        *["Attack/BENIGN", "Delayed/NotDelayed", "cancer/noncancer", "abnormal/normal", "Yes/no"],
        *["not ok/ok", "unhealthy/healthy", "bad/good", "ja/nein", "oui/non", "sí/no", "да/нет"],
        *["Kauf/kein Kauf", "是/否", "购买/未购买", "異常あり/異常なし", "不良/良", "bot/user"],
    ],
)
@pytest.mark.parametrize("share", [0.2, 0.5, 0.8])
def test_words_name_the_event_however_common_it_is(pair, share):
    event, other = pair.split("/")
    report = op.replay(records(event, other, share=share), label="y", bits=8)
    assert (report.positive, report.classes) == (event, [other, event])


def test_of_unknown_words_it_is_the_rare_one_or_else_the_larger():
    def positive(share):
        return op.replay(records("cat", "dog", share=share), label="y", bits=8).positive

    assert [positive(share) for share in (0.2, 0.5, 0.8)] == ["cat", "dog", "dog"]


@pytest.mark.parametrize(("event", "other"), [("fraud", "ok"), ("amber", "teal"), (4, 2), (2, 1)])
@pytest.mark.parametrize("events_first", [True, False])
@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_a_log_sorted_by_label(tmp_path, event, other, events_first, name):
    rows = sorted(
        records(event, other, 36_000, 0.3), key=lambda r: (r["y"] == event) ^ events_first
    )
    log = pd.DataFrame(rows).assign(id=range(len(rows)))
    models, options = {"a": "adagrad", "s": "sgd"}, {"label": "y", "id": "id", "ignore": "id"}
    found, told = tmp_path / name, tmp_path / f"told-{name}"
    board = op.compare(log, models, predictions=found, **options)
    expected = op.compare(log, models, predictions=told, positive=event, **options)
    read = pd.read_csv if name == "p.csv" else pd.read_parquet
    assert_allclose(read(found), read(told), atol=1e-9)
    assert (board["a"].positive, board["a"].classes) == (event, [other, event])
    assert board["a"].metrics == pytest.approx(expected["a"].metrics, rel=1e-3)
    ends = [[b["a"].calibration[at]["predicted"] for at in (0, -1)] for b in (board, expected)]
    assert ends[0] == pytest.approx(ends[1], abs=0.01)
    assert op.predict(board["a"].model, log[:1], tmp_path / "q.csv")["positive"] == event


def test_shards_and_streams_of_a_sorted_log(tmp_path):
    rows = sorted(records("amber", "teal", 36_000, 0.3), key=lambda record: record["y"])
    parts = [
        logs.write(tmp_path / f"{at}.csv", rows[at : at + 12_000]) for at in (0, 12_000, 24_000)
    ]
    with ThreadPoolExecutor(2) as workers:
        report = op.replay(parts, label="y", executor=workers)
        scored = op.predict(report.model, parts, tmp_path / "p.out", executor=workers)
    assert (report.positive, scored["positive"]) == ("amber", "amber")
    piped = logs.onepass("replay", *parts, "--label=y", "--predictions=-", "--json")
    summary = json.loads(piped.stderr)
    assert summary["positive"] == "teal" and "points to amber" in summary["notes"][-1]
    assert float(piped.stdout.split()[-1]) > 0.5


@pytest.mark.parametrize("learned_by", ["replay", "fit"])
def test_every_output_is_of_the_positive_class(tmp_path, learned_by):
    rows, saved = records("fraud", "ok"), tmp_path / "m.onepass"
    if learned_by == "replay":
        report = op.replay(rows, label="y", save=saved)
        assert {f["name"]: f["weight"] > 0 for f in report.features}["site=hot"]
    else:
        model = op.Pipeline(op.Encoder(), op.AdaGradClassifier())
        model.fit(logs.only(rows, "site"), [row["y"] for row in rows]).freeze().save(saved)
    done = logs.onepass("predict", saved, "-", "--format=csv", input="site,x\nhot,1\n")
    chance = float(done.stdout.split()[-1])
    assert chance == op.load(saved).predict_proba_one({"site": "hot"})["fraud"] > 0.5
    assert "for the class fraud" in done.stderr

    described = json.loads(logs.onepass("inspect", saved, "--json").stdout)
    weights = {feature["name"]: feature["weight"] for feature in described["features"]}
    assert described["positive"] == "fraud" and weights["site=hot"] > 0
    words = ["--weight=site=hot", '--explain={"site":"hot"}', "--json"]
    explained = json.loads(logs.onepass("inspect", saved, *words).stdout)
    assert explained["weights"]["site=hot"] == pytest.approx(weights["site=hot"])
    assert 1 / (1 + np.exp(-sum(explained["contributions"].values()))) == pytest.approx(
        chance, 1e-4
    )


def test_a_model_keeps_its_positive_class(tmp_path):
    first = op.replay(records("cat", "dog"), label="y").model
    assert op.replay(records("dog", "cat"), first).positive == "cat"
    assert op.replay(records("dog", "cat"), first, positive="dog").positive == "dog"
    alone = op.replay([{"site": "a", "y": "ok"}], label="y", positive="ok").model
    assert op.replay(records("fraud", "ok"), alone).positive == "ok"

    released = Path(__file__).parents[1] / "saved/v1/records-HoeffdingTreeClassifier.onepass"
    rows = json.loads(released.with_suffix(".json").read_text())["X"]
    assert op.predict(released, rows, tmp_path / "p.csv")["positive"] == "ok"
