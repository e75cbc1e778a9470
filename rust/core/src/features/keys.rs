//! The 64-bit key of each feature, whose top bits are its column in a hashed row.
//!
//! Every formula here is part of the model format.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cells;
use crate::records::Cell;

/// Features that are made from a number, each in a space of its own.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    Value = 1,
    Missing,
    Coarse,
    Fine,
    Whole,
    Hour,
    Weekday,
    Gram,
    Cross,
}

/// Bits of an `f64` below its coarse bucket (one mantissa bit) and its fine one (four).
pub(super) const COARSE_SHIFT: u32 = 51;
pub(super) const FINE_SHIFT: u32 = 48;
/// From eight digits on, a whole number may be a hex id, so it has the key of its text.
const SMALLEST_ID: f64 = 1e7;

/// The seed of a column's keys.
pub(super) fn seed(column: &str) -> u64 {
    xxh3_64(column.as_bytes())
}

#[inline(always)]
pub(super) fn text(seed: u64, text: &[u8]) -> u64 {
    xxh3_64_with_seed(text, seed)
}

/// [`text`] for eight bytes.
#[inline(always)]
pub(super) fn eight(seed: u64, bytes: [u8; 8]) -> u64 {
    xxh3_64_with_seed(&bytes, seed)
}

#[inline(always)]
pub(super) fn tagged(seed: u64, tag: Tag, number: u64) -> u64 {
    eight(seed.wrapping_add(tag as u64), number.to_le_bytes())
}

/// The key of a cell as a category, unless it is missing.
#[inline(never)]
pub(super) fn category(seed: u64, cell: Cell) -> Option<u64> {
    cells::with_spelling(cell, |spelling| (!spelling.is_empty()).then(|| text(seed, spelling)))
}

/// The key of a number's sign, exponent and first mantissa bit.
#[inline(always)]
pub(super) fn coarse(seed: u64, value: f64) -> u64 {
    tagged(seed, Tag::Coarse, (value + 0.0).to_bits() >> COARSE_SHIFT)
}

#[inline(always)]
pub(super) fn is_whole(value: f64) -> bool {
    (value as i64) as f64 == value
}

/// The key of a whole number's value, or of any other's first four mantissa bits.
#[inline(always)]
pub(super) fn fine(seed: u64, value: f64) -> u64 {
    if is_whole(value) {
        return whole(seed, value);
    }
    tagged(seed, Tag::Fine, value.to_bits() >> FINE_SHIFT)
}

/// [`fine`] for a number that is known to be whole.
#[inline(always)]
pub(super) fn whole(seed: u64, value: f64) -> u64 {
    if value >= SMALLEST_ID {
        return category(seed, Cell::Number(value)).unwrap_or_default();
    }
    tagged(seed, Tag::Whole, (value + 0.0).to_bits())
}

/// The key of a run of words, from the key of all but the last and the key of the last.
#[inline(always)]
pub(super) fn gram(start: u64, word: u64) -> u64 {
    tagged(start, Tag::Gram, word)
}

/// A feature's share of the key of an interaction, which is the sum of its parts' shares.
#[inline(always)]
pub(super) fn share(key: u64) -> u64 {
    tagged(0, Tag::Cross, key)
}
