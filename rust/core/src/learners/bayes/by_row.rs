//! The loops over a batch, for classifiers that count padded rows: naive Bayes and the tree.

use super::schema::padded;
use crate::base::simd::{LANES, Lanes, Simd, softmax_rows};
use crate::data::batch::Batch;
use crate::data::rows::{MAX_MAGNITUDE, Rows};
use crate::learn::learner::Output;
use crate::learn::resampling::ResampledBatch;
use crate::{Result, dispatch};

/// Rows are padded about this many vectors at a time.
const VECTORS_AT_ONCE: usize = 256;

/// A classifier for which weight `k` is as good as `k` repeats.
pub trait ByRow {
    /// The number of columns of a row, and of classes.
    fn sizes(&self) -> (usize, usize);

    /// Writes the logarithms of the classes' probabilities, up to a constant.
    fn log_joint<S: Simd>(&self, simd: S, row: &[Lanes], out: &mut [f64]);

    /// Writes [`Self::log_joint`] to `before` unless it is empty, then learns unless `weight` is 0.
    fn learn<S: Simd>(
        &mut self,
        simd: S,
        row: &[Lanes],
        class: usize,
        weight: f64,
        before: &mut [f64],
    ) -> Result<()>;
}

pub fn step(model: &mut impl ByRow, batch: Batch, before: &mut [f64]) -> Result<()> {
    let output = Output::Probability;
    step_resampled(model, ResampledBatch { batch, repeats: &[], output, before, after: &mut [] })
}

/// Rows past the end of the lesson's repeats are learned once.
pub fn step_resampled(model: &mut impl ByRow, lesson: ResampledBatch) -> Result<()> {
    let ResampledBatch { batch, repeats, before, after, .. } = lesson;
    let (width, classes) = model.sizes();
    let (len, vectors, mut spare) = (batch.rows.len(), width.div_ceil(LANES), Vec::new());
    let before_len = if before.is_empty() { 0 } else { classes };
    let at_once = VECTORS_AT_ONCE.div_ceil(vectors);
    for start in (0..len).step_by(at_once) {
        let part = start..len.min(start + at_once);
        let rows = padded(batch.rows.slice(part.clone()), width, &mut spare);
        dispatch!(simd => { for (index, row) in part.zip(rows.chunks_exact(vectors)) {
            let repeats = repeats.get(index).copied().unwrap_or(1.0);
            let weight = (batch.weight(index) * repeats).min(MAX_MAGNITUDE);
            let before = &mut before[index * before_len..][..before_len];
            model.learn(simd, row, batch.targets[index] as u32 as usize, weight, before)?;
            if !after.is_empty() {
                let after = &mut after[index * classes..][..classes];
                if weight == 0.0 && before_len > 0 {
                    after.copy_from_slice(before);
                } else {
                    model.log_joint(simd, row, after);
                }
            }
        } Ok(()) })?;
    }
    normalise(before, classes);
    normalise(after, classes);
    Ok(())
}

pub fn predict(model: &impl ByRow, output: Output, rows: Rows, out: &mut [f64]) {
    let (width, classes) = model.sizes();
    let (vectors, mut spare) = (width.div_ceil(LANES), Vec::new());
    let at_once = VECTORS_AT_ONCE.div_ceil(vectors);
    for (start, out) in (0..).step_by(at_once).zip(out.chunks_mut(at_once * classes)) {
        let rows = padded(rows.slice(start..rows.len().min(start + at_once)), width, &mut spare);
        dispatch!(simd => for (index, row) in rows.chunks_exact(vectors).enumerate() {
            model.log_joint(simd, row, &mut out[index * classes..][..classes]);
        });
    }
    if output == Output::Probability {
        normalise(out, classes);
    }
}

/// Turns rows of logarithms into probabilities.
pub fn normalise(values: &mut [f64], classes: usize) {
    if !values.is_empty() {
        dispatch!(simd => softmax_rows(simd, values, classes));
    }
}
