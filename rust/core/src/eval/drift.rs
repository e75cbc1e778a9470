//! Drift points: the rows at which ADWIN finds that the error has risen.

use super::outcome::{Outcome, PredictionKind};
use crate::learn::adwin::Adwin;
use crate::stored_as;

/// The most drift points that are kept; later ones are dropped.
pub const MAX_DRIFT_POINTS: usize = 1000;
/// Rises within this many rows of each other are one that is still going on.
const SAME_CHANGE_ROWS: u64 = 128;
/// What each row leaves of the largest weight so far, so that a wild one is forgotten.
const WEIGHT_FADING: f64 = 0.999;

/// A rise in the error, which is measured from 0 to 1: half the squared distance between the
/// probabilities and the truth, a wrong class, or a quantity's error as a share of itself plus
/// the mean distance of the targets from their mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DriftPoint {
    /// The number of rows when it was found.
    pub row: u64,
    /// The mean error before the change.
    pub before: f64,
    /// The mean error since.
    pub after: f64,
}

stored_as!(DriftPoint { "row" => row, "before" => before, "after" => after });

#[derive(Clone, Default)]
pub(super) struct DriftFinder {
    detector: Adwin,
    scored: f64,
    mean_target: f64,
    total_spread: f64,
    last_report: u64,
    /// The largest recent weight, and the share of that which has passed since a row was taken.
    heaviest: f64,
    passed: f64,
    pub points: Vec<DriftPoint>,
}

stored_as!(DriftFinder {
    "detector" => detector,
    "scored" => scored,
    "mean_target" => mean_target,
    "total_spread" => total_spread,
    "last_report" => last_report,
    #[serde(default)] "heaviest" => heaviest,
    #[serde(default)] "passed" => passed,
    "points" => points,
});

impl DriftFinder {
    /// `rows` came before these.
    pub fn add(&mut self, kind: PredictionKind, outcomes: &[Outcome], rows: u64) {
        for (outcome, row) in outcomes.iter().zip(rows + 1..) {
            if !self.takes(outcome.weight) {
                continue;
            }
            let error = match kind {
                PredictionKind::Probabilities => 0.5 * outcome.squared,
                PredictionKind::Scores => 1.0 - outcome.correct,
                PredictionKind::Values => {
                    self.scored += 1.0;
                    // Not by the mean error: as that falls, a steady error would seem to rise.
                    self.mean_target += (outcome.truth - self.mean_target) / self.scored;
                    self.total_spread += (outcome.truth - self.mean_target).abs();
                    let scaled = outcome.loss * self.scored;
                    scaled / (scaled + self.total_spread).max(f64::MIN_POSITIVE)
                }
            };
            // A fall is the model learning, which is no news.
            if let Some(change) = self.detector.update(error).filter(|c| c.after > c.before) {
                self.note(DriftPoint { row, before: change.before, after: change.after });
            }
        }
    }

    /// Takes rows in proportion to their weights, so that the errors are those of the weighted log.
    #[inline(always)]
    fn takes(&mut self, weight: f64) -> bool {
        if weight == 0.0 {
            return false;
        }
        if weight >= WEIGHT_FADING * self.heaviest {
            self.heaviest = weight;
            return true;
        }
        self.heaviest *= WEIGHT_FADING;
        self.passed += weight / self.heaviest;
        let is_due = self.passed >= 1.0;
        self.passed -= f64::from(is_due);
        is_due
    }

    #[cold]
    fn note(&mut self, point: DriftPoint) {
        if self.points.len() == MAX_DRIFT_POINTS {
            return;
        }
        match self.points.last_mut() {
            Some(last) if point.row - self.last_report <= SAME_CHANGE_ROWS => {
                last.after = point.after;
            }
            _ => self.points.push(point),
        }
        self.last_report = point.row;
    }

    /// Adds the points of `other`, whose stream follows `rows` rows.
    pub fn merge(&mut self, other: &Self, rows: u64) {
        let moved = other.points.iter().map(|point| DriftPoint { row: point.row + rows, ..*point });
        self.points.extend(moved);
        self.points.truncate(MAX_DRIFT_POINTS);
    }
}
