//! The columns of a model's predictions, and its answers about one event.

use std::iter::repeat_n;

use super::Model;
use super::columns::Columns;
use crate::Result;
use crate::data::label::Label;
use crate::data::rows::{Dense, Row, Rows};
use crate::learn::learner::Output;
use crate::learn::settings::Task;

impl Model {
    /// The columns that the caller sees of `output`, when a classifier has `classes` classes.
    pub fn columns(&self, output: Output, classes: usize) -> Result<usize> {
        self.check_offers(output)?;
        let raw = self.raw_columns(output)?;
        Ok(if self.has_class_columns(output) { Columns::count(output, classes) } else { raw })
    }

    /// Dense rows grow a block at a time, so a copy of a model may have places that the copy of its
    /// encoder lacks.
    pub fn padded<'a>(&self, rows: Rows<'a>, buffer: &'a mut Vec<f64>) -> Rows<'a> {
        let width = self.shape().map_or(0, |shape| shape.width);
        match rows {
            Rows::Dense64(narrow) if narrow.width < width => {
                for row in narrow.values.chunks(narrow.width) {
                    buffer.extend(row);
                    buffer.extend(repeat_n(self.settings().layout().blank(), width - row.len()));
                }
                Rows::Dense64(Dense { values: buffer, width })
            }
            _ => rows,
        }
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

    /// Hands `read` the learner's own columns of `output` for one checked row.
    #[inline]
    pub fn predict_one<T>(
        &self,
        output: Output,
        row: Row,
        read: impl FnOnce(&[f64]) -> T,
    ) -> Result<T> {
        self.check_offers(output)?;
        let (width, mut few, mut many) = (self.raw_columns(output)?, [0.0; 16], Vec::new());
        let out = few.get_mut(..width).unwrap_or_else(|| {
            many.resize(width, 0.0);
            &mut many
        });
        row.as_rows(|row| self.predict_raw(output, row, out))?;
        self.correct_odds(output, out);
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
    pub(super) fn deciding_output(&self) -> Output {
        // Not every score is the log odds, which are what gets corrected.
        let is_corrected = self.log_options.negative_rate.is_some();
        match self.settings().offers(Output::Score) && !is_corrected {
            true => Output::Score,
            false => Output::Probability,
        }
    }

    /// The position of the best label, the lowest on a tie.
    #[inline]
    pub(super) fn best_class(&self, raw: &[f64]) -> usize {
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
