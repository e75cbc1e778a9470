//! The way to a model's learner, which leads through its prediction intervals if it has some.

use super::Model;
use crate::compose::intervals::{COLUMNS, Intervals};
use crate::data::batch::Batch;
use crate::data::rows::Rows;
use crate::learn::learner::{Learner, Output};
use crate::learn::settings::Task;
use crate::{Error, Result};

impl Model {
    /// Has a started regressor keep intervals that hold this share of its targets. Returns whether
    /// it had none, so that its notes on rows that were served before no longer fit.
    pub fn keep_intervals(&mut self, coverage: f64) -> Result<bool> {
        self.check_thawed()?;
        if self.task() != Task::Regression {
            return Err(Error::Parameter(
                "interval is for a quantity; use --task regression".into(),
            ));
        }
        if let Some(intervals) = &mut self.intervals {
            intervals.set_coverage(coverage);
            return Ok(false);
        }
        self.intervals = Some(Box::new(Intervals::new(coverage, &self.started()?.shape)?));
        Ok(true)
    }

    pub(super) fn intervals(&self) -> Result<&Intervals> {
        let cause = "the model keeps no prediction intervals; replay its log with interval=0.9, \
                     or another share, and take the report's model";
        self.intervals.as_deref().ok_or_else(|| Error::Unsupported(cause.into()))
    }

    /// All that it predicts for a row of a log.
    pub fn full_output(&self) -> Output {
        if self.intervals.is_some() { Output::Interval } else { Output::of_step(self.settings()) }
    }

    /// What a step reports to a caller who has room for so many `columns`.
    pub(super) fn step_output(&self, columns: usize) -> Output {
        if columns == COLUMNS { self.full_output() } else { Output::of_step(self.settings()) }
    }

    /// The columns of `output` before they are put in the order of the classes.
    #[inline]
    pub(super) fn raw_columns(&self, output: Output) -> Result<usize> {
        let learner = &self.started()?.learner;
        Ok(if output == Output::Interval { COLUMNS } else { learner.columns(output) })
    }

    #[inline]
    pub(super) fn predict_raw(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let learner = &*self.started()?.learner;
        match output {
            Output::Interval => self.intervals()?.predict(learner, rows, out),
            _ => learner.predict(output, rows, out),
        }
    }

    pub(super) fn serve_raw(
        &self,
        output: Output,
        rows: Rows,
        out: &mut [f64],
        notes: &mut Vec<f64>,
    ) -> Result<()> {
        let learner = &*self.started()?.learner;
        match &self.intervals {
            Some(intervals) => intervals.serve(learner, rows, out, notes),
            None => learner.serve(output, rows, out, notes),
        }
    }

    #[inline]
    pub(super) fn step_raw(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        match self.learning_parts()? {
            (learner, Some(intervals)) => intervals.step(learner, batch, before),
            (learner, None) => learner.step(batch, before),
        }
    }

    pub(super) fn learn_served_raw(&mut self, batch: Batch, notes: &[f64]) -> Result<()> {
        match self.learning_parts()? {
            (learner, Some(intervals)) => intervals.learn_served(learner, batch, notes),
            (learner, None) => learner.learn_served(batch, notes),
        }
    }

    #[inline]
    fn learning_parts(&mut self) -> Result<(&mut dyn Learner, Option<&mut Intervals>)> {
        self.check_thawed()?;
        let started = self.started.as_mut().ok_or_else(super::not_started)?;
        Ok((&mut *started.learner, self.intervals.as_deref_mut()))
    }
}
