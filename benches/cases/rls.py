"""Recursive least squares with forgetting, predicting each row before learning it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import onepass as op

from .. import trivial
from ..harness import Run, Work, case
from ..peers.streams import dicts, event_by_event

FORGETTING = 0.99
SCORED = slice(500, 1000)


def _data(rows: int, width: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    return X, X @ rng.normal(size=width) + rng.normal(size=rows)


def _error(ahead: Any, y: Any) -> float:
    return float(np.sqrt(np.mean((np.asarray(ahead)[SCORED] - y[SCORED]) ** 2)))


def _model() -> Any:
    return op.RLSRegressor(forgetting=FORGETTING, fit_intercept=False)


def _polars_ols(X: Any, y: Any, window: int | None = None) -> Run:
    """Timed on its fitted values; shifting its coefficients to predict ahead would cost more."""
    import polars as pl
    import polars_ols  # noqa: F401

    frame = pl.from_numpy(X).with_columns(y=y).rechunk()
    names, target = frame.columns[:-1], pl.col("y").least_squares  # type: ignore[attr-defined]

    def fit(mode: str) -> Any:
        if window:
            return frame.select(target.rolling_ols(*names, window_size=window, mode=mode))
        half_life = math.log(0.5, FORGETTING)
        settings = {"half_life": half_life, "initial_state_covariance": 1.0}
        return frame.select(target.rls(*names, mode=mode, **settings))

    def quality(_: Any) -> float:
        weights = fit("coefficients").to_series().struct.unnest().to_numpy()
        return _error((X * np.roll(weights, 1, axis=0)).sum(axis=1), y)

    return Run(lambda: fit("predictions"), quality=quality, rows=len(y))


def _river(X: Any, y: Any) -> Run:
    from river.linear_model import BayesianLinearRegression

    events, targets = dicts(X), y.tolist()
    return Run(
        lambda model: event_by_event(model, events, targets),
        lambda: BayesianLinearRegression(smoothing=FORGETTING),
        lambda ahead: _error(ahead, y),
        len(y),
    )


def _padasip(X: Any, y: Any) -> Run:
    from padasip.filters import FilterRLS

    return Run(
        lambda model: model.run(y, X)[0],
        lambda: FilterRLS(X.shape[1], mu=FORGETTING, eps=1.0, w="zeros"),
        lambda ahead: _error(ahead, y),
        len(y),
    )


def _streaming_peers(X: Any, y: Any) -> dict[str, Any]:
    X, y = X[: SCORED.stop], y[: SCORED.stop]
    return {"River": lambda: _river(X, y), "padasip": lambda: _padasip(X, y)}


@case("rls/progressive/{width}", width=37)
def progressive(small: bool, width: int) -> Work:
    X, y = _data((400_000 if small else 1_600_000) // width, width)
    ours = Run(lambda model: model.progressive(X, y), _model, lambda ahead: _error(ahead, y))
    some = slice(max(SCORED.stop, len(y) // 9))
    peers = {"polars-ols": lambda: _polars_ols(X[some], y[some]), **_streaming_peers(X, y)}
    return Work(len(y), ours, peers, trivial.rmse(y[SCORED]))


@case("rls/window/{width}", width=8)
def window(small: bool, width: int) -> Work:
    X, y = _data(30_000, width)
    ours = Run(
        lambda model: model.progressive(X, y),
        lambda: op.RLSRegressor(alpha=0, window=250, fit_intercept=False),
        lambda ahead: _error(ahead, y),
    )
    peers = {"polars-ols": lambda: _polars_ols(X, y, 250)}
    return Work(len(y), ours, peers, trivial.rmse(y[SCORED]))


@case("rls/one_event/{width}", width=37)
def one_event(small: bool, width: int) -> Work:
    X, y = _data(5000, width)
    rows, targets = list(X), y.tolist()
    ours = Run(
        lambda model: event_by_event(model, rows, targets), _model, lambda ahead: _error(ahead, y)
    )
    return Work(len(y), ours, _streaming_peers(X, y), trivial.rmse(y[SCORED]))
