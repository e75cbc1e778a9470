"""Several models on one log, ranked."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._core import Core, Results
from . import frames, ranking, summary
from .ranking import Difference
from .report import Report, as_html, of_run
from .summary import FROZEN

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class Leaderboard(Mapping[str, Report]):
    """The reports of several models on one log, by name and best first.

    They are ranked by the metric `rank_by`: by default log loss or RMSE, and AUC or accuracy only
    if no model gives probabilities. ``"frozen_log_loss"`` and the like rank by `Report.frozen`.
    Models that lack the metric come last.

    Attributes
    ----------
    ranked_by : str or None
        The metric that was used. It is the default one if no model has `rank_by`.
    """

    def __init__(self, reports: Sequence[Report], rank_by: str | None = None) -> None:
        if rank_by is not None:
            ranking.check(rank_by)
        wanted = filter(None, (rank_by, *ranking.DEFAULTS))
        keys = [key for key in wanted if any(key in report.scores for report in reports)]
        self.ranked_by = next(iter(keys), None)
        ranked = sorted(reports, key=lambda r: [ranking.as_loss(r.scores, key) for key in keys])
        self._reports = {report.name: report for report in ranked}

    @property
    def best(self) -> Report:
        """The report of the best model."""
        return next(iter(self._reports.values()))

    @property
    def predictions(self) -> DataFrame | None:
        """With ``predictions=True``, every model's prediction for each row."""
        return self.best.predictions

    def difference(self, first: str, second: str, metric: str | None = None) -> Difference:
        """The first model's `metric` minus the second's, as `mean`, `low` and `high`.

        The metric is `ranked_by` unless it is given. The 95% interval is paired, and allows for
        rows that are correlated in time, over spans well below a twentieth of the log.
        """
        metric = metric or self.ranked_by or ""
        ranking.check(metric)
        jackknives = []
        for name in (first, second):
            if metric not in self[name].scores:
                has = ", ".join(self[name].scores) or "none"
                raise ValueError(f"{name!r} has no {metric}; the metrics that it has are {has}")
            jackknives.append(self[name]._jackknives[metric.startswith(FROZEN)])
        if not all(jackknives):
            raise ValueError("only models that were compared in one run have a difference")
        mean = self[first].scores[metric] - self[second].scores[metric]
        margin = ranking.margin(jackknives[0], jackknives[1], metric.removeprefix(FROZEN))
        return Difference(mean, mean - margin, mean + margin)

    @property
    def gaps(self) -> dict[str, Difference]:
        """The `difference` of each other model that is ranked from the best."""
        ranked = [
            name for name, r in self.items() if self.ranked_by in r.scores and r._jackknives[0]
        ]
        return {name: self.difference(name, ranked[0]) for name in ranked[1:]}

    @property
    def tied(self) -> list[str]:
        """The other models that this log cannot tell from the best, at 95%."""
        return [name for name, gap in self.gaps.items() if gap.low <= 0 <= gap.high]

    def to_dict(self) -> dict[str, Any]:
        """The best model's report, `ranked_by`, `tied`, and under `leaderboard` every report."""
        return {
            **self.best.to_dict(),
            "ranked_by": self.ranked_by,
            "tied": self.tied,
            "leaderboard": [report.to_dict() for report in self.values()],
        }

    def to_frame(self, part: str = "metrics") -> DataFrame:
        """A pandas frame with a row per model, best first.

        Any other `part` of `Report.to_frame` gives those of all the models, one below another.
        """
        return frames.of_board(self, part)

    def plot(self) -> Figure:
        """The charts of the page, as a matplotlib figure."""
        from .charts import figure

        return figure(list(self.values()), self.ranked_by)

    def __getitem__(self, name: str) -> Report:
        return self._reports[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._reports)

    def __len__(self) -> int:
        return len(self._reports)

    def __repr__(self) -> str:
        return summary.of_leaderboard(self) + summary.of_importance(self.best)

    def _repr_html_(self) -> str | None:
        return as_html(self)


def leaderboard(cores: Sequence[Core], results: Results, seconds: float) -> Leaderboard:
    """The reports of a run that took `seconds`."""
    run = json.loads(results.summary())
    return Leaderboard([of_run(core, run, results, at, seconds) for at, core in enumerate(cores)])
