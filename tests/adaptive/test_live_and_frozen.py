"""Which rates count: those that follow the latest labels, or those that hold up without them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_squared_error

import onepass as op


def moods(classes, rows=40_000):
    """A label that follows a weak column, and a hidden mood that changes every hundred rows."""
    rng = np.random.default_rng(3)
    site = rng.integers(0, 5, rows)
    level = np.repeat(rng.normal(size=rows // 100), 100) + 0.2 * site + 0.5 * rng.normal(size=rows)
    y = level if classes is None else np.digitize(level, np.linspace(0, 1, classes - 1))
    return pd.DataFrame({"site": [f"s{k}" for k in site], "y": y})


def loss(y, found):
    return (
        mean_squared_error(y, found)
        if found.ndim == 1
        else log_loss(y, found, labels=range(found.shape[1]))
    )


def base_rate(y, rows):
    return (
        np.full(rows, y.mean()) if y.dtype == float else np.tile(np.bincount(y) / len(y), (rows, 1))
    )


def answers(scorer, rows):
    return getattr(scorer, "predict_proba", scorer.predict)(rows)


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_a_frozen_scorer_does_not_chase_the_last_labels(classes):
    log, model, losses = moods(classes), "adagrad", []
    for start in range(0, 36_000, 4000):
        model = op.replay(log[start : start + 4000], model, label="y").model
        later, seen = log[start + 4000 : start + 8000], log.y[: start + 4000].to_numpy()
        found = [answers(scorer, later[["site"]]) for scorer in (model, model.freeze())]
        losses.append([loss(later.y, each) for each in (*found, base_rate(seen, 4000))])
    live, frozen, trivial = np.mean(losses, axis=0)
    assert frozen < 1.01 * trivial < 0.95 * live


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_rates_are_judged_on_the_prediction_that_was_served(classes):
    name = "rmse" if classes is None else "log_loss"
    prompt, soon, late = (
        op.replay(moods(classes), "adagrad", label="y", delay=delay).metrics[name]
        for delay in (None, 2, 1000)
    )
    y = moods(classes).y.to_numpy()
    trivial = loss(y, base_rate(y, len(y))) ** (0.5 if classes is None else 1)
    assert prompt < soon < 0.85 * trivial
    assert late < 1.02 * trivial


def test_a_model_of_late_labels_follows_prompt_ones_again():
    log = moods(2)
    model = op.replay(log[:10_000], "adagrad", label="y", delay=1000).model
    after, fresh = (
        each.progressive(log[["site"]], log.y)[-5000:]
        for each in (model, op.Pipeline(op.Encoder(), op.AdaGradClassifier()))
    )
    assert loss(log.y[-5000:], after) < 1.05 * loss(log.y[-5000:], fresh)


@pytest.mark.parametrize("kind", [op.AdaGradClassifier, op.AdaGradRegressor])
def test_calls_and_saving_do_not_change_the_frozen_scorer(kind):
    log = moods(4, 6000)
    X = np.column_stack([log.site.str[1].astype(float), np.sin(np.arange(len(log)))])
    pieces = kind()
    for part in np.array_split(np.arange(len(log)), 7):
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(X[part], log.y[part])))
    whole = kind().partial_fit(X, log.y)
    assert_array_equal(answers(pieces.freeze(), X), answers(whole.freeze(), X))


@pytest.mark.parametrize("classes", [None, 2, 3])
def test_contributions_add_up_with_the_base_rate_in_the_mix(classes):
    model = op.replay(
        moods(classes),
        op.AdaGradClassifier([1, 3]) if classes else op.AdaGradRegressor([1, 3]),
        label="y",
        delay=1000,
    ).model
    assert model.learner_.mixture_.sum() < 0.9
    record = {"site": "s1"}
    score = np.ravel(getattr(model, "decision_function", model.predict)([record]))
    assert_allclose(sum(model.contributions(record).values()), score.max(), atol=1e-5)


@pytest.mark.parametrize("name", ["hinge", "modified_huber"])
def test_other_losses_freeze_and_take_late_labels(name):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": rng.normal(size=8000)})
    log["y"] = np.digitize(log.x, [-0.5, 0.5])
    model = op.replay(log, op.AdaGradClassifier(loss=name), label="y", delay=100).model
    for scorer in (model, model.freeze()):
        assert np.mean(scorer.predict(log[["x"]]) == log.y) > 0.95
