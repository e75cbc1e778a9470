"""Classes that first appear after the sample, and whole numbers that are no classes at all."""

import logs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import onepass as op

ROWS = 10_400


def late_log(tmp_path, label):
    records = logs.only(logs.events(ROWS), "site", "price", label)
    for row, record in enumerate(records):
        late = "y, late" if row >= 10_300 and row % 3 == 0 else "x" if row == 10_100 else None
        record |= {"id": f'r,"{row}\n', label: late or f"c{record[label]}"}
    return logs.write(tmp_path / "log.csv", records)


@pytest.mark.parametrize("label", ["click", "tier"])
@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.csv.gz", "p.parquet", "checkpoint.csv"])
def test_late_classes_get_columns_in_every_row(tmp_path, label, name):
    log, path = late_log(tmp_path, label), tmp_path / name
    models = {"a": op.AdaGradClassifier(), "s": op.Perceptron()}
    options = {"checkpoint": tmp_path / "run"} if "checkpoint" in name else {}
    op.compare(log, models, label=label, id="id", ignore="id", predictions=path, **options)
    separator = "\t" if "tsv" in name else ","
    found = pd.read_parquet(path) if "parquet" in name else pd.read_csv(path, sep=separator)
    frame = pd.read_csv(log)
    y, ids = frame.pop(label), frame.pop("id")
    assert found["id"].tolist() == ids.tolist() and not list(tmp_path.glob(".onepass*"))
    for (key, model), kind in zip(models.items(), ["p", "score"], strict=True):
        pipeline = op.Pipeline(op.Encoder(), model)
        expected = pipeline.progressive(frame, y)[100:]
        columns = [f"{key}:{kind}_{name}" for name in pipeline.classes_]
        assert_allclose(found[columns][100:], expected, rtol=1e-5, atol=1e-6)
        assert found[key][100:].tolist() == pipeline.classes_[expected.argmax(axis=1)].tolist()


def test_a_stream_keeps_its_columns_and_says_so(tmp_path):
    log = late_log(tmp_path, "click")
    done = logs.onepass("replay", log, "--label=click", "--ignore=id", "--predictions=-")
    assert np.array(done.stdout.split()[1:], float).shape == (ROWS,)
    assert 'have no column: "x", "y, late"' in " ".join(done.stderr.split())


def test_a_classifier_doubts_many_whole_numbers(tmp_path):
    def counts(most, late=0):
        rows = [{"x": i % 7, "count": i % (3 if i < late else most)} for i in range(late + 900)]
        return logs.write(tmp_path / "log.csv", rows)

    with pytest.raises(ValueError, match=r'"count" has 300 different whole .* task="multiclass"'):
        op.replay(counts(300), "nb", label="count")
    with pytest.raises(ValueError, match="more than 100 classes"):
        op.replay(counts(300, late=10_000), "nb", label="count")
    assert "40 different whole numbers" in op.replay(counts(40), "nb", label="count").notes[0]
    assert not op.replay(counts(20), "nb", label="count").notes
    asked = op.replay(counts(300), "nb", label="count", task="multiclass")
    assert not asked.notes
    assert len(op.replay(counts(301), asked.model, label="count").classes) == 301
