"""Naive Bayes, the tree, MLPs and their ensembles. Most cases predict each row, then learn it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import naive_bayes, neural_network

import onepass as op

from .. import trivial
from ..harness import Figure, NoQuality, Run, Work, case, data_file
from ..peers import moa
from ..peers.streams import dicts, event_by_event

OURS: dict[str, Callable[[], Any]] = {
    "tree": op.HoeffdingTreeClassifier,
    "boosting-nb": lambda: op.OnlineBoostingClassifier(op.GaussianNB(), 10, 0),
    "bagging-tree": lambda: op.OnlineBaggingClassifier(op.HoeffdingTreeClassifier(), 10, 0),
}
MOA = {
    "tree": "trees.HoeffdingTree",
    "boosting-nb": "meta.OzaBoost -l bayes.NaiveBayes -s 10",
    "bagging-tree": "meta.OzaBag -l trees.HoeffdingTree -s 10",
}


def curved(rows: int, width: int, classes: int = 2) -> tuple[Any, Any]:
    """Normal features, and noisy classes that a few of them decide, not quite linearly."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    score = X @ 0.7 ** np.arange(width) + 0.5 * X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=rows)
    return X, np.digitize(score, np.quantile(score, np.linspace(0, 1, classes + 1)[1:-1]))


def _river(kind: str, X: Any, y: Any) -> Run:
    """A lone tree gets all the rows. The others are slow, and get only the first."""
    from river import ensemble, tree
    from river import naive_bayes as bayes

    def make() -> Any:
        method, _, member = kind.rpartition("-")
        model = bayes.GaussianNB() if member == "nb" else tree.HoeffdingTreeClassifier()
        if method == "boosting":
            return ensemble.AdaBoostClassifier(model, 10, seed=0)
        return ensemble.BaggingClassifier(model, 10, seed=0) if method else model

    whole, cells = kind == "tree", X.shape[1] * len(np.unique(y))
    rows = len(y) if whole else max(50, (10_000 if "nb" in kind else 500_000) // cells)
    events, labels = dicts(X[:rows]), y[:rows].tolist()
    quality = (lambda ahead: np.mean(np.array(ahead) == y)) if whole else None
    return Run(lambda model: event_by_event(model, events, labels), make, quality, len(events))


PROGRESSIVE = "ensembles/{kind}/progressive/{width}x{classes}"


@case(PROGRESSIVE, kind="boosting-nb", width=16, classes=2, target=10)
@case(PROGRESSIVE, kind="bagging-tree", width=16, classes=2, target=4)
@case(PROGRESSIVE, kind="tree", width=37, classes=7)
def progressive(small: bool, kind: str, width: int, classes: int) -> Work:
    X, y = curved(100_000 if small or width > 16 else 200_000, width, classes)
    ours = Run(
        lambda model: model.progressive(X, y),
        OURS[kind],
        lambda ahead: np.mean(ahead.argmax(axis=1) == y),
    )
    peers = {"MOA": partial(moa.progressive, MOA[kind], X, y), "River": partial(_river, kind, X, y)}
    return Work(len(y), ours, peers, trivial.accuracy(y, "progressive accuracy"), {"X": X, "y": y})


@case("ensembles/mlp/adam/300x100")
def mlp(small: bool) -> Work:
    """One update a row on both sides. Only onepass also predicts each row."""
    X, y = curved(4000, 300)
    settings = {"hidden_layer_sizes": (100,), "solver": "adam", "random_state": 0}
    (X, held_out), (y, answers) = np.split(X, [-2000]), np.split(y, [-2000])

    def quality(model: Any) -> float:
        return float(model.score(held_out, answers))

    def scikit_learn() -> Run:
        def from_our_start() -> Any:
            start = make()
            model = neural_network.MLPClassifier(batch_size=1, shuffle=False, **settings)
            model.partial_fit(X[:1], y[:1], classes=[0, 1])
            layers = model.coefs_ + model.intercepts_, start.coefs_ + start.intercepts_
            for theirs, ours in zip(*layers, strict=True):
                theirs[:] = ours
            return model

        return Run(lambda model: model.partial_fit(X, y), from_our_start, quality)

    def make() -> Any:
        return op.MLPClassifier(**settings).partial_fit(X[:0], y[:0], classes=[0, 1])

    ours = Run(lambda model: (model.progressive(X, y), model)[1], make, quality)
    return Work(
        len(y), ours, {"scikit-learn": scikit_learn}, trivial.accuracy(answers, "held-out accuracy")
    )


def _words(rows: int) -> tuple[Any, Any]:
    """About 50 skewed words a row among 60,000."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, rows)
    words = (np.exp(rng.random((rows, 60)) * np.log(59_000)) + y[:, None] * 3).astype(np.int32)
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(rows + 1) * 60), (rows, 60_000)
    )
    X.sum_duplicates()
    return X, y


BATCH = "ensembles/{kind}/fit_and_predict"


@case(BATCH, kind="GaussianNB")
@case(BATCH, kind="CategoricalNB")
@case(BATCH, kind="MultinomialNB")
@case(BATCH, kind="BernoulliNB")
def fit_and_predict(small: bool, kind: str) -> Work:
    if kind in ("MultinomialNB", "BernoulliNB"):
        X, y = _words(30_000)
    else:
        X, y = curved(100_000, 37)
        X = X if kind == "GaussianNB" else np.digitize(X, [-1, -0.3, 0.3, 1])

    def run(module: Any) -> Run:
        return Run(
            lambda model: model.fit(X, y).predict_proba(X),
            getattr(module, kind),
            lambda probabilities: np.mean(probabilities.argmax(axis=1) == y),
        )

    return Work(
        len(y),
        run(op),
        {"scikit-learn": partial(run, naive_bayes)},
        trivial.accuracy(y, "training accuracy"),
    )


@case("ensembles/adwin/update_many")
def adwin(small: bool) -> Work:
    rates = np.repeat([0.1, 0.3, 0.2, 0.5], 50_000)
    values = (np.random.default_rng(0).random(len(rates)) < rates).astype(float)

    def river() -> Run:
        from river.drift import ADWIN

        numbers = values.tolist()
        return Run(lambda detector: [detector.update(x) for x in numbers], ADWIN)

    ours = Run(lambda detector: detector.update_many(values), op.ADWIN)
    return Work(
        len(values), ours, {"River": river}, NoQuality("a detector of drift predicts nothing")
    )


@case("ensembles/elec2/accuracy")
def elec2(small: bool) -> list[Figure]:
    """The bound is the best that River publishes for an ensemble of trees on this set."""
    X = pd.read_csv(data_file("streams/electricity.csv.gz"))
    y = (X.pop("class") == "UP").to_numpy()

    def figure(name: str, model: Any, at_least: float | None = None) -> Figure:
        accuracy = np.mean(model.progressive(X, y).argmax(axis=1) == y)
        return Figure(name, float(accuracy), at_least=at_least)

    bagging = partial(op.OnlineBaggingClassifier, random_state=0)
    return [
        figure("Gaussian naive Bayes", op.GaussianNB()),
        figure("tree", op.HoeffdingTreeClassifier()),
        figure("bagging", bagging()),
        figure("boosting", op.OnlineBoostingClassifier(random_state=0)),
        figure("bagging with replacement", bagging(poisson_mean=6, replace_on_drift=True), 0.8806),
    ]
