//! Weights for sparse rows: a step touches only the row's columns.
//!
//! The weights are `scale·(base - clock·sums) + along·mean`. Shrinking changes `scale`, a step
//! along the sums moves `clock`, and `along` does the centring, which would fill a row in.

use std::array::from_fn;

use super::weights::{Movement, Weights};
use crate::Result;
use crate::base::simd::{self, Simd};
use crate::base::table::Table;
use crate::data::rows::Row;
use crate::learners::minibatch::Feed;

/// A scale below this is multiplied into the weights.
const LEAST_SCALE: f64 = 1e-9;

/// So many columns stay in cache while each run of scores goes through them.
const PART: usize = 64;

/// What one score needs for the centring.
#[derive(Clone, Copy, Default)]
struct Centring {
    along: f64,
    /// The sum of the remembered slopes.
    slopes: f64,
    /// The products with the mean of the weights (less their part along it) and of the sums.
    weights_by_mean: f64,
    sums_by_mean: f64,
}

/// The scores lie side by side in runs of `N`.
pub struct SparseWeights<'a, const N: usize> {
    /// For each column and run, the bases and the sums.
    columns: Table<[[f64; N]; 2]>,
    /// The weights at the end of the last pass.
    previous: Table<[f64; N]>,
    centring: Vec<Centring>,
    mean: &'a [f64],
    mean_norm: f64,
    rows_by_mean: Vec<f64>,
    scale: f64,
    /// The sum of `rate / scale` over the steps so far.
    clock: f64,
}

impl<'a, const N: usize> SparseWeights<'a, N> {
    pub fn new(feed: Feed, mean: &'a [f64], heads: usize) -> Result<Self> {
        let mut rows_by_mean = vec![0.0; feed.len()];
        feed.each(&mut |rows, batch| {
            for (index, sum) in rows_by_mean[rows].iter_mut().enumerate() {
                batch.rows.row(index).for_each(|column, x| *sum += x * mean[column]);
            }
        })?;
        Ok(Self {
            columns: Table::zeros(&[mean.len(), heads.div_ceil(N)])?,
            previous: Table::zeros(&[mean.len(), heads.div_ceil(N)])?,
            centring: vec![Centring::default(); heads],
            mean,
            mean_norm: mean.iter().map(|value| value * value).sum(),
            rows_by_mean,
            scale: 1.0,
            clock: 0.0,
        })
    }

    #[inline(always)]
    fn runs(&self) -> usize {
        if N == 1 { 1 } else { self.centring.len().div_ceil(N) }
    }

    /// Brings the scale back to 1 and the clock to 0. If that `ends_pass`, it notes the weights.
    #[inline(always)]
    fn settle(&mut self, ends_pass: bool) -> Movement<1> {
        let runs = self.runs();
        let scale = self.scale;
        let clock = self.clock;
        let [mut by_mean, mut along] = [(); 2].map(|()| vec![[0.0; N]; runs]);
        along
            .as_flattened_mut()
            .iter_mut()
            .zip(&self.centring)
            .for_each(|(a, head)| *a = head.along);
        let parts = self.columns.chunks_mut(PART * runs).zip(self.previous.chunks_mut(PART * runs));
        let mut movement = Movement::NONE;
        for ((columns, previous), mean) in parts.zip(self.mean.chunks(PART)) {
            for (run, (by_mean, &along)) in by_mean.iter_mut().zip(&along).enumerate() {
                let mut sum = *by_mean;
                for (at, &mean) in (run..).step_by(runs).zip(mean) {
                    let [bases, sums] = columns[at];
                    let bases: [f64; N] =
                        from_fn(|lane| scale * (bases[lane] - clock * sums[lane]));
                    columns[at][0] = bases;
                    sum = from_fn(|lane| sum[lane] + bases[lane] * mean);
                    if ends_pass {
                        movement.note(
                            &mut previous[at],
                            from_fn(|lane| bases[lane] + along[lane] * mean),
                        );
                    }
                }
                *by_mean = sum;
            }
        }
        // Measured afresh, so that rounding does not build up.
        for (centring, &by_mean) in self.centring.iter_mut().zip(by_mean.as_flattened()) {
            centring.weights_by_mean = by_mean;
        }
        (self.scale, self.clock) = (1.0, 0.0);
        movement.overall()
    }

    #[cold]
    fn rescale(&mut self) {
        self.settle(false);
    }
}

impl<const N: usize> Weights for SparseWeights<'_, N> {
    #[inline(always)]
    fn prefetch_columns(&self, row: Row) {
        row.prefetch_from(&self.columns, self.runs());
    }

    #[inline(always)]
    fn prefetch(&self, position: usize) {
        simd::prefetch(&self.rows_by_mean, position);
    }

    #[inline(always)]
    fn score<S: Simd>(&mut self, _: S, row: Row, position: usize, scores: &mut [f64]) {
        let runs = self.runs();
        let columns = &*self.columns;
        let by_mean = self.rows_by_mean[position] - self.mean_norm;
        for (run, scores) in scores.chunks_mut(N).enumerate() {
            let (mut bases, mut sums) = ([0.0; N], [0.0; N]);
            row.for_each(
                #[inline(always)]
                |column, x| {
                    let at = column * runs + run;
                    if N > 1 {
                        simd::prefetch(columns, at + 1);
                    }
                    for lane in 0..N {
                        bases[lane] += x * columns[at][0][lane];
                        sums[lane] += x * columns[at][1][lane];
                    }
                },
            );
            for (lane, (score, head)) in
                scores.iter_mut().zip(&self.centring[run * N..]).enumerate()
            {
                let shift = head.along * by_mean - head.weights_by_mean;
                *score = self.scale * (bases[lane] - self.clock * sums[lane]) + shift;
            }
        }
    }

    #[inline(always)]
    fn update<S: Simd>(
        &mut self,
        _: S,
        row: Row,
        position: usize,
        changes: &[f64],
        [shrink, rate]: [f64; 2],
    ) {
        let runs = self.runs();
        let clock = self.clock;
        let columns = &mut *self.columns;
        for (run, changes) in changes.chunks(N).enumerate() {
            // The base moves with the sum, so that the weight stays where it is for now.
            let mut steps = [[0.0; N]; 2];
            for (lane, &change) in changes.iter().enumerate() {
                (steps[0][lane], steps[1][lane]) = (clock * change, change);
            }
            row.for_each(
                #[inline(always)]
                |column, x| {
                    let mut values = columns[column * runs + run];
                    for lane in 0..N {
                        values[0][lane] += x * steps[0][lane];
                        values[1][lane] += x * steps[1][lane];
                    }
                    columns[column * runs + run] = values;
                },
            );
        }
        for (change, head) in changes.iter().zip(&mut self.centring) {
            head.slopes += change;
            head.sums_by_mean += change * self.rows_by_mean[position];
            head.along = shrink * head.along + rate * head.slopes;
            head.weights_by_mean = shrink * head.weights_by_mean - rate * head.sums_by_mean;
        }
        self.scale *= shrink;
        self.clock += rate / self.scale;
        if self.scale < LEAST_SCALE {
            self.rescale();
        }
    }

    #[inline(always)]
    fn end_pass(&mut self) -> Movement<1> {
        self.settle(true)
    }

    fn read(&self, out: &mut [f64]) {
        let weights = self.previous.as_flattened();
        let pitch = N * self.runs();
        for (head, out) in out.chunks_exact_mut(self.mean.len()).enumerate() {
            out.iter_mut()
                .zip(weights[head..].iter().step_by(pitch))
                .for_each(|(out, w)| *out = *w);
        }
    }
}
