"""The progress bar of a run, in a terminal or a notebook."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TypeAlias

from ..reports.summary import counted

# Takes the rows so far, and their share of the log if its size is known.
Progress: TypeAlias = Callable[[int, float | None], object]


def showing(progress: Progress | bool | None) -> AbstractContextManager[Progress | None]:
    """What the `progress` option stands for, for as long as a run lasts."""
    if progress is None and _in_notebook():
        return _if_lasting(_notebook_bar)
    if progress is True:
        return _notebook_bar() if _in_notebook() else _terminal_bar(transient=False)
    if progress and not callable(progress):
        raise TypeError(f"progress must be True or a function of rows and share; got {progress!r}")
    return nullcontext(progress or None)


def command_bar(rows_on_screen: bool) -> AbstractContextManager[Progress | None]:
    """A bar for a command that lasts, if a terminal is free for it."""
    is_free = sys.stderr.isatty() and not (rows_on_screen and sys.stdout.isatty())
    return _if_lasting(lambda: _terminal_bar(transient=True)) if is_free else nullcontext()


@contextmanager
def _if_lasting(start: Callable[[], AbstractContextManager[Progress]]) -> Iterator[Progress]:
    """A bar that a short run never starts."""
    with ExitStack() as stack:
        bar: Progress | None = None

        def show(rows: int, share: float | None) -> None:
            nonlocal bar
            if bar is None and share != 1:
                bar = stack.enter_context(start())
            if bar is not None:
                bar(rows, share)

        yield show


@contextmanager
def _terminal_bar(transient: bool) -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        console=Console(stderr=True), auto_refresh=False, transient=transient, redirect_stdout=False
    ) as bar:
        task = bar.add_task(counted(0, "row"), total=None)

        def show(rows: int, share: float | None) -> None:
            total = None if share is None else 1
            bar.update(task, description=counted(rows, "row"), completed=share, total=total)
            bar.refresh()

        yield show


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _notebook_bar() -> Iterator[Progress]:
    """Plain HTML, because rich's bar needs ipywidgets there."""

    def bar(rows: int, share: float | None) -> dict[str, str]:
        text = counted(rows, "row")
        value = "" if share is None else f' value="{share:.3f}"'
        return {"text/plain": text, "text/html": f"<progress{value}></progress> {text}"}

    shown = sys.modules["IPython"].display.display(bar(0, None), raw=True, display_id=True)
    yield lambda rows, share: shown.update(bar(rows, share), raw=True)
