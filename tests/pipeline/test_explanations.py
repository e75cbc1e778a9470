"""Weights and contributions by name."""

import numpy as np
import pytest
from records import clicks

import onepass as op

RECORDS, Y = clicks(3000)
THREE = np.where(Y == 1, "yes", np.where([record["mobile"] for record in RECORDS], "no", "later"))


def fitted(learner, y=Y, **settings):
    return op.Pipeline(op.Encoder(**settings), learner).partial_fit(RECORDS, y)


@pytest.mark.parametrize("y", [Y, 1 - Y])
@pytest.mark.parametrize("name", ["AdaGradClassifier", "FTRLClassifier", "SGDClassifier"])
def test_contributions_sum_to_the_score_with_nothing_hidden_in_the_intercept(name, y):
    model = fitted(getattr(op, name)(fit_intercept=False), y, interactions="site:price")
    for record, score in zip(RECORDS[:20], model.decision_function(RECORDS[:20]), strict=True):
        parts = model.contributions(record)
        assert sum(parts.values()) == pytest.approx(score)
        assert abs(parts["(intercept)"]) < 1e-5 * sum(map(abs, parts.values()))


@pytest.mark.parametrize("name", ["AdaGradRegressor", "RLSRegressor"])
def test_a_regressors_contributions(name):
    model = fitted(getattr(op, name)(), 100.0 * Y)
    parts = model.contributions(RECORDS[5])
    assert sum(parts.values()) == pytest.approx(model.predict_one(RECORDS[5]))
    assert parts["(intercept)"] == pytest.approx(np.ravel(model.learner_.intercept_)[0], abs=1e-3)
    assert not any(feature.name.startswith("#") for feature in model.top_features(10))


def test_several_classes():
    model = fitted(op.AdaGradClassifier(), THREE)
    for label, score in zip(model.classes_, model.decision_function(RECORDS[:1])[0], strict=True):
        assert sum(model.contributions(RECORDS[0], label).values()) == pytest.approx(score)
    weights = model.weight("mobile", True)
    assert weights["no"] > 0 > weights["later"]
    top = next(each for each in model.top_features(9) if each.name == "mobile=true")
    assert top.weight == weights[top.label] == max(weights.values(), key=abs)


def test_weights_are_those_of_the_learner():
    model = fitted(op.FTRLClassifier(), numeric="raw", interactions="site:mobile")
    weights = model.learner_.coef_[0]
    (site,), (price,) = (model.encode([x]).indices for x in ({"site": "site 1"}, {"price": 1}))
    assert model.weight("site", "site 1") == weights[site] > 0
    assert model.weight("price") == weights[price] == model.weight("price", 2.0) / 2
    top = model.top_features(1000)
    assert [abs(each.weight) for each in top] == sorted(abs(weights[weights != 0]), reverse=True)
    crossed = {each.name: each.weight for each in top}["mobile=true * site=site 1"]
    assert model.weight({"site": "site 1", "mobile": True}) == crossed
    with pytest.raises(ValueError, match='did you mean "price"'):
        model.weight("prise")


def test_a_rare_value_late_in_the_stream_is_named():
    records = [
        {"code": "RARE" if row > 20_000 and row % 500 == 0 else "x"} for row in range(30_000)
    ]
    y = [record["code"] == "RARE" for record in records]
    model = op.Pipeline(op.Encoder(), op.AdaGradClassifier()).fit(records, y)
    assert max(model.top_features(2), key=lambda feature: feature.weight).name == "code=RARE"


def test_names_are_bounded_and_ids_give_theirs_up_first():
    records = [record | {"id": f"u{row}"} for row, record in enumerate(RECORDS)]
    model = op.Pipeline(op.Encoder(max_names=400), op.FTRLClassifier()).fit(records, Y)
    found = [feature.name for feature in model.top_features(10**6)]
    assert sum(not name.startswith("#") for name in found) <= 400
    assert {f"site=site {site}" for site in range(6)} <= set(found)
    assert not any(each.name.startswith("#") for each in model.top_features(900, records))


def test_a_learner_without_weights_says_so():
    with pytest.raises(ValueError, match="KernelSGDClassifier has no weight per feature"):
        fitted(op.KernelSGDClassifier()).top_features()
