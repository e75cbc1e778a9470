"""The Poisson and quantile losses, and exposures, against closed forms and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance

import onepass as op

KINDS = [op.AdaGradRegressor, op.FMRegressor, op.OnlineGradientBoostingRegressor]


def claims(rows, seed=0):
    rng = np.random.default_rng(seed)
    age, zone = rng.normal(size=rows), rng.integers(0, 4, rows)
    years = rng.uniform(0.05, 1, rows)
    counts = rng.poisson(years * np.exp(-1 + 0.5 * age + 0.3 * zone))
    return pd.DataFrame({"age": age, "zone": [f"z{z}" for z in zone], "years": years, "n": counts})


@pytest.mark.parametrize("kind", KINDS)
def test_rates_are_near_those_of_a_batch_poisson_regression(kind):
    log, later = claims(20_000), claims(10_000, seed=1)
    report = op.replay(log, kind(loss="poisson"), label="n", exposure="years", bits=14)
    dummies = [pd.get_dummies(part[["age", "zone"]], dtype=float) for part in (log, later)]
    batch = PoissonRegressor(alpha=0).fit(dummies[0], log.n / log.years, log.years)
    ours, theirs = (
        mean_poisson_deviance(later.n / later.years, rates, sample_weight=later.years)
        for rates in (report.model.freeze().predict(later), batch.predict(dummies[1]))
    )
    assert ours < (1.05 if kind is op.OnlineGradientBoostingRegressor else 1.02) * theirs
    assert op.evaluate(report.model, later).metrics["deviance"] == pytest.approx(ours)
    assert report.metrics["deviance"] < report.baseline["deviance"]


def test_an_exposure_chooses_the_loss_and_stays_with_the_model():
    log = claims(3000)
    first = op.replay(log[:1000], label="n", exposure="years")
    assert (first.task, first.params) == ("regression", {"loss": "poisson"})
    whole = op.replay(log, label="n", exposure="years").model
    assert np.array_equal(op.replay(log[1000:], first.model).model.predict(log), whole.predict(log))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"n": -1}, "negative"),
        ({"years": -0.5}, "must be above 0"),
        ({"years": 0, "n": 2}, "must be above 0"),
        ({"years": None}, "exposure is empty"),
    ],
)
def test_a_row_that_is_no_count_over_an_exposure_is_bad(cells, cause):
    log = claims(50).to_dict("records")
    log[7] |= cells
    with pytest.raises(ValueError, match=cause):
        op.replay(log, label="n", exposure="years")
    assert op.replay(log, label="n", exposure="years", on_error="skip").skipped == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_negative_count_is_refused_and_changes_nothing(kind):
    X = np.random.default_rng(0).normal(size=(40, 2))
    model = kind(loss="poisson").partial_fit(X, np.arange(40) % 3)
    before = model.predict(X)
    with pytest.raises(ValueError, match=r"negative \(-1\) at row 39"):
        model.partial_fit(X, np.r_[np.ones(39), -1])
    with pytest.raises(ValueError, match="negative"):
        model.learn_one(X[0], -2)
    assert np.array_equal(model.predict(X), before)


def test_a_rate_has_any_units_and_its_parts_sum_to_its_logarithm():
    log = claims(2000)
    X, learner = log[["age", "zone"]], op.AdaGradRegressor(loss="poisson")
    plain, scaled = (op.Pipeline(op.Encoder(), learner).fit(X, log.n * k) for k in (1, 1e6))
    assert scaled.predict(X) == pytest.approx(1e6 * plain.predict(X), rel=0.01)
    record = {"age": 1.0, "zone": "z3"}
    assert sum(plain.contributions(record).values()) == pytest.approx(
        np.log(plain.predict_one(record))
    )


@pytest.mark.parametrize("quantile", [0.1, 0.9])
@pytest.mark.parametrize("kind", KINDS)
def test_a_quantile_is_that_of_the_noise(kind, quantile):
    rng = np.random.default_rng(0)
    x, is_wide = rng.normal(size=20_000), rng.random(20_000) < 0.5
    spread = np.where(is_wide, 30.0, 10.0)
    log = pd.DataFrame(
        {"x": x, "wide": is_wide, "y": 500 + 20 * x + spread * rng.normal(size=20_000)}
    )
    learner = kind(loss="quantile", quantile=quantile)
    report = op.replay(log, learner, label="y", bits=14, predictions=True)
    found = report.predictions["prediction"].to_numpy()
    assert report.metrics["pinball"] == pytest.approx(
        mean_pinball_loss(log.y[1:], found[1:], alpha=quantile)
    )
    best = 500 + 20 * x + spread * norm.ppf(quantile)
    ours, least = (
        mean_pinball_loss(log.y[10_000:], p[10_000:], alpha=quantile) for p in (found, best)
    )
    assert ours < 1.15 * least
    assert np.mean((log.y < found)[10_000:]) == pytest.approx(quantile, abs=0.02)


def test_a_board_is_ranked_by_the_loss_that_was_asked_for():
    models = {"mean": "adagrad", "high": op.AdaGradRegressor(loss="quantile", quantile=0.9)}
    board = op.compare(claims(3000), models, label="age", ignore="n")
    assert (board.ranked_by, board.best.name) == ("pinball", "high")


@pytest.mark.parametrize(
    "learner",
    [
        op.SGDRegressor(loss="poisson"),
        op.AdaGradClassifier(loss="poisson"),
        op.FMRegressor(loss="quantile", quantile=1),
    ],
)
def test_a_loss_that_does_not_suit_is_refused(learner):
    with pytest.raises(ValueError, match=r"loss|quantile"):
        learner.fit([[0.0], [1.0]], [0, 1])


@pytest.mark.parametrize("lowest", [0, -1])
def test_the_default_goes_below_zero_only_after_a_target_has(lowest):
    x = np.random.default_rng(0).uniform(-3, 3, 3000)
    log = pd.DataFrame({"x": x, "y": np.maximum(lowest, 50 * x)})
    report = op.replay(log, label="y", bits=12, predictions=True)
    scorers = (report.model, report.model.freeze())
    for found in (report.predictions["prediction"], *(own.predict(log) for own in scorers)):
        assert (found.min() < 0) == (lowest < 0)
