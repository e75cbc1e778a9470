"""The learners that the generic suite holds to the promises.

Every class in `onepass._registry.LEARNERS` is covered with its defaults. Add a `Case` to give it
other parameters or data, or to cover a second configuration.
"""

from dataclasses import dataclass, field

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor

import onepass as op
from onepass._registry import LEARNERS


@dataclass(frozen=True)
class Case:
    name: str
    params: dict = field(default_factory=dict)
    # "real", or "counts" for small whole numbers that are not negative.
    values: str = "real"
    # "rows": a stream of rows. "batches": each call is one batch. "fit": no streaming at all.
    takes: str = "rows"
    # Whether dense and CSR rows give the same model.
    sparse_is_same: bool = True
    # How far predictions may differ by rounding.
    tolerance: float = 1e-9
    # The rows after which its memory has stopped growing.
    fills: int = 8000
    # scikit-learn's checks that do not apply, each with its reason.
    expected_failures: dict = field(default_factory=dict)

    def __str__(self):
        details = (type(v).__name__ if hasattr(v, "fit") else str(v) for v in self.params.values())
        return "-".join([self.name, *details])

    def make(self):
        learner = clone(getattr(op, self.name)(**self.params))
        if learner.get_params().get("random_state", 0) is None:
            learner.set_params(random_state=0)
        return learner

    def data(self, rows=300, width=6, classes=3, seed=0):
        """Rows with some zeros, and a learnable target (None without supervision)."""
        rng = np.random.default_rng(seed)
        if self.values == "counts":
            X = rng.integers(0, 4, (rows, width)).astype(float)
        else:
            X = rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.7)
        signal = X[:, 0] - X[:, 1] + 0.3 * rng.normal(size=rows)
        learner = self.make()
        if is_classifier(learner):
            cuts = np.quantile(signal, np.linspace(0, 1, classes + 1)[1:-1])
            return X, np.digitize(signal, cuts)
        return X, signal if is_regressor(learner) else None


ORDER_MATTERS = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "the check shuffles the weighted rows, and one weighted step is not several steps",
)
DRAWS_ROWS = dict.fromkeys(
    ORDER_MATTERS, "rows are drawn at random, so repeating one changes the draws"
)
ONE_SHORT_PASS = ORDER_MATTERS | {
    "check_class_weight_classifiers": "one pass over 50 unscaled rows hardly moves the intercept"
}
SMALL_FOREST = {"n_estimators": 3, "tau": 0.2, "max_depth": 4}
SMALL_NETWORK = {"hidden_layer_sizes": 12, "max_iter": 20}

CASES = [
    *(
        Case(family + task, tolerance=1e-5, fills=fills, expected_failures=ORDER_MATTERS)
        for family, fills in [("Auto", 66_000), ("OnlineGradientBoosting", 66_000), ("FM", 8000)]
        for task in ("Classifier", "Regressor")
    ),
    # Adaptive linear learners keep f32 state.
    Case("AdaGradClassifier", tolerance=1e-5, expected_failures=ORDER_MATTERS),
    Case("AdaGradRegressor", tolerance=1e-5, expected_failures=ORDER_MATTERS),
    Case("FTRLClassifier", tolerance=1e-5, expected_failures=ONE_SHORT_PASS),
    Case(
        "FTRLRegressor",
        tolerance=1e-5,
        expected_failures=ORDER_MATTERS
        | {"check_regressors_train": "the check sets alpha to 0.01, taking it for a penalty"},
    ),
    Case(
        "AdaGradClassifier",
        {"loss": "modified_huber"},
        tolerance=1e-5,
        expected_failures=ORDER_MATTERS,
    ),
    Case("FTRLClassifier", {"loss": "hinge"}, tolerance=1e-5, expected_failures=ONE_SHORT_PASS),
    Case("GaussianNB"),
    Case(
        "CategoricalNB",
        values="counts",
        expected_failures=dict.fromkeys(
            [*ORDER_MATTERS, "check_classifiers_one_label_sample_weights"],
            "the check passes fractions as categories, which are refused and not rounded down",
        ),
    ),
    Case("MultinomialNB", values="counts"),
    Case(
        "HoeffdingTreeClassifier",
        {"grace_period": 30, "tau": 0.5, "max_size": 0.1},
        expected_failures=ORDER_MATTERS,
    ),
    Case(
        "HoeffdingTreeRegressor",
        {"grace_period": 30, "tau": 0.5, "max_size": 0.1},
        expected_failures=ORDER_MATTERS,
    ),
    Case("AdaptiveForestClassifier", SMALL_FOREST, expected_failures=DRAWS_ROWS),
    Case("AdaptiveForestRegressor", SMALL_FOREST, expected_failures=DRAWS_ROWS),
    Case("HalfSpaceTrees", {"n_estimators": 5, "max_depth": 5}, expected_failures=ORDER_MATTERS),
    Case("MLPClassifier", SMALL_NETWORK, expected_failures=ORDER_MATTERS),
    Case("MLPRegressor", SMALL_NETWORK, expected_failures=ORDER_MATTERS),
    Case("OnlineBaggingClassifier", {"replace_on_drift": True}, expected_failures=DRAWS_ROWS),
    Case("OnlineBaggingRegressor", tolerance=1e-5, expected_failures=DRAWS_ROWS),
    Case("OnlineBoostingClassifier", expected_failures=DRAWS_ROWS),
    Case(
        "OnlineBoostingClassifier",
        {"estimator": op.GaussianNB(), "algorithm": "adaboost_ol"},
        expected_failures=ORDER_MATTERS,
    ),
    Case("MiniBatchKMeans", takes="batches", expected_failures=DRAWS_ROWS),
    Case("IncrementalPCA", takes="batches"),
    Case("MiniBatchDictionaryLearning", {"max_iter": 20}, takes="batches"),
    Case("SAGClassifier", {"alpha": 0.01}, takes="fit", expected_failures=DRAWS_ROWS),
    Case("SAGRegressor", takes="fit", expected_failures=DRAWS_ROWS),
    Case("RLSRegressor"),
    Case("RLSRegressor", {"forgetting": 0.99, "window": 150}, expected_failures=ORDER_MATTERS),
    Case("KernelRLSRegressor", {"budget": 100}, tolerance=1e-8),
    Case(
        "KernelSGDClassifier", {"loss": "log_loss", "budget": 200}, expected_failures=ORDER_MATTERS
    ),
    Case("KernelSGDRegressor", {"budget": 200}, expected_failures=ORDER_MATTERS),
    Case(
        "KernelApproximation",
        {"features": op.RandomFourierFeatures(random_state=0), "estimator": op.AdaGradClassifier()},
        tolerance=1e-5,
        expected_failures=ORDER_MATTERS,
    ),
    Case(
        "KernelApproximation",
        {"features": op.Nystroem(), "estimator": op.RLSRegressor()},
        expected_failures=ORDER_MATTERS,
    ),
    Case("SGDClassifier", expected_failures=ORDER_MATTERS),
    Case(
        "SGDClassifier",
        {"loss": "log_loss", "penalty": "elasticnet", "alpha": 0.01, "average": 10},
        sparse_is_same=False,
        expected_failures=ORDER_MATTERS,
    ),
    Case("SGDRegressor", expected_failures=ORDER_MATTERS),
    Case("SGDOneClassSVM", expected_failures=ORDER_MATTERS),
    Case("Perceptron", expected_failures=ORDER_MATTERS),
]
CASES += [Case(name) for name in LEARNERS if all(case.name != name for case in CASES)]

INCREMENTAL = [case for case in CASES if case.takes != "fit"]
STREAMING = [case for case in CASES if case.takes == "rows"]


def learn(learner, X, y, **options):
    """One call of `partial_fit`, or of `fit` for a learner that has nothing else."""
    return getattr(learner, "partial_fit", learner.fit)(X, y, **options)


def answers(model, X):
    """The most detailed thing that a model says about each row."""
    for method in ("predict_proba", "decision_function", "transform", "predict"):
        if hasattr(model, method):
            return getattr(model, method)(X)
    raise AssertionError(f"{model} cannot score")


def part(y, rows):
    return None if y is None else y[rows]
