"""Inputs on which the files of a release were pinned. They must never change."""

import datetime as dt
import zlib
from pathlib import Path

import pandas as pd


def draw(name, row, count):
    return zlib.crc32(f"{name} {row * 7919}".encode()) % count


def record(row):
    """One of each kind of column, with values that later releases read in other ways."""
    at = dt.datetime(2024, 3, 1) + dt.timedelta(minutes=37 * row)
    return {
        "site": ["news", "shop", "unknown", "-", None][draw("site", row, 5)],
        "ad": 15_700 + draw("ad", row, 6),
        "price": [draw("price", row, 400) / 8, "unknown", None][max(draw("gap", row, 20) - 17, 0)],
        "epoch": 1_709_251_200 + 2220 * row,
        "at": f"{at:%Y-%m-%d %H:%M:%S}",
        "day": f"{at + dt.timedelta(12):%d/%m/%Y}",
        "title": f"Cheap {['flights', 'hotels', '東京の宿'][draw('title', row, 3)]} to Rome",
        "body": f"the order came {['late', 'on time'][draw('body', row, 2)]} and was fine",
        "email": f"person{draw('email', row, 40)}@example.org",
    }


def listed(row):
    tags = ["a", "b", "a"][: draw("tags", row, 4)]
    return record(row) | {"tags": tags, "vector": [draw("v", row, 9) / 4 - 1.1, 0.5, 0.25]}


def amount(row):
    return 3.0 * draw("ad", row, 6) + draw("price", row, 400) / 40 + draw("noise", row, 3)


def label(row):
    return ["fraud", "ok"][amount(row) < 16]


def frame(rows):
    table = pd.DataFrame(map(record, rows)).drop(columns="price")
    at = pd.to_datetime(table["at"]) + pd.Timedelta("250ms")
    return table.assign(at=at.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))


def write_logs(folder):
    """Logs whose last file has a bad row, at which a run stops."""
    for kind in ("csv", "jsonl", "vw"):
        Path(folder, kind).mkdir()
        for part in range(3):
            rows, path = range(200 * part, 200 * part + 200), Path(folder, kind, f"{part}.{kind}")
            table = pd.DataFrame(map(record, rows)).astype({"price": "string"})
            table = table.assign(y=list(map(label, rows)), amount=list(map(amount, rows)), w=1.5)
            table.loc[100, "w"] = -1.0 if part == 2 else 1.0
            if kind == "csv":
                table.to_csv(path, index=False, lineterminator="\n")
            elif kind == "jsonl":
                table.to_json(path, orient="records", lines=True)
            elif kind == "vw":
                line = "{0} {1.w} |a ad{1.ad} size:{2} |b {1.site}\n".format
                lines = (line(2 * (r.y == "ok") - 1, r, r.amount) for r in table.itertuples())
                path.write_text("".join(lines))


LATE = {"time": "at", "delay": "5h"}
COMMON = {"weight": "w", "bits": 10, "window": 50}
# By name: the log, the models and the options.
RUNS = {
    "late": ("csv", {"a": "adagrad"}, {"label": "y", "ignore": "amount", "id": "email", **LATE}),
    "amounts": ("jsonl", {"a": "adagrad", "r": "rls"}, {"label": "amount", "delay": 7}),
    "board": (
        "csv",
        {"f": "ftrl", "t": "tree", "s": "sgd"},
        {"label": "y", "ignore": ["amount", "email"], "segment": "site"},
    ),
    "crossed": ("vw", {"f": "ftrl"}, {"interactions": "a:b", "weight": None}),
}
