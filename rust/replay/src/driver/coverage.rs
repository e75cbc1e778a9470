//! Whether a log has the columns of a model that learns nothing, and usable values in them.

use std::collections::BTreeMap;

use onepass_core::data::label::Label;
use onepass_core::data::records::Cell;
use onepass_core::encode::amounts::number_or_amount;
use onepass_core::encode::{Encoder, Kind, cells};
use onepass_core::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::columns::require_columns;
use super::labels::classes::list;
use crate::source::Block;

/// The note for a log that `encoder` only scores, if it has history.
pub fn stale_history_note(encoder: &Encoder) -> Option<String> {
    let note = "scoring does not move history on, so each row had only that of the rows which the \
                model had learned; a replay that resumes the model gives it the rows before it too";
    encoder.has_history().then(|| note.into())
}

/// What a column has held so far, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    /// No value at all.
    Nothing,
    /// Only values that do not fit its kind.
    Unreadable,
    Usable,
}

/// The columns that a model has learned from.
pub struct Coverage {
    /// In order.
    names: Vec<String>,
    /// Those without a usable value so far. Most leave at the first row, and then cost nothing.
    unusable: Mutex<BTreeMap<String, (Kind, Held)>>,
}

impl Coverage {
    pub fn new(encoder: &Encoder) -> Self {
        let inputs = encoder.inputs().into_iter();
        let unusable =
            BTreeMap::from_iter(inputs.map(|(name, kind)| (name, (kind, Held::Nothing))));
        Self { names: unusable.keys().cloned().collect(), unusable: Mutex::new(unusable) }
    }

    pub fn includes(&self, name: &String) -> bool {
        self.names.binary_search(name).is_ok()
    }

    /// Refuses `fields` that include none of the columns.
    pub fn require_some(&self, fields: &[String]) -> Result<()> {
        if self.names.is_empty() || fields.iter().any(|field| self.includes(field)) {
            return Ok(());
        }
        Err(Error::Input(format!(
            "the log has none of the model's columns, such as {:?}; its first is {:?}",
            self.names[0],
            fields.first().map_or("", String::as_str)
        )))
    }

    /// Looks at a block, in any order. A table must have every column.
    pub fn add(&self, block: &Block) -> Result<()> {
        require_columns(block, self.names.iter())?;
        let open: Vec<(usize, Kind)> = {
            let unusable = self.unusable.lock();
            let fields = block.fields().iter().enumerate();
            fields.filter_map(|(field, name)| Some((field, unusable.get(name)?.0))).collect()
        };
        for (field, kind) in open {
            let name = &block.fields()[field];
            match best_in(block, field, kind) {
                Held::Nothing => {}
                Held::Usable => drop(self.unusable.lock().remove(name)),
                held => {
                    self.unusable.lock().get_mut(name).into_iter().for_each(|entry| entry.1 = held)
                }
            }
        }
        Ok(())
    }

    /// Names the columns that never had a usable value, if there are any.
    pub fn into_note(self) -> Option<String> {
        let names = Vec::from_iter(self.into_unusable().into_keys().map(Label::Text));
        let cause = "learned columns that are absent, empty or unreadable in every row";
        (!names.is_empty()).then(|| format!("{cause}: {}", list(&names)))
    }

    pub fn into_unusable(self) -> BTreeMap<String, Held> {
        self.unusable.into_inner().into_iter().map(|(name, (_, held))| (name, held)).collect()
    }
}

fn best_in(block: &Block, field: usize, kind: Kind) -> Held {
    let cells = (0..block.len()).map(|record| block.cell(record, field));
    let mut best = Held::Nothing;
    for cell in cells.filter(|&cell| !cells::is_missing(cell)) {
        if fits(cell, kind) {
            return Held::Usable;
        }
        best = Held::Unreadable;
    }
    best
}

fn fits(cell: Cell, kind: Kind) -> bool {
    match kind {
        Kind::Number => number_or_amount(cell).is_some(),
        Kind::Vector => matches!(cell, Cell::Text([b'[', ..])) || cells::number(cell).is_some(),
        Kind::Time => cells::seconds(cell, Some(true)).is_some(),
        _ => true,
    }
}
