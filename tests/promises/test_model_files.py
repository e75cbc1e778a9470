"""Promise 7: a model file is whole or refused."""

import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from registry import CASES, answers, learn

import onepass as op


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_file_is_whole_or_refused(case, tmp_path):
    X, y = case.data()
    model, path = learn(case.make(), X, y), tmp_path / "model.onepass"
    model.save(path)
    assert_array_equal(answers(op.load(path), X), answers(model, X))
    whole = path.read_bytes()
    for at in np.linspace(0, len(whole) - 1, 12, dtype=int):
        flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, whole + whole[: at + 1]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"model\.onepass is (damaged|not a onepass)"):
                op.load(path)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_blank_learner_can_be_saved(case, tmp_path):
    X, y = case.data()
    case.make().save(tmp_path / "blank")
    expected = answers(learn(case.make(), X, y), X)
    assert_array_equal(answers(learn(op.load(tmp_path / "blank"), X, y), X), expected)


def test_a_pickle_is_not_opened(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(op.FTRLClassifier()))
    with pytest.raises(ValueError, match="is not a onepass model"):
        op.load(tmp_path / "model")


def test_a_run_of_bandits_does_not_resume_a_plain_model(tmp_path):
    log, model = tmp_path / "log.csv", tmp_path / "model"
    log.write_text("x,shown,p,y\n" + "1,a,0.5,1\n2,b,0.5,0\n" * 10)
    op.replay(log, "adagrad", label="y", save=model)
    with pytest.raises(ValueError, match="model is not a onepass bandit"):
        op.replay(log, label="y", action="shown", propensity="p", resume=model)


def test_missing_places_raise_the_usual_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        op.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        op.FTRLClassifier().save(tmp_path / "absent" / "model")
    with pytest.raises(OSError, match="not a regular file"):
        op.FTRLClassifier().save(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="uses links and permission bits")
def test_saving_keeps_links_and_permissions(tmp_path):
    target, link = tmp_path / "private", tmp_path / "current"
    target.touch(mode=0o600)
    link.symlink_to(target)
    op.FTRLClassifier(alpha=0.7).save(link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert op.load(target).alpha == 0.7
    assert sorted(tmp_path.iterdir()) == [link, target]


def test_a_kill_while_saving_leaves_a_whole_file(tmp_path):
    X = np.random.default_rng(0).normal(size=(2, 200_000))
    model, path = op.AdaGradClassifier().fit(X, [0, 1]), tmp_path / "model"
    model.save(path)
    forever = (
        "import sys; from onepass._core import Core\n"
        "core = Core.load(sys.argv[1]); print(flush=True)\n"
        "while True: core.save(sys.argv[1])"
    )
    for delay in (0.003, 0.011, 0.029):
        with subprocess.Popen(
            [sys.executable, "-c", forever, path], stdout=subprocess.PIPE
        ) as saver:
            assert saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        assert_array_equal(op.load(path).coef_, model.coef_)
