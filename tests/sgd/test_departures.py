"""Where onepass departs from scikit-learn, a step-by-step NumPy version is the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

import onepass as op

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# The value, the slope and the curvature.
LOSSES = {
    "squared_error": (lambda p, y: (p - y) ** 2 / 2, lambda p, y: p - y, 1),
    "squared_hinge": (
        lambda p, y: max(0, 1 - p * y) ** 2,
        lambda p, y: -2 * y * max(0, 1 - p * y),
        2,
    ),
    "log_loss": (lambda p, y: np.logaddexp(0, -p * y), lambda p, y: -y / (1 + np.exp(p * y)), 0),
}


class Naive:
    def __init__(self, width, loss, eta0, alpha, l1_ratio, average=0, stored_only=False):
        vars(self).update(locals())
        self.w, self.paid = np.zeros(width + 1), np.zeros(width)
        self.due, self.history, self.losses, self.objectives = 0.0, [], [], []

    def learn(self, X, y, weights=None):
        value, slope, curvature = LOSSES[self.loss]
        l1, l2, w = self.alpha * self.l1_ratio, self.alpha * (1 - self.l1_ratio), self.w[:-1]
        for row, target in enumerate(y):
            x, weight = np.append(X[row], 1), 1 if weights is None else weights[row]
            if weight == 0:
                continue
            self.losses.append(value(self.w @ x, target))
            self.objectives.append(self.losses[-1] + l2 * (w @ w) / 2 + l1 * np.abs(w).sum())
            stiffness = weight * curvature * (x @ x)
            rate = 1 / stiffness if self.eta0 * stiffness > 2 else self.eta0
            step = -rate * weight * slope(self.w @ x, target)
            w *= max(0, 1 - l2 * self.eta0)
            self.w += step * x
            self.history.append(self.w.copy())
            self.due += l1 * self.eta0
            cut = np.where(
                w > 0,
                np.maximum(0, w - self.due - self.paid),
                np.minimum(0, w + self.due - self.paid),
            )
            change = np.where((w != 0) & ((X[row] != 0) | (not self.stored_only)), cut - w, 0)
            w += change
            self.paid += change
        return self

    def reported(self):
        started = 0 < self.average <= len(self.history)
        return np.mean(self.history[self.average - 1 :], axis=0) if started else self.w


def data(rows=400, width=11, scale=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.5)
    return X * scale, X[:, 0] - 2 * X[:, 1] + 1 + 0.3 * rng.normal(size=rows)


def weights_of(model, column=0):
    return np.append(np.atleast_2d(model.coef_)[column], model.intercept_[column])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("average", [0, 1, 150])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.01, 0.5), (0.02, 1.0), (3.0, 0.0), (30.0, 0.0)])
@pytest.mark.parametrize(
    ("loss", "classes"), [("log_loss", 2), ("squared_hinge", 3), ("log_loss", 10)]
)
def test_a_stream_in_uneven_calls(loss, classes, alpha, l1_ratio, average, container):
    X, signal = data()
    y = np.argsort(np.argsort(signal)) * classes // len(X)
    weights = np.random.default_rng(1).choice([0, 0.5, 3], len(X))
    options = {"loss": loss, "eta0": 0.05, "alpha": alpha, "l1_ratio": l1_ratio}
    model = op.SGDClassifier(
        **options, penalty="elasticnet", learning_rate="constant", average=average or False
    )
    for rows in np.split(np.arange(len(X)), [1, 2, 30, 31, 250]):
        model.partial_fit(container(X[rows]), y[rows], range(classes), weights[rows])
    naive = Naive(11, **options, average=average, stored_only=container is not np.asarray)
    naive.learn(X, np.where(y == classes - 1, 1, -1), weights)
    assert_allclose(weights_of(model, -1), naive.reported(), 1e-10, 1e-11)
    scores = model.decision_function(container(X)).reshape(len(X), -1)[:, -1]
    assert_allclose(scores, np.c_[X, np.ones(len(X))] @ naive.reported(), 1e-9, 1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3])
def test_any_split_of_a_stream_gives_the_same_bits(classes, dtype):
    """The default rate starts at 10, which would magnify any difference in rounding."""
    X, signal = data(3000, 21)
    X, y = X.astype(dtype), np.argsort(np.argsort(signal)) * classes // len(X)
    events = op.SGDClassifier("log_loss")
    for x, label in zip(X, y, strict=True):
        events.learn_one(x, label)
    assert_array_equal(events.coef_, op.SGDClassifier("log_loss").partial_fit(X, y).coef_)


def test_unscaled_columns_do_not_diverge():
    X, y = data(scale=1000.0)
    model = op.SGDRegressor(learning_rate="constant").partial_fit(X, y)
    naive = Naive(11, "squared_error", 0.01, 1e-4, 0.0).learn(X, y)
    assert_allclose(weights_of(model), naive.reported(), 1e-9, 1e-12)
    assert np.std(model.predict(X) - y) < 3 * np.std(y)


def test_the_adaptive_rate_falls_by_windows_of_a_stream():
    X, y = data(9000)
    options = {"eta0": 0.05, "alpha": 1e-4}
    model = op.SGDRegressor(**options, learning_rate="adaptive", n_iter_no_change=2, tol=0.01)
    for rows in np.array_split(np.arange(len(X)), 7):
        model.partial_fit(X[rows], y[rows])
    naive, best, strikes = Naive(11, "squared_error", **options, l1_ratio=0.0), np.inf, 0
    for rows in np.split(np.arange(len(X)), 9):
        loss = np.mean(naive.learn(X[rows], y[rows]).losses[-1000:])
        strikes, best = strikes + 1 if loss > best - 0.01 else 0, min(best, loss)
        if strikes == 2:
            naive.eta0, strikes = naive.eta0 / 5, 0
    assert naive.eta0 < 0.01
    assert_allclose(weights_of(model), naive.reported(), 1e-9)


def printed(capsys, name):
    lines = capsys.readouterr().out.splitlines()
    return [float(line.split(":")[1]) for line in lines if line.startswith(name)]


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5])
def test_the_objective_on_sparse_rows_has_the_true_norms(l1_ratio, capsys):
    X, y = data()
    options = {"eta0": 0.01, "alpha": 0.1, "l1_ratio": l1_ratio}
    fixed = {"penalty": "elasticnet", "learning_rate": "constant", "shuffle": False, "verbose": 1}
    op.SGDRegressor(**options, **fixed, max_iter=3).fit(sparse.csr_array(X), y)
    naive = Naive(11, "squared_error", **options, stored_only=True)
    expected = [np.mean(naive.learn(X, y).objectives[-len(X) :]) for _ in range(3)]
    assert_allclose(printed(capsys, "Objective"), expected, atol=1e-6)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("classifies", [False, True])
def test_early_stopping_scores_the_model_that_it_returns(classifies, average, capsys):
    X, y = data()
    options = {"alpha": 0.1, "average": average, "early_stopping": True, "random_state": 0}
    model = op.SGDClassifier("log_loss", **options) if classifies else op.SGDRegressor(**options)
    y, splitter = (y > 1, StratifiedShuffleSplit) if classifies else (y, ShuffleSplit)
    model.set_params(verbose=1).fit(X, y)
    _, held_out = next(splitter(test_size=0.1, random_state=0).split(X, y))
    last = printed(capsys, "Validation score")[-1]
    assert last == pytest.approx(model.score(X[held_out], y[held_out]), abs=1e-6)


def test_fit_leaves_out_rows_without_weight():
    X, y = data()
    kept = np.arange(len(X)) % 3 > 0
    model = op.SGDRegressor(random_state=0)
    assert_array_equal(model.fit(X, y, sample_weight=kept).coef_, model.fit(X[kept], y[kept]).coef_)


def test_a_warm_start_averages_only_its_own_steps_and_leaves_its_input_alone():
    X, y = data()
    options = {"learning_rate": "constant", "shuffle": False, "max_iter": 1, "average": True}
    start = np.ones(11)
    model = op.SGDRegressor(**options, warm_start=True).fit(X, y, coef_init=start)
    assert (start == 1).all()
    naive = Naive(11, "squared_error", 0.01, 1e-4, 0.0, average=1)
    naive.w[:] = weights_of(model)
    assert_allclose(weights_of(model.fit(X, y)), naive.learn(X, y).reported(), 1e-10)


def test_a_late_class_starts_with_a_handicap_that_its_rows_take_off():
    X, signal = data(1200)
    y = np.digitize(signal, [0, 2])
    early, late = np.flatnonzero(y[:600] != 1), np.arange(600, 1200)[np.argmax(y[600:] == 1) :]
    model = op.SGDClassifier("log_loss", learning_rate="constant")
    model.partial_fit(X[early], y[early]).partial_fit(X[late], y[late])
    for label in (0, 2):
        rows = np.r_[early, late]
        naive = Naive(11, "log_loss", 0.01, 1e-4, 0.0).learn(X[rows], 2 * (y[rows] == label) - 1)
        assert_allclose(weights_of(model, label), naive.reported(), 1e-10)
    naive, quarters = Naive(11, "log_loss", 0.01, 1e-4, 0.0), np.ceil(4 * np.log(len(early) / 2))
    naive.w[-1] = -quarters / 4
    for row in late:
        naive.learn(X[[row]], [2 * (y[row] == 1) - 1])
        if y[row] == 1 and quarters:
            naive.w[-1], quarters = naive.w[-1] + 0.25, quarters - 1
    assert_allclose(weights_of(model, 1), naive.w, 1e-10)
