//! A share of the linear member's probabilities in those of a frozen classifier.
//!
//! A sum of scores can be sure and wrong after a change, and no weight guards against that as a
//! mean of probabilities does.

use serde::{Deserialize, Serialize};

/// As if so many rows had already spoken for a share of 0.
const PRIOR: f64 = 100.0;
/// No one row's slope counts for more.
const STEEPEST: f64 = 30.0;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Hedge {
    pub share: f64,
    squared_slopes: f64,
}

impl Hedge {
    #[inline(always)]
    pub fn mix(&self, blend: f64, linear: f64) -> f64 {
        blend + self.share * (linear - blend)
    }

    /// An online Newton step on the likelihoods that the two gave a label.
    #[inline(always)]
    pub fn learn(&mut self, blend: f64, linear: f64, weight: f64) {
        let slope =
            ((linear - blend) / self.mix(blend, linear).max(1e-9)).clamp(-STEEPEST, STEEPEST);
        self.squared_slopes += weight * slope * slope;
        self.share = (self.share + weight * slope / (PRIOR + self.squared_slopes)).clamp(0.0, 1.0);
    }
}
