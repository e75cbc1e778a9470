"""Notes on a log that is sorted by its label, and on columns that give the label away."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import onepass as op

ROWS = 12_000
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROWS)
TARGETS = {
    "even": (X + RNG.normal(size=ROWS) > 0).astype(int),
    "rare": np.where(X + RNG.normal(size=ROWS) > 3.5, "fraud", "ok"),
    "five": np.array(list("abcde"))[np.digitize(X + RNG.normal(size=ROWS), [-2, -1, 0, 1])],
    "quantity": X + 0.2 * RNG.normal(size=ROWS),
}


def log_of(kind, **columns):
    table = {"row": np.arange(ROWS), "x": X, "shop": np.arange(ROWS) % 40, "y": TARGETS[kind]}
    return pd.DataFrame(table | columns)


def notes(log, **options):
    return " ".join(op.replay(log, "ftrl", bits=10, **{"label": "y"} | options).notes)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("ascending", [True, False])
def test_a_sorted_log_is_pointed_out(kind, ascending):
    log = log_of(kind)
    assert notes(log) == ""
    assert "sorted by its label" in notes(log.sort_values("y", ascending=ascending))


def test_a_log_of_sorted_files_and_a_small_one_are_too():
    halves = [half.sort_values("y") for half in (log_of("even")[:6000], log_of("even")[6000:])]
    assert "sorted" in notes(pd.concat(halves))
    assert "sorted" in notes(log_of("five")[:150].sort_values("y"))


@pytest.mark.parametrize("is_quantity", [True, False])
def test_slow_labels_are_not_sorted_and_their_clock_is_no_leak(is_quantity):
    level = lfilter([1], [1, -1.98, 0.9802], RNG.normal(size=ROWS))
    assert notes(log_of("even", y=level if is_quantity else level > 0)) == ""


Y, IS_FRAUD = TARGETS["even"], TARGETS["rare"] == "fraud"
LEAKS = {
    "gaps": ("rare", np.where(IS_FRAUD, X, np.nan)),
    "amounts": ("rare", np.where(IS_FRAUD, np.exp(X), 0)),
    "ids": ("rare", np.where(IS_FRAUD, [f"case-{row}" for row in range(ROWS)], None)),
    "codes": ("even", 2 * RNG.integers(0, 4, ROWS) + Y),
    "slips": ("even", np.where(RNG.random(ROWS) < 0.01, 1 - Y, Y)),
    "score": ("even", 6 * Y + RNG.normal(size=ROWS)),
    "classes": ("five", np.char.upper(TARGETS["five"])),
    "units": ("quantity", np.exp(-TARGETS["quantity"]).round(3)),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_gives_the_label_away_is_named(name):
    kind, values = LEAKS[name]
    log = log_of(kind, later=values)
    assert 'the column "later" alone gives the label away' in notes(log)
    assert notes(log, ignore="later") == ""


def test_a_ready_made_feature_is_named_too(tmp_path):
    lines = (f"{y} |f x:{x:.3f} paid:{y * 5 + 2}\n" for x, y in zip(X, Y, strict=True))
    (tmp_path / "log.vw").write_text("".join(lines))
    assert 'the column "f.paid" alone' in notes(tmp_path / "log.vw", label=None)


@pytest.mark.skipif("ONEPASS_DATA" not in os.environ, reason="needs ONEPASS_DATA")
def test_real_logs_get_neither_note():
    for path in Path(os.environ["ONEPASS_DATA"], "arena").glob("*.csv.gz"):
        found = notes(path, label="label")
        assert "sorted" not in found and "away" not in found, path.name
