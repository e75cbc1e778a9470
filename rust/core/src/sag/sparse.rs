//! Weights for sparse rows: a step touches only the row's columns, and the others catch up later.
//!
//! Centring would fill a row in, so it stays implicit: the weights are `scale·u + along·mean`.

use super::solve::Weights;
use crate::Result;
use crate::rows::Row;
use crate::simd::vectors::f64x4;
use crate::simd::{self, Simd, SimdBase, SimdFloat};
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

/// The first four numbers of a column: the clock when it last caught up, its mean and, if there
/// is only one score, its `u` and sum. With several, runs of four `u` and four sums follow.
type Quad = [f64; 4];

pub struct SparseWeights {
    columns: Table<Quad>,
    centring: Vec<Centring>,
    mean_norm: f64,
    scale: f64,
    /// The sum of `rate / scale` over the steps so far.
    clock: f64,
    /// The product of the row last scored with the mean.
    row_by_mean: f64,
    /// Room for several scores or changes, padded to whole runs.
    runs: Vec<Quad>,
}

impl SparseWeights {
    pub fn new(mean: &[f64], heads: usize) -> Result<Self> {
        let runs = vec![Quad::default(); if heads == 1 { 0 } else { heads.div_ceil(4) }];
        let mut columns = Table::<Quad>::zeros(&[mean.len(), 1 + 2 * runs.len()])?;
        for (column, mean) in columns.iter_mut().step_by(1 + 2 * runs.len()).zip(mean) {
            column[1] = *mean;
        }
        Ok(Self {
            columns,
            centring: vec![Centring::default(); heads],
            mean_norm: mean.iter().map(|value| value * value).sum(),
            scale: 1.0,
            clock: 0.0,
            row_by_mean: 0.0,
            runs,
        })
    }

    #[inline(always)]
    fn pitch(&self) -> usize {
        1 + 2 * self.runs.len()
    }

    /// Brings every column up to date, and the scale back to 1. Visits each score's weights.
    fn settle(&mut self, mut visit: impl FnMut(usize, usize, f64)) {
        let (pitch, scale, clock) = (self.pitch(), self.scale, self.clock);
        self.centring.iter_mut().for_each(|head| head.weights_by_mean = 0.0);
        for (index, column) in self.columns.chunks_exact_mut(pitch).enumerate() {
            let column = column.as_flattened_mut();
            let (lag, mean) = (clock - std::mem::take(&mut column[0]), column[1]);
            for (head, centring) in self.centring.iter_mut().enumerate() {
                let (at, to_sum) = if pitch == 1 { (2, 1) } else { (4 + head + (head & !3), 4) };
                column[at] = scale * (column[at] - lag * column[at + to_sum]);
                centring.weights_by_mean += column[at] * mean;
                visit(head, index, column[at] + centring.along * mean);
            }
        }
        (self.scale, self.clock) = (1.0, 0.0);
    }
}

impl Weights for SparseWeights {
    #[inline(always)]
    fn prefetch(&self, row: Row) {
        let (columns, pitch) = (&*self.columns, self.pitch());
        if size_of_val(columns) > CACHED_BYTES && pitch > 1 {
            row.for_each(
                #[inline(always)]
                |column, _| {
                    for quad in 0..pitch.div_ceil(2).min(8) {
                        simd::prefetch(columns, column * pitch + 2 * quad);
                    }
                },
            );
        }
    }

    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row, scores: &mut [f64]) {
        let (pitch, clock, columns) = (self.pitch(), self.clock, &mut *self.columns);
        let mut by_mean = 0.0;
        if let [score] = scores {
            let mut total = 0.0;
            row.for_each(
                #[inline(always)]
                |column, x| {
                    let [stamp, mean, weight, sum] = &mut columns[column];
                    *weight -= (clock - std::mem::replace(stamp, clock)) * *sum;
                    total += x * *weight;
                    by_mean += x * *mean;
                },
            );
            *score = total;
        } else {
            let runs = &mut self.runs[..];
            runs.fill(Quad::default());
            row.for_each(
                #[inline(always)]
                |column, x| {
                    let (front, rest) = columns[column * pitch..][..pitch].split_at_mut(1);
                    let lead = std::mem::replace(&mut front[0][0], clock) - clock;
                    by_mean += x * front[0][1];
                    for ([weights, sums], totals) in
                        rest.as_chunks_mut().0.iter_mut().zip(&mut *runs)
                    {
                        let current = f64x4::load_array_ref(simd, sums).mul_add(lead, *weights);
                        current.store_array(weights);
                        current.mul_add(x, *totals).store_array(totals);
                    }
                },
            );
            scores.copy_from_slice(&runs.as_flattened()[..scores.len()]);
        }
        self.row_by_mean = by_mean;
        for (score, head) in scores.iter_mut().zip(&self.centring) {
            let shift = head.along * (by_mean - self.mean_norm) - head.weights_by_mean;
            *score = self.scale * *score + shift;
        }
    }

    #[inline(always)]
    fn update<S: Simd>(&mut self, simd: S, row: Row, changes: &[f64], shrink: f64, rate: f64) {
        let (pitch, columns, runs) = (self.pitch(), &mut *self.columns, &mut self.runs[..]);
        if let [change] = *changes {
            row.for_each(
                #[inline(always)]
                |column, x| columns[column][3] += change * x,
            );
        } else {
            runs.as_flattened_mut()[..changes.len()].copy_from_slice(changes);
            row.for_each(
                #[inline(always)]
                |column, x| {
                    let rest = columns[column * pitch + 1..][..pitch - 1].as_chunks_mut().0;
                    for ([_, sums], changes) in rest.iter_mut().zip(&*runs) {
                        f64x4::load_array_ref(simd, changes).mul_add(x, *sums).store_array(sums);
                    }
                },
            );
        }
        for (change, head) in changes.iter().zip(&mut self.centring) {
            head.slopes += change;
            head.sums_by_mean += change * self.row_by_mean;
            head.along = shrink * head.along + rate * head.slopes;
            head.weights_by_mean = shrink * head.weights_by_mean - rate * head.sums_by_mean;
        }
        self.scale *= shrink;
        self.clock += rate / self.scale;
        if self.scale < LEAST_SCALE {
            self.settle(|_, _, _| ());
        }
    }

    fn read(&mut self, out: &mut [f64]) {
        let width = out.len() / self.centring.len();
        self.settle(|head, column, weight| out[head * width + column] = weight);
    }
}
