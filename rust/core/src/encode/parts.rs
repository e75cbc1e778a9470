//! Encoding a context and its candidates apart.
//!
//! The sparse row of a merged record is the context's entries, the candidate's, and the interactions
//! between the two. The candidate's own depend only on the schema, but for their z-scores, so they
//! can be kept. Each side has the indicators of missing values for its own columns.

use super::cross::{MAX_CROSSED, Sides};
use super::emitter::{Role, Term};
use super::encoded::{Encoded, Refusal};
use super::field::{Action, Field};
use super::history::Extended;
use super::schema::Schema;
use super::sinks::{Entries, HashedSink, RowSink, Unscaled, bounded};
use super::{Encoder, unknown_column};
use crate::data::merged::Merged;
use crate::data::record_list::RecordList;
use crate::data::records::Records;
use crate::data::rows::Row;
use crate::{Error, Result};

/// Candidates are completed until their rows have about so many entries, which stay in the cache.
const ENTRIES_AT_ONCE: usize = 1 << 15;

/// The rows of records that have only some columns, without z-scores.
#[derive(Default)]
pub struct PartialRows {
    block: Encoded,
    /// The columns that the records name, ascending, and their bits among the watched ones.
    columns: Vec<u32>,
    watched: u64,
    /// The terms that take part in interactions.
    crossing: Vec<Term>,
    /// For each record, and for the end of the last.
    starts: Vec<Starts>,
}

/// Where a record begins in the lists beside its entries.
#[derive(Clone, Copy, Default)]
struct Starts {
    unscaled: u32,
    factors: u32,
    crossing: u32,
}

/// The row of a context, and its share of the interactions with candidates.
#[derive(Default)]
pub struct ContextRow {
    own: PartialRows,
    /// For each split of the interactions, the shares and values of the features on its first sides.
    halves: Vec<Vec<(u64, f64)>>,
}

impl ContextRow {
    /// What every candidate's row lacks.
    pub fn row(&self) -> Row<'_> {
        self.own.block.rows().row(0)
    }
}

fn gives_features(field: &Field) -> bool {
    !matches!(field.action, Action::Skip | Action::Inactive)
}

impl PartialRows {
    /// The first record that could not be encoded.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.block.refused().first()
    }

    /// The memory that the rows take.
    pub fn bytes(&self) -> usize {
        self.block.bytes()
    }

    /// A context has the indicators of all the columns that its `candidates` lack.
    fn encode(&mut self, schema: &Schema, records: &impl Records, candidates: Option<&Self>) {
        self.block.begin(schema, records);
        self.find_columns(records);
        self.block.fields.elsewhere = candidates.map_or(!self.watched, |rows| rows.watched);
        self.crossing.clear();
        self.starts.clear();
        self.starts.push(Starts::default());
        for record in 0..records.len() {
            schema.write_row(records, record, &mut self.block);
            let Encoded { buffer, entries, .. } = &self.block;
            let is_crossed = |term: &&Term| {
                term.crosses && !schema.columns()[term.column as usize].sides.is_empty()
            };
            self.crossing.extend(buffer.terms.iter().map(|(term, _)| term).filter(is_crossed));
            self.starts.push(Starts {
                unscaled: entries.unscaled.len() as u32,
                factors: entries.factors.len() as u32,
                crossing: self.crossing.len() as u32,
            });
        }
    }

    /// A reused list of records remembers fields that it no longer has.
    fn find_columns(&mut self, records: &impl Records) {
        let fields = &self.block.fields.list;
        let named = &mut self.columns;
        named.clear();
        named.resize(fields.len(), records.header().is_some().into());
        (0..records.len()).for_each(|record| records.visit(record, |field, _| named[field] = 1));
        let mut fields = fields.iter();
        self.watched = 0;
        named.retain_mut(|slot| {
            let field = fields.next().filter(|field| *slot == 1 && gives_features(field));
            field.inspect(|field| {
                (*slot, self.watched) = (field.column, self.watched | field.watch)
            });
            field.is_some()
        });
        named.sort_unstable();
    }

    fn shares_columns(&self, other: &Self) -> bool {
        self.columns.iter().any(|column| other.columns.binary_search(column).is_ok())
    }
}

impl Encoder {
    /// Whether a merged record's row is the sum of its parts. A dense one is not: its columns
    /// compete for places.
    pub fn encodes_parts(&self) -> bool {
        !self.schema.is_dense()
    }

    /// Refuses candidates of which no column has been learned from. All would get one score.
    pub fn check_candidates(&self, candidates: &RecordList) -> Result<()> {
        let learned: Vec<String> = self.learned_columns().map(str::to_owned).collect();
        let is_known = |name: &String| {
            gives_features(&Field::named(&self.schema, name))
                || self.settings().history_inputs(false).any(|input| input == name)
        };
        let names = candidates.fields();
        match names.first().filter(|_| !learned.is_empty() && !names.iter().any(is_known)) {
            None => Ok(()),
            Some(name) => Err(Error::Input(format!(
                "the model has learned from none of the items' columns: {}",
                unknown_column(name, &learned)
            ))),
        }
    }

    /// Encodes candidates for any context. The rows hold for as long as the schema does.
    pub fn encode_candidates(&self, candidates: &RecordList, out: &mut PartialRows) {
        out.encode(&self.schema, candidates, None);
    }

    /// Encodes candidates with their history features, whose keys may be in the context too.
    /// Returns false if history refuses one.
    pub fn encode_candidates_with_history(
        &self,
        mut merged: Merged,
        out: &mut PartialRows,
    ) -> bool {
        self.encode(&merged, &mut out.block);
        let events = self.take_events(&mut out.block);
        merged.hide_context();
        let extended = Extended::new(&merged, &events);
        out.encode(&self.schema, &extended, None);
        let is_whole = extended.is_whole();
        out.block.events = Some(events);
        is_whole
    }

    /// Encodes the only record of `context`. Returns false if the merged records must be encoded
    /// instead: a column is on both sides, or one of them may have to be refused.
    pub fn encode_context(
        &self,
        context: &RecordList,
        candidates: &PartialRows,
        ContextRow { own, halves }: &mut ContextRow,
    ) -> bool {
        own.encode(&self.schema, context, Some(candidates));
        let both = [&*own, candidates];
        if own.shares_columns(candidates)
            || both.iter().any(|rows| rows.refusal().is_some())
            || both.iter().all(|rows| !rows.block.notes.blank.is_empty())
        {
            return false;
        }
        self.fill_rows(&mut own.block);
        let splits = &self.schema.crosses.splits;
        halves.resize_with(splits.len(), Vec::new);
        let sides = &mut own.block.sides;
        self.load_sides(&own.crossing, sides);
        for ([first, _], half) in splits.iter().zip(halves) {
            if sides.count(first) > MAX_CROSSED as f64 {
                return false;
            }
            half.clear();
            sides.each_feature(first, |share, value| half.push((share, value)));
        }
        true
    }

    /// Writes the rows of the leading `chosen` candidates, which are all that their merged records
    /// have beside the context's row. Returns false if one is past the limit on interactions.
    pub fn complete_candidates(
        &self,
        context: &ContextRow,
        candidates: &PartialRows,
        chosen: impl Iterator<Item = usize>,
        out: &mut Encoded,
    ) -> bool {
        let Encoded { entries, sides, .. } = out;
        entries.clear();
        let source = &candidates.block.entries;
        let has_crosses = context.halves.iter().any(|half| !half.is_empty());
        for index in chosen {
            let (from, to) = (candidates.starts[index], candidates.starts[index + 1]);
            let (start, stop) = (source.starts[index] as usize, source.starts[index + 1] as usize);
            let mut end = entries.len();
            if has_crosses {
                let crossing = &candidates.crossing[from.crossing as usize..to.crossing as usize];
                self.load_sides(crossing, sides);
                let Some(after) = self.write_crosses(context, sides, entries) else { return false };
                end = after;
            }
            // The crosses are hashed entries, so the other views still come last.
            let moved = |entry: u32| entry - start as u32 + end as u32;
            for &own in &source.unscaled[from.unscaled as usize..to.unscaled as usize] {
                entries.unscaled.push(Unscaled { entry: moved(own.entry), ..own });
            }
            for &(entry, factor) in &source.factors[from.factors as usize..to.factors as usize] {
                entries.factors.push((moved(entry), moved(factor)));
            }
            let row = end..end + stop - start;
            entries.reserve(row.end);
            entries.indices[row.clone()].copy_from_slice(&source.indices[start..stop]);
            entries.values[row.clone()].copy_from_slice(&source.values[start..stop]);
            entries.end_row(row.end);
            if row.end >= ENTRIES_AT_ONCE {
                break;
            }
        }
        self.fill_rows(out);
        true
    }

    fn load_sides(&self, terms: &[Term], sides: &mut Sides) {
        sides.clear(&self.schema);
        for term in terms {
            if term.role == Role::Scaled {
                let squared = self.squared_score(term.column, term.value);
                sides.push(&self.schema, term, squared.abs().sqrt().copysign(squared), 0);
            } else if term.value != 0.0 {
                sides.push(&self.schema, term, term.value, 0);
            }
        }
    }

    /// Opens a row with the interactions between the context and the candidate that is on `sides`.
    /// Returns where they end.
    fn write_crosses(
        &self,
        context: &ContextRow,
        sides: &Sides,
        entries: &mut Entries,
    ) -> Option<usize> {
        let splits = self.schema.crosses.splits.iter().zip(&context.halves);
        let splits =
            splits.filter(|(_, half)| !half.is_empty()).map(|([_, own], half)| (own, half));
        let count: f64 =
            splits.clone().map(|(own, half)| sides.count(own) * half.len() as f64).sum();
        if count > MAX_CROSSED as f64 {
            return None;
        }
        let (start, bits) = (entries.len(), self.settings().bits);
        let mut sink = HashedSink::new(entries, start, count.round() as usize, bits);
        for (own, half) in splits {
            sides.each_feature(own, |share, value| {
                let cross = |&(other, factor): &(u64, f64)| {
                    (share.wrapping_add(other), bounded(value * factor))
                };
                sink.put_crosses(half.iter().map(cross));
            });
        }
        Some(sink.end())
    }
}
