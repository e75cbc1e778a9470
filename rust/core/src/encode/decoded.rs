//! The categories and numbers of a table, decoded ahead of the emitter in the way that suits the
//! table. A decoded cell is one word: a category's key or a number's bits.

use std::ops::Range;

use super::cells::{self, LARGEST_EXACT};
use super::emitter::Value;
use super::field::{Action, Field};
use super::numerals;
use crate::data::records::{Cell, Packed, Records, TILE};

/// The word of an empty cell, and of one that the emitter must read.
const EMPTY: u64 = numerals::EMPTY.to_bits();
pub(super) const UNREAD: u64 = numerals::UNREAD.to_bits();
/// Wider frames are read record by record, because their tile would not stay in cache.
const MOST_TILE_FIELDS: usize = 2048;

/// A cell's word and whether it has a value, unless the emitter must read the cell.
type Word = Option<(u64, bool)>;

#[inline(always)]
fn unless_unread(word: u64) -> Word {
    if word == UNREAD { None } else { Some((word, word != EMPTY)) }
}

/// Neighbouring fields that are emitted alike.
#[derive(Clone)]
pub(super) struct Run {
    pub fields: Range<usize>,
    /// How many numeric fields come before it.
    pub numbers_before: usize,
}

/// The cells of one record.
pub(super) trait DecodedRecord {
    /// The word of each of a run of categories, by its position in the run.
    fn categories(&self, run: &Run) -> impl Fn(usize, &Field) -> Word;
    /// The same for a run of numbers.
    fn numbers(&self, run: &Run) -> impl Fn(usize, &Field) -> Word;
    /// The cell of a field as it is.
    fn cell(&self, field: usize) -> Cell<'_>;
}

/// What has been decoded of a block.
#[derive(Default)]
pub(super) struct Decoded {
    /// The fields that give features. Empty unless the block is being encoded.
    pub runs: Vec<Run>,
    /// The fields that are numbers.
    numeric: Vec<u32>,
    /// For lines, the words of those fields, record by record.
    numerals: Vec<u64>,
    forms: Vec<u32>,
    /// For a frame, the words of [`TILE`] records, field by field. The extra word staggers the
    /// cache sets.
    strips: Vec<[u64; TILE + 1]>,
}

impl Decoded {
    /// Prepares a block, unless a cell may hold a list.
    pub fn begin(&mut self, fields: &[Field], records: &impl Records) {
        self.runs.clear();
        self.numeric.clear();
        let has_lines = !records.is_empty() && records.line(0).is_some();
        let read = || fields.iter().enumerate().filter(|(_, field)| field.action != Action::Skip);
        let has_tiles = || {
            let is_flat = |(position, _)| records.tile(position, 0).is_some();
            fields.len() <= MOST_TILE_FIELDS && !records.is_empty() && read().all(is_flat)
        };
        if !has_lines && !has_tiles() {
            return;
        }
        let manner = |field: &Field| (field.action, field.numeric, field.is_buffered);
        for (position, field) in read() {
            match self.runs.last_mut().map(|run| &mut run.fields) {
                Some(run) if run.end == position && manner(&fields[run.start]) == manner(field) => {
                    run.end += 1;
                }
                _ => self.runs.push(Run {
                    fields: position..position + 1,
                    numbers_before: self.numeric.len(),
                }),
            }
            self.numeric.extend((field.action == Action::Number).then_some(position as u32));
        }
        if has_lines {
            numerals::read(records, &self.numeric, &mut self.numerals, &mut self.forms);
        } else {
            self.strips.resize(fields.len(), [UNREAD; TILE + 1]);
        }
    }

    /// Decodes the records of a frame from `first` on, down each column. There the type stays the
    /// same and nulls are a bit mask, so few branches are missed.
    pub fn load_tile(&mut self, fields: &[Field], records: &impl Records, first: usize) {
        for position in self.runs.iter().flat_map(|run| run.fields.clone()) {
            let Some((valid, packed)) = records.tile(position, first) else { return };
            let (field, [words @ .., _]) = (&fields[position], &mut self.strips[position]);
            records.visit_tile(
                position,
                first,
                valid & unpack(field.action, packed, words),
                #[inline(always)]
                |offset, cell| words[offset % TILE] = word(field, cell),
            );
            let mut nulls = !valid;
            while nulls != 0 {
                words[nulls.trailing_zeros() as usize] = EMPTY;
                nulls &= nulls - 1;
            }
        }
    }

    #[inline(always)]
    pub fn line<'a>(&'a self, record: usize, (text, starts): (&'a [u8], &'a [u32])) -> Line<'a> {
        let width = self.numeric.len();
        Line { text, starts, numerals: &self.numerals[record * width..][..width] }
    }

    #[inline(always)]
    pub fn tile_row<'a, R>(&'a self, records: &'a R, record: usize) -> TileRow<'a, R> {
        TileRow { strips: &self.strips, records, record }
    }
}

/// A record of a text table.
pub(super) struct Line<'a> {
    text: &'a [u8],
    starts: &'a [u32],
    numerals: &'a [u64],
}

impl DecodedRecord for Line<'_> {
    #[inline(always)]
    fn categories(&self, run: &Run) -> impl Fn(usize, &Field) -> Word {
        let (text, fields) = (self.text, run.fields.clone());
        let (starts, nexts) = (&self.starts[fields.clone()], &self.starts[1..][fields]);
        #[inline(always)]
        move |at, field| {
            let len = nexts[at].wrapping_sub(starts[at] + 1);
            plain_category(field, text, starts[at] as usize, len as usize)
        }
    }

    #[inline(always)]
    fn numbers(&self, run: &Run) -> impl Fn(usize, &Field) -> Word {
        let words = &self.numerals[run.numbers_before..][..run.fields.len()];
        move |at, _| unless_unread(words[at])
    }

    #[inline(always)]
    fn cell(&self, field: usize) -> Cell<'_> {
        Cell::Text(&self.text[self.starts[field] as usize..self.starts[field + 1] as usize - 1])
    }
}

/// The word of a cell that is empty or its own spelling. Up to eight bytes, no branch depends on
/// which.
#[inline(always)]
fn plain_category(field: &Field, text: &[u8], start: usize, len: usize) -> Word {
    let bytes: &[u8; 12] = text.get(start..start + 12)?.first_chunk()?;
    let head = *bytes.first_chunk()?;
    let tail = *bytes[len.wrapping_sub(4) % 8..].first_chunk()?;
    if cells::is_short_and_plain(head, tail, len) {
        return Some((field.salts.short(head, tail, len), len != 0));
    }
    let cell = text.get(start..start + len)?;
    if cells::is_plain(cell) { Some((field.salts.text(cell), true)) } else { None }
}

/// A record of a frame, within the tile that is loaded.
pub(super) struct TileRow<'a, R> {
    strips: &'a [[u64; TILE + 1]],
    records: &'a R,
    record: usize,
}

impl<R: Records> DecodedRecord for TileRow<'_, R> {
    #[inline(always)]
    fn categories(&self, run: &Run) -> impl Fn(usize, &Field) -> Word {
        self.numbers(run)
    }

    #[inline(always)]
    fn numbers(&self, run: &Run) -> impl Fn(usize, &Field) -> Word {
        let (strips, offset) = (&self.strips[run.fields.clone()], self.record % TILE);
        move |at, _| unless_unread(strips[at][offset])
    }

    fn cell(&self, field: usize) -> Cell<'_> {
        let (mut found, offset) = (Cell::Missing, self.record % TILE);
        if self.strips[field][offset] != EMPTY {
            self.records
                .visit_tile(field, self.record - offset, 1 << offset, |_, cell| found = cell);
        }
        found
    }
}

/// Writes the words that need no look at a cell, and returns a bit for each that does.
fn unpack(action: Action, packed: Packed, words: &mut [u64; TILE]) -> u64 {
    let exact = |value: f64| {
        if value.abs() < LARGEST_EXACT as f64 { (value + 0.0).to_bits() } else { UNREAD }
    };
    match (action, packed) {
        (Action::Number, Packed::Integers(values)) => fill(words, values, |x| exact(x as f64)),
        (Action::Number, Packed::Numbers(values)) => fill(words, values, exact),
        (Action::Category, Packed::Coded(codes, keys @ [_, ..])) => fill(words, codes, |code| {
            let key = keys[(code as usize).min(keys.len() - 1)];
            if key == 0 { EMPTY } else { key }
        }),
        (Action::Category | Action::Number, _) => u64::MAX,
        _ => {
            words.fill(UNREAD);
            0
        }
    }
}

#[inline(always)]
fn fill<T: Copy>(words: &mut [u64; TILE], values: &[T], word: impl Fn(T) -> u64) -> u64 {
    let mut any_unread = false;
    for (out, &value) in words.iter_mut().zip(values) {
        *out = word(value);
        any_unread |= *out == UNREAD;
    }
    match any_unread {
        true => words.iter().rfold(0, |bits, &word| bits << 1 | u64::from(word == UNREAD)),
        false => 0,
    }
}

#[inline(always)]
fn word(field: &Field, cell: Cell) -> u64 {
    match field.read(cell) {
        Value::Category(key) => key,
        Value::Number(value) => (value + 0.0).to_bits(),
        Value::Missing => EMPTY,
        _ => UNREAD,
    }
}
