//! Judging a learner's choices on the predictions that it served.
//!
//! By the time a late label arrives, the learner has moved on. Scoring the row again would favour
//! whatever follows the latest labels most closely, which did not help the prediction that was used.

use crate::Result;
use crate::data::batch::Batch;
use crate::data::rows::Rows;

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
