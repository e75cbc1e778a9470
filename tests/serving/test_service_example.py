"""The example service, started as a user starts it."""

import contextlib
import http.client
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import onepass as op

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")
EXAMPLE = Path(__file__).parents[2] / "examples" / "service.py"


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def service(state, save_every):
    """Yields the process, and a function that calls one of its routes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    def call(route, status=200, **body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
            headers = {"content-type": "application/json"}
            link.request("POST" if body else "GET", route, json.dumps(body), headers)
            answer = link.getresponse()
            assert answer.status == status
            return json.load(answer)

    options = [f"--port={port}", f"--state={state}", f"--save-every={save_every}", "--window=1h"]
    command = [sys.executable, EXAMPLE, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(f"running on http://127.0.0.1:{port}" in line for line in process.stderr)
            yield process, call
        finally:
            process.kill()


def test_a_killed_service_has_everything_up_to_its_last_save(tmp_path):
    state = tmp_path / "state"
    with service(state, 0.3) as (process, call):

        def visit(number):
            best = call("/rank", event_id=str(number), context={"user": f"u{number % 5}"}, k=3)
            if number % 2:
                assert call("/feedback", event_id=str(number), item=best["items"][0])["joined"]
            return best

        with ThreadPoolExecutor(4) as pool:
            shown = list(pool.map(visit, range(100)))
        call("/rank", 422, event_id="x", context={}, k=10**6)
        assert "index" in call("/feedback", 422, event_id="0", item=-1)["detail"]
        counts = call("/metrics")["counts"]
        assert (counts["served"], counts["labelled"]) == (300, 50)
        wait_until(lambda: state.exists() and op.load(state).counts == counts)

    with service(state, 3600) as (process, call):
        assert call("/metrics")["counts"] == counts
        assert call("/rank", event_id="7", context={"user": "u2"}, k=3) == shown[7]
        assert call("/feedback", event_id="0", item=shown[0]["items"][1])["joined"]
        assert not call("/feedback", event_id="1", item=shown[1]["items"][0])["joined"]
        if sys.platform != "win32":
            process.terminate()
            process.wait(60)
            assert op.load(state).counts["labelled"] == 51
