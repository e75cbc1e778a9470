"""`onepass inspect`"""

from __future__ import annotations

import click


@click.command(short_help="Describe a saved model.")
@click.argument("model")
def inspect(model: str) -> None:
    """Describe a saved MODEL."""
