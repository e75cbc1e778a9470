"""Clicks whose conversions come days later, in a file for each day."""

import logs
import numpy as np
import pandas as pd
import pytest

import onepass as op

DAYS, ROWS = 12, 2000
WINDOW = {"time": "at", "delay": "3d"}
FEATURES = ["at", "campaign"]


def simulate():
    """The campaign `new` starts three days before the log ends."""
    rng, count = np.random.default_rng(0), DAYS * ROWS
    seconds = np.sort(rng.integers(DAYS * 86_400, size=count))
    log = pd.DataFrame({"at": pd.Timestamp("2026-03-01") + pd.to_timedelta(seconds, "s")})
    campaign = rng.choice(["a", "b", "new"], count)
    log["campaign"] = np.where((campaign == "new") & (seconds < 9 * 86_400), "b", campaign)
    converted = rng.random(count) < np.where(log.campaign == "a", 0.1, 0.03)
    waits = pd.to_timedelta(rng.integers(1, 3 * 86_400, size=count), "s")
    log["bought_at"] = (log["at"] + waits).where(converted)
    log["amount"] = np.where(converted, rng.uniform(5, 50, count).round(2), np.nan)
    return log.assign(converted=converted.astype(int))


LOG = simulate()
PLAIN = LOG[[*FEATURES, "converted"]]
TIMES = LOG[[*FEATURES, "bought_at"]]


def predicted(log, **options):
    return op.replay(log, "ftrl", bits=10, predictions=True, **options).predictions.prediction


def in_order(days):
    """The predictions if each label is given the time at which its turn comes."""
    end = LOG["at"] + pd.Timedelta(days=days)
    arrival = LOG.bought_at.fillna(end)
    due = arrival.clip(lower=arrival.clip(upper=end).cummax())
    return predicted(PLAIN.assign(due=due), label="converted", time="at", label_time="due")


@pytest.fixture
def days(tmp_path):
    folder = tmp_path / "days"
    folder.mkdir()
    for day, rows in TIMES.groupby(LOG["at"].dt.date):
        rows.to_csv(folder / f"{day}.csv", index=False)
    return sorted(folder.iterdir())


def test_quick_conversions_do_not_bias_the_shipped_model():
    report = op.replay(LOG, label="converted", label_time="bought_at", ignore="at", **WINDOW)
    a, b, new = report.model.freeze().predict_proba([{"campaign": c} for c in ("a", "b", "new")])
    assert (a[1], b[1]) == pytest.approx((0.1, 0.03), rel=0.3)
    assert new[1] < 0.15
    assert report.metrics["predicted_over_observed"] == pytest.approx(1, abs=0.2)


SECONDS = (LOG.bought_at - pd.Timestamp(0)).dt.total_seconds()
SPELLINGS = {
    "times": (LOG.bought_at, {}),
    "text": (LOG.bought_at.dt.strftime("%Y-%m-%dT%H:%M:%SZ"), {}),
    "seconds": (SECONDS, {}),
    "-1 for none": (SECONDS.fillna(-1), {"label_time": "y"}),
    "ones": (LOG.converted.replace(0, np.nan), {}),
    "yes": (LOG.converted.map({1: "yes"}), {}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_label_may_be_written_only_where_it_happened(spelling):
    label, options = SPELLINGS[spelling]
    found = predicted(LOG[FEATURES].assign(y=label), label="y", **WINDOW, **options)
    is_timed = spelling not in ("ones", "yes")
    assert found.equals(in_order(3) if is_timed else predicted(PLAIN, label="converted", **WINDOW))


def test_a_label_that_is_a_time_is_not_learned_before_it():
    assert predicted(TIMES, label="bought_at", time="at", delay="1d").equals(in_order(1))


def test_a_model_keeps_its_reading_of_empty_labels():
    quiet = TIMES[TIMES.bought_at.isna()][:100]
    model = op.replay(TIMES, "ftrl", label="bought_at").model
    assert op.replay(quiet, model).unlabelled == op.evaluate(model, quiet).unlabelled == 0
    assert op.evaluate(model, TIMES).metrics == op.evaluate(model, PLAIN, label="converted").metrics

    pending = PLAIN.assign(converted=SPELLINGS["ones"][0])
    model = op.replay(PLAIN, "ftrl", label="converted").model
    assert op.replay(pending, model).unlabelled == (LOG.converted == 0).sum()


@pytest.mark.parametrize("blank", [np.nan, 0])
@pytest.mark.parametrize("label", ["bought_at", "converted"])
def test_what_comes_with_the_label_is_no_feature(label, blank):
    log = LOG.fillna({"amount": blank})
    options = {"label": label, "label_time": "bought_at", **WINDOW}
    assert predicted(log, **options).equals(in_order(3))
    assert 'when the label is: "amount"' in str(op.replay(log, "ftrl", **options).notes)
    with pytest.raises(ValueError, match='history cannot read the column "amount"'):
        op.replay(log, history=op.Mean(by="campaign", column="amount", half_life="1d"), **options)


def test_another_leak_of_a_time_is_noted():
    log = TIMES.assign(pages=LOG.converted * 10 + np.arange(len(LOG)) % 7)
    assert '"pages" alone gives the label away' in str(op.replay(log, label="bought_at").notes)


def test_a_log_that_was_written_too_early_is_noted():
    def is_noted(log):
        return "stop too soon" in str(op.replay(log, "ftrl", label="bought_at", **WINDOW).notes)

    for log in (TIMES, TIMES[:ROWS]):
        written = log["at"].max() + pd.Timedelta("1h")
        assert is_noted(log.assign(bought_at=log.bought_at.where(log.bought_at < written)))
        assert not is_noted(log)


def test_one_command_runs_every_night_from_the_first(days, tmp_path):
    saved = tmp_path / "m.onepass"
    options = ["--label", "bought_at", "--model", "ftrl", "--resume", saved, "--save", saved]
    for night in (1, 2, 2, 3):
        logs.onepass("replay", *days[:night], *options)
    at_once = op.replay(days[:3], "ftrl", label="bought_at").model
    assert np.array_equal(op.load(saved).predict_proba(TIMES), at_once.predict_proba(TIMES))
    with pytest.raises(FileNotFoundError):
        op.replay(days, label="bought_at", resume=tmp_path / "other", save=saved)


def test_a_bandit_starts_in_the_same_way(days, tmp_path):
    options = {"label": "campaign", "resume": tmp_path / "b", "save": tmp_path / "b"}
    first, second = (op.replay(days[:night], "greedy", **options).rows for night in (1, 2))
    assert [first, second] == [len(pd.read_csv(day)) for day in days[:2]]


def test_evaluating_on_a_learned_day_is_noted(days):
    model = op.replay(days[:2], "ftrl", label="bought_at").model
    for fixed in (model, model.freeze(), op.evaluate(model, days[2]).model):
        assert "has learned from some of these files" in str(op.evaluate(fixed, days[1:]).notes)
        assert op.evaluate(fixed, days[2:]).notes == []


def test_a_model_that_goes_on_may_ignore_a_new_column():
    first, second = PLAIN[:ROWS].assign(id=1), PLAIN[ROWS:].assign(id=2)
    model = op.replay(first, "ftrl", label="converted", ignore=["at", "id"]).model
    expected = op.replay(second, model).metrics
    wider = second.assign(amount=LOG.amount)
    assert op.replay(wider, model, ignore=["id", "amount", "at"]).metrics == expected
    with pytest.raises(ValueError, match="cannot be changed"):
        op.replay(second, model, ignore="campaign")


def test_a_column_that_only_says_whether_a_label_has_a_time_stays():
    rng = np.random.default_rng(0)
    in_store = rng.random(3000) < 0.3
    log = pd.DataFrame({"at": np.arange(3000), "channel": np.where(in_store, "store", "web")})
    log["seen"] = (log["at"] + 5).where(~in_store)
    log["y"] = (rng.random(3000) < np.where(in_store, 0.8, 0.1)).astype(int)
    report = op.replay(log, "adagrad", label="y", time="at", label_time="seen", delay=50)
    assert report.metrics["auc"] > 0.8


def test_a_column_that_is_given_a_type_is_kept():
    report = op.replay(LOG.drop(columns="converted"), "ftrl", label="bought_at", numbers="amount")
    assert report.metrics["auc"] > 0.99


@pytest.mark.parametrize("label", ["bought_at", "converted"])
def test_a_short_file_keeps_the_order_of_the_earlier_ones(label):
    log = LOG[[*FEATURES, *{label, "bought_at"}]]
    options = {"label": label, **WINDOW} | (
        {"label_time": "bought_at"} if label == "converted" else {}
    )
    # The second file is one converted row, and the third has none.
    cut = int(np.flatnonzero((LOG.converted == 1) & (LOG.converted.shift(-1) == 0))[300])
    model = op.replay(log[:cut], "ftrl", bits=10, **options).model
    for part in (log[cut : cut + 1], log[cut + 1 : cut + 2]):
        model = op.replay(part, model).model
    rest = op.replay(log[cut + 2 :], model, predictions=True).predictions.prediction
    assert rest.equals(in_order(3)[cut + 2 :])
