//! Refusing to score records that lack what the model learned from. They would all get one score.

use rustc_hash::FxHashSet;

use super::encoded::Encoded;
use super::field::Action;
use super::{Encoder, Kind, unknown_column};
use crate::data::records::Records;
use crate::{Error, Result};

/// Keys are open-ended, as in a bag of words, once so many records have brought new ones.
const OPEN_ENDED_GROWTHS: u64 = 16;

impl Encoder {
    /// The columns that have been learned from.
    pub fn learned_columns(&self) -> impl Iterator<Item = &str> {
        let columns = self.schema.columns().iter();
        let learned =
            columns.filter(|column| column.is_learned() && column.kind != Some(Kind::Features));
        learned.map(|column| column.name.as_str())
    }

    /// The columns of the table that learning began with, in order and without the label.
    pub fn header(&self) -> impl Iterator<Item = &str> {
        let names = self.schema.declared.header.iter().map(String::as_str);
        names.filter(|&name| Some(name) != self.label())
    }

    /// Refuses a table whose `header` lacks a learned column, or the one in which that is nested.
    pub fn check_table(&self, header: &[String]) -> Result<()> {
        let names: FxHashSet<&str> = header.iter().map(String::as_str).collect();
        let is_there = |name: &str| {
            let parents = name.match_indices('.').map(|(dot, _)| &name[..dot]);
            parents.chain([name]).any(|name| names.contains(name))
        };
        let mut needed = self.learned_columns().chain(self.settings().history_inputs(false));
        let Some(name) = needed.find(|name| !is_there(name)) else { return Ok(()) };
        let cause = unknown_column(name, header);
        Err(Error::Input(format!("the table lacks a column that the model learned from: {cause}")))
    }

    /// Refuses a row of `width` bare values, if the model learned from such rows of another width.
    pub fn check_width(&self, width: usize) -> Result<()> {
        let columns = self.schema.columns();
        let count = columns.len();
        let is_position = |name: &str| name.parse().is_ok_and(|position: usize| position < count);
        if count == 0 || count == width || !columns.iter().all(|column| is_position(&column.name)) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "X has {width} features, but the model learned from rows of {count}"
        )))
    }

    /// Refuses each record of an encoded block that has keys, of which none has been learned from.
    /// The label does not count as a key.
    /// `rows_learned` helps to tell a model whose records are expected to bring new keys.
    #[inline]
    pub fn refuse_unknown(&self, records: &impl Records, block: &mut Encoded, rows_learned: u64) {
        if !block.notes.blank.is_empty() && records.header().is_none() {
            self.refuse_blank(records, block, rows_learned);
        }
    }

    #[cold]
    fn refuse_blank(&self, records: &impl Records, block: &mut Encoded, rows_learned: u64) {
        let declared = &self.schema.declared;
        let keeps_growing = declared.growths > OPEN_ENDED_GROWTHS.min(rows_learned / 2);
        let learned: Vec<String> = self.learned_columns().map(str::to_owned).collect();
        if learned.is_empty() || declared.header.is_empty() && keeps_growing {
            return;
        }
        for &record in &block.notes.blank {
            let (mut first_key, mut is_known) = (None, false);
            records.visit(record, |position, _| {
                let name = &records.fields()[position];
                let is_parent = || learned.iter().any(|own| own.starts_with(&format!("{name}.")));
                let is_key = || self.settings().history_inputs(false).any(|input| input == name);
                let action = block.fields.list[position].action;
                is_known |= !matches!(action, Action::Inactive | Action::Skip);
                is_known = is_known || is_parent() || is_key();
                first_key = first_key.or((Some(&**name) != self.label()).then_some(name));
            });
            if let Some(name) = first_key.filter(|_| !is_known) {
                let cause = unknown_column(name, &learned);
                let cause =
                    format!("the model has learned from none of the record's keys: {cause}");
                return block.notes.refused.insert(0, super::Refusal { record, cause });
            }
        }
    }
}
