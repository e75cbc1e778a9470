//! Records of any shape, held as a list of cells.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::schema::new_version;
use crate::records::{Cell, Records};

/// A cell whose bytes are a span of the list's text.
#[derive(Clone, Copy)]
struct Held {
    field: u32,
    form: Form,
    start: usize,
    end: usize,
    /// The bits of the number, if there is one.
    number: u64,
}

#[derive(Clone, Copy)]
enum Form {
    Text,
    Integer,
    Number,
    Bool,
    Time,
    Feature,
}

/// Records that own their cells. Refilling a cleared list allocates nothing.
#[derive(Default)]
pub struct RecordList {
    fields: Vec<String>,
    positions: FxHashMap<String, usize>,
    version: u64,
    cells: Vec<Held>,
    ends: Vec<usize>,
    text: Vec<u8>,
}

impl RecordList {
    /// Forgets the records and the fields.
    pub fn clear(&mut self) {
        self.clear_records();
        self.fields.clear();
        self.positions.clear();
        self.version = 0;
    }

    /// Forgets the records. The fields keep their positions, unless most have gone out of use:
    /// then they are forgotten too, and the result is true.
    #[inline]
    pub fn recycle(&mut self) -> bool {
        let stale = self.fields.len() > 2 * self.cells.len() / self.ends.len().max(1) + 256;
        if stale {
            self.clear()
        } else {
            self.clear_records()
        }
        stale
    }

    #[inline]
    fn clear_records(&mut self) {
        self.cells.clear();
        self.ends.clear();
        self.text.clear();
    }

    /// The position of the field `name`, which is added if it is new.
    pub fn field(&mut self, name: &str) -> usize {
        if let Some(&position) = self.positions.get(name) {
            return position;
        }
        self.positions.insert(name.to_owned(), self.fields.len());
        self.fields.push(name.to_owned());
        self.version = new_version();
        self.fields.len() - 1
    }

    /// Adds a cell to the open record.
    #[inline(always)]
    pub fn push(&mut self, field: usize, cell: Cell) {
        let start = self.text.len();
        let (form, number) = match cell {
            Cell::Missing => return,
            Cell::Integer(value) => (Form::Integer, value as u64),
            Cell::Number(value) => (Form::Number, value.to_bits()),
            Cell::Bool(value) => (Form::Bool, value.into()),
            Cell::Time(seconds) => (Form::Time, seconds as u64),
            Cell::Text(text) => {
                self.text.extend_from_slice(text);
                (Form::Text, 0)
            }
            Cell::Feature { name, value } => {
                self.text.extend_from_slice(name);
                (Form::Feature, value.to_bits())
            }
        };
        self.cells.push(Held { field: field as u32, form, start, end: self.text.len(), number });
    }

    /// Closes the open record and opens the next.
    #[inline]
    pub fn end_record(&mut self) {
        self.ends.push(self.cells.len());
    }

    /// Takes back the cells of the open record.
    pub fn drop_open_record(&mut self) {
        self.cells.truncate(self.ends.last().copied().unwrap_or(0));
        self.text.truncate(self.cells.last().map_or(0, |cell| cell.end));
    }

    /// The number of cells in all the records.
    #[inline]
    pub fn cells(&self) -> usize {
        self.cells.len()
    }

    /// Copies some records of another block, matching fields by name.
    pub fn extend_from(&mut self, records: &impl Records, chosen: impl IntoIterator<Item = usize>) {
        let fields: Vec<usize> = records.fields().iter().map(|name| self.field(name)).collect();
        for record in chosen {
            records.visit(record, |field, cell| self.push(fields[field], cell));
            self.end_record();
        }
    }

    #[inline(always)]
    fn span(&self, record: usize) -> Range<usize> {
        record.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[record]
    }
}

impl Records for RecordList {
    #[inline]
    fn fields(&self) -> &[String] {
        &self.fields
    }

    #[inline]
    fn fields_version(&self) -> u64 {
        self.version
    }

    #[inline]
    fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        for held in &self.cells[self.span(record)] {
            let text = || &self.text[held.start..held.end];
            let cell = match held.form {
                Form::Text => Cell::Text(text()),
                Form::Integer => Cell::Integer(held.number as i64),
                Form::Number => Cell::Number(f64::from_bits(held.number)),
                Form::Bool => Cell::Bool(held.number != 0),
                Form::Time => Cell::Time(held.number as i64),
                Form::Feature => Cell::Feature { name: text(), value: f64::from_bits(held.number) },
            };
            visit(held.field as usize, cell);
        }
    }
}
