"""Reports on a fixed model, and models that correct for down-sampled negatives."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import logs
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import onepass as op

EVENTS = pd.DataFrame(logs.events(9000))
X = EVENTS[["site", "price"]]


def log(label, rows=slice(None)):
    return EVENTS[["site", "price", label]][rows]


@pytest.mark.parametrize(
    ("model", "label"), [("adagrad", "click"), ("tree", "tier"), ("rls", "spend")]
)
def test_a_fixed_model_is_judged_on_what_it_would_predict(tmp_path, model, label):
    saved = tmp_path / "m"
    learned = op.replay(log(label, slice(2000)), model, label=label, delay=10, save=saved).model
    before, scorer = pickle.dumps(learned), learned.freeze()
    y = EVENTS[label]
    if label == "spend":
        expected = {"rmse": metrics.root_mean_squared_error(y, scorer.predict(X))}
    else:
        expected = {"log_loss": metrics.log_loss(y, scorer.predict_proba(X))}
    for form in (learned, scorer, saved):
        report = op.evaluate(form, log(label), predictions=True)
        assert {key: report.metrics[key] for key in expected} == pytest.approx(
            expected, rel=1e-2 if model == "tree" else 1e-9
        )
        assert (report.frozen, report.options, report.waiting) == (report.metrics, {}, 0)
    assert report.predictions.equals(op.predict(scorer, X)["predictions"])
    assert pickle.dumps(learned) == before
    assert np.array_equal(report.model.predict(X), scorer.predict(X))


def test_a_fitted_pipeline_needs_its_label_named():
    model = op.Pipeline(op.Encoder(), op.SGDClassifier()).fit(X, EVENTS.click)
    report = op.evaluate(model, log("click").assign(w=EVENTS.second), label="click", weight="w")
    right = metrics.accuracy_score(EVENTS.click, model.predict(X), sample_weight=EVENTS.second)
    assert report.metrics["accuracy"] == pytest.approx(right)
    with pytest.raises(ValueError, match="name the label column"):
        op.evaluate(model, log("click"))


def test_a_log_must_have_what_the_model_learned_from():
    model = op.replay(log("click"), label="click").model
    with pytest.raises(ValueError, match='no column "price"'):
        op.evaluate(model, log("click").drop(columns="price"))
    with pytest.raises(ValueError, match='has learned from "price"'):
        op.evaluate(model, log("click"), weight="price")
    with pytest.raises(TypeError, match="no option 'delay'"):
        op.evaluate(model, log("click"), delay=5)
    assert '"price"' in op.evaluate(model, logs.only(logs.clicks(50), "site", "click")).notes[0]


def test_the_command_and_workers_give_the_same_report(tmp_path):
    saved = tmp_path / "m"
    op.replay(log("tier", slice(2000)), label="tier", save=saved)
    (folder := tmp_path / "logs").mkdir()
    for part, extra in enumerate(["odd", "strange", "odd"]):
        rows = log("tier", slice(3000 * part, 3000 * part + 3000)).copy()
        rows.iloc[-5:, -1] = extra if part else "low"
        rows.to_csv(folder / f"{part}.csv", index=False)
    report = op.evaluate(saved, folder, segment="site")
    assert "the model has never learned these classes: odd, strange" in report.notes
    done = logs.onepass("evaluate", saved, folder, "--json", "--report", tmp_path / "r.html")
    assert json.loads(done.stdout)["metrics"] == report.metrics
    assert "by a fixed model" in (tmp_path / "r.html").read_text()
    assert "would replace" in logs.onepass("evaluate", saved, folder, "--predictions", saved).stderr
    with ThreadPoolExecutor(2) as pool:
        shared = op.evaluate(saved, folder, executor=pool)
    for key in ("accuracy", "brier", "macro_f1", "kappa"):
        assert shared.metrics[key] == pytest.approx(report.metrics[key])


def traffic(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": (rng.random(rows) < 1 / (1 + np.exp(4 - x))).astype(int)})


TRAFFIC = traffic(100_000, 0)
KEPT = TRAFFIC[(TRAFFIC.y == 1) | (TRAFFIC.index % 20 == 0)]


def corrected(p):
    return p / (p + (1 - p) / 0.05)


@pytest.mark.parametrize("model", ["adagrad", "ftrl", "nb", "tree"])
@pytest.mark.parametrize("first", [0, 1])
def test_every_way_of_scoring_corrects_for_the_negative_rate(tmp_path, model, first):
    kept = KEPT[KEPT.index >= KEPT.index[KEPT.y == first][0]]
    plain = op.replay(kept, model, label="y", predictions=True)
    report = op.replay(
        kept, model, label="y", negative_rate=0.05, predictions=True, save=tmp_path / "m"
    )
    assert np.allclose(
        report.predictions.prediction[1:], corrected(plain.predictions.prediction[1:])
    )

    rows = pd.DataFrame({"x": np.linspace(-3, 6, 50)})
    for form in (lambda own: own, lambda own: own.freeze()):
        expected = corrected(form(plain.model).predict_proba(rows)[:, 1])
        scorer = pickle.loads(pickle.dumps(form(op.load(tmp_path / "m"))))
        assert scorer.predict_proba(rows)[:, 1] == pytest.approx(expected)
        assert [scorer.predict_proba_one({"x": x})[1] for x in rows.x] == pytest.approx(expected)
        assert scorer.predict(rows).tolist() == (expected > 0.5).tolist()
        assert [scorer.predict_one({"x": x}) for x in rows.x] == (expected > 0.5).tolist()
    assert op.predict(tmp_path / "m", rows)["predictions"].prediction.tolist() == pytest.approx(
        expected
    )


def test_scores_and_their_parts_are_corrected_too():
    model = op.replay(KEPT, label="y", negative_rate=0.05, delay=20).model
    score = model.decision_function([{"x": 1.0}])[0]
    assert 1 / (1 + np.exp(-score)) == pytest.approx(model.predict_proba_one({"x": 1.0})[1], 1e-5)
    assert sum(model.contributions({"x": 1.0}).values()) == pytest.approx(score)


@pytest.mark.parametrize("more", [{}, {"delay": 50}, {"update_every": 1000}])
def test_the_metrics_are_those_of_the_whole_traffic(more):
    words = KEPT.assign(y=np.where(KEPT.y, "dog", "cat"))
    report = op.replay(words, label="y", positive="dog", negative_rate=0.05, **more)
    whole = op.evaluate(report.model, TRAFFIC.assign(y=np.where(TRAFFIC.y, "dog", "cat")))
    sampled = op.evaluate(report.model, words, negative_rate=0.05)
    for found in (report.metrics, report.frozen, sampled.metrics):
        for key in ("log_loss", "predicted_over_observed", "accuracy"):
            assert found[key] == pytest.approx(whole.metrics[key], rel=0.15)
    assert whole.metrics["predicted_over_observed"] == pytest.approx(1, abs=0.15)
    assert report.baseline["log_loss"] == pytest.approx(whole.baseline["log_loss"], rel=0.05)


def test_the_negative_rate_stays_with_the_model(tmp_path):
    first = op.replay(KEPT[:3000], label="y", negative_rate=0.05).model
    assert op.replay(KEPT[3000:], first).options == {"negative_rate": 0.05}
    with pytest.raises(ValueError, match=r"learned with negative_rate=0\.05"):
        op.replay(TRAFFIC, first, negative_rate=1)
    with pytest.raises(ValueError, match="cannot change its positive class"):
        op.replay(KEPT, first, positive=0)
    with pytest.raises(ValueError, match="different negative_rate"):
        op.merge([first, op.replay(KEPT, label="y").model])
    assert first.fit(KEPT[["x"]], KEPT.y).predict_proba(KEPT[["x"]])[:, 1].mean() > 0.2

    for part in range(3):
        KEPT.to_csv(tmp_path / f"{part}.csv", index=False)
    with ThreadPoolExecutor(2) as pool:
        shared = op.replay(tmp_path, label="y", negative_rate=0.05, executor=pool).model
    assert op.evaluate(shared, TRAFFIC).metrics["predicted_over_observed"] == pytest.approx(
        1, abs=0.15
    )


@pytest.mark.parametrize(
    ("model", "label", "rate", "message"),
    [
        (None, "click", 0, "a share above 0"),
        (None, "click", 5, "a share above 0"),
        (None, "tier", 0.1, "two classes"),
        (None, "spend", 0.1, "two classes"),
        ("sgd", "click", 0.1, "no probabilities"),
    ],
)
def test_a_negative_rate_that_cannot_apply_is_refused(model, label, rate, message):
    with pytest.raises(ValueError, match=message):
        op.replay(log(label), model, label=label, negative_rate=rate)
