//! Asking a model about rows. Nothing here changes it.

use std::ops::Range;

use super::Model;
use super::columns::Columns;
use super::scorer::Scorer;
use crate::Result;
use crate::base::parallel;
use crate::data::dataset::Interrupt;
use crate::data::label::Label;
use crate::data::rows::{Block, Matrix, Row, Rows};
use crate::learn::abilities::SinglePrecision;
use crate::learn::learner::Output;
use crate::learn::settings::Task;

/// A thread is worth starting for about this many stored values.
const ENTRIES_PER_THREAD: usize = 1 << 18;

/// Appends room for `len` values, into which a block can be predicted.
pub fn append_room<T: Clone + Default>(values: &mut Vec<T>, len: usize) -> &mut [T] {
    let start = values.len();
    values.resize(start + len, T::default());
    &mut values[start..]
}

impl Model {
    /// The columns that the caller sees of `output`, when a classifier has `classes` classes.
    pub fn columns(&self, output: Output, classes: usize) -> Result<usize> {
        self.check_offers(output)?;
        let learner = &self.started()?.learner;
        Ok(if self.has_class_columns(output) {
            Columns::count(output, classes)
        } else {
            learner.columns(output)
        })
    }

    fn has_class_columns(&self, output: Output) -> bool {
        self.task() == Task::Classification && output != Output::Transform
    }

    /// How to get from the learner's `width` columns to those of `labels`, unless they are the same.
    pub(super) fn reordering(
        &self,
        output: Output,
        labels: &[Label],
        width: usize,
    ) -> Option<Columns> {
        self.has_class_columns(output)
            .then(|| Columns::new(output, &self.classes, labels))
            .filter(|columns| !columns.is_identity(width))
    }

    /// Writes `output` for checked rows. A classifier's columns follow `labels`, which lists every
    /// known class.
    pub fn predict_block(
        &self,
        output: Output,
        rows: Rows,
        labels: &[Label],
        out: &mut [f64],
    ) -> Result<()> {
        let learner = &self.started()?.learner;
        let width = learner.columns(output);
        let columns = self.reordering(output, labels, width);
        show(columns.as_ref(), width, rows.len(), &mut Vec::new(), out, |raw| {
            learner.predict(output, rows, raw)
        })
    }

    /// Checks `matrix` and writes `output` for each row, on several threads if it is large.
    pub fn predict(
        &self,
        output: Output,
        matrix: &Matrix,
        interrupt: Interrupt,
        out: &mut [f64],
    ) -> Result<()> {
        let width = self.started()?.learner.columns(output);
        let columns = self.reordering(output, self.classes.labels(), width);
        let scorer = self.scorer(output, matrix)?;
        self.each_block(matrix, scorer.block_len(), interrupt, out, |rows, room, raw, out| {
            show(columns.as_ref(), width, rows.len(), raw, out, |raw| scorer.write(rows, room, raw))
        })
    }

    /// [`Self::predict`] for [`Output::Transform`], in single precision.
    pub fn transform_singles(
        &self,
        matrix: &Matrix,
        interrupt: Interrupt,
        out: &mut [f32],
    ) -> Result<()> {
        let learner = &self.started()?.learner;
        self.each_block(matrix, matrix.block_len(), interrupt, out, |rows, room, raw, out| {
            let block = matrix.block(rows.clone(), room)?;
            learner.check_rows(block, rows.start)?;
            if let Some(learner) = learner.ability::<dyn SinglePrecision>() {
                return learner.transform_singles(block, out);
            }
            raw.resize(out.len(), 0.0);
            learner.predict(Output::Transform, block, raw)?;
            out.iter_mut().zip(raw).for_each(|(out, value)| *out = *value as f32);
            Ok(())
        })
    }

    /// Checks `matrix` and writes each row's class, as a position among the sorted labels.
    pub fn classify(&self, matrix: &Matrix, interrupt: Interrupt, out: &mut [i64]) -> Result<()> {
        let output = self.deciding_output();
        let width = self.started()?.learner.columns(output);
        let scorer = self.scorer(output, matrix)?;
        self.each_block(matrix, scorer.block_len(), interrupt, out, |rows, room, raw, out| {
            raw.resize(rows.len() * width, 0.0);
            scorer.write(rows, room, raw)?;
            self.best_classes(raw, width, out);
            Ok(())
        })
    }

    /// Writes each checked row's class, as a position among the sorted labels.
    pub fn classify_block(&self, rows: Rows, out: &mut [i64]) -> Result<()> {
        let (learner, output) = (&self.started()?.learner, self.deciding_output());
        let width = learner.columns(output);
        let mut raw = vec![0.0; rows.len() * width];
        learner.predict(output, rows, &mut raw)?;
        self.best_classes(&raw, width, out);
        Ok(())
    }

    fn best_classes(&self, raw: &[f64], width: usize, out: &mut [i64]) {
        for (raw, out) in raw.chunks_exact(width).zip(out) {
            *out = self.best_class(raw) as i64;
        }
    }

    fn scorer<'a>(&'a self, output: Output, matrix: &'a Matrix) -> Result<Scorer<'a>> {
        Ok(Scorer::new(&*self.started()?.learner, output, matrix))
    }

    /// Hands `work` each block's rows, room for them and for raw predictions, and its part of `out`.
    fn each_block<T: Send>(
        &self,
        matrix: &Matrix,
        block_len: usize,
        interrupt: Interrupt,
        out: &mut [T],
        work: impl Fn(Range<usize>, &mut Block, &mut Vec<f64>, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        self.check_width(matrix.width())?;
        if out.is_empty() {
            return Ok(());
        }
        let columns = out.len() / matrix.len();
        let effort = matrix.entries() + 8 * out.len();
        let threads = (effort / ENTRIES_PER_THREAD).clamp(1, parallel::threads());
        // Whole blocks, so that their bounds are the same at any thread count.
        let share = matrix.len().div_ceil(threads).next_multiple_of(block_len);
        parallel::each(out.chunks_mut(share * columns).enumerate(), |(part, out)| {
            let (first, mut room, mut raw) = (part * share, Block::default(), Vec::new());
            for (start, out) in
                (first..).step_by(block_len).zip(out.chunks_mut(block_len * columns))
            {
                interrupt()?;
                let rows = start..start + out.len() / columns;
                work(rows, &mut room, &mut raw, out)?;
            }
            Ok(())
        })
    }

    /// Hands `read` the learner's own columns of `output` for one checked row.
    #[inline]
    pub fn predict_one<T>(
        &self,
        output: Output,
        row: Row,
        read: impl FnOnce(&[f64]) -> T,
    ) -> Result<T> {
        self.check_offers(output)?;
        let learner = &self.started()?.learner;
        let (width, mut few, mut many) = (learner.columns(output), [0.0; 16], Vec::new());
        let out = few.get_mut(..width).unwrap_or_else(|| {
            many.resize(width, 0.0);
            &mut many
        });
        row.as_rows(|row| learner.predict(output, row, out))?;
        Ok(read(out))
    }

    /// The class of one checked row; 0 until a class has been seen.
    #[inline]
    pub fn classify_one(&self, row: Row) -> Result<&Label> {
        let best = self.predict_one(self.deciding_output(), row, |raw| self.best_class(raw))?;
        Ok(self.classes.labels().get(best).unwrap_or(&Label::Integer(0)))
    }

    /// Visits each class, in order, with its probability among the learner's columns `raw`.
    ///
    /// Until two classes have been seen, the missing ones are taken to be 0 and 1 where that
    /// fits, so that a service can read the probability of 1 from its first event.
    #[inline]
    pub fn each_probability<E>(
        &self,
        raw: &[f64],
        mut visit: impl FnMut(&Label, f64) -> Result<(), E>,
    ) -> Result<(), E> {
        match self.classes.labels() {
            [] => (0..2).try_for_each(|class| visit(&Label::Integer(class), 0.5)),
            [only] => match only.partner() {
                None => visit(only, 1.0),
                Some(other) if other < *only => visit(&other, raw[1]).and(visit(only, raw[0])),
                Some(other) => visit(only, raw[0]).and(visit(&other, raw[1])),
            },
            labels => labels
                .iter()
                .zip(self.classes.slots())
                .try_for_each(|(l, &slot)| visit(l, raw[slot])),
        }
    }

    #[inline]
    fn deciding_output(&self) -> Output {
        if self.settings().offers(Output::Score) { Output::Score } else { Output::Probability }
    }

    /// The position of the best label, the lowest on a tie.
    #[inline]
    fn best_class(&self, raw: &[f64]) -> usize {
        match (raw, self.classes.slots()) {
            (&[score], &[_, larger]) => {
                usize::from(if larger == 1 { score > 0.0 } else { score < 0.0 })
            }
            (_, slots) => (1..slots.len()).fold(0, |best, next| {
                if raw[slots[next]] > raw[slots[best]] { next } else { best }
            }),
        }
    }
}

/// Has `predict` write `len` rows of `width` to `out`, by way of `raw` if they need reordering.
fn show(
    columns: Option<&Columns>,
    width: usize,
    len: usize,
    raw: &mut Vec<f64>,
    out: &mut [f64],
    predict: impl FnOnce(&mut [f64]) -> Result<()>,
) -> Result<()> {
    let Some(columns) = columns else { return predict(out) };
    raw.resize(len * width, 0.0);
    predict(raw).map(|()| columns.apply(raw, width, out))
}
