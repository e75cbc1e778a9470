"""Under its defaults, `Live` serves the true rate of clicks, however late those come."""

import heapq
import random

import numpy as np
import pytest

import onepass as op

RATES = {"a": 0.3, "b": 0.1}
MEAN_RATE = 0.2
WINDOW = 1000


def trained():
    draw = random.Random(1)
    sites = draw.choices("ab", k=4000)
    log = [{"site": site, "click": int(draw.random() < RATES[site])} for site in sites]
    return op.replay(log, "adagrad", label="click", bits=10).model


def serve(live, times, longest_wait):
    """What was predicted for a visit at each of the `times`."""
    draw, clicks, served = random.Random(0), [], []
    for visit, now in enumerate(times):
        while clicks and clicks[0][0] <= now:
            at, clicked = heapq.heappop(clicks)
            live.feedback(clicked, 1, now=at)
        site = draw.choice("ab")
        served.append(live.predict(visit, {"site": site}, now=now))
        if draw.random() < RATES[site]:
            heapq.heappush(clicks, (now + draw.uniform(0, longest_wait), visit))
    return np.array(served)


def test_from_the_first_window_and_through_a_surge():
    times = [*np.arange(0, 2 * WINDOW, 1.0), *np.arange(2 * WINDOW, 4 * WINDOW, 0.25)]
    served = serve(op.Live(trained(), f"{WINDOW}s", 0), times, longest_wait=30)
    assert served.reshape(-1, 500).mean(axis=1) == pytest.approx(MEAN_RATE, abs=0.05)


def test_when_a_window_holds_more_events_than_are_remembered():
    live = op.Live(trained(), f"{WINDOW}s", 0, max_events=1000)
    served = serve(live, np.arange(0, 4 * WINDOW, 0.2), longest_wait=0.9 * WINDOW)
    assert served.reshape(-1, 2000).mean(axis=1) == pytest.approx(MEAN_RATE, abs=0.05)
    counts = live.counts
    assert counts["labelled"] + counts["expired"] + counts["waiting"] > 3500
    assert counts["evicted"] >= 20_000 - 4000


def test_the_events_that_are_remembered_come_from_all_of_the_window():
    live, remembered = op.Live(trained(), f"{WINDOW}s", 0, max_events=500), []
    for visit, now in enumerate(np.arange(0, 4 * WINDOW, 0.2)):
        live.predict(visit, {"site": "a"}, now=now)
        remembered.append(live.feedback(visit, 1, now=now))
    # A window has ten times as many visits as there is room for.
    fifths = np.reshape(remembered[-5000:], (5, -1))
    assert fifths.mean(axis=1) == pytest.approx(0.1, abs=0.04)


def test_without_a_default_label_the_oldest_events_make_room():
    live = op.Live(trained(), max_events=10)
    for visit in range(100):
        live.predict(visit, {"site": "a"})
    assert [visit for visit in range(100) if live.feedback(visit, 1)] == list(range(90, 100))


@pytest.mark.parametrize("timed", ["all", "clicks", "none"])
def test_after_a_replay_whose_last_labels_still_wait(timed):
    draw, log = random.Random(1), []
    for at in range(6000):
        site = draw.choice("ab")
        click = int(draw.random() < RATES[site])
        seen = at + 5 if click else at + WINDOW if timed == "all" else None
        log.append({"site": site, "at": at, "seen": seen, "click": click})
    late = {"time": "at", "label_time": None if timed == "none" else "seen", "delay": f"{WINDOW}s"}
    report = op.replay(log, label="click", ignore=["at", "seen"], bits=10, **late)
    assert report.waiting > 700
    live = op.Live(report.model, f"{WINDOW}s", 0)
    served = [live.predict(site, {"site": site}) for site in RATES]
    assert served == pytest.approx(list(RATES.values()), rel=0.4)
    assert live.model._core.rows_learned == 6000 - (report.waiting if timed == "all" else 0)
