//! The rows that the emitter's features are written into.

use super::dense::{Entry, Place};
use super::emitter::{Role, Sink, Term};
use crate::data::rows::MAX_MAGNITUDE;

/// A number that waits for its z-score.
#[derive(Clone, Copy)]
pub(super) struct Unscaled {
    pub entry: u32,
    pub column: u32,
    pub value: f64,
}

/// The entries of a block's rows, one row after another.
#[derive(Default)]
pub(super) struct Entries {
    /// Where each row starts, and where the last ends.
    pub starts: Vec<u32>,
    /// Those of sparse rows. These two run on past the last row.
    pub indices: Vec<u32>,
    pub values: Vec<f32>,
    /// Those of dense rows.
    pub dense: Vec<Entry>,
    pub unscaled: Vec<Unscaled>,
    /// Entries of interactions, each with the entry of a z-score that multiplies it.
    pub factors: Vec<(u32, u32)>,
}

impl Entries {
    /// The number of entries in finished rows.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }

    #[inline(always)]
    pub fn of_dense_row(&self, row: usize) -> &[Entry] {
        &self.dense[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.starts.clear();
        self.starts.push(0);
        self.dense.clear();
        self.unscaled.clear();
        self.factors.clear();
    }

    /// Takes back everything after the first `rows` rows.
    pub fn truncate(&mut self, rows: usize) {
        self.starts.truncate(rows + 1);
        let end = self.starts[rows];
        self.dense.truncate(end as usize);
        self.unscaled.truncate(self.unscaled.partition_point(|number| number.entry < end));
        self.factors.truncate(self.factors.partition_point(|&(entry, _)| entry < end));
    }
}

/// A sink that appends to the open row of [`Entries`].
pub(super) trait RowSink: Sink {
    /// Where the next entry goes.
    fn end(&self) -> usize;

    /// Takes features of an interaction, as keys and values.
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>);
}

/// Evaluates `$body` with the sink of a schema's layout, which can take `$capacity` more features
/// from the entry `$end` on.
macro_rules! with_sink {
    ($schema:expr, $entries:expr, $end:expr, $capacity:expr, $sink:ident => $body:expr) => {
        if $schema.is_dense() {
            let $sink =
                &mut $crate::encode::sinks::DenseSink::new($entries, $schema.keeps_strays());
            $body
        } else {
            let bits = $schema.settings().bits;
            let $sink =
                &mut $crate::encode::sinks::HashedSink::new($entries, $end, $capacity, bits);
            $body
        }
    };
}
pub(super) use with_sink;

/// A feature's column is the top bits of its key.
pub(super) struct HashedSink<'a> {
    indices: &'a mut [u32],
    values: &'a mut [f32],
    unscaled: &'a mut Vec<Unscaled>,
    end: usize,
    shift: u32,
}

impl<'a> HashedSink<'a> {
    #[inline(always)]
    pub fn new(entries: &'a mut Entries, end: usize, capacity: usize, bits: u32) -> Self {
        // An absent feature is written too, and then written over.
        let needed = end + capacity + 1;
        if entries.indices.len() < needed {
            entries.indices.resize(needed + needed / 8, 0);
            entries.values.resize(needed + needed / 8, 0.0);
        }
        Self {
            indices: &mut entries.indices[..needed],
            values: &mut entries.values[..needed],
            unscaled: &mut entries.unscaled,
            end,
            shift: u64::BITS - bits,
        }
    }
}

impl Sink for HashedSink<'_> {
    #[inline(always)]
    fn put(&mut self, term: Term, present: bool) {
        self.indices[self.end] = (term.key >> self.shift) as u32;
        if term.role == Role::Scaled {
            defer_scaling(self.unscaled, self.end, term, present);
            self.end += usize::from(present);
        } else {
            self.values[self.end] = term.value as f32;
            self.end += usize::from(present & ((term.value as f32).to_bits() << 1 != 0));
        }
    }
}

impl RowSink for HashedSink<'_> {
    #[inline(always)]
    fn end(&self) -> usize {
        self.end
    }

    #[inline(always)]
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>) {
        let entries = self.end..self.end + crosses.len();
        self.end = entries.end;
        let out = self.indices[entries.clone()].iter_mut().zip(&mut self.values[entries]);
        for ((index, stored), (key, value)) in out.zip(crosses) {
            (*index, *stored) = ((key >> self.shift) as u32, value as f32);
        }
    }
}

/// A feature goes to its column's place, or to the pool that the sequential stage shares out.
pub(super) struct DenseSink<'a> {
    entries: &'a mut Vec<Entry>,
    unscaled: &'a mut Vec<Unscaled>,
    keeps_strays: bool,
}

impl<'a> DenseSink<'a> {
    #[inline(always)]
    pub fn new(entries: &'a mut Entries, keeps_strays: bool) -> Self {
        Self { entries: &mut entries.dense, unscaled: &mut entries.unscaled, keeps_strays }
    }
}

impl Sink for DenseSink<'_> {
    #[inline(always)]
    fn put(&mut self, term: Term, present: bool) {
        let place = match (term.role, term.place) {
            (Role::Raw | Role::Scaled, Some(place)) => Place::Number(place),
            (Role::Category | Role::Hour, Some(place)) => Place::Code(place),
            (Role::Weekday, Some(place)) => Place::Code(place + 1),
            (Role::Stray, _) if !self.keeps_strays => return,
            _ => Place::Pool,
        };
        let end = self.entries.len();
        if term.role == Role::Scaled {
            defer_scaling(self.unscaled, end, term, present);
        }
        self.entries.push(Entry { key: term.key, value: term.value, place });
        self.entries.truncate(end + usize::from(present));
    }
}

impl RowSink for DenseSink<'_> {
    #[inline(always)]
    fn end(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    fn put_crosses(&mut self, crosses: impl ExactSizeIterator<Item = (u64, f64)>) {
        self.entries.extend(crosses.map(|(key, value)| Entry { key, value, place: Place::Pool }));
    }
}

#[inline(always)]
fn defer_scaling(unscaled: &mut Vec<Unscaled>, entry: usize, term: Term, present: bool) {
    let count = unscaled.len();
    unscaled.push(Unscaled { entry: entry as u32, column: term.column, value: term.value });
    unscaled.truncate(count + usize::from(present));
}

/// A product, kept within what learners take.
#[inline(always)]
pub(super) fn bounded(value: f64) -> f64 {
    let below = if value < MAX_MAGNITUDE { value } else { MAX_MAGNITUDE };
    if below > -MAX_MAGNITUDE { below } else { -MAX_MAGNITUDE }
}
