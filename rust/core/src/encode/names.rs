//! The names behind the columns of a row, kept in bounded memory and time.
//!
//! Naming a record costs many times more than encoding it. So a record is looked at only if it has
//! a feature without a name, and only while a budget lasts that each record adds a little to.
//! A log with few distinct values is named completely, and one with endless ids is sampled.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::Encoder;
use super::describe::{Namer, Placed};
use super::encoded::Encoded;
use super::privacy::{self, Disclosure, ValueCounts};
use super::settings::NamedValues;
use crate::data::records::Records;
use crate::data::rows::Row;
use crate::learn::settings::Layout;

/// In the long run, at most one record in this many is looked at.
const PRICE: u64 = 512;
/// The budget lasts for records in a row that have this many features together.
const BURST: u64 = 1 << 17;
/// What looking at a record costs besides its features, counted in features.
const OVERHEAD: u64 = 8;
/// A record's interactions are named only up to this many features.
const MOST_PER_RECORD: usize = 4096;
/// Names are shared in chunks, so that copying an encoder is cheap.
const CHUNK: usize = 256;
const FILTER_WORDS: usize = 1 << 14;

#[derive(Serialize, Deserialize)]
struct Name<T> {
    index: u32,
    column: u32,
    text: T,
}

/// Names whose text is a span of one string. It is saved as a list of whole names.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<Name<String>>")]
struct Chunk {
    /// The index, the column and the end of the text.
    entries: Vec<[u32; 3]>,
    text: String,
}

impl Chunk {
    fn push(&mut self, Name { index, column, text }: Name<&str>) {
        self.text.push_str(text);
        self.entries.push([index, column, self.text.len() as u32]);
        if self.entries.len() == CHUNK {
            self.text.shrink_to_fit();
        }
    }

    fn iter(&self) -> impl Iterator<Item = Name<&str>> {
        let mut start = 0;
        self.entries.iter().map(move |&[index, column, end]| {
            let span = std::mem::replace(&mut start, end as usize)..end as usize;
            Name { index, column, text: self.text.get(span).unwrap_or_default() }
        })
    }
}

impl From<Vec<Name<String>>> for Chunk {
    fn from(names: Vec<Name<String>>) -> Self {
        let mut chunk = Self::default();
        for Name { index, column, text } in names {
            chunk.push(Name { index, column, text: &text });
        }
        chunk
    }
}

impl Serialize for Chunk {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Names {
    chunks: Vec<Arc<Chunk>>,
    debt: u64,
    #[serde(default)]
    pub counts: ValueCounts,
    /// A bit for each index that has a name; empty until it is needed. Above 20 bits, indices
    /// share them.
    #[serde(skip)]
    named: Arc<Vec<u64>>,
}

#[inline(always)]
fn has(filter: &[u64; FILTER_WORDS], index: u32) -> bool {
    filter[index as usize / 64 % FILTER_WORDS] >> (index % 64) & 1 != 0
}

impl Names {
    fn iter(&self) -> impl Iterator<Item = Name<&str>> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| CHUNK * (self.chunks.len() - 1) + last.entries.len())
    }

    #[inline(always)]
    fn filter(&self) -> Option<&[u64; FILTER_WORDS]> {
        self.named.first_chunk()
    }

    #[inline(always)]
    fn has(&self, index: u32) -> bool {
        self.filter().is_some_and(|filter| has(filter, index))
    }

    /// Makes the filter, which is not saved, unless that is done.
    #[inline(always)]
    fn prepare(&mut self) {
        if self.filter().is_none() {
            self.retain(&mut |_| true);
        }
    }

    /// Builds the chunks and the filter anew, from the names at the positions that are `wanted`.
    #[cold]
    fn retain(&mut self, wanted: &mut dyn FnMut(usize) -> bool) {
        self.named = Arc::new(vec![0; FILTER_WORDS]);
        let mut positions = 0..;
        for chunk in std::mem::take(&mut self.chunks) {
            let names = chunk.iter().zip(&mut positions);
            names.filter(|&(_, at)| wanted(at)).for_each(|(name, _)| self.push(name));
        }
    }

    fn push(&mut self, name: Name<&str>) {
        let word = name.index as usize / 64 % FILTER_WORDS;
        Arc::make_mut(&mut self.named)[word] |= 1 << (name.index % 64);
        match self.chunks.last_mut().filter(|last| last.entries.len() < CHUNK) {
            Some(last) => Arc::make_mut(last).push(name),
            None => {
                let mut chunk = Chunk::default();
                chunk.push(name);
                self.chunks.push(Arc::new(chunk));
            }
        }
    }

    /// Adds a name, unless its index has one.
    fn add(&mut self, name: Name<&str>, limit: usize) {
        self.prepare();
        if !self.has(name.index) {
            if self.len() >= limit {
                self.thin(limit / 2);
            }
            self.push(name);
        }
    }

    /// Keeps `count` names. The columns with the most give up theirs first, apart from their
    /// oldest and their newest.
    fn thin(&mut self, count: usize) {
        // For each column, how many names it has and how many of them have been passed.
        let mut counts = FxHashMap::<u32, (u32, u32)>::default();
        self.iter().for_each(|name| counts.entry(name.column).or_default().0 += 1);
        let depth = |name: Name<&str>| {
            let (all, passed) = counts.entry(name.column).or_default();
            *passed += 1;
            (*passed - 1).min(*all - *passed)
        };
        let depths: Vec<u32> = self.iter().map(depth).collect();
        let mut order: Vec<u32> = (0..depths.len() as u32).collect();
        let rank = |at: usize| (depths[at], at);
        let first_out = *order.select_nth_unstable_by_key(count, |&at| rank(at as usize)).1;
        self.retain(&mut |at| rank(at) < rank(first_out as usize));
    }

    /// Forgets the names of a column, and of all interactions, which may hold its values too.
    fn forget(&mut self, column: u32) {
        let stays = |name: Name<&str>| name.column != column && name.column < 1 << 31;
        let stays: Vec<bool> = self.iter().map(stays).collect();
        if stays.contains(&false) {
            self.retain(&mut |at| stays[at]);
        }
    }

    /// Adds the names of `other`, whose columns `renumbered` maps to this encoder's.
    pub fn merge(&mut self, other: &Self, renumbered: impl Fn(u32) -> u32, limit: usize) {
        for name in other.iter().filter(|_| limit > 0) {
            self.add(Name { column: renumbered(name.column), ..name }, limit);
        }
    }

    #[inline(always)]
    fn lacks_any(&self, row: Row) -> bool {
        let Some(filter) = self.filter() else { return true };
        if let Row::Sparse32(row) = row {
            return !row.indices.iter().fold(true, |all, &index| all & has(filter, index));
        }
        let mut lacks = false;
        row.for_each(|index, value| lacks |= (value != 0.0) & !has(filter, index as u32));
        lacks
    }
}

impl Encoder {
    /// Remembers names from the completed rows of a block, during which the schema `grew` or not.
    #[inline]
    pub(super) fn learn_names(
        &mut self,
        records: &impl Records,
        block: &mut Encoded,
        counts: impl Fn(usize) -> bool,
        grew: bool,
    ) {
        if self.settings().max_names == 0 || self.layout() == Layout::Coded {
            return;
        }
        self.names.prepare();
        for record in (0..records.len()).filter(|&record| counts(record)) {
            let starts = &block.entries.starts;
            let cost = OVERHEAD + u64::from(starts[record + 1] - starts[record]);
            if block.refused().binary_search_by_key(&record, |refusal| refusal.record).is_ok() {
                continue;
            }
            self.names.debt = self.names.debt.saturating_sub(cost);
            if self.names.debt < PRICE * BURST
                && self.names.lacks_any(self.named_part(block, record))
            {
                self.names.debt += PRICE * cost;
                let mut alone = block.naming.take().unwrap_or_default();
                self.encode_alone(records, record, &mut alone);
                // A record that the grown schema refuses has no names to give.
                if alone.refused().is_empty() {
                    let schema = self.schema();
                    let namer = Namer::new(&schema, records, record, &alone);
                    // Encoding it again may give features that its own row did not have.
                    let row = (grew || block.width > 0).then(|| self.named_part(block, record));
                    self.name_record(&namer, &alone, row);
                }
                block.naming = Some(alone);
            }
        }
    }

    /// A record's row, without the views whose entries have no names.
    #[inline(always)]
    fn named_part<'a>(&self, block: &'a Encoded, record: usize) -> Row<'a> {
        match (block.rows().row(record), self.schema.views()) {
            (Row::Sparse32(row), Some(views)) => Row::Sparse32(views.split(row).hashed),
            (row, _) => row,
        }
    }

    /// Counts the values of a record, and names its features, or those that are `within` a row.
    #[cold]
    fn name_record(&mut self, namer: &Namer, alone: &Encoded, within: Option<Row>) {
        let mut own = Vec::new();
        within.iter().for_each(|row| {
            row.for_each(|index, value| {
                own.extend((value != 0.0 || alone.width == 0).then_some(index))
            })
        });
        own.sort_unstable();
        let is_own = |index: u32| within.is_none() || own.binary_search(&(index as usize)).is_ok();
        let is_guarded = self.settings().names == NamedValues::Common;
        let needs_care = |part: u32| is_guarded && namer.tells_value(part);

        let mut values = Vec::new();
        self.each_feature(alone, 0, &mut |Placed { index, parts, .. }| {
            let term = namer.terms[parts[0] as usize].0;
            let is_open = !self.names.has(index) && is_own(index) && needs_care(parts[0]);
            values.extend(is_open.then_some((term.column, term.key)));
        });
        // By key, so that the order of a dict's keys cannot matter.
        values.sort_unstable();
        for (column, key) in values {
            if self.names.counts.add(column, &self.schema.columns()[column as usize], key) {
                self.names.forget(column);
            }
        }

        let disclosure = |part: u32| {
            let term = namer.terms[part as usize].0;
            let is_sensitive = || privacy::is_sensitive(&namer.value(part));
            match needs_care(part) {
                true => self.names.counts.disclosure(term.column, term.key, is_sensitive),
                false => Disclosure::Shown,
            }
        };
        let mut found = Vec::new();
        self.each_feature(alone, MOST_PER_RECORD, &mut |Placed { index, parts, .. }| {
            let is_rare = || parts.iter().any(|&part| disclosure(part) == Disclosure::Rare);
            if !self.names.has(index) && is_own(index) && !is_rare() {
                let columns = parts.iter().map(|&part| namer.terms[part as usize].0.column);
                let column = columns.max().unwrap_or(0);
                // Interactions count as columns of their own, so they crowd out no plain feature.
                let column = if parts.len() > 1 { !column } else { column };
                let text = namer.name(parts, |part| disclosure(part) == Disclosure::Hidden);
                found.push((index, text, column));
            }
        });
        found.sort_unstable();
        for (index, text, column) in found {
            self.names.add(Name { index, column, text: &text }, self.settings().max_names);
        }
    }

    /// Each column of the learner's rows whose name is remembered, with that name.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.names.iter().map(|name| (name.index as usize, name.text))
    }
}
