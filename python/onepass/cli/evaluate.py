"""`onepass evaluate`"""

from __future__ import annotations

from typing import Any

import click

from ..runs.evaluating import fixed_candidate, fixed_policy
from .replay import run_and_show, run_bandits
from .shared import judging, reading


@click.command(short_help="Judge a saved model on a labelled log.")
@click.argument("model")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@click.option("--label", metavar="COLUMN", help="The column to judge by; by default the model's.")
@judging
@reading
def evaluate(model: str, logs: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Say how good a saved MODEL's predictions are for a log. Nothing is learned."""
    if policy := fixed_policy(model, options):
        return run_bandits(logs, policy, options, as_json)
    return run_and_show(logs, fixed_candidate(model, options), options, as_json)
