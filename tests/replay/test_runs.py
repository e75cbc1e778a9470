import gzip
import signal
import subprocess
import time

import logs
import pandas as pd
import pytest

import onepass as op

RECORDS = logs.only(logs.events(40_000), "site", "price", "second", "click")
OPTIONS = {"label": "click", "delay": 100, "segment": "site", "id": "second", "bits": 12}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return logs.write(tmp_path_factory.mktemp("runs") / "log.csv", RECORDS)


def results(report):
    timed = ("seconds", "model_seconds", "name")
    kept = {key: value for key, value in report.to_dict().items() if key not in timed}
    return kept, report._core.with_learner(report._core).__reduce__()[1]


def test_threads_and_block_bounds_change_no_bit(log, tmp_path):
    parts = [
        logs.write(tmp_path / f"{at}.csv", RECORDS[at : at + 7001]) for at in range(0, 40_000, 7001)
    ]
    found = []
    for source, threads in [(log, 1), (log, 2), (log, 5), (parts, 3)]:
        report = op.replay(source, threads=threads, predictions=tmp_path / "p.out", **OPTIONS)
        found.append((results(report), (tmp_path / "p.out").read_bytes()))
    assert all(other == found[0] for other in found)


def test_the_first_bad_row_is_the_one_reported(tmp_path):
    records = [
        r | {"click": "x"} if row > 20_000 and row % 999 == 0 else r
        for row, r in enumerate(RECORDS)
    ]
    with pytest.raises(ValueError, match="line 20981: "):
        op.replay(logs.write(tmp_path / "bad.csv", records), label="click", threads=8)


def test_compared_models_get_the_results_of_their_own_runs(log, tmp_path):
    models = {
        "slow": op.FTRLClassifier(alpha=0.001),
        "fast": op.FTRLClassifier(alpha=0.1),
        "sparse": op.FTRLClassifier(l1=20),
        "bayes": "nb",
        "raw": op.Pipeline(op.Encoder(numeric="standardize"), op.AdaGradClassifier()),
    }
    board = op.compare(log, models, save=tmp_path / "m", predictions=tmp_path / "p.csv", **OPTIONS)
    for name, model in models.items():
        alone = op.replay(log, model, predictions=tmp_path / "alone.csv", **OPTIONS)
        assert results(alone) == results(board[name])
        assert logs.column(tmp_path / "alone.csv") == logs.column(tmp_path / "p.csv", name)
    losses = [report.metrics["log_loss"] for report in board.values()]
    assert losses == sorted(losses)
    assert op.load(tmp_path / "m").predict_proba_one(
        RECORDS[0]
    ) == board.best.model.predict_proba_one(RECORDS[0])
    assert models["raw"]._core is None


def test_a_saved_model_goes_on_as_if_unbroken(tmp_path):
    saved, whole = tmp_path / "m.onepass", op.replay(RECORDS[:4000], label="click").model
    first = op.replay(RECORDS[:2000], label="click", save=saved).model
    before = first.predict_proba_one(RECORDS[0])
    for report in (
        op.replay(RECORDS[2000:4000], resume=saved),
        op.replay(RECORDS[2000:4000], first),
    ):
        assert (report.model.predict_proba(RECORDS[:50]) == whole.predict_proba(RECORDS[:50])).all()
    assert first.predict_proba_one(RECORDS[0]) == before
    with pytest.raises(ValueError, match="has learned with bits=20"):
        op.replay(RECORDS[:10], resume=saved, bits=18)


@pytest.mark.parametrize(
    ("stop", "name"),
    [(signal.SIGKILL, "p.csv"), (signal.SIGINT, "p.parquet"), (signal.SIGTERM, "p.csv.gz")],
)
def test_a_stopped_run_resumes_to_the_same_bits(log, tmp_path, stop, name):
    unbroken = op.replay([log] * 4, predictions=tmp_path / f"whole-{name}", **OPTIONS)
    out, checkpoint, saved = tmp_path / name, tmp_path / "run.ck", tmp_path / "m.onepass"
    saved.write_bytes(b"an older model")
    options = [word for key, value in OPTIONS.items() for word in (f"--{key}", str(value))]
    files = ["--predictions", out, "--checkpoint", checkpoint, "--save", saved]
    words = ["replay", *[log] * 4, *options, *files, "--checkpoint-every", "0"]
    with subprocess.Popen([*logs.COMMAND, *words], stderr=subprocess.PIPE, text=True) as child:
        spool = tmp_path / "run.ck.predictions"
        while child.poll() is None and not (spool.exists() and spool.stat().st_size > 300_000):
            time.sleep(0.001)
        child.send_signal(stop)
        message = child.communicate()[1]
    assert child.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    assert stop == signal.SIGKILL or f"go on with --resume {checkpoint}" in message
    assert (saved.read_bytes(), out.exists()) == (b"an older model", False)

    with pytest.raises(ValueError, match="unfinished run"):
        op.replay([log] * 4, checkpoint=checkpoint, **OPTIONS)
    with pytest.raises(ValueError, match=r"had delay=100\.0, not 5\.0"):
        op.replay([log] * 4, resume=checkpoint, delay=5)
    with pytest.raises(ValueError, match="input has changed"):
        op.replay([log] * 3, resume=checkpoint)
    for _ in range(2):
        assert results(op.replay([log] * 4, resume=checkpoint, predictions=out)) == results(
            unbroken
        )
        assert out.read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


def test_predictions_in_each_container(tmp_path):
    records = [
        record | {"note": "=1+1" if row else 'a,"b"'} for row, record in enumerate(RECORDS[:9000])
    ]
    for name in ("p.csv", "p.tsv.gz", "p.parquet"):
        op.replay(records, label="click", id=["second", "note"], predictions=tmp_path / name)
    table = pd.read_csv(tmp_path / "p.csv", engine="pyarrow")
    assert table["second"].tolist() == [record["second"] for record in records]
    assert table["note"][:2].tolist() == ['a,"b"', "'=1+1"]
    assert gzip.decompress((tmp_path / "p.tsv.gz").read_bytes()).startswith(b"second\tnote\t")
    parquet = pd.read_parquet(tmp_path / "p.parquet")
    assert parquet["note"][1] == "=1+1"
    assert parquet.drop(columns="note").equals(table.drop(columns="note"))


def test_no_output_replaces_an_input_or_another_output(log, tmp_path):
    (tmp_path / "link").symlink_to(log)
    for option in ("save", "predictions", "checkpoint", "report"):
        with pytest.raises(ValueError, match="which is an input"):
            op.replay(log, label="click", **{option: tmp_path / "link"})
    with pytest.raises(ValueError, match="would replace"):
        op.replay(log, label="click", save=tmp_path / "x", predictions=tmp_path / "x")
    rows = iter(RECORDS)
    with pytest.raises(FileNotFoundError):
        op.replay(rows, label="click", save=tmp_path / "nowhere" / "m")
    assert len(list(rows)) > 39_000


def test_a_failed_run_leaves_files_as_they_were(tmp_path):
    files = {"save": tmp_path / "m", "predictions": tmp_path / "p.csv"}
    for path in files.values():
        path.write_text("earlier")
    with pytest.raises(ValueError, match="row 15000"):
        op.replay([*RECORDS[:15_000], {"click": "x"}], label="click", **files)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2


def test_initial_predictions_and_tags_of_vw_text(tmp_path):
    lines = [f"{100 + row % 2} 1 100 'r{row}| x{row % 2}\n" for row in range(300)]
    (tmp_path / "a.vw").write_text("".join(lines))
    op.replay(tmp_path / "a.vw", "ftrl", task="regression", predictions=tmp_path / "p.csv")
    rows = [list(row.values()) for row in logs.read(tmp_path / "p.csv")]
    assert rows[0] == ["r0", "100.0"]
    assert float(rows[-1][1]) == pytest.approx(101, abs=0.2)


def test_a_tag_is_no_feature(tmp_path):
    labels = [record["click"] for record in RECORDS[:300]]
    (tmp_path / "tagged.vw").write_text("".join(f"{y} 'was{y}|n x\n" for y in labels))
    (tmp_path / "plain.vw").write_text("".join(f"{y} |n x\n" for y in labels))
    assert op.replay(tmp_path / "tagged.vw").metrics == op.replay(tmp_path / "plain.vw").metrics


def test_the_columns_of_a_run_add_to_those_of_its_pipeline():
    model = op.Pipeline(op.Encoder(12, ignore=["price"]), op.FTRLClassifier())
    report = op.replay(RECORDS[:100], model, label="click", ignore=["second"])
    assert [c["name"] for c in report.columns if c["kind"] != "ignored"] == ["site"]


def test_a_class_is_no_model():
    with pytest.raises(TypeError, match=r"FTRLClassifier\(\), not a class"):
        op.replay(RECORDS[:100], op.FTRLClassifier, label="click")


def test_columns_without_names_do_not_shift_into_the_place_of_the_label(tmp_path):
    log, out = tmp_path / "log.csv", tmp_path / "p.csv"
    log.write_text("".join(f"{row % 2},{row % 5},{row}\n" for row in range(50)))
    model = op.replay(log, label=0, ignore=2, bits=8).model
    log.write_text(",1,50\n,2,51\n")
    assert op.predict(model, log, out, header=False)["rows"] == 2
    expected = out.read_text()
    log.write_text("1,50\n2,51\n")
    assert op.predict(model, log, out, header=False)["rows"] == 2
    assert out.read_text() == expected
    with pytest.raises(ValueError, match="add an empty column 0"):
        op.predict(model, [{"0": 1, "1": 50}], out)
