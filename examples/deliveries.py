"""Write a made-up log of deliveries, some of which are late: `python deliveries.py FILE`.

Rain slows bicycles, the rush hour slows vans on long trips, and each courier knows some districts
better than others. A linear model can see none of that.
"""

import csv
import sys

import numpy as np

ROWS, COURIERS, DISTRICTS = 200_000, 300, 40

rng = np.random.default_rng(0)
at = np.datetime64("2024-01-01T00:00:00") + rng.integers(1, 90, ROWS).cumsum()
hour = at.astype("datetime64[h]").astype(int) % 24
courier, district = rng.integers(COURIERS, size=ROWS), rng.integers(DISTRICTS, size=ROWS)
km = rng.gamma(2, 2, ROWS).round(1)
rain_mm = (rng.exponential(3, ROWS) * (rng.random(ROWS) < 0.3)).round(1)
by_bicycle = courier % 2 == 0

risk = 0.15 * km - 2.5
risk += np.where(by_bicycle, 2.5 * (rain_mm > 2), 2.5 * (np.isin(hour, (8, 9, 17, 18)) & (km > 3)))
risk += rng.normal(size=COURIERS)[courier] * rng.normal(size=DISTRICTS)[district]

log = {
    "at": at,
    "courier": [f"c{number}" for number in courier],
    "district": [f"d{number}" for number in district],
    "vehicle": np.where(by_bicycle, "bicycle", "van"),
    "km": km,
    "rain_mm": rain_mm,
    "late": np.where(risk + rng.logistic(size=ROWS) > 0, "yes", "no"),
}
with open(sys.argv[1], "w", newline="") as file:
    csv.writer(file).writerows([log, *zip(*log.values(), strict=True)])
