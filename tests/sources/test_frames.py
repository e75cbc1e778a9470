import datetime as dt
import decimal
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import read, rows, saved

import onepass as op


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([-3], pa.int8(), -3),
        ([2**64 - 1], pa.uint64(), str(2**64 - 1)),
        ([0.5], pa.float32(), 0.5),
        ([True], pa.bool_(), True),
        ([decimal.Decimal("1.25")], pa.decimal128(5, 2), "1.25"),
        (["a"], pa.large_string(), "a"),
        (["longer than a view holds"], pa.string_view(), "longer than a view holds"),
        (["a"], pa.dictionary(pa.int8(), pa.string()), "a"),
        ([dt.date(1970, 1, 3)], pa.date32(), 2 * 86400),
        ([-1], pa.timestamp("ms"), -1),
        ([0], pa.timestamp("us", "Asia/Tokyo"), 9 * 3600),
        ([0], pa.timestamp("us", "-05:30"), -5.5 * 3600),
        ([1500], pa.duration("ms"), 1.5),
    ],
)
def test_arrow_types_with_nulls_and_offsets(tmp_path, values, kind, expected):
    table = pa.table({"x": pa.array([None, None, *values, None], kind)}).slice(1)
    pq.write_table(table, tmp_path / "t")
    assert rows(table) == rows(tmp_path / "t") == [{}, {"x": expected}, {}]


def test_nested_columns_read_as_nested_dicts_do(tmp_path):
    records = [
        {"u": {"age": 3, "tags": ["a", None, "b"]}, "m": [[1], None, [2, 3]]},
        {"u": None, "m": None},
        {"u": {"age": None, "tags": []}, "m": [[4]]},
    ] * 3000
    table = pa.Table.from_pylist(records)
    pq.write_table(table, tmp_path / "t", row_group_size=5000)
    assert read(table) == read(tmp_path / "t") == read(records)
    assert read(table)[0][0][1][:3] == [("u.age", 3), ("u.tags", "a"), ("u.tags", "b")]


def test_pandas_index_and_mixed_columns(tmp_path):
    frame = pd.DataFrame({"x": [1, 2]}, index=[7, 3])
    frame.to_parquet(tmp_path / "t")
    assert rows(frame) == rows(tmp_path / "t") == rows(iter([frame[:1], frame[1:]]))
    assert rows(frame) == [{"x": 1}, {"x": 2}]
    assert rows(pd.DataFrame({"x": [1, "a"]})) == [{"x": 1}, {"x": "a"}]


def test_mixed_columns_in_an_iterator_of_frames():
    mixed = pd.DataFrame({"x": [1, "a", None], "y": [0, 1, 0]})
    assert rows(iter([mixed])) == [{"x": "1", "y": 0}, {"x": "a", "y": 1}, {"y": 0}]
    assert mixed["x"][0] == 1
    with pytest.raises(ValueError, match="column 'x' of a frame holds int, list"):
        rows(iter([mixed, pd.DataFrame({"x": [1, [2]]})]))


def test_an_error_of_the_iterable_comes_through():
    def records():
        yield {"x": 1}
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        rows(records())


@pytest.mark.parametrize("source", [{"x": [1]}, np.zeros((2, 2)), 3])
def test_other_objects_are_refused(source):
    with pytest.raises(TypeError, match="cannot read records"):
        rows(source)


def test_a_truncated_parquet_file_is_refused(tmp_path):
    pq.write_table(pa.table({"x": range(100)}), tmp_path / "t")
    with pytest.raises(ValueError, match="cut: the Parquet file cannot be read"):
        rows(saved(tmp_path, (tmp_path / "t").read_bytes()[:-20], "cut"))


def test_columns_that_are_not_needed_are_not_read(tmp_path):
    odd = pa.array([[("a", 1)]] * 4, pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.table({"odd": odd, "x": [1, 2, 3, 4], "y": [0, 1, 0, 1]}), tmp_path / "t")
    with pytest.raises(ValueError, match=r'column "odd".*ignore it'):
        op.replay(tmp_path / "t", label="y")
    assert op.replay(tmp_path / "t", label="y", ignore=["odd"]).rows == 4


def test_every_container_gives_the_same_predictions(tmp_path):
    rng, size = np.random.default_rng(0), 9000
    frame = pd.DataFrame(
        {
            "y": rng.integers(2, size=size),
            "count": pd.Series(rng.poisson(9, size), dtype="Int64").mask(rng.random(size) < 0.2),
            "price": rng.lognormal(size=size).round(3),
            "site": pd.Series(rng.choice(["a b", 'c,"d"', "é"], size)).mask(rng.random(size) < 0.2),
            "flag": rng.random(size) < 0.5,
            "when": pd.to_datetime(1.7e9 + 600 * np.arange(size), unit="s"),
        }
    )
    table = pa.Table.from_pandas(frame)
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_csv(tmp_path / "t.txt.gz", index=False, sep=";", decimal=",", na_rep="NA")
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=5000)
    lines = (json.dumps(record, default=str) for record in table.to_pylist())
    saved(tmp_path, "\n".join(lines), "t.jsonl")

    def predictions(source, threads=2):
        op.replay(source, label="y", predictions=tmp_path / "p.csv", threads=threads)
        return (tmp_path / "p.csv").read_text()

    expected = predictions(tmp_path / "t.csv", threads=1)
    sources = [tmp_path / name for name in ["t.csv", "t.txt.gz", "t.parquet", "t.jsonl"]]
    sources += [frame, frame.astype({"site": "category"}), table, table.to_pylist()]
    sources += [pl.from_arrow(table), pl.scan_parquet(tmp_path / "t.parquet")]
    sources += [duckdb.read_parquet(str(tmp_path / "t.parquet"))]
    for source in sources:
        same = predictions(source) == expected
        assert same, source if isinstance(source, type(tmp_path)) else type(source)


def test_long_ids_in_polars_and_chunks_of_pandas(tmp_path):
    path = saved(tmp_path, "id,y\n" + "".join(f"{2**64 + n % 3},{n % 2}\n" for n in range(30)))
    expected = op.replay(path, label="y").metrics
    frame = pl.read_csv(path, schema_overrides={"id": pl.Int128})
    with pd.read_csv(path, chunksize=7, dtype={"id": str}) as chunks:
        for source in (frame, frame.lazy(), iter([frame]), chunks):
            assert op.replay(source, label="y").metrics == expected
