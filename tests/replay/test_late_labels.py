import random
from datetime import datetime, timedelta

import logs
import pytest

import onepass as op

EVENTS = logs.events(400)
RECORDS = logs.only(EVENTS, "site", "second", "click")


def naive(learner, arrivals):
    """Each row's probability when a label is learned only once `arrivals` has passed."""
    model, waiting, found = op.Pipeline(op.Encoder(), learner), [], []
    model.partial_fit([{"site": "a"}], [0], classes=[0, 1], sample_weight=[0])
    for record, arrival in zip(RECORDS, arrivals, strict=True):
        waiting.sort(key=lambda pair: pair[0])
        while waiting and waiting[0][0] <= record["second"]:
            late = waiting.pop(0)[1]
            model.learn_one({"site": late["site"]}, late["click"])
        found.append(model.predict_proba_one({"site": record["site"]})[1])
        waiting.append((arrival, record))
    return pytest.approx(found, abs=1e-6)


def replayed(tmp_path, records=RECORDS, **options):
    out = tmp_path / "p.csv"
    report = op.replay(records, "ftrl", label="click", ignore="second", predictions=out, **options)
    assert report._core.rows_learned + report.waiting == len(RECORDS)
    return logs.column(out)


def test_a_delay_in_rows_or_in_time(tmp_path):
    expected = naive(op.FTRLClassifier(), [record["second"] + 60 for record in RECORDS])
    assert replayed(tmp_path, delay=5) == expected
    for delay in (60, "1m", timedelta(seconds=55)):
        assert replayed(tmp_path, delay=delay, time="second") == expected
    start = datetime(2024, 5, 31, 23, 50)
    for spell in (
        lambda s: str(start + timedelta(seconds=s)),
        lambda s: (1_700_000_000 + s) * 1000,
    ):
        dated = [record | {"second": spell(record["second"])} for record in RECORDS]
        assert replayed(tmp_path, dated, delay="1m", time="second") == expected


def test_each_label_arrives_at_its_own_time_or_else_after_the_delay(tmp_path):
    draw = random.Random(1)
    seen = [r["second"] + draw.randrange(900) if draw.random() < 0.7 else None for r in RECORDS]
    records = [r | {"seen": at} for r, at in zip(RECORDS, seen, strict=True)]
    arrivals = [r["second"] + 600 if r["seen"] is None else r["seen"] for r in records]
    found = replayed(tmp_path, records, time="second", label_time="seen", delay=600)
    assert found == naive(op.FTRLClassifier(), arrivals)


@pytest.mark.parametrize("none", [None, -1])
def test_where_only_clicks_have_a_time_they_wait_for_earlier_rows(tmp_path, none):
    draw = random.Random(1)
    waits = [draw.randrange(1, 900) if r["click"] else 600 for r in RECORDS]
    seconds, records, arrivals = [r["second"] for r in RECORDS], [], []
    for row, (record, wait) in enumerate(zip(RECORDS, waits, strict=True)):
        records.append(record | {"seen": seconds[row] + wait if record["click"] else none})
        earlier = [seconds[before] + min(waits[before], 600) for before in range(row)]
        arrivals.append(max([seconds[row] + wait, *earlier]))
    found = replayed(tmp_path, records, time="second", label_time="seen", delay=600)
    assert found == naive(op.FTRLClassifier(), arrivals)


def test_a_label_without_a_time_needs_a_delay(tmp_path):
    records = [r | {"seen": r["second"] if r["click"] else None} for r in RECORDS]
    with pytest.raises(ValueError, match="the label's time is empty"):
        replayed(tmp_path, records, time="second", label_time="seen")


@pytest.mark.parametrize("delay", [0, 60])
def test_no_row_is_predicted_with_a_label_from_its_future(tmp_path, delay):
    log = logs.write(tmp_path / "log.csv", RECORDS[200:] + RECORDS[:200])
    with pytest.raises(ValueError, match=r'log.csv, line 202: .* sort the log by "second"'):
        op.replay(log, label="click", time="second", delay=delay)


def test_disorder_that_leaks_no_label_is_accepted():
    swapped = [RECORDS[1], RECORDS[0], *RECORDS[2:]]
    assert op.replay(swapped, label="click", time="second", delay=60).rows == 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delay": "2h"}, "add time="),
        ({"delay": 10**8}, "a delay in rows must be in the range"),
        ({"delay": -1}, "from 0 up"),
        ({"time": "second"}, "add delay="),
        ({"time": "site", "delay": 1}, "row 0: the time .* neither a number"),
    ],
)
def test_a_delay_that_makes_no_sense_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        op.replay(RECORDS, label="click", **options)


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M:%S", "%m/%d/%Y %H:%M:%S"])
def test_the_order_of_day_and_month_is_shown_or_given(tmp_path, spelling):
    def dated(start):
        stamps = (start + timedelta(seconds=record["second"]) for record in RECORDS)
        return [r | {"second": f"{at:{spelling}}"} for r, at in zip(RECORDS, stamps, strict=True)]

    late = {"delay": "1m", "time": "second"}
    expected = replayed(tmp_path, **late)
    assert replayed(tmp_path, dated(datetime(2024, 5, 12, 23, 50)), **late) == expected
    unclear = dated(datetime(2024, 5, 1, 23, 50))
    assert replayed(tmp_path, unclear, day_first=spelling[1] == "d", **late) == expected
    with pytest.raises(ValueError, match="day_first=True or day_first=False"):
        replayed(tmp_path, unclear, **late)
