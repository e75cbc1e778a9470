//! The one reading of a cell as a missing value, a number or a category, whatever its container.

use std::borrow::Cow;

use super::numerals::{packed_decimal, packed_digits};
use super::time;
use crate::data::records::{Cell, Type};
use crate::data::rows::MAX_MAGNITUDE;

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

/// Whether short text that starts with this byte could be a keyword.
#[inline(always)]
const fn may_start_keyword(first: u64) -> bool {
    let lower = first | 0x20;
    (lower == b'n' as u64)
        | (lower == b't' as u64)
        | (lower == b'f' as u64)
        | (first == b'?' as u64)
        | (first == b'\\' as u64)
}

/// The same as a table, for one cell at a time.
static KEYWORD_STARTS: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = may_start_keyword(byte as u64);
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

/// Whether the cell is one of the other ways in which people and programs write "no number".
pub(super) fn is_placeholder(cell: Cell) -> bool {
    const WORDS: &str = "na nan nat nd ka null none nil unk unknown missing undefined tbd blank \
        empty notset nodata novalue notavailable notapplicable notknown notreported";
    match cell {
        // A spreadsheet's errors, such as `#DIV/0!` and `#NAME?`.
        Cell::Text([b'#', b'A'..=b'Z', .., b'!' | b'?']) => true,
        Cell::Text(text) if text.len() <= 20 && !text.iter().any(u8::is_ascii_digit) => {
            let Ok(text) = str::from_utf8(text) else { return false };
            let is_mark = |sign: char| " .-_/#?*<>()[]–—\u{a0}".contains(sign);
            let letters = text.replace(is_mark, "");
            letters.is_empty() || WORDS.split(' ').any(|word| word.eq_ignore_ascii_case(&letters))
        }
        _ => false,
    }
}

/// Visits the items of a list that is spelled like `[0.5, 1.5]`, or else the cell itself.
#[inline]
pub(super) fn each_item<'a>(cell: Cell<'a>, mut visit: impl FnMut(Cell<'a>)) {
    let Cell::Text([b'[', items @ .., b']']) = cell else { return visit(cell) };
    let items = items.split(|&byte| byte == b',' || byte.is_ascii_whitespace());
    items.filter(|item| !item.is_empty()).map(Cell::Text).for_each(visit);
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
        Cell::Missing | Cell::Time(_) | Cell::Typed(..) | Cell::Feature { .. } => return None,
    };
    (value.abs() <= MAX_MAGNITUDE).then_some(value)
}

/// One to eight digits, read without a loop: their count is hard to predict.
#[inline(always)]
pub fn digits(text: &[u8]) -> Option<u32> {
    packed_digits(packed(text)?, text.len())
}

/// Up to eight bytes of digits around at most one point, perhaps after a minus sign.
#[inline(always)]
pub fn short_decimal(text: &[u8]) -> Option<f64> {
    let minus = text.first() == Some(&b'-');
    let size = &text[usize::from(minus)..];
    let (size, valid) = packed_decimal(packed(size)?, size.len() as u64);
    valid.then_some(f64::from_bits(size.to_bits() | u64::from(minus) << 63))
}

/// One to eight bytes as a word.
#[inline(always)]
fn packed(text: &[u8]) -> Option<u64> {
    let len = text.len();
    Some(match (text.first_chunk(), text.last_chunk()) {
        _ if len == 0 || len > 8 => return None,
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_le_bytes(head))
                | u64::from(u32::from_le_bytes(tail)) << (8 * (len - 4))
        }
        _ => {
            let byte = |at: usize| u64::from(text[at]) << (8 * at);
            byte(0) | byte(len / 2) | byte(len - 1)
        }
    })
}

/// NaN if the text is no number.
#[inline(never)]
fn spelled_number(text: &[u8]) -> f64 {
    short_decimal(text).unwrap_or_else(|| {
        let text = text.trim_ascii();
        fast_float2::parse(text)
            .unwrap_or_else(|_| boolean(Cell::Text(text)).map_or(f64::NAN, f64::from))
    })
}

/// The shortest decimal that stands for a single-precision `value`.
pub fn widened(value: f32) -> f64 {
    fast_float2::parse(zmij::Buffer::new().format(value)).unwrap_or(value.into())
}

/// A timestamp as seconds since 1970, a duration in seconds, or a number as it is.
/// Without `day_first`, a date whose day
/// and month could be swapped gives nothing.
pub fn seconds(cell: Cell, day_first: Option<bool>) -> Option<f64> {
    match cell {
        Cell::Time(time) => Some(time.instant()),
        Cell::Text(text) => number(cell).or_else(|| {
            let orders = [day_first.unwrap_or(true), day_first.unwrap_or(false)];
            let [a, b] = orders.map(|order| time::parse(text, order).map(|t| t.time.instant()));
            if a == b { a } else { a.xor(b) }.or_else(|| time::duration(text))
        }),
        _ => number(cell),
    }
}

/// Hands `read` the cell's text as a category: `7`, `7.0` and `"7"` agree, as do all spellings
/// of a truth value. A missing value is empty.
#[inline]
pub(super) fn with_spelling<T>(cell: Cell, read: impl FnOnce(&[u8]) -> T) -> T {
    let (mut whole, mut fraction, spelled);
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
        Cell::Time(time) => {
            spelled = format!("{time:#}");
            spelled.as_bytes()
        }
        Cell::Typed(Type::Uuid, bytes) if let Ok(bytes) = bytes.try_into() => {
            let hex = format!("{:032x}", u128::from_be_bytes(bytes));
            spelled = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
            spelled.as_bytes()
        }
        Cell::Typed(_, text) => respelled(text),
    })
}

fn truth(value: bool) -> &'static [u8] {
    if value { b"true" } else { b"false" }
}

/// Whether text is sure to be its own spelling, by a test that is quicker than finding out.
#[inline(always)]
pub(super) fn is_plain(text: &[u8]) -> bool {
    match text {
        [] | [.., b'.', _] | [b' ', ..] | [.., b' '] => false,
        [first, ..] => (text.len() > 5) | !KEYWORD_STARTS[usize::from(*first)],
    }
}

/// [`is_plain`] for the first `len` bytes of `word`, one to eight, without a branch.
#[inline(always)]
pub(super) fn is_packed_plain(word: u64, len: u64) -> bool {
    let (first, ending) = (word & 0xFF, word << (64u64.wrapping_sub(len << 3) % 64));
    let is_padded = (first == u64::from(b' ')) | (ending >> 56 == u64::from(b' '));
    let has_decimal = ending >> 48 & 0xFF == u64::from(b'.');
    !is_padded & !has_decimal & ((len > 5) | !may_start_keyword(first))
}

/// `text` without the spaces around it.
#[inline(always)]
pub(super) fn unpadded(mut text: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] | [rest @ .., b' '] = text {
        text = rest;
    }
    text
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

/// A cell as it was written, if it was written as text.
pub fn word(cell: Cell) -> String {
    match cell {
        Cell::Text(text) => String::from_utf8_lossy(text).into_owned(),
        _ => String::from_utf8_lossy(&spell(cell)).into_owned(),
    }
}
