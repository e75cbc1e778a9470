import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn import naive_bayes
from sklearn.base import clone

import onepass as op

ALGORITHMS = ["oza", "bbm", "adaboost_ol"]


def problem(rows=2000, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 4))
    X[:, 2] = X[:, 3] = X[:, 1] + 0.1 * X[:, 2]
    signal = X[:, 0] - X[:, 1]
    y = np.digitize(signal, np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1]))
    y[:classes] = range(classes)
    return X, y


def draws(ensemble, y):
    """How often each member learned each row: with a feature per row, its counts say so."""
    members = ensemble.fit(np.eye(len(y)), y).estimators_
    return np.array([member.feature_count_.sum(axis=0) for member in members])


@pytest.mark.parametrize("mean", [0.3, 1, 6, 200, 5000])
def test_draws_are_poisson_and_independent(mean):
    bagging = op.OnlineBaggingClassifier(op.MultinomialNB(), 50, 0, poisson_mean=mean)
    counts = draws(bagging, np.arange(403) % 2)
    points = np.unique(counts)
    seen = np.searchsorted(np.sort(counts, axis=None), points, side="right") / counts.size
    assert np.abs(seen - stats.poisson.cdf(points, mean)).max() < 0.012
    for a, b in [(counts[1:], counts[:-1]), (counts[:, 1:], counts[:, :-1])]:
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.03


def test_the_stream_of_draws_is_pinned():
    counts = draws(op.OnlineBaggingClassifier(op.MultinomialNB(), 2, 7), np.arange(9) % 2)
    assert counts.tolist() == [[1, 2, 0, 0, 1, 1, 3, 3, 0], [0, 0, 2, 2, 1, 1, 2, 0, 2]]


def test_a_gradient_member_takes_as_many_steps_as_were_drawn():
    X, y = problem(100)
    counts = draws(op.OnlineBaggingClassifier(op.MultinomialNB(), 3, 0), y).astype(int)
    bagging = op.OnlineBaggingRegressor(op.SGDRegressor(), 3, 0).fit(X, y)
    for member, repeats in zip(bagging.estimators_, counts, strict=True):
        alone = op.SGDRegressor().partial_fit(X.repeat(repeats, axis=0), y.repeat(repeats))
        assert_allclose(member.coef_, alone.coef_)


@pytest.mark.parametrize(
    ("member", "voting"),
    [(op.GaussianNB(), "soft"), (op.GaussianNB(), "hard"), (op.Perceptron(), "soft")],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_bagging_gives_the_mean_and_spread_of_its_members(member, voting, classes):
    X, y = problem(300, classes)
    bagging = op.OnlineBaggingClassifier(member, 7, 0, voting=voting).partial_fit(X, -y)
    soft = voting == "soft" and hasattr(member, "predict_proba")
    ballots = [
        m.predict_proba(X) if soft else m.predict(X)[:, None] == m.classes_
        for m in bagging.estimators_
    ]
    assert_allclose(bagging.predict_proba(X), np.mean(ballots, axis=0), atol=1e-12)
    assert_allclose(bagging.predict(X, return_std=True)[1], np.std(ballots, axis=0), atol=1e-12)


def test_the_spread_of_a_regressor_is_near_its_standard_error():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    Y = X + rng.normal(size=(400, 2)) * [1, 3]
    bagging = op.OnlineBaggingRegressor(op.RLSRegressor(), 200, 0).fit(X, Y)
    assert_allclose(bagging.predict([[0.0]], return_std=True)[1], [[0.05, 0.15]], rtol=0.2)


def test_threads_give_the_same_bits(set_threads):
    X, y = problem(5000)
    results = []
    for threads in (1, 3):
        set_threads(threads)
        results.append(op.OnlineBaggingClassifier(random_state=0).progressive(X, y))
    assert np.array_equal(*results)


@pytest.mark.parametrize("classifies", [True, False])
def test_members_are_replaced_after_a_change_and_only_then(classifies):
    X, _ = problem(6000)
    y = X[:, 0] * np.repeat([1000, -1000], 3000)
    if classifies:
        model, y = op.OnlineBaggingClassifier(op.GaussianNB(), 5, 0, replace_on_drift=True), y > 0
    else:
        model = op.OnlineBaggingRegressor(op.RLSRegressor(), 5, 0, replace_on_drift=True)
    assert not model.partial_fit(X[:3000], y[:3000]).n_replacements_.any()
    assert model.partial_fit(X[3000:3500], y[3000:3500]).n_replacements_.all()
    assert model.score(X[3500:], y[3500:]) > 0.9
    assert np.array_equal(clone(model).partial_fit(X[:3500], y[:3500]).predict(X), model.predict(X))


def test_bagging_merges_member_by_member():
    X, y = problem(600, 3)
    parts = [op.OnlineBaggingClassifier(op.GaussianNB(), 4, seed) for seed in (0, 1)]
    parts[0].partial_fit(X[:300], y[:300])
    parts[1].partial_fit(X[:299:-1], y[:299:-1])
    pairs = zip(*(part.estimators_ for part in parts), strict=True)
    for member, pair in zip(op.merge(parts).estimators_, pairs, strict=True):
        assert_allclose(member.theta_, op.merge(list(pair)).theta_)


@pytest.mark.parametrize("classes", [2, 4])
def test_oza_boosting_follows_the_paper(classes):
    # The draws are read from the members' counts, and all else is redone here.
    X, y = problem(150, classes)
    model = op.OnlineBoostingClassifier(op.GaussianNB(), 4, 0)
    model.partial_fit(X[:0], y[:0], classes=range(classes))
    tallies = np.zeros((4, 2))
    for seen, (x, label) in enumerate(zip(X, y, strict=True), 1):
        model.learn_one(x, label)
        weight = 1.0
        for member, tally in zip(model.estimators_, tallies, strict=True):
            wrong = int(member.predict_one(x) != label)
            tally[wrong] += weight
            weight *= seen * (classes - 1 if wrong else 1) / (classes * tally[wrong])
    assert_allclose(model.estimator_errors_, tallies[:, 1] / tallies.sum(axis=1))
    votes = np.log((classes - 1) * (tallies[:, 0] + 0.5) / (tallies[:, 1] + 0.5)).clip(0)
    assert_allclose(model.estimator_weights_, votes)
    drawn = [member.class_count_.sum() for member in model.estimators_]
    expected = tallies.sum(axis=1)
    assert np.all(np.abs(drawn - expected) < 4 * np.sqrt(expected))
    ballots = [m.predict(X)[:, None] == m.classes_ for m in model.estimators_]
    assert np.array_equal(model.predict(X), np.tensordot(votes, ballots, 1).argmax(axis=1))


@pytest.mark.parametrize("algorithm", ["bbm", "adaboost_ol"])
def test_margin_boosting_follows_the_paper(algorithm):
    X, y = problem(200)
    members = [op.SGDClassifier(loss="log_loss", alpha=0.1) for _ in range(5)]
    model = op.OnlineBoostingClassifier(members[0], 5, algorithm=algorithm, edge=0.2).fit(X, y)
    votes, practised = np.zeros(5), np.zeros(5, bool)
    for member in members:
        member.partial_fit(X[:0], y[:0], classes=[0, 1])
    for t, (x, label) in enumerate(zip(X, y, strict=True), 1):
        margin = 0.0
        for i, member in enumerate(members):
            sign = 1 if member.predict_one(x) == label else -1
            if algorithm == "bbm":
                chances = stats.binom.pmf([math.floor((5 - i - margin) / 2), *range(5)], 4 - i, 0.6)
                weight = chances[0] / chances.max()
                margin += sign * practised[i]
            else:
                weight = expit(-margin)
                margin += votes[i] * sign
                votes[i] = np.clip(
                    votes[i] + practised[i] * 4 / t**0.5 * sign * expit(-margin), -2, 2
                )
            member.learn_one(x, label, weight)
            practised[i] |= weight > 0
    for ours, expected in zip(model.estimators_, members, strict=True):
        assert_allclose(ours.coef_, expected.coef_)
    assert_allclose(model.estimator_weights_, 1 if algorithm == "bbm" else votes)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_boosting_beats_its_member(algorithm):
    X, y = problem(5000)
    alone = op.GaussianNB().fit(X, y).score(X, y)
    boosted = op.OnlineBoostingClassifier(op.GaussianNB(), 20, 0, algorithm=algorithm).fit(X, y)
    assert boosted.score(X, y) > alone + 0.03


def test_boosting_goes_on_when_members_are_wrong_more_often_than_right():
    X = np.random.default_rng(0).random((20_000, 1))
    y = (X[:, 0] * 6).astype(int)
    stump = op.HoeffdingTreeClassifier(max_depth=1, leaf_prediction="mc")
    model = op.OnlineBoostingClassifier(stump, 30, 0).fit(X, y)
    assert model.estimator_errors_[:5].min() > 0.5 and model.score(X, y) > 0.5


HARD_STREAMS = {
    "perfect member": lambda X, y: (op.GaussianNB(), X + 100 * y[:, None], y, None),
    "always wrong": lambda X, y: (
        op.GaussianNB(priors=[1, 0]),
        X,
        np.minimum(range(len(y)), 1),
        None,
    ),
    "single class": lambda X, y: (op.HoeffdingTreeClassifier(), X, 0 * y, None),
    "constant features": lambda X, y: (op.GaussianNB(), 0 * X, y, None),
    "huge weights": lambda X, y: (op.SGDClassifier(), X, y, np.resize([1e30, 1e-300, 1], len(y))),
    "huge values": lambda X, y: (op.MLPClassifier(4, solver="sgd"), np.sign(X) * 1e30, y, None),
}


@pytest.mark.parametrize("stream", HARD_STREAMS)
@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "bagging"])
def test_hard_streams_give_finite_probabilities(algorithm, stream):
    member, X, y, weights = HARD_STREAMS[stream](*problem(500))
    if algorithm == "bagging":
        model = op.OnlineBaggingClassifier(member, 20, 0, replace_on_drift=True)
    else:
        model = op.OnlineBoostingClassifier(member, 20, 0, algorithm=algorithm)
    for probabilities in (model.progressive(X, y, weights), model.predict_proba(X)):
        assert probabilities.min() >= 0
        assert_allclose(probabilities.sum(axis=1), 1)
    assert np.isfinite([model.estimator_errors_, model.estimator_weights_]).all()


@pytest.mark.parametrize(
    ("member", "message"),
    [
        (naive_bayes.GaussianNB(), "onepass learner.*HoeffdingTreeClassifier.*got sklearn"),
        (op.RLSRegressor(), "onepass classifier"),
        (op.SAGClassifier(), "all its rows at once"),
        ("nb", "onepass learner"),
        (op.GaussianNB(var_smoothing=-1), "var_smoothing"),
    ],
)
def test_an_unfit_member_is_refused_with_what_is_accepted(member, message):
    with pytest.raises(ValueError, match=message):
        op.OnlineBoostingClassifier(member).fit(*problem(10))


@pytest.mark.parametrize(
    ("scales", "offset"),
    [(1e4, 0), (1e25, 0), ([1, 1e6, 1, 1e3], 0), (1, [0, 0, 0, 1.7e9]), (1e6, 2e6)],
)
def test_the_default_regressors_learn_from_unscaled_rows(scales, offset):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 4))
    y = 1e25 * (X @ [1, 2, -1, 0] + 0.1 * rng.normal(size=4000))
    for model in (op.AdaGradRegressor(), op.OnlineBaggingRegressor(random_state=0)):
        errors = model.progressive(X * scales + offset, y) - y
        assert errors[2000:].std() < 0.2 * y.std()


@pytest.mark.parametrize("width", [5, 20])
def test_the_default_regressors_recover_from_outliers(width):
    rng = np.random.default_rng(0)
    X = rng.lognormal(sigma=3, size=(6000, width))
    y = X @ rng.normal(size=width) + rng.normal(size=6000)
    for model in (op.AdaGradRegressor(), op.OnlineBaggingRegressor(random_state=0)):
        assert model.fit(X[:4000], y[:4000]).score(X[4000:], y[4000:]) > 0.5
