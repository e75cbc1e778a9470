"""History is the same however the rows come, and only learning changes it."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from purchases import HISTORY, purchases
from reading import predictions
from sklearn.base import clone

import onepass as op

LOG = purchases()
X, Y = LOG.drop(columns="y"), LOG["y"]
RECORDS = X.assign(at=X["at"].astype(str)).to_dict("records")
OPTIONS = {"label": "y", "task": "regression", "time": "at", "history": HISTORY, "ignore": "card"}


def pipeline(**options):
    encoder = op.Encoder(time="at", history=HISTORY, ignore="card", **options)
    return op.Pipeline(encoder, op.AdaGradRegressor())


@pytest.fixture(scope="module")
def expected():
    return pipeline().progressive(X, Y)


def test_a_replay_of_any_container_is_as_progressive(tmp_path, expected):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    LOG.to_parquet(tmp_path / "log.parquet")
    LOG.to_json(tmp_path / "log.jsonl", orient="records", lines=True, date_format="iso")
    for source in [LOG, LOG.to_dict("records"), *tmp_path.iterdir()]:
        np.testing.assert_allclose(predictions(source, "adagrad", **OPTIONS), expected, atol=1e-4)


def test_serving_event_by_event_with_reloads_is_as_progressive(expected):
    model, found = pipeline().partial_fit(X[:1000], Y[:1000]), []
    for row in range(1000, len(LOG)):
        model.predict(RECORDS[row : row + 2])
        found.append(model.predict_one(RECORDS[row]))
        if row % 500 == 0:
            model = pickle.loads(pickle.dumps(model))
            frozen = model.freeze()
            when_frozen = frozen.predict(RECORDS[row:])
        model.learn_one(RECORDS[row], Y[row])
    np.testing.assert_allclose(found, expected[1000:], atol=1e-4)
    np.testing.assert_array_equal(frozen.predict(RECORDS[2500:]), when_frozen)


def test_a_loaded_model_has_its_parameters_and_scores_a_log(tmp_path):
    model = pipeline().fit(X[:2000], Y[:2000])
    model.save(tmp_path / "model")
    loaded = op.load(tmp_path / "model")
    scores = op.predict(loaded, X[2000:])["predictions"]["prediction"]
    np.testing.assert_array_equal(scores, model.freeze().predict(X[2000:]))
    refitted = clone(loaded).fit(X[:2000], Y[:2000]).freeze()
    np.testing.assert_array_equal(refitted.predict(X[2000:]), scores)
    loaded.set_params(learner__fit_intercept=True).partial_fit(X[2000:], Y[2000:])
    for score in (model.predict, lambda table: op.predict(model, table)):
        with pytest.raises(ValueError, match='no column "card"'):
            score(X.drop(columns="card"))


@pytest.mark.parametrize("delay", [{}, {"delay": "3h"}], ids=["prompt", "late"])
def test_threads_checkpoints_and_daily_files_give_the_same_bits(tmp_path, delay):
    log, options = purchases(60_000), OPTIONS | delay
    log.to_csv(path := tmp_path / "log.csv", index=False)
    whole = predictions(path, "adagrad", threads=1, **options)
    np.testing.assert_array_equal(predictions(path, "adagrad", threads=4, **options), whole)

    def frames(stop=None):
        for start in range(0, len(log), 5000):
            if start == stop:
                raise OSError("the feed broke")
            yield log[start : start + 5000]

    run = {"checkpoint": tmp_path / "run", "checkpoint_every": 0, "predictions": tmp_path / "p.csv"}
    with pytest.raises(OSError, match="the feed broke"):
        op.replay(frames(stop=40_000), "adagrad", **options, **run)
    op.replay(frames(), resume=tmp_path / "run", **run)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], whole, atol=1e-4)

    log[:30_000].to_csv(tmp_path / "1.csv", index=False)
    log[30_000:].to_csv(tmp_path / "2.csv", index=False)
    op.replay(tmp_path / "1.csv", "adagrad", save=tmp_path / "model", **options)
    for again in ({}, {key: options[key] for key in ("time", "history")}):
        second = predictions(tmp_path / "2.csv", resume=tmp_path / "model", **again)
        np.testing.assert_array_equal(second, whole[30_000:])


def test_frozen_copies_and_fixed_models_keep_the_history_that_they_had():
    served = predictions(LOG, "adagrad", update_every=1200, **OPTIONS)
    for start in (1200, 2400):
        model, later = pipeline().fit(X[:start], Y[:start]).freeze(), LOG[start:][:1200]
        np.testing.assert_allclose(served[start:][:1200], model.predict(later), atol=1e-4)
    report = op.evaluate(model, later, label="y")
    assert report.metrics["mae"] == pytest.approx((model.predict(later) - later["y"]).abs().mean())
    for notes in (report.notes, op.predict(model, later)["notes"]):
        assert any("does not move history on" in note for note in notes)
    assert op.replay(LOG, pipeline(), label="y", update_every="1d").options["time"] == "at"


def test_waiting_labels_arrive_before_a_log_without_delay():
    history = {"history": [op.Lag("shop"), op.Mean("item")], "numeric": "raw", "label": "y"}
    models = [op.replay(LOG[:500], "adagrad", delay=rows, **history).model for rows in (0, 100)]
    assert (models[0].encode(X) != models[1].encode(X)).nnz
    prompt, late = (op.replay(LOG[500:501], model, delay=0).model for model in models)
    assert (prompt.encode(X) != late.encode(X)).nnz == 0


def test_a_delay_follows_the_encoder_s_time():
    found = predictions(LOG, pipeline(), label="y", delay="2h")
    np.testing.assert_array_equal(found, predictions(LOG, "adagrad", delay="2h", **OPTIONS))


@pytest.mark.parametrize("max_keys", [20, 10**6])
@pytest.mark.parametrize("rows", [5, 2000])
def test_a_refused_call_changes_nothing(rows, max_keys):
    model = pipeline(max_keys=max_keys).partial_fit(X[:1000], Y[:1000])
    before, records, y = pickle.dumps(model), RECORDS[1000:][:rows], Y[1000:][:rows].to_numpy()
    with pytest.raises(ValueError, match=f'row {rows - 1}: column "at" holds "soon"'):
        model.partial_fit([*records[:-1], records[-1] | {"at": "soon"}], y)
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(records, [*y[:-1], np.nan])
    with pytest.raises(ValueError, match='"at" is empty'):
        model.learn_one(records[0] | {"at": None}, 1.0)
    model.partial_fit(records, y, sample_weight=0).learn_one(records[0], 1.0, 0.0)
    assert pickle.dumps(model) == before
    twin = pickle.loads(before).partial_fit(records, y)
    assert pickle.dumps(model.partial_fit(records, y)) == pickle.dumps(twin)


def test_a_skipped_row_leaves_no_trace():
    log = LOG.assign(at=LOG["at"].astype(str))
    bad = log[::50].assign(at="soon", y=1000.0)
    mixed = pd.concat([log, bad]).sort_index(kind="stable")
    found = predictions(mixed, "adagrad", on_error="skip", **OPTIONS)
    np.testing.assert_array_equal(found, predictions(log, "adagrad", **OPTIONS))


def test_no_key_is_saved_as_it_was_written():
    cards = X.assign(card="secret-" + X["card"]).assign(y=Y)
    assert b"secret" not in pickle.dumps(op.replay(cards, "adagrad", delay="9h", **OPTIONS).model)


def test_the_command_line_takes_history(tmp_path):
    LOG.to_csv(tmp_path / "log.csv", index=False)
    words = ["replay", "log.csv", "--label=y", "--time=at", "--predictions=p.csv"]
    words += ["--history", "count by=card window=1h", "--history", "mean by=shop,item half_life=2h"]
    subprocess.run([sys.executable, "-m", "onepass", *words], cwd=tmp_path, check=True)
    history = [HISTORY[0], HISTORY[5]]
    expected = predictions(tmp_path / "log.csv", label="y", time="at", history=history)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "p.csv")["prediction"], expected, atol=1e-5)


def test_merging_and_sharding_are_refused(tmp_path):
    with pytest.raises(ValueError, match="history features need all the rows in one order"):
        op.merge([pipeline().fit(X, Y), pipeline().fit(X, Y)])
    LOG.to_csv(path := tmp_path / "log.csv", index=False)
    with ThreadPoolExecutor(2) as pool:
        with pytest.raises(ValueError, match="history features need all the rows in one order"):
            op.replay(path, "adagrad", executor=pool, **OPTIONS)
        board = op.compare(path, ["adagrad", "ftrl"], executor=pool, **OPTIONS)
    assert board["ftrl"].metrics == op.replay(path, "ftrl", **OPTIONS).metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"history": op.Count("card", "1h")}, "needs each row's own time"),
        ({"history": op.Count("card", 0)}, "must be above 0"),
        ({"history": op.Count("card", "1 year")}, "window must be"),
        ({"history": op.Lag("card", steps=0)}, "steps"),
        ({"history": op.Count("crad")}, 'did you mean "card"'),
        ({"history": op.Count("y")}, "not known until the label is"),
        ({"history": op.Mean("card", "item")}, '"item" holds no numbers'),
        ({"history": op.Count(name="price")}, "give the feature another name"),
        ({"history": [op.Count(name="n"), op.Since(name="n")]}, "give it another name"),
        ({"history": op.Mean(), "label": "item"}, "classes have no mean"),
        ({"history": "count per=card"}, "count takes by="),
        ({"history": "sum by=card"}, "must start with one of"),
        ({"history": [3]}, "Count, Since, Lag and Mean"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        op.replay(LOG, **{"label": "y"} | options)


def test_history_of_the_label_needs_one():
    with pytest.raises(ValueError, match="is of the label"):
        op.Encoder(history=[op.Lag("shop")]).fit(X)
    with pytest.raises(ValueError, match="is of the label"):
        op.Pipeline(op.Encoder(history=[op.Lag()]), op.MiniBatchKMeans(2)).learn_one({"x": 1})


def test_naming_the_label_s_column_does_not_hasten_it():
    named, plain = (op.Lag("shop", column, name="lag") for column in ("y", None))
    found = predictions(LOG, label="y", delay=50, history=named)
    np.testing.assert_array_equal(found, predictions(LOG, label="y", delay=50, history=plain))
