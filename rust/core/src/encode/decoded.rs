//! The categories and numbers of a table, decoded ahead of the emitter, a tile of records at a time
//! and down each column. There the type stays the same, so vectors apply and few branches are missed.
//! A decoded cell is one word: a category's key or a number's bits.

use std::ops::Range;

use super::cells::{self, LARGEST_EXACT};
use super::emitter::Value;
use super::field::{Action, Field};
use super::numerals::packed_decimal;
use crate::data::records::{Cell, Packed, Records, TILE};
use crate::dispatch;

/// The word of an empty cell, which so needs no branch to pass for a zero. A real zero has no sign.
const EMPTY: u64 = (-0.0f64).to_bits();
/// The word of a cell that the emitter must read.
pub(super) const UNREAD: u64 = f64::NEG_INFINITY.to_bits();
/// Wider tables are read record by record, because their tile would not stay in cache.
const MOST_TILE_FIELDS: usize = 2048;

/// One field's words. The extra one staggers the cache sets.
type Strip = [u64; TILE + 1];

/// What has been decoded of a block.
#[derive(Default)]
pub(super) struct Decoded {
    /// Neighbouring fields that are emitted alike. Empty unless the block is being encoded.
    pub runs: Vec<Range<usize>>,
    /// By field.
    strips: Vec<Strip>,
}

impl Decoded {
    /// Prepares a block, unless a cell may hold a list.
    pub fn begin(&mut self, fields: &[Field], records: &impl Records) {
        self.runs.clear();
        let read = || fields.iter().enumerate().filter(|(_, field)| field.action != Action::Skip);
        let is_flat = |(position, _)| records.tile(position, 0).is_some();
        if fields.len() > MOST_TILE_FIELDS || records.is_empty() || !read().all(is_flat) {
            return;
        }
        let manner = |field: &Field| (field.action, field.numeric, field.is_buffered);
        for (position, field) in read() {
            match self.runs.last_mut() {
                Some(run) if run.end == position && manner(&fields[run.start]) == manner(field) => {
                    run.end += 1;
                }
                _ => self.runs.push(position..position + 1),
            }
        }
        self.strips.resize(fields.len(), [UNREAD; TILE + 1]);
    }

    /// Decodes the records from `first` on.
    pub fn load_tile(&mut self, fields: &[Field], records: &impl Records, first: usize) {
        for position in self.runs.iter().cloned().flatten() {
            let Some((valid, packed)) = records.tile(position, first) else { return };
            let (field, [words @ .., _]) = (&fields[position], &mut self.strips[position]);
            records.visit_tile(
                position,
                first,
                valid & unpack(field, packed, words),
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

    /// For each of these `fields` of a record in the tile, its word and whether it has a value,
    /// unless the emitter must read the cell.
    #[inline(always)]
    pub fn words(
        &self,
        fields: Range<usize>,
        record: usize,
    ) -> impl Iterator<Item = Option<(u64, bool)>> {
        let words = self.strips[fields].iter().map(move |strip| strip[record % TILE]);
        words.map(|word| (word != UNREAD).then_some((word, word != EMPTY)))
    }

    /// The cell of a record in the tile, as it is.
    pub fn cell<'a>(&self, records: &'a impl Records, record: usize, field: usize) -> Cell<'a> {
        let (mut found, offset) = (Cell::Missing, record % TILE);
        if self.strips[field][offset] != EMPTY {
            records.visit_tile(field, record - offset, 1 << offset, |_, cell| found = cell);
        }
        found
    }
}

/// Writes the words that need no look at a cell, and returns a bit for each that does.
fn unpack(field: &Field, packed: Packed, words: &mut [u64; TILE]) -> u64 {
    let exact = |value: f64| {
        if value.abs() < LARGEST_EXACT as f64 { (value + 0.0).to_bits() } else { UNREAD }
    };
    match (field.action, packed) {
        (Action::Number, Packed::Integers(values)) => fill(words, values, |x| exact(x as f64)),
        (Action::Number, Packed::Numbers(values)) => fill(words, values, exact),
        (Action::Category, Packed::Coded(codes, keys @ [_, ..])) => fill(words, codes, |code| {
            let key = keys[(code as usize).min(keys.len() - 1)];
            if key == 0 { EMPTY } else { key }
        }),
        (Action::Category | Action::Number, Packed::Text { text, starts, cells }) => {
            let mut forms = [0; TILE];
            for ((word, form), &cell) in words.iter_mut().zip(&mut forms).zip(cells) {
                (*word, *form) = pick(text, starts, cell as usize).unwrap_or((0, u32::MAX));
            }
            // Whole vectors, so that a short tile needs no loop for its last cells.
            let forms = &forms[..cells.len().next_multiple_of(16)];
            let salts = field.salts;
            match field.action {
                Action::Number => dispatch!(_ => evaluate(words, forms, short_number)),
                _ => dispatch!(_ => evaluate(
                    words,
                    forms,
                    #[inline(always)]
                    |word, len, _| {
                        (salts.packed(word, len), (len <= 8) & cells::is_packed_plain(word, len))
                    },
                )),
            }
        }
        (Action::Category | Action::Number, _) => u64::MAX,
        _ => {
            words.fill(UNREAD);
            0
        }
    }
}

#[inline(always)]
fn fill<T: Copy>(words: &mut [u64; TILE], values: &[T], word: impl Fn(T) -> u64) -> u64 {
    words.iter_mut().zip(values).for_each(|(out, &value)| *out = word(value));
    unread(&words[..values.len().min(TILE)])
}

/// A bit for each word that is [`UNREAD`].
#[inline(always)]
fn unread(words: &[u64]) -> u64 {
    match words.iter().fold(false, |any, &word| any | (word == UNREAD)) {
        true => words.iter().rfold(0, |bits, &word| bits << 1 | u64::from(word == UNREAD)),
        false => 0,
    }
}

/// A cell's first eight bytes, and its form: its length, above its ninth byte.
#[inline(always)]
fn pick(text: &[u8], starts: &[u32], cell: usize) -> Option<(u64, u32)> {
    let &[start, next] = starts.get(cell..cell + 2)? else { return None };
    let &[word @ .., ninth]: &[u8; 9] =
        text.get(start as usize..start as usize + 9)?.first_chunk()?;
    let len = next.wrapping_sub(start + 1).min(0xFF);
    Some((u64::from_le_bytes(word), len << 8 | u32::from(ninth)))
}

/// Replaces the first bytes of each cell by its word. `read` takes those, the length and the ninth
/// byte, and also says whether it could read the cell.
#[inline(always)]
fn evaluate(words: &mut [u64], forms: &[u32], read: impl Fn(u64, u64, u64) -> (u64, bool)) -> u64 {
    for (word, &form) in words.iter_mut().zip(forms) {
        let len = u64::from(form >> 8);
        let (value, is_read) = read(*word, len, u64::from(form & 0xFF));
        let value = if is_read { value } else { UNREAD };
        *word = if len == 0 { EMPTY } else { value };
    }
    unread(&words[..forms.len()])
}

#[inline(always)]
fn short_number(word: u64, len: u64, ninth: u64) -> (u64, bool) {
    let minus = u64::from(word & 0xFF == u64::from(b'-'));
    let unsigned = if minus == 1 { word >> 8 | ninth << 56 } else { word };
    let (size, valid) = packed_decimal(unsigned, len.wrapping_sub(minus));
    ((f64::from_bits(size.to_bits() | minus << 63) + 0.0).to_bits(), valid)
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
