"""Every learner takes keys that its first records lacked."""

import pickle

import numpy as np
import pytest
from registry import CASES
from sklearn.base import is_classifier, is_regressor

import onepass as op

STREAMS = [case for case in CASES if case.takes != "fit"]
SENSORS = 30


def readings(rows, seed=0):
    """The label follows the last sensor. The first ten records have none of them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, SENSORS))
    X[:, :-1] = 0.0
    records = [
        {"x": rng.normal()} | {f"s{at:02}": float(value) for at, value in enumerate(row)}
        for row in X
    ]
    return [{"x": rng.normal()} for _ in range(10)], records, X[:, -1]


def outputs(model, records):
    for method in ("predict_proba", "decision_function", "transform", "predict"):
        if hasattr(model, method):
            return np.asarray(getattr(model, method)(records), float)


@pytest.mark.parametrize("case", STREAMS, ids=str)
def test_late_keys_of_every_kind_are_learned_and_saved(case):
    first, late, signal = readings(60)
    for row, record in enumerate(late):
        record["s29"] = abs(record["s29"])
        record |= {f"c{at}": "ab"[row % 2] for at in range(6)} | {"at": f"2024-05-0{row % 9 + 1}"}
    learner = case.make()
    y = (signal > 0).astype(int) if is_classifier(learner) else signal
    y = y if is_classifier(learner) or is_regressor(learner) else [None] * len(y)
    first = [{"x": abs(record["x"])} for record in first]
    late = [record | {"x": abs(record["x"])} for record in late]
    model = op.Pipeline(op.Encoder(), learner)
    model.partial_fit(first, None if y[0] is None else y[:10])
    for record, target in zip(late, y, strict=True):
        model.learn_one(record, target)
    assert len(model.columns_) == len(late[0])
    assert np.isfinite(outputs(model, late)).all()
    assert (outputs(pickle.loads(pickle.dumps(model)), late) == outputs(model, late)).all()


@pytest.mark.parametrize(
    "learner",
    [
        op.HoeffdingTreeClassifier(),
        op.MixedNB(),
        op.MLPClassifier(random_state=0),
        op.MLPClassifier(hidden_layer_sizes=(), learning_rate_init=0.02, random_state=0),
        op.KernelSGDClassifier(),
        op.OnlineBaggingClassifier(op.HoeffdingTreeClassifier(), random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
@pytest.mark.parametrize("how", ["one", "batch", "replay", "delayed"])
def test_a_late_key_decides_the_class(learner, how):
    first, late, signal = readings(1500)
    y = (signal > 0).astype(int)
    model = op.Pipeline(op.Encoder(), pickle.loads(pickle.dumps(learner)))
    model.partial_fit(first, y[:10])
    if how == "one":
        for record, label in zip(late, y, strict=True):
            model.learn_one(record, label)
    elif how == "batch":
        model.partial_fit(late, y)
    else:
        log = [
            record | {"y": label}
            for record, label in zip(first * 900 + late, [*y[:10]] * 900 + [*y], strict=True)
        ]
        log += log[-1500:] * 5
        model = op.replay(log, model, label="y", delay=50 if how == "delayed" else None).model
    _, fresh, signal = readings(300, seed=1)
    assert np.mean(model.predict(fresh) == (signal > 0)) > 0.85


@pytest.mark.parametrize("window", [None, 70])
def test_least_squares_equals_knowing_every_key_from_the_start(window):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 21))
    X[np.arange(100)[:, None] < 3 * np.arange(21)] = 0.0
    y = X @ rng.normal(size=21)
    records = [{f"k{at:02}": x for at, x in enumerate(row.tolist()) if x} for row in X]
    model = op.Pipeline(op.Encoder(numeric="raw"), op.RLSRegressor(window=window))
    for record, target in zip(records, y, strict=True):
        model.learn_one(record, target)
    whole = op.RLSRegressor(window=window).fit(X, y)
    np.testing.assert_allclose(model.predict(records), whole.predict(X), atol=1e-8)


def test_endless_keys_share_places_or_are_refused():
    many = {f"k{at}": 0.5 for at in range(1500)}
    network = op.Pipeline(op.Encoder(), op.MLPRegressor(random_state=0))
    tree = op.Pipeline(op.Encoder(), op.HoeffdingTreeClassifier())
    network.learn_one({"x": 0.5}, 1)
    tree.learn_one({"x": 0.5}, 1)
    network.learn_one(many, 0)
    assert network.encode([many]).shape[1] < 1400
    with pytest.raises(ValueError, match="comes after 1024 others"):
        tree.learn_one(many, 0)
    assert len(tree.columns_) == 1


def test_a_set_width_does_not_grow():
    model = op.Pipeline(op.Encoder(width=4), op.RLSRegressor())
    model.learn_one({"a": 0.5}, 1.0)
    model.learn_one(dict.fromkeys("bcdefgh", 0.5), 1.0)
    assert model.encode([{"a": 0.5}]).shape == (1, 4)
