"""Half-space trees find unusual rows in any units, and flag few ordinary ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score, roc_auc_score

import onepass as op

RNG = np.random.default_rng


def detector(**params):
    return op.HalfSpaceTrees(random_state=0, **params)


def ring(rows):
    """Outliers lie in the middle, where no range or z-score would find them."""
    rng = RNG(0)
    angle, odd = rng.uniform(0, 2 * np.pi, rows), rng.random(rows) < 0.005
    radius = np.where(odd, 0.4 * rng.random(rows), rng.normal(1, 0.05, rows))
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], odd


def test_it_ranks_outliers_as_well_as_rivers():
    theirs = pytest.importorskip("river.anomaly").HalfSpaceTrees(seed=0)
    X, odd = ring(6000)
    scores = []
    for x in ((X + 1.2) / 2.4).tolist():
        scores.append(theirs.score_one(dict(enumerate(x))))
        theirs.learn_one(dict(enumerate(x)))
    ours = roc_auc_score(odd, -detector().progressive(X))
    assert ours > max(roc_auc_score(odd, scores), 0.95)


def test_units_do_not_matter():
    X, _ = ring(3000)
    assert_allclose(detector().progressive(X * [1e-9, 1e12] + [0, 3e13]), detector().progressive(X))


@pytest.mark.parametrize("share", [0.001, 0.01, 0.1])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(30_000, 1)),
        lambda rng: rng.normal(size=(30_000, 30)),
        lambda rng: rng.lognormal(0, 2, (30_000, 4)),
        lambda rng: rng.poisson(3, (30_000, 4)),
        lambda rng: np.c_[np.arange(30_000), rng.random((30_000, 2))],
    ],
    ids=["narrow", "wide", "heavy", "counts", "clock"],
)
def test_the_threshold_flags_its_share(draw, share):
    flagged = detector(contamination=share).progressive(draw(RNG(0)))[2000:] < 0
    assert 0.5 * share < flagged.mean() < 2 * share


def test_the_threshold_can_be_moved_and_leaves_the_scores_alone():
    X, _ = ring(6000)
    model = detector().partial_fit(X)
    scores = model.score_samples(X)
    assert_array_equal(model.predict(X), np.where(scores < model.offset_, -1, 1))
    model.set_params(contamination=0.2).partial_fit(X[:0])
    assert_allclose(model.score_samples(X), scores, atol=1e-12)
    assert np.mean(model.predict(X) == -1) == pytest.approx(0.2, abs=0.05)
    assert model.offset_ == detector(contamination=0.2).partial_fit(X).offset_


@pytest.mark.parametrize("column", [3, 40])
def test_a_spike_in_one_of_many_columns_is_flagged_every_time(column):
    X = np.c_[RNG(0).normal(size=(8000, 40)), np.ones(8000)]
    X[2000::300, column] = 15
    X[2, 3] = 1e30
    assert (detector().progressive(X)[2000::300] < 0).all()


def test_a_burst_stays_unusual_and_a_lasting_change_does_not():
    X = RNG(0).normal(size=(25_000, 3))
    X[6000:6900] += 8
    X[12_000:] += 1000
    X[-1, 0] = 0
    flagged = detector().progressive(X) < 0
    assert flagged[6000:6900].mean() > 0.99 and flagged[12_000:13_500].mean() > 0.99
    assert flagged[7000:12_000].mean() < 0.02 and flagged[16_000:].mean() < 0.02 and flagged[-1]


def test_fit_flags_the_exact_share_of_its_rows_and_a_pipeline_takes_gaps():
    X = RNG(0).normal(size=(1000, 4))
    assert (detector(contamination=0.03).fit_predict(X) == -1).sum() == 30
    X[::7, 1] = np.nan
    table = pd.DataFrame(X).add_prefix("x")
    model = op.Pipeline(op.Encoder(), detector()).fit(table)
    assert np.mean(model.predict(table) == -1) < 0.03
    assert model.score_one({"x0": 50, "x2": 0, "x3": 0}) < 0


def test_constant_rows_are_ordinary():
    model = detector()
    assert model.progressive(np.ones((3000, 2))).min() >= 0
    assert model.predict([[1, 1], [1, 1.5]]).tolist() == [1, -1]


def test_one_event_is_scored_like_a_batch():
    X, _ = ring(300)
    model, scores = detector(), []
    for x in X:
        scores.append(model.score_one(x))
        model.learn_one(x)
    assert_array_equal(scores, detector().progressive(X))
    assert not any(scores[:24])


def test_a_replay_judges_records_by_a_label_that_it_does_not_learn():
    rng = RNG(0)
    site, odd = rng.integers(0, 3, 8000), rng.random(8000) < 0.005
    # Each amount is common, but not at that site.
    amount = 1000 * ((site + odd) % 3) + rng.normal(0, 50, 8000)
    log = pd.DataFrame({"site": np.array(["a", "b", "c"])[site], "amount": amount, "fraud": odd})
    judged = op.replay(log, "anomaly", label="fraud", predictions=True)
    scores = op.replay(log, "anomaly", ignore="fraud", predictions=True).predictions["prediction"]
    assert_array_equal(judged.predictions["prediction"], scores)
    assert judged.metrics["auc"] > 0.97
    expected = average_precision_score(odd, -np.asarray(scores))
    assert judged.metrics["pr_auc"] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"contamination": 0.6}, "contamination"),
        ({"contamination": 1e-5}, "raise window_size to 20000"),
        ({"max_depth": 21}, "max_depth"),
        ({"max_depth": 20, "n_estimators": 10_000}, "past the limit"),
    ],
)
def test_bad_parameters_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        detector(**params).fit([[0.0]])
