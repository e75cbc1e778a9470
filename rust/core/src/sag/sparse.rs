//! Weights for sparse rows: a step touches only the row's columns, and the others catch up later.
//!
//! Centring would fill a row in, so it stays implicit: the weights are `scale·u + along·mean`.

use super::solve::Weights;
use crate::Result;
use crate::rows::Row;
use crate::simd::{self, Simd};
use crate::table::Table;

/// A scale below this is multiplied into the weights.
const LEAST_SCALE: f64 = 1e-9;
/// A smaller table stays in the cache by itself.
const CACHED_BYTES: usize = 512 << 10;

/// What one score needs for the centring.
#[derive(Clone, Copy, Default)]
struct Centring {
    along: f64,
    /// The sum of the remembered slopes.
    slopes: f64,
    /// The products of `scale·u` and of the sums with the mean.
    weights_by_mean: f64,
    sums_by_mean: f64,
}

pub struct SparseWeights {
    /// Per column, side by side: the clock when it last caught up, its mean, each score's `u`,
    /// and each score's sum.
    columns: Table<f64>,
    centring: Vec<Centring>,
    mean_norm: f64,
    scale: f64,
    /// The sum of `rate / scale` over the steps so far.
    clock: f64,
    /// The product of the row last scored with the mean.
    row_by_mean: f64,
}

impl SparseWeights {
    pub fn new(mean: &[f64], heads: usize) -> Result<Self> {
        let mut columns = Table::zeros(&[mean.len(), 2 + 2 * heads])?;
        columns.chunks_exact_mut(2 + 2 * heads).zip(mean).for_each(|(column, m)| column[1] = *m);
        Ok(Self {
            columns,
            centring: vec![Centring::default(); heads],
            mean_norm: mean.iter().map(|value| value * value).sum(),
            scale: 1.0,
            clock: 0.0,
            row_by_mean: 0.0,
        })
    }

    /// Brings every column up to date, and the scale back to 1.
    #[cold]
    fn settle(&mut self) {
        let heads = self.centring.len();
        self.centring.iter_mut().for_each(|head| head.weights_by_mean = 0.0);
        for column in self.columns.chunks_exact_mut(2 + 2 * heads) {
            let lag = self.clock - std::mem::take(&mut column[0]);
            for (head, centring) in self.centring.iter_mut().enumerate() {
                column[2 + head] = self.scale * (column[2 + head] - lag * column[2 + heads + head]);
                centring.weights_by_mean += column[2 + head] * column[1];
            }
        }
        (self.scale, self.clock) = (1.0, 0.0);
    }
}

impl Weights for SparseWeights {
    #[inline(always)]
    fn prefetch(&self, row: Row) {
        let (columns, pitch) = (&*self.columns, 2 + 2 * self.centring.len());
        if size_of_val(columns) > CACHED_BYTES {
            row.for_each(
                #[inline(always)]
                |column, _| {
                    for line in 0..pitch.div_ceil(8).min(8) {
                        simd::prefetch(columns, column * pitch + 8 * line);
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row, scores: &mut [f64]) {
        let (heads, clock, columns) = (scores.len(), self.clock, &mut *self.columns);
        let mut by_mean = 0.0;
        scores.fill(0.0);
        row.for_each(
            #[inline(always)]
            |column, x| {
                let (front, rest) =
                    columns[column * (2 + 2 * heads)..][..2 + 2 * heads].split_at_mut(2);
                let (weights, sums) = rest.split_at_mut(heads);
                let lag = clock - std::mem::replace(&mut front[0], clock);
                by_mean += x * front[1];
                simd::axpy(simd, -lag, sums, weights);
                simd::axpy(simd, x, weights, scores);
            },
        );
        self.row_by_mean = by_mean;
        for (score, head) in scores.iter_mut().zip(&self.centring) {
            let shift = head.along * (by_mean - self.mean_norm) - head.weights_by_mean;
            *score = self.scale * *score + shift;
        }
    }

    #[inline(always)]
    fn update<S: Simd>(&mut self, simd: S, row: Row, changes: &[f64], shrink: f64, rate: f64) {
        let (heads, columns) = (changes.len(), &mut *self.columns);
        row.for_each(
            #[inline(always)]
            |column, x| {
                let sums = &mut columns[column * (2 + 2 * heads) + 2 + heads..][..heads];
                simd::axpy(simd, x, changes, sums);
            },
        );
        for (change, head) in changes.iter().zip(&mut self.centring) {
            head.slopes += change;
            head.sums_by_mean += change * self.row_by_mean;
            head.along = shrink * head.along + rate * head.slopes;
            head.weights_by_mean = shrink * head.weights_by_mean - rate * head.sums_by_mean;
        }
        self.scale *= shrink;
        self.clock += rate / self.scale;
        if self.scale < LEAST_SCALE {
            self.settle();
        }
    }

    fn read(&mut self, out: &mut [f64]) {
        self.settle();
        let (heads, width) = (self.centring.len(), out.len() / self.centring.len());
        for (index, column) in self.columns.chunks_exact(2 + 2 * heads).enumerate() {
            for (head, centring) in self.centring.iter().enumerate() {
                out[head * width + index] = column[2 + head] + centring.along * column[1];
            }
        }
    }
}
