"""The files of a run: replaced together or not at all, used by one run, and free of identities."""

import errno
import json
import os
import resource
import subprocess
import sys

import logs
import pytest

import onepass as op

RECORDS = logs.clicks(3000)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def limited(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.mark.parametrize("predictions", ["p.csv", "p.parquet"])
def test_a_failed_save_leaves_every_old_output(tmp_path, predictions):
    outputs = {"predictions": predictions, "checkpoint": "ck", "save": "m", "report": "r.html"}
    words = ["replay", "log.csv", "--label=click", *(f"--{k}={v}" for k, v in outputs.items())]
    logs.write(tmp_path / "log.csv", RECORDS[:200])
    assert logs.onepass(*words, cwd=tmp_path).returncode == 0
    logs.write(tmp_path / "log.csv", RECORDS[200:400])
    before = contents(tmp_path)
    for name in (predictions, "ck", "r.html"):
        done = logs.onepass(*words, cwd=tmp_path, preexec_fn=limited(len(before[name]) * 3 // 4))
        assert done.returncode == 1 and f"too large (errno {errno.EFBIG})" in done.stderr
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "call",
    [
        "op.replay('log.csv', label='click').model.save('out')",
        "op.replay('log.csv', label='click', checkpoint='out')",
        *(
            f"op.predict('m', 'log.csv', 'out.{end}')"
            for end in ("csv", "csv.gz", "zst", "parquet")
        ),
    ],
)
def test_a_failed_write_has_its_errno(tmp_path, call):
    op.replay(logs.write(tmp_path / "log.csv", RECORDS), label="click", save=tmp_path / "m")
    script = f"import onepass as op\ntry: {call}\nexcept OSError as e: print(e.errno, e.filename)"
    command = [sys.executable, "-B", "-c", script]
    found = subprocess.check_output(command, cwd=tmp_path, preexec_fn=limited(500), text=True)
    assert found.startswith(f"{errno.EFBIG} ") and "out" in found


def test_outputs_are_taken_back_if_a_later_one_cannot_be_put_in_place(tmp_path):
    def rows():
        yield from logs.clicks(10_100)
        (tmp_path / "p.csv").mkdir()

    (tmp_path / "m").write_text("earlier")
    with pytest.raises(IsADirectoryError):
        op.replay(rows(), label="click", predictions=tmp_path / "p.csv", save=tmp_path / "m")
    assert (tmp_path / "m").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["m", "p.csv"]


def test_a_checkpoint_serves_one_run_at_a_time(tmp_path):
    log, checkpoint = logs.write(tmp_path / "log.csv", RECORDS), tmp_path / "ck"
    (tmp_path / "link").symlink_to(checkpoint)
    others = []

    def rows():
        yield from logs.clicks(11_000)
        for option in (f"--resume={checkpoint}", f"--checkpoint={tmp_path / 'link'}"):
            others.append(logs.onepass("replay", log, "--label=click", option))
        with pytest.raises(ValueError, match="in use by another run"):
            op.replay(log, resume=checkpoint)

    assert op.replay(rows(), label="click", checkpoint=checkpoint).rows == 11_000
    assert [(done.returncode, "in use" in done.stderr) for done in others] == [(1, True)] * 2
    assert op.replay(log, label="click", checkpoint=checkpoint).rows == 3000
    assert sorted(os.listdir(tmp_path)) == ["ck", "link", "log.csv"]


@pytest.mark.parametrize(
    ("source", "checkpoint", "is_refused"),
    [
        ("logs", "logs/ck", True),
        ("logs", "logs/may/ck", True),
        ("logs", "logs/run.onepass", True),
        ("logs/*", "logs/ck", True),
        ("logs/m*", "logs/may/ck", True),
        ("**/*.csv", "ck.csv", True),
        (["logs/may/1.csv", "logs/may/*"], "logs/may/../may/ck", True),
        ("logs", "ck", False),
        ("logs", "logs/_ck", False),
        ("logs/*", "logs/.ck", False),
        ("logs/*/*.csv", "logs/may/ck", False),
    ],
)
def test_a_checkpoint_among_the_logs(tmp_path, monkeypatch, source, checkpoint, is_refused):
    monkeypatch.chdir(tmp_path)
    os.makedirs("logs/may")
    logs.write("logs/may/1.csv", RECORDS[:50])
    options = {"label": "click", "checkpoint": checkpoint, "predictions": "p.out"}
    if is_refused:
        with pytest.raises(ValueError, match="could not be resumed"):
            op.replay(source, **options)
        assert not os.path.exists(checkpoint)
    else:
        assert op.replay(source, **options).metrics == op.replay(source, resume=checkpoint).metrics


def test_a_checkpoint_that_a_shell_lists_with_the_logs_is_no_log(tmp_path):
    logs.write(tmp_path / "log.csv", RECORDS)
    options = {"label": "click", "checkpoint": tmp_path / "ck", "resume": tmp_path / "ck"}
    assert [op.replay(sorted(tmp_path.iterdir()), **options).rows for _ in "ab"] == [3000] * 2


def test_a_name_that_is_too_long_is_refused_before_the_run(tmp_path):
    rows = iter(RECORDS)
    with pytest.raises(OSError, match="too long"):
        op.replay(rows, label="click", save=tmp_path / ("m" * 300))
    assert len(list(rows)) >= 2999


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.csv", "{y},a,1", ["ann@x.org,a,1", '1,a,"say \\""ann@x.org"', "1,ann@x.org"]),
        ("a.vw", "{y} | a", ["ann@x.org | a", "1 ann@x.org 1 1 | a"]),
        ("a.libsvm", "{y} 1:1", ["1 ann@x.org", "1,ann@x.org 1:1"]),
        (
            "a.jsonl",
            '{{"y": {y}, "a": 1}}',
            ['{"y": "ann@x.org"}', '{"a": ann@x.org}', '"ann@x.org'],
        ),
    ],
)
def test_bad_rows_are_described_without_their_cells(tmp_path, name, good, bad):
    is_table = name == "a.csv"
    lines = ["y,site,w"] * is_table + [good.format(y=row % 2) for row in range(300)] + bad
    (tmp_path / name).write_text("\n".join(lines) + "\n")
    options = {"weight": "w"} if is_table else {}
    options |= {"label": "y"} if name in ("a.csv", "a.jsonl") else {}
    files = {"checkpoint": tmp_path / "ck", "report": tmp_path / "r.html", "save": tmp_path / "m"}
    report = op.replay(tmp_path / name, on_error="skip", **options, **files)
    assert report.skipped == len(bad) and f"line {301 + is_table}: " in report.skipped_rows[0]
    assert "x.org" not in json.dumps(report.to_dict())
    assert [path.name for path in files.values() if b"x.org" in path.read_bytes()] == []
