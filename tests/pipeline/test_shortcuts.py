"""Each container has its own quick way to a row, and all must give the same one."""

import enum
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import onepass as op

WORDS = ["a", "abc", "news", "NULL", "True", "false", "17.0", "1234.5", "68fd1e64", "longer text"]


def pipeline():
    return op.Pipeline(op.Encoder(16, numbers=["x"], categorical=["c"]), op.FTRLClassifier())


@pytest.mark.parametrize(
    "learner",
    [
        op.RLSRegressor,
        lambda: op.MLPRegressor(hidden_layer_sizes=(4,), random_state=0),
        op.MultinomialNB,
    ],
)
def test_a_table_of_numbers_reads_as_its_dicts(tmp_path, learner):
    values = np.random.default_rng(0).exponential(size=(30_000, 3)).round(3)
    frame = pd.DataFrame(values, columns=["a", "b", "c"]).mask(values > 6)
    frame["y"] = (values[:, 0] > values[:, 1]).astype(int)
    frame.to_csv(tmp_path / "log.csv", index=False)
    sources = (tmp_path / "log.csv", frame.to_dict("records"))
    table, dicts = (op.replay(source, learner(), label="y", threads=1) for source in sources)
    assert table.metrics == dicts.metrics


@pytest.mark.parametrize("width", [1, 800])
def test_a_table_reads_as_its_dicts(tmp_path, width):
    rng = np.random.default_rng(0)
    spellings = ["", "-", ".", "-0", "5.", "-.5", "1.2.3", "1e3", "+4", "-12345678", "123456789"]
    spellings += [f"{rng.normal() * 10 ** (k % 6):.{k % 7}f}" for k in range(200)]
    # Long enough for blocks that are read after the columns are known.
    rows = 300 if width > 1 else 30_000
    frame = pd.DataFrame(rng.choice(spellings, (rows, width + 1))).add_prefix("n")
    frame = frame.rename(columns={"n0": "x"})
    frame = frame.assign(c=rng.choice(WORDS, rows), y=rng.integers(2, size=rows))
    frame.to_csv(tmp_path / "log.csv", index=False)
    sources = (tmp_path / "log.csv", frame.to_dict("records"))
    table, dicts = (op.replay(source, pipeline(), label="y", threads=1) for source in sources)
    assert table.metrics == dicts.metrics
    assert table.model.columns_ == dicts.model.columns_


@pytest.mark.parametrize("width", [3, 2100])
def test_short_categories_of_every_length_read_as_their_dicts(tmp_path, width):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("ab7.ntf?"), k % 19)) for k in range(400)]
    words += ["na", "N/A", "\\N", "TRUE", "é", "3.0", "-3.0", "x" * 255, "y" * 256, "z" * 264]
    rows = 10_000 if width == 3 else 60
    frame = pd.DataFrame(rng.choice(words, (rows, width))).add_prefix("c")
    options = {"label": "y", "categorical": list(frame), "threads": 1}
    frame["y"] = rng.integers(2, size=rows)
    frame.to_csv(tmp_path / "log.csv", index=False)
    sources = (tmp_path / "log.csv", frame.to_dict("records"))
    table, dicts = (op.replay(source, "ftrl", **options) for source in sources)
    assert table.metrics == dicts.metrics


def test_dictionaries_and_packed_numbers_read_as_dicts(tmp_path):
    rng = np.random.default_rng(0)
    words = [*WORDS, None, *(f"id{k}" for k in range(3000))]
    picks = (rng.random(9000) ** 6 * len(words)).astype(int)
    numbers = [[1, None, 2**60, -7][k] for k in rng.integers(4, size=9000)]
    table = pa.table({"c": [words[k] for k in picks], "x": numbers, "y": picks % 2})
    pq.write_table(table, tmp_path / "coded.parquet", row_group_size=5000)
    pq.write_table(table, tmp_path / "mixed.parquet", dictionary_pagesize_limit=2000)
    coded = table.set_column(0, "c", table["c"].dictionary_encode())
    expected = op.replay(table.to_pylist(), pipeline(), label="y")
    for source in (coded, tmp_path / "coded.parquet", tmp_path / "mixed.parquet"):
        assert op.replay(source, pipeline(), label="y").metrics == expected.metrics
    few = coded[:20]
    assert (expected.model.encode(few) != expected.model.encode(few.to_pylist())).nnz == 0


def test_single_dicts_read_as_a_list_of_them():
    key = enum.Enum("Key", "K").K
    values = [1.5, "a", None, 2**70, np.float64(2), True, ["p", "q"], "\udcff", {"in": 3}, 4, "b"]
    records = []
    for row in range(400):
        record = {"x": row % 7 / 2, "c": values[row // 3 % len(values)], f"k{row // 50}": "v"}
        if row % 5 == 0:
            record = dict(reversed(record.items()))
        records.append(json.loads(json.dumps(record)) if row % 4 == 0 else record)
        if row % 9 == 0:
            records[-1][key] = "u"
    labels = [row % 3 % 2 for row in range(400)]
    one, ahead = pipeline(), []
    for record, label in zip(records, labels, strict=True):
        ahead.append(one.predict_proba_one(record)[1])
        one.learn_one(record, label)
    expected = pipeline().partial_fit(records[:2], labels[:2]).progressive(records[2:], labels[2:])
    assert ahead[2:] == pytest.approx(expected[:, 1])


def test_predictions_and_refusals_do_not_depend_on_threads():
    frame = pd.DataFrame({"x": np.arange(150_000) % 1000, "c": np.arange(150_000) % 7})
    model = op.Pipeline(op.Encoder(), op.MultinomialNB()).fit(frame[:500], frame["c"][:500])
    broken = frame.assign(x=frame["x"].mask(frame.index.isin([70_001, 90_000]), -1))
    found = []
    try:
        for threads in (1, 3):
            op.set_threads(threads)
            found.append(model.predict_proba(frame))
            with pytest.raises(ValueError, match="row 70001"):
                model.predict(broken)
    finally:
        op.set_threads(0)
    assert np.array_equal(*found)
    assert np.array_equal(found[0][-100:], model.predict_proba(frame[-100:].to_dict("records")))
