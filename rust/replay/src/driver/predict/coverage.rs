//! Which of a model's columns a log never gives a usable value.

use std::collections::BTreeMap;

use onepass_core::data::records::Cell;
use onepass_core::encode::amounts::number_or_amount;
use onepass_core::encode::{Kind, cells};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::source::Block;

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

/// The columns without a usable value so far. Most leave at the first row, and then cost nothing.
pub struct Coverage(Mutex<BTreeMap<String, (Kind, Held)>>);

impl Coverage {
    pub fn new(columns: impl Iterator<Item = (String, Kind)>) -> Self {
        Self(Mutex::new(columns.map(|(name, kind)| (name, (kind, Held::Nothing))).collect()))
    }

    /// Looks at a block, in any order.
    pub fn add(&self, block: &Block) {
        let open: Vec<(usize, Kind)> = {
            let unusable = self.0.lock();
            let fields = block.fields().iter().enumerate();
            fields.filter_map(|(field, name)| Some((field, unusable.get(name)?.0))).collect()
        };
        for (field, kind) in open {
            let name = &block.fields()[field];
            match best_in(block, field, kind) {
                Held::Nothing => {}
                Held::Usable => drop(self.0.lock().remove(name)),
                held => self.0.lock().get_mut(name).into_iter().for_each(|entry| entry.1 = held),
            }
        }
    }

    pub fn into_unusable(self) -> BTreeMap<String, Held> {
        self.0.into_inner().into_iter().map(|(name, (_, held))| (name, held)).collect()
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
