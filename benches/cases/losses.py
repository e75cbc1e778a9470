"""The Poisson and quantile losses, and prediction intervals, on real logs."""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_pinball_loss, mean_poisson_deviance

import onepass as op

from ..harness import Figure, case, data_file
from ..peers.vw import vw
from .default import real_log

KINDS = {
    "AdaGrad": op.AdaGradRegressor,
    "FM": op.FMRegressor,
    "trees": op.OnlineGradientBoostingRegressor,
}
QUANTITIES = ("bikehour", "toulouse", "taxi_green", "metro_traffic", "california", "fried")


@case("quality/poisson")
def poisson(small: bool) -> list[Figure]:
    """The deviance on a random fifth of the motor claims, over that of scikit-learn's batch fit."""
    claims = pd.read_csv(data_file("streams/motor-claims.csv.gz")).sample(frac=1, random_state=0)
    cut, rates = len(claims) * 4 // 5, claims.nclaims / claims.expo
    X = pd.get_dummies(claims.drop(columns=["nclaims", "expo"]), dtype=float)
    X = (X - X.mean()) / X.std()
    batch = PoissonRegressor(alpha=1e-4).fit(X[:cut], rates[:cut], claims.expo[:cut])
    theirs = mean_poisson_deviance(
        rates[cut:], batch.predict(X[cut:]), sample_weight=claims.expo[cut:]
    )
    found = []
    for name, kind in KINDS.items():
        model = op.replay(
            claims[:cut], kind(loss="poisson"), label="nclaims", exposure="expo"
        ).model
        ours = op.evaluate(model, claims[cut:]).metrics["deviance"]
        found.append(Figure(f"{name} over scikit-learn", ours / theirs, "x", at_most=1.02))
    return found


@case("quality/quantile")
def quantile(small: bool) -> list[Figure]:
    """The worst progressive pinball loss at 0.9, over VW's at the best of four rates."""
    ratios: dict[str, list[float]] = {name: [] for name in KINDS}
    for log in map(real_log, QUANTITIES):
        with tempfile.TemporaryDirectory() as folder:
            text, out, theirs = Path(folder, "log"), Path(folder, "out"), []
            log.write_vw(text)
            for rate in (0.5, *(log.y.std() * share for share in (0.03, 0.3, 3))):
                vw(
                    "-d",
                    text,
                    "-p",
                    out,
                    "--loss_function=quantile",
                    "--quantile_tau=0.9",
                    "-l",
                    rate,
                )
                theirs.append(mean_pinball_loss(log.y[1:], np.loadtxt(out)[1:], alpha=0.9))
        for name, kind in KINDS.items():
            learner = kind(loss="quantile", quantile=0.9)
            report = op.replay(log.rows, learner, label="label")
            ratios[name].append(report.metrics["pinball"] / min(theirs))
    return [
        Figure(f"{name} over VW, {summary.__name__}", summary(own), "x", at_most=1)
        for name, own in ratios.items()
        for summary in (np.median, np.max)
    ]


@case("quality/intervals")
def intervals(small: bool) -> list[Figure]:
    """The default's 90% intervals. Late labels come after a fortieth of the log."""
    found = []
    for log in map(real_log, QUANTITIES):
        for way, delay in (("prompt", None), ("late", len(log.y) // 40)):
            report = op.replay(log.rows, label="label", interval=0.9, delay=delay)
            coverage = report.metrics["coverage"]
            found.append(Figure(f"{log.name}, {way}", coverage, at_least=0.88, at_most=0.92))
    return found
