"""Pipelines over dicts and frames. `scoring.py` has dicts of numbers alone."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

import onepass as op

from .. import trivial
from ..clicklog import IDS, click_log
from ..harness import NoQuality, Run, Work, case, data_file

SGD = {"loss": "log_loss", "learning_rate": "constant", "eta0": 0.02, "penalty": None}


def clicks(rows: int) -> tuple[pd.DataFrame, list[dict[str, str]], Any]:
    """The id columns of the click log as a frame and as dicts, and the clicks."""
    frame = pd.read_csv(click_log(100_000), nrows=rows, dtype=dict.fromkeys(IDS, str))
    rows_of = frame[IDS].to_dict("records")
    dicts = [{key: v for key, v in row.items() if isinstance(v, str)} for row in rows_of]
    return frame[IDS], dicts, frame["click"].to_numpy()


def ours(decay: float = 0.01, **settings: Any) -> op.Pipeline:
    """Plain logistic SGD. On sparse rows, scikit-learn slows the intercept by 0.01."""
    learner = op.SGDClassifier(**SGD, intercept_decay=decay)
    return op.Pipeline(op.Encoder(numeric="raw", **settings), learner)


@case("pipeline/{method}/ids", method="learn_one", target=8)
@case("pipeline/{method}/ids", method="predict_proba_one")
def one_record(small: bool, method: str) -> Work:
    """Twenty-six ids. River's are one-hot encoded before the clock starts."""
    _, dicts, y = clicks(20_000)

    def run(make: Any, events: list[Any]) -> Run:
        def learn(model: Any) -> Any:
            for x, answer in zip(events, (y == 1).tolist(), strict=True):
                model.learn_one(x, answer)
            return model

        def score(model: Any) -> list[float]:
            return [model.predict_proba_one(x)[True] for x in events]

        if method == "learn_one":
            return Run(learn, setup=make, quality=lambda model: log_loss(y, score(model)))
        model = learn(make())
        return Run(lambda: score(model), quality=lambda found: log_loss(y, found))

    def river() -> Run:
        from river import linear_model, optim

        hot = [{f"{key}={value}": 1 for key, value in x.items()} for x in dicts]
        return run(lambda: linear_model.LogisticRegression(optim.SGD(0.02), intercept_lr=0.02), hot)

    return Work(len(y), run(lambda: ours(decay=1), dicts), {"River": river}, trivial.log_loss(y))


def hashed_race(model: Any, X: Any, hasher: Any, raw: Any, y: Any, size: int) -> Work:
    """One pass in batches of `size`, against hashing and then scikit-learn's SGD."""
    parts = [slice(start, start + size) for start in range(0, len(y), size)]
    batches = [(X[part], y[part]) for part in parts]

    def learn(pipeline: Any) -> Any:
        for records, labels in batches:
            pipeline.partial_fit(records, labels)
        return pipeline

    def theirs(learner: Any) -> Any:
        for part in parts:
            learner.partial_fit(hasher.transform(raw[part]), y[part], np.unique(y[:100]))
        return learner

    def peer() -> Run:
        return Run(
            theirs,
            setup=lambda: SGDClassifier(**SGD, shuffle=False),
            quality=lambda learner: log_loss(y, learner.predict_proba(hasher.transform(raw))),
        )

    run = Run(learn, setup=model, quality=lambda fitted: log_loss(y, fitted.predict_proba(X)))
    return Work(len(y), run, {"scikit-learn": peer}, trivial.log_loss(y))


@case("pipeline/partial_fit/{form}", form="dicts", rows=30_000, size=30_000)
@case("pipeline/partial_fit/{form}", form="pandas", rows=30_000, size=30_000)
@case("pipeline/partial_fit/{form}-by-{size}", form="dicts", rows=3200, size=32)
def batches(small: bool, form: str, rows: int, size: int) -> Work:
    """Twenty-six ids."""
    frame, dicts, y = clicks(rows)
    hasher = FeatureHasher(alternate_sign=False)
    return hashed_race(ours, frame if form == "pandas" else dicts, hasher, dicts, y, size)


@case("pipeline/predict_proba/pandas", threads=2)
def scoring(small: bool) -> Work:
    """Twenty-six ids. scikit-learn's hasher is given dicts that are made beforehand."""
    frame, dicts, y = clicks(100_000)
    hasher, model = FeatureHasher(alternate_sign=False), ours().partial_fit(frame, y)

    def run(predict: Any) -> Run:
        return Run(predict, quality=lambda found: log_loss(y, found))

    def peer() -> Run:
        learner = SGDClassifier(**SGD, shuffle=False)
        learner.partial_fit(hasher.transform(dicts), y, np.unique(y))
        return run(lambda: learner.predict_proba(hasher.transform(dicts)))

    return Work(
        len(y), run(lambda: model.predict_proba(frame)), {"scikit-learn": peer}, trivial.log_loss(y)
    )


@case("pipeline/partial_fit/text")
def text(small: bool) -> Work:
    """Words and pairs of words from text messages."""
    lines = pd.read_csv(data_file("sparse/sms.tsv.gz"), sep="\t", header=None, quoting=3)
    messages, y = lines[1].tolist(), (lines[0] == "spam").to_numpy()
    hasher = HashingVectorizer(
        token_pattern=r"[^\W_]+", ngram_range=(1, 2), norm=None, alternate_sign=False
    )
    records = [{"message": message} for message in messages]
    return hashed_race(lambda: ours(text="message", ngrams=2), records, hasher, messages, y, len(y))


@case("pipeline/history", target=2)
def history(small: bool) -> Work:
    """Four history features of purchases by 20,000 cards. pandas makes the columns alone."""
    rows = 100_000 if small else 500_000
    rng = np.random.default_rng(0)
    keys = {"card": 20_000, "store": 100, "item": 20}
    X = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in keys.items()})
    X["at"] = pd.to_datetime(rng.poisson(1, rows).cumsum(), unit="s")
    log = X.assign(y=rng.normal(size=rows))
    features = [
        op.Count(by="card", window="1h"),
        op.Since(by="card"),
        op.Lag(by="store"),
        op.Mean(by=["store", "item"], half_life="14d"),
    ]

    def with_pandas() -> list[pd.Series]:
        cards, items = log.groupby("card"), log.groupby(["store", "item"])
        means = items["y"].ewm(halflife="14D", times=log["at"]).mean().droplevel([0, 1])
        return [
            cards.rolling("1h", on="at", closed="both")["y"].count() - 1,
            cards["at"].diff(),
            log.groupby("store")["y"].shift(),
            means.sort_index().groupby(items.ngroup()).shift(),
        ]

    encoder = op.Encoder(numeric="raw", ignore=list(X), time="at", history=features)
    run = Run(lambda: encoder.fit_transform(X, log["y"]))
    return Work(rows, run, {"pandas": lambda: Run(with_pandas)}, NoQuality("features are no model"))
