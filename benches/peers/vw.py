"""Vowpal Wabbit's command line."""

from __future__ import annotations

import importlib.util
import re
import sys
from subprocess import CompletedProcess

from ..harness import Missing, Run, Timed, command


def vw(*arguments: object) -> Timed:
    """One whole process. It parses on one thread and learns on another."""
    if importlib.util.find_spec("vowpalwabbit") is None:
        raise Missing("vowpalwabbit is not installed")
    return command(sys.executable, "-m", "vowpalwabbit", *arguments)


def average_loss(done: CompletedProcess[str]) -> float:
    """The progressive loss in VW's closing lines."""
    return float(re.findall(r"average loss = (\S+)", done.stdout + done.stderr)[-1])


def vw_run(*arguments: object) -> Run:
    """VW as a contender, with its average loss as the quality."""
    return Run(lambda: vw(*arguments), quality=average_loss)
