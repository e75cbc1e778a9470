//! Arrow columns as records. Lists give several cells of one field.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, OffsetSizeTrait, RecordBatch};
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use onepass_core::data::records::{Cell, Origin, Packed, Records, TILE};

use super::Columns;
use super::values::Values;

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
    fn new(field: usize, values: Values, array: &dyn Array, starts: &[usize]) -> Self {
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
        let valid = nulls.map(|nulls| nulls.inner().bit_chunks().iter_padded().collect());
        Self { field, values, valid: valid.unwrap_or_default(), starts: starts.to_vec() }
    }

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
    pub(in crate::source) origin: Option<Arc<dyn Origin>>,
    columns: Option<Arc<Columns>>,
    leaves: Vec<Leaf>,
    /// By field, the position of its leaf; past the last if it has none.
    positions: Vec<usize>,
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
        self.positions.clear();
        self.unreadable.clear();
        (self.columns, self.len) = (Some(columns.clone()), 0);
        for (array, &(_, mut field)) in arrays.zip(&columns.roots) {
            self.flatten(array, &[], &mut field, columns)?;
        }
        self.positions.resize(columns.names.len(), usize::MAX);
        for (position, leaf) in self.leaves.iter().enumerate() {
            self.positions[leaf.field] = position;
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
                if columns.needed.get(*field) == Some(&true)
                    && let Some(values) =
                        columns.dictionaries[*field].coded(&columns.names[*field], coded)
                {
                    self.leaves.push(Leaf::new(*field, values, coded.keys(), starts));
                    *field += 1;
                    return Ok(());
                }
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
                    let is_uuid = columns.types[*field].is_uuid;
                    match if is_uuid { Ok(Values::uuids(array)) } else { Values::new(array) } {
                        Ok(values) => self.leaves.push(Leaf::new(*field, values, array, starts)),
                        Err(cause) => self.unreadable.push((columns.names[*field].clone(), cause)),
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
        self.leaves.get(*self.positions.get(field)?)
    }

    /// The Arrow type of a field's values.
    pub fn data_type(&self, field: usize) -> Option<&DataType> {
        Some(&self.columns.as_ref()?.types.get(field)?.kind)
    }

    /// The records that have several cells of one field.
    pub(in crate::source) fn lists(&self, field: usize) -> Vec<usize> {
        let Some(leaf) = self.leaf(field).filter(|leaf| !leaf.starts.is_empty()) else {
            return Vec::new();
        };
        (0..self.len()).filter(|&record| leaf.items(record).len() > 1).collect()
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

impl Records for Frame {
    const IS_TABLE: bool = true;

    fn fields(&self) -> &[String] {
        self.columns.as_ref().map_or(&[], |columns| &columns.names)
    }

    #[inline]
    fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let Some(leaf) = self.leaf(field) else { return Cell::Missing };
        let item = leaf.items(record).find(|&item| leaf.is_valid(item));
        item.map_or(Cell::Missing, |item| leaf.values.cell(item))
    }

    #[inline]
    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.origin.as_ref()
    }

    fn len(&self) -> usize {
        self.len
    }

    fn fields_version(&self) -> u64 {
        self.columns.as_ref().map_or(0, |columns| columns.version)
    }

    #[inline(always)]
    fn tile(&self, field: usize, first: usize) -> Option<(u64, Packed<'_>)> {
        let Some(leaf) = self.leaf(field) else { return Some((0, Packed::Other)) };
        let within = u64::MAX >> (first + TILE).saturating_sub(self.len);
        let valid = leaf.valid.get(first / TILE).map_or(within, |bits| bits & within);
        leaf.starts.is_empty().then(|| (valid, leaf.values.packed(first)))
    }

    #[inline(always)]
    fn visit_tile<'a>(
        &'a self,
        field: usize,
        first: usize,
        chosen: u64,
        visit: impl FnMut(usize, Cell<'a>),
    ) {
        if let Some(leaf) = self.leaf(field) {
            leaf.values.visit(first, chosen, visit);
        }
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        for leaf in &self.leaves {
            for item in leaf.items(record) {
                if leaf.is_valid(item) {
                    visit(leaf.field, leaf.values.cell(item));
                } else if !leaf.starts.is_empty() {
                    visit(leaf.field, Cell::Missing);
                }
            }
        }
    }
}
