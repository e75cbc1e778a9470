//! Rows of cells as bytes: separated text, or a packed form that keeps their types.

use std::io::{self, BufRead, Read};

use onepass_core::data::records::Cell;
use onepass_core::encode::cells;

const MISSING: u8 = 0;
const TEXT: u8 = 1;
const INTEGER: u8 = 2;
const NUMBER: u8 = 3;
const BOOL: u8 = 4;
const TIME: u8 = 5;
/// No cell: the number of cells in each row from here on.
const WIDTH: u8 = 6;
const HEAD_BYTES: usize = 9;

/// How cells are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Separated values. For a terminal, control characters are escaped.
    Text { separator: u8, terminal: bool },
    /// A type, then eight bytes or a length and text.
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
        let Self::Text { separator, terminal } = self else { return pack(cell, bytes) };
        match cell {
            Cell::Missing => {}
            Cell::Number(value) => bytes.extend(zmij::Buffer::new().format(value).as_bytes()),
            Cell::Integer(value) => bytes.extend(itoa::Buffer::new().format(value).as_bytes()),
            Cell::Text(text) if terminal => push_text(&printable(text), separator, out),
            Cell::Text(text) => push_text(text, separator, out),
            _ => push_text(&cells::spell(cell), separator, out),
        }
        out.bytes.push(separator);
    }

    /// Appends a cell of a [`WrittenRow`].
    pub fn push_written(self, cell: &[u8], out: &mut RowBuffer) {
        out.bytes.extend(cell);
        if let Self::Text { separator, .. } = self {
            out.bytes.push(separator);
        }
    }

    /// The number in a cell of a [`WrittenRow`].
    pub fn written_number(self, cell: &[u8]) -> f64 {
        match self {
            Self::Text { .. } => fast_float2::parse(cell).ok(),
            Self::Packed => cell.last_chunk().copied().map(f64::from_le_bytes),
        }
        .unwrap_or(f64::NAN)
    }

    /// Tells a [`WrittenRow`] that the next rows have `columns` cells. Text shows that by itself.
    pub fn announce(self, columns: usize, out: &mut RowBuffer) {
        if self == Self::Packed {
            out.bytes.push(WIDTH);
            out.bytes.extend((columns as u64).to_le_bytes());
        }
    }

    #[inline]
    pub fn end_row(self, out: &mut RowBuffer) {
        if let (Self::Text { .. }, Some(separator)) = (self, out.bytes.last_mut()) {
            *separator = b'\n';
        }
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

fn pack(cell: Cell, out: &mut Vec<u8>) {
    let (kind, word, text): (_, _, &[u8]) = match cell {
        Cell::Missing => (MISSING, 0, &[]),
        Cell::Text(text) | Cell::Feature { name: text, .. } => (TEXT, text.len() as u64, text),
        Cell::Integer(value) => (INTEGER, value as u64, &[]),
        Cell::Number(value) => (NUMBER, value.to_bits(), &[]),
        Cell::Bool(value) => (BOOL, value.into(), &[]),
        Cell::Time(seconds) => (TIME, seconds as u64, &[]),
    };
    out.push(kind);
    out.extend(word.to_le_bytes());
    out.extend(text);
}

/// Visits each packed cell with its column.
pub fn unpack(
    mut packed: impl BufRead,
    columns: usize,
    mut visit: impl FnMut(usize, Cell) -> io::Result<()>,
) -> io::Result<()> {
    let (mut text, mut head) = (Vec::new(), [0; HEAD_BYTES]);
    for column in (0..columns).cycle() {
        if packed.fill_buf()?.is_empty() {
            break;
        }
        packed.read_exact(&mut head)?;
        let [kind, word @ ..] = head;
        let word = u64::from_le_bytes(word);
        let cell = match kind {
            TEXT => {
                text.clear();
                (&mut packed).take(word).read_to_end(&mut text)?;
                Cell::Text(&text)
            }
            INTEGER => Cell::Integer(word as i64),
            NUMBER => Cell::Number(f64::from_bits(word)),
            BOOL => Cell::Bool(word != 0),
            TIME => Cell::Time(word as i64),
            _ => Cell::Missing,
        };
        visit(column, cell)?;
    }
    Ok(())
}

/// Reads rows back, each cell as the bytes that were written for it.
pub struct WrittenRow {
    columns: usize,
    bytes: Vec<u8>,
}

impl WrittenRow {
    /// For rows that have `columns` cells until another number is announced.
    pub fn new(columns: usize) -> Self {
        Self { columns, bytes: Vec::new() }
    }

    /// The next row, if there is one.
    pub fn read(
        &mut self,
        style: Style,
        rows: &mut impl BufRead,
    ) -> io::Result<Option<Vec<&[u8]>>> {
        self.bytes.clear();
        match style {
            Style::Text { separator, .. } => self.read_text(separator, rows),
            Style::Packed => self.read_packed(rows),
        }
    }

    fn read_text(
        &mut self,
        separator: u8,
        rows: &mut impl BufRead,
    ) -> io::Result<Option<Vec<&[u8]>>> {
        let mut quoted = false;
        while let len @ 1.. = rows.read_until(b'\n', &mut self.bytes)? {
            let line = &self.bytes[self.bytes.len() - len..];
            quoted ^= memchr::memchr_iter(b'"', line).count() % 2 == 1;
            if !quoted {
                let ends_cell = |&byte: &u8| {
                    quoted ^= byte == b'"';
                    byte == separator && !quoted
                };
                self.bytes.pop();
                return Ok(Some(self.bytes.split(ends_cell).collect()));
            }
        }
        Ok(None)
    }

    fn read_packed(&mut self, rows: &mut impl BufRead) -> io::Result<Option<Vec<&[u8]>>> {
        let (mut bounds, mut head) = (vec![0], [0; HEAD_BYTES]);
        while bounds.len() <= self.columns {
            if rows.fill_buf()?.is_empty() {
                return Ok(None);
            }
            rows.read_exact(&mut head)?;
            let [kind, word @ ..] = head;
            let word = u64::from_le_bytes(word);
            if kind == WIDTH {
                self.columns = word as usize;
                continue;
            }
            self.bytes.extend(head);
            rows.take(if kind == TEXT { word } else { 0 }).read_to_end(&mut self.bytes)?;
            bounds.push(self.bytes.len());
        }
        Ok(Some(bounds.windows(2).map(|pair| &self.bytes[pair[0]..pair[1]]).collect()))
    }
}
