"""The predict and explain methods that pipelines and their frozen scorers share."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from .._core import Core, RecordEvents
from ..inputs import positions
from ..inputs.lazy_numpy import np
from ..inputs.records import stream
from .scoring import AnomalyScoring, ClassScoring, Frozen

if TYPE_CHECKING:
    from numpy.typing import NDArray

_ITSELF: Any = object()


class Feature(NamedTuple):
    """A feature and its weight. Of more than two classes, `label` is the one it matters most to."""

    name: str
    weight: float
    label: Any = None


class Column(NamedTuple):
    """What an encoder knows of a column. `strays` counts the values that did not fit its kind."""

    kind: str
    strays: int
    mean: float | None
    deviation: float | None


def columns(core: Core) -> dict[str, Column]:
    """Each column that the encoder of `core` has typed."""
    return {found.pop("name"): Column(**found) for found in json.loads(core.encoder_columns)}


def to_learn(core: Core, X: Any) -> Any:
    """The records of `X` as the core reads them."""
    is_rows = isinstance(X, list | tuple | np.ndarray) and len(X) and positions.is_bare(X[0])
    if is_rows and (header := core.header)[0]:
        X = (positions.named(row, header) for row in X)
    elif is_rows:
        core.check_width(len(X[0]))
    return stream(X)


def to_score(core: Core, X: Any) -> Any:
    """The same for scoring. The core checks a table's columns, unless it is read as dicts."""
    records = to_learn(core, X)
    if isinstance(records, tuple) and records and records[0].kind == "dicts":
        if hasattr(X, "iloc"):
            index = [name for name in X.index.names if name is not None]
            core.check_table([str(name) for name in (*X.columns, *index)])
        elif hasattr(X, "collect_schema"):
            core.check_table(list(X.collect_schema()))
    return records


class RecordScoring(RecordEvents, ClassScoring, AnomalyScoring):
    """Scoring of raw records."""

    def _output(self, output: str, X: Any) -> NDArray[np.float64]:
        return self._fitted().predict(output, to_score(self._fitted(), X))

    def _classify(self, X: Any) -> tuple[list[Any], NDArray[np.int64]]:
        return self._fitted().classify(to_score(self._fitted(), X))

    def _score_event(self, core: Core, x: Any) -> Any:
        return self._output_record("score", x)

    def predict_interval(self, X: Any) -> NDArray[np.float64]:
        """For each row, the lower and the upper bound of its prediction interval.

        The model must come from a replay with `interval`. A frozen scorer's intervals allow for
        its getting no more labels, so use those for rows whose labels it will not learn.
        """
        return self._output("interval", X)[:, 1:]

    def predict_interval_one(self, x: Any) -> tuple[float, float]:
        """`predict_interval` for one record."""
        _, low, high = self._output_record("interval", x).tolist()
        return low, high

    @property
    def columns_(self) -> dict[str, Column]:
        """How each column is read, with its count of stray values and its running statistics."""
        return columns(self._fitted())

    def top_features(self, count: int = 20, records: Any = None) -> list[Feature]:
        """The features of a linear model with the largest weights in size, strongest first.

        One whose name was not remembered is ``#`` and its index, unless it occurs in `records`.
        """
        if count < 0:
            raise ValueError(f"count must be 0 or more; got {count}")
        given = None if records is None else to_learn(self._fitted(), records)
        found = json.loads(self._fitted().top_features(count, given))
        return [Feature(each["name"], each["weight"], each["label"]) for each in found]

    def weight(self, column: str | Mapping[str, Any], value: Any = _ITSELF) -> Any:
        """What a value in a column adds to the score of a linear model.

        Without `value`, the weight of a numeric column's own feature. A dict of several columns
        and values gives the weight of their interaction. With more than two classes, the result
        is a dict by class.
        """
        core, known = self._fitted(), self.columns_
        slope = value is _ITSELF and not isinstance(column, Mapping)
        record = column if isinstance(column, Mapping) else {column: 1.0 if slope else value}
        names = {_column_of(str(name), known) for name in record}
        kind = known[min(names)].kind
        if slope and kind not in ("number", "features"):
            raise ValueError(f"column {column!r} is read as {kind}; give one of its values too")
        scores, features = core.explain(record, False)
        total = np.zeros(len(scores))
        for _, parts, is_number, size, weights in features:
            alone = len(names) > 1 or len(parts) == 1
            if set(parts) == names and alone and (is_number or kind != "number" or not slope):
                total += np.multiply(weights, 1.0 if slope else size)
        if len(total) == 1:
            return float(total[0])
        return dict(zip(core.classes or range(len(total)), total.tolist(), strict=True))

    def contributions(self, x: Any, label: Any = None) -> dict[str, float]:
        """One record's score, split by feature, largest in size first.

        The values sum to `decision_function`, or to a regressor's `predict`; under the Poisson
        loss, to its logarithm. Of more than two classes, `label` picks whose score is split: by
        default the predicted one's.
        """
        core = self._fitted()
        scores, features = core.explain(x, True)
        choices = core.classes or list(range(len(scores)))
        if label is not None and label not in choices:
            raise ValueError(f"label must be one of {choices}; got {label!r}")
        if len(scores) == 1:
            at, sign = 0, 1.0 if label in (None, choices[-1]) else -1.0
        else:
            at, sign = int(np.argmax(scores)) if label is None else choices.index(label), 1.0
        parts: dict[str, float] = {}
        for name, _, _, size, weights in features:
            parts[name] = parts.get(name, 0.0) + sign * size * weights[at]
        parts["(intercept)"] = sign * scores[at] - sum(parts.values())
        return dict(sorted(parts.items(), key=lambda item: -abs(item[1])))


def _column_of(name: str, known: Mapping[str, Column]) -> str:
    """The column of `name`, which may be one feature of a namespace."""
    if name in known:
        return name
    for space in (name.partition(".")[0], ""):
        if space in known and known[space].kind == "features":
            return space
    raise ValueError(Core.unknown_column(name, list(known)))


class FrozenPipeline(RecordScoring, Frozen):
    """An immutable scorer of raw records, made by `Pipeline.freeze()`."""

    def _scoring(self) -> Core:
        self._remember(self._core)
        return self._core

    @property
    def learn_one(self) -> Any:
        raise AttributeError("a frozen scorer cannot learn")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._core,)
