//! How a class that first appears late starts out unlikely.
//!
//! With no weights yet, such a class would score 0, which ties it with the usual class of a rare
//! event. So its score starts with a handicap: the logarithm of how many rows an average class has
//! had. Each of its own examples takes some off, so a class that turns out common is soon free of
//! it, however small the learning rate has become.

use serde::{Deserialize, Serialize};

/// What one example takes off. Handicaps are multiples of it, so their sums are exact.
const RELIEF: f64 = 0.25;

/// A class is late once the others have had this many rows each.
const LATE_AFTER: f64 = 25.0;

/// What is still taken off the score of each class slot.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Handicaps(Vec<f64>);

impl Handicaps {
    /// Enters the third or a later class after so many `rows`, and returns its handicap.
    pub fn add_class(&mut self, slot: usize, rows: f64) -> f64 {
        let rows_each = rows / slot as f64;
        if rows_each >= LATE_AFTER {
            self.0.resize(slot, 0.0);
            self.0.push((rows_each.ln() / RELIEF).ceil() * RELIEF);
        }
        self.of(slot)
    }

    /// The handicap of a class.
    #[inline(always)]
    pub fn of(&self, slot: usize) -> f64 {
        self.0.get(slot).copied().unwrap_or(0.0)
    }

    /// Notes an example of a class, and returns what its score gains.
    #[inline(always)]
    pub fn relieve(&mut self, slot: usize) -> f64 {
        let Some(handicap) = self.0.get_mut(slot) else { return 0.0 };
        let relief = handicap.min(RELIEF);
        *handicap -= relief;
        relief
    }

    /// Drops the handicap of a class whose score has been replaced.
    pub fn clear(&mut self, slot: usize) {
        self.0.iter_mut().skip(slot).take(1).for_each(|handicap| *handicap = 0.0);
    }

    /// Each class that has one, with it.
    #[inline(always)]
    pub fn each(&self) -> impl Iterator<Item = (usize, f64)> {
        self.0.iter().copied().enumerate().filter(|&(_, handicap)| handicap > 0.0)
    }

    /// Keeps the smaller of each: what either model knows well is no longer new.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().enumerate().for_each(|(slot, own)| *own = own.min(other.of(slot)));
    }

    /// Class `slot` takes what `order[slot]` had.
    pub fn reorder(&mut self, order: &[usize]) {
        self.0 = order.iter().map(|&from| self.of(from)).collect();
    }
}
