//! Weighted sums over a run of rows, and the metrics that follow from them.

use serde::Serialize;

use super::outcome::{Outcome, PredictionKind};
use crate::learn::loss::{AnyLoss, LossName};
use crate::stored_as;

/// The metrics of some rows. One that does not apply to them is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Metrics {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_loss: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auc: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pr_auc: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brier: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_over_observed: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub macro_f1: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kappa: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mae: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r2: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deviance: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinball: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ndcg: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mrr: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_auc: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sums {
    pub rows: u64,
    pub weight: f64,
    loss: f64,
    squared: f64,
    correct: f64,
    /// The first target. Targets are summed as distances from it, which keeps their digits.
    origin: f64,
    distance: f64,
    squared_distance: f64,
    /// Of prediction intervals.
    covered: f64,
    width: f64,
}

stored_as!(Sums {
    "rows" => rows,
    "weight" => weight,
    "loss" => loss,
    "squared" => squared,
    "correct" => correct,
    "origin" => origin,
    "distance" => distance,
    "squared_distance" => squared_distance,
    #[serde(default)] "covered" => covered,
    #[serde(default)] "width" => width,
});

impl Sums {
    #[inline(always)]
    pub fn add(&mut self, outcome: &Outcome) {
        if self.weight == 0.0 {
            self.origin = outcome.truth;
        }
        let weight = outcome.weight;
        let distance = outcome.truth - self.origin;
        self.rows += 1;
        self.weight += weight;
        self.loss += weight * outcome.loss;
        self.squared += weight * outcome.squared;
        self.correct += weight * outcome.correct;
        self.covered += weight * outcome.probability;
        self.width += weight * outcome.rank;
        self.distance += weight * distance;
        self.squared_distance += weight * distance * distance;
    }

    pub fn merge(&mut self, other: &Self) {
        if self.weight == 0.0 {
            self.origin = other.origin;
        }
        let shift = other.origin - self.origin;
        self.rows += other.rows;
        self.weight += other.weight;
        self.loss += other.loss;
        self.squared += other.squared;
        self.correct += other.correct;
        self.covered += other.covered;
        self.width += other.width;
        self.distance += other.distance + other.weight * shift;
        self.squared_distance +=
            other.squared_distance + shift * (2.0 * other.distance + other.weight * shift);
    }

    /// Adds to the `metrics` of a quantity those of a regressor's own `loss`, and of its bounds.
    pub fn extend(&self, metrics: Metrics, loss: Option<AnyLoss>, has_bounds: bool) -> Metrics {
        let mean =
            |sum: f64, applies: bool| (applies && self.weight > 0.0).then(|| sum / self.weight);
        let own = |name| mean(self.correct, loss.is_some_and(|loss| loss.name == name));
        Metrics {
            deviance: own(LossName::Poisson),
            pinball: own(LossName::Quantile),
            coverage: mean(self.covered, has_bounds),
            width: mean(self.width, has_bounds),
            ..metrics
        }
    }

    /// The metrics that are means over the rows, or follow from those.
    pub fn metrics(&self, kind: PredictionKind, binary: bool) -> Metrics {
        let none = Metrics::default();
        if self.weight == 0.0 {
            return none;
        }
        let mean = |sum: f64| sum / self.weight;
        let accuracy = Some(mean(self.correct));
        match kind {
            PredictionKind::Scores => Metrics { accuracy, ..none },
            PredictionKind::Probabilities => Metrics {
                log_loss: Some(mean(self.loss)),
                accuracy,
                // By convention, the score of two classes counts one of them.
                brier: Some(mean(self.squared) * if binary { 0.5 } else { 1.0 }),
                ..none
            },
            PredictionKind::Values => {
                let spread = self.squared_distance - self.distance * mean(self.distance);
                Metrics {
                    rmse: Some(mean(self.squared).sqrt()),
                    mae: Some(mean(self.loss)),
                    r2: (spread > 0.0).then(|| 1.0 - self.squared / spread),
                    ..none
                }
            }
        }
    }
}
