"""One way to hand out tasks, for a Dask client and for a plain `Executor`."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

# The workers to assume of an executor that does not say.
_UNKNOWN_WORKERS = 16
_CONNECT_SECONDS = 10


class Workers:
    """A plain executor. Every result comes back to this process, and is merged here."""

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def count(self) -> int:
        """How many tasks can run at once."""
        return getattr(self.executor, "_max_workers", _UNKNOWN_WORKERS)

    def hold(self, value: Any) -> Any:
        """`value` as an argument for many tasks."""
        return value

    def here(self, function: Callable[..., Any], *held: Any) -> Any:
        """Apply a cheap function to held values where they are, and hold the result."""
        return function(*held)

    def fetch(self, held: Any) -> Any:
        """The value of something held."""
        return held

    def run(self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        """The held result of each call, in order."""
        return self.results(task, calls)

    def results(self, task: Callable[..., T], calls: Iterable[tuple[Any, ...]]) -> Iterator[T]:
        """The value of each call, in order. Few are under way, so few wait in memory."""
        futures = self._submit(task, calls)
        waiting = deque(itertools.islice(futures, 2 * self.count()))
        try:
            while waiting:
                yield waiting[0].result()
                waiting.popleft()
                waiting.extend(itertools.islice(futures, 1))
        finally:
            for future in waiting:
                future.cancel()

    def _submit(self, task: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        return (self.executor.submit(task, *call) for call in calls)


class _DaskWorkers(Workers):
    """A Dask client. Models stay on the workers, and are merged there."""

    def __init__(self, client: Any, options: dict[str, Any]) -> None:
        super().__init__(client)
        # Equal arguments need not mean equal results, because files change.
        self.options = options | {"pure": False}

    def count(self) -> int:
        return max(1, len(self._seats()))

    def _seats(self) -> list[str]:
        """Each worker's address once per thread, with every worker ahead of any repeat."""
        threads = sorted(self.executor.nthreads().items())
        most = max((count for _, count in threads), default=0)
        return [address for seat in range(most) for address, count in threads if seat < count]

    def hold(self, value: Any) -> Any:
        # A task, unlike scattered data, can be made again after a worker is lost.
        return self.here(_same, value)

    def here(self, function: Callable[..., Any], *held: Any) -> Any:
        return self.executor.submit(function, *held, **self.options)

    def fetch(self, held: Any) -> Any:
        return held.result()

    def run(self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Iterator[Any]:
        # Neighbours share a worker, so that most merges move no model.
        seats = self._seats()
        for number, call in enumerate(calls):
            seat = seats[number * min(len(seats), len(calls)) // len(calls)] if seats else None
            yield self._submit_at(seat, task, call)

    def _submit(self, task: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        seats = itertools.cycle(self._seats())
        return (self._submit_at(next(seats, None), task, call) for call in calls)

    def _submit_at(self, seat: str | None, task: Callable[..., Any], call: tuple[Any, ...]) -> Any:
        """Left to itself, Dask queues all tasks on the worker that holds their common model."""
        is_free = seat and not self.options.keys() & {"workers", "resources"}
        wish = {"workers": [seat], "allow_other_workers": True} if is_free else {}
        return self.executor.submit(task, *call, **(self.options | wish))


def _same(value: T) -> T:
    return value


@contextmanager
def connect(executor: Any) -> Iterator[Workers]:
    """The workers of an `Executor`, of a Dask client or cluster, or of a scheduler's address."""
    if isinstance(executor, str) or hasattr(executor, "scheduler_address"):
        try:
            from distributed import Client
        except ImportError as missing:
            raise ImportError("a Dask scheduler needs: pip install 'onepass[dask]'") from missing
        new_client: Any = Client
        with new_client(executor, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
            yield _DaskWorkers(client, {})
    elif hasattr(executor, "get_executor"):
        yield _DaskWorkers(executor, {})
    elif type(executor).__module__ == "distributed.cfexecutor":
        # Through its own interface, every model would travel to this process and back.
        yield _DaskWorkers(executor._client, executor._kwargs)
    elif hasattr(executor, "submit"):
        yield Workers(executor)
    else:
        raise TypeError(
            "executor must be a concurrent.futures.Executor, a Dask client or the address of a "
            f"Dask scheduler; got {type(executor).__module__}.{type(executor).__name__}"
        )
