"""A class that first appears late starts out unlikely, disturbs no other, and can be learned."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from registry import STREAMING, Case
from sklearn.base import is_classifier

import onepass as op

LOGISTIC = {"loss": "log_loss", "learning_rate": "constant"}
CLASSIFIERS = [case for case in STREAMING if is_classifier(case.make())] + [
    Case("SGDClassifier", LOGISTIC | {"fit_intercept": False}),
    Case("FTRLClassifier", {"fit_intercept": False}),
    Case("OnlineBaggingClassifier", {"estimator": op.AdaGradClassifier()}),
    Case("OnlineBoostingClassifier", {"estimator": op.SGDClassifier(**LOGISTIC)}),
    Case("OnlineBoostingClassifier", {"estimator": op.GaussianNB(), "algorithm": "bbm"}),
]
LATE = 9


def trained(case, classes):
    """A model of a rare event if there are two classes, and fresh rows."""
    X, y = case.data(rows=5000, classes=20 if classes == 2 else classes)
    y = (y == 19).astype(int) if classes == 2 else y
    return case.make().partial_fit(X[500:], y[500:]), X[:500], y[:500]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("case", CLASSIFIERS, ids=str)
def test_a_late_class_starts_unlikely(case, classes):
    model, X, _ = trained(case, classes)
    has_chances = hasattr(model, "predict_proba")
    earlier, chances = model.predict(X), has_chances and model.predict_proba(X)
    model.partial_fit(X[:0], [], classes=[LATE])
    assert_array_equal(model.predict(X), earlier)
    if has_chances:
        old = model.predict_proba(X)[:, :-1]
        assert_allclose(old / old.sum(axis=1, keepdims=True), chances, atol=0.01)
    model.learn_one(X[0], LATE)
    assert np.mean(model.predict(X[1:]) == LATE) < 0.02
    assert not has_chances or model.predict_proba(X[1:])[:, -1].mean() < 0.02


@pytest.mark.parametrize("case", CLASSIFIERS, ids=str)
def test_a_late_class_that_takes_over_is_learned(case):
    model = trained(case, 2)[0]
    rows = np.tile([0, 0, 3, 0, 3, 0], (3000, 1))
    assert model.partial_fit(rows, [LATE] * len(rows)).predict(rows[:1]) == LATE


def test_without_an_intercept_the_handicap_wears_off_exactly():
    model, X, _ = trained(Case("SGDClassifier", {"fit_intercept": False}), 2)
    assert model.partial_fit(X[:1], [LATE]).intercept_[2] < -5
    assert_array_equal(model.partial_fit(X, [LATE] * len(X)).intercept_, 0)


@pytest.mark.parametrize("name", ["SGDClassifier", "AdaGradClassifier"])
def test_merging_keeps_no_handicap_of_a_class_that_one_model_knows(name):
    case = Case(name, {"fit_intercept": False})
    X, y = case.data(rows=3000)
    without = case.make().partial_fit(X[y < 2], y[y < 2])
    whole = case.make().partial_fit(X, y)
    for models in ([without, whole], [whole, without]):
        assert_allclose(op.merge(models).intercept_, 0, atol=1e-12)
