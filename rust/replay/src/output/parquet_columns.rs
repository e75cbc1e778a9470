//! The Arrow type of a column of cells, and its values in that type.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, BooleanBuilder, FixedSizeBinaryBuilder, StringBuilder};
use arrow_array::types::Decimal256Type;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, make_array};
use arrow_schema::{ArrowError, DataType, Field, TimeUnit, extension};
use onepass_core::data::records::{Cell, Type};
use onepass_core::encode::{cells, time};

use super::cells::as_text;
use crate::source::ticks_per_second;

/// Wide enough for every type that is a whole number underneath.
type Wide = <Decimal256Type as ArrowPrimitiveType>::Native;

const UUID: DataType = DataType::FixedSizeBinary(16);
/// Python's decimals get 38 digits, and at most this many of them on either side of the point.
const DECIMAL_DIGITS: (u8, usize) = (38, 19);

/// What is known of a column's type.
#[derive(Clone, Default)]
pub struct ColumnType {
    /// The type that every input so far has declared. The inner value is absent if they differ.
    declared: Option<Option<DataType>>,
    /// The narrowest type that holds every cell so far.
    seen: Option<DataType>,
}

impl ColumnType {
    pub fn declare(&mut self, kind: Option<DataType>) {
        let agrees = self.declared.as_ref().is_none_or(|known| *known == kind);
        self.declared = Some(kind.filter(|_| agrees));
    }

    pub fn add(&mut self, cell: Cell) {
        use DataType::*;
        self.declared.get_or_insert(None);
        let Some(kind) = own_type(cell) else { return };
        self.seen = Some(match (self.seen.take(), kind) {
            (Some(Decimal128(digits, a)), Decimal128(_, b)) => Decimal128(digits, a.max(b)),
            (Some(Timestamp(a, zone)), Timestamp(b, other)) if zone == other => {
                Timestamp(a.max(b), zone)
            }
            (Some(known), kind) if known != kind => Utf8,
            (_, kind) => kind,
        });
    }

    pub fn field(self, name: &str) -> Field {
        match self.declared.flatten().filter(|_| self.seen != Some(UUID)).or(self.seen) {
            Some(UUID) => Field::new(name, UUID, true).with_extension_type(extension::Uuid),
            kind => Field::new(name, kind.unwrap_or(DataType::Float64), true),
        }
    }
}

fn own_type(cell: Cell) -> Option<DataType> {
    let unit = |is_fine| if is_fine { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
    Some(match cell {
        Cell::Missing => return None,
        Cell::Bool(_) => DataType::Boolean,
        Cell::Integer(_) => DataType::Int64,
        Cell::Number(_) => DataType::Float64,
        Cell::Typed(Type::Uuid, _) => UUID,
        Cell::Typed(Type::Duration, _) => DataType::Duration(TimeUnit::Microsecond),
        Cell::Typed(Type::Binary, _) => DataType::Binary,
        Cell::Typed(Type::Decimal, text) if let Some(scale) = scale(text) => {
            DataType::Decimal128(DECIMAL_DIGITS.0, scale)
        }
        Cell::Typed(Type::TimeOfDay, text) if time::duration(text).is_some() => {
            DataType::Time64(unit(text.len() > "00:00:00.000000".len()))
        }
        _ => match (timestamp(cell), cell) {
            (Some(_), Cell::Typed(_, text)) if !text.contains(&b':') => DataType::Date32,
            (Some(time), _) => {
                let zone = time.offset().map(|_| "UTC".into());
                DataType::Timestamp(unit(time.nanoseconds % 1000 != 0), zone)
            }
            (None, _) => DataType::Utf8,
        },
    })
}

/// The digits after the point, if `text` is a decimal in plain notation that is not too long.
fn scale(text: &[u8]) -> Option<i8> {
    let text = str::from_utf8(text).ok()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fits =
        |part: &str| part.len() <= DECIMAL_DIGITS.1 && part.bytes().all(|b| b.is_ascii_digit());
    (fits(whole.trim_start_matches('-')) && fits(fraction)).then_some(fraction.len() as i8)
}

fn timestamp(cell: Cell) -> Option<onepass_core::data::timestamp::Timestamp> {
    match cell {
        Cell::Time(time) => Some(time),
        Cell::Typed(Type::DateTime | Type::Datetime64, text) => time::read(text, None),
        _ => None,
    }
}

/// The values of one column, up to the end of a batch.
pub enum Column {
    Flags(BooleanBuilder),
    Words(StringBuilder),
    Bytes(BinaryBuilder),
    /// Any type of one width, as its little-endian bytes.
    Fixed(FixedSizeBinaryBuilder, DataType),
}

impl Column {
    pub fn new(kind: &DataType) -> Self {
        match kind {
            DataType::Boolean => Self::Flags(Default::default()),
            DataType::Utf8 => Self::Words(Default::default()),
            DataType::Binary => Self::Bytes(Default::default()),
            _ => Self::Fixed(FixedSizeBinaryBuilder::new(width(kind) as i32), kind.clone()),
        }
    }

    pub fn push(&mut self, cell: Cell) -> Result<(), ArrowError> {
        let present = (cell != Cell::Missing).then_some(cell);
        match self {
            Self::Flags(column) => column.append_option(cells::boolean(cell)),
            Self::Words(column) => {
                column.append_option(present.map(as_text).as_deref().map(String::from_utf8_lossy))
            }
            Self::Bytes(column) => column.append_option(present.map(|cell| match cell {
                Cell::Typed(_, bytes) => bytes.into(),
                _ => as_text(cell),
            })),
            Self::Fixed(column, kind) => match bits(cell, kind) {
                Some(bits) => column.append_value(&bits.to_le_bytes()[..width(kind)])?,
                None => column.append_null(),
            },
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        Ok(match self {
            Self::Flags(column) => Arc::new(column.finish()),
            Self::Words(column) => Arc::new(column.finish()),
            Self::Bytes(column) => Arc::new(column.finish()),
            Self::Fixed(column, kind) => {
                let bytes = column.finish().into_data().into_builder();
                make_array(bytes.data_type(kind.clone()).align_buffers(true).build()?)
            }
        })
    }
}

fn width(kind: &DataType) -> usize {
    kind.primitive_width().unwrap_or(size_of::<u128>())
}

/// A value as `kind` stores it.
fn bits(cell: Cell, kind: &DataType) -> Option<Wide> {
    use DataType::*;
    let ticks = |seconds: f64, unit| (seconds * ticks_per_second(unit) as f64).round() as i128;
    Some(Wide::from_i128(match (kind, cell) {
        (Float64, Cell::Number(value)) => value.to_bits().into(),
        (Float32, Cell::Number(value)) => (value as f32).to_bits().into(),
        (Duration(unit), _) => ticks(cells::number(cell.untyped())?, *unit),
        (Time32(unit) | Time64(unit), Cell::Typed(_, text)) => ticks(time::duration(text)?, *unit),
        (Date32, _) => timestamp(cell)?.wall.div_euclid(86_400).into(),
        (Timestamp(unit, _), _) => {
            let time = timestamp(cell)?.in_utc();
            let nanoseconds = i128::from(time.wall) * 1_000_000_000 + i128::from(time.nanoseconds);
            nanoseconds / i128::from(1_000_000_000 / ticks_per_second(*unit))
        }
        (FixedSizeBinary(_), Cell::Typed(..)) => {
            let hex = cells::word(cell).replace('-', "");
            u128::from_str_radix(&hex, 16).ok()?.swap_bytes() as i128
        }
        (
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale),
            Cell::Typed(_, text),
        ) => {
            let text = str::from_utf8(text).ok()?;
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            return Wide::from_string(&format!("{whole}{fraction:0<0$}", *scale as usize));
        }
        (_, Cell::Integer(whole)) => whole.into(),
        (_, Cell::Text(digits)) => str::from_utf8(digits).ok()?.parse().ok()?,
        _ => return None,
    }))
}
