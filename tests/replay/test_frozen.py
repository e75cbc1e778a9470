"""Frozen copies: the frozen row, schedules of updates, and the rows that count."""

from concurrent.futures import ThreadPoolExecutor

import logs
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import onepass as op

EVENTS = pd.DataFrame(logs.events(4000))
CLICKS = EVENTS[["site", "price", "second", "click"]]


def wandering(rows, seed=0):
    """A level that drifts, so that the last labels say more than the feature does."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": x + np.cumsum(rng.normal(size=rows)) / 4})


def shipped(log, model, label, starts, **options):
    """The predictions for each part of a log, by a frozen model that knows the earlier ones."""
    parts, learned = [], 0
    for start, end in zip(starts, [*starts[1:], len(log)], strict=True):
        model = op.replay(log[learned:start], model, label=label, **options).model
        parts.append(op.predict(model, log[start:end])["predictions"])
        learned = start
    return pd.concat(parts).prediction.to_numpy()


@pytest.mark.parametrize(
    ("model", "label"), [("adagrad", "click"), ("rls", "spend"), ("nb", "tier")]
)
def test_a_schedule_gives_the_predictions_of_shipped_models(model, label):
    log = EVENTS[["site", "price", label]]
    report = op.replay(log, model, label=label, update_every=1100, predictions=True)
    found = report.predictions.prediction.to_numpy()[1100:]
    assert np.array_equal(found, shipped(log, model, label, [1100, 2200, 3300]))
    assert report.frozen == report.metrics


@pytest.mark.parametrize(("model", "label"), [("rls", "spend"), ("tree", "click")])
def test_a_copy_from_just_before_dense_rows_grow_still_scores(model, label):
    records = logs.only(logs.events(2000), "price", label)
    for row, record in enumerate(records[1250:]):
        record |= {f"late{key}": row % (key + 2) for key in range(12)}
    report = op.replay(records, model, label=label, update_every=1200, predictions=True)
    expected = shipped(records, model, label, [1200])
    assert report.predictions.prediction[1200:].tolist() == pytest.approx(expected)


def test_a_schedule_changes_the_metrics_and_not_the_model():
    plain = op.replay(CLICKS, label="click")
    report = op.replay(CLICKS, label="click", time="second", update_every="3h", predictions=True)
    expected = shipped(CLICKS, None, "click", [1080, 2160, 3240])
    assert np.array_equal(report.predictions.prediction[1080:], expected)
    assert report.metrics["log_loss"] == pytest.approx(
        metrics.log_loss(CLICKS.click[1080:], expected)
    )
    assert np.array_equal(report.model.predict_proba(CLICKS), plain.model.predict_proba(CLICKS))
    assert report.options == {"time": "second", "update_every": "3h"}
    assert op.replay(CLICKS[:10], report.model).options == {}


def test_a_copy_has_the_labels_that_arrived_by_its_moment():
    def predicted(arrival):
        log = pd.DataFrame(
            {"at": [0, 1, 150, 151], "seen": [0, arrival, 150, 151], "y": [0, 9.5, 0, 0]}
        )
        options = {"time": "at", "label_time": "seen", "update_every": "100s", "predictions": True}
        return op.replay(log, "rls", label="y", ignore="at", **options).predictions.prediction[2]

    assert predicted(100) > 1 > predicted(101)


def test_the_baseline_is_as_stale_as_the_model():
    log = wandering(3000)
    y = log.y.to_numpy()
    report = op.replay(log, label="y", update_every=50)
    last = np.repeat(y[49:-1:50], 50)
    assert report.baseline["rmse"] == pytest.approx(metrics.root_mean_squared_error(y[50:], last))


def test_a_schedule_refuses_a_log_that_goes_back_in_time():
    options = {"label": "click", "time": "second", "update_every": "1h"}
    assert op.replay(CLICKS.iloc[[0, 1, 361, 359, 362]], **options).rows == 5
    with pytest.raises(ValueError, match="not in order of time"):
        op.replay(CLICKS[::-1], **options)


@pytest.mark.parametrize(
    ("options", "first"),
    [
        ({}, 1),
        ({"delay": 300}, 301),
        ({"warmup": 700}, 700),
        ({"warmup": "2h", "time": "second"}, 720),
        ({"warmup": 100, "update_every": 500}, 500),
    ],
)
def test_the_rows_that_count(options, first):
    log = EVENTS[["price", "second", "spend"]]
    report = op.replay(log, label="spend", predictions=True, **options)
    y, predicted = log.spend[first:], report.predictions.prediction[first:]
    assert report.metrics["r2"] == pytest.approx(metrics.r2_score(y, predicted))
    assert report.rows == len(report.predictions) == len(log)
    assert "Learning curve" in report._repr_html_()


def test_a_log_in_which_no_row_counts_says_so():
    report = op.replay(CLICKS, label="click", warmup=5000)
    assert (report.metrics, report.frozen, report.baseline) == ({}, {}, {})
    assert "none counts" in repr(report)


def test_the_frozen_row_of_a_short_log_is_its_second_half_held_out():
    report = op.replay(CLICKS[:1600], label="click")
    first_half = op.replay(CLICKS[:1600], label="click", update_every=800)
    assert report.frozen == pytest.approx(first_half.metrics)
    assert "\nfrozen " in repr(report)
    assert report.to_dict()["frozen"] == report.frozen


def test_the_frozen_row_of_a_resumed_model_is_that_model_as_it_came():
    yesterday = op.replay(CLICKS[:2500], label="click").model
    today = op.replay(CLICKS[2500:3400], yesterday)
    assert today.frozen == pytest.approx(op.evaluate(yesterday, CLICKS[2500:3400]).metrics)


def test_the_frozen_row_shows_a_model_that_lives_on_its_last_labels():
    report = op.replay(
        wandering(30_000), op.SGDRegressor(learning_rate="constant", eta0=0.1), label="y"
    )
    assert report.frozen["rmse"] > 5 * report.metrics["rmse"]


def test_the_sample_of_a_rare_event_stands_for_all_the_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=135_000)
    log = pd.DataFrame({"x": x, "y": rng.random(len(x)) < 1 / (1 + np.exp(6 - 1.5 * x))})
    predicted = shipped(log, "ftrl", "y", [5000, 15_000, 45_000])
    frozen = op.replay(log, "ftrl", label="y").frozen
    assert frozen["log_loss"] == pytest.approx(metrics.log_loss(log.y[5000:], predicted), rel=0.02)
    assert frozen["auc"] == pytest.approx(metrics.roc_auc_score(log.y[5000:], predicted), abs=0.01)


@pytest.mark.parametrize("options", [{}, {"update_every": 3000, "warmup": 7000}, {"delay": 40}])
def test_neither_blocks_nor_threads_nor_a_checkpoint_change_the_results(tmp_path, options):
    records = logs.only(logs.events(24_000), "site", "price", "tier")
    for row, record in enumerate(records[15_100::90]):
        record.update(tier="late", site=f"new{row % 3}")
    options = {"label": "tier", "bits": 10, "on_error": "skip", **options}
    path = logs.write(
        tmp_path / "log.csv", [*records[:17_000], records[0] | {"tier": "x"}, *records[17_000:]]
    )
    path.write_text(path.read_text().replace(",x\n", "\n"))
    whole = op.replay(records, threads=1, **options)

    with pytest.raises(ValueError, match="line 17002"):
        op.replay(
            path, checkpoint=tmp_path / "ck", checkpoint_every=0, **options | {"on_error": "fail"}
        )
    resumed = op.replay(path, resume=tmp_path / "ck", threads=3, **options)
    for part in ("metrics", "frozen", "baseline"):
        assert getattr(resumed, part) == getattr(whole, part) != {}


def test_compared_models_have_their_own_frozen_rows():
    board = op.compare(CLICKS, ["ftrl", "tree"], label="click")
    for name, report in board.items():
        assert report.frozen == op.replay(CLICKS, name, label="click").frozen != {}
    assert repr(board).count("  frozen") == 2


@pytest.mark.parametrize("option", ["update_every", "warmup"])
def test_workers_keep_a_schedule_only_on_the_whole_log(tmp_path, option):
    CLICKS.to_csv(path := tmp_path / "log.csv", index=False)
    options = {"label": "click", option: 500}
    with ThreadPoolExecutor(2) as pool:
        board = op.compare(path, ["ftrl"], executor=pool, **options)
        with pytest.raises(ValueError, match="needs the log in one order"):
            op.replay(path, "ftrl", executor=pool, **options)
    assert board.best.metrics == op.replay(path, "ftrl", **options).metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"update_every": 0}, "above 0"),
        ({"update_every": 1.5}, "number of rows"),
        ({"warmup": "soon"}, "warmup must be"),
        ({"update_every": "1d"}, "add time="),
        ({"update_every": 10, "time": "second"}, "for late labels or a schedule"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        op.replay(CLICKS, label="click", **options)
