"""Sharded runs, on threads and on a real local Dask cluster."""

import json
import os
import pickle
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import onepass as op
from onepass.cli import main
from onepass.runs.distributed import _rounds

ROWS = 300_000


def clicks(rows, seed=0):
    world, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    columns, score = {"x": rng.normal(size=rows).round(3)}, 0
    for name, size in {"site": 30, "ad": 1000, "user": 10_000}.items():
        ids = rng.integers(size, size=rows)
        columns[name], score = (
            np.char.add(name[0], ids.astype(str)),
            score + world.normal(size=size)[ids],
        )
    return pl.DataFrame(
        {"click": (score + columns["x"] + rng.logistic(size=rows) > 0) * 1, **columns}
    )


def shards(frame, count, folder):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // count))):
        part.write_csv(folder / f"day-{number}.csv")
    return folder


@pytest.fixture(scope="module")
def frame():
    return clicks(ROWS)


@pytest.fixture(scope="module")
def log(frame, tmp_path_factory):
    return shards(frame, 8, tmp_path_factory.mktemp("log"))


@pytest.fixture(scope="module")
def client():
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=no_dashboard,
            silence_logs=100,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture
def many_copies(monkeypatch):
    """Lets a short log reach as many copies as a long one."""
    monkeypatch.setattr(_rounds, "ROWS_PER_SQUARED_COPY", 256)


def state(report):
    return pickle.dumps(report._core)


@pytest.mark.parametrize("model", ["adagrad", "ftrl"])
@pytest.mark.parametrize("count", [2, 8, 32])
def test_held_out_loss_is_that_of_a_sequential_run(frame, threads, tmp_path, model, count):
    folder, held_out = shards(frame, count, tmp_path), clicks(30_000, seed=1)
    alone = op.replay(folder, model, label="click", bits=18)
    sharded = op.replay(folder, model, label="click", bits=18, executor=threads)
    losses = [
        log_loss(held_out["click"], r.model.predict_proba(held_out)) for r in (sharded, alone)
    ]
    assert losses[0] < 1.01 * losses[1]
    assert sharded.rows == sharded._core.rows_learned == ROWS
    assert f"sharded run: {count} shards" in repr(sharded)
    assert "merged" in sharded.notes[-1]


def test_every_executor_gives_the_same_model(log, client, threads, many_copies):
    options = {"label": "click", "bits": 16}
    expected = op.replay(log, executor=threads, **options)
    assert "up to 8 copies" in expected.notes[-1]
    for executor in (client, client.get_executor(), client.scheduler.address):
        found = op.replay(log, executor=executor, **options)
        assert state(found) == state(expected)
        assert found.metrics == expected.metrics
    assert state(op.replay(log, executor=threads, threads=3, **options)) == state(expected)


def test_least_squares_is_exact(frame, threads, tmp_path, many_copies):
    folder = shards(frame.select("click", "x", "site"), 5, tmp_path)
    options = {"label": "x", "numeric": "raw"}
    alone = op.replay(folder, op.RLSRegressor(), **options).model
    sharded = op.replay(folder, op.RLSRegressor(), executor=threads, **options).model
    assert_allclose(sharded.predict(frame[:100]), alone.predict(frame[:100]), atol=1e-9)


def test_categories_and_classes_that_only_late_shards_have(threads, tmp_path, many_copies):
    day = np.arange(6).repeat(12_000)
    names = np.char.add("day", day.astype(str))
    frame = pl.DataFrame({"y": np.char.add("class", day.astype(str)), "day": names})
    report = op.replay(shards(frame, 6, tmp_path), "nb", label="y", executor=threads)
    assert report.rows == report._core.rows_learned == len(frame)
    assert sorted(report.classes) == frame["y"].unique().sort().to_list()
    assert not any("fewer than two" in note for note in report.notes)
    assert (report.model.predict(frame[::1000]) == frame["y"][::1000].to_numpy()).all()
    dense = op.replay(
        shards(frame.with_columns(y=day), 6, tmp_path), "rls", label="y", executor=threads
    )
    assert dense.rows == len(frame)
    assert_allclose(dense.model.predict(frame[::1000]), day[::1000], atol=1e-3)


def test_parquet_is_sharded_by_row_group(frame, client, tmp_path):
    frame.write_parquet(tmp_path / "log.parquet", row_group_size=50_000)
    report = op.replay(tmp_path / "log.parquet", label="click", bits=16, executor=client)
    assert report.rows == ROWS
    assert "6 shards" in report.notes[-1]


def test_a_bad_row_is_reported_with_its_file_and_line(frame, client, tmp_path):
    folder = shards(frame, 3, tmp_path)
    with (folder / "day-1.csv").open("a") as file:
        file.write("1,2\n")
    with pytest.raises(ValueError, match=r"day-1\.csv, line 100002"):
        op.replay(folder, label="click", bits=16, executor=client)
    report = op.replay(folder, label="click", bits=16, executor=client, on_error="skip")
    assert (report.rows, report.skipped) == (ROWS, 1)
    assert "day-1.csv, line 100002" in report.skipped_rows[0]


def test_empty_and_compressed_shards(frame, threads, tmp_path):
    frame[:40_000].write_csv(tmp_path / "a.csv.gz", compression="gzip")
    (tmp_path / "b.csv").touch()
    frame[:0].write_csv(tmp_path / "c.csv")
    frame[40_000:60_000].write_csv(tmp_path / "d.csv")
    assert op.replay(tmp_path, label="click", bits=16, executor=threads).rows == 60_000


def test_compare_is_exact(log, client):
    models = {"a": "adagrad", "f": "ftrl", "tree": "tree"}
    options = {"label": "click", "bits": 16, "delay": 100, "ignore": ["user", "ad"]}
    alone, spread = (
        op.compare(log, models, **options),
        op.compare(log, models, executor=client, **options),
    )
    assert list(spread) == list(alone)
    for name in models:
        assert (spread[name].metrics, spread[name].curve) == (
            alone[name].metrics,
            alone[name].curve,
        )
        assert state(spread[name]) == state(alone[name])
    one = op.compare(log, {"a": "adagrad"}, executor=client, **options)
    assert one["a"].metrics == alone["a"].metrics


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predictions_are_those_of_one_machine(log, client, tmp_path, name):
    model = op.replay(log, label="click", bits=16).model
    (tmp_path / "alone").mkdir()
    alone, spread = tmp_path / "alone" / name, tmp_path / name
    assert op.predict(model, log, alone, id="user") == op.predict(
        model, log, spread, id="user", executor=client
    )
    assert spread.read_bytes() == alone.read_bytes()


def test_a_failed_prediction_leaves_no_file(frame, threads, tmp_path):
    folder = shards(frame[:1000], 3, tmp_path / "log")
    model = op.replay(folder, label="click", bits=16).model
    with (folder / "day-2.csv").open("a") as file:
        file.write("1,2\n")
    with pytest.raises(ValueError, match=r"day-2\.csv, line 334"):
        op.predict(model, folder, tmp_path / "out.csv", executor=threads)
    assert list(tmp_path.iterdir()) == [folder]


def test_the_commands_take_a_scheduler(log, client, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    model, cluster = str(tmp_path / "model"), ["--scheduler", client.scheduler.address]
    assert main(["replay", str(log), "--label", "click", "--json", "--save", model, *cluster]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["rows"] == ROWS
    assert "sharded run" in report["notes"][-1]
    assert main(["predict", model, str(log), "-o", str(tmp_path / "out.csv"), *cluster]) == 0
    assert len(pl.read_csv(tmp_path / "out.csv")) == ROWS


def test_the_driver_holds_few_models_at_once(frame, tmp_path, monkeypatch):
    monkeypatch.setattr(_rounds, "ROWS_PER_SQUARED_COPY", 1)
    alive, most, take_turn = weakref.WeakValueDictionary(), 0, _rounds._take_turn

    def counted(*arguments):
        nonlocal most
        turn = alive[object()] = take_turn(*arguments)
        most = max(most, len(alive))
        return turn

    monkeypatch.setattr(_rounds, "_take_turn", counted)
    with ThreadPoolExecutor(1) as pool:
        report = op.replay(
            shards(frame, 64, tmp_path), "ftrl", label="click", executor=pool, bits=12
        )
    assert report.rows == ROWS
    assert int(report.notes[-1].split("up to ")[1].split()[0]) > 50
    assert most < 8


def test_refusals(log, frame, threads, tmp_path):
    for source, options, message in [
        (log, {"model": "tree"}, "HoeffdingTreeClassifier cannot be merged"),
        (log, {"delay": 10}, "late labels"),
        (log, {"predictions": tmp_path / "out.csv"}, "predictions"),
        (log, {"checkpoint": tmp_path / "run"}, "checkpoint"),
        (frame, {}, "must be in files"),
    ]:
        with pytest.raises(ValueError, match=message):
            op.replay(source, label="click", executor=threads, **options)
    with pytest.raises(TypeError, match="executor must be"):
        op.replay(log, label="click", executor=4)
    assert not list(tmp_path.iterdir())


def test_killing_a_worker_changes_nothing(log, client, many_copies):
    def run(progress=None):
        return op.replay(log, label="click", bits=16, executor=client, progress=progress)

    expected, killers = run(), []
    victim, pid = min(client.run(os.getpid).items())

    def kill_in_the_next_round(rows, share):
        if rows > 30_000 and not killers:
            killers.append(threading.Timer(0.02, os.kill, (pid, signal.SIGKILL)))
            killers[0].start()

    found = run(kill_in_the_next_round)
    assert not killers[0].is_alive()
    assert state(found) == state(expected)
    assert (found.rows, found.metrics) == (ROWS, expected.metrics)
    while victim in client.nthreads():
        time.sleep(0.01)
    client.wait_for_workers(2)


def test_copies_that_meet_different_second_classes_make_no_binary_model_of_three(threads, tmp_path):
    labels = np.repeat(["cat", "cat", "dog", "eel"], 7000)
    folder = shards(pl.DataFrame({"x": np.arange(len(labels)) % 7, "y": labels}), 4, tmp_path)
    with pytest.raises(ValueError, match=r"line 2: the label .* is neither of the classes"):
        op.replay(folder, label="y", task="binary", bits=10, executor=threads)
    report = op.replay(folder, label="y", bits=10, executor=threads)
    assert (report.rows, report.task) == (28_000, "multiclass")
    assert "auc" not in report.metrics


def test_the_report_says_when_new_categories_kept_copies_from_merging(threads, tmp_path):
    row = np.arange(28_000)
    frame = pl.DataFrame({"site": np.char.add("s", (row // 500).astype(str)), "y": row % 2})
    report = op.replay(shards(frame, 4, tmp_path), "nb", label="y", executor=threads)
    assert report.rows == len(frame)
    assert "different new categories" in report.notes[-1]
