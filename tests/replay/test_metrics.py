import math

import logs
import numpy as np
import pytest
from sklearn import metrics

import onepass as op


def classification_metrics(y, p, w):
    return {
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "auc": pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=2e-3),
        "accuracy": metrics.accuracy_score(y, p > 0.5, sample_weight=w),
        "brier": metrics.brier_score_loss(y, p, sample_weight=w),
    }


def same(found, expected):
    return found == {
        key: pytest.approx(v) if isinstance(v, float) else v for key, v in expected.items()
    }


def test_weighted_metrics_overall_recent_and_by_segment(tmp_path):
    records, out = logs.clicks(3000), tmp_path / "p.csv"
    w = np.random.default_rng(0).choice([0, 0.5, 1, 3], 3000)
    weighted = [record | {"w": weight} for record, weight in zip(records, w.tolist(), strict=True)]
    report = op.replay(
        weighted, label="click", weight="w", segment="site", window=500, predictions=out
    )
    y, p = np.array([r["click"] for r in records]), np.array(logs.column(out))
    model = op.Pipeline(op.Encoder(), op.AdaGradClassifier())
    assert p == pytest.approx(model.progressive(logs.only(records, "site", "price"), y, w)[:, 1])

    assert same(report.metrics, classification_metrics(y, p, w))
    assert report.metrics["auc"] == pytest.approx(
        metrics.roc_auc_score(y, p, sample_weight=w), abs=1e-4
    )
    assert same(report.recent, classification_metrics(y[-500:], p[-500:], w[-500:]))
    for site, segment in report.segments.items():
        rows = np.array([record["site"] == site for record in records])
        assert segment["rows"] == rows.sum()
        assert same(segment["metrics"], classification_metrics(y[rows], p[rows], w[rows]))
    assert len(report.segments) == 6

    assert 100 <= len(report.curve) <= 200
    before, point = report.curve[49:51]
    rows = slice(point["rows"]), slice(before["rows"], point["rows"])
    losses = [metrics.log_loss(y[r], p[r], sample_weight=w[r], labels=[0, 1]) for r in rows]
    assert [point["log_loss"], point["recent_log_loss"]] == pytest.approx(losses)

    share = np.array([group["weight"] for group in report.calibration]) / w.sum()
    assert share == pytest.approx(np.full(10, 0.1), abs=0.01)
    for key, values in (("predicted", p), ("observed", y)):
        groups = [group[key] for group in report.calibration]
        assert share @ groups == pytest.approx(np.average(values, weights=w))


def test_regression_keeps_its_digits_far_from_zero(tmp_path):
    records = [
        r | {"spend": r["spend"] + 1e9} for r in logs.only(logs.events(2000), "site", "spend")
    ]
    report = op.replay(records, label="spend", predictions=tmp_path / "p.csv")
    y, p = np.array([r["spend"] for r in records]), logs.column(tmp_path / "p.csv")
    expected = {
        "rmse": metrics.root_mean_squared_error(y, p),
        "mae": metrics.mean_absolute_error(y, p),
        "r2": metrics.r2_score(y, p),
    }
    assert report.metrics == pytest.approx(expected)
    means = np.r_[0, np.cumsum(y)[:-1] / np.arange(1, len(y))]
    assert report.baseline["mae"] == pytest.approx(metrics.mean_absolute_error(y, means))


def test_the_trivial_predictor_knows_only_earlier_labels():
    records = logs.clicks(500)
    y = np.array([record["click"] for record in records])
    shares = (np.r_[0, np.cumsum(y)[:-1]] + 0.5) / np.arange(1, 501)
    report = op.replay(records, label="click")
    assert report.baseline["log_loss"] == pytest.approx(metrics.log_loss(y, shares))


def test_a_class_costs_a_bounded_loss_at_its_first_row(tmp_path):
    records = logs.only(logs.events(1000), "site", "price", "tier")
    records[700]["tier"] = "new"
    report = op.replay(records, label="tier", predictions=tmp_path / "p.csv")
    rows = logs.read(tmp_path / "p.csv")
    chances = [float(row[f"p_{record['tier']}"]) for row, record in zip(rows, records, strict=True)]
    assert chances[700] == 0
    loss = np.mean([-math.log(chance or 1 / (row + 2)) for row, chance in enumerate(chances)])
    right = np.mean([row["prediction"] == r["tier"] for row, r in zip(rows, records, strict=True)])
    assert (report.metrics["log_loss"], report.metrics["accuracy"]) == pytest.approx((loss, right))
    assert "auc" not in report.metrics


def test_a_learner_without_probabilities_is_scored(tmp_path):
    records = logs.clicks(2000)
    report = op.replay(records, op.SGDClassifier(), label="click", predictions=tmp_path / "p.csv")
    y, scores = [r["click"] for r in records], np.array(logs.column(tmp_path / "p.csv"))
    expected = {
        "auc": metrics.roc_auc_score(y, scores),
        "accuracy": metrics.accuracy_score(y, scores > 0),
    }
    assert report.metrics == pytest.approx(expected, abs=2e-4)


def test_drift_is_found_where_the_labels_flip_and_nowhere_else():
    records = logs.clicks(8000)
    assert op.replay(records, label="click").drift == []
    for record in records[5000:]:
        record["click"] = 1 - record["click"]
    (point,) = op.replay(records, label="click").drift
    assert 5000 < point["row"] < 5300
    assert point["after"] > point["before"]


def test_segments_past_the_limit_are_pooled():
    records = [record | {"user": f"u{row}"} for row, record in enumerate(logs.clicks(1200))]
    segments = op.replay(records, label="click", segment="user").segments
    assert (len(segments), segments["(all others)"]["rows"]) == (1001, 200)
