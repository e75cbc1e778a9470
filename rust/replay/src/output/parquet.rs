//! Spooled predictions as a Parquet file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringBuilder,
    TimestampSecondBuilder,
};
use arrow_array::{ArrayRef, RecordBatch};
use onepass_core::data::records::Cell;
use onepass_core::encode::cells::word;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::cells::unpack;
use super::spool::Spool;

const BATCH_ROWS: usize = 8192;
const GROUP_BYTES: usize = 32 << 20;

/// The narrowest type that holds every cell of a column.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Empty,
    Flags,
    Integers,
    Numbers,
    Times,
    Words,
}

impl Kind {
    fn with(self, cell: Cell) -> Self {
        let kind = match cell {
            Cell::Missing => return self,
            Cell::Bool(_) => Self::Flags,
            Cell::Integer(_) => Self::Integers,
            Cell::Number(_) => Self::Numbers,
            Cell::Time(_) => Self::Times,
            _ => Self::Words,
        };
        if self == Self::Empty || self == kind { kind } else { Self::Words }
    }
}

enum Column {
    Flags(BooleanBuilder),
    Integers(Int64Builder),
    Numbers(Float64Builder),
    Times(TimestampSecondBuilder),
    Words(StringBuilder),
}

impl Column {
    fn new(kind: Kind) -> Self {
        match kind {
            Kind::Flags => Self::Flags(Default::default()),
            Kind::Integers => Self::Integers(Default::default()),
            Kind::Numbers | Kind::Empty => Self::Numbers(Default::default()),
            Kind::Times => Self::Times(Default::default()),
            Kind::Words => Self::Words(Default::default()),
        }
    }

    fn push(&mut self, cell: Cell) {
        match (self, cell) {
            (Self::Flags(column), Cell::Bool(value)) => column.append_value(value),
            (Self::Integers(column), Cell::Integer(value)) => column.append_value(value),
            (Self::Numbers(column), Cell::Number(value)) => column.append_value(value),
            (Self::Times(column), Cell::Time(value)) => column.append_value(value),
            (Self::Flags(column), _) => column.append_null(),
            (Self::Integers(column), _) => column.append_null(),
            (Self::Numbers(column), _) => column.append_null(),
            (Self::Times(column), _) => column.append_null(),
            (Self::Words(column), Cell::Missing) => column.append_null(),
            (Self::Words(column), _) => column.append_value(word(cell)),
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Flags(column) => ArrayBuilder::finish(column),
            Self::Integers(column) => ArrayBuilder::finish(column),
            Self::Numbers(column) => ArrayBuilder::finish(column),
            Self::Times(column) => ArrayBuilder::finish(column),
            Self::Words(column) => ArrayBuilder::finish(column),
        }
    }
}

pub fn write(spool: &Spool, names: &[String], out: &mut (dyn Write + Send)) -> io::Result<()> {
    let mut kinds = vec![Kind::Empty; names.len()];
    unpack(spool.read()?, names.len(), |column, cell| {
        kinds[column] = kinds[column].with(cell);
        Ok(())
    })?;
    let mut columns: Vec<_> = kinds.into_iter().map(Column::new).collect();
    let batch = |columns: &mut [Column]| {
        let arrays = names.iter().zip(columns).map(|(name, column)| (name, column.finish(), true));
        RecordBatch::try_from_iter_with_nullable(arrays).map_err(io::Error::other)
    };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let schema = Arc::clone(batch(&mut columns)?.schema_ref());
    let mut writer = ArrowWriter::try_new(out, schema, Some(properties))?;
    let mut rows = 0;
    unpack(spool.read()?, names.len(), |column, cell| {
        columns[column].push(cell);
        rows += usize::from(column + 1 == names.len());
        if rows == BATCH_ROWS {
            rows = 0;
            writer.write(&batch(&mut columns)?)?;
            if writer.memory_size() > GROUP_BYTES {
                writer.flush()?;
            }
        }
        Ok(())
    })?;
    writer.write(&batch(&mut columns)?)?;
    Ok(writer.close().map(drop)?)
}
