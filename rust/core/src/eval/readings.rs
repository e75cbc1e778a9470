//! What an evaluator can tell.
//!
//! Of two classes the second is the positive one, unless a reading `is_reversed`.

use std::borrow::Cow;

use serde::Serialize;

use super::confusion::Confusion;
use super::histogram::ScoreHistogram;
use super::outcome::probability_of;
use super::sums::Sums;
use super::{
    CalibrationGroup, DriftPoint, Evaluator, Jackknife, Metrics, OperatingPoint, PredictionKind,
    RESOLUTION, curve,
};

/// One point of a learning curve.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CurvePoint {
    /// The number of rows so far.
    pub rows: u64,
    /// Over all of them.
    pub overall: Metrics,
    /// Over those since the point before.
    pub interval: Metrics,
}

/// The metrics of one segment.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct SegmentMetrics {
    pub name: String,
    pub rows: u64,
    pub metrics: Metrics,
}

/// Everything that an [`Evaluator`] knows, but its curve.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Evaluation {
    pub metrics: Metrics,
    pub recent: Metrics,
    pub window: usize,
    pub calibration: Vec<CalibrationGroup>,
    pub drift: Vec<DriftPoint>,
    pub segments: Vec<SegmentMetrics>,
}

impl Evaluator {
    /// With more than two classes, a histogram is of being right, which has no other side.
    fn sided<'a>(&self, ranks: &'a ScoreHistogram, is_reversed: bool) -> Cow<'a, ScoreHistogram> {
        if is_reversed && self.binary { Cow::Owned(ranks.reversed()) } else { Cow::Borrowed(ranks) }
    }

    fn has_probabilities(&self) -> bool {
        self.kind == PredictionKind::Probabilities
    }

    fn metrics_of(
        &self,
        sums: &Sums,
        ranks: Option<&ScoreHistogram>,
        confusion: Option<&Confusion>,
        is_reversed: bool,
    ) -> Metrics {
        let ranks = ranks.filter(|_| self.binary).map(|ranks| self.sided(ranks, is_reversed));
        let ranks = ranks.as_deref();
        let auc = ranks.and_then(ScoreHistogram::auc);
        let has_bounds = self.kind == PredictionKind::Values && self.expected.len() > 1;
        Metrics {
            auc,
            pr_auc: auc.and(ranks).and_then(ScoreHistogram::pr_auc),
            predicted_over_observed: ranks
                .filter(|_| self.has_probabilities())
                .and_then(ScoreHistogram::predicted_over_observed),
            macro_f1: confusion.and_then(Confusion::macro_f1),
            kappa: confusion.and_then(Confusion::kappa),
            ..sums.extend(sums.metrics(self.kind, self.binary), self.loss, has_bounds)
        }
    }

    /// The metrics of all the rows.
    pub fn metrics(&self, is_reversed: bool) -> Metrics {
        let sums = curve::total(self.curve.intervals());
        let of_rows =
            self.metrics_of(&sums, self.histogram.as_ref(), self.confusion.as_ref(), is_reversed);
        self.groups.as_ref().map_or(of_rows, |groups| groups.total().added_to(of_rows))
    }

    fn recent(&self, is_reversed: bool) -> Metrics {
        let latest = self.latest();
        let mut sums = Sums::default();
        latest.iter().for_each(|outcome| sums.add(outcome));
        let mut histogram = self.histogram.as_ref().map(|_| ScoreHistogram::new(RESOLUTION));
        histogram.iter_mut().for_each(|histogram| histogram.add(&latest));
        let of_rows = self.metrics_of(&sums, histogram.as_ref(), None, is_reversed);
        self.groups.as_ref().map_or(of_rows, |groups| groups.recent().added_to(of_rows))
    }

    /// The learning curve.
    pub fn curve(&self) -> Vec<CurvePoint> {
        let metrics = |sums: &Sums| sums.metrics(self.kind, self.binary);
        let mut total = Sums::default();
        let point = |interval: &Sums| {
            total.merge(interval);
            CurvePoint { rows: total.rows, overall: metrics(&total), interval: metrics(interval) }
        };
        self.curve.intervals().iter().map(point).collect()
    }

    /// The metrics without each batch of the stream, if batches were kept.
    pub fn jackknife(&self, is_reversed: bool) -> Option<Jackknife> {
        let of_rows = self.batches.as_ref()?.jackknife(|sums, ranks, confusion| {
            self.metrics_of(sums, ranks, Some(confusion), is_reversed)
        });
        let of_groups = self.groups.as_ref().map(|groups| groups.jackknife().into());
        Some(Jackknife { of_groups, ..of_rows })
    }

    /// Of two classes, the thresholds that are worth taking, from the highest down. They are
    /// probabilities or scores, as the predictions were.
    pub fn operating_points(&self, is_reversed: bool) -> Vec<OperatingPoint> {
        let Some(ranks) = self.histogram.as_ref().filter(|_| self.binary) else { return vec![] };
        let of_rank = |rank| if self.has_probabilities() { probability_of(rank) } else { rank };
        let in_unit =
            |own: OperatingPoint| OperatingPoint { threshold: of_rank(own.threshold), ..own };
        self.sided(ranks, is_reversed).operating_points().map(in_unit).collect()
    }

    /// The rest of a report.
    pub fn evaluation(&self, is_reversed: bool) -> Evaluation {
        let segments = self.segments.iter().map(|(name, segment)| SegmentMetrics {
            name: name.to_owned(),
            rows: segment.sums.rows,
            metrics: segment.groups.added_to(self.metrics_of(
                &segment.sums,
                segment.histogram.as_ref(),
                None,
                is_reversed,
            )),
        });
        let calibrated = self.histogram.as_ref().filter(|_| self.has_probabilities());
        let calibration = calibrated.map(|ranks| self.sided(ranks, is_reversed).calibration());
        Evaluation {
            metrics: self.metrics(is_reversed),
            recent: self.recent(is_reversed),
            window: self.window.len(),
            calibration: calibration.unwrap_or_default(),
            drift: self.drift.as_ref().map(|drift| drift.points.clone()).unwrap_or_default(),
            segments: segments.collect(),
        }
    }
}
