//! The records that a request chooses among.

use std::sync::{Arc, PoisonError, RwLock, Weak};

use crate::data::merged::Merged;
use crate::data::record_list::RecordList;
use crate::data::records::Records;
use crate::encode::{Encoder, PartialRows, Schema};
use crate::{Error, Result};

/// Candidates for many requests, and for any model.
///
/// It keeps the records themselves, and their rows under each living schema that it has met. Those
/// hold nothing else that a model learns, so they cannot go out of date.
pub struct Catalogue {
    records: RecordList,
    /// A schema that changes leaves its weak references behind.
    encodings: RwLock<Vec<(Weak<Schema>, Arc<PartialRows>)>>,
}

impl Catalogue {
    /// A catalogue that no model has met.
    pub fn new(records: RecordList) -> Self {
        Self { records, encodings: RwLock::default() }
    }

    /// All of its records.
    pub fn candidates(&self) -> Candidates<'_> {
        Candidates { catalogue: Some(self), ..Candidates::plain(&self.records) }
    }

    pub(super) fn rows(&self, encoder: &Encoder) -> Arc<PartialRows> {
        let schema = Arc::downgrade(&encoder.schema());
        let known = self.encodings.read().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, rows)) = known.iter().find(|(own, _)| own.ptr_eq(&schema)) {
            return rows.clone();
        }
        drop(known);
        let mut rows = PartialRows::default();
        encoder.encode_candidates(&self.records, &mut rows);
        let rows = Arc::new(rows);
        let mut known = self.encodings.write().unwrap_or_else(PoisonError::into_inner);
        known.retain(|(own, _)| own.strong_count() > 0 && !own.ptr_eq(&schema));
        known.push((schema, rows.clone()));
        rows
    }
}

/// Some or all of a list of records.
#[derive(Clone, Copy)]
pub struct Candidates<'a> {
    pub(super) records: &'a RecordList,
    pub(super) catalogue: Option<&'a Catalogue>,
    subset: Option<&'a [u32]>,
}

impl<'a> Candidates<'a> {
    /// Records that are encoded for each request.
    pub fn plain(records: &'a RecordList) -> Self {
        Self { records, catalogue: None, subset: None }
    }

    /// Those at the indices `subset` of the whole list.
    pub fn pick(self, subset: &'a [u32]) -> Result<Self> {
        let count = self.records.len();
        match subset.iter().max().filter(|&&index| index as usize >= count) {
            None => Ok(Self { subset: Some(subset), ..self }),
            Some(index) => Err(Error::Input(format!(
                "subset holds the index {index}, and there are {count} candidates"
            ))),
        }
    }

    /// The whole list.
    pub fn records(&self) -> &'a RecordList {
        self.records
    }

    /// How many are picked.
    pub fn len(&self) -> usize {
        self.subset.map_or(self.records.len(), <[u32]>::len)
    }

    /// Whether none is.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About the number of their values.
    pub fn cells(&self) -> usize {
        self.len() * self.records.cells().div_ceil(self.records.len().max(1))
    }

    /// The index in the whole list of the one at `position` among the picked.
    #[inline(always)]
    pub fn index(&self, position: usize) -> usize {
        self.subset.map_or(position, |subset| subset[position] as usize)
    }

    /// Each of them together with the only record of `context`.
    pub fn merged(self, context: &'a RecordList) -> Merged<'a> {
        Merged::new(context, self.records, self.subset)
    }
}
