"""Workers that watch a model file."""

import gc
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from logs import clicks

import onepass as op

RECORD = {"site": "a", "price": 0.5}
WORKER = f"""
import sys
import onepass as op
watcher = op.Watcher(sys.argv[1])
for line in sys.stdin:
    chance = watcher.current().predict_proba_one({RECORD})[1]
    print(chance, any(name in sys.modules for name in ("sklearn", "numpy")), flush=True)
"""


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    """Lists the files of shared weights, which go to this test's own folder."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return lambda: list(tmp_path.glob("onepass-weights-*/*.weights"))


@pytest.fixture(scope="module")
def models():
    return [op.replay(clicks(2000, seed), label="click", bits=16).model for seed in range(2)]


def chance(scorer):
    return scorer.predict_proba_one(RECORD)[1]


@pytest.mark.parametrize("form", [lambda model: model, op.Pipeline.freeze, op.Live])
def test_a_new_file_is_picked_up_between_requests(form, models, tmp_path, images):
    form(models[0]).save(path := tmp_path / "model")
    watcher = op.Watcher(path)
    old = watcher.current()
    assert watcher.current() is old
    form(models[1]).save(path)
    assert chance(watcher.current()) == chance(models[1].freeze())
    assert chance(old) == chance(models[0].freeze())
    assert len(images()) == 2
    del old, watcher
    gc.collect()
    assert images() == []


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [flip, Path.unlink, lambda path: path.write_bytes(b""), lambda path: os.truncate(path, 999)],
)
def test_a_damaged_file_leaves_the_old_model_serving(damage, models, tmp_path, caplog):
    models[0].save(path := tmp_path / "model")
    watcher = op.Watcher(path)
    damage(path)
    assert {chance(watcher.current()) for _ in range(3)} == {chance(models[0].freeze())}
    assert str(path) in str(watcher.error)
    assert len(caplog.records) == 1
    with pytest.raises((OSError, ValueError)):
        op.Watcher(path)
    models[1].save(path)
    assert chance(watcher.current()) == chance(models[1].freeze())
    assert watcher.error is None


def test_a_shared_scorer_saves_and_explains_like_any_other(tmp_path):
    model = op.replay(clicks(500), "fm", label="click").model
    model.save(tmp_path / "model")
    op.Watcher(tmp_path / "model").current().save(tmp_path / "shared")
    model.freeze().save(tmp_path / "private")
    assert (tmp_path / "shared").read_bytes() == (tmp_path / "private").read_bytes()


@pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs permissions")
def test_a_folder_that_others_can_write_to_is_not_used(models, tmp_path, images):
    folder = tmp_path / f"onepass-weights-{os.getuid()}"
    folder.mkdir()
    folder.chmod(0o777)
    models[0].save(tmp_path / "model")
    watcher = op.Watcher(tmp_path / "model")
    assert chance(watcher.current()) == chance(models[0].freeze())
    assert images() == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_processes_map_one_copy_and_import_no_scikit_learn(models, tmp_path, images):
    models[0].save(path := tmp_path / "model")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    command = [sys.executable, "-c", WORKER, path]
    with subprocess.Popen(command, **options) as one, subprocess.Popen(command, **options) as two:
        for model in models:
            model.save(path)
            for worker in (one, two):
                print(file=worker.stdin)
                assert worker.stdout.readline().split() == [str(chance(model.freeze())), "False"]
        (image,) = images()
        for worker in (one, two):
            maps = Path(f"/proc/{worker.pid}/maps").read_text()
            spans = re.findall(rf"^(\w+)-(\w+) .* {re.escape(str(image))}$", maps, re.MULTILINE)
            mapped = sum(int(end, 16) - int(start, 16) for start, end in spans)
            assert mapped > 0.9 * model.freeze()._core.nbytes
            worker.kill()
    # What killed workers leave behind goes when the next one starts.
    models[0].save(path)
    watcher = op.Watcher(path)
    assert watcher.error is None and len(images()) == 1 and images() != [image]
