//! Labels as history sees them: as numbers, and only once they have arrived.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::feature::Moment;
use super::group::GroupKey;
use crate::data::label::Label;
use crate::data::late_labels::{Action, LabelQueue, Steps};
use crate::data::positive;
use crate::data::records::Cell;
use crate::encode::cells;
use crate::{Result, stored_as};

/// What came of a record.
#[derive(Clone, Copy, Debug)]
pub enum Outcome<'a> {
    /// It leaves no trace, as with a weight of 0.
    Omitted,
    /// It happened, and has no label.
    Unlabelled,
    /// Its class.
    Class(&'a Label),
    /// A regressor's target.
    Quantity(f64),
}

impl Outcome<'_> {
    /// The same, with a class that is or spells a number as that quantity.
    #[inline]
    pub(super) fn by_value(self) -> Self {
        let value = match self {
            Self::Class(Label::Text(word)) => cells::number(Cell::Text(word.as_bytes())),
            Self::Class(class) => class.number().map(|whole| whole as f64),
            _ => None,
        };
        value.map_or(self, Self::Quantity)
    }
}

/// When a record's label arrives. In a `group`, it is not seen before the next group begins.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// Before the next record.
    Prompt,
    /// After so many more records.
    #[allow(missing_docs)]
    AfterRows { delay: f64, group: Option<GroupKey> },
    /// Before the first record whose `now` has reached this one's `due`.
    #[allow(missing_docs)]
    At { now: f64, due: f64, group: Option<GroupKey> },
}

impl Arrival {
    pub(super) fn group(self) -> Option<GroupKey> {
        match self {
            Self::Prompt => None,
            Self::AfterRows { group, .. } | Self::At { group, .. } => group,
        }
    }
}

/// The number that stands for each class that is a word.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ClassNumbers(BTreeMap<String, u32>);

impl ClassNumbers {
    /// Words are numbered from 0 as they come, except that a first word such as `yes` is 1.
    pub fn number(&self, word: &str) -> u32 {
        self.0.get(word).copied().unwrap_or_else(|| match self.0.first_key_value() {
            None => positive::is_affirmative(word).into(),
            Some((_, &first)) if self.0.len() == 1 => 1 - first,
            Some(_) => self.0.len() as u32,
        })
    }

    pub fn insert(&mut self, word: &str, number: u32) {
        if !self.0.contains_key(word) {
            self.0.insert(word.to_owned(), number);
        }
    }
}

/// What history keeps of a row whose label has not arrived.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WaitingRow {
    /// By feature.
    pub(super) keys: Vec<u64>,
    pub(super) moment: Moment,
}

/// The labels that have not arrived. They keep to the order of those that wait for the learner.
#[derive(Clone, Default)]
pub(super) struct WaitingLabels {
    queue: LabelQueue,
    /// By the queue's id.
    rows: Vec<WaitingRow>,
    /// Whether the queue's clock is the time, or else the count of rows.
    is_timed: bool,
}

stored_as!(WaitingLabels { "queue" => queue, "rows" => rows, #[serde(default)] "is_timed" => is_timed });

impl WaitingLabels {
    pub fn is_empty(&self) -> bool {
        self.queue.waiting() == 0
    }

    /// The labels that a next row could see, in order of arrival: from what [`Moment::now`] on,
    /// their rows and their values. Rows that have no time see none that waits for one.
    pub fn arrivals(&self, rows_have_time: bool) -> Vec<(f64, &WaitingRow, f64)> {
        let (mut queue, mut steps, mut all) = (self.queue.clone(), Steps::default(), Vec::new());
        while let Some((due, _, id)) = queue.first() {
            let row = &self.rows[id as usize];
            let from = match self.is_timed {
                true if rows_have_time => due / row.moment.units_per_second,
                false if due <= queue.rows as f64 => f64::NEG_INFINITY,
                _ => break,
            };
            steps.clear();
            queue.release(due, 1, &mut steps);
            all.push((from, row, steps.targets[0]));
        }
        all
    }

    /// The time of the next record and of its label on the queue's clock, if the label is late.
    pub fn schedule(&mut self, arrival: Arrival) -> Option<(f64, f64)> {
        let row = self.queue.rows as f64;
        let (now, due) = match arrival {
            Arrival::Prompt => return None,
            Arrival::AfterRows { delay, .. } => (row, row + 1.0 + delay),
            Arrival::At { now, due, .. } => (now, due),
        };
        self.is_timed = matches!(arrival, Arrival::At { .. });
        if self.queue.is_past(now) {
            self.queue.rewind(now);
        }
        Some((now, due))
    }

    /// Hands `take` each label that has arrived by `now`. `steps` is scratch.
    pub fn release(
        &mut self,
        now: f64,
        steps: &mut Steps,
        mut take: impl FnMut(&WaitingRow, f64) -> Result<()>,
    ) -> Result<()> {
        steps.clear();
        self.queue.release(now, usize::MAX, steps);
        for (action, &label) in steps.actions.iter().zip(&steps.targets) {
            if let Action::Learn(id) = *action {
                let row = &mut self.rows[id as usize];
                take(row, label)?;
                row.keys.clear();
            }
        }
        Ok(())
    }

    /// Counts a record, and holds its `label` until it is `due`.
    pub fn hold(
        &mut self,
        due: f64,
        label: Option<f64>,
        (keys, moment): (&[u64], Moment),
        steps: &mut Steps,
    ) -> Result<()> {
        self.queue.hold(due, label.unwrap_or(0.0), label.is_some().into(), steps)?;
        if let Some(&Action::Score(Some(id))) = steps.actions.last() {
            self.rows.resize_with(self.rows.len().max(id as usize + 1), WaitingRow::default);
            let row = &mut self.rows[id as usize];
            row.keys.extend_from_slice(keys);
            row.moment = moment;
        }
        Ok(())
    }
}
