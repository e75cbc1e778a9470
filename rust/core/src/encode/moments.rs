//! The running mean and variance of a numeric column.

use serde::{Deserialize, Serialize};

/// The usual bound on a z-score.
const CLIP: f64 = 5.0;

/// Sums about the first value, which keeps their digits without a division per row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Moments {
    count: f64,
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    #[inline(always)]
    pub fn add(&mut self, value: f64) {
        if self.count == 0.0 {
            self.origin = value;
        }
        let offset = value - self.origin;
        self.count += 1.0;
        self.sum += offset;
        self.squares += offset * offset;
    }

    /// The variance times the square of the count.
    #[inline(always)]
    fn spread(&self) -> f64 {
        self.count * self.squares - self.sum * self.sum
    }

    /// The signed square of the z-score of `value`; 0 until two values have differed.
    ///
    /// The score stays within ±5, or if `loosely`, within the largest that any of the values so
    /// far could have.
    #[inline(always)]
    pub fn squared_score(&self, value: f64, loosely: bool) -> f64 {
        let (distance, spread) = (self.count * (value - self.origin) - self.sum, self.spread());
        let bound = if loosely && self.count > CLIP * CLIP { self.count } else { CLIP * CLIP };
        let squared = distance * distance / spread;
        let clipped = if squared < bound { squared } else { bound };
        if spread > 0.0 { clipped.copysign(distance) } else { 0.0 }
    }

    /// The mean; 0 before the first value.
    #[inline(always)]
    pub fn mean(&self) -> f64 {
        self.origin + self.sum / self.count.max(1.0)
    }

    /// The mean and the standard deviation, if there has been a value.
    pub fn summary(&self) -> Option<(f64, f64)> {
        (self.count > 0.0).then(|| (self.mean(), self.spread().max(0.0).sqrt() / self.count))
    }

    /// Adds the values of `other`, or with a `sign` of -1 takes them away.
    pub fn combine(&mut self, other: &Self, sign: f64) {
        if self.count == 0.0 {
            self.origin = other.origin;
        }
        let shift = other.origin - self.origin;
        self.count += sign * other.count;
        self.sum += sign * (other.sum + other.count * shift);
        self.squares += sign * (other.squares + shift * (2.0 * other.sum + other.count * shift));
    }
}
