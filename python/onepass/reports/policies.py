"""What a replay of decisions found: the value of each policy, and how sure that is."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .._core import BanditCore
from . import frames, policy_summary, ranking
from .board import Leaderboard
from .ranking import Difference

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from ..inputs.actions import Rule
    from ..models.bandit import Bandit, Policy

# The first of these that a run has is the default.
RANKING = ("dr", "snips", "ips", "reward")


def check_ranking(metric: str | None) -> None:
    """Refuse a `metric` that cannot rank policies."""
    if metric not in (None, *RANKING):
        raise ValueError(
            f"{metric!r} is no metric to rank bandits by; choose from {', '.join(RANKING)}"
        )


@dataclass(repr=False, eq=False)
class PolicyReport:
    """What one bandit would have earned per event, each being weighed before it was learned.

    Attributes
    ----------
    name, learner, params
        The bandit's name in the run, the class of its learner, and how it explores. A policy of
        your own has no `params`, and its learner only predicts rewards.
    task : "logged" or "simulated"
        Whether the log had actions and rewards, or classes for the bandit to guess.
    label, action, propensity
        The columns that had these roles.
    actions : int
        The most actions that an event had.
    rows, unlabelled, skipped, skipped_rows, seconds, model_seconds, nbytes
        As for `Report`. An event without a reward is unlabelled.
    metrics : dict
        For logged actions: the estimates `ips`, `snips` and `dr`; the logging policy's own
        `logged_reward`; and the `effective_sample_size`, `mean_weight` and `largest_weight` of the
        importance weights. For a simulation: the mean `reward`.
    intervals : dict
        The 95% interval of each estimate and mean reward, as `(low, high)`.
    doubts : list of str
        Why the log cannot support the estimates. If there is no reason, `supported` is true.
    curve : list of dict
        Up to 200 points: `rows`, and each estimate so far, as `dr`, `dr_low`, `dr_high` and so on.
    columns, action_columns : list of dict
        How each column of the contexts and of the actions was read.
    notes : list of str
        What else was inferred or noticed, after the doubts.
    predictions : pandas.DataFrame or None
        With ``predictions=True``, what the predictions file would hold.
    """

    name: str
    learner: str
    params: dict[str, Any]
    task: str
    label: str | None
    action: str | None
    propensity: str | None
    actions: int
    rows: int
    unlabelled: int
    skipped: int
    skipped_rows: list[str]
    seconds: float
    model_seconds: float
    nbytes: int
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    doubts: list[str]
    curve: list[dict[str, float]]
    columns: list[dict[str, Any]]
    action_columns: list[dict[str, Any]]
    notes: list[str]
    _core: BanditCore = field(kw_only=True)
    _rule: Rule | None = field(kw_only=True)
    # As for `Report`; there is no second one.
    _jackknives: list[Any] = field(kw_only=True)
    predictions: DataFrame | None = field(default=None, kw_only=True)

    @property
    def supported(self) -> bool:
        """Whether the log can support the estimates."""
        return not self.doubts

    @property
    def scores(self) -> dict[str, float]:
        """What a board can be ranked by."""
        return {key: self.metrics[key] for key in RANKING if key in self.metrics}

    @cached_property
    def model(self) -> Bandit | Policy | Rule:
        """The `Bandit` that has learned the whole log, or the policy or rule that was judged."""
        from ..models.bandit import wrap

        return wrap(self._core) if self._rule is None else self._rule

    def to_dict(self) -> dict[str, Any]:
        """The plain attributes, as `--json` prints them."""
        names = [f.name for f in fields(self) if not f.kw_only]
        return {name: getattr(self, name) for name in [*names, "supported"]}

    def to_frame(self, part: str = "metrics") -> DataFrame:
        """A pandas frame with each metric's `value`, `low` and `high`; or of the "curve"."""
        if part not in ("metrics", "curve"):
            raise ValueError(f"a bandit's report has no part {part!r}; choose from metrics, curve")
        if part == "curve":
            return frames._listed(self.curve)
        rows = {
            key: {"value": value, **dict(zip(("low", "high"), bounds, strict=False))}
            for key, value in self.metrics.items()
            for bounds in [self.intervals.get(key, ())]
        }
        return frames._indexed("metric", rows)

    def plot(self) -> Figure:
        """The charts of the page, as a matplotlib figure."""
        return PolicyBoard([self]).plot()

    def __repr__(self) -> str:
        return repr(PolicyBoard([self]))

    def _repr_html_(self) -> str | None:
        return PolicyBoard([self])._repr_html_()


class PolicyBoard(Leaderboard):
    """The reports of several bandits on one log, by name and best first.

    They are ranked by `rank_by`: by default the doubly robust estimate, or in a simulation the
    reward. Those whose estimates the log cannot support come last.
    """

    def __init__(self, reports: Sequence[PolicyReport], rank_by: str | None = None) -> None:
        wanted = filter(None, (rank_by, *RANKING))
        self.ranked_by = next((k for k in wanted if any(k in r.scores for r in reports)), None)

        def place(report: PolicyReport) -> tuple[bool, float]:
            return not report.supported, ranking.as_loss(report.scores, self.ranked_by or "")

        self.reports = sorted(reports, key=place)
        ranked: dict[str, Any] = {report.name: report for report in self.reports}
        self._reports = ranked

    def difference(self, first: str, second: str, metric: str | None = None) -> Difference:
        """The first bandit's `metric` minus the second's, with a paired 95% interval."""
        metric = metric or self.ranked_by or ""
        check_ranking(metric)
        mine, theirs = self[first], self[second]
        if metric not in mine.scores or metric not in theirs.scores:
            raise ValueError(f"{first!r} and {second!r} do not both have {metric} on this log")
        mean = mine.scores[metric] - theirs.scores[metric]
        margin = ranking.margin(mine._jackknives[0], theirs._jackknives[0], metric)
        return Difference(mean, mean - margin, mean + margin)

    def to_frame(self, part: str = "metrics") -> DataFrame:
        """A pandas frame with a row per bandit, best first; or with each one's "curve"."""
        if part == "metrics":
            rows = {own.name: {**own.metrics, "supported": own.supported} for own in self.reports}
            return frames._indexed("model", rows)
        parts = {own.name: own.to_frame(part) for own in self.reports}
        return frames.library("pandas").concat(parts, names=["model"])

    def plot(self) -> Figure:
        """The charts of the page, as a matplotlib figure."""
        from . import charts, policy_page

        return charts.grid(list(policy_page.charts_of(self)))

    def __repr__(self) -> str:
        return policy_summary.of_board(self)

    def _repr_html_(self) -> str | None:
        try:
            from .policy_page import render
        except ImportError:
            return None
        return render(self)


def _flat(point: Mapping[str, Any]) -> dict[str, float]:
    flat = {"rows": point["events"]}
    for key, own in point["estimates"].items():
        flat |= {key: own["value"], f"{key}_low": own["low"], f"{key}_high": own["high"]}
    return flat


def explorer(core: BanditCore) -> dict[str, Any]:
    """The parameters that decide how a bandit explores."""
    settings = json.loads(core.settings)
    own = {"squarecb": ["gamma"], "epsilon": []}.get(settings["explore"], ["alpha"])
    return {key: settings[key] for key in ("explore", *own, "epsilon") if settings[key] is not None}


def of_run(
    core: BanditCore, run: Mapping[str, Any], place: int, seconds: float, rule: Rule | None
) -> PolicyReport:
    """The report of the bandit at `place` in a `run`, or of the `rule` that chose for it."""
    own = run["models"][place]
    value = own["value"]
    metrics = {key: estimate["value"] for key, estimate in value["estimates"].items()}
    doubts = value["doubts"] if metrics else ["no event that counts has a reward"]
    columns, action_columns = json.loads(core.columns)
    return PolicyReport(
        name=own["name"],
        learner=json.loads(core.spec)["name"],
        params=explorer(core) if rule is None else {},
        task="simulated" if run["is_simulated"] else "logged",
        **run["columns"],
        actions=run["actions"],
        **run["counts"],
        seconds=seconds,
        model_seconds=own["seconds"],
        nbytes=core.nbytes,
        metrics=metrics | value["diagnostics"],
        intervals={key: (own["low"], own["high"]) for key, own in value["estimates"].items()},
        doubts=doubts,
        curve=list(map(_flat, value["curve"])),
        columns=columns,
        action_columns=action_columns,
        notes=[policy_summary.unsupported(own["name"], doubts)] * bool(doubts) + run["notes"],
        _core=core,
        _rule=rule,
        _jackknives=[{"whole": metrics, "without": value["without"]}],
    )
