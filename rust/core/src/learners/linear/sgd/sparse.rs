//! Sparse rows, eight entries at a time.

use super::features::{AHEAD_BYTES, Features, Source, Truncation, totals};
use super::linear::{Tables, Weight};
use super::rule::Clock;
use crate::base::simd::{self, Select, Simd, SimdBase, SimdFloat};
use crate::data::rows::Sparse;
use crate::data::shuffle::IndexedBatch;

/// A sparse row, and the entries from its start to the end of its batch. Reading on into those,
/// under a mask, saves a loop of unpredictable length over a row's last few entries.
#[derive(Clone, Copy)]
pub struct SparseRow<'a, T> {
    indices: &'a [u32],
    values: &'a [T],
    onward_indices: &'a [u32],
    onward_values: &'a [T],
    /// How many entries further on to ask for, while reading these.
    ahead: usize,
}

/// Sparse rows, and how many entries of a coming shuffled row to ask for, in sixteens. A count that suits
/// most rows and never changes keeps that loop predictable.
#[derive(Clone, Copy)]
pub struct SparseRows<'a, T> {
    rows: Sparse<'a, T>,
    sixteens: usize,
}

impl<'a, T> From<Sparse<'a, T>> for SparseRows<'a, T> {
    #[inline(always)]
    fn from(rows: Sparse<'a, T>) -> Self {
        let len = rows.starts.len() - 1;
        let usual = if len > 1 { (rows.starts[len] - rows.starts[0]) as usize / len } else { 0 };
        Self { rows, sixteens: (usual + 8).div_ceil(20).min(32) }
    }
}

impl<'a, T: Weight> Source<T> for SparseRows<'a, T> {
    type Row<S: Simd> = SparseRow<'a, T>;

    #[inline(always)]
    fn example<S: Simd>(&self, _: S, examples: &IndexedBatch, index: usize) -> Self::Row<S> {
        let Sparse { starts, indices, values } = self.rows;
        let position = examples.position(index);
        let start = starts[position] as usize;
        let end = starts[position + 1] as usize;
        if let Some(positions) = examples.positions {
            let position_at = |ahead| positions.get(index + ahead).map_or(0, |&row| row as usize);
            simd::prefetch(starts, position_at(12));
            let mut later = starts[position_at(4)] as usize;
            // The compiler unrolls a counted loop, which costs a short row more than the loop itself.
            let last = later + 16 * self.sixteens;
            while later < last {
                simd::prefetch(indices, later);
                simd::prefetch(values, later);
                simd::prefetch(values, later + 8);
                later = later.saturating_add(16);
            }
        }
        // With equal lengths, one check serves both slices.
        let values = &values[..indices.len()];
        let onward_indices = &indices[start..];
        let onward_values = &values[start..];
        let indices = &indices[start..end];
        let values = &values[start..end];
        let ahead = if examples.positions.is_some() { 0 } else { AHEAD_BYTES / 8 };
        SparseRow { indices, values, onward_indices, onward_values, ahead }
    }

    #[inline(always)]
    fn prefetch_table(&self, examples: &IndexedBatch, index: usize, table: &[T], pitch: usize) {
        let len = examples.positions.map_or(self.rows.starts.len() - 1, <[u32]>::len);
        if simd::outgrows_cache(table) && index + 2 < len {
            simd::prefetch_each(table, self.rows.row(examples.position(index + 2)).indices, pitch);
        }
    }
}

impl<T: Weight> SparseRow<'_, T> {
    /// Visits the entries eight at a time, until `visit` gives `None`. Those past the row's end
    /// have the value 0.
    #[inline(always)]
    fn each_eight<S: Simd>(
        &self,
        simd: S,
        mut visit: impl FnMut(&[u32; 8], T::Eight<S>) -> Option<()>,
    ) -> Option<()> {
        let len = self.indices.len();
        let zero = T::Eight::splat(simd, T::default());
        let eights = len.div_ceil(8).min(self.onward_indices.len() / 8);
        let indices = self.onward_indices.as_chunks().0;
        let values = self.onward_values.as_chunks::<8>().0;
        let mut left = len;
        for (indices, values) in indices[..eights].iter().zip(&values[..eights]) {
            simd::prefetch(indices, self.ahead);
            simd::prefetch(values, self.ahead);
            let own = left.min(8);
            let is_own =
                T::Eight::from_slice(simd, &T::EIGHT_ONES_THEN_ZEROS[8 - own..][..8]).simd_gt(zero);
            visit(indices, is_own.select(T::Eight::from_slice(simd, values), zero))?;
            left -= own;
        }
        if left > 0 {
            std::hint::cold_path();
            let indices = simd::first_eight(&self.indices[8 * eights..], 0);
            let values = simd::first_eight(&self.values[8 * eights..], T::default());
            visit(&indices, T::Eight::from_slice(simd, &values))?;
        }
        Some(())
    }
}

impl<S: Simd, T: Weight> Features<S, T> for SparseRow<'_, T> {
    const DENSE: bool = false;

    #[inline(always)]
    fn values(&self) -> &[T] {
        self.values
    }

    #[inline(always)]
    fn indices(&self) -> &[u32] {
        self.indices
    }

    #[inline(always)]
    fn dot(&self, simd: S, table: &[T], width: usize) -> Option<(T, T)> {
        let table = &table[..width];
        let [mut sum, mut squares] = [T::Eight::splat(simd, T::default()); 2];
        self.each_eight(
            simd,
            #[inline(always)]
            |features, values| {
                sum = values.mul_add(
                    T::Eight::from_slice(simd, &simd::gather(simd, table, features)?),
                    sum,
                );
                squares = values.mul_add(values, squares);
                Some(())
            },
        )?;
        totals(sum, squares)
    }

    #[inline(always)]
    fn add(&self, _: S, factor: T, table: &mut [T]) {
        for (&feature, &value) in self.indices.iter().zip(self.values) {
            table[feature as usize] += factor * value;
        }
    }

    #[inline(always)]
    fn truncate(&self, _: S, clock: &Clock, tables: &mut Tables<T>) {
        let truncation = Truncation::new(clock, T::of);
        for at in self.indices.iter().map(|&feature| feature as usize) {
            let weight = tables.weights[at];
            let (least, most) = truncation.limits(tables.paid[at]);
            let raised = if weight > least { weight } else { least };
            let cut = if raised < most { raised } else { most };
            tables.weights[at] = weight - cut;
            tables.paid[at] -= cut * truncation.scale;
            if let Some(sum) = tables.sums.get_mut(at) {
                *sum += cut * truncation.scale_sum;
            }
        }
    }

    #[inline(always)]
    fn norms(&self, _: S, table: &[T]) -> (f64, f64) {
        self.indices.iter().fold((0.0, 0.0), |(squares, magnitudes), &feature| {
            let weight: f64 = table[feature as usize].into();
            (squares + weight * weight, magnitudes + weight.abs())
        })
    }

    #[inline(always)]
    fn squares(&self, simd: S) -> T {
        let mut squares = T::Eight::splat(simd, T::default());
        self.each_eight(
            simd,
            #[inline(always)]
            |_, values| {
                squares = values.mul_add(values, squares);
                Some(())
            },
        );
        squares.reduce_sum()
    }
}
