//! The one reading of a cell as a missing value, a number or a category, whatever its container.

use std::borrow::Cow;

use super::time;
use crate::records::Cell;
use crate::rows::MAX_MAGNITUDE;

/// Whole numbers up to this size are exact in an `f64`.
pub(super) const LARGEST_EXACT: u64 = 1 << 53;

/// Text of up to five bytes in lower case, packed so that one comparison tests a spelling.
#[inline(always)]
const fn folded(text: &[u8]) -> u64 {
    let (mut word, mut at) = (1, 0);
    while at < text.len() {
        word = word << 8 | text[at].to_ascii_lowercase() as u64;
        at += 1;
    }
    word
}

#[derive(PartialEq)]
enum Keyword {
    Missing,
    Bool(bool),
    Other,
}

#[inline(always)]
fn keyword(text: &[u8]) -> Keyword {
    const MISSING: [u64; 7] = [
        folded(b""),
        folded(b"?"),
        folded(b"na"),
        folded(b"\\n"),
        folded(b"n/a"),
        folded(b"nan"),
        folded(b"null"),
    ];
    if text.len() > 5 {
        return Keyword::Other;
    }
    match folded(text) {
        word if MISSING.contains(&word) => Keyword::Missing,
        word if word == const { folded(b"true") } => Keyword::Bool(true),
        word if word == const { folded(b"false") } => Keyword::Bool(false),
        _ => Keyword::Other,
    }
}

/// By first byte, whether text may be a keyword.
static BEGINS_KEYWORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] =
            matches!((byte as u8).to_ascii_lowercase(), b'n' | b't' | b'f' | b'?' | b'\\');
        byte += 1;
    }
    table
};

/// Whether the cell is empty, NaN, or `NA`, `N/A`, `NaN`, `null`, `\N` or `?` in any case.
#[inline]
pub fn is_missing(cell: Cell) -> bool {
    match cell {
        Cell::Missing => true,
        Cell::Text(text) => keyword(text) == Keyword::Missing,
        Cell::Number(value) | Cell::Feature { value, .. } => value.is_nan(),
        _ => false,
    }
}

/// The truth value that the cell holds or spells, in any case.
pub fn boolean(cell: Cell) -> Option<bool> {
    match cell {
        Cell::Bool(value) => Some(value),
        Cell::Text(text) => match keyword(text) {
            Keyword::Bool(value) => Some(value),
            _ => None,
        },
        _ => None,
    }
}

/// The number that the cell holds or spells, if it is within [`MAX_MAGNITUDE`]. True is 1.
#[inline(always)]
pub fn number(cell: Cell) -> Option<f64> {
    let value = match cell {
        Cell::Text(text) => match digits(text) {
            Some(whole) => return Some(whole.into()),
            None => spelled_number(text),
        },
        Cell::Number(value) => value,
        Cell::Integer(value) => value as f64,
        Cell::Bool(value) => value.into(),
        Cell::Missing | Cell::Time(_) | Cell::Feature { .. } => return None,
    };
    (value.abs() <= MAX_MAGNITUDE).then_some(value)
}

/// One to eight digits, read without a loop: their count is hard to predict.
#[inline(always)]
pub fn digits(text: &[u8]) -> Option<u32> {
    let len = text.len();
    let word = match (text.first_chunk(), text.last_chunk()) {
        _ if len == 0 || len > 8 => return None,
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_le_bytes(head))
                | u64::from(u32::from_le_bytes(tail)) << (8 * (len - 4))
        }
        _ => {
            let byte = |at: usize| u64::from(text[at]) << (8 * at);
            byte(0) | byte(len / 2) | byte(len - 1)
        }
    };
    let (value, valid) = packed_digits(word, len);
    valid.then_some(value)
}

/// The value of the first `len` bytes of `word`, and whether they are all digits.
#[inline(always)]
pub(super) fn packed_digits(word: u64, len: usize) -> (u32, bool) {
    let digits = aligned(word, len);
    (value_of(digits), non_digits(digits) == 0)
}

/// The value of the first `len` bytes of `word`, if they are digits around at most one point.
/// `len` is 1 to 8. The digits and the power of ten are exact, so the quotient is rounded rightly.
#[inline(always)]
pub(super) fn packed_decimal(word: u64, len: usize) -> Option<f64> {
    const DIVISORS: [f64; 9] = [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0, 1.0];
    let bytes = aligned(word, len);
    let point = non_digits(bytes) >> 7;
    let before = bytes & point.wrapping_sub(u64::from(point != 0));
    let is_point = bytes & point.wrapping_mul(0xFF) == point.wrapping_mul(u64::from(b'.' ^ b'0'));
    let valid = is_point & (point & point.wrapping_sub(1) == 0) & (len > usize::from(point != 0));
    let digits = (bytes & !point.wrapping_mul(0xFF) ^ before) | before << 8;
    valid.then(|| f64::from(value_of(digits)) / DIVISORS[point.trailing_zeros() as usize / 8])
}

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

/// The first `len` bytes of `word` as the last of eight, with each digit as its value.
#[inline(always)]
fn aligned(word: u64, len: usize) -> u64 {
    (word ^ (0x30 * EACH_BYTE)).wrapping_shl(64u32.wrapping_sub(8 * len as u32))
}

/// The top bit of each byte above 9.
#[inline(always)]
fn non_digits(bytes: u64) -> u64 {
    (bytes | bytes.wrapping_add(0x76 * EACH_BYTE)) & (0x80 * EACH_BYTE)
}

#[inline(always)]
fn value_of(digits: u64) -> u32 {
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32
}

/// NaN if the text is no number.
#[inline(never)]
fn spelled_number(text: &[u8]) -> f64 {
    let text = text.trim_ascii();
    fast_float2::parse(text)
        .unwrap_or_else(|_| boolean(Cell::Text(text)).map_or(f64::NAN, f64::from))
}

/// A timestamp as seconds since 1970, or a number as it is. Without `day_first`, a date whose day
/// and month could be swapped gives nothing.
pub fn seconds(cell: Cell, day_first: Option<bool>) -> Option<f64> {
    match cell {
        Cell::Time(seconds) => Some(seconds as f64),
        Cell::Text(text) => number(cell).or_else(|| {
            let orders = [day_first.unwrap_or(true), day_first.unwrap_or(false)];
            let [a, b] = orders.map(|order| time::parse(text, order).map(|t| t.instant()));
            if a == b { a } else { a.xor(b) }
        }),
        _ => number(cell),
    }
}

/// Hands `read` the cell's text as a category: `7`, `7.0` and `"7"` agree, as do all spellings
/// of a truth value. A missing value is empty.
#[inline]
pub(super) fn with_spelling<T>(cell: Cell, read: impl FnOnce(&[u8]) -> T) -> T {
    let (mut whole, mut fraction, stamp);
    read(match cell {
        Cell::Missing => b"",
        Cell::Text(text) => respelled(text),
        Cell::Bool(value) => truth(value),
        Cell::Feature { name, .. } => name,
        Cell::Number(value) if value.is_nan() => b"",
        Cell::Integer(value) => {
            whole = itoa::Buffer::new();
            whole.format(value).as_bytes()
        }
        Cell::Number(value) if (value as i64) as f64 == value && value.abs() < 9e18 => {
            whole = itoa::Buffer::new();
            whole.format(value as i64).as_bytes()
        }
        Cell::Number(value) => {
            fraction = zmij::Buffer::new();
            fraction.format(value).as_bytes()
        }
        Cell::Time(seconds) => {
            stamp = time::spell(seconds);
            stamp.as_bytes()
        }
    })
}

fn truth(value: bool) -> &'static [u8] {
    if value { b"true" } else { b"false" }
}

/// Whether text is sure to be its own spelling, by a test that is quicker than finding out.
#[inline(always)]
pub(super) fn is_plain(text: &[u8]) -> bool {
    match text {
        [] | [.., b'.', _] => false,
        [first, ..] => (text.len() > 5) | !BEGINS_KEYWORD[usize::from(*first)],
    }
}

/// [`is_plain`] without a branch, for four to eight bytes: the first four and the last four.
#[inline(always)]
pub(super) fn is_short_and_plain(head: u32, tail: u32, len: usize) -> bool {
    let shortest = 4 + 2 * usize::from(BEGINS_KEYWORD[usize::from(head as u8)]);
    (len >= shortest) & (len <= 8) & ((tail >> 16) as u8 != b'.')
}

#[inline(always)]
fn respelled(text: &[u8]) -> &[u8] {
    match (keyword(text), text) {
        (Keyword::Missing, _) => b"",
        (Keyword::Bool(value), _) => truth(value),
        (_, [whole @ .., b'.', b'0']) if is_whole(whole) => whole,
        _ => text,
    }
}

/// Whether the text is digits, perhaps after a minus sign.
pub(super) fn is_whole(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    !digits.is_empty() && digits.iter().all(u8::is_ascii_digit)
}

/// The cell's text as a category, which is the same from every container.
pub fn spell(cell: Cell<'_>) -> Cow<'_, [u8]> {
    match cell {
        Cell::Text(text) => respelled(text).into(),
        _ => with_spelling(cell, <[u8]>::to_vec).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_decimals_are_those_of_the_standard_library() {
        let alphabet = b"01234567890123456789....-e/:\xae\xff";
        for round in 0..200_000u64 {
            let picks = xxhash_rust::xxh3::xxh3_64(&round.to_le_bytes()).to_le_bytes();
            let bytes = picks.map(|pick| alphabet[usize::from(pick) % alphabet.len()]);
            let text = &bytes[..1 + round as usize % 8];
            let plain = text.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
            let expected = str::from_utf8(text).ok().filter(|_| plain).and_then(|t| t.parse().ok());
            assert_eq!(packed_decimal(u64::from_le_bytes(bytes), text.len()), expected, "{text:?}");
        }
    }
}
