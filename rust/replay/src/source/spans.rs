//! Records whose fields vary, as spans of the text that they were read from.

use std::ops::Range;

use onepass_core::records::{Cell, Records};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Integer,
    Number,
    Bool,
    Time,
    Feature,
}

#[derive(Clone, Copy)]
struct Span {
    field: u32,
    start: u32,
    end: u32,
    kind: Kind,
    bits: u64,
}

/// A block of records with any fields.
#[derive(Default)]
pub struct Spans {
    /// The chunk, followed by any text that does not stand in it as it is.
    pub(super) text: Vec<u8>,
    pub(super) list: List,
}

/// The cells of [`Spans`], apart from the text so that a parser can hold both.
#[derive(Default)]
pub(super) struct List {
    fields: Vec<String>,
    numbers: FxHashMap<Vec<u8>, u32>,
    spans: Vec<Span>,
    ends: Vec<u32>,
}

impl Spans {
    /// The first cell of one field of a record.
    #[inline]
    pub fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let span = self.spans_of(record).iter().find(|span| span.field as usize == field);
        span.map_or(Cell::Missing, |span| self.cell_at(span))
    }

    #[inline(always)]
    fn spans_of(&self, record: usize) -> &[Span] {
        let List { spans, ends, .. } = &self.list;
        let first = record.checked_sub(1).map_or(0, |previous| ends[previous]);
        &spans[first as usize..ends[record] as usize]
    }

    #[inline(always)]
    fn cell_at(&self, span: &Span) -> Cell<'_> {
        let text = &self.text[span.start as usize..span.end as usize];
        match span.kind {
            Kind::Text => Cell::Text(text),
            Kind::Integer => Cell::Integer(span.bits as i64),
            Kind::Number => Cell::Number(f64::from_bits(span.bits)),
            Kind::Bool => Cell::Bool(span.bits != 0),
            Kind::Time => Cell::Time(span.bits as i64),
            Kind::Feature => Cell::Feature { name: text, value: f64::from_bits(span.bits) },
        }
    }

    /// Takes over the first `len` bytes of `chunk`, and leaves an old buffer in its place.
    pub(super) fn begin(&mut self, chunk: &mut Vec<u8>, len: usize) -> &mut Self {
        std::mem::swap(&mut self.text, chunk);
        self.text.truncate(len);
        self.list.fields.clear();
        self.list.numbers.clear();
        self.list.spans.clear();
        self.list.ends.clear();
        self
    }

    /// The number of cells or of bytes, whichever is greater.
    pub(super) fn size(&self) -> usize {
        self.text.len().max(self.list.spans.len())
    }

    /// Appends copies of `records` until it has `rows` of them or has reached `size`.
    pub(super) fn extend(&mut self, records: &impl Records, rows: usize, size: usize) {
        // The columns of a table count even where they have no value.
        let names = records.fields().iter();
        let fields: Vec<_> = names.map(|name| self.list.field(name.as_bytes())).collect();
        for record in 0..records.len() {
            if self.len() >= rows || self.size() >= size {
                break;
            }
            records.visit(record, |field, cell| {
                let start = self.text.len();
                if let Cell::Text(text) | Cell::Feature { name: text, .. } = cell {
                    self.text.extend_from_slice(text);
                }
                self.list.push(fields[field], cell, start..self.text.len());
            });
            self.list.end_record();
        }
    }
}

impl List {
    /// The index of the field of this name, which is added if it is new.
    pub fn field(&mut self, name: &[u8]) -> u32 {
        if let Some(&field) = self.numbers.get(name) {
            return field;
        }
        let field = self.fields.len() as u32;
        self.fields.push(String::from_utf8_lossy(name).into_owned());
        self.numbers.insert(name.to_vec(), field);
        field
    }

    /// Adds a cell to the open record. Any bytes of it lie at `text`.
    #[inline(always)]
    pub fn push(&mut self, field: u32, cell: Cell, text: Range<usize>) {
        let (kind, bits) = match cell {
            Cell::Missing => return,
            Cell::Text(_) => (Kind::Text, 0),
            Cell::Integer(value) => (Kind::Integer, value as u64),
            Cell::Number(value) => (Kind::Number, value.to_bits()),
            Cell::Bool(value) => (Kind::Bool, value.into()),
            Cell::Time(value) => (Kind::Time, value as u64),
            Cell::Feature { value, .. } => (Kind::Feature, value.to_bits()),
        };
        self.spans.push(Span { field, start: text.start as u32, end: text.end as u32, kind, bits });
    }

    #[inline]
    pub fn end_record(&mut self) {
        self.ends.push(self.spans.len() as u32);
    }
}

impl Records for Spans {
    fn fields(&self) -> &[String] {
        &self.list.fields
    }

    fn len(&self) -> usize {
        self.list.ends.len()
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        for span in self.spans_of(record) {
            visit(span.field as usize, self.cell_at(span));
        }
    }
}
