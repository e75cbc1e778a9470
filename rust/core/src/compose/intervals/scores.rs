//! The latest conformity scores, from which an interval is read off.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// The scores that count.
pub const WINDOW: usize = 1024;
/// A share of the rows that the scores cannot vouch for widens their range by this many times it.
const STRETCH: f64 = 10.0;
/// The largest error limits no bound to fewer spreads than this: a row of a rare and large kind
/// may have had few of its like in the window.
const FREE_SPREADS: f64 = 3.0;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scores {
    by_age: VecDeque<f32>,
    ascending: Vec<f32>,
    /// The largest error below a prediction and above one, which fade over the window.
    largest: [f64; 2],
}

impl Scores {
    pub fn len(&self) -> usize {
        self.by_age.len()
    }

    /// Takes in an `error`, which was expected to be of the size `spread`.
    pub fn push(&mut self, error: f64, spread: f64) {
        let score = (error / spread.max(f64::MIN_POSITIVE)).clamp(-1e9, 1e9) as f32;
        for (largest, size) in self.largest.iter_mut().zip([-error, error]) {
            *largest = size.max(*largest * (1.0 - 1.0 / WINDOW as f64));
        }
        let place = |sorted: &[f32], score: f32| sorted.partition_point(|&other| other < score);
        if self.len() == WINDOW
            && let Some(oldest) = self.by_age.pop_front()
        {
            self.ascending.remove(place(&self.ascending, oldest));
        }
        self.by_age.push_back(score);
        self.ascending.insert(place(&self.ascending, score), score);
    }

    /// The range, with 0 in it, that an error of this `spread` falls on either side of half as often
    /// as it is meant to `miss`. Where the theory would make it infinite, it is stretched.
    pub fn range(&self, miss: f64, spread: f64) -> [f64; 2] {
        let Some(last) = self.len().checked_sub(1) else { return [0.0; 2] };
        let places = (last + 2) as f64;
        let outside = ((miss / 2.0 * places - 1.0) as usize).min(last / 2);
        // After a change both the spread and the scores are large, and their product is too large.
        let [below, above] = self.largest.map(|largest| largest.max(FREE_SPREADS * spread));
        let low = (spread * f64::from(self.ascending[outside])).min(0.0).max(-below);
        let high = (spread * f64::from(self.ascending[last - outside])).max(0.0).min(above);
        let margin = (high - low) * STRETCH * (places.recip() - miss / 2.0).max(0.0);
        [low - margin, high + margin]
    }
}
