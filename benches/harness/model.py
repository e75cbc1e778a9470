"""Cases, and the contenders in them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any


class Missing(Exception):
    """A peer, a program or a data set is not on this machine."""


class UselessModel(Exception):
    """onepass's model is no better than the trivial predictor, so its speed means nothing."""


@dataclass(frozen=True)
class Quality:
    """A measure, and what the trivial predictor gets. `benches/trivial.py` has the usual ones."""

    name: str
    trivial: float
    _: KW_ONLY
    higher_is_better: bool

    def require_useful(self, value: float) -> None:
        """NaN fails too."""
        if not (value > self.trivial if self.higher_is_better else value < self.trivial):
            raise UselessModel(
                f"onepass's {self.name} of {value:.4g} is no better than "
                f"the trivial predictor's {self.trivial:.4g}"
            )


@dataclass(frozen=True)
class NoQuality:
    """Stands for the quality of work that predicts nothing, such as saving a file."""

    because: str


@dataclass
class Timed:
    """The result of a run that measured its own time, such as another process."""

    seconds: float
    result: Any = None
    peak_mb: float | None = None


@dataclass
class Run:
    """One contender. Only `run` is timed; it receives a fresh `setup()`, if there is one."""

    run: Callable[..., Any]
    setup: Callable[[], Any] | None = None
    # From what `run` returned (or its `Timed.result`) to the work's quality measure.
    quality: Callable[[Any], float] | None = None
    # Set for a slow peer that gets only the first rows of the work.
    rows: int | None = None


@dataclass
class Work:
    """The same job for onepass and for its peers. A peer's imports go inside its function."""

    rows: int
    ours: Run
    peers: dict[str, Callable[[], Run]]
    # The race fails unless `ours.quality` beats the trivial predictor.
    quality: Quality | NoQuality
    # The inputs, for peers that are added with `peer`.
    data: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.quality, NoQuality if self.ours.quality is None else Quality):
            raise TypeError("a race needs a Quality and `ours.quality`, or NoQuality and neither")


@dataclass
class Figure:
    """A measurement that is not a race, such as peak memory, with its bound if it has one."""

    name: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None


@dataclass
class Case:
    """A named piece of work, or a list of figures."""

    name: str
    build: Callable[[bool], Work | list[Figure]]
    target: float
    threads: int
    quick: bool
    simd: str | None
    share: float


CASES: dict[str, Case] = {}
ADDED_PEERS: list[tuple[str, str, Callable[[Work], Run]]] = []

INTERFACES = ("batch", "one_event", "replay", "command")
# The name of the case for each learner and interface.
GRID: dict[tuple[str, str], str] = {}


def case(
    name: str,
    *,
    target: float = 2.0,
    threads: int = 1,
    quick: bool = False,
    simd: str | None = None,
    share: float | None = None,
    **params: Any,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register `function(small, **params)` as a case; `name` is formatted with `params`.

    `target` is the least ratio to the fastest peer. `quick` puts the case in the quick mode, where
    `small` is true and asks for less data. `simd` sets `ONEPASS_SIMD`. `share` scales the budget
    of time; by default a quick case gets all of it, and any other a fifth.
    """
    part = share or (1.0 if quick else 0.2)

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        full = name.format(**params)
        if full in CASES:
            raise ValueError(f"there are two cases called {full}")
        CASES[full] = Case(full, partial(function, **params), target, threads, quick, simd, part)
        return function

    return register


def peer(name: str, cases: str) -> Callable[[Callable[[Work], Run]], Callable[[Work], Run]]:
    """Enter `function(work)` as the peer `name` in every case that the glob `cases` matches."""

    def register(function: Callable[[Work], Run]) -> Callable[[Work], Run]:
        ADDED_PEERS.append((name, cases, function))
        return function

    return register
