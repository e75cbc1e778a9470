//! A factor on the trees and a shift, learned from rows before any tree has seen them.
//!
//! Trees fit their window better than the rows to come. A quantile would so be exceeded too often,
//! and the rates of rare events would differ too much.

use serde::{Deserialize, Serialize};

use crate::learn::loss::{AnyLoss, Loss};

/// AdaGrad's rate, and what is left of its sums after a row.
const RATE: f64 = 0.05;
const FADING: f64 = 0.99999;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Calibration {
    pub factor: f64,
    /// In the unit of the scores' loss.
    shift: f64,
    squared_gradients: [f64; 2],
}

impl Calibration {
    pub const NONE: Self = Self { factor: 1.0, shift: 0.0, squared_gradients: [1.0; 2] };

    /// The calibrated form of a `score` that has this `intercept`.
    pub fn apply(&self, score: f64, intercept: f64, deviation: f64) -> f64 {
        intercept + self.factor * (score - intercept) + deviation * self.shift
    }

    /// Calibrates a row's `score`, and then learns from its target.
    pub fn step(
        &mut self,
        score: f64,
        intercept: f64,
        (mean, deviation): (f64, f64),
        (target, weight): (f64, f64),
        loss: AnyLoss,
    ) -> f64 {
        let calibrated = self.apply(score, intercept, deviation);
        if deviation == 0.0 {
            return calibrated;
        }
        let [p, y] = [calibrated, target].map(|x| (x - mean) / deviation);
        let slope = weight * loss.slope(p, y);
        let gradients = [slope * ((score - intercept) / deviation).clamp(-4.0, 4.0), slope];
        let states =
            [&mut self.factor, &mut self.shift].into_iter().zip(&mut self.squared_gradients);
        for ((parameter, squares), gradient) in states.zip(gradients) {
            *squares = FADING * *squares + gradient * gradient + 1e-12;
            *parameter -= RATE * gradient / squares.sqrt();
        }
        self.factor = self.factor.clamp(0.0, 2.0);
        calibrated
    }
}
