//! Quantiles of the latest scores, which a short burst does not move.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The windows of scores that are kept.
pub const WINDOWS: usize = 5;
/// The fewest scores in a window.
const SHORTEST: u64 = 8;
/// A window has a quantile of its own if this many of its scores lie below that.
const LEAST_BELOW: f64 = 2.0;
/// Equal rows score the same to within this, and must not fall on both sides of a threshold.
const ROUNDING: f64 = 1e-9;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RecentScores {
    /// Oldest first, and each ascending.
    windows: VecDeque<Vec<f64>>,
    open: Vec<f64>,
}

impl RecentScores {
    /// Adds a score, and says whether it has ended a `window` of so many.
    #[inline]
    pub fn add(&mut self, score: f64, window: u64) -> bool {
        self.open.push(score);
        if (self.open.len() as u64) < window.max(SHORTEST) {
            return false;
        }
        self.open.sort_unstable_by(f64::total_cmp);
        self.windows.drain(..self.windows.len().saturating_sub(WINDOWS - 1));
        self.windows.push_back(std::mem::take(&mut self.open));
        true
    }

    /// The score below which this `share` of rows lie: the median over the windows, or if they are
    /// too short for that, that of them all together.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let has_own = share * self.windows.front()?.len() as f64 >= LEAST_BELOW;
        let mut values: Vec<f64> = match has_own {
            true => self.windows.iter().map(|window| quantile(window, share)).collect(),
            false => self.windows.iter().flatten().copied().collect(),
        };
        cutoff(&mut values, if has_own { 0.5 } else { share })
    }
}

/// The score below which this `share` of `scores` lie, if there are any.
pub fn cutoff(scores: &mut [f64], share: f64) -> Option<f64> {
    scores.sort_unstable_by(f64::total_cmp);
    (!scores.is_empty()).then(|| quantile(scores, share) - ROUNDING)
}

/// The quantile of `sorted` values that is as likely too high as too low (Hyndman and Fan's eighth).
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let last = sorted.len() - 1;
    let position = (share * (sorted.len() as f64 + 1.0 / 3.0) - 2.0 / 3.0).clamp(0.0, last as f64);
    let below = position as usize;
    sorted[below] + position.fract() * (sorted[last.min(below + 1)] - sorted[below])
}
