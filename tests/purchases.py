"""A log of purchases, and its history features as pandas works them out."""

import numpy as np
import pandas as pd

import onepass as op

HISTORY = [
    op.Count(by="card", window="1h"),
    op.Count(by=["shop", "item"]),
    op.Since(by="card"),
    op.Lag(by="shop"),
    op.Lag(by="card", column="price", steps=2),
    op.Mean(by=["shop", "item"], half_life="2h"),
    op.Mean(by="card"),
    op.Mean(column="price", half_life="10m", name="recent_price"),
]
NAMES = [
    "count_1h_by_card",
    "count_by_shop_item",
    "since_by_card",
    "lag_by_shop",
    "lag_price_2_by_card",
    "mean_2h_by_shop_item",
    "mean_by_card",
    "recent_price",
]


def purchases(rows=3000, seed=0):
    """Times are whole minutes, so some tie and some are exactly one window apart."""
    rng = np.random.default_rng(seed)
    minutes = rng.poisson(1.0, rows).cumsum()
    card = rng.zipf(1.3, rows) % 200
    log = pd.DataFrame(
        {
            "at": pd.Timestamp("2024-03-01") + pd.to_timedelta(minutes, "min"),
            "card": pd.Series([f"c{number}" for number in card]).where(rng.random(rows) > 0.03),
            "shop": rng.integers(5, size=rows),
            "item": rng.choice(list("abc"), rows),
            "price": np.where(rng.random(rows) > 0.1, rng.integers(4, 400, rows) / 4, np.nan),
        }
    )
    return log.assign(y=card % 7 + rng.integers(8, size=rows) / 4)


def _count_in_window(times):
    ones = pd.Series(1.0, index=times)
    return ones.rolling("1h", closed="both").sum().to_numpy() - 1


def _fading_mean(frame, column, half_life):
    return frame[column].ewm(halflife=half_life, times=frame["at"]).mean()


def _of_arrived_labels(log, first_row, by, statistic):
    """A statistic of the labels of each row's key, among those whose `first_row` has come."""
    labels = log.assign(row=first_row).dropna(subset=["y", *by])
    labels = labels.sort_values("row", kind="stable")
    labels["value"] = pd.concat(statistic(own) for _, own in labels.groupby(by))
    rows = log[by].assign(row=np.arange(len(log)))
    return pd.merge_asof(rows, labels[[*by, "row", "value"]], on="row", by=by)["value"]


def _weighted_by_age(labels):
    """Labels that arrive out of order are past what `ewm` takes."""
    weights = 2 ** ((labels["at"] - labels["at"].min()) / pd.Timedelta("2h"))
    return (weights * labels["y"]).cumsum() / weights.cumsum()


def with_history(log, first_row=None):
    """`log` with the columns of `HISTORY`. `first_row` is the first row to know each label."""
    first_row = np.arange(1, len(log) + 1) if first_row is None else first_row
    cards, priced = log.groupby("card"), log.dropna(subset="price")
    prices = priced.groupby("card")["price"].shift(1).reindex(log.index)
    columns = [
        cards["at"].transform(_count_in_window).astype(float),
        log.groupby(["shop", "item"]).cumcount(),
        cards["at"].diff().dt.total_seconds(),
        _of_arrived_labels(log, first_row, ["shop"], lambda own: own["y"]),
        prices.groupby(log["card"]).ffill().groupby(log["card"]).shift(1),
        _of_arrived_labels(log, first_row, ["shop", "item"], _weighted_by_age),
        _of_arrived_labels(log, first_row, ["card"], lambda own: own["y"].expanding().mean()),
        _fading_mean(priced, "price", "10min").reindex(log.index).ffill().shift(1),
    ]
    return log.assign(**dict(zip(NAMES, columns, strict=True)))


def values_of(feature, records, y=None, **options):
    """What one feature gives each record of a frame, where a missing value is 0."""
    encoder = op.Encoder(numeric="raw", ignore=list(records), history=[feature], **options)
    return np.ravel(encoder.fit_transform(records, y).sum(axis=1)).tolist()
