"""A parameter that a model lacks is refused with those that it has, and the models that take it."""

import inspect
import re

import pytest

import onepass as op
from onepass._registry import LEARNERS
from onepass.runs.candidates import named


def refusal(model, **params):
    with pytest.raises(ValueError, match="has no parameter") as caught:
        named(model, params)
    return str(caught.value)


def test_the_default_model_points_to_those_with_a_loss():
    own, others = refusal("auto", loss="poisson").split('. Models that take "loss": ')
    assert own == 'AutoClassifier has no parameter "loss"; it has fm, trees, random_state'
    assert named(others.split(", ")[0], {"loss": "poisson"}).tasks == ["regression"]
    assert {"AdaGrad", "FM", "FTRL", "OnlineGradientBoosting"} < set(others.split(", "))


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_lists_its_parameters(name):
    found = re.fullmatch(rf'{name} has no parameter "zzz"; it has ([\w, ]+)', refusal(name, zzz=1))
    in_python_only = {"n_jobs", "kernel_params"}
    wanted = set(inspect.signature(getattr(op, name)).parameters) - in_python_only
    assert wanted <= set(found[1].split(", "))


def test_a_parameter_of_a_sibling_is_not_listed_as_ones_own():
    own, others = refusal("SGDRegressor", class_weight="balanced").split(". ")
    assert "class_weight" not in own.partition("it has")[2]
    assert "SGDClassifier" in others


def test_a_member_is_named_within_its_ensemble():
    message = refusal("bagging", **{"estimator": "tree", "estimator.depth": 2})
    assert 'estimator: HoeffdingTreeClassifier has no parameter "depth"' in message
