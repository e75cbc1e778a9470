//! The hashed columns that have occurred.
//!
//! Nearly all of an encoder's columns stay empty. Smoothing them too would outweigh the data and
//! favour the largest class, so only those that have occurred count as features.

use crate::learn::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
pub struct Vocabulary {
    /// A bit per column.
    seen: Table<u64>,
    len: usize,
}

impl Vocabulary {
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { seen: Table::zeros(&[width.div_ceil(64)])?, len: 0 })
    }

    /// The number of features; at least 1.
    pub fn size(&self) -> usize {
        self.len.max(1)
    }

    /// Whether any of the 64 columns from `64 × run` has occurred.
    pub fn has_any(&self, run: usize) -> bool {
        self.seen[run] != 0
    }

    pub fn learn(&mut self, row: Row) {
        let seen = &mut *self.seen;
        row.for_each(|column, value| {
            let word = &mut seen[column / 64];
            let bit = u64::from(value > 0.0) << (column % 64);
            self.len += usize::from(bit & !*word != 0);
            *word |= bit;
        });
    }

    pub fn merge(&mut self, other: &Self) {
        self.seen.iter_mut().zip(other.seen.iter()).for_each(|(word, other)| *word |= other);
        self.len = self.seen.iter().map(|word| word.count_ones() as usize).sum();
    }
}
