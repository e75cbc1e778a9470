"""Build the table: `python -m benches.oza`."""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import onepass as op

from ..harness import Missing
from ..harness.machine import cache_dir, cached
from .methods import METHODS, features, model
from .sets import SETS, load

FOLDS = 5


def splits(rows: int, test_start: int | None, repeats: int, folds: int) -> Iterator[Any]:
    """A seed, and the positions of the training and test rows, for each run."""
    for repeat in range(repeats):
        parts = KFold(FOLDS, shuffle=True, random_state=repeat).split(range(rows))
        for fold, part in zip(range(folds), parts, strict=False):
            own = test_start and np.split(np.arange(rows), [test_start])
            yield FOLDS * repeat + fold, *(own or part)


def trial(estimator: Any, X: Any, y: Any, train: Any, test: Any, name: str) -> Any:
    """Accuracy, and processor seconds for training and testing; cached under `name`."""

    def write(path: Path) -> None:
        start = time.process_time()
        accuracy = estimator.fit(X[train], y[train]).score(X[test], y[test])
        path.write_text(json.dumps([accuracy, time.process_time() - start]))

    return json.loads(cached(f"oza-{name}.json", write).read_text())


def row(member: str, name: str, repeats: int, folds: int, orders: int, deadline: float) -> str:
    codes, y, test_start = load(name)
    X, cells = features(member, codes), []
    for method, published in zip(METHODS, SETS[name].published, strict=True):
        results = []
        for run, train, test in splits(len(y), test_start, repeats, folds):
            for order in range(orders if method.startswith("online") else 1):
                if time.monotonic() > deadline:
                    raise click.ClickException("out of time; the same command goes on from here")
                seed = 1000 * run + order
                shuffled = np.random.default_rng(seed).permutation(train)
                estimator = model(member, method, X, len(train), seed)
                results.append(
                    trial(estimator, X, y, shuffled, test, f"{member}-{name}-{method}-{seed}")
                )
        accuracy, seconds = np.mean(results, axis=0)
        paper = f" ({published:.3f})" if member == "nb" else ""
        cells.append(f"{accuracy:.3f}{paper}, {seconds:.3f} s")
    return f"| {name} | {' | '.join(cells)} |"


@click.command()
@click.option(
    "--member", "members", type=click.Choice(["nb", "mlp"]), multiple=True, help="[default: both]"
)
@click.option("--set", "sets", type=click.Choice(list(SETS)), multiple=True, help="[default: all]")
@click.option(
    "--repeats",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Cross-validations; the paper has 10.",
)
@click.option(
    "--folds",
    type=click.IntRange(1, FOLDS),
    default=FOLDS,
    show_default=True,
    help="How many of the five folds to run.",
)
@click.option(
    "--orders",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Row orders per online run; the paper has 5.",
)
@click.option("--seconds", type=float, default=float("inf"), help="Start no run after this long.")
@click.option("--fresh", is_flag=True, help="Forget the cached runs of onepass.")
def main(
    members: tuple[str, ...],
    sets: tuple[str, ...],
    repeats: int,
    folds: int,
    orders: int,
    seconds: float,
    fresh: bool,
) -> None:
    """Test accuracy (the paper's in brackets) and time per run, with 100 members on one thread.

    Batch columns are scikit-learn's. Each run is cached, so a later call only adds what is new.
    """
    deadline = time.monotonic() + seconds
    for path in cache_dir().glob("oza-*-online *.json") if fresh else []:
        path.unlink()
    op.set_threads(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1), np.errstate(divide="ignore"):
        for member in members or ("nb", "mlp"):
            click.echo(f"\n| {member} | {' | '.join(METHODS)} |\n{'|---' * 6}|")
            for name in sets or SETS:
                try:
                    click.echo(row(member, name, repeats, folds, orders, deadline))
                except Missing as cause:
                    raise click.ClickException(str(cause)) from cause


if __name__ == "__main__":
    main()
