"""The way to River, which is imported only on use."""

from __future__ import annotations

from typing import Any

from .pipeline import for_records


def for_river(model: Any) -> Any:
    """A classifier, regressor or anomaly detector as a River estimator.

    A `Pipeline` learns in place. A bare learner gets the default encoder, and that pipeline is
    the result's `model`.
    """
    from .river_estimators import AnomalyDetector, Classifier, Regressor

    if isinstance(model, type) or not hasattr(model, "_new_core"):
        raise TypeError(f"model must be a onepass learner or Pipeline; got {model!r}")
    pipeline = for_records(model)
    core = pipeline._scoring()
    if core.task != "unsupervised":
        return (Classifier if core.task == "classification" else Regressor)(pipeline)
    if not core.offers("score"):
        raise ValueError("only a classifier, a regressor or an anomaly detector can go to River")
    return AnomalyDetector(pipeline)
