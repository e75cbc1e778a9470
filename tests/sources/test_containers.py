"""A value means the same from every container, and comes back as it came."""

import datetime as dt
import json
import random
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from reading import column, predictions, saved

import onepass as op

# Summer time ends in Berlin thirteen hours later.
START = dt.datetime(2024, 10, 26, 12, tzinfo=dt.UTC)
BERLIN = ZoneInfo("Europe/Berlin")


def span(rng, unit=1):
    """Up to two days, and often a round figure."""
    step = rng.choice([unit, max(unit, 250_000), 10**6, 43_200 * 10**6])
    return dt.timedelta(microseconds=rng.randrange(0, 172_800 * 10**6, step))


def naive(rng):
    return START.replace(tzinfo=None) + span(rng)


# By name: the Arrow type, and how to draw a value.
TYPES = {
    "bool": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "int16": (pa.int16(), lambda rng: rng.randrange(-999, 999)),
    "uint64": (pa.uint64(), lambda rng: rng.randrange(2**62, 2**64)),
    "float32": (pa.float32(), lambda rng: float(np.float32(round(rng.uniform(-9, 9), 2)))),
    "float64": (pa.float64(), lambda rng: rng.gauss(0, 1) * 10 ** rng.randrange(-7, 5)),
    "decimal": (pa.decimal128(9, 3), lambda rng: Decimal(rng.randrange(-999, 999)) / 20),
    "long decimal": (pa.decimal128(38, 18), lambda rng: Decimal(rng.randrange(10**22)) / 10**18),
    "string": (pa.string(), lambda rng: rng.choice(["a", "é", "B,"]) + str(rng.randrange(9))),
    "binary": (pa.binary(), lambda rng: b"\xff" + rng.randbytes(3)),
    "uuid": (pa.uuid(), lambda rng: uuid.UUID(int=rng.getrandbits(128))),
    "date": (pa.date32(), lambda rng: START.date() + dt.timedelta(rng.randrange(-999, 999))),
    "time": (pa.time64("us"), lambda rng: naive(rng).time()),
    "duration": (pa.duration("us"), lambda rng: span(rng) * rng.choice([1, 1, -1])),
    "naive": (pa.timestamp("us"), naive),
    "zoned": (pa.timestamp("us", "Europe/Berlin"), lambda r: (START + span(r)).astimezone(BERLIN)),
    "seconds": (
        pa.timestamp("s", "-05:30"),
        lambda rng: (START + span(rng, 10**6)).astimezone(dt.timezone(-dt.timedelta(hours=5.5))),
    ),
}


def drawn(name, seed):
    """A table of a few values that recur, and gaps, with a label that follows them."""
    kind, draw = TYPES[name]
    rng = random.Random(f"{name} {seed}")
    pool = [draw(rng) for _ in range(8)] + [None]
    picks = [rng.randrange(len(pool)) for _ in range(120)]
    records = [{"x": pool[pick], "y": pick + 0.5} for pick in picks]
    return records, pa.Table.from_pylist(records, pa.schema({"x": kind, "y": pa.float64()}))


def containers(name, records, table, folder):
    """The same rows in each container that can hold them."""
    frame = table.to_pandas(types_mapper={pa.uint64(): pd.UInt64Dtype()}.get)
    values = [record["x"] for record in records]
    objects = pd.DataFrame(records, dtype=object)
    pq.write_table(table, folder / "t.parquet")
    found = {
        "dicts": records,
        "pyarrow": table,
        "chunks": pa.concat_tables([table[:7], table[7:]]),
        "pandas": frame,
        "pandas' dicts": frame.to_dict("records"),
        "pandas' objects": objects,
        "categoricals": objects.astype({"x": "category"}),
        "polars' objects": pl.DataFrame(
            [pl.Series("x", values, pl.Object), pl.Series("y", table["y"])]
        ),
        "parquet": folder / "t.parquet",
    }
    if name != "seconds":  # polars knows no zone that is half an hour off.
        found["polars"] = pl.from_arrow(table)
    if name not in ("seconds", "zoned"):  # DuckDB moves times to the zone of its session.
        found["duckdb"] = duckdb.from_arrow(table)
    found["lazy objects"] = found["polars' objects"].lazy()
    if name == "naive":
        found["numpy"] = [record | {"x": np.datetime64(record["x"], "ns")} for record in records]
    if name != "binary":
        frame.to_csv(folder / "t.csv", index=False)
        lines = (
            json.dumps(r, default=lambda x: getattr(x, "isoformat", x.__str__)()) for r in records
        )
        found |= {"csv": folder / "t.csv", "jsonl": saved(folder, "\n".join(lines), "t.jsonl")}
    return found


@pytest.mark.parametrize("option", [None, "categorical", "numbers"])
@pytest.mark.parametrize("name", TYPES)
def test_every_container_teaches_and_scores_alike(tmp_path, name, option):
    records, table = drawn(name, seed=option)
    sources = containers(name, records, table, tmp_path)
    options = {"label": "y", "bits": 16} | ({option: "x"} if option else {})
    scores = None
    for container, source in sources.items():
        model = op.replay(source, "adagrad", **options).model
        if scores is None:
            first, scores = model, model.predict(records)
            assert np.corrcoef(scores, table["y"])[0, 1] > 0.3
        op.predict(first, source, tmp_path / "p.csv")
        assert_allclose(np.loadtxt(tmp_path / "p.csv", skiprows=1), scores, 1e-4, err_msg=container)
        assert_allclose(model.predict(records), scores, 1e-4, err_msg=container)
        assert_allclose(model.predict(table), scores, 1e-4, err_msg=container)


@pytest.mark.parametrize("name", TYPES)
def test_ids_come_back_with_their_type(tmp_path, name):
    records, table = drawn(name, 0)
    values = [record["x"] for record in records]
    for source in table, records:
        op.replay(source, label="y", id="x", predictions=tmp_path / "p.parquet")
        written = pq.read_table(tmp_path / "p.parquet")["x"]
        if source is table:
            assert written.type == table["x"].type or name == "seconds"
            assert written.to_pylist() == table["x"].to_pylist()
        elif name != "uint64":
            assert pa.table({"x": written}).cast(pa.schema([table.field("x")])) == table.select([0])

    op.replay(table, label="y", id="x", predictions=tmp_path / "p.csv")
    texts = pd.read_csv(tmp_path / "p.csv", dtype=str, keep_default_na=False)["x"]
    spell = {
        "bool": lambda x: str(x).lower(),
        "float32": lambda x: str(np.float32(x)),
        "decimal": "{:.3f}".format,
        "long decimal": "{:.18f}".format,
        "binary": bytes.hex,
        "duration": lambda x: str(x.total_seconds()),
    }.get(name, str)
    if name != "float64":
        assert texts.tolist() == ["" if value is None else spell(value) for value in values]


def test_ids_of_several_types_become_text(tmp_path):
    parts = [pa.table({"x": [START]}), pa.table({"x": pa.array([7], pa.int8())})]
    assert column(parts, "x") == [str(START), "7"]
    assert column([parts[1], pa.table({"x": [2**40]})], "x") == [7, 2**40]


def test_versions_are_not_decimals():
    for versions in ["1.1", "1.10"], ["1.10", "1.1"]:
        model = op.Pipeline(op.Encoder(categorical=["v"]), op.AdaGradClassifier())
        batch = op.Pipeline(op.Encoder(categorical=["v"]), op.AdaGradClassifier())
        X = [{"v": version} for version in versions] * 20
        for record, label in zip(X, [0, 1] * 20, strict=True):
            model.learn_one(record, label)
        assert model.score(X, [0, 1] * 20) == batch.fit(X, [0, 1] * 20).score(X, [0, 1] * 20) == 1


def test_a_column_of_several_zones_keeps_each_wall_clock():
    times = [START, START.astimezone(BERLIN), START.date()]
    encoder = op.Encoder(bits=12).fit([{"at": START}])
    expected = encoder.transform([{"at": str(time)} for time in times])
    assert (encoder.transform(pd.DataFrame({"at": times})) != expected).nnz == 0


@pytest.mark.parametrize("zones", [("UTC", "America/New_York"), ("Europe/Berlin",) * 2])
@pytest.mark.parametrize(("step", "delay"), [("1min", "3h"), ("10ms", "400ms")])
def test_late_labels_wait_for_their_instant(zones, step, delay):
    at = pd.date_range(START, periods=1200, freq=step)
    runs = np.arange(1200) // 20
    log = pd.DataFrame({"run": runs.astype(str), "y": np.random.default_rng(0).random(60)[runs]})
    late = {"label": "y", "time": "at", "label_time": "seen", "ignore": ["at", "seen"]}
    seen = at + pd.Timedelta(delay) + pd.Timedelta("1ms")
    expected = predictions(
        log.assign(at=at.as_unit("ms").asi8, seen=seen.as_unit("ms").asi8), **late
    )
    zoned = log.assign(at=at.tz_convert(zones[0]), seen=seen.tz_convert(zones[1]))
    for source in zoned, zoned.to_dict("records"):
        assert np.array_equal(predictions(source, **late), expected)
