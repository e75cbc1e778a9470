//! Formats with one record a line, which may leave fields out.

pub mod arff;
pub mod decisions;
pub mod dsjson;
mod flat;
pub mod json;
pub mod libffm;
pub mod libsvm;
pub mod vw;
pub mod vw_cb;
pub mod w3c;
mod words;

use onepass_core::data::records::Cell;
use onepass_core::encode::cells;

/// The field of features that have no namespace.
const UNNAMED: &[u8] = b"";

/// A label as a number if it spells one, so that `+1` and `1` agree.
#[inline]
fn label(text: &[u8]) -> Cell<'_> {
    match text {
        b"-1" => Cell::Integer(-1),
        b"+1" => Cell::Integer(1),
        _ => match cells::number(Cell::Text(text)) {
            Some(whole) if (whole as i32) as f64 == whole => Cell::Integer(whole as i64),
            Some(number) => Cell::Number(number),
            None => Cell::Text(text),
        },
    }
}

/// The value of a feature, which may be NaN or infinite.
#[inline(always)]
fn value(text: &[u8]) -> Option<f64> {
    match cells::digits(text) {
        Some(whole) => Some(whole.into()),
        None => fast_float2::parse(text).ok(),
    }
}

/// Whether `word` is `name:number`.
fn is_pair(word: &[u8]) -> bool {
    memchr::memchr(b':', word).is_some_and(|colon| value(&word[colon + 1..]).is_some())
}

fn words_of(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The lines that are not blank, each with its line break and its number from 0.
fn numbered_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], u32)> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text);
    let lines = ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..=end]);
    lines.zip(0..).filter(|(line, _)| !line.trim_ascii_start().is_empty())
}
