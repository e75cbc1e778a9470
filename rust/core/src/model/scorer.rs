//! The quickest way from the unchecked rows of a matrix to a learner's own columns.

use std::ops::Range;

use crate::Result;
use crate::data::rows::{Block, Matrix};
use crate::learn::abilities::{ColumnScoring, FusedValidation, LinearScore};
use crate::learn::learner::{Learner, Output};

/// Columns are multiplied this many rows at a time. Shorter matrices are turned into rows.
const COLUMN_RUNS: Range<usize> = 16..2048;

pub struct Scorer<'a> {
    learner: &'a dyn Learner,
    output: Output,
    matrix: &'a Matrix<'a>,
    by_column: Option<(&'a dyn ColumnScoring, LinearScore)>,
}

impl<'a> Scorer<'a> {
    pub fn new(learner: &'a dyn Learner, output: Output, matrix: &'a Matrix<'a>) -> Self {
        let has_runs = matrix.is_by_column() && matrix.len() >= COLUMN_RUNS.start;
        let scoring = learner.ability::<dyn ColumnScoring>().filter(|_| has_runs);
        Self {
            learner,
            output,
            matrix,
            by_column: scoring.and_then(|scoring| Some((scoring as _, scoring.linear_score()?))),
        }
    }

    /// A good number of rows to write at a time.
    pub fn block_len(&self) -> usize {
        if self.by_column.is_some() { COLUMN_RUNS.end } else { self.matrix.block_len() }
    }

    /// Checks the given rows and predicts them, in one pass if the learner can.
    pub fn write(&self, rows: Range<usize>, room: &mut Block, out: &mut [f64]) -> Result<()> {
        let Self { learner, output, matrix, .. } = *self;
        if let Some((scoring, LinearScore { weights, intercept })) = &self.by_column {
            let scores = &mut out[..rows.len()];
            scores.fill(*intercept);
            return matrix.add_products(rows, weights, scores).map(|()| scoring.link(output, out));
        }
        if let Some(fused) = learner.ability::<dyn FusedValidation>()
            && fused.validates(matrix, false)
            && fused.predict_unchecked(output, matrix.unchecked_block(rows.clone(), room)?, out)
        {
            return Ok(());
        }
        let block = matrix.block(rows.clone(), room)?;
        learner.check_rows(block, rows.start)?;
        learner.predict(output, block, out)
    }
}
