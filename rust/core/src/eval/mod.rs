//! Progressive metrics in fixed memory.
//!
//! Rows are added up one by one in stream order, so the results do not depend on how the stream
//! was cut into blocks.

mod baseline;
mod batches;
mod columns;
mod confusion;
mod curve;
mod drift;
mod histogram;
mod importance;
mod label_order;
mod leaks;
mod off_policy;
mod outcome;
mod ranking;
mod ratio;
mod readings;
mod segments;
mod sums;

use crate::base::simd::take_logarithms;
use crate::base::table::Table;
use crate::learn::loss::AnyLoss;
use crate::{Error, Result, stored_as};
pub use baseline::{Baseline, BaselinePredictions};
use batches::Batches;
pub use batches::Jackknife;
use confusion::{Confusion, Decision};
use curve::Curve;
use drift::DriftFinder;
pub use drift::{DriftPoint, MAX_DRIFT_POINTS};
use histogram::ScoreHistogram;
pub use histogram::{CalibrationGroup, OperatingPoint};
pub use importance::{Holdout, Importance, RowSample, ValueEffect};
pub use label_order::LabelOrder;
pub use leaks::leaking_columns;
pub use off_policy::{PolicyValue, Trial, ValueEstimator};
use outcome::Outcome;
pub use outcome::PredictionKind;
use ranking::Ranking;
pub use ranking::{Groups, MAX_GROUP_ROWS};
pub use readings::{CurvePoint, Evaluation, SegmentMetrics};
use segments::Segments;
pub use segments::{MAX_SEGMENTS, OTHER_SEGMENTS, SegmentCodes};
pub use sums::Metrics;

/// The longest window of recent rows.
pub const MAX_WINDOW: usize = 1_000_000;
const RESOLUTION: u32 = 8;
/// Log loss takes no probability as smaller than this.
const SMALLEST_PROBABILITY: f64 = 1e-15;
/// Rows are scored this many at a time, so that their outcomes stay in the nearest cache.
const CHUNK_ROWS: usize = 256;

/// Consecutive predictions with their targets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scored<'a> {
    /// The same number of columns for each row.
    pub predictions: &'a [f64],
    /// A quantity, or the column of the right class.
    pub targets: &'a [f64],
    /// A row of weight 0 is counted, and its target is not read.
    pub weights: &'a [f64],
    /// So many leading rows are taken to have no weight.
    pub uncounted: usize,
    /// The names that `segments` refers to.
    pub segment_names: &'a [String],
    /// Each row's segment, or nothing.
    pub segments: &'a [u32],
    /// For an evaluator that keeps groups.
    pub groups: Groups<'a>,
}

impl Scored<'_> {
    /// The decisions behind the `outcomes` of the rows from `start` on.
    fn decide(&self, start: usize, columns: usize, outcomes: &[Outcome], out: &mut Vec<Decision>) {
        let predictions = self.predictions[start * columns..].chunks_exact(columns);
        let rows = outcomes.iter().zip(predictions).zip(&self.targets[start..]);
        out.clear();
        out.extend(rows.map(|((outcome, predicted), &target)| {
            let class = if outcome.weight > 0.0 { target as u32 } else { 0 };
            [class, outcome.choice(predicted, class)]
        }));
    }
}

/// Scores one predictor over a stream.
#[derive(Clone)]
pub struct Evaluator {
    kind: PredictionKind,
    /// Whether there have been no more than two classes.
    binary: bool,
    rows: u64,
    /// For each class, whether a row of it has been given a probability above zero.
    expected: Vec<bool>,
    curve: Curve,
    /// The latest rows; row `i` of the stream is at `i` modulo the length.
    window: Table<Outcome>,
    segments: Segments,
    histogram: Option<ScoreHistogram>,
    drift: Option<DriftFinder>,
    batches: Option<Batches>,
    confusion: Option<Confusion>,
    groups: Option<Ranking>,
    /// A loss of quantities that is reported beside the usual ones.
    pub loss: Option<AnyLoss>,
}

stored_as!(Evaluator {
    "measure" => kind,
    "binary" => binary,
    "rows" => rows,
    "expected" => expected,
    "curve" => curve,
    "window" => window,
    "segments" => segments,
    "ranking" => histogram,
    "rises" => drift,
    #[serde(default)] "batches" => batches,
    #[serde(default)] "confusion" => confusion,
    #[serde(default)] "groups" => groups,
    #[serde(default)] "loss" => loss,
});

impl Evaluator {
    /// An evaluator whose recent metrics cover the last `window` rows.
    pub fn new(kind: PredictionKind, window: usize) -> Self {
        Self { drift: Some(DriftFinder::default()), ..Self::without_drift(kind, window) }
    }

    /// Like [`Self::new`], without drift.
    pub fn without_drift(kind: PredictionKind, window: usize) -> Self {
        let has_classes = kind != PredictionKind::Values;
        Self {
            histogram: has_classes.then(|| ScoreHistogram::new(RESOLUTION)),
            confusion: has_classes.then(Confusion::default),
            ..Self::plain(kind, window)
        }
    }

    /// Like [`Self::new`], with only the metrics that follow from sums over the rows.
    pub fn plain(kind: PredictionKind, window: usize) -> Self {
        Self {
            kind,
            binary: true,
            rows: 0,
            expected: Vec::new(),
            curve: Curve::default(),
            window: Table::of_len(window.clamp(1, MAX_WINDOW)),
            segments: Segments::default(),
            histogram: None,
            drift: None,
            batches: None,
            confusion: None,
            groups: None,
            loss: None,
        }
    }

    /// From now on, keeps what [`Self::jackknife`] needs.
    pub fn keep_batches(&mut self) {
        self.batches = Some(Batches::new(self.histogram.is_some()));
    }

    /// From now on, judges the order within groups; if it `is_blind`, a random order.
    pub fn keep_groups(&mut self, is_blind: bool) {
        self.groups = Some(Ranking::new(is_blind));
    }

    /// Counts the last group, to which no more rows will come.
    pub fn end_group(&mut self) {
        let Self { groups, segments, window, .. } = self;
        groups.iter_mut().for_each(|groups| groups.end_group(segments, window.len()));
    }

    /// Adds the next rows. Their predictions may have more columns than earlier ones had.
    pub fn add(&mut self, scored: Scored) {
        let len = scored.weights.len();
        let Some(columns) = scored.predictions.len().checked_div(len) else { return };
        if columns > 2 && self.binary {
            self.binary = false;
            self.histogram.iter_mut().for_each(ScoreHistogram::clear);
        }
        self.expected.resize(self.expected.len().max(columns), false);
        let mut outcomes = [Outcome::default(); CHUNK_ROWS];
        let mut decisions = Vec::new();
        for start in (0..len).step_by(CHUNK_ROWS) {
            let rows = start..len.min(start + CHUNK_ROWS);
            let outcomes = &mut outcomes[..rows.len()];
            self.score(&scored, start, columns, outcomes);
            self.curve.add(outcomes);
            if let Some(confusion) = &mut self.confusion {
                scored.decide(start, columns, outcomes, &mut decisions);
                confusion.add(outcomes, &decisions);
            }
            self.batches.iter_mut().for_each(|batches| batches.add(outcomes, &decisions));
            self.histogram.iter_mut().for_each(|histogram| histogram.add(outcomes));
            self.drift.iter_mut().for_each(|drift| drift.add(self.kind, outcomes, self.rows));
            if let Some(codes) = scored.segments.get(rows) {
                let has_auc = self.histogram.is_some();
                self.segments.add(outcomes, scored.segment_names, codes, has_auc);
            }
            self.remember(outcomes);
        }
        if let Some(groups) = &mut self.groups {
            groups.add(self.kind, &scored, &mut self.segments, self.window.len());
        }
    }

    /// Finds the outcomes of the rows from `start` on.
    fn score(&mut self, scored: &Scored, start: usize, columns: usize, outcomes: &mut [Outcome]) {
        let mut likelihoods = [1.0; CHUNK_ROWS];
        for (index, outcome) in outcomes.iter_mut().enumerate() {
            let target = scored.targets[start + index];
            let weight = scored.weights[start + index];
            let predicted = &scored.predictions[(start + index) * columns..][..columns];
            let class = target as u32 as usize;
            *outcome = match self.kind {
                _ if weight == 0.0 || start + index < scored.uncounted => Outcome::default(),
                PredictionKind::Values => Outcome::of_value(predicted, self.loss, target, weight),
                PredictionKind::Scores => Outcome::of_scores(predicted, class, weight),
                PredictionKind::Probabilities => {
                    likelihoods[index] = predicted[class].max(SMALLEST_PROBABILITY);
                    if !self.expected[class] {
                        self.charge_new_class(
                            class,
                            predicted[class],
                            index,
                            &mut likelihoods[index],
                        );
                    }
                    Outcome::of_probabilities(predicted, class, weight)
                }
            };
        }
        if self.kind == PredictionKind::Probabilities {
            let likelihoods = &mut likelihoods[..outcomes.len()];
            take_logarithms(likelihoods);
            outcomes.iter_mut().zip(likelihoods).for_each(|(outcome, log)| outcome.loss = -*log);
        }
    }

    /// No learner can expect a class before its first label, so such a row is charged Laplace's
    /// chance of something that has not happened yet.
    #[cold]
    fn charge_new_class(
        &mut self,
        class: usize,
        probability: f64,
        index: usize,
        likelihood: &mut f64,
    ) {
        self.expected[class] = probability > 0.0;
        if probability == 0.0 {
            *likelihood = 1.0 / (self.rows + index as u64 + 2) as f64;
        }
    }

    fn remember(&mut self, mut outcomes: &[Outcome]) {
        while !outcomes.is_empty() {
            let start = (self.rows % self.window.len() as u64) as usize;
            let (now, later) = outcomes.split_at(outcomes.len().min(self.window.len() - start));
            self.window[start..][..now.len()].copy_from_slice(now);
            self.rows += now.len() as u64;
            outcomes = later;
        }
    }

    /// The rows of the window, oldest first.
    fn latest(&self) -> Vec<Outcome> {
        let len = self.window.len() as u64;
        let rows = self.rows.saturating_sub(len)..self.rows;
        rows.map(|row| self.window[(row % len) as usize]).collect()
    }

    /// Adds the rows that `other` has scored, as if they came after these. `column` says where
    /// each of its classes is here.
    pub fn merge(&mut self, other: &Self, column: impl Fn(usize) -> usize) -> Result<()> {
        if (self.kind, self.window.len()) != (other.kind, other.window.len()) {
            return Err(Error::Unsupported("metrics of different kinds cannot be merged".into()));
        }
        if self.binary && !other.binary {
            self.binary = false;
            self.histogram.iter_mut().for_each(ScoreHistogram::clear);
        }
        if let Some((mine, theirs)) = self.histogram.as_mut().zip(other.histogram.as_ref())
            && self.binary == other.binary
        {
            mine.merge(theirs);
        }
        if let Some((mine, theirs)) = self.drift.as_mut().zip(other.drift.as_ref()) {
            mine.merge(theirs, self.rows);
        }
        if let Some((mine, theirs)) = self.confusion.as_mut().zip(other.confusion.as_ref()) {
            mine.merge(theirs, column);
        }
        self.batches = None;
        self.groups = None;
        self.curve.merge(&other.curve);
        self.segments.merge(&other.segments);
        let latest = other.latest();
        self.rows += other.rows - latest.len() as u64;
        self.remember(&latest);
        Ok(())
    }
}
