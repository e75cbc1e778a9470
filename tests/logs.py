"""Small seeded logs, and the command line as a user runs it."""

import csv
import math
import random
import subprocess
import sys

COMMAND = [sys.executable, "-m", "onepass"]


def events(rows, seed=0):
    """Records with a category, a number and a time, and a label of each kind."""
    draw = random.Random(seed)
    made = []
    for row in range(rows):
        site, price = draw.randrange(6), round(draw.gauss(0, 1), 3)
        score = 0.6 * (site - 3) + price
        made.append(
            {
                "site": "abcdef"[site],
                "price": price,
                "second": 10 * row,
                "click": int(draw.random() < 1 / (1 + math.exp(-score))),
                "spend": round(50 + 10 * score + draw.gauss(0, 2), 2),
                "tier": ["low", "mid", "top"][(score > -1) + (score > 1)],
            }
        )
    return made


def only(records, *columns):
    return [{column: record[column] for column in columns} for record in records]


def clicks(rows, seed=0):
    return only(events(rows, seed), "site", "price", "click")


def write(path, records):
    with open(path, "w", newline="") as file:
        out = csv.DictWriter(file, list(records[0]), lineterminator="\n")
        out.writeheader()
        out.writerows(records)
    return path


def read(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def column(path, name="prediction"):
    return [float(row[name]) for row in read(path)]


def onepass(*arguments, **options):
    words = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(
        words, capture_output=True, text=True, check=False, timeout=120, **options
    )
    assert "Traceback" not in done.stderr
    return done
