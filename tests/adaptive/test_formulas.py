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


def relative(values):
    """Each value that is not 0 over the mean size of up to a hundred such values before it."""
    scaled, sizes = np.zeros(len(values)), []
    for row in np.flatnonzero(values):
        size = abs(values[row])
        scaled[row] = values[row] / np.mean(sizes[:100] or [size])
        sizes.append(size)
    return scaled


def tame_stream(classes=None):
    """A stream without the large ratios between values that AdaGrad would clip."""
    X, y, _ = stream(classes)
    weights = np.random.default_rng(1).choice([2.0, 3.0, 5.0], len(y))
    return np.sign(X) * (1.1 + np.tanh(abs(X))), y, weights


class NaiveAdaGrad:
    """The weights of each rate and score, over features that are scaled and end with a constant."""

    def __init__(self, X, weights, rates, scores):
        self.X = np.column_stack([*map(relative, X.T), np.ones(len(X))])
        means = np.cumsum(weights) / np.arange(1, len(weights) + 1)
        self.weights = weights / means[np.minimum(np.arange(len(weights)), 99)]
        self.rates = np.array(rates)[:, None, None]
        self.slowest = (self.rates == min(rates)) & (len(rates) > 1)
        self.w, self.G = np.zeros((2, len(rates), scores, self.X.shape[1]))

    def step(self, x, slopes, errors=None):
        start = np.where(self.slowest, 0.01, np.sqrt(self.rates / self.rates.max()))
        is_indicator = np.append(x[:-1] == 1, False)
        eta = self.rates * np.where(is_indicator, start, 1)
        g = slopes[:, :, None] * x
        self.G += g**2
        eta = eta + np.minimum(10 * self.rates, 0.3) * np.minimum(abs(self.w), 0.5)
        step = eta * g / (1 + np.sqrt(self.G))
        if errors is not None and errors.all():
            removed = (step @ x / errors)[:, :, None]
            step *= np.minimum(1, np.where(self.slowest, 0.5, 1) / removed)
        self.w -= step


def naive_adagrad(X, y, weights, classes, rates):
    model = NaiveAdaGrad(X, weights, rates, classes if classes and classes > 2 else 1)
    weights, shares, ahead = model.weights, np.full(len(rates), 1 / len(rates)), []
    mean = deviation = error = 0.0
    for row, (x, target, weight) in enumerate(zip(model.X, y, weights, strict=True)):
        scores, spread = model.w @ x, 0.001
        if classes:
            predictions, slopes = link(scores, target, classes)
            ahead.append(shares @ predictions)
            log_likelihood = np.log(predictions[:, target])
            spread *= 3 * (1.0001 - ahead[-1][target])
        else:
            mixed, seen = shares @ scores[:, 0], slice(row + 1)
            ahead.append(mean + deviation * mixed)
            mean = np.average(y[seen], weights=weights[seen])
            deviation = np.sqrt(np.average((y[seen] - mean) ** 2, weights=weights[seen]))
            standardised = (target - mean) / deviation if row else 0.0
            slopes = scores - standardised
            error += weight / min(weights[seen].sum(), 1000) * ((mixed - standardised) ** 2 - error)
            log_likelihood = -(slopes[:, 0] ** 2) / (2 * max(error, 1e-12))
        shares = softmax(np.log(shares) + weight * log_likelihood)
        shares += spread * (1 / len(rates) - shares)
        model.step(x, weight * slopes, None if classes else slopes)
        if classes == 2:
            count = 4 + weights[:row][y[:row] == target].sum()
            model.w[..., -1] += (2 * target - 1) * np.log((count + weight) / count)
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
    X, y, weights = tame_stream(classes)
    kind = op.AdaGradClassifier if classes else op.AdaGradRegressor
    ahead = announced(kind(rates), X, classes).progressive(X, y, weights)
    assert_allclose(ahead, naive_adagrad(X, y, weights, classes, rates), rtol=1e-3, atol=1e-3)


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
    rng = np.random.default_rng(0)
    X = sparse.random_array((500, 1 << 20), density=1e-5, format="csr", random_state=rng)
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
    X, y, weights = tame_stream(classes)
    signs = 2 * np.eye(classes)[y][:, -1 if classes == 2 else 0 :] - 1
    naive, ahead = NaiveAdaGrad(X, weights, [0.2], signs.shape[1]), []
    for x, sign, weight in zip(naive.X, signs, naive.weights, strict=True):
        ahead.append(naive.w[0] @ x)
        naive.step(x, weight * SLOPES[loss](naive.w @ x, sign))
    learner = announced(op.AdaGradClassifier(0.2, loss=loss, epsilon=0.7), X, classes)
    learner.partial_fit(X[:-1], y[:-1], sample_weight=weights[:-1])
    assert_allclose(learner.decision_function(X[-1:]).ravel(), ahead[-1], atol=1e-4)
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


def test_the_mix_finds_the_better_rate_under_the_hinge():
    X, y, _ = stream(2, rows=3000)
    learner = op.AdaGradClassifier([1e-6, 0.3, 1e3], loss="hinge").fit(X, y)
    assert learner.mixture_[1] > 0.5
    assert_allclose(
        X @ learner.coef_[0] + learner.intercept_, learner.decision_function(X), atol=1e-4
    )
