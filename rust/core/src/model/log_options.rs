//! The options of a replay that a model takes on to its next log.

use serde::{Deserialize, Serialize};

/// How the rows of a log are weighted, and when their labels arrive. The names are those of the
/// options, which users and files rely on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogOptions {
    /// The column of each row's weight.
    pub weight: Option<String>,
    /// The column that says when each row happened.
    pub time: Option<String>,
    /// The column that says when each row's label arrived.
    pub label_time: Option<String>,
    /// How late a label is: in the unit of `time`, or else in rows.
    pub delay: Option<f64>,
    /// The same in seconds, whatever the unit of `time`.
    pub delay_seconds: Option<f64>,
    /// The share of the negative rows that the log kept. A model corrects its odds for it.
    pub negative_rate: Option<f64>,
    /// The column whose consecutive rows of one value are predicted before any is learned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The column of how long each row was at risk. A model learns the label per unit of that.
    pub exposure: Option<String>,
    /// The share of the targets that a regressor's prediction intervals should hold.
    pub interval: Option<f64>,
    /// Whether the label is written only where something happened, and is empty for a negative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occurrences: Option<bool>,
    /// Whether a label waits for those of earlier rows, because one class is known only after the
    /// delay. A model would see nothing but the other at first, and again for each new value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_order: bool,
}

/// What the lateness of labels is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Clock {
    Rows,
    Time,
}

impl LogOptions {
    /// The clock by which labels arrive, if they are late.
    pub fn clock(&self) -> Option<Clock> {
        match self.time {
            Some(_) => {
                let delay = self.delay.or(self.delay_seconds);
                (delay.is_some() || self.label_time.is_some()).then_some(Clock::Time)
            }
            None => self.delay.filter(|&rows| rows > 0.0).map(|_| Clock::Rows),
        }
    }
}
