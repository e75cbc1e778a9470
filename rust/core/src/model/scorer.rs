//! The one call that scores: blocks of rows, from a matrix, an encoder or a log.

use std::marker::PhantomData;
use std::ops::Range;

use super::Model;
use super::columns::Columns;
use crate::Result;
use crate::base::parallel;
use crate::base::table::append_room;
use crate::data::dataset::Interrupt;
use crate::data::label::Label;
use crate::data::rows::{Block, Matrix, Rows};
use crate::learn::abilities::{ColumnScoring, FusedValidation, LinearScore, SinglePrecision};
use crate::learn::learner::{Learner, Output};

/// A thread is worth starting for about this many stored values.
const ENTRIES_PER_THREAD: usize = 1 << 18;
/// Columns are multiplied this many rows at a time. Shorter matrices are turned into rows.
const COLUMN_RUNS: Range<usize> = 16..2048;

/// What a row's answer is made of: `f64` for any output, `f32` for new features, and `i64` for
/// the position of the best class among the sorted labels.
pub trait Answer: Copy + Default + Send + Sync {
    /// Whether a row has one of these, in place of the columns of an output.
    const IS_CLASS: bool = false;

    #[doc(hidden)]
    fn write(
        scorer: &Scorer<Self>,
        rows: Input,
        raw: &mut Vec<f64>,
        out: &mut [Self],
    ) -> Result<()>;
}

/// Rows to score.
#[doc(hidden)]
pub enum Input<'a> {
    Checked(Rows<'a>),
    Unchecked(&'a Matrix<'a>, Range<usize>, &'a mut Block),
    /// Rows of a matrix that lies column by column, for a learner with one linear score.
    ByColumn(&'a Matrix<'a>, Range<usize>, &'a dyn ColumnScoring, &'a LinearScore),
}

/// A started model, and what is asked of it.
pub struct Scorer<'a, T> {
    model: &'a Model,
    learner: &'a dyn Learner,
    output: Output,
    /// The learner's own columns of that output, and how they become the caller's.
    width: usize,
    reordering: Option<Columns>,
    columns: usize,
    answer: PhantomData<T>,
}

impl Model {
    /// A scorer of `output`, or of the best class without one. A classifier's columns follow
    /// `labels`, which lists every known class.
    pub fn scorer<T: Answer>(
        &self,
        output: Option<Output>,
        labels: &[Label],
    ) -> Result<Scorer<'_, T>> {
        let output = output.unwrap_or_else(|| self.deciding_output());
        let columns = if T::IS_CLASS { 1 } else { self.columns(output, labels.len())? };
        let learner = &*self.started()?.learner;
        let width = self.raw_columns(output)?;
        let reordering = (!T::IS_CLASS).then(|| self.reordering(output, labels, width)).flatten();
        Ok(Scorer { model: self, learner, output, width, reordering, columns, answer: PhantomData })
    }
}

impl<T: Answer> Scorer<'_, T> {
    /// The answers per row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Writes the answers for checked rows.
    pub fn write(&self, rows: Rows, out: &mut [T]) -> Result<()> {
        T::write(self, Input::Checked(rows), &mut Vec::new(), out)
    }

    /// Appends them.
    pub fn append(&self, rows: Rows, out: &mut Vec<T>) -> Result<()> {
        self.write(rows, append_room(out, rows.len() * self.columns))
    }

    /// Checks `matrix` and writes the answers for its rows, on several threads if it is large.
    pub fn write_matrix(&self, matrix: &Matrix, interrupt: Interrupt, out: &mut [T]) -> Result<()> {
        self.model.check_width(matrix.width())?;
        if out.is_empty() {
            return Ok(());
        }
        let has_runs = matrix.is_by_column() && matrix.len() >= COLUMN_RUNS.start;
        let scoring = self.learner.ability::<dyn ColumnScoring>().filter(|_| has_runs);
        let by_column = scoring.and_then(|scoring| Some((scoring, scoring.linear_score()?)));
        let block_len = if by_column.is_some() { COLUMN_RUNS.end } else { matrix.block_len() };
        let effort = matrix.entries() + 8 * out.len();
        let threads = (effort / ENTRIES_PER_THREAD).clamp(1, parallel::threads());
        // Whole blocks, so that their bounds are the same at any thread count.
        let share = matrix.len().div_ceil(threads).next_multiple_of(block_len);
        parallel::each(out.chunks_mut(share * self.columns).enumerate(), |(part, out)| {
            let (mut block, mut raw) = (Block::default(), Vec::new());
            let starts = (part * share..).step_by(block_len);
            for (start, out) in starts.zip(out.chunks_mut(block_len * self.columns)) {
                interrupt()?;
                let rows = start..start + out.len() / self.columns;
                let input = match &by_column {
                    Some((scoring, score)) => Input::ByColumn(matrix, rows, *scoring, score),
                    None => Input::Unchecked(matrix, rows, &mut block),
                };
                T::write(self, input, &mut raw, out)?;
            }
            Ok(())
        })
    }

    /// Writes the learner's own columns.
    fn write_raw(&self, input: Input, out: &mut [f64]) -> Result<()> {
        self.ask_learner(input, out).map(|()| self.model.correct_odds(self.output, out))
    }

    /// Checks the rows in the same pass if it can.
    fn ask_learner(&self, input: Input, out: &mut [f64]) -> Result<()> {
        match input {
            Input::ByColumn(matrix, rows, scoring, LinearScore { weights, intercept }) => {
                let scores = &mut out[..rows.len()];
                scores.fill(*intercept);
                matrix.add_products(rows, weights, scores).map(|()| scoring.link(self.output, out))
            }
            Input::Unchecked(matrix, rows, block) => {
                if let Some(fused) = self.learner.ability::<dyn FusedValidation>()
                    && fused.validates(matrix, false)
                    && fused.predict_unchecked(
                        self.output,
                        matrix.unchecked_block(rows.clone(), block)?,
                        out,
                    )
                {
                    return Ok(());
                }
                self.model.predict_raw(self.output, self.checked(matrix, rows, block)?, out)
            }
            Input::Checked(rows) => self.model.predict_raw(self.output, rows, out),
        }
    }

    /// The same into `raw`, for `count` answers.
    fn fill_raw(&self, input: Input, raw: &mut Vec<f64>, count: usize) -> Result<()> {
        raw.resize(count / self.columns.max(1) * self.width, 0.0);
        self.write_raw(input, raw)
    }

    fn checked<'b>(
        &self,
        matrix: &Matrix<'b>,
        rows: Range<usize>,
        block: &'b mut Block,
    ) -> Result<Rows<'b>> {
        let checked = matrix.block(rows.clone(), block)?;
        self.learner.check_rows(checked, rows.start).map(|()| checked)
    }
}

impl Answer for f64 {
    fn write(
        scorer: &Scorer<Self>,
        rows: Input,
        raw: &mut Vec<f64>,
        out: &mut [Self],
    ) -> Result<()> {
        let Some(reordering) = &scorer.reordering else { return scorer.write_raw(rows, out) };
        scorer.fill_raw(rows, raw, out.len()).map(|()| reordering.apply(raw, scorer.width, out))
    }
}

impl Answer for f32 {
    fn write(
        scorer: &Scorer<Self>,
        rows: Input,
        raw: &mut Vec<f64>,
        out: &mut [Self],
    ) -> Result<()> {
        match (scorer.learner.ability::<dyn SinglePrecision>(), rows) {
            (Some(learner), Input::Unchecked(matrix, rows, block)) => {
                learner.transform_singles(scorer.checked(matrix, rows, block)?, out)
            }
            (_, rows) => {
                scorer.fill_raw(rows, raw, out.len())?;
                out.iter_mut().zip(raw).for_each(|(out, value)| *out = *value as f32);
                Ok(())
            }
        }
    }
}

impl Answer for i64 {
    const IS_CLASS: bool = true;

    fn write(
        scorer: &Scorer<Self>,
        rows: Input,
        raw: &mut Vec<f64>,
        out: &mut [Self],
    ) -> Result<()> {
        scorer.fill_raw(rows, raw, out.len())?;
        for (raw, out) in raw.chunks_exact(scorer.width).zip(out) {
            *out = scorer.model.best_class(raw) as i64;
        }
        Ok(())
    }
}
