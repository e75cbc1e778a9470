"""Estimators' parameters as the JSON that the core checks and saves, and back."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Mapping
from typing import Any

import onepass

from .._core import Core
from .._registry import LEARNERS
from ..inputs.lazy_numpy import np


class Packed:
    """A matrix parameter that travels as hexadecimal text, far faster than as lists."""

    def __init__(self, rows: Any) -> None:
        self.fields = {"doubles": rows.astype(">f8").tobytes().hex(), "width": rows.shape[1]}


def dumps(estimator: Any) -> str:
    """The spec of `estimator`."""
    return json.dumps(_encode("estimator", estimator))


def _encode(name: str, value: Any) -> Any:
    if isinstance(value, Packed):
        return value.fields
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{name} must be finite; got {value}")
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.random.RandomState):
        return None  # its draw reaches the core as the seed
    if isinstance(value, list | tuple):
        return [_encode(name, item) for item in value]
    if isinstance(value, Mapping):
        return {"items": _encode(name, list(value.items()))}  # JSON keys could only be strings
    for kind in type(value).__mro__:
        if kind.__name__ in LEARNERS and kind.__module__.startswith("onepass."):
            params = {key: _encode(key, item) for key, item in value._parameters(kind).items()}
            return {"name": kind.__name__, "params": params}
    accepted = f"a onepass learner ({', '.join(LEARNERS)})" if hasattr(value, "fit") else None
    raise ValueError(
        f"{name} must be {accepted or 'a number, string, list or dict'}; "
        f"got {type(value).__module__}.{type(value).__name__}"
    )


def loads(spec: str) -> Any:
    """A new estimator with the parameters in `spec`."""
    return _decode(json.loads(spec))


def around(core: Core) -> Any:
    """The estimator whose state is `core`."""
    estimator = loads(core.spec)
    estimator._core = core
    return estimator


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "doubles" in value:
        values = np.frombuffer(bytes.fromhex(value["doubles"]), ">f8")
        return values.astype(np.float64).reshape(-1, value["width"])
    if "items" in value:
        return dict(_decode(value["items"]))
    kind = getattr(onepass, value["name"])
    signature = inspect.signature(kind).parameters
    params = {key: _decode(item) for key, item in value["params"].items() if key in signature}
    for key, item in params.items():
        if isinstance(item, list) and isinstance(signature[key].default, tuple):
            params[key] = tuple(item)
    return kind(**params)
