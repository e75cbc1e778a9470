//! The parallel stage: a block of records becomes rows that lack only what depends on order.

use super::Numeric;
use super::cross::Sides;
use super::dense::{Claims, Entry, Place};
use super::names::Naming;
use super::numerals::Numerals;
use super::plan::Plan;
use super::schema::Schema;
use super::terms::{Role, Terms};
use super::tile::Tile;
use crate::data::records::{Records, TILE};
use crate::data::rows::{Dense, MAX_MAGNITUDE, Rows, Sparse};
use crate::learn::settings::Layout;

/// The most features in one block, which keeps positions within 32 bits.
const MAX_ENTRIES: usize = 1 << 30;

/// A record that is past a limit, or that the learner's rows cannot hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    /// Its position in the block.
    pub record: usize,
    /// The cause and the remedy.
    pub cause: String,
}

/// A number that waits for its z-score.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub entry: u32,
    pub column: u32,
    pub value: f64,
}

/// Reused room for the rows of one block.
#[derive(Default)]
pub struct Encoded {
    pub(super) plan: Plan,
    /// Where each row starts among the entries: `indices` and `values`, or else `entries`.
    pub(super) starts: Vec<u32>,
    /// These two run on past the last row, so that writing needs no check of capacity.
    pub(super) indices: Vec<u32>,
    pub(super) values: Vec<f32>,
    pub(super) entries: Vec<Entry>,
    pub(super) dense: Vec<f64>,
    /// The width of dense rows, or 0 for hashed ones.
    pub(super) width: usize,
    pub(super) pending: Vec<Pending>,
    /// Entries of interactions, each with the entry of a z-score that multiplies it.
    pub(super) factors: Vec<(u32, u32)>,
    /// The record and the column of each stray value.
    pub(super) strays: Vec<(usize, u32)>,
    pub(super) refused: Vec<Refusal>,
    /// Whether learning from some record would change the schema.
    pub(super) novel: bool,
    pub(super) claims: Claims,
    pub(super) terms: Terms,
    pub(super) tile: Tile,
    pub(super) numerals: Numerals,
    pub(super) sides: Sides,
    /// The first entry of each of `terms`, and then that of the interactions.
    pub(super) placed: Vec<u32>,
    pub(super) naming: Option<Box<Naming>>,
}

impl Encoded {
    /// A row per record, complete after [`super::Encoder::commit`] or [`super::Encoder::fill`].
    #[inline]
    pub fn rows(&self) -> Rows<'_> {
        if self.width > 0 {
            return Rows::Dense64(Dense { values: &self.dense, width: self.width });
        }
        let starts = if self.starts.is_empty() { &[0] } else { &self.starts[..] };
        let (indices, values) = (&self.indices[..self.len()], &self.values[..self.len()]);
        Rows::Sparse32(Sparse { starts, indices, values })
    }

    /// The records that could not be encoded, in order. Their rows are blank, and they are left
    /// out of the statistics.
    #[inline]
    pub fn refused(&self) -> &[Refusal] {
        &self.refused
    }

    /// Fails at the first refused record. `first` is the row at which the block begins.
    #[inline]
    pub fn check(&self, first: Option<usize>) -> crate::Result<()> {
        let Some(refusal) = self.refused.first() else { return Ok(()) };
        let place = first.map(|first| format!("row {}: ", first + refusal.record));
        Err(crate::Error::Input(place.unwrap_or_default() + &refusal.cause))
    }

    /// The number of entries.
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.starts.last().map_or(0, |&end| end as usize)
    }

    /// The memory that the rows take.
    pub fn bytes(&self) -> usize {
        8 * (self.indices.len() + self.dense.len()) + size_of_val(&self.entries[..])
    }

    #[inline(always)]
    pub(super) fn reserve(&mut self, room: usize) {
        let needed = self.len() + room;
        if self.indices.len() < needed {
            self.indices.resize(needed + needed / 8, 0);
            self.values.resize(self.indices.len(), 0.0);
        }
    }

    #[inline]
    pub(super) fn begin(&mut self, schema: &Schema, records: &impl Records) {
        self.plan.refresh(schema, records);
        self.width = schema.declared.geometry.width();
        self.starts.clear();
        self.starts.push(0);
        self.novel = false;
        self.entries.clear();
        self.pending.clear();
        self.factors.clear();
        self.strays.clear();
        self.refused.clear();
    }

    /// Takes back the rows from `record` on.
    #[inline]
    pub(super) fn truncate(&mut self, record: usize) {
        fn keep<T>(items: &mut Vec<T>, kept: impl Fn(&T) -> bool) {
            items.truncate(items.partition_point(kept));
        }
        self.starts.truncate(record + 1);
        let end = self.starts[record];
        self.entries.truncate(end as usize);
        keep(&mut self.pending, |pending| pending.entry < end);
        keep(&mut self.factors, |&(entry, _)| entry < end);
        keep(&mut self.strays, |&(at, _)| at < record);
        keep(&mut self.refused, |refusal| refusal.record < record);
    }

    #[cold]
    pub(super) fn refuse(&mut self, record: usize, cause: String) {
        self.truncate(record);
        self.starts.push(self.starts[record]);
        self.refused.push(Refusal { record, cause });
    }
}

impl Schema {
    /// Encodes a block, apart from what depends on the records before it.
    #[inline]
    pub fn encode<R: Records>(&self, records: &R, out: &mut Encoded) {
        out.begin(self, records);
        out.numerals.load(&out.plan.numbers, records);
        for record in 0..records.len() {
            if R::BY_COLUMN && out.plan.direct && record.is_multiple_of(TILE) {
                out.tile.load(&out.plan.fields, records, record);
                if out.tile.ready != 0 && self.numeric() == Numeric::Raw {
                    out.tile.finish(&out.plan.fields, self);
                }
            }
            out.novel |= self.write(records, record, out);
        }
        out.tile.ready = 0;
        out.numerals.unload();
    }

    /// Appends the row of a record, and says whether learning it would change the schema.
    #[inline]
    pub(super) fn write(&self, records: &impl Records, record: usize, out: &mut Encoded) -> bool {
        if out.len() > MAX_ENTRIES {
            let cause = format!("a block of records makes more than {MAX_ENTRIES} features");
            out.refuse(record, cause);
            return false;
        }
        let novel = match self.numeric() {
            _ if !out.plan.direct => self.write_numerals(record, out).map(|()| false),
            Numeric::Raw if out.tile.has(record) => {
                out.write_finished(record);
                Some(false)
            }
            Numeric::Raw => self.write_direct::<true, _>(records, record, out),
            _ => self.write_direct::<false, _>(records, record, out),
        };
        novel.unwrap_or_else(|| self.write_general(records, record, out))
    }

    #[inline(never)]
    fn write_general(&self, records: &impl Records, record: usize, out: &mut Encoded) -> bool {
        out.terms.read(self, &out.plan.fields, records, record, out.numerals.of(record));
        if let Err(cause) = self.write_terms(record, out) {
            out.refuse(record, cause);
            return false;
        }
        out.terms.novel
    }

    /// Sums repeats and refuses what the layout cannot hold.
    fn tidy(&self, terms: &mut Terms) -> Result<(), String> {
        let name = |column: u32| &self.columns()[column as usize].name;
        match self.declared.layout {
            Layout::Coded if let Some(column) = terms.listed => {
                return Err(format!(
                    "column {:?} has several values, and this learner takes one per column; \
                     ignore the column or use a linear learner",
                    name(column)
                ));
            }
            Layout::Counts if let Some(term) = terms.list.iter().find(|term| term.value < 0.0) => {
                return Err(format!(
                    "column {:?} holds {}, and this learner takes counts; list the column as \
                     categorical or ignore it",
                    name(term.column),
                    term.value
                ));
            }
            _ => {}
        }
        let has_words = || terms.list.iter().any(|term| matches!(term.role, Role::Words(..)));
        if terms.listed.is_some() || !self.settings().text.is_empty() && has_words() {
            terms.sum_repeats();
        }
        Ok(())
    }

    pub(super) fn write_terms(&self, record: usize, out: &mut Encoded) -> Result<(), String> {
        self.tidy(&mut out.terms)?;
        let crossed =
            if self.crosses.is_empty() { 0 } else { out.sides.gather(self, &out.terms.list)? };
        let (dense, mut end) = (self.is_dense(), out.len());
        if !dense {
            out.reserve(out.terms.list.len() + crossed);
        }
        out.placed.clear();
        for term in &out.terms.list {
            out.placed.push(end as u32);
            match term.role {
                Role::Stray => out.strays.push((record, term.column)),
                Role::Scaled => {
                    let entry = end as u32;
                    out.pending.push(Pending { entry, column: term.column, value: term.value });
                }
                _ => {}
            }
            if dense {
                out.entries.extend(self.declared.geometry.entry(self, term)?);
                end = out.entries.len();
            } else {
                (out.indices[end], out.values[end]) = (self.index(term.key), term.value as f32);
                end += usize::from(term.value as f32 != 0.0 || term.role == Role::Scaled);
            }
        }
        out.placed.push(end as u32);
        if crossed > 0 {
            end = self.write_crosses(end, out);
        }
        out.starts.push(end as u32);
        Ok(())
    }

    fn write_crosses(&self, mut end: usize, out: &mut Encoded) -> usize {
        let (dense, shift) = (self.is_dense(), u64::BITS - self.settings().bits);
        out.sides.each_run(self, &mut |run| {
            let entries = end..end + run.terms.len();
            let keys = run.shares.iter().map(|share| share.wrapping_add(run.share));
            let values = run.values.iter().map(|value| bounded(value * run.value));
            if dense {
                let entry = |(key, value)| Entry { key, value, place: Place::Pool };
                out.entries.extend(keys.zip(values).map(entry));
            } else {
                let indices = out.indices[entries.clone()].iter_mut();
                indices.zip(keys).for_each(|(index, key)| *index = (key >> shift) as u32);
                let stored = out.values[entries.clone()].iter_mut();
                stored.zip(values).for_each(|(stored, value)| *stored = value as f32);
            }
            end = entries.end;
            if out.sides.scaled {
                for (entry, last) in entries.zip(run.terms) {
                    let parts = run.parts.iter().chain([last]).map(|&part| part as usize);
                    let scaled = parts.filter(|&part| out.terms.list[part].role == Role::Scaled);
                    out.factors.extend(scaled.map(|part| (entry as u32, out.placed[part])));
                }
            }
        });
        end
    }
}

/// A product, kept within what learners take.
#[inline(always)]
pub(super) fn bounded(value: f64) -> f64 {
    let below = if value < MAX_MAGNITUDE { value } else { MAX_MAGNITUDE };
    if below > -MAX_MAGNITUDE { below } else { -MAX_MAGNITUDE }
}
