//! Records whose fields vary, as spans of the text that they were read from.

use std::ops::Range;

use onepass_core::records::{Cell, Records};
use rustc_hash::FxHashMap;

use super::block::Ledger;
use super::positions::Positions;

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
    /// Room for a parser.
    pub(super) marks: Positions,
}

/// The cells of [`Spans`], apart from the text so that a parser can hold both.
#[derive(Default)]
pub(super) struct List {
    fields: Vec<String>,
    /// How many of the fields the format defines. Their cells come first in a record.
    fixed: usize,
    numbers: FxHashMap<Vec<u8>, u32>,
    /// Each field's name as written, and the field that came after it last time.
    chain: Vec<(Vec<u8>, u32)>,
    latest: usize,
    spans: Vec<Span>,
    ends: Vec<u32>,
    /// Text to go after the chunk, and the chunk's length.
    kept: Vec<u8>,
    chunk_len: usize,
}

impl Spans {
    /// The first cell of one field of a record.
    #[inline]
    pub fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let (spans, fixed) = (self.spans_of(record), self.list.fixed);
        let within = if field < fixed { fixed.min(spans.len()) } else { spans.len() };
        let span = spans[..within].iter().find(|span| span.field as usize == field);
        span.map_or(Cell::Missing, |span| self.cell_at(span))
    }

    /// The records that have several cells of one field.
    pub(super) fn lists(&self, field: usize) -> Vec<usize> {
        if field < self.list.fixed {
            return Vec::new();
        }
        let of_field = |span: &&Span| span.field as usize == field;
        let is_list = |&record: &usize| self.spans_of(record).iter().filter(of_field).count() > 1;
        (0..self.len()).filter(is_list).collect()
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

    pub(super) fn clear(&mut self) {
        let list = &mut self.list;
        list.fields.clear();
        list.numbers.clear();
        list.chain.clear();
        list.spans.clear();
        list.ends.clear();
        (list.fixed, list.latest) = (0, 0);
        self.text.clear();
    }

    /// Has `parse` read the first `len` bytes of `chunk`, which is swapped for an old buffer.
    pub(super) fn parse(&mut self, chunk: &mut Vec<u8>, len: usize, parse: impl FnOnce(&mut Self)) {
        let old = std::mem::take(&mut self.text);
        self.clear();
        self.text = std::mem::replace(chunk, old);
        self.text.truncate(len);
        self.list.chunk_len = len;
        parse(self);
        self.text.append(&mut self.list.kept);
    }

    /// The fields that the format defines, whether or not a record has them.
    pub(super) fn fixed_fields(&self) -> &[String] {
        &self.list.fields[..self.list.fixed]
    }

    /// The number of cells or of bytes, whichever is greater.
    pub(super) fn size(&self) -> usize {
        self.text.len().max(self.list.spans.len())
    }

    /// Appends copies of `records` until it has `rows` of them or has reached `size`.
    pub(super) fn extend(&mut self, records: &impl Records, rows: usize, size: usize) {
        let mut fields = vec![None; records.fields().len()];
        for record in 0..records.len() {
            if self.len() >= rows || self.size() >= size {
                break;
            }
            records.visit(record, |field, cell| {
                let start = self.text.len();
                if let Cell::Text(text) | Cell::Feature { name: text, .. } = cell {
                    self.text.extend_from_slice(text);
                }
                let name = records.fields()[field].as_bytes();
                let field = *fields[field].get_or_insert_with(|| self.list.field(name));
                self.list.push(field, cell, start..self.text.len());
            });
            self.list.end_record();
        }
    }
}

impl List {
    /// The index of the field of this name, which is added if it is new.
    #[inline(always)]
    pub fn field(&mut self, name: &[u8]) -> u32 {
        // Records mostly repeat the order of their fields.
        let guess = self.chain.get(self.latest).map_or(0, |&(_, next)| next);
        let field = match self.chain.get(guess as usize) {
            Some((known, _)) if is_same(known, name) => guess,
            _ => self.look_up(name),
        };
        self.latest = field as usize;
        field
    }

    fn look_up(&mut self, name: &[u8]) -> u32 {
        let field = self.numbers.get(name).copied().unwrap_or_else(|| {
            self.fields.push(String::from_utf8_lossy(name).into_owned());
            self.numbers.insert(name.to_vec(), self.chain.len() as u32);
            self.chain.push((name.to_vec(), 0));
            self.chain.len() as u32 - 1
        });
        self.chain[self.latest].1 = field;
        field
    }

    /// Starts with the fields that the format defines.
    pub fn fix_fields(&mut self, names: &[&[u8]]) {
        for name in names {
            self.field(name);
        }
        self.fixed = names.len();
    }

    /// Finds room for text that is not in the chunk.
    pub fn keep(&mut self, text: &[u8]) -> Range<usize> {
        let start = self.chunk_len + self.kept.len();
        self.kept.extend_from_slice(text);
        start..start + text.len()
    }

    /// Takes back the cells of the open record.
    pub fn drop_record(&mut self) {
        self.spans.truncate(self.ends.last().map_or(0, |&end| end as usize));
    }

    /// Keeps the open record, or drops it as a bad row.
    #[inline(always)]
    pub fn close_record(&mut self, outcome: Result<(), String>, line: u32, ledger: &mut Ledger) {
        match outcome {
            Ok(()) => {
                self.end_record();
                ledger.lines.push(line);
            }
            Err(cause) => {
                self.drop_record();
                ledger.reject(line, cause);
            }
        }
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
    fn end_record(&mut self) {
        self.ends.push(self.spans.len() as u32);
    }
}

/// Names are short, so a loop beats a call to `memcmp`.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && if a.len() <= 4 { a.iter().zip(b).all(|(a, b)| a == b) } else { a == b }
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
