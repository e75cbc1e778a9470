//! History features: what a record's key has done so far, as further numeric columns.
//!
//! The parallel stage only reads each record's keys, values and time, as [`Events`]. In stream
//! order, [`Encoder::observe`] gives each record its features and then remembers it. The records
//! and their features then go through the emitter together, as one [`Extended`] block.

mod events;
mod extended;
mod feature;
mod group;
mod labels;
mod outlook;
mod state;
mod table;

use super::encoded::Encoded;
use super::schema::Schema;
use super::{Encoder, SAMPLE_ROWS, cells};
use crate::data::records::{Cell, Records};
use crate::{Error, Result};
pub(super) use events::Events;
pub(super) use extended::Extended;
pub use feature::{HistoryFeature, Span, Statistic};
pub use group::GroupKey;
pub use labels::{Arrival, Outcome, WaitingRow};
pub(super) use state::History;

impl Schema {
    #[inline]
    pub(super) fn has_history(&self) -> bool {
        !self.settings().history.is_empty()
    }

    fn label_features(&self) -> impl Iterator<Item = &HistoryFeature> {
        let label = self.declared.label.as_deref();
        self.settings().history.iter().filter(move |feature| feature.is_of_label(label))
    }

    /// Refuses a `sample` that shows a key or a value to be of a kind that history cannot take.
    pub(super) fn check_history(&self, sample: &impl Records) -> Result<()> {
        let values = |name: &str| {
            let field = sample.find_field(name);
            let records = 0..sample.len().min(SAMPLE_ROWS);
            let all = records.filter_map(move |record| Some(sample.cell(record, field?)));
            all.filter(|&cell| !cells::is_missing(cell) && !cells::is_placeholder(cell))
        };
        let refuse = |name: &str, cause: &str| {
            Err(Error::Input(format!("history: column {name:?} holds {cause}")))
        };
        for feature in &self.settings().history {
            let is_namespace =
                |name: &&String| matches!(values(name).next(), Some(Cell::Feature { .. }));
            if let Some(name) = feature.by.iter().find(is_namespace) {
                return refuse(name, "ready-made features, and a key is one value of a column");
            }
            let label = self.declared.label.as_deref();
            if let Some(name) = feature.column().filter(|_| !feature.is_of_label(label))
                && values(name).next().is_some()
                && values(name).all(|cell| events::number(cell).is_nan())
            {
                return refuse(name, "no numbers, so it has no Lag or Mean");
            }
        }
        Ok(())
    }
}

impl Encoder {
    /// The name of a history feature that is of the label, if there is one.
    pub fn label_feature(&self) -> Option<&str> {
        self.schema.label_features().next().map(|feature| feature.name.as_str())
    }

    /// Whether it has history features.
    #[inline]
    pub fn has_history(&self) -> bool {
        self.history.is_some()
    }

    /// About the size of their tables.
    pub fn history_bytes(&self) -> usize {
        self.history.as_ref().map_or(0, History::bytes)
    }

    /// Refuses history that reads a `column` which is known only once the label is.
    pub fn check_unread(&self, column: &str) -> Result<()> {
        let is_label = self.label() == Some(column);
        let mut read = self.settings().history_inputs(!is_label);
        if read.all(|name| name != column) {
            return Ok(());
        }
        Err(Error::Parameter(format!(
            "history cannot read the column {column:?}, which is not known until the label is"
        )))
    }

    /// Gives each record of a block that [`Schema::encode`] began its history features, from the
    /// records and the labels before it, and then remembers it. [`Self::commit`] comes next.
    #[inline]
    pub fn observe<'a>(
        &mut self,
        block: &mut Encoded,
        outcome_of: &dyn Fn(usize) -> (Outcome<'a>, Arrival),
    ) -> Result<()> {
        let Some(history) = &mut self.history else { return Ok(()) };
        history.observe(&self.schema, block.events.get_or_insert_default(), outcome_of)
    }

    /// [`Self::observe`] for records whose labels are not known yet. If history is of the label,
    /// it returns what [`Self::observe_label`] will need of each.
    pub fn observe_unlabelled(&mut self, block: &mut Encoded) -> Result<Vec<WaitingRow>> {
        let (Some(history), Some(events)) = (&mut self.history, &mut block.events) else {
            return Ok(Vec::new());
        };
        let takes_labels = self.schema.label_features().next().is_some();
        let rows = if takes_labels { history.waiting_rows(events) } else { Vec::new() };
        history.observe(&self.schema, events, &|_| (Outcome::Unlabelled, Arrival::Prompt))?;
        Ok(rows)
    }

    /// Lets history see the label of such a record.
    pub fn observe_label(&mut self, row: &WaitingRow, outcome: Outcome) -> Result<()> {
        self.history.as_mut().map_or(Ok(()), |own| own.observe_label(&self.schema, row, outcome))
    }

    /// Refuses an `outcome` that [`Self::observe`] would.
    #[inline]
    pub fn check_outcome(&self, outcome: Outcome) -> Result<()> {
        self.history.as_ref().map_or(Ok(()), |history| history.check(&self.schema, outcome))
    }

    /// Lets history see the waiting labels that have arrived by `now`.
    pub fn release_labels(&mut self, now: f64) -> Result<()> {
        self.history.as_mut().map_or(Ok(()), |history| history.release(&self.schema, now))
    }

    /// Lets history see the rows of the last group.
    pub fn end_group(&mut self) -> Result<()> {
        self.history.as_mut().map_or(Ok(()), |history| history.end_group(&self.schema))
    }

    /// A copy to score with. Its history keeps the waiting labels, for the rows that follow them.
    pub fn frozen(&self) -> Self {
        Self { history: self.history.as_ref().map(History::without_group), ..self.clone() }
    }

    /// A copy whose history has the labels that arrived by `now`, and never sees the others.
    pub fn frozen_at(&mut self, now: Option<f64>) -> Result<Self> {
        now.map_or(Ok(()), |now| self.release_labels(now))?;
        Ok(Self { history: self.history.as_ref().map(History::without_waiting), ..self.clone() })
    }

    /// Lets `work` change the encoder, and leaves it as it was if that fails. Its history is too
    /// large to copy, so that is undone instead, unless the caller `drops_on_error` anyway.
    pub fn transact(
        &mut self,
        drops_on_error: bool,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let savepoint = self.history.as_mut().filter(|_| !drops_on_error).map(History::begin);
        let savepoint = savepoint.transpose()?;
        let history = self.history.take();
        let backup = self.clone();
        self.history = history;
        let outcome = work(self);
        if let Some((history, savepoint)) = self.history.as_mut().zip(savepoint) {
            history.end(savepoint, outcome.is_ok());
        }
        if outcome.is_err() {
            *self = Self { history: self.history.take(), ..backup };
        }
        outcome
    }

    /// The events of a block, with features as if each record were the next unless they have theirs.
    pub(super) fn take_events(&self, block: &mut Encoded) -> Box<Events> {
        let mut events = block.events.take().unwrap_or_default();
        if let Some(history) = self.history.as_ref().filter(|_| events.features.is_empty()) {
            history.look_up(&self.schema, &mut events);
        }
        events
    }

    /// Hands `work` the records with the features that they would have if each were the next.
    pub(super) fn with_history<T>(
        &self,
        records: &impl Records,
        work: impl FnOnce(&Extended) -> T,
    ) -> T {
        let mut block = Encoded::default();
        self.encode(records, &mut block);
        work(&Extended::new(records, &self.take_events(&mut block)))
    }

    #[inline(never)]
    pub(super) fn commit_with_history(
        &mut self,
        records: &impl Records,
        block: &mut Encoded,
        weights: Option<&[f64]>,
    ) {
        let events = self.take_events(block);
        self.commit_extended(&Extended::new(records, &events), block, weights);
        block.events = Some(events);
    }

    fn commit_extended(&mut self, records: &Extended, block: &mut Encoded, given: Option<&[f64]>) {
        let refused = &records.events.refused;
        let mut weights = Vec::new();
        if !refused.is_empty() {
            weights = given.map_or_else(|| vec![1.0; records.len()], <[f64]>::to_vec);
            refused.iter().for_each(|refusal| weights[refusal.record] = 0.0);
        }
        self.schema.write_rows(records, block);
        self.commit_rows(records, block, if refused.is_empty() { given } else { Some(&weights) });
        records.add_refusals(block);
    }

    /// Writes the rows that [`Schema::encode`] had to leave, for prediction.
    #[inline(never)]
    pub(super) fn write_with_history(&self, records: &impl Records, block: &mut Encoded) {
        let events = self.take_events(block);
        Extended::new(records, &events).write(&self.schema, block);
        block.events = Some(events);
    }
}

impl Encoded {
    /// Whether [`Encoder::observe`] met a record that happened before an earlier one with its key.
    pub fn steps_back(&self) -> bool {
        self.events.as_ref().is_some_and(|events| events.steps_back)
    }
}

impl Extended<'_> {
    /// Whether every record's history can be told.
    pub(super) fn is_whole(&self) -> bool {
        self.events.refused.is_empty()
    }

    fn write(&self, schema: &Schema, block: &mut Encoded) {
        schema.write_rows(self, block);
        self.add_refusals(block);
    }

    fn add_refusals(&self, block: &mut Encoded) {
        let refused = &mut block.notes.refused;
        refused.splice(..0, self.events.refused.iter().cloned());
        refused.sort_by_key(|refusal| refusal.record);
        refused.dedup_by_key(|refusal| refusal.record);
    }

    /// Fails at the first record whose history cannot be told.
    pub(super) fn check(&self) -> Result<()> {
        self.events.refused.first().map_or(Ok(()), |first| Err(Error::Input(first.cause.clone())))
    }
}
