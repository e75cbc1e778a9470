"""`Live`, workers that watch a file, and the example service."""

from __future__ import annotations

import contextlib
import json
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss

import onepass as op

from .. import trivial
from ..clicklog import click_log
from ..harness import Figure, Run, Work, cached, case, command, require
from .pipeline import clicks

DELAY = 1000
CONNECTIONS = 4
EXAMPLES = Path(__file__).parents[2] / "examples"

WORKER = """
import sys
import onepass as op
scorer = op.Watcher(sys.argv[1]).current()
scorer.predict_proba_one(dict.fromkeys(scorer.columns_, "1"))
"""
# The example's app around a `Live` that does nothing.
EMPTY_SERVICE = """
import sys
import numpy as np, onepass as op
sys.path.insert(0, sys.argv.pop(1))
import service
class Empty:
    answer = np.arange(5), np.full(5, 0.123456789012345)
    def __init__(self, *_, **__): pass
    def prepare(self, items): pass
    def save(self, path): pass
    def rank(self, *_): return self.answer
    def feedback(self, *_, item): return True
op.Live = Empty
service.main()
"""


@case("serving/live/{model}", model="adagrad")
@case("serving/live/{model}", model="auto")
def live_events(small: bool, model: str) -> Work:
    """Serve an event of 26 ids, and learn the one from 1,000 before. River's wait in a deque."""
    _, dicts, y = clicks(20_000)
    labels = (y == 1).tolist()
    learner = op.AutoClassifier if model == "auto" else op.AdaGradClassifier

    def judged(served: list[float]) -> float:
        """The first answers come before any label."""
        return float(log_loss(y[DELAY:], served[DELAY:]))

    def ours(live: op.Live) -> list[float]:
        served = []
        for row, record in enumerate(dicts):
            served.append(live.predict(row, record))
            if row >= DELAY:
                live.feedback(row - DELAY, labels[row - DELAY])
        return served

    def river() -> Run:
        from river import linear_model, metrics, optim

        def serve(theirs: Any) -> list[float]:
            waiting: deque[Any] = deque()
            loss, answers = metrics.LogLoss(), []
            for record, label in zip(dicts, labels, strict=True):
                x = dict.fromkeys(record.items(), 1.0)
                waiting.append((x, label, theirs.predict_proba_one(x)))
                answers.append(waiting[-1][2][True])
                if len(waiting) > DELAY:
                    x, label, served = waiting.popleft()
                    loss.update(label, served)
                    theirs.learn_one(x, label)
            return answers

        return Run(serve, lambda: linear_model.LogisticRegression(optim.AdaGrad()), judged)

    run = Run(ours, lambda: op.Live(learner()), judged)
    return Work(len(dicts), run, {"River": river}, trivial.log_loss(y[DELAY:]))


def _memory_mb(pid: int, key: str) -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


@case("serving/workers")
def workers(small: bool) -> list[Figure]:
    """The default model after 100,000 rows of the click log, as a replay saved it."""
    log = click_log(100_000)
    path = cached("served.onepass", lambda path: op.replay(log, label="click", save=path))
    frozen = cached("frozen.onepass", op.load(path).freeze().save)

    def start(file: Path) -> float:
        return min(command(sys.executable, "-c", WORKER, file).seconds for _ in range(5))

    figures = [
        Figure("from launch to the first answer, frozen file", start(frozen), "s", at_most=0.2),
        Figure("the same, if the worker must freeze it", start(path), "s"),
    ]
    scorer = op.Watcher(path).current()
    figures += [
        Figure("the same, once another worker has it", start(path), "s", at_most=0.2),
        Figure("the shared weights", scorer._core.nbytes / 1e6, "MB"),
    ]
    if sys.platform == "linux":
        code = WORKER + "print(flush=True); input()"
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as worker:
            worker.stdout.readline()
            own = _memory_mb(worker.pid, "Anonymous")
            worker.communicate(b"\n")
        figures.append(Figure("a worker's own memory, Python included", own, "MB"))
    return figures


@contextlib.contextmanager
def _service(*program: object) -> Iterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        options = [f"--port={port}", f"--state={folder}/state", "--window=1s"]
        words = [sys.executable, *map(str, program), *options]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            try:
                if not any("running on" in line for line in process.stderr or ()):
                    raise RuntimeError("the service did not start")
                yield port
            finally:
                process.kill()


def _request(route: str, **body: Any) -> bytes:
    text = json.dumps(body)
    head = f"POST {route} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(text)}\r\n\r\n{text}".encode()


def _load(port: int, seconds: float) -> dict[str, list[float]]:
    """The seconds that each request took, by route. Each connection sends its next request when
    it has an answer, and one ranking in ten gets a click."""
    contexts = [dict(list(record.items())[:20]) for record in clicks(2_000)[1]]
    poller, number = selectors.DefaultSelector(), 0
    latencies: dict[str, list[float]] = {"rank": [], "feedback": []}

    def send(link: socket.socket, click: tuple[int, int] | None) -> None:
        nonlocal number
        if click:
            request = _request("/feedback", event_id=str(click[0]), item=click[1])
        else:
            number += 1
            request = _request("/rank", event_id=str(number), context=contexts[number % 2_000])
        poller.modify(link, selectors.EVENT_READ, (number, time.perf_counter(), bytearray()))
        link.sendall(request)

    with contextlib.ExitStack() as stack:
        # The windows of the first second have yet to end, so nothing would be learned in it.
        start = time.perf_counter() + 1.5
        for _ in range(CONNECTIONS):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            poller.register(link, selectors.EVENT_READ)
            send(link, None)
        while time.perf_counter() < start + seconds:
            for key, _ in poller.select():
                event, sent, answer = key.data
                answer += key.fileobj.recv(1 << 16) or b"closed}"
                if not answer.endswith(b"}"):
                    continue
                if not answer.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(answer.decode())
                items = json.loads(answer.partition(b"\r\n\r\n")[2]).get("items")
                if sent >= start:
                    latencies["rank" if items else "feedback"].append(time.perf_counter() - sent)
                send(key.fileobj, (event, items[0]) if items and event % 10 == 0 else None)
    return latencies


@case("serving/service")
def service(small: bool) -> list[Figure]:
    """`examples/service.py`: the best 5 of 200 items for a context of 20 ids, all learned from."""
    require("fastapi", "uvicorn")
    programs = {
        "the example": [EXAMPLES / "service.py"],
        "empty handlers": ["-c", EMPTY_SERVICE, EXAMPLES],
    }
    figures, seconds = [], 2 if small else 6
    for name, program in programs.items():
        with _service(*program) as port:
            latencies = _load(port, seconds)
        figures.append(Figure(name, sum(map(len, latencies.values())) / seconds, "requests/s"))
        for route, times in latencies.items():
            figures.append(Figure(f"{name}, p99 of {route}", 1e3 * np.quantile(times, 0.99), "ms"))
    return figures
