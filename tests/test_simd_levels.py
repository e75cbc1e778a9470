"""Every set of vector instructions that this CPU has gives the same models, to rounding."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from registry import CASES, answers, learn

import onepass as op


def all_answers():
    found = {}
    for case in CASES:
        for classes, width in [(2, 37), (3, 5)]:
            X, y = case.data(rows=200, width=width, classes=classes)
            found[str(case), classes] = answers(learn(case.make(), X, y), X), case.tolerance
    return op.simd_level(), found


@pytest.mark.parametrize("level", sorted({"avx2", "portable"} - {op.simd_level()}))
def test_level(level):
    script = (
        "import pickle, sys, test_simd_levels as tests\n"
        "sys.stdout.buffer.write(pickle.dumps(tests.all_answers()))"
    )
    child = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | {"ONEPASS_SIMD": level},
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        check=True,
    )
    used, found = pickle.loads(child.stdout)
    if used == op.simd_level():
        pytest.skip(f"this CPU has no separate {level}")
    assert used == level
    for name, (expected, tolerance) in all_answers()[1].items():
        assert_allclose(
            found[name][0], expected, 100 * tolerance, 100 * tolerance, err_msg=str(name)
        )
