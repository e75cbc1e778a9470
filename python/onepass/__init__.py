"""Online machine learning with a Rust core."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Free-threaded builds turn the GIL on for the extension, which relies on it, unless told not to.
if getattr(sys.flags, "gil", None) == 0:
    raise ImportError("onepass needs the GIL; run Python without PYTHON_GIL=0 and -X gil=0")

from ._core import __version__ as __version__
from ._core import get_threads, set_threads, simd_level
from ._registry import LEARNERS, OTHERS, PICKLED_MODULES, RESULTS

_MODULES = LEARNERS | OTHERS | RESULTS
__all__ = ["get_threads", "set_threads", "simd_level", *LEARNERS, *OTHERS]  # noqa: PLE0604

sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in PICKLED_MODULES})

if TYPE_CHECKING:
    from .estimator.scoring import Frozen as Frozen
    from .inputs.history import *  # noqa: F403
    from .learners.adaptive import *  # noqa: F403
    from .learners.anomaly import *  # noqa: F403
    from .learners.auto import *  # noqa: F403
    from .learners.drift import *  # noqa: F403
    from .learners.ensemble import *  # noqa: F403
    from .learners.factorisation import *  # noqa: F403
    from .learners.forest import *  # noqa: F403
    from .learners.gradient_boosting import *  # noqa: F403
    from .learners.kernel import *  # noqa: F403
    from .learners.kernel_approximation import *  # noqa: F403
    from .learners.least_squares import *  # noqa: F403
    from .learners.minibatch import *  # noqa: F403
    from .learners.naive_bayes import *  # noqa: F403
    from .learners.neural_network import *  # noqa: F403
    from .learners.sag import *  # noqa: F403
    from .learners.sgd import *  # noqa: F403
    from .learners.tree import *  # noqa: F403
    from .models.bandit import *  # noqa: F403
    from .models.live import Live as Live
    from .models.loading import load as load
    from .models.merging import merge as merge
    from .models.pipeline import *  # noqa: F403
    from .models.river import for_river as for_river
    from .models.watcher import Watcher as Watcher
    from .reports.board import Leaderboard as Leaderboard
    from .reports.policies import PolicyReport as PolicyReport
    from .reports.report import Report as Report
    from .runs.evaluating import evaluate as evaluate
    from .runs.predicting import predict as predict
    from .runs.replaying import compare as compare
    from .runs.replaying import replay as replay


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'onepass' has no attribute {name!r}")
    module = import_module(f".{_MODULES[name]}", __name__)
    globals()[name] = module if name == _MODULES[name] else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
