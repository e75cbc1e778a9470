//! The actions of a log whose events do not list their own: a given table, or those seen so far.

use std::sync::Arc;

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells;
use onepass_core::model::bandit::MAX_ACTIONS;
use onepass_core::{Error, Result};
use rustc_hash::FxHashMap;

use crate::driver::columns::require_column;
use crate::driver::monitor::Monitor;
use crate::source::{Block, Source, Step};
use crate::with_records;

/// A column with more values than this is more likely ids or quantities than actions.
const MAX_SEEN: usize = 10_000;

#[derive(Default)]
pub(super) struct ActionSet {
    /// A record for each action, in the order in which they came.
    records: RecordList,
    positions: FxHashMap<Vec<u8>, usize>,
    /// The field of those that names them.
    pub field: String,
    is_growing: bool,
    snapshot: Arc<RecordList>,
}

impl ActionSet {
    /// No actions yet. Each that is seen becomes a record with this one `field`.
    pub fn growing(field: String) -> Self {
        Self { field, is_growing: true, ..Self::default() }
    }

    /// The rows of a table, which are named in its column `key`.
    pub fn of_table(mut table: Source, key: &str, monitor: &Monitor) -> Result<Self> {
        let (mut set, mut block) = (Self::default(), Block::default());
        loop {
            (monitor.interrupt)()?;
            match table.read(&mut block)? {
                Step::Chunk => block.parse().and_then(|()| set.add_rows(&block, key))?,
                Step::Idle => {}
                Step::End if set.len() > 0 => return Ok(set),
                Step::End => return Err(Error::Input("the table of actions is empty".into())),
            }
        }
    }

    fn add_rows(&mut self, block: &Block, key: &str) -> Result<()> {
        if let Some(row) = block.bad_rows().first() {
            return Err(Error::Input(row.to_string()));
        }
        for record in 0..block.len() {
            let Some(field) = block.field(key) else {
                return require_column("the table of actions", key, block.fields());
            };
            let (name, position) = (cells::spell(block.cell(record, field)), self.positions.len());
            let cause = match self.positions.insert(name.to_vec(), position) {
                _ if name.is_empty() => format!("the action has no {key:?}"),
                Some(_) => format!("an earlier action has the same {key:?}"),
                None if position == MAX_ACTIONS => {
                    format!("there are more than {MAX_ACTIONS} actions, the limit")
                }
                None => continue,
            };
            return Err(Error::Input(format!("{}: {cause}", block.place(record))));
        }
        let all = 0..block.len();
        with_records!(block, records => self.records.extend_from(records, all, usize::MAX));
        Ok(())
    }

    /// The same table, with its column `key` called `field`.
    pub fn renamed(self, key: &str, field: &str) -> Self {
        let mut records = RecordList::default();
        records.origin = self.records.origin.clone();
        for record in 0..self.len() {
            self.records.visit(record, |at, cell| {
                let name = &self.records.fields()[at];
                let at = records.field(if name == key { field } else { name }.as_bytes());
                records.push(at, cell);
            });
            records.end_record();
        }
        Self { records, field: field.into(), ..self }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// The position of the action that `cell` names, which joins if it is new. Nothing if a table
    /// lacks it.
    pub fn find(&mut self, cell: Cell, column: &str) -> Result<Option<usize>> {
        let name = cells::spell(cell);
        let (known, position) = (self.positions.get(&*name).copied(), self.len());
        if known.is_some() || !self.is_growing {
            return Ok(known);
        }
        if position == MAX_SEEN {
            return Err(Error::Input(format!(
                "column {column:?} has more than {MAX_SEEN} values, the limit for actions that are \
                 not listed; name another column, or give a table with --actions"
            )));
        }
        let field = self.records.field(self.field.as_bytes());
        self.records.push(field, cell);
        self.records.end_record();
        self.positions.insert(name.into_owned(), position);
        Ok(Some(position))
    }

    /// The records so far, for a block to keep while the set grows.
    pub fn snapshot(&mut self) -> Arc<RecordList> {
        if self.snapshot.len() != self.len() {
            let mut copy = RecordList::default();
            copy.extend_from(&self.records, 0..self.len(), usize::MAX);
            self.snapshot = Arc::new(copy);
        }
        self.snapshot.clone()
    }
}
