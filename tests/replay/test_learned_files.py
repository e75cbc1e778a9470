"""A file that a model has learned is not learned again."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import logs
import pandas as pd
import pytest

import onepass as op

RECORDS = logs.clicks(16_000)


def learned(report):
    return report.model.predict_proba(RECORDS[:20]).tolist()


def start(source, **options):
    return op.replay(source, "ftrl", label="click", bits=10, **options)


@pytest.mark.parametrize("name", ["{}.csv", "{}.csv.gz", "{}.parquet"])
def test_a_folder_that_has_grown_gives_its_new_files(tmp_path, name):
    folder, saved = tmp_path / "secret-place", tmp_path / "m.onepass"
    folder.mkdir()
    for day in range(3):
        frame, path = pd.DataFrame(RECORDS[1000 * day :][:1000]), folder / name.format(day)
        frame.to_parquet(path) if "parquet" in name else frame.to_csv(path, index=False)
        report = start(folder, save=saved, resume=saved if day else None)
        assert report.rows == 1000
        path.rename(folder / name.format(f"old-{day}"))
    assert "left out 2 files that the model has already learned" in report.notes[0]
    assert learned(report) == learned(start(RECORDS[:3000]))
    assert b"secret" not in saved.read_bytes()

    idle = op.replay(folder, resume=saved, predictions=tmp_path / "p.csv", report=tmp_path / "r")
    assert (idle.rows, idle.metrics, learned(idle)) == (0, {}, learned(report))
    assert "left out 3 files" in repr(idle)
    assert op.replay(folder, resume=saved, relearn=True).rows == 3000


@pytest.mark.parametrize("old", [10, 12_000])
@pytest.mark.parametrize("form", ["plain", "unterminated", "utf-16", "appended gzip", "rotated"])
def test_a_file_that_has_grown_gives_its_new_rows(tmp_path, form, old):
    lines = logs.write(tmp_path / "all.csv", RECORDS).read_text().splitlines(keepends=True)
    early, late = "".join(lines[: old + 1]), "".join(lines[old + 1 :])
    before, after = {
        "plain": (early.encode(), (early + late).encode()),
        "unterminated": (early[:-1].encode(), (early + late).encode()),
        "utf-16": (early.encode("utf-16"), (early + late).encode("utf-16")),
        "appended gzip": (
            first := gzip.compress(early.encode()),
            first + gzip.compress(late.encode()),
        ),
        "rotated": (early.encode(), gzip.compress((early + late).encode())),
    }[form]
    (log := tmp_path / "log").write_bytes(before)
    model = start(log).model
    log.write_bytes(after)
    report = op.replay(log, model)
    assert report.rows == len(RECORDS) - old
    assert "only the rows after that" in str(report.notes)
    assert learned(report) == learned(op.replay(RECORDS[old:], model))
    assert op.replay(log, report.model).rows == 0


def test_a_file_that_was_rewritten_is_learned_with_a_note(tmp_path):
    model = start(logs.write(tmp_path / "log.csv", RECORDS)).model
    report = op.replay(logs.write(tmp_path / "log.csv", RECORDS[:9000] + RECORDS[9001:]), model)
    assert report.rows == len(RECORDS) - 1
    assert "may have been learned again" in report.notes[0]


def test_a_file_without_rows_hides_no_later_one(tmp_path):
    (tmp_path / "0.csv").write_text("site,price,click\n")
    logs.write(tmp_path / "1.csv", RECORDS[:100])
    model = start(tmp_path).model
    report = op.replay(logs.write(tmp_path / "2.csv", RECORDS[100:300]), model)
    assert (report.rows, report.notes) == (200, [])


def test_workers_and_checkpoints_leave_out_the_same_files(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    logs.write(folder / "0.csv", RECORDS[:500])
    logs.write(folder / "1.csv", RECORDS[500:700])
    with ThreadPoolExecutor(2) as pool:
        model = start(folder, executor=pool).model
        logs.write(folder / "1.csv", RECORDS[500:1000])
        logs.write(folder / "2.csv", [*RECORDS[1000:1500], RECORDS[0] | {"click": "x"}])
        shared = op.replay(folder, model, executor=pool, on_error="skip")
        assert shared.rows == 800
        assert op.replay(folder, shared.model, executor=pool).rows == 0

    with pytest.raises(ValueError, match="line 502"):
        op.replay(folder, model, checkpoint=tmp_path / "ck", checkpoint_every=0)
    resumed = op.replay(folder, resume=tmp_path / "ck", on_error="skip")
    assert resumed.rows == 800
    assert op.replay(folder, resumed.model).rows == 0


def test_models_are_compared_on_files_that_are_new_to_all(tmp_path):
    log = logs.write(tmp_path / "log.csv", RECORDS[:100])
    models = {"old": start(log).model, "new": "ftrl"}
    with pytest.raises(ValueError, match="some of the models have learned more of this file"):
        op.compare(log, models)
    assert op.compare(log, models, relearn=True).best.rows == 100
