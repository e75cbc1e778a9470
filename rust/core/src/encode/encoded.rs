//! The parallel stage: a block of records becomes rows that lack only what depends on order.

use super::buffer::Buffer;
use super::cross::Sides;
use super::decoded::Decoded;
use super::dense::Claims;
use super::field::Fields;
use super::history::Events;
use super::schema::Schema;
use super::sinks::Entries;
use crate::data::records::{Records, TILE};
use crate::data::rows::{Dense, Rows, Sparse};
use crate::{Error, Result};

/// A record that is past a limit, or that the learner's rows cannot hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// Its position in the block.
    pub record: usize,
    /// The cause and the remedy.
    pub cause: String,
}

/// What was noticed about the records of a block.
#[derive(Default)]
pub(super) struct Notes {
    /// The record and the column of each stray value.
    pub strays: Vec<(usize, u32)>,
    /// The records in which no cell gave a feature.
    pub blank: Vec<usize>,
    pub refused: Vec<Refusal>,
    /// Why the record that is being written must be refused.
    pub fault: Option<String>,
    /// Whether learning from some record would change the schema.
    pub novel: bool,
}

/// The rows of one block, in buffers that are reused.
#[derive(Default)]
pub struct Encoded {
    pub(super) fields: Fields,
    pub(super) entries: Entries,
    pub(super) notes: Notes,
    /// The completed rows, if they are dense.
    pub(super) dense: Vec<f64>,
    /// The width of dense rows, or 0 for sparse ones.
    pub(super) width: usize,
    pub(super) claims: Claims,
    pub(super) decoded: Decoded,
    pub(super) buffer: Buffer,
    pub(super) sides: Sides,
    /// The first entry of each term of the buffer, and then that of the interactions.
    pub(super) term_entries: Vec<u32>,
    /// For encoding one record again, to name its features.
    pub(super) naming: Option<Box<Self>>,
    /// What history has read of the records.
    pub(super) events: Option<Box<Events>>,
}

impl Encoded {
    /// A row per record, complete after [`super::Encoder::commit`] or [`super::Encoder::fill`].
    #[inline]
    pub fn rows(&self) -> Rows<'_> {
        if self.width > 0 {
            return Rows::Dense64(Dense { values: &self.dense, width: self.width });
        }
        let (Entries { starts, indices, values, .. }, len) = (&self.entries, self.entries.len());
        let starts = if starts.is_empty() { &[0] } else { &starts[..] };
        Rows::Sparse32(Sparse { starts, indices: &indices[..len], values: &values[..len] })
    }

    /// The records that could not be encoded, in order. Their rows are blank, and they are left
    /// out of the statistics.
    #[inline]
    pub fn refused(&self) -> &[Refusal] {
        &self.notes.refused
    }

    /// Whether learning from some record would change the schema.
    #[inline]
    pub fn has_novel(&self) -> bool {
        self.notes.novel
    }

    /// The number of records in which no cell gave a feature.
    #[inline]
    pub fn blank_rows(&self) -> usize {
        self.notes.blank.len()
    }

    /// Fails at the first refused record. `first` is the row at which the block begins.
    #[inline]
    pub fn check(&self, first: Option<usize>) -> Result<()> {
        let Some(refusal) = self.refused().first() else { return Ok(()) };
        let place = first.map(|first| format!("row {}: ", first + refusal.record));
        Err(Error::Input(place.unwrap_or_default() + &refusal.cause))
    }

    /// The memory that the rows take.
    pub fn bytes(&self) -> usize {
        8 * (self.entries.indices.len() + self.dense.len()) + size_of_val(&self.entries.dense[..])
    }

    #[inline]
    pub(super) fn begin(&mut self, schema: &Schema, records: &impl Records) {
        self.fields.refresh(schema, records);
        self.entries.clear();
        let Notes { strays, blank, refused, novel, .. } = &mut self.notes;
        strays.clear();
        blank.clear();
        refused.clear();
        *novel = false;
    }

    /// Takes back the rows from `record` on.
    pub(super) fn truncate(&mut self, record: usize) {
        self.entries.truncate(record);
        let Notes { strays, blank, refused, .. } = &mut self.notes;
        strays.truncate(strays.partition_point(|&(at, _)| at < record));
        blank.truncate(blank.partition_point(|&at| at < record));
        refused.truncate(refused.partition_point(|refusal| refusal.record < record));
    }

    #[cold]
    pub(super) fn refuse(&mut self, record: usize, cause: String) {
        self.truncate(record);
        self.entries.starts.push(self.entries.len() as u32);
        self.notes.refused.push(Refusal { record, cause });
    }
}

impl Schema {
    /// Encodes a block, apart from what depends on the records before it. With history, that is
    /// all but its keys.
    #[inline]
    pub fn encode(&self, records: &impl Records, out: &mut Encoded) {
        if self.has_history() {
            return out.events.get_or_insert_default().read(self, records);
        }
        self.write_rows(records, out);
    }

    #[inline]
    pub(super) fn write_rows<R: Records>(&self, records: &R, out: &mut Encoded) {
        out.begin(self, records);
        if R::IS_TABLE {
            out.decoded.begin(&out.fields.list, records);
        }
        for record in 0..records.len() {
            if R::IS_TABLE && record.is_multiple_of(TILE) {
                out.decoded.load_tile(&out.fields.list, records, record);
            }
            self.write_row(records, record, out);
        }
        out.decoded.runs.clear();
    }
}
