//! The 64-bit key of each feature, whose top bits are its column in a hashed row.
//!
//! Every formula here is part of the model format.

use std::hint::select_unpredictable;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cells;
use crate::data::records::Cell;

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

/// A column's seed, with what the hashes of its usual features need of it worked out.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Salts {
    pub seed: u64,
    text: u64,
    coarse: u64,
    fine: u64,
    whole: u64,
}

impl Salts {
    pub fn new(seed: u64) -> Self {
        let [coarse, fine, whole] =
            [Tag::Coarse, Tag::Fine, Tag::Whole].map(|tag| salt(seed.wrapping_add(tag as u64)));
        Self { seed, text: salt(seed), coarse, fine, whole }
    }

    /// The same as [`text`].
    #[inline(always)]
    pub fn text(&self, bytes: &[u8]) -> u64 {
        let len = bytes.len();
        match (bytes.first_chunk(), bytes.last_chunk()) {
            (Some(&head), Some(&tail)) if len <= 8 => {
                self.short(u32::from_le_bytes(head), u32::from_le_bytes(tail), len as u64)
            }
            _ => match (bytes.first_chunk(), bytes.last_chunk()) {
                (Some(&head), Some(&tail)) if len <= 16 => medium(self.seed, head, tail, len),
                _ => text(self.seed, bytes),
            },
        }
    }

    /// The same for `len` bytes from `start` on in a longer `buffer`, which is read by words.
    #[inline(always)]
    pub fn span(&self, buffer: &[u8], start: usize, len: usize) -> u64 {
        match buffer.get(start..start + 16).and_then(<[_]>::first_chunk::<16>) {
            Some(bytes) if (9..=16).contains(&len) => {
                let word = |at: usize| *bytes[at..].first_chunk().unwrap_or(&[0; 8]);
                medium(self.seed, word(0), word(len - 8), len)
            }
            Some(bytes) if (1..=8).contains(&len) => {
                self.packed(u128::from_le_bytes(*bytes) as u64, len as u64)
            }
            _ => long(self.seed, buffer, start, len),
        }
    }

    /// [`text`] for the first `len` bytes of `word`, one to eight. No branch depends on the length.
    #[inline(always)]
    pub fn packed(&self, word: u64, len: u64) -> u64 {
        let ending = word << (64u64.wrapping_sub(len << 3) % 64);
        let middle = word >> ((len >> 1 << 3) % 64);
        let bytes = (word & 0xFF) << 16 | (middle & 0xFF) << 24 | ending >> 56 | len << 8;
        let short = self.short(word as u32, (ending >> 32) as u32, len);
        select_unpredictable(len < 4, tiny(self.seed, bytes), short)
    }

    /// [`text`] for four to eight bytes, from the first four and the last four.
    #[inline(always)]
    fn short(&self, head: u32, tail: u32, len: u64) -> u64 {
        mix((u64::from(head) << 32 | u64::from(tail)) ^ self.text, len)
    }

    /// The key of a number's sign, exponent and first mantissa bit.
    #[inline(always)]
    pub fn coarse(&self, value: f64) -> u64 {
        salted(self.coarse, (value + 0.0).to_bits() >> COARSE_SHIFT)
    }

    /// The key of a whole number's value, or of any other's first four mantissa bits.
    #[inline(always)]
    pub fn fine(&self, value: f64) -> u64 {
        if !is_whole(value) {
            return salted(self.fine, value.to_bits() >> FINE_SHIFT);
        }
        if value >= SMALLEST_ID {
            return category(self.seed, Cell::Number(value)).unwrap_or_default();
        }
        salted(self.whole, (value + 0.0).to_bits())
    }
}

#[inline(always)]
pub(super) fn text(seed: u64, text: &[u8]) -> u64 {
    xxh3_64_with_seed(text, seed)
}

/// Inlined, the library's constants for every length would crowd a loop's registers.
#[inline(never)]
fn long(seed: u64, buffer: &[u8], start: usize, len: usize) -> u64 {
    text(seed, &buffer[start..start + len])
}

/// With [`mix`], XXH3 for four to eight bytes. The library's function is too large to inline, and
/// cannot keep this half from one call to the next.
#[inline(always)]
fn salt(seed: u64) -> u64 {
    0xC73A_B174_C5EC_D5A2u64.wrapping_sub(seed ^ u64::from((seed as u32).swap_bytes()) << 32)
}

#[inline(always)]
fn mix(keyed: u64, len: u64) -> u64 {
    const PRIME: u64 = 0x9FB2_1C65_1E98_DF25;
    let mixed = (keyed ^ keyed.rotate_left(49) ^ keyed.rotate_left(24)).wrapping_mul(PRIME);
    let mixed = (mixed ^ (mixed >> 35).wrapping_add(len)).wrapping_mul(PRIME);
    mixed ^ mixed >> 28
}

/// XXH3 for one to three bytes, from the first, the middle, the last and their count.
#[inline(always)]
fn tiny(seed: u64, bytes: u64) -> u64 {
    let keyed = bytes ^ 0x8727_5A9Bu64.wrapping_add(seed);
    let mixed = (keyed ^ keyed >> 33).wrapping_mul(0xC2B2_AE3D_27D4_EB4F);
    let mixed = (mixed ^ mixed >> 29).wrapping_mul(0x1656_67B1_9E37_79F9);
    mixed ^ mixed >> 32
}

/// XXH3 for nine to sixteen bytes, from the first eight and the last eight.
#[inline(always)]
fn medium(seed: u64, head: [u8; 8], tail: [u8; 8], len: usize) -> u64 {
    let low = u64::from_le_bytes(head) ^ 0x6782_737B_EA42_39B9u64.wrapping_add(seed);
    let high = u64::from_le_bytes(tail) ^ 0xAF56_BC3B_0996_523Au64.wrapping_sub(seed);
    let product = u128::from(low) * u128::from(high);
    let folded = product as u64 ^ (product >> 64) as u64;
    let sum = (len as u64).wrapping_add(low.swap_bytes()).wrapping_add(high).wrapping_add(folded);
    let mixed = (sum ^ sum >> 37).wrapping_mul(0x1656_6791_9E37_79F9);
    mixed ^ mixed >> 32
}

#[inline(always)]
fn salted(salt: u64, number: u64) -> u64 {
    mix(number.rotate_left(32) ^ salt, 8)
}

#[inline(always)]
pub(super) fn tagged(seed: u64, tag: Tag, number: u64) -> u64 {
    salted(salt(seed.wrapping_add(tag as u64)), number)
}

/// The key that each of `values` has as a category of `column`, or 0 if it is missing. Text with
/// spaces around it is left for the emitter to read.
pub fn category_keys<'a>(column: &str, values: impl Iterator<Item = Cell<'a>>) -> Vec<u64> {
    let seed = seed(column);
    let key = |cell| match cell {
        Cell::Text(text) if cells::unpadded(text) != text => super::decoded::UNREAD,
        _ => category(seed, cell).unwrap_or(0),
    };
    values.map(key).collect()
}

/// The key of a cell as a category, unless it is missing.
#[inline(never)]
pub(super) fn category(seed: u64, cell: Cell) -> Option<u64> {
    cells::with_spelling(cell, |spelling| (!spelling.is_empty()).then(|| text(seed, spelling)))
}

#[inline(always)]
pub(super) fn is_whole(value: f64) -> bool {
    (value as i64) as f64 == value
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_has_the_librarys_hash_at_every_length() {
        for round in 0..200u64 {
            let seed = xxh3_64(&round.to_le_bytes());
            let bytes = [seed.rotate_left(9).to_le_bytes(), seed.to_be_bytes()].concat();
            for len in 0..=bytes.len() {
                let expected = xxh3_64_with_seed(&bytes[..len], seed);
                assert_eq!(Salts::new(seed).text(&bytes[..len]), expected);
                assert_eq!(Salts::new(seed).span(&bytes, 0, len), expected);
            }
        }
    }
}
