"""MOA, from the jar in the capymoa wheel. It needs `java`."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from ..harness import Missing, Run, Timed
from ..harness.machine import cached, command

CAPYMOA = "0.15.1"
REPORTS = 5


def _fetch_jar(path: Path) -> None:
    # The wheel alone: its dependencies are huge, and the jar needs none of them.
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "-d", str(path.parent)]
    if subprocess.run([*pip, f"capymoa=={CAPYMOA}"], capture_output=True, check=False).returncode:
        raise Missing("pip could not fetch capymoa; set MOA_JAR to a copy of moa.jar")
    with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
        path.write_bytes(wheel.read("capymoa/jar/moa.jar"))


def _arff(X: Any, y: Any) -> Path:
    def write(path: Path) -> None:
        header = ["@relation rows", *(f"@attribute x{j} numeric" for j in range(X.shape[1]))]
        header += [f"@attribute y {{{','.join(map(str, np.unique(y)))}}}", "@data"]
        np.savetxt(path, np.c_[X, y], "%.6g", ",", header="\n".join(header), comments="")

    return cached(f"moa-{hashlib.sha256(X.tobytes() + y.tobytes()).hexdigest()[:16]}.arff", write)


def progressive(learner: str, X: Any, y: Any, interface: str = "batch") -> Run:
    """Predict then learn, on rows that MOA has read into memory and shuffled beforehand.

    The time is MOA's own figure for its loop, so the JVM's start, parsing and other threads are
    left out. So is the first fifth, which warms the compiler, if that makes MOA faster.
    For "replay" the loop reads the file as it goes, and "command" is that as a whole process.
    """
    if shutil.which("java") is None:
        raise Missing("java is not installed")
    jar = os.environ.get("MOA_JAR") or cached(f"moa-{CAPYMOA}.jar", _fetch_jar)
    stream = f"(ArffFileStream -f {_arff(X, y)})"
    stream = f"(CacheShuffledStream -s {stream})" if interface == "batch" else stream
    task = f"EvaluateInterleavedTestThenTrain -l ({learner}) -s {stream} -f {len(y) // REPORTS}"

    def run() -> Timed:
        whole = command("java", "-cp", jar, "moa.DoTask", task)
        reports = list(csv.DictReader(io.StringIO(whole.result.stdout.strip())))
        first, last = (float(reports[at]["evaluation time (cpu seconds)"]) for at in (0, -1))
        accuracy = float(reports[-1]["classifications correct (percent)"]) / 100
        loop = min(last, (last - first) * REPORTS / (REPORTS - 1))
        return Timed(whole.seconds if interface == "command" else loop, accuracy)

    return Run(run, quality=float, rows=len(y))
