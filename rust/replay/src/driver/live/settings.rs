//! What a service asks of [`Live`](super::Live).

use onepass_core::data::label::Label;
use onepass_core::data::late_labels::MAX_WAITING_LABELS;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// A request that is not remembered still takes its places in the queue for a moment.
const MAX_EVENTS: usize = MAX_WAITING_LABELS / 2;

/// How long an event waits for its label.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Window {
    /// Until so many more rows have been served.
    Rows(f64),
    /// For a span of time.
    Seconds(f64),
}

/// What came of an event.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feedback {
    /// A classifier's label.
    Class(Label),
    /// A regressor's.
    Quantity(f64),
}

/// The names are those of the options, which users and files rely on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// How long an event is remembered.
    pub window: Window,
    /// The label of an event that gets none. Without it, such an event is not learned.
    pub default_label: Option<Feedback>,
    /// Whether a label waits for the end of its window, as the default label does, or for nothing.
    pub hold_labels: Option<bool>,
    /// The most rows that are remembered.
    pub max_events: usize,
    /// The column by which feedback names a candidate, in place of its index.
    pub item_key: Option<String>,
}

impl Settings {
    /// Whether rows are learned when their windows end. Then a window that was cut short would
    /// teach that a slow label never came.
    pub(super) fn needs_whole_windows(&self) -> bool {
        self.hold_labels == Some(true) || self.default_label.is_some()
    }

    /// Whether a label waits for those of all earlier rows. Feedback that ran a window ahead of the
    /// default label would be overrated.
    pub(super) fn learns_in_order(&self) -> bool {
        self.hold_labels.is_none() && self.default_label.is_some()
    }

    pub(super) fn check(&self) -> Result<()> {
        if (1..=MAX_EVENTS).contains(&self.max_events) {
            return Ok(());
        }
        let given = self.max_events;
        Err(Error::Parameter(format!("max_events must be from 1 to {MAX_EVENTS}; got {given}")))
    }
}
