"""The command line. To accept new output, delete its file in golden/ and run the test twice."""

import contextlib
import gzip
import json
import os
import pty
import re
import subprocess
import sys
import time
from pathlib import Path

import logs
import pytest
from logs import onepass

import onepass as op

GOLDEN = Path(__file__).with_name("golden")
CASES = {
    "replay": "replay log.csv --label click --ignore spend,tier --segment site --window 100",
    "regression": "replay log.csv --label spend --ignore click,tier --model rls --delay 20",
    "compare": "replay log.csv --label tier --model nb --model ftrl --set ftrl.alpha=0.05,0.5",
    "skip": "replay bad.csv --label click --on-error skip",
    "inspect": "inspect m.onepass --top 4",
    "explain": 'inspect m.onepass --weight site=a --explain {"site":"f"}',
    "predict": "predict m.onepass bad.csv --id site --on-error skip",
    "help": "replay --help",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    log = logs.write(folder / "log.csv", logs.events(2000))
    op.replay(log, label="click", ignore=["spend", "tier", "second"], save=folder / "m.onepass")
    (folder / "bad.csv").write_text("site,price,click\na,1.5,1\nb,2\n=c,0.5,0\nd,1,maybe\ne,3,\n")
    (folder / "cut.csv.gz").write_bytes(gzip.compress(log.read_bytes())[:9000])
    (folder / "other.csv").write_text("site,cost\na,1\n")
    (folder / "empty.csv").write_text("site,click\n")
    return folder


def steady(text):
    """Without times, and without the digits that differ between processors."""
    text = re.sub(r"in \d+\.\d\d s", "in _ s", text)
    text = re.sub(r" +ns/row", "  ns/row", text)
    text = re.sub(r" +[\d,]+( +[\d,.]+ [kM]B)$", r"  _\1", text, flags=re.MULTILINE)
    return re.sub(r"(\.\d\d)\d+", r"\1", text)


@pytest.mark.parametrize("name", CASES)
def test_output_is_as_recorded(folder, name):
    done = onepass(*CASES[name].split(), cwd=folder, env=os.environ | {"COLUMNS": "100"})
    assert done.returncode == 0, done.stderr
    golden, found = GOLDEN / f"{name}.txt", steady(done.stdout + done.stderr)
    if not golden.exists():
        golden.write_text(found)
        pytest.fail(f"recorded {golden}; read it and run again")
    assert found == golden.read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("replay bad.csv --label click", "bad.csv, line 3: found 2 fields"),
        ("replay cut.csv.gz --label click", r"cut.csv.gz, line \d+: "),
        ("replay log.csv --label clicks", 'did you mean "click"'),
        ("replay log.csv --label click --ignore sight", 'ignore: there is no column "sight"'),
        ("replay none.csv --label click", "none.csv: No such file"),
        ("replay empty.csv --label click", "no rows"),
        ("replay log.csv --label click --model jungle", "no model 'jungle'; choose from adagrad"),
        ("replay log.csv --label click --model ftrl --set alpha=-1", "alpha must be in the range"),
        ("replay log.csv --label click --set alfa=1", "alfa"),
        ("predict log.csv log.csv", "log.csv is not a onepass model"),
        ("predict m.onepass other.csv", 'other.csv: there is no column "price"'),
        ("predict m.onepass log.csv -o m.onepass", "which is an input"),
    ],
)
def test_a_refusal_is_one_line_that_names_the_cause(folder, words, message):
    done = onepass(*words.split(), cwd=folder)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert re.search(message, done.stderr)


def test_predict_agrees_with_the_frozen_model(folder):
    found = onepass("predict", "m.onepass", "log.csv", cwd=folder).stdout.split()[1:]
    expected = op.load(folder / "m.onepass").freeze().predict_proba(logs.events(2000))[:, 1]
    assert list(map(float, found)) == expected.tolist()


def test_members_are_set_by_name_and_json_is_one_object(folder):
    settings = [
        "--set",
        "estimator=tree",
        "--set",
        "estimator.max_depth=2",
        "--set",
        "n_estimators=3",
    ]
    log = (folder / "log.csv").read_text()
    done = onepass(
        "replay", "-", "--label", "click", "--model", "bagging", *settings, "--json", input=log
    )
    report = json.loads(done.stdout)
    assert report["params"]["estimator"] == {
        "name": "HoeffdingTreeClassifier",
        "params": {"max_depth": 2},
    }
    assert report["rows"] == 2000
    assert report["metrics"]["accuracy"] > report["baseline"]["accuracy"]


def test_it_imports_nothing_slow(folder):
    script = (
        "import sys; from onepass.cli import main;"
        "assert not main('replay log.csv --label click'.split());"
        "assert not main('predict m.onepass log.csv'.split());"
        "assert not main('inspect m.onepass'.split());"
        "assert not {'numpy', 'sklearn', 'rich'} & set(sys.modules)"
    )
    subprocess.run(
        [sys.executable, "-c", script], cwd=folder, stdout=subprocess.DEVNULL, check=True
    )


def test_a_live_pipe_is_answered_row_by_row_and_a_closed_one_quietly(folder):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [*logs.COMMAND, "predict", "m.onepass", "-"]
    with subprocess.Popen(words, cwd=folder, text=True, **pipes) as child:
        print("site,price\na,1", file=child.stdin, flush=True)
        assert child.stdout.readline() == "prediction\n"
        first = float(child.stdout.readline())
        print("f,1", file=child.stdin, flush=True)
        assert float(child.stdout.readline()) > first
        child.stdout.close()
        print("a,1", file=child.stdin, flush=True)
        assert child.stderr.read() == ""


def test_a_terminal_gets_a_bar_and_none_of_the_logs_escapes():
    screen, terminal = pty.openpty()
    words = [*logs.COMMAND, "replay", "-", "--label", "y", "--segment", "[bold]x"]
    streams = {"stdin": subprocess.PIPE, "stdout": terminal, "stderr": terminal}
    shown = b""
    with subprocess.Popen(words, env=os.environ | {"TERM": "xterm"}, **streams) as child:
        os.close(terminal)
        child.stdin.write(b"[bold]x,y\n" + b"\x1b]0;title\x07,1\nb,0\n" * 6000)
        child.stdin.flush()
        while b"12,000 rows" not in shown:
            shown += os.read(screen, 4096)
            time.sleep(0.01)
        child.stdin.close()
        with contextlib.suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
    os.close(screen)
    assert b"[bold]x" in shown
    assert rb"\x1b]0;title\x07" in shown
    assert b"\x07" not in shown


def test_a_swept_setting_outranks_the_option(folder):
    words = "replay log.csv --label click --bits 12 --model adagrad --set bits=8,14 --json"
    board = json.loads(onepass(*words.split(), cwd=folder).stdout)["leaderboard"]
    sizes = {entry["name"]: entry["nbytes"] for entry in board}
    assert sizes["adagrad bits=14"] > 10 * sizes["adagrad bits=8"]


def test_columns_are_listed_in_natural_order(tmp_path):
    records = [{"y": row % 2, "c10": row, "c2": row} for row in range(4)]
    assert "number: c2, c10" in repr(op.replay(records, label="y"))
    (tmp_path / "a.libsvm").write_text("1 3:1\n0 4:1\n")
    assert "features: (unnamed)" in repr(op.replay(tmp_path / "a.libsvm"))


@pytest.mark.parametrize("text", ['{"1":5,"0":2}', "{1: 5, 0: 2}"])
def test_set_takes_a_mapping(tmp_path, text):
    log = logs.write(tmp_path / "log.csv", logs.clicks(300))
    options = ["--label=click", "--model=sgd", f"--set=class_weight={text}", "--json"]
    found = json.loads(logs.onepass("replay", log, *options).stdout)["metrics"]
    weighted = op.SGDClassifier(class_weight={1: 5, 0: 2})
    assert found == op.replay(log, weighted, label="click").metrics
    assert found != op.replay(log, "sgd", label="click").metrics


def test_set_refuses_an_open_bracket():
    done = logs.onepass("replay", "log.csv", "--set=eta0=[0.15")
    assert done.returncode == 1 and "is not closed" in done.stderr
