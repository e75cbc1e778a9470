//! Checked rows with their targets and weights.

use std::ops::Range;

use super::rows::{Row, Rows};

/// One row to learn from. Its values are finite, within the magnitude limit and of the right width.
#[derive(Clone, Copy, Debug)]
pub struct Example<'a> {
    /// The features.
    pub row: Row<'a>,
    /// A regressor's targets, a classifier's class slot, or nothing.
    pub target: &'a [f64],
    /// Above zero.
    pub weight: f64,
}

impl Example<'_> {
    /// Hands `work` this example as a batch of one, for a learner whose only loop is over batches.
    #[inline]
    pub fn as_batch<T>(&self, work: impl FnOnce(Batch) -> T) -> T {
        let (targets, weights) = (self.target, Some(std::slice::from_ref(&self.weight)));
        self.row.as_rows(|rows| work(Batch { rows, targets, target_len: targets.len(), weights }))
    }
}

/// Consecutive examples.
#[derive(Clone, Copy, Debug)]
pub struct Batch<'a> {
    /// The features.
    pub rows: Rows<'a>,
    /// `target_len` numbers per row.
    pub targets: &'a [f64],
    /// Numbers per target.
    pub target_len: usize,
    /// A weight per row; all 1 if absent.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Batch<'a> {
    /// The weight of row `index`.
    #[inline(always)]
    pub fn weight(&self, index: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[index])
    }

    /// Example `index`.
    #[inline(always)]
    pub fn example(&self, index: usize) -> Example<'a> {
        let target = &self.targets[index * self.target_len..][..self.target_len];
        Example { row: self.rows.row(index), target, weight: self.weight(index) }
    }

    /// Each example, with its equal share of `out`, which may be empty.
    #[inline]
    pub fn examples_with(
        self,
        mut out: &mut [f64],
    ) -> impl Iterator<Item = (Example<'a>, &mut [f64])> {
        let len = self.rows.len();
        let columns = out.len() / len.max(1);
        (0..len).map(move |index| {
            (self.example(index), out.split_off_mut(..columns).unwrap_or_default())
        })
    }

    /// The equal share of `notes` that belongs to example `index`.
    #[inline]
    pub fn notes_of<'n>(&self, index: usize, notes: &'n [f64]) -> &'n [f64] {
        let count = notes.len() / self.rows.len();
        &notes[index * count..][..count]
    }

    /// A run of the examples.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        Self {
            targets: &self.targets[range.start * self.target_len..range.end * self.target_len],
            target_len: self.target_len,
            weights: self.weights.map(|weights| &weights[range.clone()]),
            rows: self.rows.slice(range),
        }
    }
}
