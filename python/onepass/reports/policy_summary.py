"""The reports of bandits as plain text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import summary
from .summary import counted, number

if TYPE_CHECKING:
    from .policies import PolicyBoard, PolicyReport

NAMES = {"dr": "doubly robust", "snips": "SNIPS", "ips": "IPS", "reward": "mean reward"}
LOGGER = "logging policy"


def unsupported(name: str, doubts: Sequence[str]) -> str:
    """The note on estimates that should not be trusted."""
    return f"the log cannot support an estimate for {name}: {'; '.join(doubts)}"


def model(params: Mapping[str, Any], learner: str, nbytes: int) -> tuple[str, str]:
    """The fact that describes a bandit, or without `params` a rule."""
    if not params:
        return "Model", f"a policy of your own, with rewards predicted by {learner}"
    return "Model", f"{summary.call('Bandit', params)} over {learner}, {summary.size(nbytes)}"


def columns(contexts: Sequence[Any], actions: Sequence[Any]) -> list[tuple[str, str]]:
    """Facts on how columns were read."""
    sides = {"Context": contexts, "Actions": actions}
    return [(side, line) for side, own in sides.items() for _, line in summary._columns(own)]


def _task(report: PolicyReport) -> str:
    among = f"up to {counted(report.actions, 'action')}"
    if report.task == "simulated":
        return f"simulated bandit, {among}; the class in {report.label} earns 1, and any other 0"
    roles = {"reward": report.label, "action": report.action, "propensity": report.propensity}
    named = ", ".join(f"{role} {column}" for role, column in roles.items() if column is not None)
    return f"logged bandit, {among}; {named or 'the reward is minus the cost'}"


def about(board: PolicyBoard) -> list[tuple[str, str]]:
    """The facts of a run, but for its notes."""
    best = board.reports[0]
    rows = f"{best.rows:,} in {best.seconds:.2f} s"
    if best.unlabelled:
        rows += f"; {best.unlabelled:,} without a reward, which do not count"
    return [
        *[model(best.params, best.learner, best.nbytes)] * (len(board) == 1),
        ("Rows", rows),
        *summary.skipped(best.skipped, best.skipped_rows),
        ("Task", _task(best)),
        *columns(best.columns, best.action_columns),
    ]


def notes(board: PolicyBoard) -> list[str]:
    """Those of all the bandits, each once."""
    return list(dict.fromkeys(note for report in board.reports for note in report.notes))


def verdict(board: PolicyBoard) -> list[tuple[str, str]]:
    """Which bandit is best, and whether that could be chance."""
    if len(board) == 1 or board.ranked_by is None or not board.reports[0].supported:
        return []
    return summary.verdict(board, NAMES[board.ranked_by])


def _estimate(report: PolicyReport, key: str) -> list[str]:
    low, high = report.intervals[key]
    return [number(report.metrics[key]), f"{number(low)} to {number(high)}"]


def rows(board: PolicyBoard) -> list[list[str]]:
    """A heading, then each bandit's estimates, then the logging policy's own reward."""
    best = board.reports[0]
    lines = [["", "estimate", "reward", "95% interval", "effective rows"]]
    for report in board.reports:
        name = report.name + " (unsupported)" * (not report.supported)
        effective = f"{report.metrics.get('effective_sample_size', 0):,.0f}"
        for key in report.scores:
            lines.append([name, NAMES[key], *_estimate(report, key), effective])
            name = effective = ""
    if "logged_reward" in best.metrics:
        lines.append([LOGGER, NAMES["reward"], *_estimate(best, "logged_reward"), ""])
    return [line[:-1] for line in lines] if best.task == "simulated" else lines


def of_board(board: PolicyBoard) -> str:
    """The summary of a run."""
    facts = [*about(board), *(("Notes", note) for note in notes(board)), *verdict(board)]
    table = ["", *summary.table(rows(board), 2)] if board.ranked_by else []
    return "\n".join([*summary.facts(facts), *table])
