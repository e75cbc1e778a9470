"""Typed columns on which a release was pinned, and how. The inputs must never change.

Run as a script, this pins the installed release in the folder given.
"""

import datetime as dt
import gzip
import pickle
import shutil
import sys
import tempfile
import uuid
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
import pyarrow as pa
from saved.released import draw

import onepass as op

START = dt.datetime(2024, 10, 26, 20, tzinfo=dt.UTC)
BERLIN, NEW_YORK = ZoneInfo("Europe/Berlin"), ZoneInfo("America/New_York")


def record(row):
    def choice(name):
        return draw(name, row, 4)

    return {
        "zoned": (START + dt.timedelta(hours=2 * choice("zoned"), seconds=0.25)).astimezone(BERLIN),
        "naive": dt.datetime(2024, 3, 1) + dt.timedelta(hours=12 * choice("naive")),
        "date": dt.date(2024, 3, 1 + choice("date")),
        "clock": dt.time(9 + choice("clock"), 30),
        "span": dt.timedelta(seconds=0.1 + choice("span")),
        "uuid": uuid.UUID(int=7 + choice("uuid")),
        "decimal": Decimal(["1.5", "2.25", "3.00", "4.10"][choice("decimal")]),
        "single": float(np.float32(0.1 + choice("single"))),
        "bytes": bytes([250 + choice("bytes")]),
        "day": f"0{1 + choice('day')}/03/2024" if row >= 300 else f"2024-03-0{1 + choice('day')}",
    }


COLUMNS = list(record(0))
ENCODERS = {
    "inferred": {},
    "categories": {"categorical": COLUMNS},
    "numbers": {"numbers": COLUMNS},
    "words": {"text": COLUMNS},
}


def containers(rows):
    records = list(map(record, rows))
    table = pa.Table.from_pylist(records)
    single = table["single"].cast(pa.float32())
    return {"dicts": records, "arrow": table.set_column(COLUMNS.index("single"), "single", single)}


def targets(rows):
    return [float(sum(draw(name, row, 4) for name in COLUMNS)) for row in rows]


def answers(model):
    """Its predictions for each container, and the same after it has learned from each."""
    found, rows = [], range(300, 312)
    for X in containers(rows).values():
        found += [model.predict(X), model.partial_fit(X, targets(rows)).predict(X)]
    return np.array(found).tolist()


def log(kind, folder):
    """Three parts with late labels and a stored index. A run stops at a bad row in the last."""
    parts = []
    for part in range(3):
        rows = range(600 * part, 600 * part + 600)
        at = pd.DatetimeIndex([START + dt.timedelta(days=9, seconds=90.5 * row) for row in rows])
        frame = containers(rows)["arrow"].to_pandas().drop(columns=["day", "bytes"])
        seen = (at + dt.timedelta(hours=7)).tz_convert(NEW_YORK)
        frame = frame.assign(at=at.tz_convert(BERLIN), seen=seen, y=targets(rows))
        frame = frame.assign(w=np.where(np.array(rows) == 1500, -1.0, 1.0))
        frame.index = pd.Index([f"é{row % 500}" for row in rows], name="row")
        parts.append(path := Path(folder, f"{part}.{kind}"))
        if kind == "parquet":
            frame.to_parquet(path)
        elif kind == "csv":
            frame.rename_axis(None).to_csv(path, encoding="cp1252", lineterminator="\n")
        else:
            parts[-1] = pa.Table.from_pandas(frame) if kind == "arrow" else frame
    if kind == "dicts":
        return [record for frame in parts for record in frame.to_dict("records")]
    return parts


LOGS = ["parquet", "arrow", "pandas", "dicts", "csv"]
RUN = {"label": "y", "task": "regression", "weight": "w", "time": "at", "label_time": "seen"}
RUN |= {"bits": 10, "window": 50, "categorical": ["zoned", "single", "decimal"]}


def pin_logs(archive):
    """A checkpoint knows its files by their bytes, which differ between versions of pandas."""
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("parquet", "csv"):
            log(kind, folder)
        shutil.make_archive(archive, "zip", folder)


def pin():
    models, checkpoints = {}, {}
    for name, options in ENCODERS.items():
        for container, X in containers(range(300)).items():
            model = op.Pipeline(op.Encoder(bits=12, **options), op.AdaGradRegressor())
            saved = pickle.dumps(model.partial_fit(X, targets(range(300))))
            models[name, container] = saved, answers(model)
    for kind in LOGS:
        with tempfile.TemporaryDirectory() as folder:
            source, path = log(kind, folder), Path(folder, "checkpoint")
            with suppress(ValueError):
                op.replay(source, "adagrad", checkpoint=path, checkpoint_every=0, **RUN)
            report = op.replay(source, "adagrad", on_error="skip", **RUN)
            checkpoints[kind] = path.read_bytes(), report.metrics
    return {"models": models, "checkpoints": checkpoints}


if __name__ == "__main__":
    Path(sys.argv[1], "typed.pickle.gz").write_bytes(gzip.compress(pickle.dumps(pin())))
    pin_logs(Path(sys.argv[1], "typed-logs"))
