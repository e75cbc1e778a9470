//! Records that lie column by column, read a tile at a time. Down a column the type stays the same
//! and nulls are a bit mask, so few branches are missed.

use super::cells::{self, LARGEST_EXACT};
use super::encoded::Encoded;
use super::keys;
use super::plan::{Action, Field};
use super::schema::Schema;
use super::terms::quantity;
use crate::data::records::{Cell, Packed, Records, TILE};
use crate::dispatch;
use crate::learn::settings::Layout;

/// Wider records are read one by one, because their tile would not stay in cache.
const MOST_FIELDS: usize = 2048;

/// One field of a tile.
#[derive(Clone)]
pub(super) struct Strip {
    /// By record, a category's key or a number's bits.
    pub words: [u64; TILE],
    /// A bit for each record that has a value.
    pub present: u64,
}

#[derive(Default)]
pub(super) struct Tile {
    pub strips: Vec<Strip>,
    /// A bit for each record whose cells are all in the strips.
    pub ready: u64,
}

impl Tile {
    /// Reads the tile that starts at the record `first`.
    pub fn load(&mut self, fields: &[Field], records: &impl Records, first: usize) {
        self.ready = 0;
        if fields.len() > MOST_FIELDS || fields.iter().any(|field| field.action == Action::Time) {
            return;
        }
        self.strips.resize(fields.len(), Strip { words: [0; TILE], present: 0 });
        let mut ready = u64::MAX;
        for (index, (field, strip)) in fields.iter().zip(&mut self.strips).enumerate() {
            strip.present = 0;
            if field.action == Action::Skip {
                continue;
            }
            let Some((valid, packed)) = records.tile(index, first) else { return };
            let mut present = valid & strip.unpack(field.action, packed);
            records.visit_tile(
                index,
                first,
                valid & !present,
                #[inline(always)]
                |offset, cell| match word(field, cell) {
                    Some(word) => {
                        strip.words[offset % TILE] = word;
                        present |= 1 << offset;
                    }
                    None => ready &= !(u64::from(!cells::is_missing(cell)) << offset),
                },
            );
            strip.present = present;
        }
        self.ready = ready;
    }

    #[inline(always)]
    pub fn has(&self, record: usize) -> bool {
        self.ready >> (record % TILE) & 1 != 0
    }

    /// For numbers that are taken as they are, makes each word an entry of a hashed row: its index
    /// above its value, or 0 for none.
    pub fn finish(&mut self, fields: &[Field], schema: &Schema) {
        let shift = u64::BITS - schema.settings().bits;
        dispatch!(_ => for (field, strip) in fields.iter().zip(&mut self.strips) {
            if field.action == Action::Number {
                let index = field.value_key >> shift << 32;
                strip.map_present(#[inline(always)] |word| {
                    let value = u64::from((f64::from_bits(word) as f32).to_bits());
                    if value << 33 == 0 { 0 } else { index | value }
                });
            } else {
                strip.map_present(#[inline(always)] |key| key >> shift << 32 | u64::from(1f32.to_bits()));
            }
        });
        if schema.declared.layout == Layout::Counts {
            // A negative count is left for the general way to refuse.
            for strip in &self.strips {
                self.ready &= !strip.words.iter().rfold(0, |bits, word| bits << 1 | word >> 31 & 1);
            }
        }
    }
}

impl Encoded {
    /// Appends the row of a record that a finished tile has.
    #[inline(never)]
    pub(super) fn write_finished(&mut self, record: usize) {
        let (first, room) = (self.len(), self.tile.strips.len());
        self.reserve(room);
        let (indices, values) =
            (&mut self.indices[first..][..room], &mut self.values[first..][..room]);
        let mut len = 0;
        for entry in self.tile.strips.iter().map(|strip| strip.words[record % TILE]) {
            (indices[len], values[len]) = ((entry >> 32) as u32, f32::from_bits(entry as u32));
            len += usize::from(entry != 0);
        }
        self.starts.push((first + len) as u32);
    }
}

impl Strip {
    /// Converts the words of the records that have a value, and clears the others.
    #[inline(always)]
    fn map_present(&mut self, convert: impl Fn(u64) -> u64) {
        let present = self.present;
        for (offset, word) in self.words.iter_mut().enumerate() {
            *word = convert(*word) & (present >> offset & 1).wrapping_neg();
        }
    }

    /// Takes the words that need no look at a cell, and returns a bit for each.
    fn unpack(&mut self, action: Action, packed: Packed) -> u64 {
        match (action, packed) {
            (Action::Number, Packed::Integers(values)) => {
                self.fill(values, |value| (value as f64).to_bits(), is_exact)
            }
            (Action::Number, Packed::Numbers(values)) => self.fill(values, f64::to_bits, is_exact),
            (Action::Category, Packed::Coded(codes, keys)) => {
                let Some(last) = keys.len().checked_sub(1) else { return 0 };
                let key = |code| keys[(code as usize).min(last)];
                self.fill(codes, key, |key| key != 0)
            }
            _ => 0,
        }
    }

    #[inline(always)]
    fn fill<T: Copy>(
        &mut self,
        values: &[T],
        word: impl Fn(T) -> u64,
        is_good: impl Fn(u64) -> bool,
    ) -> u64 {
        let mut all_good = true;
        for (out, &value) in self.words.iter_mut().zip(values) {
            *out = word(value);
            all_good &= is_good(*out);
        }
        match all_good {
            true => u64::MAX,
            false => self.words.iter().rfold(0, |bits, &word| bits << 1 | u64::from(is_good(word))),
        }
    }
}

#[inline(always)]
fn is_exact(bits: u64) -> bool {
    f64::from_bits(bits).abs() < LARGEST_EXACT as f64
}

#[inline(always)]
fn word(field: &Field, cell: Cell) -> Option<u64> {
    match (field.action, cell) {
        (Action::Category, Cell::Text(text)) if cells::is_plain(text) => {
            Some(field.salts.text(text))
        }
        _ => rare_word(field, cell),
    }
}

#[inline(never)]
fn rare_word(field: &Field, cell: Cell) -> Option<u64> {
    match field.action {
        Action::Category if !matches!(cell, Cell::Feature { .. }) => {
            keys::category(field.salts.seed, cell)
        }
        Action::Number => quantity(cell).map(f64::to_bits),
        _ => None,
    }
}
