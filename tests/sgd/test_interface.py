"""What users of scikit-learn's SGD do with an estimator besides fitting it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import onepass as op

NAMES = ["SGDClassifier", "SGDRegressor", "SGDOneClassSVM", "Perceptron"]


def data(classes=3, rows=300, width=9, seed=0):
    """Labels first appear in descending order, so slots and columns differ."""
    X = np.random.default_rng(seed).normal(size=(rows, width))
    y = np.argsort(np.argsort(X[:, 0] + X[:, 1])) * classes // rows
    y[:classes] = np.arange(classes)[::-1]
    return X, y


@pytest.mark.parametrize("name", NAMES)
def test_the_parameters_are_scikit_learns(name):
    expected = getattr(linear_model, name)().get_params() | {"intercept_decay": 1.0}
    assert getattr(op, name)().get_params() == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("SGDClassifier", {"loss": "hing"}, "loss.*hing.*hinge"),
        ("SGDClassifier", {"alpha": -1}, "alpha must be in the range"),
        ("SGDClassifier", {"alpha": 0}, "alpha must be > 0"),
        ("SGDClassifier", {"penalty": "elasticnet", "l1_ratio": None}, "l1_ratio must be set"),
        ("SGDClassifier", {"learning_rate": "pa1", "loss": "log_loss"}, "only works with loss"),
        ("SGDClassifier", {"class_weight": {0: -1}}, "class_weight must be in the range"),
        ("SGDClassifier", {"class_weight": {"0": 2}}, "class_weight names the string 0"),
        ("SGDClassifier", {"class_weight": "even"}, "class_weight.*balanced"),
        ("SGDRegressor", {"loss": "hinge"}, "a regressor's loss must be"),
        ("SGDRegressor", {"average": -1}, "average"),
        ("SGDOneClassSVM", {"nu": 0}, r"nu must be in the range \(0, 1\]"),
        ("Perceptron", {"max_iter": 0}, "max_iter"),
    ],
)
def test_bad_parameters(name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(op, name)(**options).fit(*data())


@pytest.mark.parametrize(
    "options", [{"early_stopping": True}, {"class_weight": "balanced"}], ids=str
)
def test_options_for_fit_are_refused_in_a_stream(options):
    X, y = data()
    model = op.SGDClassifier(**options)
    for call in (lambda: model.partial_fit(X, y), lambda: model.learn_one(X[0], 0)):
        with pytest.raises(ValueError, match="partial_fit"):
            call()
    assert model.fit(X, y).partial_fit(X, y).n_iter_ == 1


def test_a_stream_refuses_class_weights_that_cannot_apply():
    X, y = data()
    quoted, stray = (op.SGDClassifier(class_weight={key: 5}) for key in ("1", 7))
    for call in (lambda: quoted.partial_fit(X, y), lambda: quoted.learn_one(X[0], y[0])):
        with pytest.raises(ValueError, match="names the string 1"):
            call()
    with pytest.raises(ValueError, match="names the number 7"):
        stray.partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="names the number 7"):
        op.Pipeline(op.Encoder(), stray).fit(pd.DataFrame(X).add_prefix("x"), y)
    assert stray.partial_fit(X, y).t_ == len(y) + 1


@pytest.mark.parametrize(
    "wrap",
    [
        op.OnlineBaggingClassifier,
        op.OnlineBoostingClassifier,
        lambda member: op.KernelApproximation(op.RandomFourierFeatures(), member),
    ],
)
def test_a_wrapper_refuses_class_weights_that_cannot_apply(wrap):
    with pytest.raises(ValueError, match="names the string 1"):
        wrap(op.SGDClassifier(class_weight={"1": 5})).partial_fit(*data())


def test_an_event_refused_for_its_class_weights_leaves_the_encoder_alone():
    model = op.Pipeline(op.Encoder(bits=8), op.SGDClassifier(class_weight={1: 5, "0": 2}))
    model.learn_one({"x": 1.0}, 1)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="names the string 0"):
        model.learn_one({"x": 50.0}, 0)
    assert pickle.dumps(model) == before


def test_a_changed_loss_gives_its_probabilities_at_once():
    X, y = data(2)
    model = op.SGDClassifier().partial_fit(X, y).set_params(loss="log_loss")
    assert_allclose(
        model.predict_proba(X)[:, 1], special.expit(model.decision_function(X)), atol=1e-15
    )


@pytest.mark.parametrize("width", [1, 3, 4, 37])
@pytest.mark.parametrize("kind", [op.SGDClassifier, op.SAGClassifier])
def test_frames_are_scored_as_they_lie(kind, width, set_threads):
    X, y = data(2, rows=300_000 // width + 2100, width=max(width, 2))
    X = (3 * X[:, :width]).round()
    options = {"loss": "log_loss", "average": True} if kind is op.SGDClassifier else {}
    model = kind(alpha=0.1, random_state=0, **options).fit(X[:200], y[:200])
    expected = special.expit(np.outer(X @ model.coef_[0] + model.intercept_, [-1, 1]))
    mixed = pd.DataFrame(X).astype({0: np.int16})
    for threads, rows in enumerate([np.asfortranarray(X, np.float32), mixed, pl.DataFrame(X)], 1):
        set_threads(threads)
        assert_allclose(model.predict_proba(rows), expected, rtol=1e-10)
        assert_array_equal(model.predict(rows), expected.argmax(axis=1))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("classes", [9, 17, 33, 41])
def test_any_number_of_classes_is_scored(classes, average, container):
    X, y = data(classes, rows=303, width=11)
    model = op.SGDClassifier(average=average).partial_fit(container(X), y)
    assert_allclose(
        model.decision_function(container(X)), X @ model.coef_.T + model.intercept_, atol=1e-9
    )


def test_running_out_of_epochs_warns():
    with pytest.warns(ConvergenceWarning):
        op.SGDClassifier(max_iter=2).fit(*data())


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("classes", [2, 3, 11])
def test_assigned_coefficients_are_used(classes, average):
    X, y = data(classes)
    model = op.SGDClassifier(average=average).partial_fit(X, y)
    rng = np.random.default_rng(1)
    coef, intercept = rng.normal(size=model.coef_.shape), rng.normal(size=model.intercept_.shape)
    model.coef_, model.intercept_ = coef, intercept
    assert_allclose(model.coef_, coef)
    assert_allclose(model.decision_function(X), (X @ coef.T + intercept).squeeze())
    for bad in (coef[:, 1:], np.full_like(coef, np.nan)):
        with pytest.raises(ValueError, match="coef_"):
            model.coef_ = bad
    assert_allclose(model.coef_, coef)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_model_can_be_built_from_its_attributes(classes, order):
    X, y = data(classes)
    source = linear_model.SGDClassifier("log_loss").fit(X, np.array(["a", "b", "c"])[y])
    model = op.SGDClassifier("log_loss")
    for name in ["classes_", "coef_", "intercept_", "t_"][::order]:
        setattr(model, name, getattr(source, name))
    assert_array_equal(model.predict(X), source.predict(X))
    assert_allclose(model.predict_proba(X), source.predict_proba(X), atol=1e-12)
    assert model.t_ == source.t_


def test_sparsify_and_densify():
    X, y = data()
    model = op.SGDClassifier(penalty="l1", alpha=0.05, random_state=0).fit(X, y)
    coef, predicted = model.coef_, model.predict(X)
    model = pickle.loads(pickle.dumps(model.sparsify()))
    assert model.coef_.nnz == np.count_nonzero(coef) < coef.size / 2
    assert_array_equal(model.predict(X), predicted)
    assert_array_equal(model.densify().coef_, coef)


def test_a_penalty_and_averaging_can_be_switched_on_and_off_in_a_stream():
    X, y = data()
    model = op.SGDRegressor().partial_fit(X, y)
    assert np.count_nonzero(model.coef_) == 9
    model.set_params(penalty="l1", alpha=0.3).partial_fit(X, y)
    assert np.count_nonzero(model.coef_) <= 3
    model.set_params(penalty=None)
    plain, steps = pickle.loads(pickle.dumps(model)), []
    for x, target in zip(X, y, strict=True):
        plain.learn_one(x, target)
        steps.append(plain.coef_)
    assert_allclose(model.set_params(average=True).partial_fit(X, y).coef_, np.mean(steps, axis=0))
    assert_allclose(model.set_params(average=False).partial_fit(X[:0], y[:0]).coef_, steps[-1])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_first_rows_decide_the_precision(container):
    X, y = data()
    single, double = container(X.astype(np.float32)), container(X.astype(np.float32).astype(float))
    for first, other in [(single, double), (double, single)]:
        mixed = op.SGDClassifier().partial_fit(first, y).partial_fit(other, y)
        assert mixed.coef_.dtype == first.dtype
        assert_array_equal(
            mixed.coef_, op.SGDClassifier().partial_fit(first, y).partial_fit(first, y).coef_
        )
        assert_array_equal(mixed.decision_function(other), mixed.decision_function(first))


def test_shuffled_fit_reads_large_inputs_of_any_layout(set_threads):
    X, y = data(rows=50_000, width=43)
    X = (X * 3).round()
    model = op.SGDClassifier(random_state=0, max_iter=2, tol=None)
    set_threads(1)
    expected = model.fit(X, y).coef_
    set_threads(3)
    mixed = pd.DataFrame(X).astype({3: np.int8, 20: np.float32})
    for rows in (np.asfortranarray(X), X.astype(np.int32), mixed, pl.DataFrame(X)):
        assert_array_equal(model.fit(rows, y).coef_, expected)
        assert_allclose(model.decision_function(rows), X @ expected.T + model.intercept_, atol=1e-8)
    assert_array_equal(model.fit(mixed, y > 0).coef_, model.fit(X, y > 0).coef_)
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array(X)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    assert_array_equal(model.fit(wide, y).coef_, model.fit(narrow, y).coef_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_fused_check_finds_a_bad_value_anywhere(classes, container, dtype):
    X, y = data(classes, rows=41, width=19)
    X = X.astype(dtype)
    model = op.SGDClassifier().partial_fit(container(X), y)
    before = pickle.dumps(model)
    for row, column in [(0, 0), (1, 0), (7, 15), (22, 16), (39, 18), (40, 0), (40, 18)]:
        for value in (np.nan, np.inf, -2e30):
            bad = X.copy()
            bad[row, column] = value
            for call in (model.predict, lambda X: model.partial_fit(X, y)):
                with pytest.raises(ValueError, match=f"row {row}, column {column};"):
                    call(container(bad))
    assert pickle.dumps(model) == before
    X[20, 3] = 9.99e29
    assert model.partial_fit(container(X), y).t_ == 83


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(3))
def test_the_state_stays_finite_under_extreme_options_and_rows(seed, dtype):
    rng = np.random.default_rng(seed)
    scales = [0.0, 1e-30, 1.0, 1e15, 1e30]
    X = (rng.uniform(-1, 1, (200, 5)) * rng.choice(scales, (200, 5))).astype(dtype)
    losses = ["hinge", "log_loss", "modified_huber", "squared_hinge", "squared_error", "huber"]
    for loss in losses * 6:
        model = op.SGDClassifier(
            loss,
            penalty=rng.choice([None, "l2", "elasticnet"]),
            learning_rate=rng.choice(["constant", "optimal", *["pa1", "pa2"] * (loss == "hinge")]),
            alpha=rng.choice(scales[1:]),
            eta0=rng.choice(scales[1:]),
            average=bool(rng.integers(2)),
        )
        rows = X if rng.integers(2) else sparse.csr_array(X)
        ahead = model.progressive(
            rows, np.arange(200) % rng.choice([2, 3]), rng.choice(scales[1:], 200)
        )
        for values in (model.coef_, model.intercept_, model.decision_function(rows), ahead[3:]):
            assert np.isfinite(values).all(), model


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("classes", [2, 3])
def test_merging_averages_by_rows(classes, average):
    (X, y), (more, labels) = data(classes), data(classes, rows=100, seed=1)
    first = op.SGDClassifier(average=average).partial_fit(X, y, classes=range(classes))
    second = op.SGDClassifier(average=average).partial_fit(more.astype(np.float32), labels)
    merged = op.merge([first, second])
    assert_allclose(merged.coef_, 0.75 * first.coef_ + 0.25 * second.coef_, 1e-5, 1e-5)
    assert_allclose(merged.intercept_, 0.75 * first.intercept_ + 0.25 * second.intercept_)
    assert merged.t_ == 401


def test_too_many_classes_for_the_width_are_refused():
    X = sparse.eye_array(300, 1 << 24, format="csr")
    with pytest.raises(ValueError, match=r"300 classes needs 38\.0 GiB"):
        op.SGDClassifier().partial_fit(X, np.arange(300))


def test_in_a_grid_search_over_a_pipeline():
    X, y = data(2)
    steps = make_pipeline(StandardScaler(), op.SGDClassifier("log_loss", random_state=0))
    search = GridSearchCV(steps, {"sgdclassifier__alpha": [1e-2, 10.0]}, scoring="neg_log_loss")
    assert search.fit(X, y).best_params_ == {"sgdclassifier__alpha": 1e-2}


def test_the_names_of_one_event_are_checked():
    frame = pd.DataFrame({"a": [1.0, -1.0], "b": [0.5, 2.0]})
    model = op.SGDRegressor(tol=None, max_iter=5).fit(frame, [1, 2])
    assert model.predict_one(frame.iloc[0]) == pytest.approx(model.predict(frame)[0])
    for swapped in (frame.iloc[0][["b", "a"]], frame[["b", "a"]][:1]):
        with pytest.raises(ValueError, match="same order"):
            model.predict_one(swapped)
        with pytest.raises(ValueError, match="same order"):
            model.learn_one(swapped, 1.0)


def test_every_form_of_an_anomaly_detector_scores_one_event():
    X = np.random.default_rng(0).normal(size=(50, 2))
    mapped = op.KernelApproximation(op.Nystroem(n_components=9), op.SGDOneClassSVM())
    piped = op.Pipeline(op.Encoder(bits=8), op.SGDOneClassSVM())
    records = [{"a": a, "b": b} for a, b in X.tolist()]
    for model, rows in [(op.SGDOneClassSVM(), X), (mapped, X), (piped, records)]:
        expected = pytest.approx(model.partial_fit(rows).decision_function(rows)[0], abs=1e-6)
        assert model.score_one(rows[0]) == expected
        assert model.freeze().score_one(rows[0]) == expected


def test_learn_one_follows_a_state_that_is_restored_in_place():
    model, backup = op.SGDRegressor(), op.SGDRegressor()
    model.learn_one([1.0], 5.0)
    backup.learn_one([1.0], -5.0)
    model.__setstate__(pickle.loads(pickle.dumps(backup.__getstate__())))
    for learner in (model, backup):
        learner.learn_one([2.0], 1.0)
    assert_array_equal(model.coef_, backup.coef_)
