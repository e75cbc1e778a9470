//! Sparse rows, eight entries at a time.

use super::features::{AHEAD_BYTES, Features, Source, Truncation};
use super::linear::{Tables, Weight};
use super::rule::Clock;
use crate::model::Picked;
use crate::rows::Sparse;
use crate::simd::{self, Select, Simd, SimdBase, SimdFloat};

/// A table up to this size stays in cache by itself.
const CACHED_BYTES: usize = 600 << 10;

/// A sparse row, and the entries from its start to the end of its batch. Reading on into those,
/// under a mask, spares a loop of unpredictable length over a row's last few entries.
#[derive(Clone, Copy)]
pub struct SparseRow<'a, T> {
    indices: &'a [u32],
    values: &'a [T],
    onward_indices: &'a [u32],
    onward_values: &'a [T],
}

impl<'a, T: Weight> Source<T> for Sparse<'a, T> {
    type Row<S: Simd> = SparseRow<'a, T>;

    #[inline(always)]
    fn example<S: Simd>(&self, _: S, examples: &Picked, index: usize) -> Self::Row<S> {
        let position = examples.position(index);
        let (start, end) = (self.starts[position] as usize, self.starts[position + 1] as usize);
        let mut later = start + AHEAD_BYTES / 8;
        if let Some(positions) = examples.positions {
            let position_at = |ahead| positions.get(index + ahead).map_or(0, |&row| row as usize);
            simd::prefetch(self.starts, position_at(12));
            later = self.starts[position_at(4)] as usize;
        }
        // A count that suits most rows and never changes keeps this loop predictable.
        let usual = (self.indices.len() as f32 / (self.starts.len() - 1) as f32) as u32;
        let count =
            if examples.positions.is_some() { usual + usual / 2 } else { (end - start) as u32 };
        for entry in (0..count.min(512) as usize / 16 + 1).map(|line| later + 16 * line) {
            simd::prefetch(self.indices, entry);
            simd::prefetch(self.values, entry);
            simd::prefetch(self.values, entry + 8);
        }
        let (onward_indices, onward_values) = (&self.indices[start..], &self.values[start..]);
        let (indices, values) = (&onward_indices[..end - start], &onward_values[..end - start]);
        SparseRow { indices, values, onward_indices, onward_values }
    }

    #[inline(always)]
    fn prefetch_table(&self, examples: &Picked, index: usize, table: &[T], pitch: usize) {
        let len = examples.positions.map_or(self.starts.len() - 1, <[u32]>::len);
        if size_of_val(table) > CACHED_BYTES && index + 2 < len {
            for &feature in self.row(examples.position(index + 2)).indices {
                simd::prefetch(table, feature as usize * pitch);
            }
        }
    }
}

impl<T: Weight> SparseRow<'_, T> {
    /// The eight entries from `first`. Those past the row's end have the value 0.
    #[inline(always)]
    fn eight<S: Simd>(&self, simd: S, first: usize) -> ([u32; 8], T::Eight<S>) {
        let onward =
            (self.onward_indices.get(first..first + 8), self.onward_values.get(first..first + 8));
        let (mut indices, mut values) = ([0; 8], [T::default(); 8]);
        if let (Some(all_indices), Some(all_values)) = onward {
            indices.copy_from_slice(all_indices);
            let lane = T::Eight::from_fn(
                simd,
                #[inline(always)]
                |k| T::of(k as f64),
            );
            let own = lane.simd_lt(T::from((self.indices.len() - first).min(8) as u8));
            let zero = T::Eight::splat(simd, T::default());
            return (indices, own.select(T::Eight::from_slice(simd, all_values), zero));
        }
        for (k, (&index, &value)) in
            self.indices[first..].iter().zip(&self.values[first..]).enumerate()
        {
            (indices[k], values[k]) = (index, value);
        }
        (indices, T::Eight::from_slice(simd, &values))
    }
}

impl<S: Simd, T: Weight> Features<S, T> for SparseRow<'_, T> {
    const DENSE: bool = false;

    #[inline(always)]
    fn values(&self) -> &[T] {
        self.values
    }

    #[inline(always)]
    fn feature(&self, entry: usize) -> usize {
        self.indices[entry] as usize
    }

    #[inline(always)]
    fn dot(&self, simd: S, table: &[T], width: usize) -> (T, T) {
        let (table, mut weights) = (&table[..width], [T::default(); 8]);
        let [mut sum, mut squares] = [T::Eight::splat(simd, T::default()); 2];
        for first in (0..self.indices.len().div_ceil(8)).map(|eight| 8 * eight) {
            let (features, values) = self.eight(simd, first);
            for (weight, feature) in weights.iter_mut().zip(features) {
                let Some(&stored) = table.get(feature as usize) else {
                    return (T::default(), T::of(f64::NAN));
                };
                *weight = stored;
            }
            sum = values.mul_add(T::Eight::from_slice(simd, &weights), sum);
            squares = values.mul_add(values, squares);
        }
        (sum.reduce_sum(), squares.reduce_sum())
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
            let (weight, (least, most)) = (tables.weights[at], truncation.limits(tables.paid[at]));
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
        for eight in 0..self.indices.len().div_ceil(8) {
            let (_, values) = self.eight(simd, 8 * eight);
            squares = values.mul_add(values, squares);
        }
        squares.reduce_sum()
    }
}
