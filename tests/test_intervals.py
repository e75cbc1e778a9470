"""Prediction intervals, against noise whose size is known."""

import pickle

import numpy as np
import pandas as pd
import pytest

import onepass as op


def sales(rows, seed=0):
    """The noise is five times as large in the big store."""
    rng = np.random.default_rng(seed)
    price, is_big = rng.normal(size=rows), rng.random(rows) < 0.5
    sold = 100 + 5 * price + np.where(is_big, 5, 1) * rng.normal(size=rows)
    return pd.DataFrame({"price": price, "store": np.where(is_big, "big", "small"), "sold": sold})


def holds(bounds, truth):
    return (bounds[:, 0] <= truth) & (truth <= bounds[:, 1])


@pytest.mark.parametrize("delay", [None, 200])
@pytest.mark.parametrize("model", ["auto", "adagrad", "rls", "sgd", "tree"])
def test_intervals_cover_their_share_and_follow_the_row(model, delay):
    log, later = sales(8000), sales(4000, seed=1)
    options = {"label": "sold", "delay": delay, "bits": 12, "predictions": True}
    report = op.replay(log, model, interval=0.9, **options)
    assert report.metrics["coverage"] == pytest.approx(0.9, abs=0.02)

    counted = slice(1 + (delay or 0), None)
    served = report.predictions[["low", "high"]].to_numpy()[counted]
    assert report.metrics["coverage"] == pytest.approx(holds(served, log.sold[counted]).mean())
    assert report.metrics["width"] == pytest.approx(np.diff(served).mean())

    bounds = report.model.freeze().predict_interval(later)
    assert 0.85 < holds(bounds, later.sold).mean() < 0.96
    widths = pd.Series(np.diff(bounds)[:, 0]).groupby(later.store).mean()
    assert widths["big"] > (1.3 if model == "tree" else 2.5) * widths["small"]


@pytest.mark.parametrize("delay", [None, 50])
def test_intervals_change_no_prediction(delay):
    options = {"label": "sold", "delay": delay, "bits": 12, "predictions": True}
    plain, bounded = (op.replay(sales(2000), **options, interval=share) for share in (None, 0.8))
    assert plain.predictions["prediction"].equals(bounded.predictions["prediction"])


def test_coverage_holds_while_the_noise_grows():
    log = sales(10_000)
    log["sold"] += np.random.default_rng(2).normal(size=10_000) * np.geomspace(1, 1000, 10_000)
    report = op.replay(log, "adagrad", label="sold", interval=0.95)
    assert report.metrics["coverage"] == pytest.approx(0.95, abs=0.01)


def test_a_frozen_scorer_allows_for_getting_no_labels():
    rng = np.random.default_rng(0)
    level = pd.Series(rng.normal(size=30_000)).ewm(alpha=0.01).mean()
    log = pd.DataFrame({"site": "a", "y": level})
    model = op.replay(log[:20_000], label="y", interval=0.9, bits=12).model
    live, frozen = (own.predict_interval(log[20_000:]) for own in (model, model.freeze()))
    assert holds(live, level[20_000:]).mean() < 0.6 < 0.8 < holds(frozen, level[20_000:]).mean()


def test_a_frozen_scorer_allows_for_a_trend_whenever_it_is_shipped():
    log = sales(12_500)
    log["sold"] += np.linspace(0, 60, len(log))
    model, start = "adagrad", 0
    for end in range(6000, 10_001, 1000):
        model = op.replay(log[start:end], model, label="sold", interval=0.9, bits=12).model
        later, start = log[end : end * 5 // 4], end
        assert 0.85 < holds(model.freeze().predict_interval(later), later.sold).mean() < 0.98


def test_a_rare_and_large_kind_of_row_is_covered():
    rng = np.random.default_rng(0)
    size = np.where(np.arange(30_000) % 300 == 0, 1000, 10)
    log = pd.DataFrame({"size": size, "sold": size * rng.normal(1, 0.1, len(size))})
    report = op.replay(log, "rls", label="sold", interval=0.9, predictions=True)
    inside = holds(report.predictions[["low", "high"]].to_numpy(), log.sold)
    assert inside[size == 1000][30:].mean() > 0.8


@pytest.mark.parametrize("delay", [None, 30])
def test_daily_files_give_the_intervals_of_one_run(delay):
    log, options = sales(3000), {"label": "sold", "interval": 0.9, "delay": delay, "bits": 12}
    whole, first = (op.replay(part, "adagrad", **options).model for part in (log, log[:1700]))
    resumed = op.replay(log[1700:], pickle.loads(pickle.dumps(first))).model
    assert np.array_equal(resumed.predict_interval(log), whole.predict_interval(log))
    assert np.array_equal(*(own.freeze().predict_interval(log) for own in (resumed, whole)))


def test_every_way_of_scoring_gives_the_same_bounds(tmp_path):
    log = sales(1500)
    model, events = (op.replay(log[:1000], "ftrl", label="sold", interval=0.9).model for _ in "ab")
    model.partial_fit(log[1000:], log.sold[1000:])
    for record in log[1000:].to_dict("records"):
        events.learn_one(record, record["sold"])
    record = {"price": 0.5, "store": "big"}
    assert events.predict_interval_one(record) == pytest.approx(model.predict_interval([record])[0])

    op.predict(model, log, tmp_path / "p.parquet")
    written = pd.read_parquet(tmp_path / "p.parquet")
    assert list(written) == ["prediction", "low", "high"]
    assert np.array_equal(written[["low", "high"]], model.freeze().predict_interval(log))
    inside = holds(written[["low", "high"]].to_numpy(), log.sold)
    assert op.evaluate(model, log).metrics["coverage"] == pytest.approx(inside.mean())


def test_no_bound_is_negative_if_no_target_was():
    log = sales(2000).assign(sold=np.random.default_rng(0).poisson(0.5, 2000))
    model = op.replay(log, "rls", label="sold", interval=0.99).model
    assert model.predict_interval(log).min() == 0


def test_refusals_name_the_remedy():
    log = sales(100)
    with pytest.raises(ValueError, match=r"interval=0\.9"):
        op.replay(log, "rls", label="sold").model.predict_interval(log)
    with pytest.raises(ValueError, match="interval"):
        op.replay(log, "rls", label="sold", interval=90)
    with pytest.raises(ValueError, match="quantity"):
        op.replay(log, "nb", label="store", interval=0.9)


def test_a_service_answers_with_the_value_alone():
    model = op.replay(sales(500), "rls", label="sold", interval=0.9).model
    record = {"price": 0.5, "store": "big"}
    live = op.Live(model, window="1h")
    assert live.predict("first", record) == pytest.approx(model.predict_one(record))
    live.feedback("first", 104.0)
    assert "rmse" in live.metrics
