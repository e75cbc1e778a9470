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
from reading import column, predictions, saved, unaided

import onepass as op


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([-3], pa.int8(), -3),
        ([2**64 - 1], pa.uint64(), 2**64 - 1),
        ([0.5], pa.float32(), 0.5),
        ([True], pa.bool_(), True),
        ([decimal.Decimal("1.25")], pa.decimal128(5, 2), decimal.Decimal("1.25")),
        (["a"], pa.large_string(), "a"),
        (["longer than a view holds"], pa.string_view(), "longer than a view holds"),
        (["a"], pa.dictionary(pa.int8(), pa.string()), "a"),
        ([1500], pa.duration("ms"), dt.timedelta(seconds=1.5)),
    ],
)
def test_arrow_types_with_nulls_and_offsets(tmp_path, values, kind, expected):
    table = pa.table({"x": pa.array([None, None, *values, None], kind)}).slice(1)
    pq.write_table(table, tmp_path / "t")
    assert column(table, "x") == column(tmp_path / "t", "x") == [None, expected, None]


def test_nested_columns_read_as_nested_dicts_do(tmp_path):
    records = [
        {"u": {"age": 3, "tags": ["a", None, "b"]}, "m": [[1], None, [2, 3]], "y": 1},
        {"u": None, "m": None, "y": 0},
        {"u": {"age": None, "tags": []}, "m": [[4]], "y": 0},
    ] * 3000
    table = pa.Table.from_pylist(records)
    pq.write_table(table, tmp_path / "t", row_group_size=5000)
    expected = predictions(records, label="y")
    for source in (table, tmp_path / "t"):
        assert np.array_equal(predictions(source, label="y"), expected)
    assert {"u.age", "u.tags", "m"} <= set(op.replay(table, label="y").model.columns_)


def test_pandas_index_and_mixed_columns(tmp_path):
    frame = pd.DataFrame({"x": [1, 2]}, index=[7, 3])
    frame.to_parquet(tmp_path / "t")
    for source in (frame, tmp_path / "t", iter([frame[:1], frame[1:]])):
        assert unaided(source) == (2, ["x"])
    assert column(pd.DataFrame({"x": [1, "a"]}), "x") == ["1", "a"]


def test_mixed_columns_in_an_iterator_of_frames():
    mixed = pd.DataFrame({"x": [1, "a", None], "y": [0, 1, 0]})
    assert column(iter([mixed]), "x") == ["1", "a", None]
    assert mixed["x"][0] == 1
    with pytest.raises(ValueError, match="column 'x' of a frame holds int, list"):
        column(iter([mixed, pd.DataFrame({"x": [1, [2]]})]), "x")


def test_an_error_of_the_iterable_comes_through():
    def records():
        yield {"x": 1}
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        unaided(records())


@pytest.mark.parametrize("source", [{"x": [1]}, np.zeros((2, 2)), 3])
def test_other_objects_are_refused(source):
    with pytest.raises(TypeError, match="cannot read records"):
        unaided(source)


def test_a_truncated_parquet_file_is_refused(tmp_path):
    pq.write_table(pa.table({"x": range(100)}), tmp_path / "t")
    with pytest.raises(ValueError, match="cut: the Parquet file cannot be read"):
        unaided(saved(tmp_path, (tmp_path / "t").read_bytes()[:-20], "cut"))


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

    expected = predictions(tmp_path / "t.csv", label="y", threads=1)
    sources = [tmp_path / name for name in ["t.csv", "t.txt.gz", "t.parquet", "t.jsonl"]]
    sources += [frame, frame.astype({"site": "category"}), table, table.to_pylist()]
    sources += [pl.from_arrow(table), pl.scan_parquet(tmp_path / "t.parquet")]
    sources += [duckdb.read_parquet(str(tmp_path / "t.parquet"))]
    for source in sources:
        same = np.array_equal(predictions(source, label="y", threads=2), expected)
        assert same, source if isinstance(source, type(tmp_path)) else type(source)


def test_long_ids_in_polars_and_chunks_of_pandas(tmp_path):
    path = saved(tmp_path, "id,y\n" + "".join(f"{2**64 + n % 3},{n % 2}\n" for n in range(30)))
    expected = op.replay(path, label="y").metrics
    frame = pl.read_csv(path, schema_overrides={"id": pl.Int128})
    with pd.read_csv(path, chunksize=7, dtype={"id": str}) as chunks:
        for source in (frame, frame.lazy(), iter([frame]), chunks):
            assert op.replay(source, label="y").metrics == expected


def test_polars_columns_of_nulls_are_missing():
    records = [{"x": 1.5, "none": None, "list": [], "nested": {"a": None, "b": "c"}}]
    model = op.Pipeline(op.Encoder(), op.AdaGradRegressor()).fit([records[0] | {"none": 2}], [3.0])
    assert model.predict(pl.DataFrame(records)) == model.predict(records)
    assert column(pl.LazyFrame(records), "none") == [None]


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_every_parquet_codec_and_its_checksums(tmp_path, codec):
    values, path = np.random.default_rng(0).normal(size=500), tmp_path / "t"
    pq.write_table(pa.table({"x": values}), path, compression=codec, write_page_checksum=True)
    assert column(path, "x") == values.tolist()
    damaged = bytearray(path.read_bytes())
    damaged[1000] ^= 1
    with pytest.raises(ValueError, match="checksum"):
        column(saved(tmp_path, bytes(damaged)), "x")


def test_int96_times_of_any_year(tmp_path):
    times = [dt.datetime(1500, 1, 1, 5), dt.datetime(2024, 2, 29, 1), dt.datetime(9999, 12, 30)]
    table = pa.table({"at": times, "in": [{"list": [time]} for time in times]})
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=False)
    assert column(tmp_path / "t", "at") == column(tmp_path / "t", "in.list") == times


@pytest.mark.parametrize("values", [[True, False], [decimal.Decimal("1.5")] * 2, [3, 4]])
def test_categoricals_of_any_type_in_parquet(tmp_path, values):
    frame = pd.DataFrame({"x": [*values, None]}, dtype=object)
    frame.astype("category").to_parquet(tmp_path / "t")
    assert column(tmp_path / "t", "x") == column(frame, "x")


def indexed(how, folder):
    """A log whose rows are named by a column, and that column's name."""
    frame = pd.DataFrame({"x": [0.5, 1.5] * 15, "y": [0, 1] * 15})
    frame.index = pd.Index(
        [f"r{row}" for row in range(30)], name=None if how in ("dask", "r") else "row"
    )
    if how == "arrow":
        return pa.Table.from_pandas(frame), "row"
    if how == "dask":
        pytest.importorskip("dask.dataframe").from_pandas(frame, 2).to_parquet(folder / "t")
    elif how == "r":
        frame.to_csv(folder / "t", sep=" ", index_label=False)
    elif how == "csv":
        frame.rename_axis(None).to_csv(folder / "t")
    else:
        frame.to_parquet(folder / "t")
    return folder / "t", {"dask": "__null_dask_index__", "parquet": "row"}.get(how, "Unnamed: 0")


@pytest.mark.parametrize("how", ["parquet", "arrow", "dask", "r", "csv"])
def test_a_stored_index_is_no_feature_unless_it_is_named(tmp_path, how):
    source, name = indexed(how, tmp_path)
    report = op.replay(source, label="y")
    assert (sorted(report.model.columns_), name in str(report.notes)) == (["x", "y"], True)
    assert sorted(column(source, name))[:2] == ["r0", "r1"]
    for encoder in op.Encoder(categorical=[name]), op.Encoder(interactions=[(name, "x")]):
        model = op.replay(source, op.Pipeline(encoder, op.FTRLClassifier()), label="y").model
        assert model.columns_[name].kind == "category"
