"""What a release learned from times, UUIDs and decimals keeps the meaning that it had."""

import gzip
import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from saved import typed

import onepass as op

PINNED = pickle.loads(gzip.decompress((Path(__file__).parent / "v1/typed.pickle.gz").read_bytes()))


@pytest.mark.parametrize("case", PINNED["models"], ids="-".join)
def test_a_pinned_model_reads_each_container_as_it_did(case):
    saved, expected = PINNED["models"][case]
    assert_allclose(typed.answers(pickle.loads(saved)), expected, rtol=1e-4)


@pytest.mark.parametrize("kind", typed.LOGS)
def test_a_pinned_checkpoint_resumes_on_its_input(tmp_path, kind):
    saved, metrics = PINNED["checkpoints"][kind]
    (path := tmp_path / "checkpoint").write_bytes(saved)
    shutil.unpack_archive(Path(__file__).parent / "v1/typed-logs.zip", tmp_path)
    log = sorted(tmp_path.glob(f"*.{kind}")) or typed.log(kind, tmp_path)
    report = op.replay(log, resume=path, on_error="skip")
    assert {key: report.metrics[key] for key in metrics} == pytest.approx(metrics, 1e-4)
