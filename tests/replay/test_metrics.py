import math

import logs
import numpy as np
import pytest
from sklearn import metrics

import onepass as op


def classification_metrics(y, p, w):
    return {
        "log_loss": metrics.log_loss(y, p, sample_weight=w),
        "auc": pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=5e-3),
        "pr_auc": pytest.approx(metrics.average_precision_score(y, p, sample_weight=w), abs=0.01),
        "predicted_over_observed": float(p @ w / (y @ w)),
        "accuracy": metrics.accuracy_score(y, p > 0.5, sample_weight=w),
        "brier": metrics.brier_score_loss(y, p, sample_weight=w),
    }


def class_metrics(y, chosen, w=None):
    return {
        "macro_f1": metrics.f1_score(y, chosen, average="macro", sample_weight=w),
        "kappa": metrics.cohen_kappa_score(y, chosen, sample_weight=w),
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
    model = op.Pipeline(op.Encoder(), op.AutoClassifier())
    assert p == pytest.approx(model.progressive(logs.only(records, "site", "price"), y, w)[:, 1])

    w[np.argmax(w > 0)] = 0  # it was predicted before any label
    assert same(report.metrics, classification_metrics(y, p, w) | class_metrics(y, p > 0.5, w))
    exact = metrics.average_precision_score(y, p, sample_weight=w)
    assert report.metrics["pr_auc"] == pytest.approx(exact, abs=5e-4)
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
    means = np.cumsum(y)[:-1] / np.arange(1, len(y))
    y, p = y[1:], p[1:]
    expected = {
        "rmse": metrics.root_mean_squared_error(y, p),
        "mae": metrics.mean_absolute_error(y, p),
        "r2": metrics.r2_score(y, p),
    }
    assert report.metrics == pytest.approx(expected)
    assert report.baseline["mae"] == pytest.approx(metrics.mean_absolute_error(y, means))


def test_the_trivial_predictor_knows_only_earlier_labels():
    records = logs.clicks(500)
    y = np.array([record["click"] for record in records])
    shares = (np.r_[0, np.cumsum(y)[:-1]] + 0.5) / np.arange(1, 501)
    report = op.replay(records, label="click")
    assert report.baseline["log_loss"] == pytest.approx(metrics.log_loss(y[1:], shares[1:]))


@pytest.mark.parametrize("delay", [0, 7])
def test_the_baseline_is_the_last_known_target_where_that_is_stronger(delay):
    y = np.cumsum(np.random.default_rng(0).normal(size=2000))
    report = op.replay([{"x": 1, "y": value} for value in y], label="y", delay=delay)
    last = metrics.root_mean_squared_error(y[delay + 1 :], y[: -delay - 1])
    assert [report.baseline["rmse"], report.curve[-1]["baseline_rmse"]] == pytest.approx([last] * 2)
    assert "\nlast label " in repr(report)


def test_the_baseline_follows_classes_that_repeat_while_their_labels_are_prompt():
    y = np.cumsum(np.random.default_rng(0).random(20_000) < 0.1) % 2
    records = [{"x": 1, "y": label} for label in y.tolist()]
    prompt = op.replay(records, label="y").baseline
    assert prompt["accuracy"] == pytest.approx(np.mean(y[1:] == y[:-1]), abs=0.002)
    assert prompt["log_loss"] == pytest.approx(-0.9 * math.log(0.9) - 0.1 * math.log(0.1), abs=0.01)
    late = op.replay(records, label="y", delay=200).baseline
    assert late["log_loss"] == pytest.approx(math.log(2), abs=0.01)


@pytest.mark.parametrize("model", ["adagrad", "sgd"])
@pytest.mark.parametrize("words", [("no", "yes"), ("rabbit", "hare")])
def test_a_threshold_gives_its_precision_or_recall(model, words):
    # Of the second pair, only the whole log shows which is the rarer.
    events = logs.events(30_000)
    events[10_000:] = [e for row, e in enumerate(events[10_000:]) if not e["click"] or row % 4 == 0]
    records = [{"site": e["site"], "price": e["price"], "y": words[e["click"]]} for e in events]
    report = op.replay(records, model, label="y", predictions=True)
    assert report.positive == words[1]
    y = np.array([event["click"] for event in events])[1:]
    p = report.predictions.prediction.to_numpy()[1:]
    assert report.metrics["pr_auc"] == pytest.approx(
        metrics.average_precision_score(y, p), abs=1e-3
    )
    precisions, recalls, _ = metrics.precision_recall_curve(y, p)

    chosen = p >= report.threshold(precision=0.6)
    assert metrics.precision_score(y, chosen) >= 0.6
    assert metrics.recall_score(y, chosen) == pytest.approx(
        recalls[precisions >= 0.6].max(), abs=0.005
    )
    assert 0.8 <= metrics.recall_score(y, p >= report.threshold(recall=0.8)) < 0.805
    assert y[p < report.threshold(recall=1)].sum() == 0


def test_a_threshold_that_cannot_be_had_is_refused():
    report = op.replay([{"x": 1, "y": row % 3 == 0} for row in range(300)], label="y", warmup=100)
    with pytest.raises(ValueError, match=r"no threshold gave a precision of 0\.9; the highest was"):
        report.threshold(precision=0.9)
    with pytest.raises(TypeError, match="either precision or recall"):
        report.threshold(precision=0.5, recall=0.5)
    with pytest.raises(ValueError, match="two classes"):
        op.replay(logs.events(100), label="tier").threshold(recall=0.5)


def test_a_class_costs_a_bounded_loss_at_its_first_row(tmp_path):
    records = logs.only(logs.events(1000), "site", "price", "tier")
    records[700]["tier"] = "new"
    report = op.replay(records, label="tier", predictions=tmp_path / "p.csv")
    rows = logs.read(tmp_path / "p.csv")
    chances = [float(row[f"p_{record['tier']}"]) for row, record in zip(rows, records, strict=True)]
    assert chances[700] == 0
    loss = np.mean([-math.log(chance or 1 / (row + 2)) for row, chance in enumerate(chances)][1:])
    y, chosen = [r["tier"] for r in records[1:]], [row["prediction"] for row in rows[1:]]
    right = metrics.accuracy_score(y, chosen)
    assert report.metrics == pytest.approx(report.metrics | class_metrics(y, chosen))
    assert (report.metrics["log_loss"], report.metrics["accuracy"]) == pytest.approx((loss, right))
    assert "auc" not in report.metrics


def test_a_learner_without_probabilities_is_scored(tmp_path):
    records = logs.clicks(2000)
    report = op.replay(records, op.SGDClassifier(), label="click", predictions=tmp_path / "p.csv")
    y, scores = [r["click"] for r in records[1:]], np.array(logs.column(tmp_path / "p.csv"))[1:]
    expected = {
        **class_metrics(y, scores > 0),
        "pr_auc": metrics.average_precision_score(y, scores),
        "auc": metrics.roc_auc_score(y, scores),
        "accuracy": metrics.accuracy_score(y, scores > 0),
    }
    assert report.metrics == pytest.approx(expected, abs=1e-3)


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
