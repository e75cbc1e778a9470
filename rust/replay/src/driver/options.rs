//! What the caller asks of a replay.

use std::path::PathBuf;

use onepass_core::eval::MAX_WINDOW;
use onepass_core::learn::settings::require;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::delay::MAX_WAITING_LABELS;
use crate::source::Position;

/// A task that is named instead of inferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskChoice {
    /// Two classes; a third is an unreadable label.
    Binary,
    /// Every label is a class.
    Multiclass,
    /// Either of those.
    Classification,
    /// Every label is a quantity.
    Regression,
    /// There are no labels.
    Unsupervised,
}

/// What decides the results. Columns are given by name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The label, unless the format defines one.
    pub label: Option<String>,
    /// The task, unless it is to be inferred.
    pub task: Option<TaskChoice>,
    /// The positive one of two classes, unless it is the larger.
    pub positive: Option<String>,
    /// Each row's weight.
    pub weight: Option<String>,
    /// Metrics are also kept for each value of this column.
    pub segment: Option<String>,
    /// When each row happened.
    pub time: Option<String>,
    /// When each row's label arrived.
    pub label_time: Option<String>,
    /// Whether 01/04/2016 is in April in those two columns, unless the sample is to show it.
    pub day_first: Option<bool>,
    /// How late a label is: in the unit of `time`, or else in rows.
    pub delay: Option<f64>,
    /// The same in seconds, whatever the unit of `time`.
    pub delay_seconds: Option<f64>,
    /// The number of rows that recent metrics cover.
    pub window: usize,
    /// Columns to copy beside the predictions.
    pub ids: Vec<String>,
    /// Columns that no model reads, so that the sample may leave them out.
    pub ignored: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            label: None,
            task: None,
            positive: None,
            weight: None,
            segment: None,
            time: None,
            label_time: None,
            day_first: None,
            delay: None,
            delay_seconds: None,
            window: 10_000,
            ids: Vec::new(),
            ignored: Vec::new(),
        }
    }
}

impl Options {
    /// The columns that the driver itself reads.
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        let named = [&self.label, &self.weight, &self.segment, &self.time, &self.label_time];
        named.into_iter().flatten().chain(&self.ids)
    }

    pub(super) fn check(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Parameter(cause.into()));
        require("window", self.window, 1..=MAX_WINDOW)?;
        let delay = self.delay.or(self.delay_seconds);
        require("delay", delay.unwrap_or(0.0), 0.0..)?;
        if self.time.is_some() {
            return match (delay, &self.label_time) {
                (None, None) => refuse("--time is for late labels; add --delay or --label-time"),
                _ => Ok(()),
            };
        }
        if self.delay_seconds.is_some() || self.label_time.is_some() {
            return refuse("labels that are late in time need each row's own time; add --time");
        }
        match delay.unwrap_or(0.0) {
            rows if rows.fract() != 0.0 => refuse("without --time, the delay is a number of rows"),
            rows => require("a delay in rows", rows, 0.0..MAX_WAITING_LABELS as f64),
        }
    }
}

/// How a run is carried out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Controls {
    /// The most threads.
    pub threads: Option<usize>,
    /// Whether a bad row is counted and passed over, instead of ending the run.
    pub skip_bad_rows: bool,
    /// Where predictions go; `-` is standard output.
    pub predictions: Option<PathBuf>,
    /// Where the state of the run is saved now and then.
    pub checkpoint: Option<PathBuf>,
    /// The time between checkpoints.
    pub checkpoint_seconds: f64,
    /// Kept in checkpoints, for the caller to tell that a later run is the same one.
    pub request: String,
    /// Where to go on reading a shard.
    pub start: Option<Position>,
    /// Ends the run at the first block after this many rows.
    pub max_rows: Option<u64>,
}
