//! The learning curve: sums over consecutive stretches of the stream, which widen as it grows.

use serde::{Deserialize, Serialize};

use super::outcome::Outcome;
use super::sums::Sums;

const MOST_STRETCHES: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Curve {
    /// Rows per stretch.
    width: u64,
    stretches: Vec<Sums>,
}

impl Default for Curve {
    fn default() -> Self {
        Self { width: 1, stretches: Vec::new() }
    }
}

impl Curve {
    pub fn add(&mut self, mut outcomes: &[Outcome]) {
        while !outcomes.is_empty() {
            let mut last = self.stretches.pop_if(|last| last.rows < self.width).unwrap_or_default();
            self.make_room();
            let room = (self.width - last.rows).min(outcomes.len() as u64);
            let (now, later) = outcomes.split_at(room as usize);
            now.iter().for_each(|outcome| last.add(outcome));
            self.stretches.push(last);
            outcomes = later;
        }
    }

    /// Adds the stretches of `other` after these.
    pub fn merge(&mut self, other: &Self) {
        for stretch in &other.stretches {
            match self.stretches.last_mut() {
                Some(last) if last.rows + stretch.rows <= self.width => last.merge(stretch),
                _ => {
                    self.make_room();
                    self.stretches.push(*stretch);
                }
            }
        }
    }

    fn make_room(&mut self) {
        if self.stretches.len() >= MOST_STRETCHES {
            self.stretches = self.stretches.chunks(2).map(total).collect();
            self.width = self.stretches.iter().map(|pair| pair.rows).max().unwrap_or(1);
        }
    }

    pub fn stretches(&self) -> &[Sums] {
        &self.stretches
    }
}

pub(super) fn total(parts: &[Sums]) -> Sums {
    let mut sums = Sums::default();
    parts.iter().for_each(|part| sums.merge(part));
    sums
}
