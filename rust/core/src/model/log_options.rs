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
}
