//! The fields of an Arrow schema. Structs give dotted names.

use std::sync::Arc;

use arrow_schema::extension::{ExtensionType, Uuid};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use onepass_core::data::records::new_version;
use onepass_core::{Error, Result};
use serde::Deserialize;

use super::dictionary::Latest;
use crate::source::{Context, MAX_DEPTH, Selection, check_names};

/// How pandas and Dask call an index that has no name.
const UNNAMED_INDEX: &str = "__index_level_";
const DASK_INDEX: &str = "__null_dask_index__";

/// The type of a flat column.
pub(super) struct LeafType {
    pub kind: DataType,
    pub is_uuid: bool,
}

/// The fields of a schema, and which of them are read.
pub struct Columns {
    schema: SchemaRef,
    selection: Option<Selection>,
    pub(super) names: Vec<String>,
    pub(super) types: Vec<LeafType>,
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
        let mut leaves = (Vec::new(), Vec::new());
        let mut needed = Vec::new();
        let mut roots = Vec::new();
        for (root, column) in schema.fields().iter().enumerate() {
            if column.name().starts_with(UNNAMED_INDEX) {
                continue;
            }
            let first = needed.len();
            add_leaves(column.name(), (column, column.data_type()), 1, &mut leaves)
                .map_err(refuse)?;
            let is_needed = |name: &String| selection.as_ref().is_none_or(|needed| needed(name));
            needed.extend(leaves.0[first..].iter().map(is_needed));
            if needed[first..].contains(&true) {
                roots.push((root, first));
            }
        }
        let (names, types) = leaves;
        check_names(&names).map_err(refuse)?;
        let version = new_version();
        let dictionaries = names.iter().map(|_| Latest::default()).collect();
        Ok(Arc::new(Self { schema, selection, names, types, version, needed, dictionaries, roots }))
    }

    /// Whether these are still the columns to read.
    pub(in crate::source) fn describes(&self, schema: &SchemaRef, context: &Context) -> bool {
        let address =
            |selection: &Option<Selection>| selection.as_ref().map(|s| Arc::as_ptr(s).addr());
        address(&self.selection) == address(&context.selection)
            && (Arc::ptr_eq(&self.schema, schema) || self.schema == *schema)
    }
}

/// Adds the name and type of each flat column within `field`, whose own type is `kind`.
fn add_leaves(
    name: &str,
    (field, kind): (&Field, &DataType),
    depth: usize,
    leaves: &mut (Vec<String>, Vec<LeafType>),
) -> Result<(), String> {
    let mut within = |name: &str, field, kind| add_leaves(name, (field, kind), depth + 1, leaves);
    match kind {
        _ if depth > MAX_DEPTH => Err(format!("a column is nested more than {MAX_DEPTH} deep")),
        DataType::Struct(members) => members.iter().try_for_each(|member| {
            within(&format!("{name}.{}", member.name()), member, member.data_type())
        }),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            within(name, item, item.data_type())
        }
        DataType::Dictionary(_, values) => within(name, field, values),
        _ => {
            // The values of a dictionary lose the name of their extension type on the way here.
            let is_coded = kind != field.data_type();
            let is_uuid = *kind == DataType::FixedSizeBinary(16)
                && (is_coded || field.extension_type_name() == Some(Uuid::NAME));
            leaves.0.push(name.to_owned());
            leaves.1.push(LeafType { kind: kind.clone(), is_uuid });
            Ok(())
        }
    }
}

/// The columns in which pandas or Dask has stored the index of a frame.
pub(super) fn index(schema: &Schema) -> Vec<String> {
    #[derive(Default, Deserialize)]
    struct Pandas {
        /// Names, or the description of a range that is not stored.
        index_columns: Vec<serde_json::Value>,
    }
    let described =
        schema.metadata().get("pandas").and_then(|text| serde_json::from_str(text).ok());
    let Pandas { index_columns } = described.unwrap_or_default();
    let is_index = |name: &&String| {
        *name == DASK_INDEX
            || index_columns.iter().any(|column| column == *name)
                && !name.starts_with(UNNAMED_INDEX)
    };
    schema.fields().iter().map(|field| field.name()).filter(is_index).cloned().collect()
}
