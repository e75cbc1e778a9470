//! Progressive metrics in fixed memory.
//!
//! Rows are added up one by one in stream order, so the results do not depend on how the stream
//! was cut into blocks.

mod curve;
mod outcome;
mod ranking;
mod rises;
mod segments;
mod sums;

use serde::{Deserialize, Serialize};

use crate::base::simd::take_logarithms;
use crate::base::table::Table;
use crate::{Error, Result};
use curve::Curve;
pub use outcome::Measure;
use outcome::Outcome;
pub use ranking::CalibrationGroup;
use ranking::Ranking;
use rises::Rises;
pub use rises::{DriftPoint, MAX_DRIFT_POINTS};
use segments::Segments;
pub use segments::{MAX_SEGMENTS, OTHER_SEGMENTS, SegmentCodes};
pub use sums::Metrics;
use sums::Sums;

/// The longest window of recent rows.
pub const MAX_WINDOW: usize = 1_000_000;
const RESOLUTION: u32 = 8;
/// Log loss takes no probability as smaller than this.
const SMALLEST_PROBABILITY: f64 = 1e-15;
/// Rows are scored this many at a time, so that their outcomes stay in the nearest cache.
const RUN_ROWS: usize = 256;

/// Consecutive predictions with their targets.
#[derive(Clone, Copy, Debug)]
pub struct Scored<'a> {
    /// The same number of columns for each row.
    pub predictions: &'a [f64],
    /// A quantity, or the column of the right class.
    pub targets: &'a [f64],
    /// A row of weight 0 is counted, and its target is not read.
    pub weights: &'a [f64],
    /// The names that `segments` refers to.
    pub segment_names: &'a [String],
    /// Each row's segment, or nothing.
    pub segments: &'a [u32],
}

/// One point of a learning curve.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CurvePoint {
    /// The number of rows so far.
    pub rows: u64,
    /// Over all of them.
    pub overall: Metrics,
    /// Over those since the point before.
    pub stretch: Metrics,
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

/// Scores one predictor over a stream.
#[derive(Clone, Serialize, Deserialize)]
pub struct Evaluator {
    measure: Measure,
    /// Whether there have been no more than two classes.
    binary: bool,
    rows: u64,
    /// For each class, whether a row of it has been given a probability above zero.
    expected: Vec<bool>,
    curve: Curve,
    /// The latest rows; row `i` of the stream is at `i` modulo the length.
    window: Table<Outcome>,
    segments: Segments,
    ranking: Option<Ranking>,
    rises: Option<Rises>,
}

impl Evaluator {
    /// An evaluator whose recent metrics cover the last `window` rows.
    pub fn new(measure: Measure, window: usize) -> Self {
        Self {
            ranking: (measure != Measure::Values).then(|| Ranking::new(RESOLUTION)),
            rises: Some(Rises::default()),
            ..Self::plain(measure, window)
        }
    }

    /// Like [`Self::new`], without AUC, calibration and drift.
    pub fn plain(measure: Measure, window: usize) -> Self {
        Self {
            measure,
            binary: true,
            rows: 0,
            expected: Vec::new(),
            curve: Curve::default(),
            window: Table::of_len(window.clamp(1, MAX_WINDOW)),
            segments: Segments::default(),
            ranking: None,
            rises: None,
        }
    }

    /// Adds the next rows. Their predictions may have more columns than earlier ones had.
    pub fn add(&mut self, scored: Scored) {
        let len = scored.weights.len();
        let Some(columns) = scored.predictions.len().checked_div(len) else { return };
        if columns > 2 && self.binary {
            self.binary = false;
            self.ranking.iter_mut().for_each(Ranking::clear);
        }
        self.expected.resize(self.expected.len().max(columns), false);
        let mut outcomes = [Outcome::default(); RUN_ROWS];
        for start in (0..len).step_by(RUN_ROWS) {
            let rows = start..len.min(start + RUN_ROWS);
            let outcomes = &mut outcomes[..rows.len()];
            self.score(&scored, start, columns, outcomes);
            self.curve.add(outcomes);
            self.ranking.iter_mut().for_each(|ranking| ranking.add(outcomes));
            self.rises.iter_mut().for_each(|rises| rises.add(self.measure, outcomes, self.rows));
            if let Some(codes) = scored.segments.get(rows) {
                let ranked = self.ranking.is_some();
                self.segments.add(outcomes, scored.segment_names, codes, ranked);
            }
            self.remember(outcomes);
        }
    }

    /// Finds the outcomes of the rows from `start` on.
    fn score(&mut self, scored: &Scored, start: usize, columns: usize, outcomes: &mut [Outcome]) {
        let mut chances = [1.0; RUN_ROWS];
        for (index, outcome) in outcomes.iter_mut().enumerate() {
            let (target, weight) = (scored.targets[start + index], scored.weights[start + index]);
            let predicted = &scored.predictions[(start + index) * columns..][..columns];
            let class = target as u32 as usize;
            *outcome = match self.measure {
                _ if weight == 0.0 => Outcome::default(),
                Measure::Values => Outcome::of_value(predicted[0], target, weight),
                Measure::Scores => Outcome::of_scores(predicted, class, weight),
                Measure::Probabilities => {
                    chances[index] = predicted[class].max(SMALLEST_PROBABILITY);
                    if !self.expected[class] {
                        self.meet(class, predicted[class], index, &mut chances[index]);
                    }
                    Outcome::of_probabilities(predicted, class, weight)
                }
            };
        }
        if self.measure == Measure::Probabilities {
            let chances = &mut chances[..outcomes.len()];
            take_logarithms(chances);
            outcomes.iter_mut().zip(chances).for_each(|(outcome, log)| outcome.loss = -*log);
        }
    }

    /// No learner can expect a class before its first label, so such a row is charged Laplace's
    /// chance of something that has not happened yet.
    #[cold]
    fn meet(&mut self, class: usize, probability: f64, index: usize, chance: &mut f64) {
        self.expected[class] = probability > 0.0;
        if probability == 0.0 {
            *chance = 1.0 / (self.rows + index as u64 + 2) as f64;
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

    /// Adds the rows that `other` has scored, as if they came after these.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if (self.measure, self.window.len()) != (other.measure, other.window.len()) {
            return Err(Error::Unsupported("metrics of different kinds cannot be merged".into()));
        }
        if self.binary && !other.binary {
            self.binary = false;
            self.ranking.iter_mut().for_each(Ranking::clear);
        }
        if let Some((mine, theirs)) = self.ranking.as_mut().zip(other.ranking.as_ref())
            && self.binary == other.binary
        {
            mine.merge(theirs);
        }
        if let Some((mine, theirs)) = self.rises.as_mut().zip(other.rises.as_ref()) {
            mine.merge(theirs, self.rows);
        }
        self.curve.merge(&other.curve);
        self.segments.merge(&other.segments);
        let latest = other.latest();
        self.rows += other.rows - latest.len() as u64;
        self.remember(&latest);
        Ok(())
    }

    fn metrics(&self, sums: &Sums, ranking: Option<&Ranking>) -> Metrics {
        let auc = ranking.filter(|_| self.binary).and_then(Ranking::auc);
        Metrics { auc, ..sums.metrics(self.measure, self.binary) }
    }

    fn recent(&self) -> Metrics {
        let (latest, mut sums) = (self.latest(), Sums::default());
        latest.iter().for_each(|outcome| sums.add(outcome));
        let mut ranking = self.ranking.as_ref().map(|_| Ranking::new(RESOLUTION));
        ranking.iter_mut().for_each(|ranking| ranking.add(&latest));
        self.metrics(&sums, ranking.as_ref())
    }

    /// The learning curve.
    pub fn curve(&self) -> Vec<CurvePoint> {
        let mut total = Sums::default();
        let point = |stretch: &Sums| {
            total.merge(stretch);
            let (overall, stretch) = (self.metrics(&total, None), self.metrics(stretch, None));
            CurvePoint { rows: total.rows, overall, stretch }
        };
        self.curve.stretches().iter().map(point).collect()
    }

    /// The rest of a report.
    pub fn evaluation(&self) -> Evaluation {
        let total = curve::total(self.curve.stretches());
        let segments = self.segments.iter().map(|(name, segment)| SegmentMetrics {
            name: name.to_owned(),
            rows: segment.sums.rows,
            metrics: self.metrics(&segment.sums, segment.ranking.as_ref()),
        });
        let calibrated = self.ranking.as_ref().filter(|_| self.measure == Measure::Probabilities);
        Evaluation {
            metrics: self.metrics(&total, self.ranking.as_ref()),
            recent: self.recent(),
            window: self.window.len(),
            calibration: calibrated.map(Ranking::calibration).unwrap_or_default(),
            drift: self.rises.as_ref().map(|rises| rises.points.clone()).unwrap_or_default(),
            segments: segments.collect(),
        }
    }
}
