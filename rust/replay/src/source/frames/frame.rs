//! Arrow columns as records. Structs give dotted names, and lists several cells of one field.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, OffsetSizeTrait, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use onepass_core::records::{Cell, Records, TILE};
use onepass_core::{Error, Result};
use rustc_hash::FxHashSet;

use super::values::Values;
use crate::source::{Context, MAX_COLUMNS, MAX_DEPTH, Selection};

/// The fields of a schema, and which of them are read.
pub struct Columns {
    schema: SchemaRef,
    selection: Option<Selection>,
    names: Vec<String>,
    needed: Vec<bool>,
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
        let (mut names, mut needed, mut roots) = (Vec::new(), Vec::new(), Vec::new());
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
        if names.len() > MAX_COLUMNS {
            return Err(refuse(format!("there are more than {MAX_COLUMNS} columns, the limit")));
        }
        let mut seen = FxHashSet::default();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(refuse(format!("two columns are named {name:?}; rename one")));
        }
        Ok(Arc::new(Self { schema, selection, names, needed, roots }))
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

/// The values of one field.
struct Leaf {
    field: usize,
    values: Values,
    /// Which items are not null; empty if none is.
    valid: Vec<u64>,
    /// The first item of each record and of one more; empty if each record has one item.
    starts: Vec<usize>,
}

impl Leaf {
    #[inline(always)]
    fn items(&self, record: usize) -> Range<usize> {
        match self.starts.get(record..record + 2) {
            Some(bounds) => bounds[0]..bounds[1],
            None => record..record + 1,
        }
    }

    #[inline(always)]
    fn is_valid(&self, item: usize) -> bool {
        self.valid.get(item / 64).is_none_or(|bits| bits >> (item % 64) & 1 != 0)
    }
}

/// A block of rows of Arrow data.
#[derive(Default)]
pub struct Frame {
    columns: Option<Arc<Columns>>,
    leaves: Vec<Leaf>,
    /// Needed columns that have no values here, each with the cause.
    pub(in crate::source) unreadable: Vec<(String, String)>,
    len: usize,
}

impl Frame {
    pub(in crate::source) fn load_batch(
        &mut self,
        columns: &Arc<Columns>,
        batch: &RecordBatch,
    ) -> Result<(), String> {
        let arrays = columns.roots.iter().map(|&(root, _)| batch.column(root));
        self.load(columns, arrays, batch.num_rows())
    }

    /// Takes one array of `len` rows for each of the roots of `columns`.
    pub(in crate::source) fn load<'a>(
        &mut self,
        columns: &Arc<Columns>,
        arrays: impl Iterator<Item = &'a ArrayRef>,
        len: usize,
    ) -> Result<(), String> {
        self.leaves.clear();
        self.unreadable.clear();
        (self.columns, self.len) = (Some(columns.clone()), 0);
        for (array, &(_, mut field)) in arrays.zip(&columns.roots) {
            self.flatten(array, &[], &mut field, columns)?;
        }
        self.len = len;
        Ok(())
    }

    /// Adds the leaves of `array`, whose fields are numbered from `field` on.
    fn flatten(
        &mut self,
        array: &dyn Array,
        starts: &[usize],
        field: &mut usize,
        columns: &Columns,
    ) -> Result<(), String> {
        let (items, bounds) = match array.data_type() {
            DataType::Struct(_) => {
                return array.as_struct().columns().iter().try_for_each(|member| {
                    let member = masked(member.clone(), array, |row| row..row + 1)?;
                    self.flatten(&member, starts, field, columns)
                });
            }
            DataType::Dictionary(..) => {
                let coded = array.as_any_dictionary();
                let checked = arrow_select::take::TakeOptions { check_bounds: true };
                let plain = take(coded.values(), coded.keys(), Some(checked));
                return self.flatten(&plain.map_err(|e| e.to_string())?, starts, field, columns);
            }
            DataType::List(_) => list_items::<i32>(array),
            DataType::LargeList(_) => list_items::<i64>(array),
            DataType::FixedSizeList(_, size) => {
                let bounds = (0..=array.len()).map(|row| row * *size as usize);
                (array.as_fixed_size_list().values().clone(), bounds.collect())
            }
            kind => {
                if columns.needed[*field] && *kind != DataType::Null {
                    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
                    let valid =
                        nulls.map(|nulls| nulls.inner().bit_chunks().iter_padded().collect());
                    let (field, valid) = (*field, valid.unwrap_or_default());
                    match Values::new(array) {
                        Ok(values) => {
                            self.leaves.push(Leaf { field, values, valid, starts: starts.to_vec() })
                        }
                        Err(cause) => self.unreadable.push((columns.names[field].clone(), cause)),
                    }
                }
                *field += 1;
                return Ok(());
            }
        };
        let items = masked(items, array, |row| bounds[row]..bounds[row + 1])?;
        let nested: Vec<_> = starts.iter().map(|&start| bounds[start]).collect();
        self.flatten(&items, if starts.is_empty() { &bounds } else { &nested }, field, columns)
    }

    #[inline]
    fn leaf(&self, field: usize) -> Option<&Leaf> {
        let index = self.leaves.binary_search_by_key(&field, |leaf| leaf.field).ok()?;
        Some(&self.leaves[index])
    }

    /// The first cell of one field of a record.
    #[inline]
    pub fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let Some(leaf) = self.leaf(field) else { return Cell::Missing };
        let item = leaf.items(record).find(|&item| leaf.is_valid(item));
        item.map_or(Cell::Missing, |item| leaf.values.cell(item))
    }
}

/// The items that the rows of a list column use, and where each row starts among them.
fn list_items<O: OffsetSizeTrait>(array: &dyn Array) -> (ArrayRef, Vec<usize>) {
    let list = array.as_list::<O>();
    let first = list.value_offsets()[0].as_usize();
    let bounds: Vec<_> = list.value_offsets().iter().map(|at| at.as_usize() - first).collect();
    (list.values().slice(first, bounds[list.len()]), bounds)
}

/// `items`, with those null that belong to a null row of `parent`.
fn masked(
    items: ArrayRef,
    parent: &dyn Array,
    of_row: impl Fn(usize) -> Range<usize>,
) -> Result<ArrayRef, String> {
    if parent.null_count() == 0 || *items.data_type() == DataType::Null {
        return Ok(items);
    }
    let mut hidden = vec![false; items.len()];
    for row in (0..parent.len()).filter(|&row| parent.is_null(row)) {
        hidden[of_row(row)].fill(true);
    }
    nullif(&items, &BooleanArray::from(hidden)).map_err(|error| error.to_string())
}

impl Frame {
    /// The records that have several cells of one field.
    pub(in crate::source) fn lists(&self, field: usize) -> Vec<usize> {
        let Some(leaf) = self.leaves.iter().find(|leaf| leaf.field == field) else {
            return Vec::new();
        };
        (0..self.len()).filter(|&record| leaf.items(record).len() > 1).collect()
    }
}

impl Records for Frame {
    const BY_COLUMN: bool = true;

    fn fields(&self) -> &[String] {
        self.columns.as_ref().map_or(&[], |columns| &columns.names)
    }

    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn visit_tile<'a>(
        &'a self,
        field: usize,
        first: usize,
        mut visit: impl FnMut(usize, Cell<'a>),
    ) -> bool {
        let Some(leaf) = self.leaf(field) else { return true };
        if !leaf.starts.is_empty() {
            return false;
        }
        let within = u64::MAX >> (first + TILE).saturating_sub(self.len);
        let mut valid = leaf.valid.get(first / TILE).map_or(within, |bits| bits & within);
        while valid != 0 {
            let offset = valid.trailing_zeros() as usize;
            visit(offset, leaf.values.cell(first + offset));
            valid &= valid - 1;
        }
        true
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        for leaf in &self.leaves {
            for item in leaf.items(record) {
                if leaf.is_valid(item) {
                    visit(leaf.field, leaf.values.cell(item));
                }
            }
        }
    }
}
