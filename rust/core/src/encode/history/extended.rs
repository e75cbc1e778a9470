//! A block of records with its history features as further fields, for the emitter to read.

use std::sync::Arc;

use super::events::Events;
use crate::data::records::{Cell, Origin, Records};

/// [`Records`] of any type, so that the encoder is compiled once more, and not once more for each.
trait AnyCells {
    fn each<'a>(&'a self, record: usize, visit: &mut dyn FnMut(usize, Cell<'a>));
    fn first(&self, record: usize, field: usize) -> Cell<'_>;
    fn bound(&self, record: usize) -> usize;
}

impl<R: Records> AnyCells for R {
    fn each<'a>(&'a self, record: usize, visit: &mut dyn FnMut(usize, Cell<'a>)) {
        self.visit(record, visit);
    }

    fn first(&self, record: usize, field: usize) -> Cell<'_> {
        self.cell(record, field)
    }

    fn bound(&self, record: usize) -> usize {
        self.most_cells(record)
    }
}

pub(in crate::encode) struct Extended<'a> {
    cells: &'a dyn AnyCells,
    len: usize,
    own_fields: usize,
    header: Option<&'a [String]>,
    origin: Option<&'a Arc<dyn Origin>>,
    pub(super) events: &'a Events,
}

impl<'a> Extended<'a> {
    /// `events` have been read from `records`.
    pub fn new(records: &'a impl Records, events: &'a Events) -> Self {
        Self {
            cells: records,
            len: records.len(),
            own_fields: records.fields().len(),
            header: records.header(),
            origin: records.origin(),
            events,
        }
    }

    #[inline(always)]
    fn features(&self, record: usize) -> &[f64] {
        let count = self.fields().len() - self.own_fields;
        &self.events.features[record * count..][..count]
    }
}

#[inline(always)]
fn cell_of(feature: f64) -> Cell<'static> {
    if feature.is_nan() { Cell::Missing } else { Cell::Number(feature) }
}

impl Records for Extended<'_> {
    fn fields(&self) -> &[String] {
        &self.events.sources.names
    }

    fn fields_version(&self) -> u64 {
        self.events.sources.names_version
    }

    fn header(&self) -> Option<&[String]> {
        self.header
    }

    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.origin
    }

    fn most_cells(&self, record: usize) -> usize {
        self.cells.bound(record) + self.features(record).len()
    }

    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        self.cells.each(record, &mut visit);
        for (field, &feature) in (self.own_fields..).zip(self.features(record)) {
            visit(field, cell_of(feature));
        }
    }

    fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        match field.checked_sub(self.own_fields) {
            Some(feature) => cell_of(self.features(record)[feature]),
            None => self.cells.first(record, field),
        }
    }
}
