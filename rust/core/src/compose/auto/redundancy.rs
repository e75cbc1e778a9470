//! How many rows say no more than one independent row would.
//!
//! Where errors come in runs, a blend that took each row as news would soon be sure of the weights
//! that suited one run. This is the design effect of batch means, with fading batches.

use serde::{Deserialize, Serialize};

/// A batch is about so many rows.
const BATCH_ROWS: f64 = 64.0;
/// The estimate is a mean over about so many.
const MEMORY: f64 = 16_384.0;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Redundancy {
    batch: f64,
    squared_batches: f64,
    squared_slopes: f64,
}

impl Redundancy {
    /// Takes in a row's slope, and returns the share of a row that it counts as.
    #[inline(always)]
    pub fn discount(&mut self, slope: f64) -> f64 {
        self.batch += slope - self.batch / BATCH_ROWS;
        self.squared_batches += self.batch * self.batch - self.squared_batches / MEMORY;
        self.squared_slopes += slope * slope - self.squared_slopes / MEMORY;
        let independent = self.squared_slopes * BATCH_ROWS / 2.0;
        ((independent + 1e-9) / (self.squared_batches + 1e-9)).min(1.0)
    }
}
