import importlib.util
import os
from pathlib import Path

import pytest

import onepass as op


@pytest.fixture
def data_dir():
    """The folder of public data sets. They are not part of the project."""
    folder = os.environ.get("ONEPASS_DATA")
    if not folder:
        pytest.skip("ONEPASS_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def set_threads():
    yield op.set_threads
    op.set_threads(0)


def pytest_terminal_summary(terminalreporter):
    """Name the peers whose comparisons could not run."""
    for peer in ("river", "vowpalwabbit"):
        if importlib.util.find_spec(peer) is None:
            terminalreporter.write_line(
                f"{peer} is missing, so its tests were skipped", yellow=True
            )
