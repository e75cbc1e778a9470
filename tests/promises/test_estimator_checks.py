"""Every learner is a scikit-learn estimator, with the same defaults as on the command line."""

import json

import pytest
from numpy.testing import assert_array_equal
from registry import CASES, STREAMING, answers
from sklearn.utils.estimator_checks import parametrize_with_checks

from onepass._core import Core
from onepass.models.loading import wrap

EXPECTED_FAILURES = {repr(case.make()): case.expected_failures for case in CASES}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [case.make() for case in CASES],
    expected_failed_checks=lambda learner: EXPECTED_FAILURES.get(repr(learner), {}),
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("case", [case for case in STREAMING if not case.params], ids=str)
def test_the_core_has_the_defaults_of_the_signature(case):
    X, y = case.data()
    learner = case.make()
    seed = {name: value for name, value in learner.get_params().items() if name == "random_state"}
    from_core = wrap(Core(json.dumps({"name": case.name, "params": seed}), 0))
    assert_array_equal(
        answers(from_core.partial_fit(X, y), X), answers(learner.partial_fit(X, y), X)
    )
