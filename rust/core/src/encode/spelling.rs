//! Which cells of a column are the same value, whatever container they came in.
//!
//! A frame holds a time or a decimal as a number, Python as an object, and a file as text in any
//! of several spellings. [`Spelling::resolve`] turns all of those into one cell.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{cells, infer, time};
use crate::data::records::{Cell, Type, UUID_BYTES};

/// A decimal with more digits than these can differ from another that is the same float.
const FLOAT_DIGITS: usize = 17;

/// How much of a cell's spelling counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Spelling {
    /// All of it, as in format 1: each value is the bytes or the number that its container had.
    #[default]
    Container,
    /// As [`Self::Text`], until the column's first values settle it.
    Unsettled,
    /// That of text, without the spaces around it. A value with a type of its own is its value.
    Text,
    /// Text that spells a number, a time of day or a duration is its value too.
    Numbers,
    /// Text that spells a timestamp is its value too.
    Times,
}

impl Spelling {
    /// The one cell for the value of `cell`.
    #[inline(always)]
    pub fn resolve(self, cell: Cell, day_first: Option<bool>) -> Cell {
        match (self, cell) {
            (Self::Container, Cell::Text(_)) | (_, Cell::Integer(_)) => cell,
            (Self::Text, Cell::Text(text)) => Cell::Text(cells::unpadded(text)),
            (_, Cell::Text(text)) => self.convert(Cell::Text(cells::unpadded(text)), day_first),
            _ => self.convert(cell, day_first),
        }
    }

    fn convert(self, cell: Cell, day_first: Option<bool>) -> Cell {
        match (self, cell) {
            (Self::Container, Cell::Time(time)) => Cell::Time(time.truncated()),
            (Self::Container, Cell::Typed(kind, bytes)) => kind.in_format_1(bytes),
            (Self::Container, _) => cell,
            (_, Cell::Number(value)) => Cell::Number(as_meant(value)),
            (Self::Numbers, Cell::Text(text))
            | (_, Cell::Typed(Type::Decimal | Type::Duration | Type::TimeOfDay, text)) => {
                as_number(text)
            }
            (Self::Times, Cell::Text(text))
            | (_, Cell::Typed(Type::DateTime | Type::Datetime64, text)) => {
                time::read(text, day_first).map_or(Cell::Text(text), Cell::Time)
            }
            // polars has no UUIDs, and keeps those of a file as their bytes.
            (_, Cell::Typed(Type::Binary, bytes))
                if bytes.len() == UUID_BYTES && !is_text(bytes) =>
            {
                Cell::Typed(Type::Uuid, bytes)
            }
            _ => match cell.untyped() {
                Cell::Text(text) => Cell::Text(cells::unpadded(text)),
                cell => cell,
            },
        }
    }
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control))
}

/// The decimal that a float stands for: 0.1 for the `float32` nearest to it, and 0.3 for 0.1 + 0.2.
fn as_meant(value: f64) -> f64 {
    if value.fract() == 0.0 || !value.is_finite() {
        return value;
    }
    if f64::from(value as f32) == value {
        return cells::widened(value as f32);
    }
    let rounded = (value * 1e6).round() / 1e6;
    if (rounded - value).abs() <= f64::EPSILON * value.abs() { rounded } else { value }
}

/// The number in `text`. Whole numbers keep their leading zeros, and long ones all their digits.
fn as_number(text: &[u8]) -> Cell<'_> {
    if let Some(seconds) = time::duration(text) {
        return Cell::Number(as_meant(seconds));
    }
    let trimmed = without_trailing_zeros(text);
    let figures = trimmed.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let digits = figures.filter(|byte| byte.is_ascii_digit()).skip_while(|&&byte| byte == b'0');
    let is_id = cells::is_whole(trimmed) || infer::is_hex_id(Cell::Text(text));
    match fast_float2::parse(trimmed) {
        Ok(value) if !is_id && digits.count() <= FLOAT_DIGITS => Cell::Number(as_meant(value)),
        _ => Cell::Text(trimmed),
    }
}

/// `1.5` for `1.50`, and `3` for `3.00`.
fn without_trailing_zeros(text: &[u8]) -> &[u8] {
    let Some(point) = text.iter().position(|&byte| byte == b'.') else { return text };
    let (whole, fraction) = (&text[..point], &text[point + 1..]);
    if !cells::is_whole(whole) || !fraction.iter().all(u8::is_ascii_digit) {
        return text;
    }
    fraction
        .iter()
        .rposition(|&digit| digit != b'0')
        .map_or(whole, |last| &text[..point + last + 2])
}

/// How the numbers in the sample of a column of categories are spelled.
#[derive(Clone, Default)]
pub(super) struct SpelledNumbers {
    /// By value, how the first text with that value was spelled.
    spellings: FxHashMap<Vec<u8>, Vec<u8>>,
    /// Whether one came as a number and not as text.
    has_typed: bool,
    /// Whether one is text that its value would not be spelled as, such as `1.50`.
    has_padded: bool,
    /// Whether two texts have one value, as the versions `1.1` and `1.10` do.
    collide: bool,
}

impl SpelledNumbers {
    pub fn add(&mut self, cell: Cell) {
        match cell {
            Cell::Number(_) | Cell::Typed(Type::Decimal | Type::Duration | Type::TimeOfDay, _) => {
                self.has_typed = true;
            }
            Cell::Text(text @ [b'0'..=b'9' | b'-', ..]) if !cells::is_whole(text) => {
                let written = cells::spell(cell).into_owned();
                let value = cells::spell(as_number(text)).into_owned();
                self.has_padded |= written != value;
                self.collide |= *self.spellings.entry(value).or_insert(written.clone()) != written;
            }
            _ => {}
        }
    }

    /// Whether they are to be told apart by value, and not by spelling.
    pub fn stand_for_values(&self) -> bool {
        !self.collide && (self.has_typed || self.has_padded && self.spellings.len() > 1)
    }
}
