//! ADWIN (Bifet and Gavaldà 2007): a window that drops its old part when the mean has changed.

use serde::{Deserialize, Serialize};

use crate::base::store::Stored;

/// The window is tested after this many values.
const TEST_EVERY: u32 = 32;
/// The most buckets of one size that are kept.
const BUCKETS_PER_SIZE: usize = 5;
/// The fewest values on either side of a cut.
const SHORTEST_SIDE: f64 = 5.0;

/// A run of consecutive values, whose number is known from where it is kept.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Bucket {
    sum: f64,
    squared_deviations: f64,
}

/// The buckets of one size, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Level {
    buckets: [Bucket; BUCKETS_PER_SIZE],
    len: usize,
}

/// A change in the mean of a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    /// The mean of the values that were dropped.
    pub before: f64,
    /// The mean of the values that remain.
    pub after: f64,
}

/// A change detector for values of the order of 1, such as errors. Its memory grows with the
/// logarithm of the window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adwin {
    delta: f64,
    /// Level `i` holds buckets of `2^i` values.
    levels: Vec<Level>,
    width: f64,
    window: Bucket,
    untested: u32,
    changes: u64,
    /// The values since the last change that was reported, and whether that was a rise.
    #[serde(default)]
    since_report: f64,
    #[serde(default)]
    last_rose: Option<bool>,
}

impl Default for Adwin {
    fn default() -> Self {
        Self::new(Self::DEFAULT_DELTA)
    }
}

impl Stored for Adwin {
    const SIGNATURE: [u8; 8] = *b"ONEPADWN";
    const NOUN: &'static str = "change detector";
}

impl Adwin {
    /// The paper's bound on false alarms.
    pub const DEFAULT_DELTA: f64 = 0.002;

    /// An empty window. `delta`, between 0 and 1, bounds the chance of a false alarm per test.
    pub fn new(delta: f64) -> Self {
        let window = Bucket::default();
        Self {
            delta,
            levels: Vec::new(),
            width: 0.0,
            window,
            untested: 0,
            changes: 0,
            since_report: 0.0,
            last_rose: None,
        }
    }

    /// Adds a finite value, and reports a change if it has just been found. Each is reported once.
    #[inline]
    pub fn update(&mut self, value: f64) -> Option<Change> {
        self.absorb(Bucket { sum: value, squared_deviations: 0.0 }, 1.0);
        self.push(value);
        self.untested += 1;
        if self.untested < TEST_EVERY { None } else { self.shrink() }
    }

    /// How many values it takes until the next test, before which it reports nothing.
    pub fn until_test(&self) -> usize {
        TEST_EVERY.saturating_sub(self.untested).max(1) as usize
    }

    /// The bound on false alarms.
    pub fn delta(&self) -> f64 {
        self.delta
    }

    /// The number of values in the window.
    pub fn width(&self) -> u64 {
        self.width as u64
    }

    /// The mean of the window; 0 while it is empty.
    pub fn mean(&self) -> f64 {
        self.window.sum / self.width.max(1.0)
    }

    /// The variance of the window.
    pub fn variance(&self) -> f64 {
        self.window.squared_deviations / self.width.max(1.0)
    }

    /// How many changes it has reported.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.levels[..])
    }

    /// Adds a bucket of `size` values to the window's totals.
    #[inline]
    fn absorb(&mut self, bucket: Bucket, size: f64) {
        let gap = bucket.sum * self.width - self.window.sum * size;
        let between = gap * gap / (size * self.width * (size + self.width)).max(1.0);
        self.window.squared_deviations += bucket.squared_deviations + between;
        self.window.sum += bucket.sum;
        self.width += size;
    }

    #[inline]
    fn push(&mut self, value: f64) {
        let mut carried = Bucket { sum: value, squared_deviations: 0.0 };
        let mut per_merged_value = 0.5;
        for level in &mut self.levels {
            if let Some(free) = level.buckets.get_mut(level.len) {
                *free = carried;
                level.len += 1;
                return;
            }
            let [first, second, third, fourth, fifth] = level.buckets;
            *level = Level { buckets: [third, fourth, fifth, carried, Bucket::default()], len: 4 };
            let between = (first.sum - second.sum).powi(2) * per_merged_value;
            carried = Bucket {
                sum: first.sum + second.sum,
                squared_deviations: first.squared_deviations + second.squared_deviations + between,
            };
            per_merged_value *= 0.5;
        }
        let mut top = Level { len: 1, ..Level::default() };
        top.buckets[0] = carried;
        self.levels.push(top);
    }

    /// Drops the oldest bucket for as long as some cut shows a change.
    fn shrink(&mut self) -> Option<Change> {
        self.since_report += f64::from(std::mem::take(&mut self.untested));
        if !self.has_cut() {
            return None;
        }
        let age = self.age_of_change();
        let mut dropped_sum = 0.0;
        let width = self.width;
        while self.has_cut() {
            let oldest = self.levels.last_mut()?;
            dropped_sum += oldest.buckets[0].sum;
            oldest.buckets.rotate_left(1);
            oldest.len = oldest.len.saturating_sub(1);
            self.levels.pop_if(|level| level.len == 0);
            // Adding up what is left avoids the cancellation that subtracting would bring.
            let left: Vec<_> = self.buckets().collect();
            (self.width, self.window) = (0.0, Bucket::default());
            left.into_iter().for_each(|(bucket, size)| self.absorb(bucket, size));
        }
        let change = Change { before: dropped_sum / (width - self.width), after: self.mean() };
        let rose = Some(change.after > change.before);
        // A cut leaves some old values, which later tests find again. Buckets blur an age by a fifth.
        if rose == self.last_rose && age >= 0.75 * self.since_report {
            return None;
        }
        self.changes += 1;
        self.since_report = 0.0;
        self.last_rose = rose;
        Some(change)
    }

    /// The number of values after the cut that explains the most variance.
    fn age_of_change(&self) -> f64 {
        let (mut old_sum, mut old) = (0.0, 0.0);
        let cuts = self.buckets().map(|(bucket, size)| {
            old_sum += bucket.sum;
            old += size;
            let new = self.width - old;
            ((old_sum * self.width - self.window.sum * old).powi(2) / (old * new).max(1.0), new)
        });
        let cuts = cuts.filter(|&(_, new)| new >= SHORTEST_SIDE);
        cuts.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0.0, |(_, new)| new)
    }

    /// Each bucket and its size, oldest first.
    fn buckets(&self) -> impl Iterator<Item = (Bucket, f64)> {
        self.levels.iter().enumerate().rev().flat_map(|(power, level)| {
            let size = (1u64 << power) as f64;
            level.buckets.iter().take(level.len).map(move |&bucket| (bucket, size))
        })
    }

    /// The paper's test, with both sides multiplied by the sizes of the two parts, so that it
    /// needs no division or root per cut.
    fn has_cut(&self) -> bool {
        let confidence = (2.0 * self.width.ln() / self.delta).ln();
        let allowance = 2.0 / 3.0 * self.width * confidence;
        let spread = 2.0 * self.window.squared_deviations * confidence;
        let (mut old_sum, mut old) = (0.0, 0.0);
        self.buckets().fold(false, |found, (bucket, size)| {
            old_sum += bucket.sum;
            old += size;
            let new = self.width - old;
            let excess = (old_sum * self.width - self.window.sum * old).abs() - allowance;
            let long_enough = (old >= SHORTEST_SIDE) & (new >= SHORTEST_SIDE);
            found | (long_enough & (excess > 0.0) & (excess * excess > spread * old * new))
        })
    }
}
