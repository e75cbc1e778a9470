//! What the caller asks of a replay.

use std::path::PathBuf;

use onepass_core::data::late_labels::MAX_WAITING_LABELS;
use onepass_core::eval::MAX_WINDOW;
use onepass_core::learn::settings::require;
use onepass_core::model::LogOptions;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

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

/// A length of the log.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Span {
    Rows(u64),
    Seconds(f64),
}

/// What decides the results. The names are those of the options, which checkpoints rely on too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The label, unless the format defines one.
    pub label: Option<String>,
    /// The task, unless it is to be inferred.
    pub task: Option<TaskChoice>,
    /// The positive one of two classes, unless it is to be inferred.
    pub positive: Option<String>,
    /// The weights of the rows, and the lateness of their labels.
    #[serde(flatten)]
    pub log: LogOptions,
    /// How often the frozen copy that predicts is replaced. Without it, the live model predicts.
    pub update_every: Option<Span>,
    /// The start of the log that the metrics leave out.
    pub warmup: Option<Span>,
    /// Whether the models are frozen, and only evaluated.
    pub fixed: bool,
    /// Whether to read files that the models have learned before.
    pub relearn: bool,
    /// Metrics are also kept for each value of this column.
    pub segment: Option<String>,
    /// Whether 01/04/2016 is in April in the columns of times, unless the sample is to show it.
    pub day_first: Option<bool>,
    /// The number of rows that recent metrics cover.
    pub window: usize,
    /// Whether the models will be compared, which needs their metrics batch by batch.
    pub compared: bool,
    /// Columns to copy beside the predictions.
    pub ids: Vec<String>,
    /// Columns that no model reads, so that the sample may leave them out.
    pub ignored: Vec<String>,
    /// The options that the caller left out, and that came with a model.
    pub inherited: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            label: None,
            task: None,
            positive: None,
            log: LogOptions::default(),
            update_every: None,
            warmup: None,
            fixed: false,
            relearn: false,
            segment: None,
            day_first: None,
            window: 10_000,
            compared: false,
            ids: Vec::new(),
            ignored: Vec::new(),
            inherited: Vec::new(),
        }
    }
}

impl Options {
    /// Each column that has a role, after the name of its option.
    pub(super) fn named_columns(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let roles = [
            ("label", &self.label),
            ("weight", &self.log.weight),
            ("exposure", &self.log.exposure),
            ("segment", &self.segment),
            ("group", &self.log.group),
            ("time", &self.log.time),
            ("label_time", &self.log.label_time),
        ];
        roles.into_iter().filter_map(|(role, column)| Some((role, column.as_ref()?)))
    }

    /// The columns that the driver itself reads.
    pub(super) fn columns(&self) -> impl Iterator<Item = &String> {
        self.named_columns().map(|(_, column)| column).chain(&self.ids)
    }

    /// Whether every prediction is that of a frozen model.
    pub(super) fn serves_frozen(&self) -> bool {
        self.fixed || self.update_every.is_some()
    }

    /// Whether a schedule or a warm-up follows the time column.
    pub(super) fn has_span_of_time(&self) -> bool {
        [self.update_every, self.warmup].iter().any(|span| matches!(span, Some(Span::Seconds(_))))
    }

    pub(super) fn check(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Parameter(cause.into()));
        require("window", self.window, 1..=MAX_WINDOW)?;
        let delay = self.log.delay.or(self.log.delay_seconds);
        require("delay", delay.unwrap_or(0.0), 0.0..)?;
        if self.log.negative_rate.is_some_and(|rate| !(rate > 0.0 && rate <= 1.0)) {
            return refuse("negative_rate is the share of negatives kept: above 0, and at most 1");
        }
        if self.log.interval.is_some_and(|share| !(share > 0.0 && share < 1.0)) {
            return refuse(
                "interval is the share of targets to cover: above 0 and below 1, as 0.9",
            );
        }
        if matches!(self.update_every, Some(Span::Rows(0) | Span::Seconds(..=0.0))) {
            return refuse("update_every must be above 0");
        }
        if self.log.time.is_some() {
            return match self.log.clock().is_some() || self.has_span_of_time() {
                true => Ok(()),
                false => refuse(
                    "--time is for late labels or a schedule; add --delay or --label-time, or \
                     give a span such as 1d to --update-every",
                ),
            };
        }
        if self.has_span_of_time() {
            return refuse("a span of time needs each row's own time; add --time, or give rows");
        }
        if self.log.delay_seconds.is_some() || self.log.label_time.is_some() {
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
