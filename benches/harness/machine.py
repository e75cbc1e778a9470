"""Files and processes that cases share."""

from __future__ import annotations

import compileall
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import onepass as op

from .model import Missing, Run, Timed

# A child's peak memory starts at its parent's, so a bare interpreter starts and measures it.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
with open(sys.argv[1], "w") as out:
    json.dump([seconds, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)], out)
sys.exit(code)
"""


def cache_dir() -> Path:
    """Where generated inputs are kept between runs."""
    folder = Path(os.environ.get("ONEPASS_BENCH_CACHE", Path.home() / ".cache" / "onepass-bench"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """The cached file `name`, made by `write(path)` if it is not there."""
    path = cache_dir() / name
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder, name))
            Path(folder, name).replace(path)
    return path


def data_file(name: str) -> Path:
    """A public data set under `ONEPASS_DATA`."""
    folder = os.environ.get("ONEPASS_DATA")
    if not folder or not Path(folder, name).exists():
        raise Missing(f"{name} is not under ONEPASS_DATA")
    return Path(folder, name).resolve()


def require(*packages: str) -> None:
    """Raise `Missing` unless these can be imported, for a peer that runs in another process."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            raise Missing(f"{package} is not installed")


@cache
def _compile_onepass() -> None:
    """An install has bytecode. A checkout may not, and would be compiled at each timed start."""
    compileall.compile_dir(Path(op.__file__).parent, quiet=2)


def command(*arguments: object) -> Timed:
    """Run a whole process. The result is its `CompletedProcess`, with text output."""
    words = [str(argument) for argument in arguments]
    if shutil.which(words[0]) is None:
        raise Missing(f"{words[0]} is not installed")
    _compile_onepass()
    with tempfile.NamedTemporaryFile("r") as usage:
        launcher = [sys.executable, "-S", "-c", _LAUNCHER, usage.name]
        done = subprocess.run(launcher + words, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)} failed:\n{done.stderr[-2000:]}")
        seconds, peak_mb = json.load(usage)
    return Timed(seconds, done, peak_mb)


def onepass_command(*arguments: object) -> Timed:
    """Run the command line of the onepass that this interpreter imports."""
    script = "import sys; from onepass.__main__ import run; sys.exit(run())"
    return command(sys.executable, "-c", script, *arguments)


def replay_run(*arguments: object, metric: str = "log_loss") -> Run:
    """`onepass replay` as a contender, with a metric of its report as the quality."""
    return Run(
        lambda: onepass_command("replay", *arguments, "--json"),
        quality=lambda done: json.loads(done.stdout)["metrics"][metric],
    )


def repeated(run_on: Callable[[Path], Run], log: Path, rows: int, copies: int) -> Run:
    """A command on `copies` of a cached log that is too short to outlast start-up.

    A model remembers rows that come again, so the quality is that of an untimed single pass.
    """

    def write(path: Path) -> None:
        with log.open("rb") as lines:
            header = lines.readline() if log.suffix == ".csv" else b""
            path.write_bytes(header + lines.read() * copies)

    once, long = run_on(log), run_on(cached(f"{copies}x-{log.name}", write))
    return Run(long.run, quality=lambda _: once.quality(once.run().result), rows=rows * copies)
