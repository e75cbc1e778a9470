"""The user's own log: a race against Vowpal Wabbit's default, and loss against CPU time."""

from __future__ import annotations

import hashlib
from pathlib import Path

import click

from . import arena, trivial
from .harness import Figure, Run, Work, cached, case, replay_run
from .peers.vw import average_loss, vw
from .reading import read

SHORT_ROWS = 500_000


def register(path: Path, label: str) -> None:
    """Read the log, and add the cases under `own`."""
    path = path.resolve()
    stamp = f"{path} {label} {path.stat().st_size} {path.stat().st_mtime_ns}"
    log = read(path, label, f"own-{hashlib.sha256(stamp.encode()).hexdigest()[:16]}")
    if len(log.y) < SHORT_ROWS:
        click.echo(f"On {len(log.y):,} rows, start-up is much of each side's time.", err=True)

    @case("own/arena")
    def quality(small: bool) -> list[Figure]:
        return arena.figures([log])

    @case("own/{model}", threads=2, quick=True, model="auto", target=1)
    @case("own/{model}", threads=2, quick=True, model="adagrad")
    def speed(small: bool, model: str) -> Work:
        def peer() -> Run:
            text = cached(f"{log.name}.vw", log.write_vw)
            return Run(
                lambda: vw("-d", text, *log.vw_options),
                quality=lambda done: average_loss(done) ** (1 if log.classes else 0.5),
            )

        metric, measure = ("log_loss", trivial.log_loss) if log.classes else ("rmse", trivial.rmse)
        ours = replay_run(path, "--label", label, "--model", model, metric=metric)
        return Work(len(log.y), ours, {"VW": peer}, measure(log.y))
