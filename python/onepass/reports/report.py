"""What a replay found."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._core import Core, Results
from ..inputs import spans
from . import clock, frames, summary, thresholds
from .features import STRONGEST, strongest
from .summary import FROZEN

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from ..models.pipeline import Pipeline
    from .board import Leaderboard

Metrics = dict[str, float]

_SPANS = ("update_every", "warmup")
_COLUMNS = ("weight", "exposure", "group", "time", "label_time")
_OPTIONS = (*_COLUMNS, "delay", "delay_seconds", "negative_rate", "interval", *_SPANS)


@dataclass(repr=False, eq=False)
class Report:
    """How one model did on a log, each row being predicted before it was learned.

    A dict of metrics has `log_loss`, `auc`, `pr_auc`, `accuracy`, `brier`,
    `predicted_over_observed`, `macro_f1` and `kappa`, or `rmse`, `mae`, `r2`, `deviance`,
    `pinball`, `coverage` and `width`. With groups it also has `ndcg`, `mrr` and `group_auc`. One
    that does not apply is left out, and so are predictions made before any label had arrived.

    Attributes
    ----------
    name, learner, params
        The model's name in the run, its class and the parameters that it was given.
    task : "binary", "multiclass", "regression" or "unsupervised"
    label, classes, positive
        The label column, its classes, and the positive one if there are two.
    rows, unlabelled, skipped
        The rows that were predicted, those of them without a label, and bad rows passed over.
    skipped_rows : list of str
        The place and cause of the first ten bad rows.
    seconds, model_seconds, nbytes
        The time of the whole run, the time spent in this model, and the size of its state.
    metrics, baseline
        Over all rows, for the model and for the trivial predictor: the class shares or the mean
        of the labels so far, or the last known label where that is stronger.
    frozen
        The model's metrics on later rows, once it has stopped learning.
    recent, recent_baseline, window
        The same over the last `window` rows.
    curve : list of dict
        Up to 200 points: `rows`; the losses, accuracy and R2 so far; the same since the last point,
        as `recent_log_loss` and so on; and the trivial predictor's, as `baseline_log_loss` and
        `recent_baseline_log_loss`.
    calibration : list of dict
        Up to ten groups of rows by probability: `predicted`, `observed` and `weight`. With more
        than two classes, the event is that the most likely class is right.
    drift : list of dict
        Where ADWIN found the error to rise: `row`, and the error `before` and `after`, from 0 to 1.
    segments : dict
        For each value of the segment column: `rows`, `metrics` and `baseline`.
    assignments : dict
        Without labels, the rows of each cluster, or of inliers (1) and outliers (-1).
    columns : list of dict
        How each column was read: `name`, `kind`, `strays` (values that did not fit the kind and
        were kept as categories), `mean` and `deviation`.
    notes : list of str
        What else was inferred or noticed, such as a column that gives the label away.
    predictions : pandas.DataFrame or None
        With ``predictions=True``, what the predictions file would hold.
    """

    name: str
    learner: str
    params: dict[str, Any]
    task: str
    label: str | None
    classes: list[Any]
    positive: Any
    rows: int
    unlabelled: int
    skipped: int
    skipped_rows: list[str]
    seconds: float
    model_seconds: float
    nbytes: int
    metrics: Metrics
    baseline: Metrics
    recent: Metrics
    recent_baseline: Metrics
    window: int
    calibration: list[dict[str, float]]
    drift: list[dict[str, float]]
    segments: dict[str, dict[str, Any]]
    assignments: dict[int, int]
    columns: list[dict[str, Any]]
    notes: list[str]
    _core: Core = field(kw_only=True)
    # The run's results, and this model's place in them.
    _scored: tuple[Results, int] = field(kw_only=True)
    predictions: DataFrame | None = field(default=None, kw_only=True)

    @property
    def scores(self) -> Metrics:
        """What a board can be ranked by: `metrics`, and `frozen` as `frozen_log_loss` and so on."""
        return self.metrics | {FROZEN + key: value for key, value in self.frozen.items()}

    @cached_property
    def frozen(self) -> Metrics:
        """How frozen copies of the model did on later rows: what to expect once it is shipped."""
        results, place = self._scored
        metrics: Metrics = json.loads(results.frozen(place))
        return metrics

    def threshold(self, *, precision: float | None = None, recall: float | None = None) -> float:
        """The prediction from which to call a row positive, to get this `precision` or `recall`.

        Of the thresholds that gave it on this log, it is the one with the most of the other.
        """
        results, place = self._scored
        return thresholds.choose(json.loads(results.operating_points(place)), precision, recall)

    @cached_property
    def curve(self) -> list[dict[str, float]]:
        """The learning curve."""
        results, place = self._scored
        return _curve(*json.loads(results.curves(place)))

    @cached_property
    def model(self) -> Pipeline:
        """The `Pipeline` that has learned the whole log; after `evaluate`, the frozen scorer."""
        from ..models.loading import wrap

        model: Pipeline = wrap(self._core)
        return model

    @property
    def importance(self) -> dict[str, float]:
        """Each column, the most important first, with how much worse the model does without it.

        That is the rise in log loss or RMSE, or else the fall in AUC or accuracy, when the column
        is shuffled among rows that the model had not learned. It is worked out on first use.
        """
        return dict(self._importance["columns"])

    @property
    def strongest_values(self) -> list[dict[str, Any]]:
        """What the common values of the most important columns do, for any model.

        Each has its `column`, the `value`, its `share` of the rows, and its `effect`: how far the
        mean prediction would move if every row had it. That is the prediction for `positive` or,
        of more than two classes, for `label`.
        """
        return list(self._importance["values"])

    @cached_property
    def features(self) -> list[dict[str, Any]]:
        """The strongest features, as `name`, `weight` and `label`; none unless it is linear.

        Of two classes a positive weight favours `positive`; of more, the class `label`. Rare
        values and identifiers, which have no name, are left out.
        """
        return strongest(self._core, STRONGEST)

    @property
    def options(self) -> dict[str, Any]:
        """The options in force that weight the rows, make labels late or set a schedule."""
        return _as_given(json.loads(self._scored[0].options()) or {})

    @property
    def waiting(self) -> int:
        """The labels that had not arrived by the last row. They wait in the model."""
        return self._core.waiting

    def to_dict(self) -> dict[str, Any]:
        """The plain attributes, as `--json` prints them."""
        names = [f.name for f in fields(self) if not f.kw_only]
        return {
            name: getattr(self, name) for name in [*names, "frozen", "options", "waiting", "curve"]
        }

    def to_frame(self, part: str = "metrics") -> DataFrame:
        """A pandas frame of the metrics, with a row each for the model and its baseline.

        `part` may also be "importance", "strongest_values", "features", "curve", "drift",
        "calibration", "segments" or "columns".
        """
        return frames.of_report(self, part)

    def plot(self) -> Figure:
        """The charts of the page, as a matplotlib figure."""
        from .charts import figure

        return figure([self], None)

    @cached_property
    def _importance(self) -> Any:
        results, place = self._scored
        found, first_row = json.loads(results.importance(place, self._core))
        return found | {"first_row": first_row}

    def __getstate__(self) -> dict[str, Any]:
        # The rows that importance is worked out from are never saved.
        return {"_importance": self._importance, **vars(self)}

    @cached_property
    def _clock(self) -> clock.Clock | None:
        return clock.find(self._scored[0])

    @cached_property
    def _jackknives(self) -> Any:
        """That of `metrics` and that of `frozen`, if the model was compared."""
        results, place = self._scored
        return json.loads(results.jackknife(place))

    def __repr__(self) -> str:
        return summary.of_report(self) + summary.of_importance(self)

    def _repr_html_(self) -> str | None:
        return as_html(self)


def as_html(shown: Report | Leaderboard) -> str | None:
    """The page for a notebook, which shows the text instead if matplotlib is missing."""
    try:
        from .page import render
    except ImportError:
        return None
    return render(shown)


def log_options(core: Core) -> dict[str, Any]:
    """The options that a model keeps from its last replay, as `replay` takes them."""
    return _as_given(json.loads(core.log_options))


def _as_given(options: Mapping[str, Any]) -> dict[str, Any]:
    saved = {key: options[key] for key in _OPTIONS if options.get(key) is not None}
    for key in saved.keys() & _SPANS:
        span = saved[key]
        saved[key] = span["rows"] if "rows" in span else spans.duration(span["seconds"])
    if "delay_seconds" in saved:
        saved["delay"] = spans.duration(saved.pop("delay_seconds"))
    elif "delay" in saved and saved["delay"].is_integer():
        saved["delay"] = int(saved["delay"])
    return saved


def _curve(own: Sequence[Any], trivial: Sequence[Any]) -> list[dict[str, float]]:
    points = []
    for mine, theirs in zip(own, trivial, strict=True):
        parts = {
            "": mine["overall"],
            "recent_": mine["interval"],
            "baseline_": theirs["overall"],
            "recent_baseline_": theirs["interval"],
        }
        named = {start + key: value for start, part in parts.items() for key, value in part.items()}
        points.append({"rows": mine["rows"], **named})
    return points


def _unlearned(core: Core, classes: Sequence[Any]) -> list[str]:
    """A note on the classes that a fixed model cannot predict."""
    unknown = set(classes).difference(core.classes) if core.frozen else set()
    note = f"the model has never learned these classes: {summary.listed(sorted(unknown))}"
    return [note] if unknown else []


def of_run(
    core: Core, run: Mapping[str, Any], results: Results, place: int, seconds: float
) -> Report:
    """The report of the model at `place` in a `run`, which is the summary of its `results`."""
    score = run["models"][place]
    nothing: dict[str, Any] = {"metrics": {}, "recent": {}, "segments": []}
    own, trivial = score["evaluation"] or nothing, run["baseline"] or nothing
    spec, classes = json.loads(core.spec), run["classes"]
    segments = zip(own["segments"], trivial["segments"], strict=True)
    return Report(
        name=score["name"],
        learner=spec["name"],
        params=spec["params"],
        task=("binary" if len(classes) == 2 else "multiclass") if classes else core.task,
        label=run["label"],
        classes=classes,
        positive=classes[1] if len(classes) == 2 else None,
        **run["counts"],
        seconds=seconds,
        model_seconds=score["seconds"],
        nbytes=core.nbytes,
        metrics=own["metrics"],
        baseline=trivial["metrics"],
        recent=own["recent"],
        recent_baseline=trivial["recent"],
        window=own.get("window", 0),
        calibration=own.get("calibration", []),
        drift=own.get("drift", []),
        segments={
            mine["name"]: {
                "rows": mine["rows"],
                "metrics": mine["metrics"],
                "baseline": theirs["metrics"],
            }
            for mine, theirs in segments
        },
        assignments={int(key): rows for key, rows in score["assignments"].items()},
        columns=json.loads(core.encoder_columns),
        notes=run["notes"] + _unlearned(core, classes),
        _core=core,
        _scored=(results, place),
    )
