//! A ridge that does not crush the weight of a column in small units.
//!
//! A column that has moved by a half takes the whole ridge. A narrower one takes about its variance
//! as its share, which is what the whole ridge would be on its z-score.

use serde::{Deserialize, Serialize};

/// A column that has moved this far is not narrow.
const WIDE: f64 = 0.5;
/// In the first rows, a column is taken for narrow only if it has moved less than [`TINY`].
const FIRST_ROWS: u64 = 32;
/// For a narrower column, taking off the ridge later would cancel too many digits.
const TINY: f64 = 1e-3;

/// How far each column has moved from where it started, to within a factor of 2.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ranges {
    /// The first row, or zeros without an intercept; empty until it is known.
    origin: Vec<f64>,
    /// Infinite once it is [`WIDE`].
    reaches: Vec<f64>,
    rows: u64,
}

/// A column's new share of the ridge.
pub struct Share {
    pub column: usize,
    pub share: f64,
    /// Whether the column has been constant, so that the ridge is all that is known of it.
    pub is_untouched: bool,
}

fn share(reach: f64, rows: u64) -> f64 {
    if reach == 0.0 || (rows < FIRST_ROWS && reach >= TINY) {
        return 1.0;
    }
    // The furthest value lies about four standard deviations from the first.
    (reach / 4.0).powi(2).min(1.0)
}

impl Ranges {
    pub fn new(width: usize, centered: bool) -> Self {
        let origin = vec![0.0; if centered { 0 } else { width }];
        Self { origin, reaches: vec![0.0; width], rows: 0 }
    }

    /// Adds columns that were zero so far.
    pub fn widen(&mut self, width: usize) {
        self.reaches.resize(width, 0.0);
        self.origin.resize(if self.origin.is_empty() { 0 } else { width }, 0.0);
    }

    /// Takes in a row, and returns the shares that it changes.
    #[inline]
    pub fn add(&mut self, row: &[f64]) -> Vec<Share> {
        if self.origin.is_empty() {
            self.origin = row.to_vec();
        }
        let gaps = row.iter().zip(&self.origin).map(|(x, origin)| (x - origin).abs());
        let pairs = gaps.zip(&self.reaches);
        let is_news =
            |(gap, &reach): (f64, &f64)| (gap > 2.0 * reach) | (gap >= WIDE) & (gap > reach);
        if self.rows >= FIRST_ROWS && !pairs.clone().fold(false, |any, pair| any | is_news(pair)) {
            return Vec::new();
        }
        let reaches: Vec<_> = pairs.map(|pair| if is_news(pair) { pair.0 } else { 0.0 }).collect();
        self.extend(&reaches, self.rows + 1)
    }

    /// The arguments of [`Self::extend`] for the rows of both.
    pub fn joined(&self, other: &Self) -> (Vec<f64>, u64) {
        let apart = |column| match (self.origin.get(column), other.origin.get(column)) {
            (Some(own), Some(theirs)) => f64::abs(own - theirs),
            _ => 0.0,
        };
        let joint = |column| apart(column).max(self.reaches[column]).max(other.reaches[column]);
        ((0..self.reaches.len()).map(joint).collect(), self.rows + other.rows)
    }

    /// Takes each column to have moved at least so far in so many `rows`, and returns the shares
    /// that this changes.
    pub fn extend(&mut self, reaches: &[f64], rows: u64) -> Vec<Share> {
        let mut shares = Vec::new();
        for (column, (own, &reach)) in self.reaches.iter_mut().zip(reaches).enumerate() {
            let old = *own;
            *own = if reach < WIDE { reach.max(old) } else { f64::INFINITY };
            if share(*own, rows) != share(old, self.rows) {
                shares.push(Share { column, share: share(*own, rows), is_untouched: old == 0.0 });
            }
        }
        self.rows = rows.min(FIRST_ROWS);
        shares
    }
}
