"""`predict` says which of the model's columns a log did not give."""

import json
from concurrent.futures import ThreadPoolExecutor

import logs
import pandas as pd
import pytest

import onepass as op

RECORDS = [
    record | {"at": f"2024-05-{1 + row % 28:02} 10:00"}
    for row, record in enumerate(logs.clicks(5000))
]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("predict") / "m.onepass"
    op.replay(RECORDS, label="click", save=path)
    return path


def contained(records, kind, path):
    if kind == "jsonl":
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path
    return {"dicts": list, "frame": pd.DataFrame, "csv": lambda r: logs.write(path, r)}[kind](
        records
    )


@pytest.mark.parametrize("kind", ["dicts", "frame", "csv", "jsonl"])
@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [("price", None, "absent or empty"), ("price", "dear", "unreadable"), ("at", "noon", "unread")],
)
def test_a_column_without_one_usable_value(saved, tmp_path, kind, column, value, cause):
    spoilt, out = [record | {column: value} for record in RECORDS], tmp_path / "p.out"
    with pytest.warns(UserWarning, match=f"{cause}.* in every row: {column}"):
        found = op.predict(saved, contained(spoilt, kind, tmp_path / f"a.{kind}"), out)
    assert (found["rows"], found["unusable_columns"]) == (5000, [column])
    good = {"price": "1.5", "at": "2024-05-01 10:00"}[column]
    spoilt[-1][column] = good
    assert op.predict(saved, contained(spoilt, kind, tmp_path / f"a.{kind}"), out)["notes"] == []


def test_a_key_that_no_shard_has(saved, tmp_path):
    parts = [
        contained(logs.only(RECORDS[:50], *keys), "jsonl", tmp_path / f"{keys[0]}.jsonl")
        for keys in (["site"], ["at"])
    ]
    with ThreadPoolExecutor(2) as workers, pytest.warns(UserWarning, match="price"):
        found = op.predict(saved, parts, tmp_path / "p.csv", executor=workers)
    assert (found["rows"], found["unusable_columns"]) == (100, ["price"])
    done = logs.onepass("predict", saved, *parts)
    assert "Notes    learned columns that are absent or empty in every row: price\n" in done.stderr
    assert "Warning" not in done.stderr


def test_a_namespace_that_vw_text_lacks(tmp_path):
    log, out = tmp_path / "a.vw", tmp_path / "p.csv"
    log.write_text("1 |user a |ad x | b:2\n-1 |user b |ad y | c\n")
    model = op.replay(log).model
    assert op.predict(model, log, out)["notes"] == []
    log.write_text("|user a | b:2\n")
    with pytest.warns(UserWarning, match="every row: ad$"):
        op.predict(model, log, out)


def test_vectors_and_epoch_times(tmp_path):
    rows = [
        {"v": [row % 7 / 3, 0.5], "at": 1_700_000_000 + 900 * row, "y": row % 2}
        for row in range(99)
    ]
    model, out = op.replay(rows, label="y").model, tmp_path / "p.csv"
    for source in (rows, logs.write(tmp_path / "log.csv", rows)):
        assert op.predict(model, source, out)["notes"] == []
    with pytest.warns(UserWarning, match="unreadable in every row: at, v"):
        op.predict(model, [{"v": "short", "at": "noon"}], out)
