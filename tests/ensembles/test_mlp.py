import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax
from sklearn import neural_network
from sklearn.datasets import make_moons

import onepass as op

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ACTIVATIONS = {
    "identity": lambda z: z,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda z: z * (z > 0),
}


def problem(outputs, rows=40):
    """`outputs` classes, or for a negative number, that many quantities."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 5))
    if outputs > 0:
        return "MLPClassifier", X, np.arange(rows) % outputs
    return "MLPRegressor", X, np.abs(X[:, :-outputs]).squeeze()


def naive_loss(layers, activation, outputs, x, y, alpha):
    weights, intercepts = layers[: len(layers) // 2], layers[len(layers) // 2 :]
    for W, b in zip(weights[:-1], intercepts[:-1], strict=True):
        x = ACTIVATIONS[activation](x @ W + b)
    z = x @ weights[-1] + intercepts[-1]
    penalty = alpha / 2 * sum((W**2).sum() for W in weights)
    if outputs < 0:
        return ((z - y) ** 2).sum() / 2 + penalty
    return penalty - log_softmax(np.r_[0, z] if outputs == 2 else z)[y]


@pytest.mark.parametrize("outputs", [2, 3, -2])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_step_follows_the_numerical_gradient(activation, outputs):
    name, X, y = problem(outputs)
    settings = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.01, "alpha": 0.1}
    model = getattr(op, name)(
        hidden_layer_sizes=(9, 3), activation=activation, random_state=0, **settings
    )
    model.partial_fit(X, y)
    layers = [layer.copy() for layer in model.coefs_ + model.intercepts_]
    model.learn_one(X[1], y[1])
    for old, new in zip(layers, model.coefs_ + model.intercepts_, strict=True):
        for at in np.ndindex(old.shape):
            value, losses = old[at], []
            for nudge in (1e-6, -1e-6, 0):
                old[at] = value + nudge
                losses.append(naive_loss(layers, activation, outputs, X[1], y[1], 0.1))
            assert (value - new[at]) / 0.01 == pytest.approx(
                (losses[0] - losses[1]) / 2e-6, abs=1e-7
            )


@pytest.mark.parametrize(
    ("outputs", "params"),
    [
        (2, {}),
        (10, {"hidden_layer_sizes": (20, 7), "activation": "tanh"}),
        (3, {"solver": "sgd", "hidden_layer_sizes": ()}),
        (-1, {"solver": "sgd", "nesterovs_momentum": False}),
        (-1, {"loss": "poisson"}),
        (-3, {"activation": "logistic"}),
    ],
)
def test_same_numbers_as_scikit_learn_from_the_same_start(outputs, params):
    name, X, y = problem(outputs)
    classes = {"classes": np.arange(outputs)} if outputs > 0 else {}
    ours = getattr(op, name)(random_state=0, **params)
    ours.partial_fit(X[:1], y[:1], sample_weight=[0], **classes)
    theirs = getattr(neural_network, name)(batch_size=1, shuffle=False, **params)
    theirs.partial_fit(X, y, **classes)
    del theirs._optimizer
    theirs.coefs_ = [layer.copy() for layer in ours.coefs_]
    theirs.intercepts_ = [layer.copy() for layer in ours.intercepts_]
    ours.partial_fit(X, y)
    theirs.partial_fit(X, y)
    for mine, expected in zip(ours.coefs_, theirs.coefs_, strict=True):
        assert_allclose(mine, expected, atol=1e-9)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-3)
    assert ours.out_activation_ == theirs.out_activation_


def test_updates_per_row_repeats_each_row():
    _, X, y = problem(3)
    tenfold = op.MLPClassifier(updates_per_row=10, random_state=0).partial_fit(X, y)
    repeated = op.MLPClassifier(random_state=0).partial_fit(X.repeat(10, axis=0), y.repeat(10))
    assert np.array_equal(tenfold.predict_proba(X), repeated.predict_proba(X))


@pytest.mark.parametrize("labels", [["b", "a"], ["c", "a", "b"]])
def test_weights_are_in_the_order_of_the_classes(labels):
    _, X, y = problem(len(labels))
    model = op.MLPClassifier(hidden_layer_sizes=(), random_state=0).partial_fit(
        X, np.array(labels)[y]
    )
    z = X @ model.coefs_[0] + model.intercepts_[0]
    z = np.c_[np.zeros(len(X)), z] if len(labels) == 2 else z
    assert_allclose(model.predict_log_proba(X), log_softmax(z, axis=1))


def test_fit_stops_by_itself_and_early_stopping_keeps_the_best_pass():
    X, y = make_moons(400, noise=0.1, random_state=0)
    model = op.MLPClassifier(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.98 and 11 < model.n_iter_ == len(model.loss_curve_) < 200
    early = op.MLPClassifier(random_state=0, early_stopping=True).fit(X, y)
    assert early.n_iter_ == np.argmax(early.validation_scores_) + 12
    assert early.t_ == 360 * early.n_iter_


def test_warm_start_goes_on():
    _, X, y = problem(-1)
    settings = {"shuffle": False, "random_state": 0}
    warm = op.MLPRegressor(max_iter=2, warm_start=True, **settings).fit(X, y).fit(X, y)
    assert np.array_equal(
        warm.predict(X), op.MLPRegressor(max_iter=4, **settings).fit(X, y).predict(X)
    )


@pytest.mark.parametrize("params", [{"batch_size": 32}, {"solver": "lbfgs"}])
def test_batch_training_is_refused(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        op.MLPClassifier(**params).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("scale", [10, 1e3, 1e8])
def test_sgd_learns_from_unscaled_rows(scale, momentum):
    X = np.random.default_rng(0).normal(size=(4000, 4)) * scale
    y = X @ [1, 2, -1, 0]
    settings = {"solver": "sgd", "momentum": momentum, "random_state": 0}
    errors = op.MLPRegressor(**settings).progressive(X, y) - y
    assert np.abs(errors).max() < 20 * y.std() and errors[-1000:].std() < 0.1 * y.std()
    classifier = op.MLPClassifier(**settings).partial_fit(X, y > 0)
    assert np.abs(classifier.coefs_[0]).max() < 10
    assert classifier.score(X, y > 0) > 0.9 or scale > 1e3  # past that, outputs start saturated


def test_every_announced_class_starts_from_random_weights():
    _, X, y = problem(5)
    model = op.MLPClassifier(random_state=0).partial_fit(X[:0], y[:0], classes=range(5))
    spreads = model.coefs_[-1].std(axis=0)
    assert spreads == pytest.approx(np.sqrt(2 / 105), rel=0.2)  # Glorot's
