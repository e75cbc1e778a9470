"""Choosing among actions, and learning from their rewards."""

from __future__ import annotations

import json
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .._core import BanditCore
from ..estimator import specs
from ..estimator.base import Learner, _parameter_names
from .pipeline import Encoder, Pipeline
from .policy import Choosing, Policy

__all__ = ["Bandit", "Policy"]


class Bandit(Choosing, BaseEstimator):
    """A contextual bandit: it chooses an action for a context, and learns from the reward.

    Contexts and actions are records, and the actions may differ at every event. The learner sees
    the features of both, and the product of each pair.

    Parameters
    ----------
    learner : a onepass learner or Pipeline, optional
        Predicts the reward: any regressor or, for rewards of 0 and 1, a classifier. By default it
        is `AdaGradRegressor`, and `RLSRegressor` for LinUCB and Thompson sampling, which need
        that. A pipeline's encoder says how columns are read. Only the parameters are used.
    explore : {"squarecb", "epsilon", "linucb", "thompson"}
        SquareCB (Foster and Rakhlin 2020), epsilon-greedy, LinUCB (Li, Chu, Langford and Schapire
        2010), or Thompson sampling (Agrawal and Goyal 2013).
    epsilon : float, optional
        The share of the choices that are made uniformly: by default 0.05 for epsilon-greedy, and
        0 for the others.
    gamma : float
        How greedy SquareCB is.
    alpha : float
        How much LinUCB and Thompson sampling explore, in standard errors.
    max_weight : float
        An event is learned with a weight of one over its probability, up to this.
    random_state : int, RandomState or None
        The seed of the draws.

    Examples
    --------
    >>> import onepass as op
    >>> bandit = op.Bandit(random_state=0)
    >>> actions = [{"topic": "sport"}, {"topic": "music"}]
    >>> for _ in range(200):
    ...     index, probability = bandit.choose({"user": "ann"}, actions)
    ...     bandit.learn_one({"user": "ann"}, actions[index], index == 1, probability)
    >>> int(bandit.probabilities({"user": "ann"}, actions).argmax())
    1
    """

    _core: BanditCore | None = None
    # Whether a parameter was set since the core was made or told.
    _retuned = False

    def __init__(
        self,
        learner: Learner | None = None,
        explore: Literal["squarecb", "epsilon", "linucb", "thompson"] = "squarecb",
        *,
        epsilon: float | None = None,
        gamma: float = 20.0,
        alpha: float = 1.0,
        max_weight: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.learner = learner
        self.explore = explore
        self.epsilon = epsilon
        self.gamma = gamma
        self.alpha = alpha
        self.max_weight = max_weight
        self.random_state = random_state

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self._core is not None and name in _parameter_names(Bandit):
            self._retuned = True

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of the learner as ``learner__name``."""
        try:
            super().set_params(**params)
        finally:
            self._retuned = self._core is not None
        return self

    def _settings(self) -> str:
        """The parameters as the JSON that the core checks and saves."""
        given = {name: getattr(self, name) for name in _parameter_names(Bandit)}
        learner, encoder = given.pop("learner"), Encoder()
        if isinstance(learner, Pipeline):
            learner._blank()  # checks the types of its parts
            learner, encoder = learner.learner, learner.encoder
        if not (learner is None or isinstance(learner, Learner)):
            raise ValueError(f"learner must be a onepass learner or Pipeline; got {learner!r}")
        given["learner"] = learner
        settings = {name: specs._encode(name, value) for name, value in given.items()}
        return json.dumps(settings | {"encoder": json.loads(encoder._settings())})

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return 0  # the core reads the parameter itself
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _learning(self) -> BanditCore:
        """The core, with the current parameters."""
        core = self._core
        if core is None:
            # If two threads make the first call at once, setdefault gives both the same core.
            core = self.__dict__.setdefault("_core", BanditCore(self._settings(), self._seed()))
        elif self._retuned:
            if core.rows_learned:
                core.retune(self._settings())
            else:
                core = self._core = BanditCore(self._settings(), self._seed())
            self._retuned = False
        return core

    _current = _learning

    def learn_one(self, context: Any, action: Any, reward: float, probability: float = 1.0) -> None:
        """Learn the `reward` of an `action` that was taken with this `probability`.

        Higher rewards are better. They may come late, and in any order.
        """
        self._learning().learn_one(context, action, reward, probability)

    def freeze(self) -> Policy:
        """A policy that chooses by what has been learned so far."""
        return Policy(self._learning().freeze())

    def __sklearn_is_fitted__(self) -> bool:
        return self._core is not None and self._core.rows_learned > 0


def wrap(core: BanditCore) -> Bandit | Policy:
    """The public object around `core`."""
    if core.frozen:
        return Policy(core)
    given = json.loads(core.settings)
    encoder = given.pop("encoder")
    if encoder != json.loads(Encoder()._settings()):
        learner = Pipeline(Encoder._from_settings(json.dumps(encoder)), specs.loads(core.spec))
        given["learner"] = learner
    elif given["learner"] is not None:
        given["learner"] = specs.loads(core.spec)
    bandit = Bandit(**given)
    bandit._core = core
    return bandit
