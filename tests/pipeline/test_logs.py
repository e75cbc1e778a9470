"""A log, a frame and dicts give one model."""

import csv

import numpy as np
import pandas as pd
import pytest
from records import clicks

import onepass as op


def write(path, records):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, records[-1])
        writer.writeheader()
        writer.writerows(records)
    return path


@pytest.mark.parametrize("numeric", ["auto", "standardize", "raw"])
def test_a_csv_file_gives_the_model_of_its_dicts(tmp_path, numeric):
    records, y = clicks(6000)
    rng = np.random.default_rng(0)
    counts = [None, 0, 7, 12345678, 123456789, -3, 2.5, "NA"]
    codes = [None, "abcdef", "abcdefg", "abcdefgh", "abcdefghi", "12345.0", "12345", "null", "n1"]
    for row, record in enumerate(records):
        record["count"] = "oops" if row % 700 == 9 else counts[rng.integers(len(counts))]
        record["late"] = row % 5 if row > 4000 else None
        record["code"] = codes[rng.integers(len(codes))]
    log = write(
        tmp_path / "log.csv", [x | {"y": label} for x, label in zip(records, y, strict=True)]
    )
    model = op.Pipeline(op.Encoder(numeric=numeric), op.AdaGradClassifier())
    replayed = op.replay(log, model, label="y").model
    expected = op.Pipeline(model.encoder, model.learner).partial_fit(records, y)
    assert replayed.columns_["count"] == expected.columns_["count"]
    np.testing.assert_allclose(replayed.predict_proba(records), expected.predict_proba(records))


def test_dicts_stand_for_lines_of_vowpal_wabbit_text(tmp_path):
    (tmp_path / "log.vw").write_text("1 |user a:2 b | 7:0.5\n-1 |user c | 8\n" * 20)
    model = op.replay(tmp_path / "log.vw").model
    weights = {feature.name: feature.weight for feature in model.top_features()}
    assert set(weights) == {"user.a", "user.b", "user.c", "7", "8"}
    assert model.weight("user", "a") == model.weight("user.a") == weights["user.a"]
    assert set(model.contributions({"user": {"a": 2}, 7: 0.5})) == {"user.a", "7", "(intercept)"}


def test_a_libsvm_file_reaches_a_dense_learner(data_dir):
    report = op.replay(data_dir / "streams/banana.libsvm", op.KernelSGDClassifier(gamma=2.0))
    assert report.metrics["accuracy"] > 0.85


def test_an_option_that_names_no_column_suggests_one(tmp_path):
    log = write(tmp_path / "log.csv", [{"price": row, "y": row % 2} for row in range(9)])
    with pytest.raises(ValueError, match=r'categorical.*"prcie".*did you mean "price"'):
        op.replay(log, label="y", categorical=["prcie"])
    with pytest.raises(ValueError, match=r'ignore.*"prcie".*did you mean "price"'):
        op.Pipeline(op.Encoder(ignore="prcie"), op.FTRLRegressor()).fit(pd.read_csv(log), range(9))
