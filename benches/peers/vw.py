"""Vowpal Wabbit's command line."""

from __future__ import annotations

import re
import sys
from subprocess import CompletedProcess

from ..harness import Run, Timed, command, require

LOGISTIC = ("--loss_function", "logistic")


def vw(*arguments: object) -> Timed:
    """One whole process. It parses on one thread and learns on another."""
    require("vowpalwabbit")
    return command(sys.executable, "-m", "vowpalwabbit", *arguments)


def average_loss(done: CompletedProcess[str]) -> float:
    """The progressive loss in VW's closing lines; the log loss, if it gives that too."""
    return float(
        re.findall(r"average (?:multiclass log )?loss = (\S+)", done.stdout + done.stderr)[-1]
    )


def vw_run(*arguments: object) -> Run:
    """VW as a contender, with its average loss as the quality."""
    return Run(lambda: vw(*arguments), quality=average_loss)
