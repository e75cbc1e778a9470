"""MOA, from the jar in the capymoa wheel. It needs `java`, and JPype for `forest`."""

from __future__ import annotations

import csv
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..harness import Missing, Run, Timed
from ..harness.machine import cached, command

CAPYMOA = "0.15.1"
REPORTS = 5
TREES = 10
# A forest that is thrown away learns so many rows, to warm the JVM's compiler.
WARM_ROWS = 2000


def _fetch_jar(path: Path) -> None:
    # The wheel alone: its dependencies are huge, and the jar needs none of them.
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", "-d", str(path.parent)]
    if subprocess.run([*pip, f"capymoa=={CAPYMOA}"], capture_output=True, check=False).returncode:
        raise Missing("pip could not fetch capymoa; set MOA_JAR to a copy of moa.jar")
    with zipfile.ZipFile(next(path.parent.glob("*.whl"))) as wheel:
        path.write_bytes(wheel.read("capymoa/jar/moa.jar"))


def _jar() -> Path:
    if shutil.which("java") is None:
        raise Missing("java is not installed")
    return Path(os.environ.get("MOA_JAR") or cached(f"moa-{CAPYMOA}.jar", _fetch_jar))


def _write_arff(table: Any, counts: list[int], path: Path) -> None:
    """Each column has its count of codes, or 0 if it holds numbers. NaN is missing."""
    kinds = [f"{{{','.join(map(str, range(count)))}}}" if count else "numeric" for count in counts]
    header = ["@relation rows", *(f"@attribute x{at} {kind}" for at, kind in enumerate(kinds))]
    text = io.StringIO()
    np.savetxt(text, table, "%.10g", ",", header="\n".join([*header, "@data"]), comments="")
    path.write_text(text.getvalue().replace("nan", "?"))


def _arff(X: Any, y: Any) -> Path:
    name = f"moa-{hashlib.sha256(X.tobytes() + y.tobytes()).hexdigest()[:16]}.arff"
    return cached(name, partial(_write_arff, np.c_[X, y], [0] * X.shape[1] + [y.max() + 1]))


def progressive(learner: str, X: Any, y: Any, interface: str = "batch") -> Run:
    """Predict then learn, on rows that MOA has read into memory and shuffled beforehand.

    The time is MOA's own figure for its loop, so the JVM's start, parsing and other threads are
    left out. So is the first fifth, which warms the compiler, if that makes MOA faster.
    Unless the interface is "batch", the loop reads the file as it goes.
    """
    jar = _jar()
    stream = f"(ArffFileStream -f {_arff(X, y)})"
    stream = f"(CacheShuffledStream -s {stream})" if interface == "batch" else stream
    task = f"EvaluateInterleavedTestThenTrain -l ({learner}) -s {stream} -f {len(y) // REPORTS}"

    def run() -> Timed:
        whole = command("java", "-cp", jar, "moa.DoTask", task)
        reports = list(csv.DictReader(io.StringIO(whole.result.stdout.strip())))
        first, last = (float(reports[at]["evaluation time (cpu seconds)"]) for at in (0, -1))
        accuracy = float(reports[-1]["classifications correct (percent)"]) / 100
        loop = min(last, (last - first) * REPORTS / (REPORTS - 1))
        return Timed(loop, accuracy)

    return Run(run, quality=float, rows=len(y))


def forest(X: Any, counts: list[int], y: Any, classes: int) -> Callable[[], Any]:
    """The adaptive random forest, as work that gives each row's prediction before learning it.

    The JVM is started and the rows are parsed beforehand. `counts` is as for `_write_arff`.
    """
    import jpype

    if not jpype.isJVMStarted():
        # The other collectors' threads would add to its CPU time.
        jpype.startJVM("-XX:+UseSerialGC", classpath=[str(_jar())])
    with tempfile.TemporaryDirectory() as folder:
        _write_arff(np.c_[X, y], [*counts, classes], path := Path(folder, "rows.arff"))
        stream = jpype.JClass("moa.streams.ArffFileStream")(str(path), -1)
        rows = [stream.nextInstance().getData() for _ in y]
    kind = jpype.JClass("moa.classifiers.meta.AdaptiveRandomForest" + "Regressor" * (not classes))

    def run(rows: list[Any]) -> Any:
        model = kind()
        model.getOptions().setViaCLIString(f"-s {TREES}")
        model.setModelContext(stream.getHeader())
        model.prepareForUse()
        predict, learn = model.getVotesForInstance, model.trainOnInstance
        found = np.zeros((len(rows), classes or 1))
        for row, answer in zip(rows, found, strict=True):
            votes = memoryview(predict(row))
            answer[: len(votes)] = votes
            learn(row)
        # Its naive Bayes leaves overflow now and then.
        found = np.nan_to_num(found, posinf=1e300)
        if not classes:
            return found
        # Votes are not shares, and a forest that has none knows nothing.
        found[found.sum(axis=1) == 0] = 1
        return found / found.sum(axis=1, keepdims=True)

    run(rows[:WARM_ROWS])
    return partial(run, rows)
