"""Interpreters that the extension cannot run in."""

import subprocess
import sys


def test_a_python_whose_gil_is_forced_off_is_refused():
    script = (
        "import sys, types; sys.flags = types.SimpleNamespace(gil=0, verbose=0); import onepass"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "ImportError: onepass needs the GIL" in done.stderr
