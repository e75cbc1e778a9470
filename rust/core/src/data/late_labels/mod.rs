//! Late labels: a row is scored when it is logged, and learned when its label arrives.
//!
//! The [`LabelQueue`] decides the order of those two kinds of step. [`PendingRows`] supplies the
//! row of each, and [`PendingNotes`] what a learner noted when it served that row. They are apart
//! so that several models can share the first two; one model saves all three as [`Waiting`].

mod queue;
mod rows;
mod steps;
mod waiting;

use crate::Error;
pub use queue::{LabelQueue, MAX_WAITING_LABELS};
pub use rows::{MAX_WAITING_BYTES, PendingNotes, PendingRows, StepRows};
pub use steps::{Action, PendingId, Steps};
pub use waiting::Waiting;

fn too_many(what: String) -> Error {
    Error::TooLarge(format!("{what} would wait at once; shorten the delay, or check its unit"))
}
