//! The sequential stage of history: each record reads the tables, and then goes into them.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::events::{Events, NO_KEY};
use super::feature::{HistoryFeature, Moment, Statistic};
use super::group::OpenGroup;
use super::labels::{Arrival, ClassNumbers, Outcome, WaitingLabels, WaitingRow};
use super::outlook::Outlook;
use super::table::KeyTable;
use crate::base::memory;
use crate::data::label::Label;
use crate::data::late_labels::Steps;
use crate::encode::schema::Schema;
use crate::{Error, Result};

/// What the keys have done so far. A copy shares the tables until one of the two changes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::encode) struct History {
    /// By feature.
    tables: Arc<Vec<KeyTable>>,
    /// The records so far, which is the clock if they have no time.
    rows: u64,
    classes: Arc<ClassNumbers>,
    waiting: Arc<WaitingLabels>,
    group: Option<OpenGroup>,
    /// Worked out on first use, and dropped by every change.
    #[serde(skip)]
    outlook: OnceLock<Arc<Outlook>>,
}

/// What a call puts back if it is refused, besides what the tables note themselves.
pub(in crate::encode) struct Savepoint {
    rows: u64,
    classes: Arc<ClassNumbers>,
    waiting: Arc<WaitingLabels>,
}

/// The tables, open for changes.
struct Writer<'a> {
    schema: &'a Schema,
    tables: &'a mut [KeyTable],
}

impl Writer<'_> {
    /// Gives each feature that is of the label, or each that is not, a row with its `value`.
    #[inline]
    fn remember(
        &mut self,
        of_label: bool,
        keys: &[u64],
        at: Moment,
        value: impl Fn(usize) -> f64,
    ) -> Result<()> {
        let settings = self.schema.settings();
        let label = self.schema.declared.label.as_deref();
        for (index, (feature, &key)) in settings.history.iter().zip(keys).enumerate() {
            let value = value(index);
            if feature.is_of_label(label) == of_label && key != NO_KEY && !value.is_nan() {
                let statistic = &feature.statistic;
                self.tables[index].update(
                    key,
                    settings.max_keys,
                    || statistic.blank(at),
                    |memory| statistic.remember(memory, value, at, settings.max_keys),
                )?;
            }
        }
        Ok(())
    }

    /// Remembers the `waiting` labels that have arrived by `now`.
    fn release(&mut self, waiting: &mut WaitingLabels, now: f64, steps: &mut Steps) -> Result<()> {
        waiting
            .release(now, steps, |row, label| self.remember(true, &row.keys, row.moment, |_| label))
    }

    /// Remembers and removes the rows of a group, and returns their number.
    fn remember_group(
        &mut self,
        OpenGroup { keys, values, moments, .. }: &mut OpenGroup,
    ) -> Result<u64> {
        let count = self.tables.len();
        for (row, &at) in moments.iter().enumerate() {
            self.remember(false, &keys[row * count..][..count], at, |index| {
                values[row * count + index]
            })?;
        }
        keys.clear();
        values.clear();
        Ok(moments.drain(..).len() as u64)
    }
}

impl History {
    pub fn new(features: usize) -> Self {
        Self { tables: Arc::new(vec![KeyTable::default(); features]), ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.tables.iter().map(KeyTable::bytes).sum()
    }

    pub fn without_group(&self) -> Self {
        Self { group: None, ..self.clone() }
    }

    pub fn without_waiting(&self) -> Self {
        Self { waiting: Arc::default(), outlook: OnceLock::new(), ..self.without_group() }
    }

    /// Gives each record its features as if it were the next.
    pub fn look_up(&self, schema: &Schema, events: &mut Events) {
        let new = || Arc::new(Outlook::new(schema, &self.tables, &self.waiting));
        let outlook = (!self.waiting.is_empty()).then(|| self.outlook.get_or_init(new));
        events.features.clear();
        for record in 0..events.keys.len() / self.tables.len() {
            let at = events.moment(record, self.rows);
            recall(schema, &self.tables, events, record, at);
            outlook.inspect(|outlook| outlook.advance(events, record, at));
        }
    }

    /// Gives each record its features, and then remembers it.
    pub fn observe<'a>(
        &mut self,
        schema: &Schema,
        events: &mut Events,
        outcome_of: &dyn Fn(usize) -> (Outcome<'a>, Arrival),
    ) -> Result<()> {
        self.outlook.take();
        let count = self.tables.len();
        let takes_labels = schema.label_features().next().is_some();
        let mut writer = Writer { schema, tables: unshared(&mut self.tables)? };
        let mut steps = Steps::default();
        events.features.clear();
        for record in 0..events.keys.len() / count {
            let (outcome, arrival) = match outcome_of(record) {
                _ if events.is_refused(record) => (Outcome::Omitted, Arrival::Prompt),
                (outcome, arrival) => (outcome.by_value(), arrival),
            };
            let group = arrival.group();
            let continues =
                group.zip(self.group.as_ref()).is_some_and(|(key, open)| key.continues(open.key));
            if let Some(key) = group.filter(|_| !continues) {
                let open = self.group.get_or_insert_default();
                self.rows += writer.remember_group(open)?;
                open.key = key;
            }
            let is_late = takes_labels && !matches!(arrival, Arrival::Prompt);
            let mut waiting = is_late.then(|| Arc::make_mut(&mut self.waiting));
            let schedule = waiting.as_mut().and_then(|waiting| waiting.schedule(arrival));
            if let (Some(waiting), Some((now, _))) = (&mut waiting, schedule.filter(|_| !continues))
            {
                writer.release(waiting, now, &mut steps)?;
            }

            let at = events.moment(record, self.rows);
            let stepped_back = events.steps_back;
            recall(schema, writer.tables, events, record, at);
            let label =
                if takes_labels { admit(&mut self.classes, schema, outcome)? } else { None };
            // The labels of earlier rows go in ahead of a prompt one, to keep the lags in order.
            if !is_late && label.is_some() && !self.waiting.is_empty() {
                let mut waiting = Arc::unwrap_or_clone(std::mem::take(&mut self.waiting));
                Outlook::new(schema, writer.tables, &waiting).advance(events, record, at);
                writer.release(&mut waiting, f64::INFINITY, &mut steps)?;
            }
            let keys = &events.keys[record * count..][..count];
            if matches!(outcome, Outcome::Omitted) {
                events.steps_back = stepped_back;
            } else if let Some(open) = self.group.as_mut().filter(|_| group.is_some()) {
                open.keys.extend(keys);
                open.values.extend(&events.values[record * count..][..count]);
                open.moments.push(at);
            } else {
                writer.remember(false, keys, at, |index| events.values[record * count + index])?;
                self.rows += 1;
            }
            match (schedule, label) {
                (Some((_, due)), _) => {
                    Arc::make_mut(&mut self.waiting).hold(due, label, (keys, at), &mut steps)?
                }
                (None, Some(label)) => writer.remember(true, keys, at, |_| label)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    /// The keys and the time of each record, if these are the next.
    pub fn waiting_rows(&self, events: &Events) -> Vec<WaitingRow> {
        let row = |(record, keys): (usize, &[u64])| WaitingRow {
            keys: keys.to_vec(),
            moment: events.moment(record, self.rows + record as u64),
        };
        events.keys.chunks(self.tables.len()).enumerate().map(row).collect()
    }

    /// Remembers the label of a `row` that was observed without one.
    pub fn observe_label(&mut self, schema: &Schema, row: &WaitingRow, of: Outcome) -> Result<()> {
        let Some(label) = admit(&mut self.classes, schema, of.by_value())? else { return Ok(()) };
        self.outlook.take();
        let mut writer = Writer { schema, tables: unshared(&mut self.tables)? };
        writer.remember(true, &row.keys, row.moment, |_| label)
    }

    /// Refuses an `outcome` that [`Self::observe`] would.
    pub fn check(&self, schema: &Schema, outcome: Outcome) -> Result<()> {
        self.classes.label(schema, outcome.by_value()).transpose().map(drop)
    }

    /// Remembers the waiting labels that have arrived by `now`.
    pub fn release(&mut self, schema: &Schema, now: f64) -> Result<()> {
        self.outlook.take();
        let mut writer = Writer { schema, tables: unshared(&mut self.tables)? };
        writer.release(Arc::make_mut(&mut self.waiting), now, &mut Steps::default())
    }

    /// Remembers the rows of the last group.
    pub fn end_group(&mut self, schema: &Schema) -> Result<()> {
        let Some(mut open) = self.group.take() else { return Ok(()) };
        let mut writer = Writer { schema, tables: unshared(&mut self.tables)? };
        writer.remember_group(&mut open).map(|rows| self.rows += rows)
    }

    /// Starts a call whose labels are prompt, and which [`Self::end`] can undo.
    pub fn begin(&mut self) -> Result<Savepoint> {
        unshared(&mut self.tables)?.iter_mut().for_each(KeyTable::begin);
        Ok(Savepoint {
            rows: self.rows,
            classes: self.classes.clone(),
            waiting: self.waiting.clone(),
        })
    }

    pub fn end(&mut self, start: Savepoint, succeeded: bool) {
        Arc::make_mut(&mut self.tables).iter_mut().for_each(|table| table.end(succeeded));
        if !succeeded {
            (self.rows, self.classes, self.waiting) = (start.rows, start.classes, start.waiting);
            self.outlook.take();
        }
    }
}

impl ClassNumbers {
    /// The label of an `outcome` that is [`Outcome::by_value`], as a number.
    fn label(&self, schema: &Schema, outcome: Outcome) -> Option<Result<f64>> {
        let word = match outcome {
            Outcome::Quantity(value) => return Some(Ok(value)),
            Outcome::Class(Label::Text(word)) => word,
            _ => return None,
        };
        let number = self.number(word);
        let is_mean = |own: &&HistoryFeature| matches!(own.statistic, Statistic::Mean { .. });
        Some(match schema.label_features().find(is_mean).filter(|_| number > 1) {
            None => Ok(number.into()),
            Some(mean) => Err(Error::Input(format!(
                "the label {word:?} is a third class, and classes have no mean; in place of \
                 {:?}, take a Lag of the label or the Mean of a numeric column",
                mean.name
            ))),
        })
    }
}

/// [`ClassNumbers::label`], after which a new word keeps its number.
#[inline]
fn admit(
    classes: &mut Arc<ClassNumbers>,
    schema: &Schema,
    outcome: Outcome,
) -> Result<Option<f64>> {
    let label = classes.label(schema, outcome).transpose()?;
    if let (Outcome::Class(Label::Text(word)), Some(number)) = (outcome, label) {
        Arc::make_mut(classes).insert(word, number as u32);
    }
    Ok(label)
}

/// Appends the features of one record.
#[inline]
fn recall(schema: &Schema, tables: &[KeyTable], events: &mut Events, record: usize, at: Moment) {
    let keys = &events.keys[record * tables.len()..];
    let each = schema.settings().history.iter().zip(tables).zip(keys);
    for ((HistoryFeature { statistic, .. }, table), &key) in each {
        let memory = table.get(key);
        events.features.push(if key == NO_KEY { f64::NAN } else { statistic.recall(memory, at) });
        events.steps_back |= memory.is_some_and(|memory| statistic.is_ahead(memory, at));
    }
}

/// The tables, after copying them if another encoder has them too.
fn unshared(tables: &mut Arc<Vec<KeyTable>>) -> Result<&mut [KeyTable]> {
    if Arc::strong_count(tables) > 1 {
        let bytes = tables.iter().map(KeyTable::bytes).sum();
        memory::require(bytes, || "a copy of the history".into())?;
    }
    Ok(&mut Arc::make_mut(tables)[..])
}
