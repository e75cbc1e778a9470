"""What the readers make of a source: its cells, as `predict` copies them beside its predictions."""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import onepass as op

NEEDS_NO_COLUMN = op.Pipeline(op.Encoder(bits=1), op.FTRLRegressor()).fit([{}], [0.0])


def read(source, columns, **options):
    """These columns of the good rows, as dicts, and the messages of the first bad rows."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.parquet")
        counts = op.predict(NEEDS_NO_COLUMN, source, copy, id=columns, on_error="skip", **options)
        return pq.read_table(copy).drop_columns("prediction").to_pylist(), counts["skipped_rows"]


def rows(source, columns, **options):
    """The same of a source that has no bad row."""
    records, bad = read(source, columns, **options)
    assert bad == []
    return records


def column(source, name, **options):
    return [row[name] for row in rows(source, [name], **options)]


def unaided(source, **options):
    """The number of rows and the columns that a run finds if it is told no name."""
    report = op.replay(source, op.MiniBatchKMeans(1), **options)
    return report.rows, sorted(report.model.columns_)


def predictions(source, model=None, **options):
    """Each row's progressive prediction, which depends on every feature of the rows so far."""
    with tempfile.TemporaryDirectory() as folder:
        op.replay(source, model, predictions=(path := Path(folder, "p.parquet")), **options)
        return pq.read_table(path)["prediction"].to_numpy()


def saved(folder, content, name="log"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
