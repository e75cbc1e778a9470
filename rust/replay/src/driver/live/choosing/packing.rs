//! Raw records as bytes, which take a small part of the memory of a list of their own.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records, Type};
use onepass_core::encode::cells;

const MISSING: u8 = 0;
const TEXT: u8 = 1;
const INTEGER: u8 = 2;
const NUMBER: u8 = 3;
const BOOL: u8 = 4;
/// Followed by the other types of [`Type::ALL`].
const FIRST_TYPED: u8 = 5;

/// For each cell: its kind, then its field's name and its value, each after its length.
pub(super) fn pack(records: &impl Records, record: usize) -> Vec<u8> {
    let mut out = Vec::new();
    records.visit(record, |field, cell| {
        let mut put = |kind: u8, value: &[u8]| {
            out.push(kind);
            for part in [records.fields()[field].as_bytes(), value] {
                out.extend((part.len() as u32).to_le_bytes());
                out.extend(part);
            }
        };
        match cell {
            Cell::Missing => put(MISSING, &[]),
            Cell::Text(text) => put(TEXT, text),
            Cell::Integer(whole) => put(INTEGER, &whole.to_le_bytes()),
            Cell::Number(number) => put(NUMBER, &number.to_le_bytes()),
            Cell::Bool(flag) => put(BOOL, &[flag.into()]),
            Cell::Typed(kind, bytes) => put(FIRST_TYPED + kind as u8, bytes),
            // Only the readers of logs give these.
            Cell::Time(_) | Cell::Feature { .. } => put(TEXT, &cells::spell(cell)),
        }
    });
    out.shrink_to_fit();
    out
}

/// Appends a packed record to `list`.
pub(super) fn unpack(mut bytes: &[u8], list: &mut RecordList) {
    while let Some((name, cell)) = next_cell(&mut bytes) {
        let field = list.field(name);
        list.push(field, cell);
    }
    list.end_record();
}

fn next_cell<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], Cell<'a>)> {
    let kind = *bytes.split_off_first()?;
    let mut part = || {
        let len = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
        bytes.split_off(..len as usize)
    };
    let (name, value) = (part()?, part()?);
    let cell = match kind {
        MISSING => Cell::Missing,
        TEXT => Cell::Text(value),
        INTEGER => Cell::Integer(i64::from_le_bytes(value.try_into().ok()?)),
        NUMBER => Cell::Number(f64::from_le_bytes(value.try_into().ok()?)),
        BOOL => Cell::Bool(value == [1]),
        _ => Cell::Typed(*Type::ALL.get(usize::from(kind - FIRST_TYPED))?, value),
    };
    Some((name, cell))
}
