"""Seeded raw records for the tests of pipelines."""

import numpy as np


def clicks(count=1500, seed=0):
    """Records with every kind of column and gaps in most, and labels that depend on them."""
    rng = np.random.default_rng(seed)
    records, labels = [], []
    for row in range(count):
        site, price, hour = int(rng.integers(6)), float(rng.lognormal()), int(rng.integers(24))
        record = {
            "site": f"site {site}",
            "price": round(price, 3),
            "visits": int(rng.poisson(3)),
            "device": f"a{rng.integers(40):07x}",
            "mobile": bool(rng.integers(2)),
            "at": f"2024-03-{1 + row % 28:02} {hour:02}:15:00",
        }
        for column in ("price", "device", "visits"):
            if row and rng.random() < 0.15:
                record[column] = None
        records.append(record)
        score = 2.5 * (site < 2) - 1.5 * np.log(price) + (hour > 17) - 1
        labels.append(int(rng.random() < 1 / (1 + np.exp(-score))))
    return records, np.array(labels)
