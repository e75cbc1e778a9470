//! Some consecutive records of a list, as a block of their own.

use std::ops::Range;
use std::sync::Arc;

use super::record_list::RecordList;
use super::records::{Cell, Cells, Origin, Records};

/// Consecutive records of a [`RecordList`].
#[derive(Clone, Copy)]
pub struct Span<'a> {
    list: &'a RecordList,
    start: usize,
    len: usize,
}

impl<'a> Span<'a> {
    /// These `records` of `list`.
    #[inline]
    pub fn new(list: &'a RecordList, records: Range<usize>) -> Self {
        Self { list, start: records.start, len: records.len() }
    }

    /// Every record of `list`.
    #[inline]
    pub fn all(list: &'a RecordList) -> Self {
        Self::new(list, 0..list.len())
    }

    /// One `record` of `list`.
    #[inline]
    pub fn one(list: &'a RecordList, record: usize) -> Self {
        Self::new(list, record..record + 1)
    }

    /// One `record` of this span.
    #[inline]
    pub fn pick(self, record: usize) -> Self {
        Self::one(self.list, self.start + record)
    }

    /// A copy with no fields but those of its own records.
    pub fn to_list(self) -> RecordList {
        let mut list = RecordList::default();
        list.extend_from(&self, 0..self.len, usize::MAX);
        list
    }
}

impl Records for Span<'_> {
    #[inline]
    fn fields(&self) -> &[String] {
        self.list.fields()
    }

    #[inline]
    fn fields_version(&self) -> u64 {
        self.list.fields_version()
    }

    #[inline(always)]
    fn most_cells(&self, record: usize) -> usize {
        self.list.most_cells(self.start + record)
    }

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, visit: impl FnMut(usize, Cell<'a>)) {
        self.list.visit(self.start + record, visit);
    }

    #[inline(always)]
    fn visit_runs<'a>(&'a self, record: usize, visit: impl FnMut(usize, Cells<'a>)) {
        self.list.visit_runs(self.start + record, visit);
    }

    #[inline]
    fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        self.list.cell(self.start + record, field)
    }

    #[inline]
    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.list.origin()
    }
}
