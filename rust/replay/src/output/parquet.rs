//! Spooled predictions as a Parquet file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Fields, Schema};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::packed::{Item, unpack};
use super::parquet_columns::{Column, ColumnType};
use super::spool::Spool;

const BATCH_ROWS: usize = 8192;
const GROUP_BYTES: usize = 32 << 20;

/// Reads the whole spool for the type of each column.
fn schema(spool: &Spool, names: &[String]) -> io::Result<Schema> {
    let mut types = vec![ColumnType::default(); names.len()];
    unpack(spool.read()?, names.len(), |column, item| {
        match item {
            Item::Cell(cell) => types[column].add(cell),
            Item::Declaration(kind) => types[column].declare(kind),
            Item::Width(_) => {}
        }
        Ok(())
    })?;
    let fields = types.into_iter().zip(names).map(|(kind, name)| kind.field(name));
    Ok(Schema::new(fields.collect::<Fields>()))
}

pub fn write(spool: &Spool, names: &[String], out: &mut (dyn Write + Send)) -> io::Result<()> {
    let schema = Arc::new(schema(spool, names)?);
    let mut columns: Vec<_> = schema.fields().iter().map(|f| Column::new(f.data_type())).collect();
    let batch = |columns: &mut [Column]| {
        let arrays = columns.iter_mut().map(Column::finish).collect::<Result<_, _>>();
        arrays
            .and_then(|arrays| RecordBatch::try_new(schema.clone(), arrays))
            .map_err(io::Error::other)
    };
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = ArrowWriter::try_new(out, schema.clone(), Some(properties))?;
    let mut rows = 0;
    unpack(spool.read()?, names.len(), |column, item| {
        let Item::Cell(cell) = item else { return Ok(()) };
        columns[column].push(cell).map_err(io::Error::other)?;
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
