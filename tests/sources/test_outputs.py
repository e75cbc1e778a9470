"""Predictions files: where they go, and what becomes of the ids in them."""

import csv
import gzip
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from reading import saved

import onepass as op

PLAIN = ["-L0QRbjo", "-a_b.c-d", "-é", "-", "+1.5", "-1e+5", "a=b"]
FORMULAS = ["=1+1", "+A1", "@SUM(A1)", "-2+3", "-cmd|' /C calc'!A0", "\t=1"]


@pytest.mark.parametrize("way", ["replay", "checkpoint", "late class", "predict", "workers"])
@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz"])
def test_only_formulas_are_guarded_and_a_note_counts_them(tmp_path, way, name):
    ids = PLAIN + FORMULAS + ["'=already"] * (10_000 if way == "late class" else 1)
    labels = [row % 2 for row in range(len(ids) - 1)] + [2 if way == "late class" else 0]
    pd.DataFrame({"id": ids, "y": labels}).to_parquet(log := tmp_path / "log.parquet")
    out = tmp_path / name
    checkpoint = tmp_path / "ck" if way == "checkpoint" else None
    report = op.replay(log, label="y", id="id", predictions=out, checkpoint=checkpoint)
    notes = report.notes
    if way in ("predict", "workers"):
        with ThreadPoolExecutor(1) as pool:
            executor = pool if way == "workers" else None
            notes = op.predict(report.model, log, out, id="id", executor=executor)["notes"]
    with (gzip.open if name.endswith("gz") else open)(out, "rt", newline="") as file:
        written = [row["id"] for row in csv.DictReader(file)]
    assert written == [f"'{cell}" if cell in FORMULAS else cell for cell in ids]
    assert sum(note.startswith(f"{len(FORMULAS)} cells") for note in notes) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_an_open_descriptor_is_appended_to(tmp_path, name):
    log, path = [{"x": 1, "y": 0}, {"x": 2, "y": 1}], saved(tmp_path, "earlier\n")
    with path.open("a") as file:
        os.symlink(f"/dev/fd/{file.fileno()}", tmp_path / "link")
        target = tmp_path / name.format(file.fileno())
        op.replay(log, label="y", predictions=target)
        with pytest.raises(OSError, match="open stream"):
            op.replay(log, label="y", save=target)
    lines = path.read_text().splitlines()
    assert (lines[:2], len(lines)) == (["earlier", "prediction"], 4)


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev")
def test_dev_stdout_gets_the_predictions_alone_and_is_never_the_input(tmp_path):
    log, path = saved(tmp_path, "x,y\n1,0\n2,1\n"), saved(tmp_path, "earlier\n", "all.csv")
    words = [sys.executable, "-m", "onepass", "replay", log, "--label", "y"]
    for target, status in (path, 0), (log, 1):
        with target.open("a") as out:
            run = subprocess.run([*words, "--predictions", "/dev/stdout"], stdout=out, check=False)
        assert run.returncode == status
    assert (len(path.read_text().splitlines()), log.read_text()) == (4, "x,y\n1,0\n2,1\n")


def test_an_id_cannot_take_the_name_of_the_predictions():
    log = [{"prediction": row, "y": row % 2} for row in range(9)]
    with pytest.raises(ValueError, match='two columns called "prediction"'):
        op.replay(log, "ftrl", label="y", id="prediction", predictions=True)
