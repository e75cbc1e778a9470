"""Serving events, and learning from the feedback that follows them."""

from __future__ import annotations

import json
import logging
import os
import threading
import time
import warnings
import weakref
from collections.abc import Iterable
from datetime import datetime, timedelta
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

from .._core import BanditCore, Catalogue, Core, LiveCore
from ..estimator.scoring import Frozen
from ..inputs import spans
from ..inputs.model_files import file_kind, resumable_in
from .loading import wrap
from .policy import Choosing, Policy

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Path = str | os.PathLike[str]
Time = float | datetime | None

# How often windows that have ended by the system's clock are closed.
_TICK_SECONDS = 0.05
# As seconds since 1970 this is in the year 5138; as milliseconds, in 1973.
_LATEST_SECONDS = 1e11
_ticking: weakref.WeakSet[Live] = weakref.WeakSet()


class Live:
    """A model in a running service: it remembers what it served, and learns when the label comes.

    Any thread may call any method, and scoring never waits for learning.

    Parameters
    ----------
    model : Pipeline, learner, Bandit or path
        A classifier, a regressor or a bandit. It is copied, and what it has become is in `model`.
    window : str, timedelta or int
        How long an event waits for its label: a span such as ``"1h"``, or a number of later events.
    default_label
        The label of an event that gets none within its window. Without it, that is not learned.
    hold_labels : bool
        Whether feedback is learned when its window ends, or at once. By default, with a
        `default_label`, it waits until all earlier events have their labels: feedback that ran a
        window ahead of that label would be overrated.
    item_key : str
        The column of a ranking's candidates by which `feedback` names one; by default its index.
    classes : list
        A classifier's classes, where the model has not met them. More than two must be listed.
    positive
        The positive one of two classes; by default the model's, or else the event.
    sample : list of dicts or data frame
        Typical records, without labels, by which a new model types its columns. By default it
        has only its first request.
    max_events : int
        The most events that are remembered. If more would wait, some are not learned.
    log : path
        For a bandit, a file to which each decision is appended with its reward, for `replay`.

    Examples
    --------
    >>> import onepass as op
    >>> live = op.Live(op.AutoClassifier(), window="1h", default_label=0)
    >>> live.predict("request-1", {"site": "a", "price": 3.2})
    0.5
    >>> live.feedback("request-1", 1)
    True
    """

    def __init__(
        self,
        model: Any,
        window: float | str | timedelta = "1h",
        default_label: Any = None,
        *,
        hold_labels: bool | None = None,
        item_key: str | None = None,
        classes: Iterable[Any] = (),
        positive: Any = None,
        sample: Any = None,
        max_events: int = 1_000_000,
        log: Path | None = None,
    ) -> None:
        length, in_seconds = spans.amount("window", window)
        if not hasattr(max_events, "__index__") or not 0 < max_events < 2**63:
            raise ValueError(f"max_events must be a whole number from 1 up; got {max_events!r}")
        if isinstance(classes, str):
            raise ValueError(f"classes must be a list of labels; got {classes!r}")
        if not isinstance(item_key, str | None):
            raise ValueError(f"item_key must be the name of a column; got {item_key!r}")
        settings = {
            "window": {"seconds" if in_seconds else "rows": length},
            "hold_labels": None if hold_labels is None else bool(hold_labels),
            "item_key": item_key,
            "max_events": int(max_events),
        }
        core, classes, options = _core_of(model), list(classes), json.dumps(settings)
        if isinstance(core, Core):
            self._begin(LiveCore(core, options, default_label, classes, positive, sample), log)
        elif classes or positive is not None or sample is not None or item_key is not None:
            raise ValueError("classes, positive, sample and item_key are not for a bandit")
        else:
            self._begin(LiveCore.of_bandit(core, options, default_label), log)

    @classmethod
    def load(cls, path: Path, log: Path | None = None) -> Self:
        """Go on from a file that `save` wrote. That holds no path, so name a bandit's log again."""
        is_bandit, is_live = file_kind(path)
        if not is_live:
            raise ValueError(f"{path} was not saved by a Live; to serve a model, use Live(path)")
        return cls._around(LiveCore.load(path, is_bandit), log)

    @classmethod
    def _around(cls, core: LiveCore, log: Path | None) -> Self:
        live = cls.__new__(cls)
        live._begin(core, log)
        return live

    def _begin(self, core: LiveCore, log: Path | None) -> None:
        self._core = core
        self._log = None if log is None else os.path.abspath(log)
        if core.set_log(self._log) and log is None:
            warnings.warn("this Live wrote a log; to go on, use Live.load(path, log)", stacklevel=4)
        settings = json.loads(core.settings())
        self._item_key: str | None = settings["item_key"]
        if "seconds" in settings["window"] or log is not None:
            _ticking.add(self)
            _start_ticking(self)

    def predict(self, event_id: Any, record: Any, *, now: Time = None) -> Any:
        """Score a record, and remember it under `event_id` until its window ends.

        Returns a regressor's value; the probability of the positive one of two classes; or a dict
        of those of more. A loss without probabilities gives scores. An id that is still
        remembered gets the answer that it had.

        `now` is a datetime, or seconds. It takes the place of the system's clock, as when a log
        is fed in, until a request comes without it.
        """
        return self._core.predict(event_id, record, now if now is None else _seconds(now))

    def rank(
        self,
        event_id: Any,
        context: Any,
        candidates: Any,
        k: int | None,
        *,
        subset: Any = None,
        label: Any = None,
        now: Time = None,
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The indices and the scores of the best `k` candidates, as a pipeline's `rank` gives them.

        Those are taken to be shown: each is remembered as an event, and waits for its label.
        """
        request = (context, candidates, subset)
        return self._core.rank(event_id, request, k, label, now if now is None else _seconds(now))

    def prepare(self, items: Any) -> Catalogue:
        """Read a list or a frame of items once, as candidates for many calls of `rank`."""
        return self._core.prepare(items)

    def choose(
        self, event_id: Any, context: Any, actions: Any, *, now: Time = None
    ) -> tuple[int, float]:
        """Have a bandit draw one of `actions`. Returns its position, and its probability.

        The decision is remembered, and its label is the reward.
        """
        return self._core.choose(event_id, context, actions, now if now is None else _seconds(now))

    def feedback(
        self,
        event_id: Any,
        label: Any,
        *,
        item: Any = None,
        weight: float = 1.0,
        now: Time = None,
    ) -> bool:
        """Join a label to an event, or to the candidate `item` of a ranking, and learn from it.

        `item` is the candidate's index, or its value in the column `item_key` if there is one.
        Returns False, and only counts the call, if the event is unknown or has its label.
        """
        if item is not None and self._item_key is not None:
            item = {self._item_key: item}
        elif item is not None and not (hasattr(item, "__index__") and 0 <= item < 2**32):
            raise ValueError(
                f"item must be the index of a candidate; got {item!r}. To name it by one of its "
                "columns, make the Live with item_key"
            )
        return self._core.feedback(
            event_id, label, item, weight, now if now is None else _seconds(now)
        )

    def advance(self, now: Time = None) -> None:
        """End the windows that are over by `now`. By the system's clock, that needs no call."""
        self._core.advance(now if now is None else _seconds(now))

    def flush(self) -> None:
        """End every window, as at the end of a log. Raises if a bandit's log cannot be written."""
        self._core.flush()
        self._write_log()

    def _write_log(self) -> None:
        if self._log is not None:
            self._core.write_log()

    def _current(self) -> LiveCore:
        self._core.tick()
        return self._core

    def _evaluation(self, part: str) -> Any:
        return json.loads(self._current().evaluation()).get(part, [])

    @property
    def metrics(self) -> dict[str, float]:
        """A replay's metrics, of the predictions that were served and whose labels are learned."""
        metrics: dict[str, float] = self._evaluation("metrics")
        return metrics

    @property
    def recent(self) -> dict[str, float]:
        """The same for the last 10,000 labels."""
        metrics: dict[str, float] = self._evaluation("recent")
        return metrics

    @property
    def calibration(self) -> list[dict[str, float]]:
        """Predicted and observed rates, in tenths of the events by probability."""
        groups: list[dict[str, float]] = self._evaluation("calibration")
        return groups

    @property
    def drift(self) -> list[dict[str, float]]:
        """The counts of labels at which the error was found to have risen."""
        points: list[dict[str, float]] = self._evaluation("drift")
        return points

    @property
    def counts(self) -> dict[str, int]:
        """The events `served`, which are `waiting`, `labelled`, `expired` or `evicted`; and the
        calls whose id was `repeated` or `unknown`. With a log, the lines still `unlogged`."""
        counts: dict[str, int] = json.loads(self._current().counts())
        return counts if self._log is None else counts | {"unlogged": self._core.unlogged()}

    @property
    def classes(self) -> list[Any]:
        """A classifier's classes. Of two, the second is the positive one."""
        return self._core.classes()

    @property
    def model(self) -> Any:
        """A copy of the pipeline or the bandit as it is now, without what is waiting."""
        return wrap(self._current().model(False))

    def freeze(self) -> Any:
        """An immutable scorer, or policy, of what has been learned."""
        return wrap(self._current().model(True))

    def save(self, path: Path) -> None:
        """Write the model, the metrics and what is waiting to a file that `onepass.load` opens."""
        self._core.save(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._around, (self._core, self._log)

    def __repr__(self) -> str:
        counts = json.loads(self._core.counts())
        return f"<Live: {counts['served']:,} served, {counts['waiting']:,} waiting>"


def _core_of(model: Any) -> Core | BanditCore:
    if isinstance(model, str | os.PathLike):
        core: Core | BanditCore = resumable_in(model, bandit=file_kind(model)[0])
        return core
    if isinstance(model, Frozen | Policy):
        raise ValueError("a frozen scorer cannot learn; give the model that it was made from")
    if isinstance(model, type) or not hasattr(model, "_learning"):
        raise TypeError(
            "model must be a onepass Pipeline, a learner such as AutoClassifier(), a Bandit or the "
            f"path of a saved one; got {model!r}"
        )
    if isinstance(model, Choosing):
        return model._current()
    from .pipeline import for_records

    pipeline = for_records(model)
    return pipeline._learning() if pipeline._core else pipeline._new_core()


def _seconds(now: Any) -> float:
    if isinstance(now, datetime):
        return now.timestamp()
    if not isinstance(now, Real) or not abs(float(now)) < _LATEST_SECONDS:
        raise ValueError(f"now must be a datetime, or a time in seconds; got {now!r}")
    return float(now)


def _start_ticking(live: Live) -> None:
    thread = threading.Thread(target=_tick, args=[weakref.ref(live)], name="onepass.Live")
    thread.daemon = True
    thread.start()


def _tick(reference: weakref.ref[Live]) -> None:
    """Close windows and write the log in the background, for as long as the `Live` is in use."""
    reported = None
    while True:
        time.sleep(_TICK_SECONDS)
        if (live := reference()) is None:
            return
        try:
            live._core.tick()
            live._write_log()
            reported = None
        except (OSError, ValueError) as error:
            if str(error) != reported:
                task = "writing the log" if isinstance(error, OSError) else "ending the windows"
                logging.getLogger("onepass").warning("%s of a Live: %s", task, error)
            reported = str(error)
        del live


def _after_fork() -> None:
    for live in list(_ticking):
        _start_ticking(live)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
