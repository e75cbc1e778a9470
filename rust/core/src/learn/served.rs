//! Judging a learner's choices on the predictions that it served.
//!
//! By the time a late label arrives, the learner has moved on. Scoring the row again would favour
//! whatever follows the latest labels most closely, which did not help the prediction that was used.

use crate::Result;
use crate::data::batch::Batch;
use crate::data::rows::Rows;
use crate::learn::learner::{Learner, Output};

/// Takes notes on a prediction, such as each member's score, and gets them back with its label.
///
/// A label that comes at once, or whose notes are lost, goes to
/// [`Learner::step`](super::learner::Learner::step) instead. Notes are saved with the model, so
/// their meaning is part of its format.
pub trait Serving {
    /// Writes what a step would report for each row, and appends as many `notes` for each.
    fn serve(&self, rows: Rows, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()>;

    /// Learns the examples in order. Each has an equal share of `notes`, which
    /// [`Batch::notes_of`] finds: those from when it was served, perhaps with fewer classes.
    fn learn_served(&mut self, batch: Batch, notes: &[f64]) -> Result<()>;
}

impl dyn Learner {
    /// [`Serving::serve`], for any learner whose step reports `output`.
    pub fn serve(
        &self,
        output: Output,
        rows: Rows,
        out: &mut [f64],
        notes: &mut Vec<f64>,
    ) -> Result<()> {
        match self.ability::<dyn Serving>() {
            Some(learner) => learner.serve(rows, out, notes),
            None => self.predict(output, rows, out),
        }
    }

    /// [`Serving::learn_served`], for any learner, and perhaps without `notes`.
    pub fn learn_served(&mut self, batch: Batch, notes: &[f64]) -> Result<()> {
        match self.ability_mut::<dyn Serving>().filter(|_| !notes.is_empty()) {
            Some(learner) => learner.learn_served(batch, notes),
            None => self.step(batch, &mut []),
        }
    }
}
