"""AdaGrad does not depend on units, the number of columns, a wild value or its age."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss, r2_score

import onepass as op


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def frame(X):
    return pd.DataFrame(X).add_prefix("c")


def pipeline(learner=None):
    return op.Pipeline(op.Encoder(bits=18), learner or op.AdaGradRegressor())


def rmse(found, y):
    return np.sqrt(np.mean((found - y) ** 2))


def write_lines(path, X, y):
    bar = "| " if path.suffix == ".vw" else ""
    features = (" ".join(f"{j}:{x!r}" for j, x in enumerate(row, 1)) for row in X.tolist())
    path.write_text(
        "".join(f"{label} {bar}{row}\n" for label, row in zip(y, features, strict=True))
    )
    return path


@pytest.mark.parametrize("kind", [op.AdaGradClassifier, op.AdaGradRegressor])
def test_the_units_of_features_and_weights_change_nothing(rng, kind):
    X, weights = rng.normal(size=(3000, 4)), rng.uniform(0.1, 3, 3000)
    y = (X @ [1, -1, 0.5, 0] + rng.normal(size=3000) > 0).astype(int)
    units = np.array([1e-9, 3e-2, 700, 1e12])
    plain, scaled = kind(), kind()
    expected = plain.progressive(X, y, weights)
    assert_allclose(scaled.progressive(X * units, y, weights * 1e-7), expected, atol=1e-3)
    assert_allclose(scaled.coef_ * units, plain.coef_, atol=1e-3)


@pytest.mark.parametrize("suffix", [".vw", ".svm"])
def test_unscaled_lines_are_learned_and_explained(rng, tmp_path, suffix):
    X = rng.normal(size=(10_000, 3))
    chances = expit(X @ [1, -1.5, 0.5])
    y = np.where(rng.random(len(X)) < chances, 1, -1)
    report = op.replay(
        write_lines(tmp_path / f"a{suffix}", (X + 2) * [4e4, 1e-5, 30], y), "adagrad"
    )
    assert report.metrics["log_loss"] < 1.06 * log_loss(y, chances)
    assert report.model.top_features(1)[0][1] == pytest.approx(-1.5e5, rel=0.3)


def test_counts_are_not_held_back_by_the_scale_of_the_first_that_is_not_1(rng):
    counts = sparse.csr_array(rng.poisson(0.05, (20_000, 200)).astype(float))
    y = counts @ rng.normal(size=200)
    assert op.AdaGradRegressor().fit(counts, y).score(counts, y) > 0.99


@pytest.mark.parametrize("width", [30, 300])
def test_many_plain_numbers_are_fitted_almost_to_their_noise(rng, width):
    X = rng.uniform(20, 80, (12_000, width))
    signal = X @ rng.normal(size=width)
    y = signal / signal.std() + 0.05 * rng.normal(size=len(X))
    assert rmse(pipeline().progressive(frame(X), y)[-2000:], y[-2000:]) < 0.07


def test_a_trend_crosses_the_edge_of_a_bucket_unharmed(rng):
    level = np.linspace(3900, 4300, 20_000)
    y = level / 20 + 0.1 * rng.normal(size=len(level))
    edge = np.searchsorted(level, 4096)
    errors = pipeline().progressive(frame(level), y) - y
    assert abs(errors[edge : edge + 200]).max() < 0.6


@pytest.mark.parametrize("row", [0, 1, 10, 5000])
@pytest.mark.parametrize("spoiled", ["label", "reading", "weight"])
@pytest.mark.parametrize("encoded", [False, True])
def test_one_wild_value_is_forgotten(rng, encoded, spoiled, row):
    X, weights = rng.normal(size=(15_000, 3)), np.ones(15_000)
    y = X @ [2, -1, 1] + 0.2 * rng.normal(size=len(X))
    {"label": y, "reading": X[:, 0], "weight": weights}[spoiled][row] = 1e13
    model, rows = (pipeline(), frame(X)) if encoded else (op.AdaGradRegressor(), X)
    assert rmse(model.progressive(rows, y, weights)[-3000:], y[-3000:]) < 0.24
    assert rmse(model.freeze().predict(rows[-3000:]), y[-3000:]) < 0.24


@pytest.mark.parametrize("kind", [op.AdaGradClassifier, op.FTRLClassifier])
def test_small_steps_are_not_rounded_away(rng, kind):
    # Even classes first age the intercept, so that a later negative moves it by less than a digit.
    model = kind(0.1).partial_fit(np.zeros((40_000, 1)), np.arange(40_000) % 2)
    X, y = np.zeros((10**6, 1)), np.zeros(10**6, int)
    y[::20_000] = 1
    for _ in range(40):
        model.partial_fit(X, y)
    assert model.predict_proba(X[:1])[0, 1] == pytest.approx(5e-5, rel=0.25)


def test_rare_positives_stay_calibrated_live_and_frozen(rng):
    X = sparse.csr_array(np.eye(2)[rng.integers(0, 2, 10**6)])
    rates, model, ratios = np.array([1e-4, 3e-4]), op.AdaGradClassifier(), []
    for _ in range(20):
        model.partial_fit(X, rng.random(X.shape[0]) < X @ rates)
        ratios.append(
            [each.predict_proba(np.eye(2))[:, 1] / rates for each in (model, model.freeze())]
        )
    assert_allclose(ratios[10:], 1, atol=0.25)


def test_an_old_model_follows_a_change_like_a_new_one(rng):
    effects = rng.normal(size=1000)

    def rows(count, sign):
        ids = rng.integers(0, len(effects), count)
        X = sparse.csr_array((np.ones(count), ids, np.arange(count + 1)), (count, len(effects)))
        return X, (rng.random(count) < expit(sign * effects[ids])).astype(int)

    old = op.AdaGradClassifier().fit(*rows(4 * 10**6, 1))
    X, y = rows(80_000, -1)
    later = rows(20_000, -1)
    aged, new = (model.partial_fit(X, y) for model in (old, op.AdaGradClassifier()))
    best = log_loss(later[1], new.predict_proba(later[0]))
    for scorer in (aged, aged.freeze()):
        assert log_loss(later[1], scorer.predict_proba(later[0])) < 1.04 * best


@pytest.mark.parametrize("seed", range(10))
def test_heavy_tails_are_no_wild_values(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.lognormal(sigma=2.5, size=(5000, 6)), rng.normal(size=6)
    y = X @ weights + rng.normal(size=len(X))
    assert op.AdaGradRegressor().fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.95


def test_shards_with_different_scales_merge(rng):
    X = rng.normal(size=(8000, 3)) * [1e4, 1, 1e-3]
    X[:200] *= 3
    y = X @ [1e-4, 2, 1e3]
    shards = [op.AdaGradRegressor().fit(X[part], y[part]) for part in np.split(np.arange(8000), 2)]
    assert r2_score(y, op.merge(shards).predict(X)) > 0.99


@pytest.mark.parametrize("kind", [op.AdaGradClassifier, op.FTRLClassifier])
def test_class_weights_are_row_weights(rng, kind):
    X = rng.normal(size=(20_000, 2))
    y = np.array(["ok", "fraud", "error"])[np.digitize(X[:, 0] + rng.normal(size=len(X)), [2, 3])]
    listed = kind(class_weight={"fraud": 5, "error": 0}).fit(X, y)
    weights = np.select([y == "fraud", y == "error"], [5.0, 0.0], 1.0)
    by_row = kind().fit(X, y, weights).predict_proba(X)
    assert_allclose(listed.predict_proba(X)[:, 1:], by_row, atol=0.05)

    balanced = kind(class_weight="balanced").partial_fit(X[:, 1:], y).freeze()
    assert_allclose(balanced.predict_proba([[0.0]]), [[1 / 3] * 3], atol=0.07)

    listed.set_params(class_weight={"error": 50}).partial_fit(X, y)
    assert np.mean(listed.predict(X) == "error") > 0.05
    with pytest.raises(ValueError, match="class_weight names the number 1"):
        kind(class_weight={1: 2}).fit(X, y)


@pytest.mark.parametrize("model", ["adagrad", "fm", "auto"])
def test_the_first_value_of_a_column_is_not_blamed_for_a_low_base_rate(model):
    clicks = np.random.default_rng(0).random(6000) < 0.02
    log = [{"day": "Sunday", "site": "abc"[row % 3], "y": int(y)} for row, y in enumerate(clicks)]
    scorer = op.replay(log, model, label="y").model.freeze()
    found = scorer.predict_proba_one({"day": "Monday", "site": "a"})[1]
    assert found == pytest.approx(clicks.mean(), rel=0.4)
