//! Ids on their way from a log to its predictions, with the type that they came in.

use arrow_schema::{DataType, TimeUnit};
use onepass_core::data::records::{Cell, Type};
use onepass_core::data::timestamp::Timestamp;
use onepass_core::encode::cells;

use super::{RowBuffer, Style};
use crate::source::{Block, Parsed};

/// One id column of a block.
pub struct IdColumn<'a> {
    block: &'a Block,
    field: Option<usize>,
    /// The type that Parquet is to give it, if the block is a frame.
    kind: Option<DataType>,
}

impl<'a> IdColumn<'a> {
    pub fn new(block: &'a Block, name: &str) -> Self {
        let field = block.field(name);
        let kind = match (block.records(), field) {
            (Parsed::Frame(frame), Some(field)) => frame.data_type(field).and_then(storable),
            _ => None,
        };
        Self { block, field, kind }
    }

    /// States the column's type, before the first of its cells.
    pub fn declare(&self, style: Style, out: &mut RowBuffer) {
        style.declare(self.kind.as_ref(), out);
    }

    /// Appends the id of a record. Where a cell is a mere number, its type says how it is spelled.
    #[inline]
    pub fn push(&self, record: usize, style: Style, out: &mut RowBuffer) {
        let cell = self.field.map_or(Cell::Missing, |field| self.block.cell(record, field));
        match (&self.kind, cell) {
            (Some(DataType::Float32), Cell::Number(value)) => {
                style.push(Cell::Number(cells::widened(value as f32)), out);
            }
            (Some(DataType::Date32), Cell::Time(day)) => {
                style.push(Cell::Typed(Type::DateTime, format!("{day:#}").as_bytes()), out);
            }
            (Some(DataType::Time32(_) | DataType::Time64(_)), Cell::Number(seconds)) => {
                let nanoseconds = (seconds.fract() * 1e9).round() as u32;
                let time = Timestamp::new(seconds as i64, nanoseconds, None).to_string();
                let clock = time.split(' ').next_back().unwrap_or_default();
                style.push(Cell::Typed(Type::TimeOfDay, clock.as_bytes()), out);
            }
            (Some(DataType::Binary), Cell::Text(bytes)) => {
                style.push(Cell::Typed(Type::Binary, bytes), out);
            }
            _ => style.push(cell, out),
        }
    }
}

/// The nearest type that a Parquet file can hold. Nothing if the cells themselves tell it.
fn storable(kind: &DataType) -> Option<DataType> {
    use DataType::*;
    Some(match kind {
        Float16 => Float32,
        Date64 => Date32,
        Time32(_) => Time32(TimeUnit::Millisecond),
        Timestamp(TimeUnit::Second, zone) => Timestamp(TimeUnit::Millisecond, zone.clone()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Decimal32(_, ..0) | Decimal64(_, ..0) | Decimal128(_, ..0) | Decimal256(_, ..0) => Utf8,
        Null | Interval(_) => return None,
        _ if kind.is_primitive() || *kind == Boolean => kind.clone(),
        _ => return None,
    })
}
