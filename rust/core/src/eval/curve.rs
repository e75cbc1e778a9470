//! The learning curve: sums over consecutive intervals of the stream, which widen as it grows.

use super::outcome::Outcome;
use super::sums::Sums;
use crate::stored_as;

const MOST_INTERVALS: usize = 200;

#[derive(Clone)]
pub(super) struct Curve {
    /// Rows per interval.
    width: u64,
    intervals: Vec<Sums>,
}

stored_as!(Curve { "width" => width, "stretches" => intervals });

impl Default for Curve {
    fn default() -> Self {
        Self { width: 1, intervals: Vec::new() }
    }
}

impl Curve {
    // Alone, its sums stay in registers.
    #[inline(never)]
    pub fn add(&mut self, mut outcomes: &[Outcome]) {
        while !outcomes.is_empty() {
            let mut last = self.intervals.pop_if(|last| last.rows < self.width).unwrap_or_default();
            self.coarsen_if_full();
            let taken = (self.width - last.rows).min(outcomes.len() as u64);
            let (now, later) = outcomes.split_at(taken as usize);
            now.iter().for_each(|outcome| last.add(outcome));
            self.intervals.push(last);
            outcomes = later;
        }
    }

    /// Adds the intervals of `other` after these.
    pub fn merge(&mut self, other: &Self) {
        for interval in &other.intervals {
            match self.intervals.last_mut() {
                Some(last) if last.rows + interval.rows <= self.width => last.merge(interval),
                _ => {
                    self.coarsen_if_full();
                    self.intervals.push(*interval);
                }
            }
        }
    }

    fn coarsen_if_full(&mut self) {
        if self.intervals.len() >= MOST_INTERVALS {
            self.intervals = self.intervals.chunks(2).map(total).collect();
            self.width = self.intervals.iter().map(|pair| pair.rows).max().unwrap_or(1);
        }
    }

    pub fn intervals(&self) -> &[Sums] {
        &self.intervals
    }
}

pub(super) fn total(parts: &[Sums]) -> Sums {
    let mut sums = Sums::default();
    parts.iter().for_each(|part| sums.merge(part));
    sums
}
