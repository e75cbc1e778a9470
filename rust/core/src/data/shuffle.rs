//! The examples of a [`Dataset`] in an order of the learner's choice.

use super::dataset::{Dataset, DatasetBlock};
use crate::base::simd;
use crate::data::batch::{Batch, Example};
use crate::data::rows::{Block, GATHERED_ENTRIES, Row, Rows, Sparse};
use crate::{Error, Result};

/// Hands out examples by position. Threads can share one, each with its own buffers.
pub struct Shuffler<'a> {
    data: &'a Dataset<'a>,
    whole: Option<Rows<'a>>,
}

/// Some examples, whose rows may still lie scattered through the caller's matrix.
#[derive(Clone, Copy, Debug)]
pub struct IndexedBatch<'a> {
    /// Example `i` has row [`Self::position`]`(i)` of these.
    pub rows: Rows<'a>,
    /// Where each example's row is, unless they are consecutive.
    pub positions: Option<&'a [u32]>,
    /// `target_len` numbers per example.
    pub targets: &'a [f64],
    /// Numbers per target.
    pub target_len: usize,
    /// A weight per example, which may be zero; all 1 if absent.
    pub weights: Option<&'a [f64]>,
}

impl<'a> Shuffler<'a> {
    /// Prepares checked data, such as `learn_whole` receives.
    pub fn new(data: &'a Dataset<'a>, scratch: &'a mut Block) -> Result<Self> {
        if u32::try_from(data.matrix.len()).is_err() {
            return Err(Error::TooLarge("fit takes up to 2^32 - 1 rows; use partial_fit".into()));
        }
        Ok(Self { data, whole: data.matrix.whole(scratch)? })
    }

    /// A good number of examples to pick at a time.
    pub fn block_len(&self) -> usize {
        match self.data.matrix {
            _ if self.whole.is_some() => 2048,
            matrix if matrix.is_by_column() => {
                GATHERED_ENTRIES.div_ceil(matrix.width()).min(1 << 17)
            }
            matrix => matrix.block_len(),
        }
    }

    /// The examples at `positions`, which may repeat.
    pub fn pick<'b>(
        &'b self,
        positions: &'b [u32],
        scratch: &'b mut DatasetBlock,
    ) -> IndexedBatch<'b> {
        let (targets, weights) =
            self.data.gather(positions, &mut scratch.targets, &mut scratch.weights);
        let (rows, positions) = match (self.whole, self.data.matrix) {
            (Some(whole), _) => (whole, Some(positions)),
            (None, matrix) if matrix.is_by_column() => {
                // In ascending order, each column is swept and not searched. A shuffled `fit` is
                // then 0.9 to 2.1 times as fast.
                sort(positions, &mut scratch.sorted, &mut scratch.ranks);
                (matrix.gather(&scratch.sorted, &mut scratch.rows), Some(&scratch.ranks[..]))
            }
            (None, matrix) => (matrix.gather(positions, &mut scratch.rows), None),
        };
        IndexedBatch { rows, positions, targets, target_len: self.data.target_len(), weights }
    }
}

/// Writes `positions` in ascending order, and where each went.
fn sort(positions: &[u32], sorted: &mut Vec<u32>, ranks: &mut Vec<u32>) {
    let mut keys: Vec<u64> =
        positions.iter().zip(0..).map(|(&row, at)| u64::from(row) << 32 | at).collect();
    keys.sort_unstable();
    sorted.clear();
    sorted.extend(keys.iter().map(|key| (key >> 32) as u32));
    ranks.resize(keys.len(), 0);
    keys.iter().zip(0..).for_each(|(&key, rank)| ranks[key as u32 as usize] = rank);
}

impl<'a> From<Batch<'a>> for IndexedBatch<'a> {
    #[inline]
    fn from(Batch { rows, targets, target_len, weights }: Batch<'a>) -> Self {
        Self { rows, positions: None, targets, target_len, weights }
    }
}

impl<'a> IndexedBatch<'a> {
    /// The number of examples.
    #[inline]
    pub fn len(&self) -> usize {
        self.positions.map_or_else(|| self.rows.len(), <[u32]>::len)
    }

    /// Whether there is no example.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Where among `rows` the row of example `index` is.
    #[inline(always)]
    pub fn position(&self, index: usize) -> usize {
        self.positions.map_or(index, |positions| positions[index] as usize)
    }

    /// The weight of example `index`.
    #[inline(always)]
    pub fn weight(&self, index: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[index])
    }

    /// Example `index`.
    #[inline(always)]
    pub fn example(&self, index: usize) -> Example<'a> {
        let target = &self.targets[index * self.target_len..][..self.target_len];
        Example { row: self.rows.row(self.position(index)), target, weight: self.weight(index) }
    }

    /// Starts loading what [`Self::prefetch`] needs to find a sparse row. Call it further ahead.
    #[inline(always)]
    pub fn prefetch_start(&self, index: usize) {
        if let Rows::Sparse32(Sparse { starts, .. }) | Rows::Sparse64(Sparse { starts, .. }) =
            self.rows
            && let Some(&position) = self.positions.and_then(|all| all.get(index))
        {
            simd::prefetch(starts, position as usize);
        }
    }

    /// Starts loading the row of example `index`, if there is one. Call it a few examples ahead.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let Some(&position) = self.positions.and_then(|all| all.get(index)) else { return };
        match self.rows.row(position as usize) {
            Row::Dense32(values) => prefetch_all(values),
            Row::Dense64(values) => prefetch_all(values),
            Row::Sparse32(row) => (prefetch_all(row.indices), prefetch_all(row.values)).1,
            Row::Sparse64(row) => (prefetch_all(row.indices), prefetch_all(row.values)).1,
        }
    }
}

/// The hardware follows a long row by itself.
#[inline(always)]
fn prefetch_all<T>(items: &[T]) {
    let per_line = 64 / size_of::<T>();
    for line in 0..(items.len() / per_line + 2).min(32) {
        simd::prefetch(items, line * per_line);
    }
}
