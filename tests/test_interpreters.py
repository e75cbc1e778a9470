"""Interpreters that the extension cannot run in."""

import runpy
import sys
from unittest.mock import Mock, patch

import pytest

import onepass as op


def test_a_python_whose_gil_is_forced_off_is_refused():
    with pytest.raises(ImportError, match="needs the GIL"), patch.object(sys, "flags", Mock(gil=0)):
        runpy.run_path(op.__file__)
