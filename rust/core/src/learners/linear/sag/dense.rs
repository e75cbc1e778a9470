//! Weights for dense rows: every step rewrites all of them, as whole vectors.

use super::weights::{Movement, Weights};
use crate::Result;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, Lanes, Simd, SimdBase, SimdFloat};
use crate::base::table::Table;
use crate::data::rows::{Real, Row};

/// A row is cut into runs of eight columns. The last run ends with the row, and its lanes that
/// overlap the run before are masked to zero, so no loop has a scalar tail.
pub struct DenseWeights {
    width: usize,
    mean: Vec<Lanes>,
    last_mask: Lanes,
    /// The row last scored, centred.
    row: Table<Lanes>,
    /// For each score and run, the weights and the sums.
    state: Table<[Lanes; 2]>,
    /// The weights at the end of the last pass.
    previous: Table<Lanes>,
}

impl DenseWeights {
    pub fn new(mean: &[f64], heads: usize) -> Result<Self> {
        let width = mean.len();
        let runs = mean.len().div_ceil(8);
        let mut cut = vec![Lanes::default(); runs];
        let mut last_mask = Lanes::default();
        for (column, (run, lane)) in (0..width).map(|column| (column, place(column, width))) {
            cut[run][lane] = mean[column];
            last_mask[lane] = f64::from(run + 1 == runs);
        }
        let row = Table::zeros(&[runs])?;
        let state = Table::zeros(&[heads, runs])?;
        Ok(Self {
            width,
            mean: cut,
            last_mask,
            row,
            state,
            previous: Table::zeros(&[heads, runs])?,
        })
    }

    #[inline(always)]
    fn centre<S: Simd, T: Real>(&mut self, simd: S, row: &[T]) {
        let last = if let Some(last) = row.last_chunk() {
            *last
        } else {
            simd::first_eight(row, T::default())
        };
        let whole = row.as_chunks::<8>().0;
        let out = &mut *self.row;
        for ((values, mean), out) in whole.iter().zip(&self.mean).zip(&mut *out) {
            (f64x8::load_array(simd, values.map(Into::into)) - f64x8::load_array_ref(simd, mean))
                .store_array(out);
        }
        if let (Some(mean), Some(out)) = (self.mean.get(whole.len()), out.get_mut(whole.len())) {
            ((f64x8::load_array(simd, last.map(Into::into)) - f64x8::load_array_ref(simd, mean))
                * f64x8::load_array(simd, self.last_mask))
            .store_array(out);
        }
    }
}

/// The run and lane of a column.
fn place(column: usize, width: usize) -> (usize, usize) {
    let run = column / 8;
    (run, column - (8 * run).min(width.saturating_sub(8)))
}

impl Weights for DenseWeights {
    #[inline(always)]
    fn score<S: Simd>(&mut self, simd: S, row: Row, _: usize, scores: &mut [f64]) {
        match row {
            Row::Dense32(row) => self.centre(simd, row),
            Row::Dense64(row) => self.centre(simd, row),
            Row::Sparse32(_) | Row::Sparse64(_) => {}
        }
        let row = &*self.row;
        let state = &*self.state;
        for (head, score) in scores.iter_mut().enumerate() {
            let mut sums = [f64x8::splat(simd, 0.0); 2];
            for (x, [weights, _]) in row.iter().zip(&state[head * row.len()..]) {
                sums = [sums[1], f64x8::load_array_ref(simd, x).mul_add(*weights, sums[0])];
            }
            *score = (sums[0] + sums[1]).reduce_sum();
        }
    }

    #[inline(always)]
    fn update<S: Simd>(
        &mut self,
        simd: S,
        _: Row,
        _: usize,
        changes: &[f64],
        [shrink, rate]: [f64; 2],
    ) {
        let row = &*self.row;
        let state = &mut *self.state;
        for (head, &change) in changes.iter().enumerate() {
            for (x, [weights, sums]) in row.iter().zip(&mut state[head * row.len()..]) {
                let sum = f64x8::load_array_ref(simd, x).mul_add(change, *sums);
                sum.store_array(sums);
                sum.mul_add(-rate, f64x8::load_array_ref(simd, weights) * shrink)
                    .store_array(weights);
            }
        }
    }

    #[inline(always)]
    fn end_pass(&mut self) -> Movement<1> {
        let mut movement = Movement::NONE;
        for ([weights, _], previous) in self.state.iter().zip(self.previous.iter_mut()) {
            movement.note(previous, *weights);
        }
        movement.overall()
    }

    fn read(&self, out: &mut [f64]) {
        for (out, state) in out.chunks_exact_mut(self.width).zip(self.state.chunks(self.row.len()))
        {
            for (column, out) in out.iter_mut().enumerate() {
                let (run, lane) = place(column, self.width);
                *out = state[run][0][lane];
            }
        }
    }
}
