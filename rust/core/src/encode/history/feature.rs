//! The kinds of history feature: what each remembers of a key, and the number that it gives.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::learn::settings::require;
use crate::{Error, Result};

const MAX_STEPS: usize = 10_000;
/// So many numbers of a series take about the memory of one more key.
const NUMBERS_PER_KEY: usize = 8;

/// A numeric column that tells what a row's key has done so far.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HistoryFeature {
    /// The name of the column that it makes.
    pub name: String,
    /// The columns whose values together are the key. Without any, all rows share one.
    pub by: Vec<String>,
    /// What it tells.
    pub statistic: Statistic,
}

/// A `column` that is absent stands for the label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[allow(missing_docs)]
pub enum Statistic {
    /// The key's earlier rows, or those that are at most `window` old.
    Count { window: Option<Span> },
    /// The time since the key's previous row.
    Since {},
    /// The value that came `steps` values ago.
    Lag { column: Option<String>, steps: usize },
    /// The mean of the values, whose weights may halve with their age.
    Mean { column: Option<String>, half_life: Option<Span> },
}

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// Whatever the unit of the time column.
    Seconds(f64),
    /// In that unit, or in rows if there is no such column.
    Units(f64),
}

/// When a row happened.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Moment {
    /// In seconds, or in rows.
    pub now: f64,
    pub units_per_second: f64,
}

/// What a feature remembers of one key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Memory {
    Count(u64),
    Time(f64),
    /// A weighted total and the sum of its weights, as they stood at a time.
    Sums(f64, f64, f64),
    /// Times in ascending order, or values in order of arrival.
    Series(VecDeque<f64>),
}

impl Span {
    fn length(self, at: Moment) -> f64 {
        match self {
            Self::Seconds(seconds) => seconds,
            Self::Units(units) => units / at.units_per_second,
        }
    }
}

impl Memory {
    /// How many keys it counts as, against a table's limit.
    pub fn size(&self) -> usize {
        match self {
            Self::Series(series) => 1 + series.len() / NUMBERS_PER_KEY,
            _ => 1,
        }
    }
}

impl Statistic {
    /// Whether a key's `memory` holds a row that happened after this one.
    pub(super) fn is_ahead(&self, memory: &Memory, at: Moment) -> bool {
        match (self, memory) {
            (_, Memory::Time(latest) | Memory::Sums(_, _, latest)) => *latest > at.now,
            (Self::Count { .. }, Memory::Series(times)) => times.back() > Some(&at.now),
            _ => false,
        }
    }

    /// The memory of a key that has done nothing.
    pub(super) fn blank(&self, at: Moment) -> Memory {
        match self {
            Self::Count { window: None } => Memory::Count(0),
            Self::Since {} => Memory::Time(at.now),
            Self::Mean { .. } => Memory::Sums(0.0, 0.0, at.now),
            Self::Count { .. } | Self::Lag { .. } => Memory::Series(VecDeque::new()),
        }
    }

    /// The feature of a row whose key has this `memory`; NaN if it is missing.
    pub(super) fn recall(&self, memory: Option<&Memory>, at: Moment) -> f64 {
        match (self, memory) {
            (Self::Count { .. }, None) => 0.0,
            (Self::Count { .. }, Some(Memory::Count(count))) => *count as f64,
            (Self::Count { window: Some(window) }, Some(Memory::Series(times))) => {
                (count_until(times, at.now) - count_expired(times, *window, at)) as f64
            }
            (Self::Since {}, Some(Memory::Time(previous))) => (at.now - previous).max(0.0),
            (Self::Lag { steps, .. }, Some(Memory::Series(values))) if values.len() == *steps => {
                values[0]
            }
            (Self::Mean { .. }, Some(Memory::Sums(total, weight, _))) => total / weight,
            _ => f64::NAN,
        }
    }

    /// Takes in a row and its `value`. A window holds at most `limit` rows.
    pub(super) fn remember(&self, memory: &mut Memory, value: f64, at: Moment, limit: usize) {
        match (self, memory) {
            (_, Memory::Count(count)) => *count += 1,
            (_, Memory::Time(previous)) => *previous = at.now,
            (Self::Count { window: Some(window) }, Memory::Series(times)) => {
                let surplus = usize::from(times.len() >= limit);
                times.drain(..count_expired(times, *window, at).max(surplus));
                if times.capacity() > 4 * times.len() + 8 {
                    times.shrink_to(2 * times.len());
                }
                times.insert(count_until(times, at.now), at.now);
            }
            (Self::Lag { steps, .. }, Memory::Series(values)) => {
                if values.len() == *steps {
                    values.pop_front();
                }
                values.push_back(value);
            }
            (Self::Mean { half_life, .. }, Memory::Sums(total, weight, time)) => {
                // A late label can be older than the sums, and is then the one that fades.
                let age = (at.now - *time).abs();
                let fade = half_life.map_or(1.0, |half_life| (-age / half_life.length(at)).exp2());
                let (old, new) = if at.now >= *time { (fade, 1.0) } else { (1.0, fade) };
                *total = old * *total + new * value;
                *weight = old * *weight + new;
                *time = time.max(at.now);
            }
            _ => {}
        }
    }

    fn span(&self) -> Option<Span> {
        match self {
            Self::Count { window: span } | Self::Mean { half_life: span, .. } => *span,
            Self::Since {} | Self::Lag { .. } => None,
        }
    }
}

/// How many of the ascending `times` are no later than `now`.
fn count_until(times: &VecDeque<f64>, now: f64) -> usize {
    match times.back() {
        Some(&latest) if latest > now => times.partition_point(|&time| time <= now),
        _ => times.len(),
    }
}

/// How many of them are older than the window. Most often few are, so the search starts near.
fn count_expired(times: &VecDeque<f64>, window: Span, at: Moment) -> usize {
    let start = at.now - window.length(at);
    let near = times.iter().take(4).position(|&time| time >= start);
    near.unwrap_or_else(|| times.partition_point(|&time| time < start))
}

impl HistoryFeature {
    /// The column whose values it remembers, if it names one.
    pub(in crate::encode) fn column(&self) -> Option<&str> {
        match &self.statistic {
            Statistic::Lag { column, .. } | Statistic::Mean { column, .. } => column.as_deref(),
            Statistic::Count { .. } | Statistic::Since {} => None,
        }
    }

    /// Whether its values are labels. It may name their column, which is `label`.
    pub(super) fn is_of_label(&self, label: Option<&str>) -> bool {
        matches!(self.statistic, Statistic::Lag { .. } | Statistic::Mean { .. })
            && self.column().is_none_or(|column| Some(column) == label)
    }

    /// Whether it can depend on when rows happened, as it does if its values arrive late.
    pub(in crate::encode) fn is_timed(&self) -> bool {
        self.statistic != Statistic::Count { window: None }
    }

    pub(in crate::encode) fn check(&self, has_time: bool) -> Result<()> {
        let name = &self.name;
        if let Statistic::Lag { steps, .. } = self.statistic {
            require(&format!("the steps of {name:?}"), steps, 1..=MAX_STEPS)?;
        }
        match self.statistic.span() {
            Some(Span::Seconds(_)) if !has_time => Err(Error::Parameter(format!(
                "{name:?} has a span of time, which needs each row's own time; name its column \
                 with time=..., or give the span as a number of rows"
            ))),
            Some(Span::Seconds(length) | Span::Units(length)) if length <= 0.0 => {
                Err(Error::Parameter(format!("the span of {name:?} must be above 0")))
            }
            _ => Ok(()),
        }
    }
}
