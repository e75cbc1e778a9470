//! Records of any shape, held as a list of cells.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::data::records::{Cell, Cells, FeatureSpan, Origin, Records, Type, new_version};
use crate::data::timestamp::Timestamp;

/// A field and its cell, whose bytes are a span of the list's text.
#[derive(Clone, Copy)]
#[repr(u32)]
enum Held {
    /// Kept because it shows that the record has the key, or holds a position in a list.
    Missing(u32),
    Text(u32, usize, usize),
    Integer(u32, i64),
    Number(u32, f64),
    Bool(u32, bool),
    Time(u32, Timestamp),
    /// With the length and the start of its bytes.
    Typed(u32, Type, u32, usize),
    /// A run of the list's features, which is never empty.
    Features(u32, usize, usize),
}

/// How many cells and features lie before some point.
#[derive(Clone, Copy, Default)]
struct End {
    cells: usize,
    features: usize,
}

impl Held {
    #[inline(always)]
    fn values_of(&self, field: usize) -> usize {
        match *self {
            _ if self.field() != field => 0,
            Self::Missing(_) => 0,
            Self::Features(_, start, end) => end - start,
            _ => 1,
        }
    }

    #[inline(always)]
    fn field(&self) -> usize {
        use Held::*;
        let (Missing(field)
        | Text(field, ..)
        | Integer(field, _)
        | Number(field, _)
        | Bool(field, _)
        | Time(field, _)
        | Typed(field, ..)
        | Features(field, ..)) = *self;
        field as usize
    }
}

/// Records that own their cells. Refilling a cleared list allocates nothing.
#[derive(Default)]
pub struct RecordList {
    /// The file or frame of its records; for a sample, that of the first.
    pub origin: Option<Arc<dyn Origin>>,
    fields: Vec<String>,
    header: Option<Vec<String>>,
    /// How many of the fields a format defines. Their cells come first in a record.
    fixed: usize,
    positions: FxHashMap<Vec<u8>, usize>,
    /// Each field's name as written, and the field that came after it last time.
    chain: Vec<(Vec<u8>, usize)>,
    latest: usize,
    version: u64,
    cells: Vec<Held>,
    features: Vec<FeatureSpan>,
    /// By record.
    ends: Vec<End>,
    text: Vec<u8>,
    /// The length of the chunk that is being parsed, which will go in front of `text`.
    lent: usize,
}

impl RecordList {
    /// Forgets the records and the fields.
    pub fn clear(&mut self) {
        self.clear_records();
        self.fields.clear();
        self.header = None;
        self.positions.clear();
        self.chain.clear();
        (self.fixed, self.latest, self.version) = (0, 0, 0);
    }

    /// Forgets the records. The fields keep their positions, unless most have gone out of use:
    /// then they are forgotten too, and the result is true.
    #[inline]
    pub fn recycle(&mut self) -> bool {
        let stale = self.fields.len() > 2 * self.cells() / self.ends.len().max(1) + 256;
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
        self.features.clear();
        self.ends.clear();
        self.text.clear();
    }

    /// Starts afresh with the records that `parse` finds in the first `len` bytes of `chunk`.
    /// Their text is not copied: `chunk` is swapped for an old buffer.
    pub fn parse(&mut self, chunk: &mut Vec<u8>, len: usize, parse: impl FnOnce(&[u8], &mut Self)) {
        let mut text = std::mem::replace(chunk, std::mem::take(&mut self.text));
        self.clear();
        text.truncate(len);
        self.lent = len;
        parse(&text, self);
        text.append(&mut self.text);
        (self.text, self.lent) = (text, 0);
    }

    /// The position of the field `name`, which is added if it is new.
    #[inline(always)]
    pub fn field(&mut self, name: &[u8]) -> usize {
        // Records mostly repeat the order of their fields.
        let guess = self.chain.get(self.latest).map_or(0, |&(_, next)| next);
        self.latest = match self.chain.get(guess) {
            Some((known, _)) if is_same(known, name) => guess,
            _ => self.look_up(name),
        };
        self.latest
    }

    fn look_up(&mut self, name: &[u8]) -> usize {
        let field = self.positions.get(name).copied().unwrap_or_else(|| {
            self.positions.insert(name.to_vec(), self.fields.len());
            self.fields.push(String::from_utf8_lossy(name).into_owned());
            self.chain.push((name.to_vec(), 0));
            self.version = new_version();
            self.fields.len() - 1
        });
        self.chain[self.latest].1 = field;
        field
    }

    /// Starts with the fields that a format defines.
    pub fn fix_fields(&mut self, names: &[&[u8]]) {
        for name in names {
            self.field(name);
        }
        self.fixed = names.len();
    }

    /// The fields that the format defines, whether or not a record has them.
    pub fn fixed_fields(&self) -> &[String] {
        &self.fields[..self.fixed]
    }

    /// Copies `text` into the list, and says where it lies.
    #[inline(always)]
    pub fn keep(&mut self, text: &[u8]) -> Range<usize> {
        let start = self.lent + self.text.len();
        self.text.extend_from_slice(text);
        start..start + text.len()
    }

    /// Adds a copy of `cell` to the open record.
    #[inline(always)]
    pub fn push(&mut self, field: usize, cell: Cell) {
        let span = match cell {
            Cell::Text(text) | Cell::Typed(_, text) | Cell::Feature { name: text, .. } => {
                self.keep(text)
            }
            _ => 0..0,
        };
        self.push_span(field, cell, span);
    }

    /// Adds a cell whose bytes, if it has any, already lie at `span`.
    #[inline(always)]
    pub fn push_span(&mut self, field: usize, cell: Cell, span: Range<usize>) {
        let field = field as u32;
        self.cells.push(match cell {
            Cell::Missing => Held::Missing(field),
            Cell::Text(_) => Held::Text(field, span.start, span.end),
            Cell::Integer(value) => Held::Integer(field, value),
            Cell::Number(value) => Held::Number(field, value),
            Cell::Bool(value) => Held::Bool(field, value),
            Cell::Time(time) => Held::Time(field, time),
            Cell::Typed(kind, _) => Held::Typed(field, kind, span.len() as u32, span.start),
            Cell::Feature { value, .. } => {
                return self.push_features(field as usize, |list| list.add_feature(span, value));
            }
        });
    }

    /// Gives `field` the features that `fill` adds, by [`Self::add_feature`].
    #[inline(always)]
    pub fn push_features<T>(&mut self, field: usize, fill: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.features.len();
        let outcome = fill(self);
        let (end, open) = (self.features.len(), self.before(self.len()).cells);
        match self.cells[open..].last_mut() {
            _ if end == start => {}
            Some(Held::Features(own, _, last)) if *own as usize == field => *last = end,
            _ => self.cells.push(Held::Features(field as u32, start, end)),
        }
        outcome
    }

    /// Within [`Self::push_features`], adds one whose name lies at `span`.
    #[inline(always)]
    pub fn add_feature(&mut self, span: Range<usize>, value: f64) {
        let (start, len) = (span.start as u32, (span.end - span.start) as u32);
        self.features.push(FeatureSpan { start, len, value });
    }

    /// Closes the open record and opens the next.
    #[inline]
    pub fn end_record(&mut self) {
        self.ends.push(End { cells: self.cells.len(), features: self.features.len() });
    }

    /// Takes back the cells of the open record.
    pub fn drop_open_record(&mut self) {
        let End { cells, features } = self.before(self.len());
        self.cells.truncate(cells);
        self.features.truncate(features);
    }

    /// Takes back all but the first `records`, and the open one.
    pub fn truncate(&mut self, records: usize) {
        self.ends.truncate(records);
        self.drop_open_record();
    }

    /// The number of cells in all the records, and one more for each run of features.
    #[inline]
    pub fn cells(&self) -> usize {
        self.cells.len() + self.features.len()
    }

    /// The bytes of the text, or four for each cell if that is more.
    pub fn size(&self) -> usize {
        self.text.len().max(4 * self.cells())
    }

    /// Gives back the unused part of the text's buffer.
    pub fn shrink(&mut self) {
        self.text.shrink_to_fit();
    }

    /// Copies some records of another block, until the list has reached `size`. A field comes
    /// with its first cell.
    pub fn extend_from(
        &mut self,
        records: &impl Records,
        chosen: impl IntoIterator<Item = usize>,
        size: usize,
    ) {
        self.header = self.header.take().or_else(|| records.header().map(<[_]>::to_vec));
        self.origin = self.origin.take().or_else(|| records.origin().cloned());
        let mut fields = vec![None; records.fields().len()];
        for record in chosen {
            if self.size() >= size {
                break;
            }
            records.visit(record, |field, cell| {
                let add = || self.field(records.fields()[field].as_bytes());
                let field = *fields[field].get_or_insert_with(add);
                self.push(field, cell);
            });
            self.end_record();
        }
    }

    /// Adds those of `names` that are new.
    pub fn declare(&mut self, names: &[String]) {
        for name in names {
            self.field(name.as_bytes());
        }
    }

    /// Becomes a copy of `other`, in the buffers that it has.
    pub fn copy_from(&mut self, other: &Self) {
        if self.version != other.version {
            self.clear();
            for (name, _) in &other.chain {
                self.field(name);
            }
            (self.fixed, self.version) = (other.fixed, other.version);
        }
        self.cells.clone_from(&other.cells);
        self.features.clone_from(&other.features);
        self.ends.clone_from(&other.ends);
        self.text.clone_from(&other.text);
    }

    /// The records that have several cells of one field.
    pub fn lists(&self, field: usize) -> Vec<usize> {
        if field < self.fixed {
            return Vec::new();
        }
        let count = |record| self.cells_of(record).iter().map(|held| held.values_of(field));
        (0..self.len()).filter(|&record| count(record).sum::<usize>() > 1).collect()
    }

    #[inline(always)]
    fn before(&self, record: usize) -> End {
        record.checked_sub(1).map_or(End::default(), |previous| self.ends[previous])
    }

    #[inline(always)]
    fn cells_of(&self, record: usize) -> &[Held] {
        &self.cells[self.before(record).cells..self.ends[record].cells]
    }

    /// The first cell that is `held`.
    #[inline(always)]
    fn open(&self, held: &Held) -> Cell<'_> {
        match *held {
            Held::Missing(_) => Cell::Missing,
            Held::Text(_, start, end) => Cell::Text(&self.text[start..end]),
            Held::Integer(_, value) => Cell::Integer(value),
            Held::Number(_, value) => Cell::Number(value),
            Held::Bool(_, value) => Cell::Bool(value),
            Held::Time(_, time) => Cell::Time(time),
            Held::Typed(_, kind, len, start) => {
                Cell::Typed(kind, &self.text[start..][..len as usize])
            }
            Held::Features(_, start, _) => self.features[start].within(&self.text),
        }
    }
}

/// Names are short, so a loop beats a call to `memcmp`.
#[inline(always)]
fn is_same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && if a.len() <= 4 { a.iter().zip(b).all(|(a, b)| a == b) } else { a == b }
}

impl Records for RecordList {
    #[inline]
    fn fields(&self) -> &[String] {
        &self.fields
    }

    fn find_field(&self, name: &str) -> Option<usize> {
        let by_text = || self.fields.iter().position(|field| field == name);
        // A name that was not UTF-8 is known by its bytes.
        let is_mended = name.contains(char::REPLACEMENT_CHARACTER);
        if is_mended { by_text() } else { self.positions.get(name.as_bytes()).copied() }
    }

    #[inline(always)]
    fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let cells = self.cells_of(record);
        let within = if field < self.fixed { self.fixed.min(cells.len()) } else { cells.len() };
        match cells[..within].iter().find(|held| held.values_of(field) > 0) {
            Some(held) => self.open(held),
            None => Cell::Missing,
        }
    }

    #[inline]
    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.origin.as_ref()
    }

    #[inline]
    fn fields_version(&self) -> u64 {
        self.version
    }

    fn header(&self) -> Option<&[String]> {
        self.header.as_deref()
    }

    #[inline(always)]
    fn most_cells(&self, record: usize) -> usize {
        self.cells_of(record).len() + self.ends[record].features - self.before(record).features
    }

    #[inline]
    fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        self.visit_runs(
            record,
            #[inline(always)]
            |field, cells| match cells {
                Cells::One(cell) => visit(field, cell),
                Cells::Features(spans, text) => {
                    spans.iter().for_each(|span| visit(field, span.within(text)));
                }
            },
        );
    }

    #[inline(always)]
    fn visit_runs<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cells<'a>)) {
        for held in self.cells_of(record) {
            // The usual kinds get their own copies of `visit`, which need not ask for the kind again.
            if let Held::Features(field, start, end) = *held {
                visit(field as usize, Cells::Features(&self.features[start..end], &self.text));
            } else if let Held::Text(field, ..) = *held {
                visit(field as usize, Cells::One(self.open(held)));
            } else {
                visit(held.field(), Cells::One(self.open(held)));
            }
        }
    }
}
