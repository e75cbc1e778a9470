"""AdaGrad and FTRL against naive NumPy versions, and FTRL against Vowpal Wabbit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, softmax

import onepass as op


def stream(classes=None, rows=400, width=21):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.6)
    signal = X[:, :3].sum(axis=1) + 0.5 * rng.normal(size=rows)
    y = 50 + 10 * signal if classes is None else np.digitize(signal, np.arange(classes - 1))
    return X, y, rng.choice([0.5, 1.0, 3.0], rows)


def link(scores, y, classes):
    """Each model's prediction and slopes, from scores of shape (models, heads)."""
    if classes == 2:
        return np.hstack([expit(-scores), expit(scores)]), expit(scores) - y
    if classes:
        return softmax(scores, axis=1), softmax(scores, axis=1) - np.eye(classes)[y]
    return scores, scores - y


def naive_ftrl(X, y, weights, classes, alpha, beta, l1, l2):
    X = np.hstack([X, np.ones((len(X), 1))])
    z, n = np.zeros((2, classes if classes and classes > 2 else 1, X.shape[1]))
    ahead = []

    def current():
        return -np.sign(z) * np.maximum(abs(z) - l1, 0) / ((beta + np.sqrt(n)) / alpha + l2)

    for x, target, weight in zip(X, y, weights, strict=True):
        w = current()
        prediction, slopes = link((w @ x)[None], target, classes)
        g = weight * slopes.T * x
        z += g - w * (np.sqrt(n + g**2) - np.sqrt(n)) / alpha
        n += g**2
        ahead.append(prediction[0])
    return np.squeeze(ahead), current()


def naive_adagrad(X, y, weights, classes, rates):
    X, rates = np.hstack([X, np.ones((len(X), 1))]), np.array(rates)[:, None, None]
    w, G = np.zeros((2, len(rates), classes if classes and classes > 2 else 1, X.shape[1]))
    shares, ahead = np.full(len(rates), 1 / len(rates)), []
    mean = deviation = error = 0.0
    for row, (x, target, weight) in enumerate(zip(X, y, weights, strict=True)):
        scores = w @ x
        if classes:
            predictions, slopes = link(scores, target, classes)
            ahead.append(shares @ predictions)
            log_likelihood = np.log(predictions[:, target])
        else:
            mixed, seen = shares @ scores[:, 0], slice(row + 1)
            ahead.append(mean + deviation * mixed)
            mean = np.average(y[seen], weights=weights[seen])
            deviation = np.sqrt(np.average((y[seen] - mean) ** 2, weights=weights[seen]))
            standardised = (target - mean) / deviation if row else 0.0
            slopes = scores - standardised
            error += weight / min(weights[seen].sum(), 1000) * ((mixed - standardised) ** 2 - error)
            log_likelihood = -(slopes[:, 0] ** 2) / (2 * max(error, 1e-12))
        shares = 0.999 * softmax(np.log(shares) + weight * log_likelihood) + 0.001 / len(rates)
        g = weight * slopes[:, :, None] * x
        G += g**2
        w -= rates * g / (1 + np.sqrt(G))
    return np.array(ahead)


def announced(learner, X, classes):
    return learner.partial_fit(X[:0], [], classes=range(classes)) if classes else learner


@pytest.mark.parametrize("classes", [None, 2, 4])
@pytest.mark.parametrize("params", [(0.1, 1, 0, 0), (0.5, 0.1, 2, 3)])
def test_ftrl_matches_the_formulas(classes, params):
    X, y, weights = stream(classes)
    learner = announced((op.FTRLClassifier if classes else op.FTRLRegressor)(*params), X, classes)
    ahead, w = naive_ftrl(X, y, weights, classes, *params)
    assert_allclose(learner.progressive(X, y, weights), ahead, rtol=1e-4, atol=1e-4)
    assert_allclose(np.atleast_2d(learner.coef_), w[:, :-1], atol=1e-4)
    assert_allclose(learner.intercept_, w[:, -1], atol=1e-4)


@pytest.mark.parametrize("classes", [None, 2, 4])
@pytest.mark.parametrize("rates", [[0.1], [0.03, 0.1, 0.3, 1], [0.01, 0.02, 0.05, 0.1, 0.2, 0.5]])
def test_adagrad_matches_the_formulas(classes, rates):
    X, y, weights = stream(classes)
    kind = op.AdaGradClassifier if classes else op.AdaGradRegressor
    ahead = announced(kind(rates), X, classes).progressive(X, y, weights)
    assert_allclose(ahead, naive_adagrad(X, y, weights, classes, rates), rtol=1e-4, atol=1e-4)


def test_ftrl_matches_vowpal_wabbit():
    vw = pytest.importorskip("vowpalwabbit")
    X, y, _ = stream(2)
    peer = vw.Workspace(
        "--ftrl --ftrl_alpha 0.3 --ftrl_beta 1 --l1 0.5 --l2 2 --loss_function logistic "
        "--link logistic --quiet"
    )
    expected = []
    for x, label in zip(X, y, strict=True):
        features = " ".join(f"{j}:{value}" for j, value in enumerate(x) if value)
        expected.append(peer.predict(f"| {features}"))
        peer.learn(f"{2 * label - 1} | {features}")
    ahead = op.FTRLClassifier(0.3, 1, 0.5, 2).progressive(X, y)
    assert_allclose(ahead[:, 1], expected, atol=1e-5)


def test_l1_gives_exact_zeros():
    X, y, _ = stream(2, rows=3000)
    assert np.flatnonzero(op.FTRLClassifier(l1=60).fit(X, y).coef_).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", [op.AdaGradClassifier, op.FTRLClassifier])
def test_a_third_class_keeps_the_odds_of_the_first_two(kind):
    X, y, _ = stream(2)
    learner = kind(0.1).partial_fit(X, y)
    two = learner.decision_function(X)
    three = learner.partial_fit(X[:0], [], classes=[7]).decision_function(X)
    assert_allclose(three[:, 1] - three[:, 0], two, atol=1e-5)


def test_many_classes_cost_memory_only_for_features_that_occur():
    X = sparse.random_array((500, 1 << 20), density=1e-5, format="csr", random_state=0)
    learner = op.AdaGradClassifier().partial_fit(X, np.arange(500) % 100)
    assert learner._core.nbytes < 60e6
    assert learner.score(X, np.arange(500) % 100) > 0.5


def test_the_regressor_ignores_the_scale_of_the_target():
    X, y, _ = stream()
    plain = op.AdaGradRegressor().fit(X, y)
    scaled = op.AdaGradRegressor().fit(X, 1e9 * y + 1e12)
    assert_allclose((scaled.predict(X) - 1e12) / 1e9, plain.predict(X), rtol=1e-4)
    assert_allclose(X @ plain.coef_ + plain.intercept_, plain.predict(X), rtol=1e-5)


def test_rates_can_change_between_calls_but_their_number_cannot():
    X, y, _ = stream(2)
    learner = op.AdaGradClassifier(0.1).partial_fit(X, y)
    before = learner.coef_
    assert_allclose(learner.set_params(eta0=1e-9).partial_fit(X, y).coef_, before, atol=1e-6)
    with pytest.raises(ValueError, match="changed parameters"):
        learner.set_params(eta0=[0.1, 0.2]).partial_fit(X, y)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (op.FTRLClassifier(alpha=0), r"alpha must be in the range \[.*\]; got 0"),
        (op.FTRLClassifier(l1="big"), "parameter l1: .*big"),
        (op.FTRLClassifier(l2=np.nan), "l2 must be finite"),
        (op.AdaGradClassifier([]), r"number of rates .* \[1, 16\]"),
    ],
)
def test_bad_parameters_are_named(learner, message):
    with pytest.raises(ValueError, match=message):
        learner.fit([[0.0], [1.0]], [0, 1])


SLOPES = {
    "hinge": lambda p, y: -y * (y * p <= 1),
    "modified_huber": lambda p, y: -2 * y * np.clip(1 - y * p, 0, 2),
    "huber": lambda p, y: np.clip(p - y, -0.7, 0.7),
    "epsilon_insensitive": lambda p, y: np.sign(p - y) * (abs(p - y) > 0.7),
}


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("loss", SLOPES)
def test_adagrad_follows_the_slope_of_any_loss(loss, classes):
    X, y, weights = stream(classes)
    ones = np.hstack([X, np.ones((len(X), 1))])
    signs = 2 * np.eye(classes)[y][:, -1 if classes == 2 else 0 :] - 1
    w, G = np.zeros((2, signs.shape[1], ones.shape[1]))
    for x, sign, weight in zip(ones, signs, weights, strict=True):
        g = np.outer(weight * SLOPES[loss](w @ x, sign), x)
        G += g**2
        w -= 0.2 * g / (1 + np.sqrt(G))
    learner = announced(op.AdaGradClassifier(0.2, loss=loss, epsilon=0.7), X, classes)
    scores = learner.partial_fit(X, y, sample_weight=weights).decision_function(X)
    assert_allclose(scores, np.squeeze(ones @ w.T), atol=1e-4)
    assert hasattr(learner, "predict_proba") == (loss == "modified_huber")


@pytest.mark.parametrize("kind", [op.AdaGradRegressor, op.FTRLRegressor])
def test_a_robust_loss_follows_the_median(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = X[:, 0] + 10 * (rng.random(len(X)) < 0.1)
    assert kind().fit(X, y).intercept_ == pytest.approx(1, abs=0.3)
    robust = kind(loss="epsilon_insensitive", epsilon=0).fit(X, y)
    assert_allclose([*robust.coef_, *robust.intercept_], [1, 0, 0], atol=0.1)
    with pytest.raises(ValueError, match=r"regressor's loss must be one of .*huber.*got .hinge"):
        kind(loss="hinge").fit(X, y)


def test_the_mixture_finds_the_better_rate_under_the_hinge():
    X, y, _ = stream(2, rows=3000)
    learner = op.AdaGradClassifier([1e-6, 0.3, 1e3], loss="hinge").fit(X, y)
    assert learner.mixture_[1] > 0.5
    assert_allclose(
        X @ learner.coef_[0] + learner.intercept_, learner.decision_function(X), atol=1e-4
    )
