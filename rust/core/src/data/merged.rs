//! One context and many candidates, read as whole records.

use std::ops::Range;
use std::sync::Arc;

use super::record_list::RecordList;
use super::records::{Cell, Origin, Records, new_version};

/// Each candidate together with the context. Where both have a column, the candidate's counts.
pub struct Merged<'a> {
    /// Absent while it is hidden.
    context: Option<&'a RecordList>,
    candidates: &'a RecordList,
    subset: Option<&'a [u32]>,
    window: Range<usize>,
    /// The candidates' fields, and then those that only the context has.
    fields: Vec<String>,
    version: u64,
    /// The position among those of each field of the context.
    positions: Vec<usize>,
}

impl<'a> Merged<'a> {
    /// `context` has one record, and `subset` holds positions of `candidates`.
    pub fn new(
        context: &'a RecordList,
        candidates: &'a RecordList,
        subset: Option<&'a [u32]>,
    ) -> Self {
        let mut fields = candidates.fields().to_vec();
        let position = |name: &String| {
            candidates.find_field(name).unwrap_or_else(|| {
                fields.push(name.clone());
                fields.len() - 1
            })
        };
        let positions = context.fields().iter().map(position).collect();
        let window = 0..subset.map_or(candidates.len(), <[u32]>::len);
        let version = new_version();
        Self { context: Some(context), candidates, subset, window, fields, version, positions }
    }

    /// Shows only these of all its records.
    pub fn show(&mut self, window: Range<usize>) {
        self.window = window;
    }

    /// Leaves out the context's cells. The fields stay where they are.
    pub fn hide_context(&mut self) {
        self.context = None;
    }

    #[inline(always)]
    fn index(&self, record: usize) -> usize {
        let position = self.window.start + record;
        self.subset.map_or(position, |subset| subset[position] as usize)
    }

    /// Whether a candidate has one of the candidates' fields, with or without a value.
    fn has(&self, index: usize, field: usize) -> bool {
        let mut found = self.candidates.header().is_some();
        self.candidates.visit(index, |own, _| found |= own == field);
        found
    }

    /// Whether some candidate replaces a column of the context.
    pub fn overlaps(&self) -> bool {
        let mut overlaps = false;
        self.context.inspect(|context| {
            context.visit(0, |field, _| {
                let field = self.positions[field];
                overlaps |= field < self.candidates.fields().len()
                    && (0..self.len()).any(|record| self.has(self.index(record), field));
            })
        });
        overlaps
    }
}

impl Records for Merged<'_> {
    fn fields(&self) -> &[String] {
        &self.fields
    }

    fn fields_version(&self) -> u64 {
        self.version
    }

    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.candidates.origin()
    }

    fn most_cells(&self, record: usize) -> usize {
        self.context.map_or(0, RecordList::cells) + self.candidates.most_cells(self.index(record))
    }

    fn len(&self) -> usize {
        self.window.len()
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        let index = self.index(record);
        if let Some(context) = self.context {
            context.visit(0, |field, cell| {
                let field = self.positions[field];
                if field >= self.candidates.fields().len() || !self.has(index, field) {
                    visit(field, cell);
                }
            });
        }
        self.candidates.visit(index, visit);
    }
}
