"""Online machine learning with a Rust core."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._core import __version__ as __version__
from ._core import get_threads, set_threads, simd_level
from ._registry import LEARNERS, OTHERS

_MODULES = LEARNERS | OTHERS
__all__ = ["get_threads", "set_threads", "simd_level", *_MODULES]  # noqa: PLE0604

if TYPE_CHECKING:
    from ._load import load as load
    from ._merge import merge as merge
    from ._predict import predict as predict
    from ._replay import compare as compare
    from ._replay import replay as replay
    from ._report import Leaderboard as Leaderboard
    from ._report import Report as Report
    from ._scoring import Frozen as Frozen
    from .adaptive import *  # noqa: F403
    from .drift import *  # noqa: F403
    from .ensemble import *  # noqa: F403
    from .kernel import *  # noqa: F403
    from .kernel_approximation import *  # noqa: F403
    from .least_squares import *  # noqa: F403
    from .minibatch import *  # noqa: F403
    from .naive_bayes import *  # noqa: F403
    from .neural_network import *  # noqa: F403
    from .pipeline import *  # noqa: F403
    from .sag import *  # noqa: F403
    from .sgd import *  # noqa: F403
    from .tree import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'onepass' has no attribute {name!r}")
    module = import_module(f".{_MODULES[name]}", __name__)
    globals()[name] = module if name == _MODULES[name] else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
