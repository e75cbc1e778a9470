//! Cells with their types, on their way to a file. A checkpoint's predictions are in this form.
//!
//! Each item is a tag and eight bytes: a value, or the length of the bytes that follow.

use std::io::{self, BufRead, Read};

use arrow_schema::DataType;
use onepass_core::data::records::{Cell, Type};
use onepass_core::data::timestamp::Timestamp;

const MISSING: u8 = 0;
const TEXT: u8 = 1;
const INTEGER: u8 = 2;
const NUMBER: u8 = 3;
const BOOL: u8 = 4;
/// Whole seconds without a zone.
const PLAIN_TIME: u8 = 5;
/// No cell: the number of cells in each row from here on.
const WIDTH: u8 = 6;
/// No cell: the Arrow type of the next cell's column as text, which is empty if it has none.
const DECLARATION: u8 = 7;
/// The wall clock, the nanoseconds and, if there is one, the offset.
const TIME: u8 = 8;
/// This and the tags after it are the [`Type`]s.
const TYPED: u8 = 9;
const HEAD_BYTES: usize = 9;

fn push_word(tag: u8, word: u64, out: &mut Vec<u8>) {
    out.push(tag);
    out.extend(word.to_le_bytes());
}

fn push_bytes(tag: u8, bytes: &[u8], out: &mut Vec<u8>) {
    push_word(tag, bytes.len() as u64, out);
    out.extend(bytes);
}

pub fn push(cell: Cell, out: &mut Vec<u8>) {
    match cell {
        Cell::Missing => push_word(MISSING, 0, out),
        Cell::Integer(value) => push_word(INTEGER, value as u64, out),
        Cell::Number(value) => push_word(NUMBER, value.to_bits(), out),
        Cell::Bool(value) => push_word(BOOL, value.into(), out),
        Cell::Text(text) | Cell::Feature { name: text, .. } => push_bytes(TEXT, text, out),
        Cell::Typed(kind, bytes) => push_bytes(TYPED + kind as u8, bytes, out),
        Cell::Time(time) if time == time.truncated() => {
            push_word(PLAIN_TIME, time.wall as u64, out)
        }
        Cell::Time(time) => {
            let offset = time.offset().into_iter().flat_map(i32::to_le_bytes);
            let clock = time.wall.to_le_bytes().into_iter().chain(time.nanoseconds.to_le_bytes());
            push_bytes(TIME, &clock.chain(offset).collect::<Vec<_>>(), out);
        }
    }
}

pub fn announce(columns: usize, out: &mut Vec<u8>) {
    push_word(WIDTH, columns as u64, out);
}

pub fn declare(kind: Option<&DataType>, out: &mut Vec<u8>) {
    push_bytes(DECLARATION, kind.map(DataType::to_string).unwrap_or_default().as_bytes(), out);
}

/// What the packed form holds.
pub enum Item<'a> {
    Cell(Cell<'a>),
    Declaration(Option<DataType>),
    Width(usize),
}

impl<'a> Item<'a> {
    /// Reads the next item, if there is one, and appends it to `raw` as it was written.
    #[inline]
    pub fn read(packed: &mut impl BufRead, raw: &'a mut Vec<u8>) -> io::Result<Option<Self>> {
        if packed.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut head = [0; HEAD_BYTES];
        packed.read_exact(&mut head)?;
        raw.extend(head);
        let [tag, word @ ..] = head;
        let word = u64::from_le_bytes(word);
        let start = raw.len();
        if matches!(tag, TEXT | DECLARATION..) {
            packed.take(word).read_to_end(raw)?;
        }
        Self::of(tag, word, &raw[start..]).map(Some).ok_or(io::ErrorKind::InvalidData.into())
    }

    #[inline]
    fn of(tag: u8, word: u64, bytes: &'a [u8]) -> Option<Self> {
        Some(Self::Cell(match tag {
            WIDTH => return Some(Self::Width(word as usize)),
            DECLARATION => {
                return Some(Self::Declaration(str::from_utf8(bytes).ok()?.parse().ok()));
            }
            MISSING => Cell::Missing,
            TEXT => Cell::Text(bytes),
            INTEGER => Cell::Integer(word as i64),
            NUMBER => Cell::Number(f64::from_bits(word)),
            BOOL => Cell::Bool(word != 0),
            PLAIN_TIME => Cell::Time(Timestamp::new(word as i64, 0, None)),
            TIME => {
                let (wall, rest) = bytes.split_first_chunk()?;
                let (nanoseconds, offset) = rest.split_first_chunk()?;
                let offset = offset.try_into().ok().map(i32::from_le_bytes);
                let wall = i64::from_le_bytes(*wall);
                Cell::Time(Timestamp::new(wall, u32::from_le_bytes(*nanoseconds), offset))
            }
            TYPED.. => Cell::Typed(*Type::ALL.get(usize::from(tag - TYPED))?, bytes),
        }))
    }
}

/// Visits each item of rows of so many `columns`, with its column.
pub fn unpack(
    mut packed: impl BufRead,
    columns: usize,
    mut visit: impl FnMut(usize, Item) -> io::Result<()>,
) -> io::Result<()> {
    let mut raw = Vec::new();
    let mut column = 0;
    while let Some(item) = Item::read(&mut packed, &mut raw)? {
        let next = column + usize::from(matches!(item, Item::Cell(_)));
        visit(column, item)?;
        column = if next == columns { 0 } else { next };
        raw.clear();
    }
    Ok(())
}
