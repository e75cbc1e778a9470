"""Learning from raw records: dicts, data frames and the rows of logs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from .._core import Core
from ..estimator import specs
from ..estimator.base import Learner, Wrapper, _parameter_names
from ..estimator.record_scoring import (
    Column,
    FrozenPipeline,
    RecordScoring,
    columns,
    to_learn,
    to_score,
)
from ..estimator.scoring import if_offered
from ..inputs import arrays, history
from ..inputs.history import HistoryFeature

__all__ = ["Encoder", "Pipeline"]

Names = Sequence[str | int] | str
_COLUMN_LISTS = ("categorical", "text", "ignore", "numbers", "times")
# On its own, an encoder makes the rows that a linear learner wants.
_LINEAR = json.dumps({"name": "FTRLClassifier", "params": {}})


class Encoder(TransformerMixin, BaseEstimator):
    """Turns records into rows of numbers, with no preparation by the user.

    Column types come from the first 1,000 records of the first call. In a `Pipeline` the rows
    suit the learner; on its own, `transform` gives hashed sparse rows.

    Parameters
    ----------
    bits : int
        Hashed rows have ``2**bits`` columns.
    numeric : {"auto", "standardize", "raw"}
        A number becomes its running z-score and indicators of its size and value; only the
        z-score; or itself.
    categorical, text, ignore, numbers, times : sequence of str
        Columns to read as categories, as words, not at all, as numbers, and as timestamps.
    interactions : sequence of str or of tuples
        Columns to cross, as ``"site:app"`` or ``("site", "app")``. ``"user_*"`` is a prefix.
    ngrams : int
        The longest run of words that makes a feature.
    day_first : bool, optional
        Whether ``01/04/2016`` is in April, where no date of the file or frame tells.
    width : int, optional
        The width of dense rows, for the learners that take those.
    max_names : int
        The most feature names that are remembered for `Pipeline.top_features`.
    names : {"common", "all"}
        Which of your values those names, and so the saved model, may hold: only common ones that
        are neither identifiers nor free text, or any.
    history : sequence of `Count`, `Since`, `Lag` and `Mean`
        Numeric columns to make from what each record's keys have done so far.
    time : str, optional
        The column that says when each record happened. Without it, history's spans count rows.
    max_keys : int
        How many of the latest keys each history feature is sure to remember.

    Attributes
    ----------
    columns_ : dict
        How each column is read, with its count of stray values and its running statistics.
    """

    _core: Core | None = None
    # For pickles of format 1.
    names = "common"
    history: Sequence[HistoryFeature] = ()
    time: str | int | None = None
    max_keys = 1_000_000

    def __init__(
        self,
        bits: int = 20,
        numeric: Literal["auto", "standardize", "raw"] = "auto",
        categorical: Names = (),
        text: Names = (),
        ignore: Names = (),
        interactions: Sequence[Names] | str = (),
        *,
        numbers: Names = (),
        times: Names = (),
        ngrams: int = 1,
        day_first: bool | None = None,
        width: int | None = None,
        max_names: int = 65536,
        names: Literal["common", "all"] = "common",
        history: Sequence[HistoryFeature] = (),
        time: str | int | None = None,
        max_keys: int = 1_000_000,
    ) -> None:
        self.bits = bits
        self.numeric = numeric
        self.categorical = categorical
        self.text = text
        self.ignore = ignore
        self.interactions = interactions
        self.numbers = numbers
        self.times = times
        self.ngrams = ngrams
        self.day_first = day_first
        self.width = width
        self.max_names = max_names
        self.names = names
        self.history = history
        self.time = time
        self.max_keys = max_keys

    def _settings(self) -> str:
        """The parameters as the JSON that the core checks and saves."""
        given = {name: getattr(self, name) for name in _parameter_names(Encoder)}
        for name in _COLUMN_LISTS:
            given[name] = [str(column) for column in _listed(given[name])]
        given["interactions"] = [
            names.split(":") if isinstance(names, str) else [str(name) for name in _listed(names)]
            for names in _listed(self.interactions)
        ]
        given["history"] = history.settings(self.history)
        given["time"] = None if self.time is None else str(self.time)
        return json.dumps(given, default=lambda v: v.tolist() if hasattr(v, "tolist") else repr(v))

    @classmethod
    def _from_settings(cls, settings: str) -> Self:
        given = json.loads(settings)
        given["interactions"] = tuple(map(tuple, given["interactions"]))
        given["history"] = tuple(map(history.from_settings, given["history"]))
        return cls(**given | {name: tuple(given[name]) for name in _COLUMN_LISTS})

    def _check_unchanged(self, core: Core) -> None:
        if json.loads(self._settings()) != json.loads(core.encoder or "{}"):
            raise ValueError(
                "the encoder's parameters cannot change once it has learned; "
                "restore them, or start again with fit or a clone"
            )

    def _check_frame(self, core: Core, X: Any) -> None:
        """Refuse options that name a column which the first frame lacks."""
        header = getattr(X, "column_names", getattr(X, "columns", None))
        if header is None or core.width is not None:
            return
        names, given = [str(name) for name in header], json.loads(self._settings())
        given["interactions"] = [name for group in given["interactions"] for name in group]
        made = [feature["name"] for feature in given["history"]]
        given["history"] = history.columns_read(given)
        for option in (*_COLUMN_LISTS, "interactions", "history"):
            for name in given[option]:
                # A dotted name may lie within a nested column.
                if not ({name, name.partition(".")[0]} & {*names, *made} or name.endswith("*")):
                    raise ValueError(f"{option}: {Core.unknown_column(name, names)}")

    def _learn(self, core: Core, X: Any, y: Any, returns_rows: bool = False) -> Any:
        self._check_frame(core, X)
        has_labels = y is not None and self.history
        labels = arrays.targets(y, labels=True, several=True) if has_labels else None
        rows = core.learn_encoder(to_learn(core, X), labels, None, returns_rows)
        self._core = core
        return rows

    def _new_core(self) -> Core:
        return Core.pipeline(self._settings(), _LINEAR, 0)

    def _fitted(self) -> Core:
        if self._core is None:
            raise NotFittedError("This Encoder has seen nothing yet; call fit or partial_fit first")
        return self._core

    def fit(self, X: Any, y: Any = None) -> Self:
        """Forget what was learned, and learn the types and statistics of these records."""
        self._learn(self._new_core(), X, y)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Go on learning from these records."""
        if self._core is None:
            return self.fit(X, y)
        self._check_unchanged(self._core)
        self._learn(self._core, X, y)
        return self

    def transform(self, X: Any) -> Any:
        """The records as a CSR matrix, under the statistics of this moment."""
        return _rows(self._fitted(), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`. With history, each row has only what came before its record."""
        if self.history:
            return _matrix(self._learn(self._new_core(), X, y, returns_rows=True))
        X = _repeatable(X)
        return self.fit(X).transform(X)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept the setting of a scikit-learn pipeline. Hashed rows stay a sparse matrix."""
        return self

    @property
    def columns_(self) -> dict[str, Column]:
        """How each column is read, with its count of stray values and its running statistics."""
        return columns(self._fitted())

    def __sklearn_is_fitted__(self) -> bool:
        return self._core is not None

    def __sklearn_tags__(self) -> Tags:
        return _taking_records(super().__sklearn_tags__())


class Pipeline(RecordScoring, Wrapper):
    """An encoder and a learner that learn, score and are saved as one.

    `X` is a list or other iterable of dicts, a data frame or a 2d array, and `x` is one dict.
    The pipeline reads the parameters of its two parts and leaves the objects as they are.
    `set_params` takes those as ``learner__alpha`` or ``encoder__bits``.

    Parameters
    ----------
    encoder : Encoder
    learner : a onepass learner

    Attributes
    ----------
    columns_ : dict
        How each column is read, with its count of stray values and its running statistics.
    learner_ : a onepass learner
        A copy of the learner as it is now, which takes the rows of `encode`.

    Examples
    --------
    >>> import onepass as op
    >>> model = op.Pipeline(op.Encoder(), op.AdaGradClassifier())
    >>> model.learn_one({"site": "a", "price": 3.2}, 1)
    >>> model.learn_one({"site": "b", "price": 0.4}, 0)
    >>> model.predict_one({"site": "a", "price": 3.2})
    1
    """

    def __init__(self, encoder: Encoder, learner: Learner) -> None:
        self.encoder = encoder
        self.learner = learner

    @classmethod
    def _around(cls, core: Core) -> Self:
        pipeline = cls(Encoder._from_settings(core.encoder or "{}"), specs.loads(core.spec))
        pipeline._core = core
        return pipeline

    def _core_with(self, seed: int | None) -> Core:
        if not isinstance(self.encoder, Encoder):
            raise ValueError(f"encoder must be a onepass.Encoder; got {self.encoder!r}")
        if not isinstance(self.learner, Learner) or isinstance(self.learner, Pipeline):
            raise ValueError(f"learner must be a onepass learner; got {self.learner!r}")
        seed = self.learner._seed() if seed is None else seed
        return Core.pipeline(self.encoder._settings(), specs.dumps(self.learner), seed)

    def _new_core(self) -> Core:
        return self._core_with(None)

    def _blank(self) -> Core:
        return self._core_with(0)

    def _learning(self) -> Core:
        core: Core = self._core or self.__dict__.setdefault("_core", self._new_core())
        if core.width is None and self._retuned:
            core = self._core = self._new_core()
        elif self._retuned:
            self.encoder._check_unchanged(core)
            core.retune(specs.dumps(self.learner))
        self._retuned = False
        self._remember_if_current()
        return core

    def _scoring(self) -> Core:
        self._remember_if_current()
        return self._core or self._blank()

    def _feed(self, core: Core, call: str, X: Any, y: Any, weight: Any, classes: Any = None) -> Any:
        self.encoder._check_frame(core, X)
        targets = self.learner._targets(y)
        weights = arrays.weights(weight, X if targets is None else targets)
        return core.learn(call, to_learn(core, X), targets, weights, classes)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn from these records.

        For a learner that makes several passes, they are first encoded in memory.
        """
        core = self._new_core()
        if core.fits_whole:
            core = self._fit_whole(core, _repeatable(X), y, sample_weight)
        else:
            self._feed(core, "fit", X, y, sample_weight)
        if core.width is None:
            raise ValueError("fit needs at least one record whose weight is above zero")
        self._core, self._retuned = core, False
        return self

    def _fit_whole(self, core: Core, X: Any, y: Any, sample_weight: Any) -> Core:
        self.encoder._check_frame(core, X)
        weights = arrays.weights(sample_weight, X)
        if self.encoder.history:
            # Encoded afterwards, each row would have its own label in its history.
            labels = self.learner._targets(y)
            rows = _matrix(core.learn_encoder(to_learn(core, X), labels, weights, True))
        else:
            core.learn_encoder(to_learn(core, X), None, weights, False)
            rows = _rows(core, X)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}

        def fit(targets: Any) -> Any:
            learner = clone(self.learner)
            learner._unstarted = core.with_learner(None)
            return learner.fit(rows, targets, **options)._core

        if core.task == "regression":
            y = arrays.targets(y, labels=False, several=True)
            scaled = core.with_learner_of_scores(lambda z: fit(z.reshape(y.shape)), y, weights)
            if scaled is not None:
                return scaled
        return core.with_learner(fit(y))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The class or value of each record; with `return_std`, also its uncertainty."""
        return self._predict(_repeatable(X) if return_std else X, return_std)

    @if_offered("transform")
    def transform(self, X: Any) -> NDArray[np.float64]:
        """The learner's new features for each record."""
        return self._output("transform", X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy for a classifier, R² for a regressor, and otherwise the learner's own score."""
        from sklearn.metrics import accuracy_score, r2_score

        metric = {"classification": accuracy_score, "regression": r2_score}.get(self._fitted().task)
        if metric is None:
            return float(self.learner_.score(self.encode(X)))
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def encode(self, X: Any) -> Any:
        """The rows that the learner sees when it predicts: a CSR matrix or an array."""
        return _rows(self._fitted(), X)

    def freeze(self) -> FrozenPipeline:
        """An immutable scorer of what has been learned, for rows whose labels it will not see."""
        return FrozenPipeline((self._core or self._blank()).freeze())

    @property
    def learner_(self) -> Any:
        """A copy of the learner as it is now."""
        learner = clone(self.learner)
        learner._core = self._fitted().with_learner(None)
        return learner

    @property
    def n_features_in_(self) -> int:
        """The number of columns that give features."""
        return len(self.feature_names_in_)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of those columns, sorted."""
        return np.array(self._fitted().input_columns, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        known = isinstance(self.learner, Learner)
        return _taking_records(get_tags(self.learner) if known else super().__sklearn_tags__())


def for_records(model: Learner) -> Pipeline:
    """A pipeline as it is, or a new learner behind the default encoder."""
    if isinstance(model, Pipeline):
        return model
    if model._core is not None and model._core.width is not None:
        raise ValueError(
            f"this {type(model).__name__} has learned from plain numbers, so it cannot take "
            "records; give a new learner, or a Pipeline"
        )
    return Pipeline(Encoder(), model)


def _listed(names: Any) -> list[Any]:
    """A single name stands for a list of one."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def _repeatable(X: Any) -> Any:
    """`X` in a form that can be read twice."""
    if hasattr(X, "read_all"):
        return X.read_all()
    return list(X) if isinstance(X, Iterator) else X


def _rows(core: Core, X: Any) -> Any:
    return _matrix(core.encode(to_score(core, X)))


def _matrix(rows: Any) -> Any:
    if isinstance(rows, np.ndarray):
        return rows
    from scipy.sparse import csr_matrix

    data, indices, starts, width = rows
    matrix = csr_matrix((data, indices, starts), shape=(len(starts) - 1, width))
    matrix.sum_duplicates()
    return matrix


def _taking_records(tags: Tags) -> Tags:
    inputs = tags.input_tags
    inputs.dict = inputs.string = inputs.categorical = inputs.allow_nan = True
    inputs.sparse = False
    return tags
