"""Every learner through every interface that it has.

`benches/grid.py` says what each race does.
"""

from __future__ import annotations

from itertools import product

from onepass._registry import LEARNERS

from ..grid import Entry, race
from ..harness import case
from ..harness.model import GRID, INTERFACES
from ..peers.loops import ALPHA, CENTERS, FORGETTING, NU, RATE
from ..peers.streams import Spec, spec


def _linear(name: str, **params: object) -> Spec:
    return spec(f"sklearn.linear_model.{name}", shuffle=False, **params)


def _loop(name: str, **params: object) -> Spec:
    return spec(f"benches.peers.loops.{name}", **params)


def _alone(task: str, peer: Spec | str, **more: object) -> Entry:
    return Entry(task, [peer], [peer], **more)


def _bayes(name: str, values: str = "real") -> Entry:
    peers = [spec(f"sklearn.naive_bayes.{name}")]
    return Entry("classes", peers, [spec(f"river.naive_bayes.{name}")], values=values, events=500)


def _mlp(task: str, name: str) -> Entry:
    """scikit-learn makes the same updates. VW's network is as large, with its own update."""
    same = spec(f"sklearn.neural_network.{name}", batch_size=1, shuffle=False, random_state=0)
    return Entry(task, [same, "VW --nn 100"], ["VW --nn 100"], {"random_state": 0}, rows=10_000)


def _trees(river: str, moa: str) -> Entry:
    """MOA is far behind River for a lone tree, and behind scikit-learn for naive Bayes."""
    peer = spec(f"river.ensemble.{river}", model=TREE, n_models=10, seed=0)
    peers = [peer, f"MOA meta.{moa} -l trees.HoeffdingTree -s 10"]
    return Entry("classes", peers, [peer], {"random_state": 0}, rows=20_000)


def _seeded(task: str, river: str, rows: int, **more: object) -> Entry:
    peer = spec(f"river.{river}", seed=0) | {"outliers_score_high": task == "outliers"}
    return _alone(task, peer, params={"random_state": 0}, rows=rows, **more)


def _factors(task: str, name: str) -> Entry:
    """At its default rate, River's regressor diverges."""
    peer = spec(
        f"river.facto.{name}", n_factors=4, latent_optimizer=spec("river.optim.SGD", lr=0.002)
    )
    return _alone(task, peer, rows=100_000, peer_rows=500, events=300)


def _decomposition(name: str, rows: int, **params: object) -> Entry:
    peer = spec(f"sklearn.decomposition.{name}", n_components=4, **params)
    return _alone("features", peer, params=peer["params"], rows=rows, events=300)


def _kernel(task: str, loop: str, **params: object) -> Entry:
    params |= {"budget": CENTERS, "fit_intercept": False}
    return _alone(task, _loop(loop), params=params, rows=20_000 if "rls" in loop else 100_000)


def _features(loop: str) -> Entry:
    peers = [[_loop(loop, count=100, singly=singly)] for singly in (False, True)]
    return Entry("features", *peers, {"random_state": 0}, rows=100_000)


ADAGRAD, FTRL = "VW --adaptive -l 0.1", "VW --ftrl --ftrl_alpha 0.1 --ftrl_beta 1"
TREE = spec("river.tree.HoeffdingTreeClassifier")
REGRESSION_TREE = spec("river.tree.HoeffdingTreeRegressor")
LMS = {"learning_rate": "constant", "eta0": 0.3, "penalty": None, "fit_intercept": False}
# The schedules of VW's --sgd.
LOGISTIC = {"loss": "log_loss", "learning_rate": "invscaling", "eta0": 0.5}
SQUARED = {"eta0": 0.1, "power_t": 0.5}
FOURIER = {"features": _loop("fourier", count=100)}

BOOSTED = {"random_state": 0}

TABLE = {
    "AutoClassifier": _alone("classes", TREE, rows=50_000),
    "AutoRegressor": _alone("quantity", REGRESSION_TREE, rows=20_000),
    "OnlineGradientBoostingClassifier": _alone("classes", TREE, params=BOOSTED, rows=50_000),
    "OnlineGradientBoostingRegressor": _alone(
        "quantity", REGRESSION_TREE, params=BOOSTED, rows=20_000
    ),
    "FMClassifier": _factors("classes", "FMClassifier"),
    "FMRegressor": _factors("quantity", "FMRegressor"),
    "AdaGradClassifier": _alone("classes", ADAGRAD),
    "AdaGradRegressor": _alone("quantity", ADAGRAD),
    "FTRLClassifier": _alone("classes", FTRL),
    "FTRLRegressor": _alone("quantity", FTRL),
    "BernoulliNB": _bayes("BernoulliNB", values="counts"),
    "CategoricalNB": _bayes("CategoricalNB", values="codes"),
    "GaussianNB": _bayes("GaussianNB"),
    "MixedNB": _bayes("GaussianNB"),
    "MultinomialNB": _bayes("MultinomialNB", values="counts"),
    "MLPClassifier": _mlp("classes", "MLPClassifier"),
    "MLPRegressor": _mlp("quantity", "MLPRegressor"),
    "HoeffdingTreeClassifier": _alone("classes", TREE),
    "HoeffdingTreeRegressor": _alone(
        "quantity", spec("river.tree.HoeffdingTreeRegressor"), rows=20_000
    ),
    "AdaptiveForestClassifier": _seeded("classes", "forest.ARFClassifier", 20_000),
    "AdaptiveForestRegressor": _seeded("quantity", "forest.ARFRegressor", 20_000, peer_rows=2000),
    "HalfSpaceTrees": _seeded("outliers", "anomaly.HalfSpaceTrees", 20_000),
    "OnlineBaggingClassifier": _trees("BaggingClassifier", "OzaBag"),
    "OnlineBaggingRegressor": _alone(
        "quantity", "VW --bootstrap 10", params={"random_state": 0}, rows=100_000
    ),
    "OnlineBoostingClassifier": _trees("AdaBoostClassifier", "OzaBoost"),
    "IncrementalPCA": _decomposition("IncrementalPCA", 50_000),
    "MiniBatchDictionaryLearning": _decomposition(
        "MiniBatchDictionaryLearning",
        10_000,
        fit_algorithm="cd",
        transform_algorithm="threshold",
        random_state=0,
    ),
    "MiniBatchKMeans": Entry(
        "clusters",
        [spec("sklearn.cluster.MiniBatchKMeans", compute_labels=False, random_state=0)],
        [spec("river.cluster.KMeans", n_clusters=8, halflife=0.05, seed=0)],
        {"random_state": 0},
    ),
    "RLSRegressor": Entry(
        "quantity",
        [
            _loop("polars_rls") | {"label": "polars-ols", "needs": "polars_ols"},
            _loop("padasip_rls") | {"label": "padasip", "needs": "padasip"},
        ],
        [],
        {"forgetting": FORGETTING, "fit_intercept": False},
        rows=50_000,
    ),
    "KernelRLSRegressor": _kernel("quantity", "kernel_rls", nu=NU, alpha=0, forgetting=FORGETTING),
    "KernelSGDClassifier": _kernel(
        "classes", "kernel_classes", loss="squared_error", eta0=RATE, alpha=ALPHA
    ),
    "KernelSGDRegressor": _kernel("quantity", "kernel_sgd", eta0=RATE, alpha=ALPHA),
    "KernelApproximation": Entry(
        "quantity",
        [_loop("least_mean_squares", rate=LMS["eta0"]) | FOURIER],
        [
            _loop("least_mean_squares", rate=LMS["eta0"])
            | {"features": _loop("fourier", count=100, singly=True)}
        ],
        {
            "features": spec("onepass.RandomFourierFeatures", random_state=0),
            "estimator": spec("onepass.SGDRegressor", **LMS),
        },
        rows=100_000,
    ),
    "Nystroem": _features("nystroem"),
    "RandomFourierFeatures": _features("fourier"),
    "Perceptron": Entry(
        "classes", [_linear("Perceptron")], [spec("river.linear_model.Perceptron")]
    ),
    "SGDClassifier": Entry(
        "classes",
        [_linear("SGDClassifier", **LOGISTIC), "VW --sgd"],
        [spec("river.linear_model.LogisticRegression"), "VW --sgd"],
        LOGISTIC,
    ),
    "SGDOneClassSVM": Entry(
        "outliers", [_linear("SGDOneClassSVM")], [spec("river.anomaly.OneClassSVM", nu=0.5)]
    ),
    "SGDRegressor": Entry(
        "quantity",
        [_linear("SGDRegressor", **SQUARED), "VW --sgd -l 0.05"],
        [spec("river.linear_model.LinearRegression"), "VW --sgd -l 0.01"],
        SQUARED,
    ),
}

# Slower learners outlast start-up on fewer rows.
COMMAND_ROWS = {
    100_000: ("Auto", "OnlineGradient", "MLP", "AdaptiveForest", "KernelRLS", "MiniBatchDict"),
    400_000: ("FM", "OnlineBagging", "OnlineBoosting", "HoeffdingTreeReg", "HalfSpace"),
    1_000_000: ("Hoeffding", "Kernel", "RLS", "Nystroem", "RandomFourier", "IncrementalPCA"),
}
for _learner, _entry in TABLE.items():
    _fitting = (rows for rows, starts in COMMAND_ROWS.items() if _learner.startswith(starts))
    _entry.command_rows = min(_fitting, default=_entry.command_rows)

# The cells that other modules fill.
ELSEWHERE = {
    ("AdaGradClassifier", "batch"): "adaptive/adagrad/partial_fit/csr",
    ("AdaGradClassifier", "command"): "replay/adagrad",
    ("FTRLClassifier", "batch"): "adaptive/ftrl/partial_fit/csr",
    ("FTRLClassifier", "command"): "replay/ftrl",
    ("BernoulliNB", "batch"): "ensembles/BernoulliNB/fit_and_predict",
    ("CategoricalNB", "batch"): "ensembles/CategoricalNB/fit_and_predict",
    ("GaussianNB", "batch"): "ensembles/GaussianNB/fit_and_predict",
    ("MultinomialNB", "batch"): "ensembles/MultinomialNB/fit_and_predict",
    ("MLPClassifier", "batch"): "ensembles/mlp/adam/300x100",
    ("HoeffdingTreeClassifier", "batch"): "ensembles/tree/progressive/37x7",
    ("OnlineBaggingClassifier", "batch"): "ensembles/bagging-tree/progressive/16x2",
    ("OnlineBoostingClassifier", "batch"): "ensembles/boosting-nb/progressive/16x2",
    ("IncrementalPCA", "batch"): "pca/partial_fit/4000x784-k50",
    ("MiniBatchDictionaryLearning", "batch"): "dictionary/partial_fit/1024x64-k100",
    ("MiniBatchKMeans", "batch"): "kmeans/partial_fit/100000x50-k64",
    ("SAGClassifier", "batch"): "sag/logistic/30000x37",
    ("SAGRegressor", "batch"): "sag/ridge/30000x37",
    ("RLSRegressor", "batch"): "rls/progressive/37",
    ("RLSRegressor", "one_event"): "rls/one_event/37",
    ("KernelApproximation", "batch"): "kernel/fourier_into_sgd/10x500",
    ("Nystroem", "batch"): "kernel/nystroem/37x500",
    ("RandomFourierFeatures", "batch"): "kernel/fourier/784x1000",
    ("SGDClassifier", "batch"): "sgd/partial_fit/log/128/f64",
    ("SGDRegressor", "batch"): "sgd/partial_fit/regression",
}


def _cell(small: bool, learner: str, interface: str) -> object:
    return race(learner, TABLE[learner], interface, small)


for _learner, _interface in product(LEARNERS, INTERFACES):
    if _name := ELSEWHERE.get((_learner, _interface)):
        GRID[_learner, _interface] = _name
    elif _learner in TABLE:
        GRID[_learner, _interface] = _name = f"learners/{_learner}/{_interface}"
        _threads = 2 if _interface in ("replay", "command") else 1
        case(_name, threads=_threads, share=0.05, learner=_learner, interface=_interface)(_cell)
