"""Judging a policy of the user's own, whose true value is known."""

import json

import numpy as np
import pandas as pd
import pytest
from logs import onepass
from numpy.testing import assert_allclose

import onepass as op

ROLES = {"label": "bought", "action": "offer", "propensity": "p"}
OFFERS = np.array(["mail", "sms", "call"])
# By whether the customer is over 50, and by offer: the chance of a sale, and that of the offer.
RATES = np.array([[0.1, 0.4, 0.2], [0.5, 0.1, 0.2]])
LOGGING = np.array([[0.7, 0.2, 0.1], [0.2, 0.3, 0.5]])


def logged(rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.integers(21, 81, rows)
    old = (age > 50).astype(int)
    offer = (rng.random((rows, 1)) > LOGGING[old].cumsum(axis=1)).sum(axis=1)
    bought = (rng.random(rows) < RATES[old, offer]).astype(int)
    columns = {"age": age, "offer": OFFERS[offer], "p": LOGGING[old, offer], "bought": bought}
    return pd.DataFrame(columns)


def by_age(context, actions):
    return "mail" if context["age"] > 50 else "sms"


def mostly_calls(context, actions):
    return [0.8 if action == "call" else 0.1 for action in actions]


def test_the_estimates_are_those_of_the_formulas():
    log = logged()
    report = op.evaluate(by_age, log, **ROLES, predictions=True)
    w = (log.offer == np.where(log.age > 50, "mail", "sms")) / log.p
    assert report.metrics["ips"] == pytest.approx((w * log.bought).mean())
    assert report.metrics["snips"] == pytest.approx((w * log.bought).sum() / w.sum())
    assert_allclose(report.predictions["probability"], w * log.p)
    assert (report.name, report.model) == ("by_age", by_age)
    assert "a policy of your own" in repr(report)


@pytest.mark.parametrize(
    ("rule", "value"), [(by_age, 0.45), (mostly_calls, RATES.mean(axis=0) @ [0.1, 0.1, 0.8])]
)
def test_intervals_cover_the_true_value(rule, value):
    reports = [op.evaluate(rule, logged(1500, seed), **ROLES) for seed in range(40)]
    for estimate in ("ips", "snips", "dr"):
        low, high = np.transpose([report.intervals[estimate] for report in reports])
        assert ((low <= value) & (value <= high)).mean() >= 0.85
        mean = np.mean([report.metrics[estimate] for report in reports])
        assert mean == pytest.approx(value, abs=0.015)


def test_a_column_of_choices_on_the_command_line(tmp_path):
    log = logged()
    log.assign(plan=np.where(log.age > 50, "mail", "sms")).to_csv(tmp_path / "log.csv", index=False)
    flags = [part for key, name in ROLES.items() for part in (f"--{key}", name)]
    found = json.loads(
        onepass("evaluate", "column:plan", tmp_path / "log.csv", *flags, "--json").stdout
    )
    assert found["metrics"]["ips"] == pytest.approx(
        op.evaluate(by_age, log, **ROLES).metrics["ips"]
    )


def test_a_rule_is_compared_with_bandits_and_the_best_bandit_is_saved(tmp_path):
    board = op.compare(logged(), ["uniform", by_age], **ROLES, save=tmp_path / "best")
    difference = board.difference("by_age", "uniform")
    assert board.best.name == "by_age"
    assert 0 < difference.low < 0.45 - RATES.mean() < difference.high
    assert op.load(tmp_path / "best").n_events_ == 2000


@pytest.mark.parametrize("threads", [1, 2])
def test_a_rule_sees_values_and_not_the_outcome(tmp_path, threads):
    (tmp_path / "log.csv").write_text(
        "age,zip,score,new,note,offer,p,bought\n30,007,-1.5,True,,2,0.5,1\n41,12e45,1e-05,false,a,3,0.5,0\n"
    )
    seen = []
    op.evaluate(
        lambda *event: seen.append(event) or 2, tmp_path / "log.csv", **ROLES, threads=threads
    )
    assert seen == [
        ({"age": 30, "zip": "007", "score": -1.5, "new": True, "note": None}, (2, 3)),
        ({"age": 41, "zip": "12e45", "score": 1e-5, "new": False, "note": "a"}, (2, 3)),
    ]


def test_text_in_a_frame_stays_text():
    log = logged(300).assign(zip="1001")
    report = op.evaluate(lambda context, _: "sms" if context["zip"] == "1001" else "", log, **ROLES)
    assert report.metrics["ips"] == pytest.approx(
        ((log.offer == "sms") * log.bought / log.p).mean()
    )


def test_actions_with_features_are_dicts():
    log, table = logged(300), pd.DataFrame({"offer": OFFERS, "cost": [2.0, 0.5, 9.0]})
    rules = {
        "cheapest": lambda _, actions: min(actions, key=lambda action: action["cost"]),
        "named": lambda *_: "sms",
    }
    for report in op.compare(log, rules, **ROLES, actions=table).reports:
        assert report.metrics["mean_weight"] == pytest.approx(((log.offer == "sms") / log.p).mean())


def test_each_event_of_vowpal_wabbit_has_its_own_actions(tmp_path):
    (tmp_path / "log.vw").write_text(
        "shared |user age:3\n0:-1:0.5 |item price:2\n|item price:5\n\n"
        "shared |user age:4\n|item price:7\n0:-4:0.25 |item price:1\n|item price:3\n\n"
    )

    def cheapest(context, actions):
        assert context["user"]["age"] == 1 + len(actions)
        return min(actions, key=lambda action: action["item"]["price"])

    assert op.evaluate(cheapest, tmp_path / "log.vw").metrics["ips"] == (1 / 0.5 + 4 / 0.25) / 2


def test_with_classes_as_actions_a_rule_earns_its_accuracy():
    log = logged(300)[["age", "offer"]]
    right = log.offer == np.where(log.age > 50, "mail", "sms")
    assert op.evaluate(by_age, log, label="offer").metrics["reward"] == pytest.approx(right.mean())


@pytest.mark.parametrize(
    ("rule", "error", "message"),
    [
        (lambda *_: "fax", ValueError, "chose 'fax'.* 3 actions.*actions="),
        (lambda *_: None, ValueError, "chose None"),
        (lambda *_: [0.5, 0.5], ValueError, "each of the 3 actions"),
        (lambda *_: [1, 1, -1], ValueError, "sum to 1"),
        (lambda context: "sms", TypeError, r"\(context, actions\)"),
        (lambda context, _: context["bought"], KeyError, "bought"),
        ("column:plan", ValueError, "'plan' has no action.*'age'"),
        ("sms", ValueError, "column:NAME"),
    ],
)
def test_mistakes_are_named(rule, error, message):
    with pytest.raises(error, match=message):
        op.evaluate(rule, logged(50), **ROLES)
