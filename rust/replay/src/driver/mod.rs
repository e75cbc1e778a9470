//! Runs models over a log: [`Replay`] predicts each row and then learns it; [`predict`] only scores.
//!
//! Blocks are parsed and hashed in parallel, and everything with state sees them in log order, so
//! the results depend neither on the number of threads nor on where blocks end.

mod columns;
mod counts;
mod coverage;
mod labels;
pub mod live;
mod monitor;
mod options;
mod policy;
mod predict;
mod replay;
mod scheduler;

pub use crate::output::{Part, write_parts};
pub use labels::Setup;
pub use monitor::Monitor;
pub use options::{Controls, Options, TaskChoice};
pub use policy::{PoliciesReplayed, PolicyOptions, PolicyResults, replay_policies};
pub use predict::{PredictSummary, predict, predict_part};
pub use replay::{Checkpoint, Replay, Replayed, Results, replay_shard, resume};
