"""Models as River's evaluation, metrics and wrappers expect them. This imports River."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from river import base
from sklearn.base import clone

from .pipeline import Pipeline


class _Adapter(base.Estimator):
    def __init__(self, model: Pipeline) -> None:
        self.model = model

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Any:
        model = (new_params or {}).get("model", self.model)
        return type(self)(deepcopy(model) if include_attributes else clone(model))

    def learn_one(self, x: Any, y: Any = None, w: float = 1.0) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: Any) -> Any:
        return self.model.predict_one(x)


class Classifier(_Adapter, base.Classifier):
    """A onepass classifier."""

    @property
    def _multiclass(self) -> bool:
        return True

    def predict_proba_one(self, x: Any, **kwargs: Any) -> Any:
        # River's metrics pass over an empty answer. A guess of 0 and 1 would add classes to them.
        return self.model.predict_proba_one(x) if self.model.__sklearn_is_fitted__() else {}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        return self.model.predict_one(x) if self.model.__sklearn_is_fitted__() else None


class Regressor(_Adapter, base.Regressor):
    """A onepass regressor."""


class AnomalyDetector(_Adapter, base.AnomalyDetector):
    """A onepass anomaly detector. As in River, its score is high for an outlier."""

    def score_one(self, x: Any) -> float:
        return -float(self.model.score_one(x))
