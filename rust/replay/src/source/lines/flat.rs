//! A shortcut for the commonest JSON line: one flat object without escapes. It goes from quote to
//! quote, and leaves any other line, right or wrong, to the full parser.

use jiter::Jiter;
use onepass_core::base::simd::{Simd, SimdBase, SimdMask};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;
use onepass_core::dispatch;
use onepass_core::encode::cells;

use super::json::MAX_NAME_BYTES;
use crate::source::MAX_COLUMNS;
use crate::source::positions::{Positions, load};

/// Finds the quotes, backslashes and control characters of `text`.
pub fn find_marks(text: &[u8], marks: &mut Positions) {
    marks.truncate(0);
    dispatch!(simd => push_marks(simd, text, marks));
}

#[inline(always)]
fn push_marks<S: Simd>(simd: S, text: &[u8], marks: &mut Positions) {
    for at in (0..text.len()).step_by(64) {
        let bytes = load(simd, text, at);
        let found = bytes.simd_eq(b'"') | bytes.simd_eq(b'\\') | bytes.simd_lt(b' ');
        marks.push_bits(simd, found.to_bitmask(), at as u32);
    }
}

/// Adds the cells of the UTF-8 line at `start`, whose marks come first in `marks`, and returns how
/// many marks it has. If it gives up, some cells may have been added.
#[inline(always)]
pub fn record(text: &[u8], start: usize, marks: &[u32], list: &mut RecordList) -> Option<usize> {
    let mark = |index: usize| marks.get(index).map(|&at| at as usize);
    let quote = |index: usize| mark(index).filter(|&at| text[at] == b'"');
    let mut next = 1;
    let mut open = quote(0)?;
    if text[start..open] != *b"{" {
        return None;
    }
    while next < MAX_COLUMNS {
        let close = quote(next).filter(|close| close - open <= MAX_NAME_BYTES)?;
        let mut stop = mark(next + 1)?;
        let value = match text[close + 1..stop] {
            [b':', b' ', ..] => close + 3,
            [b':', ..] => close + 2,
            _ => return None,
        };
        // The value reaches from `value` to `end`, and what follows it up to `stop`.
        let quoted = value == stop && text[stop] == b'"';
        let mut end = value;
        if quoted {
            (end, stop) = (quote(next + 2)? + 1, mark(next + 3)?);
            next += 2;
        }
        next += 2;
        let (bare, last) = match (&text[end..stop], &text[stop..]) {
            ([bare @ .., b','] | [bare @ .., b',', b' '], [b'"', ..]) => (bare, None),
            ([bare @ .., b'}'], [b'\n', ..]) => (bare, Some(next)),
            ([bare @ .., b'}'], [b'\r', b'\n', ..]) => (bare, Some(next + 1)),
            _ => return None,
        };
        let (cell, span) = match bare {
            [] if quoted => (Cell::Text(&[]), value + 1..end - 1),
            _ if quoted => return None,
            b"null" => (Cell::Missing, 0..0),
            b"true" | b"false" => (Cell::Bool(bare[0] == b't'), 0..0),
            _ if is_number(bare) => (Cell::Text(&[]), value..value + bare.len()),
            _ => return None,
        };
        let field = list.field(&text[open + 1..close]);
        list.push_span(field, cell, span);
        if last.is_some() {
            return last;
        }
        open = stop;
    }
    None
}

#[inline(always)]
fn is_number(text: &[u8]) -> bool {
    (cells::digits(text).is_some() && ((text[0] != b'0') | (text.len() == 1)))
        || Jiter::new(text).next_number_bytes().is_ok_and(|number| number.len() == text.len())
}
