"""A column means what its owner meant by it, from every container."""

import csv
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import onepass as op

NOW = 1_700_000_000
RNG = np.random.default_rng(0)


def pipeline(learner=None, **settings):
    return op.Pipeline(op.Encoder(16, **settings), learner or op.AdaGradClassifier())


def kind(values, name="c"):
    return op.Encoder().fit([{name: value} for value in values]).columns_[name].kind


def containers(records, folder):
    (folder / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    pd.DataFrame(records).to_csv(folder / "log.csv", index=False)
    return records, pl.DataFrame(records), folder / "log.jsonl", folder / "log.csv"


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_epoch_numbers_give_the_features_of_their_dates(unit):
    seconds = NOW + np.sort(RNG.integers(10**6, size=200))
    counted, spelled = ({"created": v} for v in (seconds * unit, pd.to_datetime(seconds, unit="s")))
    rows = [op.Encoder().fit_transform(pd.DataFrame(table)) for table in (counted, spelled)]
    assert (rows[0] != rows[1]).nnz == 0


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("c", NOW + np.arange(100) * 7.5, "time"),
        ("c", NOW + RNG.integers(10**7, size=100), "time"),
        ("ts", [NOW], "time"),
        ("c", RNG.integers(10**9, 2 * 10**9, 100), "number"),
        ("c", NOW + RNG.integers(500, size=100), "number"),
        ("order_id", NOW + np.arange(100), "number"),
        ("totalAmount", [NOW], "number"),
        ("tweet", NOW * 10**9 + np.arange(100) * 10**11, "category"),
    ],
)
def test_ids_and_amounts_are_not_times(name, values, expected):
    assert kind(np.array(values).tolist(), name) == expected


@pytest.mark.parametrize(
    "word", ["-", "--", ".", "None", "unknown", "#N/A", "#DIV/0!", "<NA>", "n.a."]
)
@pytest.mark.parametrize("learner", [op.AdaGradRegressor, op.RLSRegressor])
def test_a_placeholder_is_a_missing_number(word, learner):
    x = RNG.normal(size=300).tolist()
    marked, clean = (
        [{"x": v if i % 3 == 2 else gap} for i, v in enumerate(x)] for gap in (word, None)
    )
    singly = pipeline(learner())
    for record, y in zip(marked, x, strict=True):
        singly.learn_one(record, y)
    expected = pipeline(learner()).fit(clean, x).predict(clean)
    for model in (singly, pipeline(learner()).fit(marked, x)):
        assert model.columns_["x"][:2] == ("number", 0)
        assert_allclose(model.predict(marked), expected, atol=1e-5)


def test_a_placeholder_is_one_more_category():
    records = [{"c": value} for value in ["unknown", "none", "blue", None] * 50]
    assert pipeline().fit(records, [0, 1, 2, 3] * 50).score(records, [0, 1, 2, 3] * 50) == 1


def test_whole_numbers_cross_by_value_and_others_by_size():
    records = [{"ad": 15_700 + i % 5, "x": 3.1 + i % 5 / 10, "site": "a"} for i in range(20)]
    model = pipeline(interactions=["ad:site", "x:site"]).fit(records, [0, 1] * 10)
    crossed = {name for name in model.contributions(records[1]) if "*" in name}
    assert crossed == {"ad=15701 * site=a", "site=a * x in [3, 4)"}


@pytest.mark.parametrize("learner", [op.AdaGradRegressor, op.RLSRegressor])
def test_a_vector_is_its_columns(tmp_path, learner):
    X = RNG.normal(size=(400, 5)).round(4)
    y = X @ [1, -2, 0, 3, 0.5]
    records = [{"v": row, "y": target} for row, target in zip(X.tolist(), y.tolist(), strict=True)]
    records[7]["v"][1] = None
    table = pd.DataFrame([r["v"] for r in records]).rename(columns="v[{}]".format).assign(y=y)
    numeric = "auto" if learner is op.RLSRegressor else "standardize"
    expected = op.replay(table, learner(), label="y", numeric=numeric).metrics["rmse"]
    for source in containers(records, tmp_path)[:3]:
        report = op.replay(source, learner(), label="y")
        assert report.model.columns_["v"].kind == "vector"
        assert report.metrics["rmse"] == pytest.approx(expected, rel=0.01)


def test_vectors_reach_trees_and_come_from_text(tmp_path):
    X = RNG.normal(size=(2000, 3))
    records = [{"v": row, "y": int(row[2] > 0)} for row in X.tolist()]
    for source in containers(records, tmp_path):
        assert op.replay(source, "tree", label="y").metrics["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 2], [7, 3]], "number"),
        ([[0.5], [1.5, 2.5], [1.5, 2.5, 3.5]], "number"),
        ([[0.5, 1.5]], "vector"),
        (["the parcel came late and the box was torn"], "text"),
        ([f"cheap flights {i}" for i in range(100)], "text"),
        (["New York", "Los Angeles", "Rio de Janeiro"] * 40, "category"),
        (["Some college but no degree", "High school or an equivalent"] * 40, "category"),
        (["東京都", "大阪府"] * 40, "category"),
        (["荷物が遅れて届き、箱も破れていました"], "text"),
        (["พัสดุมาถึงช้าและกล่องก็ฉีกขาดเสียหาย"], "text"),
    ],
)
def test_lists_and_phrases(values, expected):
    assert kind(values) == expected


def test_unspaced_text_gives_characters_and_pairs():
    model = pipeline(text="t").fit([{"t": "東京の宿 WiFi"}, {"t": "x"}], [0, 1])
    found = {name.removeprefix("t has ") for name in model.contributions({"t": "東京の WiFi"})}
    assert found == {"東", "京", "の", "東京", "京の", "wifi", "(intercept)"}


@pytest.mark.parametrize("others", [0, 8], ids=["in a place", "in the pool"])
@pytest.mark.parametrize("gap", [1, 1000])
def test_least_squares_finds_the_slope_of_a_late_number(gap, others):
    x = RNG.normal(100, 1, 3000)
    records = [{"site": "a"} for _ in x]
    for record, value in zip(records[gap:], x[gap:], strict=True):
        record |= {f"other{j}": RNG.normal() for j in range(others)} | {"x": value}
    model = pipeline(op.RLSRegressor())
    for record, value in zip(records, x, strict=True):
        model.learn_one(record, 3 * value)
    assert_allclose(model.predict([{"x": 99}, {"x": 102}, {"x": None}]), [297, 306, 300], atol=0.3)


def test_spaces_around_a_value_do_not_count(tmp_path):
    padded = [" a", "b ", " private", "state ", " a rather long name ", " ?", "  ", " 7.0"] * 40
    clean = [value.strip() for value in padded]
    y = RNG.integers(0, 2, len(padded))
    model = pipeline().fit(pd.DataFrame({"c": clean}), y)
    expected = model.predict_proba(pd.DataFrame({"c": clean}))[:, 1]
    frame = pd.DataFrame({"c": padded, "y": y})
    frame.to_csv(tmp_path / "quoted.csv", index=False, quoting=csv.QUOTE_ALL)
    sources = containers(frame.to_dict("records"), tmp_path)
    for source in *sources, frame, frame.astype({"c": "category"}), tmp_path / "quoted.csv":
        assert_allclose(op.predict(model, source)["predictions"].prediction, expected, rtol=1e-6)


@pytest.mark.parametrize("marks", [",.", ".,"])
def test_numbers_with_commas_are_numbers_from_every_container(tmp_path, marks):
    prices = RNG.uniform(1, 5000, 200).round(2)
    spelled = [f"{price:,.2f}".translate(str.maketrans(",.", marks)) for price in prices]
    records = [{"price": text, "y": at % 2} for at, text in enumerate(spelled)]
    for source in containers(records, tmp_path):
        column = op.replay(source, "adagrad", label="y").model.columns_["price"]
        assert column[:3] == ("number", 0, pytest.approx(prices.mean()))


def test_the_rows_of_a_pandas_frame_are_records():
    frame = pd.DataFrame({"c": list("abc") * 20, "y": [0, 1] * 30})
    rows = [row for _, row in frame.iterrows()]
    expected = op.replay(frame, "adagrad", label="y").metrics
    for source in rows, iter(rows):
        assert op.replay(source, "adagrad", label="y").metrics == expected
