"""Replay a log, predict with the saved model and open it, through an installed onepass."""

import json
import random
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import onepass as op


def onepass(*arguments):
    program = Path(sysconfig.get_path("scripts"), "onepass")
    return subprocess.run(
        [program, *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


with tempfile.TemporaryDirectory() as folder:
    log, model = Path(folder, "clicks.csv"), Path(folder, "clicks.onepass")
    draw = random.Random(0)
    sites = draw.choices("ab", k=5000)
    rows = [f"{site},{int(draw.random() < (0.8 if site == 'a' else 0.1))}\n" for site in sites]
    log.write_text("site,click\n" + "".join(rows))

    report = json.loads(onepass("replay", log, "--label", "click", "--save", model, "--json"))
    assert report["rows"] == 5000
    assert report["metrics"]["log_loss"] < 0.45
    assert len(onepass("predict", model, log).splitlines()) == 5001
    assert 0.7 < op.load(model).predict_proba_one({"site": "a"})[1] < 0.9
