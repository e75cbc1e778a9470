"""What history features are, against pandas and by hand."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from purchases import HISTORY, NAMES, purchases, values_of, with_history
from reading import predictions

import onepass as op

LOG = purchases()
EXPECTED = with_history(LOG)
# Without buckets, whose edges would magnify the last bit of a mean.
SMOOTH = {"label": "y", "task": "regression", "numeric": "standardize"}


@pytest.mark.parametrize(("feature", "name"), list(zip(HISTORY, NAMES, strict=True)), ids=NAMES)
def test_each_feature_agrees_with_pandas(feature, name):
    found = values_of(feature, LOG.drop(columns="y"), LOG["y"], time="at")
    assert EXPECTED[name].nunique() > 5
    np.testing.assert_allclose(found, EXPECTED[name].fillna(0), rtol=1e-6)


def test_without_time_spans_count_rows():
    cards = pd.get_dummies(LOG["card"]).astype(float)
    counts = (cards.rolling(50, min_periods=0).sum().shift(1) * cards).sum(axis=1)
    assert values_of(op.Count("card", window=50), LOG) == counts.tolist()
    gaps = LOG.index.to_series().groupby(LOG["card"]).diff().fillna(0)
    assert values_of(op.Since("card"), LOG) == gaps.tolist()
    means = LOG["y"].ewm(halflife=20).mean().shift(1).fillna(0)
    np.testing.assert_allclose(values_of(op.Mean(half_life=20), LOG, LOG["y"]), means, rtol=1e-6)


def first_rows_after(due):
    return np.maximum(LOG["at"].searchsorted(due), np.arange(1, len(LOG) + 1))


SEEN = LOG["at"] + pd.to_timedelta(np.random.default_rng(1).integers(300, size=len(LOG)), "min")
DELAYS = {
    "prompt": ({}, None),
    "rows": ({"delay": 70}, np.arange(len(LOG)) + 71),
    "time": ({"time": "at", "delay": "2h"}, first_rows_after(LOG["at"] + pd.Timedelta("2h"))),
    "label_time": ({"time": "at", "label_time": "seen"}, first_rows_after(SEEN)),
}


@pytest.mark.parametrize("delay", DELAYS)
def test_a_replay_sees_a_label_only_once_it_has_arrived(delay):
    options, first_rows = DELAYS[delay]
    log = LOG.assign(seen=SEEN, y=LOG["y"].where(LOG.index % 11 > 0))
    # The oracle takes labels that are first known to one row in the order of the log.
    history = [own for own in HISTORY if delay != "label_time" or own != op.Lag(by="shop")]
    names = [name for name, own in zip(NAMES, HISTORY, strict=True) if own in history]
    model = op.Pipeline(op.Encoder(time="at", history=history), op.AdaGradRegressor())
    found = predictions(log, model, ignore=["seen", "card"], **SMOOTH, **options)
    table = with_history(log, first_rows)[[*log, *names]]
    expected = predictions(
        table, "adagrad", ignore=["seen", "card"], numbers=names, **SMOOTH, **options
    )
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_a_lag_is_the_last_label_to_arrive():
    log = pd.DataFrame({"at": range(5), "seen": [3, 2, 9, 9, 9], "y": [10.0, 20, 30, 40, 50]})
    options = {"label": "y", "time": "at", "label_time": "seen", "task": "regression"}
    report = op.replay(log, "adagrad", history=op.Lag(), ignore="at", numeric="raw", **options)
    assert report.model.encode([{"at": 4}]).sum() == 10


@pytest.mark.parametrize(
    "learner",
    [
        op.AdaGradClassifier(),
        op.MultinomialNB(),
        op.HoeffdingTreeClassifier(),
        op.MLPClassifier(random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_every_layout_takes_history_as_it_takes_a_column(learner):
    X, y = LOG.drop(columns="y"), LOG["y"] > 3
    names = NAMES[:5]
    found = op.Pipeline(op.Encoder(time="at", history=HISTORY[:5]), learner).progressive(X, y)
    table = with_history(LOG.assign(y=y.astype(float)))[[*X, *names]]
    expected = op.Pipeline(op.Encoder(numbers=names), learner).progressive(table, y)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_history_is_crossed_and_explained_by_name():
    X, y, name = LOG.drop(columns="y"), LOG["y"], "lag_by_shop"
    crossed = {"interactions": [f"item:{name}"]}
    model = op.Pipeline(op.Encoder(history=[op.Lag("shop")], **crossed), op.FTRLRegressor())
    twin = op.Pipeline(op.Encoder(numbers=name, **crossed), op.FTRLRegressor())
    np.testing.assert_allclose(model.progressive(X, y), twin.progressive(EXPECTED[[*X, name]], y))
    assert model.top_features(300) == twin.top_features(300)
    assert f"item=a * {name}=3" in [feature.name for feature in model.top_features(1000)]
    assert model.weight(name) == twin.weight(name) != 0
    record = X.iloc[-1].to_dict()
    assert model.contributions(record) == twin.contributions(record | {name: y.iloc[-1]})
    assert list(model.feature_names_in_) == sorted(X)


def test_a_key_matters_through_its_history():
    report = op.replay(LOG, "adagrad", label="y", ignore="card", history=op.Mean("card"))
    assert max(report.importance, key=report.importance.get) == "card"


def test_a_fit_of_several_passes_does_not_see_a_row_s_own_label():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"user": rng.integers(1500, size=2000)}), rng.normal(size=2000)
    encoder = op.Encoder(numeric="raw", ignore="user", history=[op.Mean("user")])
    model = op.Pipeline(encoder, op.SGDRegressor(random_state=0)).fit(X, y)
    assert abs(model.weight("mean_by_user")) < 0.15


@pytest.mark.parametrize(
    ("labels", "lags"),
    [
        (["no", "yes", "no", "no"], [0, 0, 1, 0]),
        (["fraud", "fine", "fraud", "fine"], [0, 1, 0, 1]),
        (["red", "green", "blue", "red"], [0, 0, 1, 2]),
        ([True, False, True, True], [0, 1, 0, 1]),
        (["1", "0", "1", "1"], [0, 1, 0, 1]),
        ([-1, 1, 5, 1], [0, -1, 1, 5]),
    ],
)
def test_classes_are_numbers(labels, lags):
    assert values_of(op.Lag(), pd.DataFrame({"x": range(4)}), labels) == lags


@pytest.mark.parametrize(
    ("spell", "window"),
    [
        (lambda at: at.astype(str), "60m"),
        (lambda at: at.dt.strftime("%d.%m.%Y %H:%M"), dt.timedelta(hours=1)),
        (lambda at: at.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), 3600),
        (lambda at: at.astype("datetime64[ms]").astype(int), "1h"),
        (lambda at: at.astype("datetime64[ms]").astype(int), 3_600_000),
    ],
)
def test_times_and_spans_in_any_spelling(spell, window):
    found = values_of(op.Count("card", window), LOG.assign(at=spell(LOG["at"])), time="at")
    assert found == EXPECTED["count_1h_by_card"].fillna(0).tolist()


def test_a_row_out_of_order_does_no_lasting_harm():
    log = pd.DataFrame({"at": [10, 12, 11, 9000, 13, 14, 15]})
    assert values_of(op.Count(window=5), log, time="at") == [0, 1, 1, 0, 0, 1, 2]
    assert values_of(op.Since(), log, time="at") == [0, 2, 0, 8989, 0, 1, 1]


def test_a_note_says_when_a_key_s_rows_are_out_of_order():
    def is_noted(log):
        report = op.replay(log, label="y", time="at", history=op.Mean("shop", half_life="1h"))
        return any("history holds the future" in note for note in report.notes)

    assert is_noted(LOG[::-1])
    assert not is_noted(LOG.sort_values("shop", kind="stable"))


def test_the_latest_keys_are_remembered_and_memory_is_bounded(tmp_path):
    ids = np.arange(20_000)
    log = pd.DataFrame({"key": np.where(ids % 99 == 0, -1, ids)})
    assert values_of(op.Count("key"), log, max_keys=100)[::99] == list(range(203))
    history = [op.Count("key", window=10**6), op.Lag("key"), op.Count(window=10**6)]
    encoder = op.Encoder(bits=4, ignore="key", history=history, max_keys=100)
    op.Pipeline(encoder, op.FTRLRegressor()).fit(log, ids).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 20_000


def daily(days):
    """Each label tells its own day and store."""
    rows = [(day, store, 10.0 * day + store) for day in range(days) for store in (1, 2)]
    log = pd.DataFrame(rows, columns=["day", "store", "y"])
    return log.assign(at=pd.Timestamp("2024-03-01") + pd.to_timedelta(log["day"], "D"))


def only(feature, **options):
    """A pipeline whose rows are nothing but the value of a `feature`."""
    ignored = ["day", "store", "at"]
    encoder = op.Encoder(history=[feature], numeric="raw", ignore=ignored, **options)
    return op.Pipeline(encoder, op.AdaGradRegressor())


def values(model, records):
    return np.ravel(model.encode(records).sum(axis=1))


@pytest.mark.parametrize("unit", ["timestamps", "milliseconds"])
@pytest.mark.parametrize("days", [1, 7])
def test_a_scored_row_sees_the_waiting_labels_that_are_due_by_its_time(tmp_path, days, unit):
    log = daily(40)
    if unit == "milliseconds":
        log["at"] = (log["at"] - pd.Timestamp(0)) // pd.Timedelta("1ms")
    past, later = log[log["day"] < 30], log[log["day"] >= 30]
    latest = np.minimum(later["day"] - days, 29)
    for feature, day in [(op.Lag("store", steps=2), latest - 1), (op.Mean("store"), latest / 2)]:
        options = {"label": "y", "delay": f"{days}d", "save": tmp_path / "model"}
        model = op.replay(past, only(feature, time="at"), **options).model
        for own in (model, op.load(tmp_path / "model")):
            np.testing.assert_allclose(values(own, later), 10 * day + later["store"], rtol=1e-6)

        model.freeze().save(tmp_path / "frozen")
        loaded = op.load(tmp_path / "frozen").predict(later)
        stale = model.freeze().predict(later.assign(at=past["at"].iloc[-1]))
        np.testing.assert_array_equal(loaded, model.freeze().predict(later))
        assert (loaded != stale).all()


def test_a_scored_row_sees_the_label_that_is_due_after_so_many_rows():
    model = op.replay(daily(10), only(op.Lag()), label="y", delay=3).model
    assert values(model, [{"day": 10}]).tolist() == [daily(10)["y"].iloc[-4]]


@pytest.mark.parametrize("one_by_one", [False, True])
def test_waiting_labels_go_in_ahead_of_a_prompt_one(one_by_one):
    log = daily(31)
    model = op.replay(
        log[:60], only(op.Lag("store", steps=2), time="at"), label="y", delay="7d"
    ).model
    before = values(model, log[60:])
    with pytest.raises(ValueError, match="time"):
        model.partial_fit(log[60:].assign(at=[log["at"][60], None]), log["y"][60:])
    np.testing.assert_array_equal(values(model, log[60:]), before)

    if one_by_one:
        for record in log[60:].to_dict("records"):
            model.learn_one(record, record["y"])
    else:
        model.partial_fit(log[60:], log["y"][60:])
    assert values(model, log[60:]).tolist() == [291, 292]


def test_a_scheduled_copy_has_the_labels_that_had_arrived_by_its_moment():
    log, model = daily(40), only(op.Lag("store"), time="at")
    found = predictions(log, model, label="y", delay="1d", update_every="2d")
    # A copy is taken as day 31 begins, which is just when the labels of day 30 arrive.
    model_then = op.replay(log[:63], model, label="y", delay="1d").model
    np.testing.assert_allclose(found[62:64], model_then.freeze().predict(log[62:64]), rtol=1e-6)
    # Half a day later is too late for it.
    late = predictions(log, model, label="y", delay="36h", update_every="2d")
    np.testing.assert_array_equal(late[62:64], late[64:66])
