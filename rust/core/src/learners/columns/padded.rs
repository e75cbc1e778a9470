//! The loops over a batch, for classifiers that read a row as whole vectors.

use std::cell::RefCell;
use std::ops::Range;

use crate::base::simd::{LANES, Lanes, Simd, softmax_rows};
use crate::data::rows::MAX_MAGNITUDE;
use crate::dispatch;
use crate::learn::prelude::*;

/// Rows are padded about this many vectors at a time.
const VECTORS_AT_ONCE: usize = 256;

thread_local!(static SCRATCH: RefCell<Vec<Lanes>> = RefCell::default());

/// A classifier for which weight `k` is as good as `k` repeats.
pub trait PaddedClassifier {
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

pub fn step(model: &mut impl PaddedClassifier, batch: Batch, before: &mut [f64]) -> Result<()> {
    step_resampled(model, ResampledBatch::once(batch, Output::Probability, before))
}

/// Rows past the end of the repeats are learned once.
pub fn step_resampled(model: &mut impl PaddedClassifier, resampled: ResampledBatch) -> Result<()> {
    let ResampledBatch { batch, repeats, before, after, .. } = resampled;
    let (width, classes) = model.sizes();
    let before_len = if before.is_empty() { 0 } else { classes };
    each_part(batch.rows, width, |part, rows| {
        dispatch!(simd => {
            for (index, row) in part.zip(rows.chunks_exact(width.div_ceil(LANES))) {
                let repeats = repeats.get(index).copied().unwrap_or(1.0);
                let weight = (batch.weight(index) * repeats).min(MAX_MAGNITUDE);
                let before = &mut before[index * before_len..][..before_len];
                model.learn(simd, row, batch.targets[index] as u32 as usize, weight, before)?;
                match after.get_mut(index * classes..(index + 1) * classes) {
                    Some(after) if weight == 0.0 && before_len > 0 => after.copy_from_slice(before),
                    Some(after) => model.log_joint(simd, row, after),
                    None => {}
                }
            }
            Ok(())
        })
    })?;
    normalise(before, classes);
    normalise(after, classes);
    Ok(())
}

pub fn predict(
    model: &impl PaddedClassifier,
    output: Output,
    rows: Rows,
    out: &mut [f64],
) -> Result<()> {
    let (width, classes) = model.sizes();
    each_part(rows, width, |part, rows| {
        dispatch!(simd => for (index, row) in part.zip(rows.chunks_exact(width.div_ceil(LANES))) {
            model.log_joint(simd, row, &mut out[index * classes..][..classes]);
        });
        Ok(())
    })?;
    if output == Output::Probability {
        normalise(out, classes);
    }
    Ok(())
}

/// Turns rows of logarithms into probabilities.
pub fn normalise(values: &mut [f64], classes: usize) {
    if !values.is_empty() {
        dispatch!(simd => softmax_rows(simd, values, classes));
    }
}

/// Visits `rows` with each padded to whole vectors: where they lie, or else a few at a time.
/// Reading them where they lie makes naive Bayes and the tree 1.1 to 1.2 times as fast.
#[inline]
fn each_part(
    rows: Rows,
    width: usize,
    mut visit: impl FnMut(Range<usize>, &[Lanes]) -> Result<()>,
) -> Result<()> {
    let len = rows.len();
    if let Rows::Dense64(dense) = rows
        && width.is_multiple_of(LANES)
    {
        return visit(0..len, dense.values.as_chunks().0);
    }
    let vectors = width.div_ceil(LANES);
    let at_once = if len > 1 { VECTORS_AT_ONCE.div_ceil(vectors) } else { 1 };
    SCRATCH.with_borrow_mut(|padded| {
        let mut start = 0;
        while start < len {
            let part = start..len.min(start + at_once);
            padded.resize(part.len() * vectors, [0.0; LANES]);
            for (index, out) in part.clone().zip(padded.chunks_mut(vectors)) {
                pad(rows.row(index), out);
            }
            start = part.end;
            visit(part, padded)?;
        }
        Ok(())
    })
}

#[inline(always)]
fn pad(row: Row, out: &mut [Lanes]) {
    out[out.len() - 1] = [0.0; LANES];
    let out = out.as_flattened_mut();
    match row {
        Row::Dense64(row) => out[..row.len()].copy_from_slice(row),
        Row::Dense32(row) => out.iter_mut().zip(row).for_each(|(out, &x)| *out = x.into()),
        sparse => {
            out.fill(0.0);
            sparse.for_each(|column, value| out[column] += value);
        }
    }
}
