"""The `onepass` command. It starts quickly, so it imports neither scikit-learn nor NumPy."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

import click

from .._core import __version__
from ..reports.summary import plain
from ..runs.spelling import for_command
from .evaluate import evaluate
from .inspect import inspect
from .predict import predict
from .replay import replay


class _Stopped(BaseException):
    """A signal asked for the end. Unlike KeyboardInterrupt, it passes through click."""


def _stop(number: int, _: FrameType | None) -> None:
    raise _Stopped(number)


@click.group(
    commands=[replay, evaluate, predict, inspect],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="onepass")
def cli() -> None:
    """Learn from a log in one pass, and score logs with what was learned."""


def _fail(message: str, status: int = 1) -> int:
    click.echo(f"onepass: {plain(message)}", err=True)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # click itself ends quietly on a closed pipe.
        # On Windows it would expand globs itself, in no order.
        status = cli.main(arguments, "onepass", standalone_mode=False, windows_expand_args=False)
        return status or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except _Stopped as stopped:
        return _fail(
            "; ".join(["stopped", *getattr(stopped, "__notes__", ())]), 128 + stopped.args[0]
        )
    except OSError as error:
        if error.filename is None or not error.strerror:
            return _fail(str(error))
        return _fail(f"{os.fsdecode(error.filename)}: {error.strerror} (errno {error.errno})")
    except (ValueError, ImportError, MemoryError) as error:
        return _fail(for_command(str(error)) or "out of memory")
