//! Putting to sleep the parts that earn nothing, and trying them again later.

use serde::{Deserialize, Serialize};

/// Parts are reviewed each time that this many rows have passed.
pub const REVIEW_ROWS: u64 = 1 << 14;
/// A part stays awake if the loss without it would be higher by this share for each column, since
/// its time grows with them; but within these limits.
const WORTH_PER_COLUMN: f64 = 1e-4;
const WORTH_LIMITS: (f64, f64) = (5e-4, 4e-3);
/// It must fall short in so many reviews in a row.
const PATIENCE: u32 = 2;
/// It then sleeps for this many times the rows so far, up to a limit.
const SLEEP_FACTOR: u64 = 15;
const LONGEST_SLEEP: u64 = 1 << 22;

/// The share of the loss that a part must save on rows of so many `columns`.
pub fn least_share(columns: usize) -> f64 {
    (WORTH_PER_COLUMN * columns as f64).clamp(WORTH_LIMITS.0, WORTH_LIMITS.1)
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sleep {
    /// The row at which it wakes, if it is asleep.
    until: Option<u64>,
    /// The loss that it has saved since the last review.
    pub worth: f64,
    shortfalls: u32,
}

impl Sleep {
    #[inline(always)]
    pub fn is_awake(&self) -> bool {
        self.until.is_none()
    }

    /// Judges it against the least worth that is `wanted`. Returns whether it has just fallen asleep.
    pub fn review(&mut self, rows: u64, wanted: f64) -> bool {
        let worth = std::mem::take(&mut self.worth);
        if self.until.take_if(|until| *until <= rows).is_some() || !self.is_awake() {
            return false;
        }
        self.shortfalls = if worth < wanted { self.shortfalls + 1 } else { 0 };
        if self.shortfalls >= PATIENCE {
            *self = Self {
                until: Some(rows + (SLEEP_FACTOR * rows).min(LONGEST_SLEEP)),
                ..Self::default()
            };
        }
        !self.is_awake()
    }
}
