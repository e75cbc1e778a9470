//! What counts as one column of raw records, when columns are judged one by one.

use std::collections::BTreeMap;

use crate::data::record_list::RecordList;
use crate::data::records::{Cell, Records};

/// A ready-made feature that fewer of the rows have stays part of its namespace.
const COMMON_SHARE: f64 = 0.1;
const COMMON_ROWS: f64 = 10.0;

/// Each field, and then each common ready-made feature that is a quantity or has no namespace.
pub(super) struct Columns<'a> {
    pub names: Vec<String>,
    /// The field of each.
    pub fields: Vec<usize>,
    by_feature: BTreeMap<(usize, &'a [u8]), usize>,
}

impl<'a> Columns<'a> {
    pub fn of(records: &'a RecordList, rows: &[usize]) -> Self {
        let mut names = records.fields().to_vec();
        let mut counts = BTreeMap::<_, f64>::new();
        for &row in rows {
            records.visit(row, |field, cell| {
                if let Cell::Feature { name, value } = cell
                    && (value != 1.0 || names[field].is_empty())
                {
                    *counts.entry((field, name)).or_default() += 1.0;
                }
            });
        }
        counts.retain(|_, count| *count >= COMMON_ROWS.max(COMMON_SHARE * rows.len() as f64));
        let mut fields = Vec::from_iter(0..names.len());
        let mut by_feature = BTreeMap::new();
        for (field, name) in counts.into_keys() {
            let dot = if names[field].is_empty() { "" } else { "." };
            by_feature.insert((field, name), names.len());
            names.push(format!("{}{dot}{}", names[field], String::from_utf8_lossy(name)));
            fields.push(field);
        }
        Self { names, fields, by_feature }
    }

    /// The column that a cell of `field` is in.
    pub fn position(&self, field: usize, cell: Cell) -> usize {
        match cell {
            Cell::Feature { name, .. } => *self.by_feature.get(&(field, name)).unwrap_or(&field),
            _ => field,
        }
    }

    /// Visits the cells of a record with their columns. A feature that is a column is its number.
    pub fn visit<'r>(
        &self,
        records: &'r RecordList,
        row: usize,
        mut visit: impl FnMut(usize, Cell<'r>),
    ) {
        records.visit(row, |field, cell| match (self.position(field, cell), cell) {
            (column, Cell::Feature { value, .. }) if column != field => {
                visit(column, Cell::Number(value));
            }
            (column, _) => visit(column, cell),
        });
    }
}
