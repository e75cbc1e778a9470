//! Dense rows, a cache line at a time.

use super::features::{
    AHEAD_BYTES, Features, Source, add_to, lines, lines_mut, load, splat, totals, truncate_lines,
};
use super::linear::{Tables, Weight};
use super::rule::Clock;
use crate::base::simd::{self, Select, Simd, SimdBase, SimdFloat};
use crate::data::rows::Dense;
use crate::data::shuffle::IndexedBatch;

/// A dense row as whole lines and a last one filled up with zeros.
#[derive(Clone, Copy)]
pub struct DenseRow<'a, S: Simd, T: Weight> {
    values: &'a [T],
    tail: T::Vector<S>,
    /// Where a later row starts, counted from this one. It may lie past the batch.
    ahead: usize,
}

impl<'a, T: Weight> Source<T> for Dense<'a, T> {
    type Row<S: Simd> = DenseRow<'a, S, T>;

    #[inline(always)]
    fn example<S: Simd>(&self, simd: S, examples: &IndexedBatch, index: usize) -> Self::Row<S> {
        let width = self.width;
        let start = examples.position(index) * self.width;
        let ahead = match examples.positions {
            None => width.max(AHEAD_BYTES / size_of::<T>()),
            Some(positions) => {
                let rows = if width * size_of::<T>() < AHEAD_BYTES { 6 } else { 1 };
                let later = positions.get(index + rows).map_or(start, |&row| row as usize * width);
                later.wrapping_sub(start)
            }
        };
        let values = &self.values[start..start + width];
        let extra = width % T::LANES;
        simd::prefetch(values, ahead.wrapping_add(width - extra));
        simd::prefetch(values, ahead.wrapping_add(width - 1));
        let (rest, mut tail) = (&self.values[start + width - extra..], splat::<S, T>(simd, 0.0));
        if extra > 0 {
            tail = if let Some(line) = rest.get(..T::LANES) {
                let lane = T::Vector::from_fn(
                    simd,
                    #[inline(always)]
                    |k| T::of(k as f64),
                );
                let own = lane.simd_lt(T::from(extra as u8));
                own.select(T::Vector::from_slice(simd, line), tail)
            } else {
                T::Vector::from_fn(
                    simd,
                    #[inline(always)]
                    |k| *rest[..extra].get(k).unwrap_or(&T::default()),
                )
            };
        }
        DenseRow { values, tail, ahead }
    }
}

impl<S: Simd, T: Weight> Features<S, T> for DenseRow<'_, S, T> {
    const DENSE: bool = true;

    #[inline(always)]
    fn values(&self) -> &[T] {
        self.values
    }

    #[inline(always)]
    fn indices(&self) -> &[u32] {
        &[]
    }

    #[inline(always)]
    fn dot(&self, simd: S, table: &[T], _: usize) -> Option<(T, T)> {
        let (body, zero) = (lines(self.values), splat::<S, T>(simd, 0.0));
        let (weights, last) = lines(table).split_at(body.len());
        let (pairs, odd) = body.as_chunks::<2>();
        let (weight_pairs, odd_weights) = weights.as_chunks::<2>();
        let (mut sums, mut squares) = ([zero; 2], [zero; 2]);
        for (pair, (xs, ws)) in pairs.iter().zip(weight_pairs).enumerate() {
            for k in 0..2 {
                simd::prefetch(self.values, self.ahead.wrapping_add((2 * pair + k) * T::LANES));
                let x = load::<S, T>(simd, &xs[k]);
                sums[k] = x.mul_add(load::<S, T>(simd, &ws[k]), sums[k]);
                squares[k] = x.mul_add(x, squares[k]);
            }
        }
        if let ([x], [w]) = (odd, odd_weights) {
            simd::prefetch(self.values, self.ahead.wrapping_add(2 * pairs.len() * T::LANES));
            let x = load::<S, T>(simd, x);
            sums[0] = x.mul_add(load::<S, T>(simd, w), sums[0]);
            squares[0] = x.mul_add(x, squares[0]);
        }
        if let Some(w) = last.first() {
            sums[1] = self.tail.mul_add(load::<S, T>(simd, w), sums[1]);
            squares[1] = self.tail.mul_add(self.tail, squares[1]);
        }
        totals(sums[0] + sums[1], squares[0] + squares[1])
    }

    #[inline(always)]
    fn add(&self, simd: S, factor: T, table: &mut [T]) {
        let body = lines(self.values);
        let factor = SimdBase::splat(simd, factor);
        let (weights, last) = lines_mut(table).split_at_mut(body.len());
        for (x, line) in body.iter().zip(weights) {
            add_to::<S, T>(simd, factor, load::<S, T>(simd, x), line);
        }
        if let Some(line) = last.first_mut() {
            add_to::<S, T>(simd, factor, self.tail, line);
        }
    }

    #[inline(always)]
    fn truncate(&self, simd: S, clock: &Clock, tables: &mut Tables<T>) {
        truncate_lines(simd, clock, tables, 0..tables.weights.len() / T::LANES);
    }

    #[inline(always)]
    fn norms(&self, simd: S, table: &[T]) -> (f64, f64) {
        let [mut squares, mut magnitudes] = [splat::<S, T>(simd, 0.0); 2];
        for line in lines(table) {
            let weight = load::<S, T>(simd, line);
            (squares, magnitudes) = (squares + weight * weight, magnitudes + weight.abs());
        }
        (squares.reduce_sum().into(), magnitudes.reduce_sum().into())
    }

    #[inline(always)]
    fn squares(&self, simd: S) -> T {
        let mut squares = self.tail * self.tail;
        for (index, line) in lines(self.values).iter().enumerate() {
            simd::prefetch(self.values, self.ahead.wrapping_add(index * T::LANES));
            let x = load::<S, T>(simd, line);
            squares += x * x;
        }
        squares.reduce_sum()
    }
}
