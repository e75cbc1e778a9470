//! The fields of an Arrow schema. Structs give dotted names.

use std::sync::Arc;

use arrow_schema::{DataType, SchemaRef};
use onepass_core::data::records::new_version;
use onepass_core::{Error, Result};

use super::dictionary::Latest;
use crate::source::{Context, MAX_DEPTH, Selection, check_names};

/// The fields of a schema, and which of them are read.
pub struct Columns {
    schema: SchemaRef,
    selection: Option<Selection>,
    pub(super) names: Vec<String>,
    pub(super) version: u64,
    pub(super) needed: Vec<bool>,
    pub(super) dictionaries: Vec<Latest>,
    /// The columns that hold a needed field, each with the first of its fields.
    pub roots: Vec<(usize, usize)>,
}

impl Columns {
    pub(in crate::source) fn new(
        schema: SchemaRef,
        selection: Option<Selection>,
        input: &str,
    ) -> Result<Arc<Self>> {
        let refuse = |cause| Error::Input(format!("{input}: {cause}"));
        let mut names = Vec::new();
        let mut needed = Vec::new();
        let mut roots = Vec::new();
        for (root, column) in schema.fields().iter().enumerate() {
            // This is how pandas saves an index that has no name.
            if column.name().starts_with("__index_level_") {
                continue;
            }
            let first = names.len();
            leaf_names(column.name(), column.data_type(), 1, &mut names).map_err(refuse)?;
            let is_needed = |name: &String| selection.as_ref().is_none_or(|needed| needed(name));
            needed.extend(names[first..].iter().map(is_needed));
            if needed[first..].contains(&true) {
                roots.push((root, first));
            }
        }
        check_names(&names).map_err(refuse)?;
        let version = new_version();
        let dictionaries = names.iter().map(|_| Latest::default()).collect();
        Ok(Arc::new(Self { schema, selection, names, version, needed, dictionaries, roots }))
    }

    /// Whether these are still the columns to read.
    pub(in crate::source) fn describes(&self, schema: &SchemaRef, context: &Context) -> bool {
        let address =
            |selection: &Option<Selection>| selection.as_ref().map(|s| Arc::as_ptr(s).addr());
        address(&self.selection) == address(&context.selection)
            && (Arc::ptr_eq(&self.schema, schema) || self.schema == *schema)
    }
}

fn leaf_names(
    name: &str,
    kind: &DataType,
    depth: usize,
    names: &mut Vec<String>,
) -> Result<(), String> {
    match kind {
        _ if depth > MAX_DEPTH => Err(format!("a column is nested more than {MAX_DEPTH} deep")),
        DataType::Struct(members) => members.iter().try_for_each(|member| {
            leaf_names(&format!("{name}.{}", member.name()), member.data_type(), depth + 1, names)
        }),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            leaf_names(name, item.data_type(), depth + 1, names)
        }
        DataType::Dictionary(_, values) => leaf_names(name, values, depth + 1, names),
        _ => {
            names.push(name.to_owned());
            Ok(())
        }
    }
}
