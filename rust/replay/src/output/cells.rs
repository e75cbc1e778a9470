//! Rows of cells as bytes: separated text, or a packed form that keeps their types.

use std::borrow::Cow;

use arrow_schema::DataType;
use onepass_core::data::records::{Cell, Type};
use onepass_core::encode::cells;

use super::packed;

/// How cells are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Separated values. For a terminal, control characters are escaped.
    Text { separator: u8, terminal: bool },
    /// With their types, as [`packed`] describes.
    Packed,
}

/// Rows in one [`Style`].
#[derive(Default)]
pub struct RowBuffer {
    pub bytes: Vec<u8>,
    /// How many of its cells were given an apostrophe, so that a spreadsheet does not run them.
    pub guarded: u64,
}

impl RowBuffer {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.guarded = 0;
    }
}

impl Style {
    #[inline]
    pub fn push(self, cell: Cell, out: &mut RowBuffer) {
        let bytes = &mut out.bytes;
        let Self::Text { separator, terminal } = self else { return packed::push(cell, bytes) };
        match cell {
            Cell::Missing => {}
            Cell::Number(value) => bytes.extend(zmij::Buffer::new().format(value).as_bytes()),
            Cell::Integer(value) => bytes.extend(itoa::Buffer::new().format(value).as_bytes()),
            _ if terminal => push_text(&printable(&as_text(cell)), separator, out),
            _ => push_text(&as_text(cell), separator, out),
        }
        out.bytes.push(separator);
    }

    /// Appends a cell of a row that was read back.
    pub fn push_written(self, cell: &[u8], out: &mut RowBuffer) {
        out.bytes.extend(cell);
        if let Self::Text { separator, .. } = self {
            out.bytes.push(separator);
        }
    }

    /// The number in a cell of a row that was read back.
    pub fn written_number(self, cell: &[u8]) -> f64 {
        match self {
            Self::Text { .. } => fast_float2::parse(cell).ok(),
            Self::Packed => cell.last_chunk().copied().map(f64::from_le_bytes),
        }
        .unwrap_or(f64::NAN)
    }

    /// Tells whoever reads rows back that the next rows have `columns` cells. Text shows that by itself.
    pub fn announce(self, columns: usize, out: &mut RowBuffer) {
        if self == Self::Packed {
            packed::announce(columns, &mut out.bytes);
        }
    }

    /// States the Arrow type of the next cell's column, if it has one. Text has no types.
    pub fn declare(self, kind: Option<&DataType>, out: &mut RowBuffer) {
        if self == Self::Packed {
            packed::declare(kind, &mut out.bytes);
        }
    }

    #[inline]
    pub fn end_row(self, out: &mut RowBuffer) {
        if let (Self::Text { .. }, Some(separator)) = (self, out.bytes.last_mut()) {
            *separator = b'\n';
        }
    }
}

/// A cell as it came if it is text, and otherwise in its usual spelling.
#[inline]
pub fn as_text(cell: Cell<'_>) -> Cow<'_, [u8]> {
    match (cell, cell.untyped()) {
        (Cell::Typed(Type::Binary, bytes), _) if str::from_utf8(bytes).is_err() => {
            bytes.iter().flat_map(|byte| format!("{byte:02x}").into_bytes()).collect()
        }
        (_, Cell::Text(text)) => text.into(),
        (_, Cell::Time(time)) => time.to_string().into_bytes().into(),
        _ => cells::spell(cell),
    }
}

/// Whether a spreadsheet could run the cell as a formula that does harm. A number cannot, nor can
/// an id such as `-L0QRbjo`, which has nothing to call a function or a program with.
fn is_formula(text: &[u8]) -> bool {
    let is_harmless = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
    matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', ..])
        && !str::from_utf8(text).is_ok_and(|text| text.chars().all(is_harmless))
        && cells::number(Cell::Text(text)).is_none()
}

fn push_text(text: &[u8], separator: u8, out: &mut RowBuffer) {
    // Spreadsheets also split at semicolons and tabs, whatever the file's own separator.
    let special = |byte: &u8| *byte == separator || b"\"\n\r\t;".contains(byte);
    let quote = text.iter().any(special).then_some(b'"');
    out.bytes.extend(quote);
    if is_formula(text) {
        out.bytes.push(b'\'');
        out.guarded += 1;
    }
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.bytes.extend(piece);
        out.bytes.extend(piece.last().filter(|&&byte| byte == b'"'));
    }
    out.bytes.extend(quote);
}

fn printable(text: &[u8]) -> Vec<u8> {
    let show = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    String::from_utf8_lossy(text).chars().map(show).collect::<String>().into_bytes()
}
