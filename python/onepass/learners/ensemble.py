"""Online bagging and boosting over any onepass learner."""

from __future__ import annotations

from typing import Any

from sklearn.utils import Tags, get_tags

from ..estimator import specs
from ..estimator.base import Classifier, Composite, Fitted, Learner, Predictor, Regressor
from ..inputs import arrays

__all__ = ["OnlineBaggingClassifier", "OnlineBaggingRegressor", "OnlineBoostingClassifier"]


class _Members(Predictor):
    estimator_errors_ = Fitted()
    estimator_weights_ = Fitted()

    @property
    def estimators_(self) -> list[Any]:
        """A copy of each member, as an estimator of its own."""
        return [specs.around(member) for member in self._fitted().members()]


class Bag(_Members):
    """Members that learn side by side."""

    n_replacements_ = Fitted()

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The class or value of each row.

        With `return_std`, also the standard deviation across members: of the value, or of the
        probability of each of `classes_`.
        """
        return self._predict(X, return_std)


class _Ensemble(_Members, Composite):
    estimator: Learner | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, Learner):
            member = get_tags(self.estimator)
            tags.input_tags = member.input_tags
            tags.target_tags.multi_output = member.target_tags.multi_output
        return tags


class OnlineBaggingClassifier(Classifier, Bag, _Ensemble):
    """Online bagging (Oza and Russell 2001): each member learns each row a Poisson number of times.

    `fit` makes one pass. Large batches use threads, with the same result as on one.

    Parameters
    ----------
    estimator : onepass classifier, optional
        The member; by default a `HoeffdingTreeClassifier`. Each copy gets a seed of its own.
    n_estimators : int
        The number of members, up to 10,000.
    random_state : int, RandomState or None
        The seed of the draws.
    poisson_mean : float
        How often a member learns a row, on average. About 6 makes trees adapt sooner.
    voting : {"soft", "hard"}
        Average the members' probabilities, or count their classes. Members without probabilities
        always vote hard.
    replace_on_drift : bool
        Start a member afresh when `ADWIN` finds that its error has risen.
    drift_delta : float
        The detectors' bound on false alarms.

    Attributes
    ----------
    estimators_ : list
        Copies of the members.
    estimator_errors_ : ndarray
        Each member's error on rows that it had not yet learned, since it was made.
    estimator_weights_ : ndarray
        Each member's vote: 1, or 0 until it has learned a row.
    n_replacements_ : ndarray
        How often each member was replaced.
    """

    def __init__(
        self,
        estimator: Learner | None = None,
        n_estimators: int = 10,
        random_state: Any = None,
        *,
        poisson_mean: float = 1.0,
        voting: str = "soft",
        replace_on_drift: bool = False,
        drift_delta: float = 0.002,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state
        self.poisson_mean = poisson_mean
        self.voting = voting
        self.replace_on_drift = replace_on_drift
        self.drift_delta = drift_delta


class OnlineBaggingRegressor(Regressor, Bag, _Ensemble):
    """Online bagging of regressors, which predicts their mean.

    The default member is an `AdaGradRegressor`, and `estimator_errors_` are mean absolute errors.
    The rest is as for `OnlineBaggingClassifier`.
    """

    def __init__(
        self,
        estimator: Learner | None = None,
        n_estimators: int = 10,
        random_state: Any = None,
        *,
        poisson_mean: float = 1.0,
        replace_on_drift: bool = False,
        drift_delta: float = 0.002,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state
        self.poisson_mean = poisson_mean
        self.replace_on_drift = replace_on_drift
        self.drift_delta = drift_delta

    def _targets(self, y: Any) -> Any:
        several = getattr(self.estimator, "_takes_several_targets", False)
        return arrays.targets(y, labels=False, several=several)


class OnlineBoostingClassifier(Classifier, _Ensemble):
    """Online boosting: each member trains hardest on the rows that those before it get wrong.

    Probabilities are a softmax of the classes' shares of the vote, whose sharpness is learned as
    the rows pass. `fit` makes one pass.

    Parameters
    ----------
    estimator, n_estimators, random_state
        As for `OnlineBaggingClassifier`.
    algorithm : {"oza", "bbm", "adaboost_ol"}
        Oza and Russell (2001), with SAMME's weights for more than two classes; or Online BBM or
        AdaBoost.OL (Beygelzimer et al. 2015), which weight rows and draw nothing.
    edge : float
        For "bbm": a member is taken to be right with probability ``(1 + edge) / 2``.

    Attributes
    ----------
    estimators_ : list
        Copies of the members.
    estimator_errors_ : ndarray
        Each member's error on the rows as they were weighted for it.
    estimator_weights_ : ndarray
        Each member's vote.
    """

    def __init__(
        self,
        estimator: Learner | None = None,
        n_estimators: int = 10,
        random_state: Any = None,
        *,
        algorithm: str = "oza",
        edge: float = 0.1,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.random_state = random_state
        self.algorithm = algorithm
        self.edge = edge
