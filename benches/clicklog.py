"""A generated click log shaped like Criteo's: 13 skewed counts and 26 skewed hex ids.

Run `python -m benches.clicklog ROWS FILE` to write one as CSV.
"""

from __future__ import annotations

import string
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from . import trivial
from .harness import Quality, cached

COUNTS = [f"I{number}" for number in range(1, 14)]
IDS = [f"C{number}" for number in range(1, 27)]

# Per count: the share that is empty, and the mean and deviation of its logarithm.
_COUNT_SHAPES = [
    (0.45, 0.2, 1.3), (0.0, 1.5, 2.2), (0.21, 1.9, 1.3), (0.22, 1.5, 1.0), (0.03, 7.0, 2.4),
    (0.22, 3.3, 1.7), (0.04, 1.3, 1.6), (0.0, 1.8, 1.2), (0.04, 3.5, 1.6), (0.45, -0.5, 0.7),
    (0.04, 0.4, 1.0), (0.77, -0.7, 1.1), (0.22, 1.5, 1.1),
]  # fmt: skip
# Per id: the share that is empty, and the number of values.
_ID_SHAPES = [
    (0, 1500), (0, 600), (0.03, 10**7), (0.03, 2 * 10**6), (0, 300), (0.12, 24), (0, 12500),
    (0, 630), (0, 3), (0, 93000), (0, 5700), (0.03, 8 * 10**6), (0, 3200), (0, 27), (0, 15000),
    (0.03, 5 * 10**6), (0, 10), (0, 5600), (0.44, 2200), (0.44, 4), (0.03, 7 * 10**6), (0.76, 18),
    (0, 15), (0.03, 290000), (0.44, 100), (0.44, 140000),
]  # fmt: skip
_BLOCK_ROWS = 20_000
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)

# Text is built as a row of bytes per record, in which zeros are padding.
Text = NDArray[np.uint8]


def _scramble(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    for factor in (0x9E3779B1, 0x85EBCA6B):
        values = values * np.uint32(factor)
        values ^= values >> 15
    return values


def _decimal(values: NDArray[np.uint32]) -> Text:
    leading = values[:, None] // 10 ** np.arange(len(str(values.max())), dtype=np.uint32)[::-1]
    shown = leading > 0
    shown[:, -1] = True
    return ((leading % 10 + ord("0")) * shown).astype(np.uint8)


def _blocks(rows: int, seed: int) -> Iterator[tuple[NDArray[np.bool_], list[Text]]]:
    """Clicks, and each column's cells. Every seed draws from the same world."""
    rng = np.random.default_rng(seed)
    for start in range(0, rows, _BLOCK_ROWS):
        size = min(_BLOCK_ROWS, rows - start)
        score, cells = np.full(size, -1.5), []
        for column, (empty, mean, deviation) in enumerate(_COUNT_SHAPES):
            normal, present = rng.normal(size=size), rng.random(size) >= empty
            counts = np.exp(mean + deviation * normal).clip(max=2e6).astype(np.uint32)
            score += 0.2 * (-1) ** column * np.tanh(normal) * present
            cells.append(_decimal(counts) * present[:, None])
        for column, (empty, values) in enumerate(_ID_SHAPES):
            # Log-uniform ranks follow Zipf's law.
            ranks = np.exp(rng.random(size) * np.log(values + 1)).astype(np.uint32)
            ids, present = _scramble(ranks + np.uint32(column << 24)), rng.random(size) >= empty
            score += 0.8 * (_scramble(ids) / 2**32 - 0.5) * present
            text = _HEX_PAIRS[ids.view(np.uint8)].view(np.uint8).reshape(size, 8)
            cells.append(text * present[:, None])
        yield rng.random(size) < 1 / (1 + np.exp(-score)), cells


def _literal(text: str, where: NDArray[np.bool_]) -> Text:
    return np.frombuffer(text.encode(), np.uint8) * where[:, None]


def _csv_parts(clicks: NDArray[np.bool_], cells: list[Text]) -> Iterator[Text]:
    yield _decimal(clicks.astype(np.uint32))
    for cell in cells:
        yield from (_literal(",", np.ones_like(clicks)), cell)


def _vw_parts(clicks: NDArray[np.bool_], cells: list[Text]) -> Iterator[Text]:
    """Counts in the namespace i and ids in c, as categories after their column's letter."""
    always = np.ones_like(clicks)
    yield from (_literal("-", ~clicks), _literal("1", always))
    for space, group in (("i", cells[: len(COUNTS)]), ("c", cells[len(COUNTS) :])):
        yield _literal(f" |{space}", always)
        for letter, cell in zip(string.ascii_lowercase, group, strict=False):
            yield from (_literal(f" {letter}", cell[:, -1] > 0), cell)


def write(path: Path, rows: int, form: str = "csv", seed: int = 0) -> None:
    """Write the log as "csv" (label column `click`) or as "vw" text. Both hold the same rows."""
    with path.open("wb") as out:
        if form == "csv":
            out.write(",".join(["click", *COUNTS, *IDS]).encode() + b"\n")
        for clicks, cells in _blocks(rows, seed):
            parts = {"csv": _csv_parts, "vw": _vw_parts}[form](clicks, cells)
            text = np.hstack([*parts, _literal("\n", np.ones_like(clicks))])
            out.write(text.tobytes().translate(None, b"\0"))


def click_log(rows: int, form: str = "csv", seed: int = 0) -> Path:
    """The log as a cached file."""
    return cached(f"clicklog-{rows}-{seed}.{form}", lambda path: write(path, rows, form, seed))


def clicks_of(log: Path) -> NDArray[np.bool_]:
    """The labels of a CSV log that has them first."""
    with log.open("rb") as lines:
        return np.array([line.startswith(b"1") for line in lines][1:])


@cache
def log_loss(rows: int) -> Quality:
    """The measure of a race on the log."""
    return trivial.log_loss(clicks_of(click_log(rows)))


if __name__ == "__main__":
    write(Path(sys.argv[2]), int(sys.argv[1]))
