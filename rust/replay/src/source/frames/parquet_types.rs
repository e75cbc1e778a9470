//! The Arrow types in which a Parquet file is best decoded.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{Encoding, Type};
use parquet::file::metadata::FileMetaData;

/// `file` with other types for the columns that the library's defaults misread or cannot read.
pub fn with_faithful_types(file: ArrowReaderMetadata) -> ArrowReaderMetadata {
    let written = written_schema(file.metadata().file_metadata());
    let mut fields = file.schema().fields().to_vec();
    let mut has_int96 = vec![false; fields.len()];
    for (leaf, column) in file.parquet_schema().columns().iter().enumerate() {
        let root = file.parquet_schema().get_column_root_idx(leaf);
        has_int96[root] |= column.physical_type() == Type::INT96;
    }
    for (root, field) in fields.iter_mut().enumerate() {
        let written = written.as_ref().and_then(|schema| schema.fields().get(root));
        *field = faithful(field, written, has_int96[root]);
    }
    retyped(file, fields)
}

/// `file` for one row `group`, in which strings that are stored as codes stay codes, so that each
/// is hashed once.
pub fn with_dictionaries(file: ArrowReaderMetadata, group: usize) -> ArrowReaderMetadata {
    let mut fields = file.schema().fields().to_vec();
    for (leaf, chunk) in file.metadata().row_group(group).columns().iter().enumerate() {
        let field = &mut fields[file.parquet_schema().get_column_root_idx(leaf)];
        let is_coded = chunk.page_encoding_stats_mask().is_some_and(|pages| {
            pages.is_only(Encoding::RLE_DICTIONARY) || pages.is_only(Encoding::PLAIN_DICTIONARY)
        });
        if is_coded && field.data_type().is_string() {
            let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            *field = Arc::new(Field::clone(field).with_data_type(coded));
        }
    }
    retyped(file, fields)
}

fn retyped(file: ArrowReaderMetadata, fields: Vec<FieldRef>) -> ArrowReaderMetadata {
    if fields == file.schema().fields()[..] {
        return file;
    }
    let schema = Schema::new_with_metadata(fields, file.schema().metadata().clone());
    let options = ArrowReaderOptions::new().with_schema(Arc::new(schema));
    ArrowReaderMetadata::try_new(file.metadata().clone(), options).unwrap_or(file)
}

/// The schema of the table that an Arrow library saved.
fn written_schema(file: &FileMetaData) -> Option<Schema> {
    let entry = file.key_value_metadata()?.iter().find(|e| e.key == ARROW_SCHEMA_META_KEY)?;
    let message = BASE64_STANDARD.decode(entry.value.as_ref()?).ok()?;
    arrow_ipc::convert::try_schema_from_ipc_buffer(&message).ok()
}

fn faithful(field: &FieldRef, written: Option<&FieldRef>, is_int96: bool) -> FieldRef {
    use DataType::*;
    let child = |index: usize, child: &FieldRef| {
        let written = written.and_then(|field| match field.data_type() {
            Struct(members) => members.get(index),
            List(item) | LargeList(item) | FixedSizeList(item, _) => Some(item),
            _ => None,
        });
        faithful(child, written, is_int96)
    };
    let kind = match (field.data_type(), written.map(|field| field.data_type())) {
        (Struct(members), _) => Struct((0..).zip(members).map(|(at, m)| child(at, m)).collect()),
        (List(item), _) => List(child(0, item)),
        (LargeList(item), _) => LargeList(child(0, item)),
        (FixedSizeList(item, len), _) => FixedSizeList(child(0, item), *len),
        // The library cannot make dictionaries of truth values or decimals.
        (Dictionary(_, values), _) if !values.is_string() => (**values).clone(),
        // It forgets the zone of times that were saved in another unit, as seconds always are.
        (Timestamp(unit, _), Some(Timestamp(_, zone @ Some(_)))) => Timestamp(*unit, zone.clone()),
        // Spark's times overflow as nanoseconds outside the years 1678 to 2261.
        (Timestamp(_, None), None) if is_int96 => Timestamp(TimeUnit::Microsecond, None),
        (kind, _) => kind.clone(),
    };
    Arc::new(Field::clone(field).with_data_type(kind))
}
