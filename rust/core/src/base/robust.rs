//! Running scales that one wild value cannot spoil, wherever in the stream it comes.
//!
//! A value counts as no further out than [`REACH`] times the furthest before it. So a wild one does
//! no harm, while a heavy tail or a real change of scale is accepted within a few values.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::moments::Moments;
use crate::stored_as;

/// How far past the furthest value so far the next one may lie, as a factor.
const REACH: f32 = 4.0;
/// A value within this many standard deviations of the mean is never wild.
pub const WILD_SCORE: f64 = 20.0;
/// The first values are judged together, once there are this many.
const LEADING_VALUES: usize = 16;
/// One of those is wild past this many median distances from their median.
const WILD_DISTANCES: f64 = 40.0;

/// [`Moments`] in which wild values are clipped. Without any, they are the plain ones.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredMoments", into = "StoredMoments")]
pub struct RobustMoments {
    moments: Moments,
    /// The furthest from the mean that a value may lie. Format 1 has no limit.
    limit: Option<f64>,
    /// The first values and their weights, until they are judged.
    leading: Option<Leading>,
}

#[derive(Clone, Debug, Default)]
struct Leading {
    values: Vec<(f64, f64)>,
    /// Repeats of the first value only add to its weight, so that mostly constant data still
    /// shows its scale.
    first_repeats: bool,
}

stored_as!(Leading { "values" => values, "first_repeats" => first_repeats });

/// Format 1 has the keys of [`Moments`] alone.
#[derive(Serialize, Deserialize)]
struct StoredMoments {
    count: f64,
    origin: f64,
    sum: f64,
    squares: f64,
    #[serde(default)]
    limit: Option<f64>,
    #[serde(default)]
    leading: Option<Leading>,
}

impl From<RobustMoments> for StoredMoments {
    fn from(RobustMoments { moments, limit, leading }: RobustMoments) -> Self {
        let Moments { weight, origin, sum, squares } = moments;
        Self { count: weight, origin, sum, squares, limit, leading }
    }
}

impl From<StoredMoments> for RobustMoments {
    fn from(StoredMoments { count, origin, sum, squares, limit, leading }: StoredMoments) -> Self {
        Self { moments: Moments { weight: count, origin, sum, squares }, limit, leading }
    }
}

impl Default for RobustMoments {
    fn default() -> Self {
        Self { moments: Moments::default(), limit: None, leading: Some(Leading::default()) }
    }
}

impl std::ops::Deref for RobustMoments {
    type Target = Moments;

    #[inline(always)]
    fn deref(&self) -> &Moments {
        &self.moments
    }
}

impl RobustMoments {
    /// Moments that go on taking every value as it is.
    pub fn unlimited(moments: Moments) -> Self {
        Self { moments, limit: None, leading: None }
    }

    /// Whether it clips wild values by now.
    pub fn is_guarded(&self) -> bool {
        self.limit.is_some()
    }

    /// Takes in a value, and returns it as it was taken.
    #[inline(always)]
    pub fn add(&mut self, value: f64, weight: f64) -> f64 {
        let (distance, spread) = self.moments.score_parts(value);
        if self.leading.is_some() || distance * distance > WILD_SCORE * WILD_SCORE * spread {
            return self.add_unusual(value, weight);
        }
        self.moments.add(value, weight);
        value
    }

    #[inline(never)]
    fn add_unusual(&mut self, mut value: f64, weight: f64) -> f64 {
        if let Some(limit) = &mut self.limit {
            let mean = self.moments.mean();
            let bound = limit.max(WILD_SCORE * self.moments.deviation());
            value = value.clamp(mean - bound, mean + bound);
            *limit = limit.max(f64::from(REACH) * (value - mean).abs());
        }
        self.moments.add(value, weight);
        let Some(leading) = &mut self.leading else { return value };
        match leading.values.first_mut() {
            Some(first) if first.0 == value => {
                first.1 += weight;
                leading.first_repeats = true;
            }
            _ => leading.values.push((value, weight)),
        }
        if leading.values.len() < LEADING_VALUES {
            return value;
        }
        let (low, high) = leading.usual_range();
        let clipped = || leading.values.iter().map(|&(x, weight)| (x.clamp(low, high), weight));
        self.moments = Moments::default();
        clipped().for_each(|(x, weight)| self.moments.add(x, weight));
        let distances = clipped().map(|(x, _)| (x - self.moments.mean()).abs());
        self.limit = Some(f64::from(REACH) * distances.fold(0.0, f64::max));
        self.leading = None;
        value.clamp(low, high)
    }

    /// Takes in what `other` has taken since `start`.
    pub fn merge(&mut self, other: &Self, start: &Self) {
        if other.weight() == start.weight() {
            return;
        }
        if self.weight() == start.weight() {
            return self.clone_from(other);
        }
        self.moments.combine(other, 1.0);
        self.moments.combine(start, -1.0);
        self.limit = [self.limit, other.limit].into_iter().flatten().reduce(f64::max);
        self.leading = None;
    }
}

impl Leading {
    fn usual_range(&self) -> (f64, f64) {
        let values = || self.values.iter().map(|&(value, _)| value);
        let centre = median(values());
        let distances = values().map(|value| (value - centre).abs());
        let mut usual = median(distances.filter(|&distance| distance > 0.0));
        if self.first_repeats {
            usual = usual.max((self.values[0].0 - centre).abs());
        }
        (centre - WILD_DISTANCES * usual, centre + WILD_DISTANCES * usual)
    }
}

/// The lower median; 0 of no values.
fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0.0)
}

/// The usual size of values that are not zero: the mean of the first hundred, and at least a
/// sixteenth of the largest. It is small enough to keep for each hashed feature.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Magnitude {
    size: f32,
    limit: f32,
    count: f32,
}

stored_as!(Magnitude { "size" => size, "limit" => limit, "count" => count });

impl Magnitude {
    const SETTLED_COUNT: f32 = 100.0;
    /// The largest value so far is at most this many sizes.
    const LARGEST: f32 = 16.0;
    /// That of values which have all been 1, for long enough that one other hardly changes it.
    pub const ONE: Self = Self { size: 1.0, limit: REACH, count: 16.0 };

    /// Whether it has had no value. It then scales as [`Self::ONE`] does.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    /// Whether only a new largest value can still change it.
    #[inline(always)]
    pub fn is_settled(&self) -> bool {
        self.count >= Self::SETTLED_COUNT
    }

    /// The usual size.
    #[inline(always)]
    pub fn size(&self) -> f32 {
        if self.is_empty() { 1.0 } else { self.size }
    }

    /// `value` in units of the usual size. While that is unsure, a wild value is clipped.
    #[inline(always)]
    pub fn scaled(&self, value: f32) -> f32 {
        if self.is_settled() { (value / self.size).clamp(-1e30, 1e30) } else { self.clipped(value) }
    }

    /// [`Self::scaled`], which always clips a wild value.
    #[inline(always)]
    pub fn clipped(&self, value: f32) -> f32 {
        let limit = if self.is_empty() { REACH } else { self.limit };
        let below = if value < limit { value } else { limit };
        (if below > -limit { below } else { -limit }) / self.size()
    }

    /// Whether `value` is wild, and [`Self::scaled`] leaves it so.
    #[inline(always)]
    pub fn lets_through(&self, value: f32) -> bool {
        self.is_settled() && value.abs() > self.limit
    }

    /// Whether [`Self::add`] would change it.
    #[inline(always)]
    pub fn is_changed_by(&self, value: f32) -> bool {
        (!self.is_settled() | (REACH * value.abs() > self.limit)) & (value != 0.0)
    }

    /// Takes in a value that is not zero.
    #[inline]
    pub fn add(&mut self, value: f32) {
        let mut size = value.abs();
        if self.count == 1.0 {
            // Either of the first two values may be the wild one.
            self.size = self.size.min(REACH * size);
            self.limit = REACH * self.size;
        }
        if !self.is_empty() {
            size = size.min(self.limit);
        }
        if !self.is_settled() {
            self.count += 1.0;
            self.size += (size - self.size) / self.count;
        }
        self.limit = self.limit.max(REACH * size);
        self.size = self.size.max(self.limit / (REACH * Self::LARGEST));
    }

    /// Takes the size of whichever has had more values, and the larger limit.
    pub fn merge(&mut self, other: &Self) {
        let better = if other.count > self.count { *other } else { *self };
        *self = Self { limit: self.limit.max(other.limit), ..better };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usual(index: usize) -> f64 {
        50.0 + (index * index % 23) as f64
    }

    #[test]
    fn a_wild_value_barely_counts_at_any_position() {
        for position in [0, 1, 2, 15, 16, 500] {
            let mut moments = RobustMoments::default();
            let mut plain = Moments::default();
            let mut magnitude = Magnitude::default();
            for index in 0..5000 {
                let value = if index == position { -1e12 } else { usual(index) };
                moments.add(value, 1.0);
                magnitude.add(value as f32);
                plain.add(usual(index), 1.0);
            }
            assert!((moments.mean() - plain.mean()).abs() < 0.1, "{position}");
            assert!(moments.deviation() < 1.2 * plain.deviation(), "{position}");
            assert!((55.0..65.0).contains(&magnitude.size()), "{position}");
        }
    }

    #[test]
    fn rare_values_count_in_full_and_a_new_scale_is_soon_accepted() {
        let mut moments = RobustMoments::default();
        let mut plain = Moments::default();
        for index in 0..50_000 {
            let value = if index % 1000 == 999 { usual(index) } else { 0.0 };
            assert_eq!(moments.add(value, 2.0), value);
            plain.add(value, 2.0);
        }
        assert!((moments.deviation() - plain.deviation()).abs() < 1e-12);
        assert!((0..10).any(|_| moments.add(1e6, 2.0) == 1e6));
    }
}
