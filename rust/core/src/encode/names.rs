//! The names behind the columns of a row, kept in bounded memory and time.
//!
//! Naming a record costs many times more than encoding it. So a record is named only if it has
//! a feature without a name, and only while a budget lasts that each record adds a little to.
//! A log with few distinct values is named completely, and one with endless ids is sampled.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::Encoder;
use super::encoded::Encoded;
use crate::data::records::Records;
use crate::data::rows::Row;
use crate::learn::settings::Layout;

/// In the long run, at most one record in this many is named.
const PRICE: u32 = 1024;
/// A record costs once more for each so many features, up to so many times.
const WIDE: (u32, u32) = (128, 16);
/// The budget lasts for this many records in a row.
const BURST: u32 = 2048;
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

/// Reused room for naming one record.
#[derive(Default)]
pub(super) struct Naming {
    block: Encoded,
    wanted: Vec<u32>,
    found: Vec<Name<Range<usize>>>,
    text: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Names {
    chunks: Vec<Arc<Chunk>>,
    debt: u32,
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

    /// Builds the chunks and the filter anew, from the names at the positions that are `kept`.
    #[cold]
    fn retain(&mut self, kept: &mut dyn FnMut(usize) -> bool) {
        self.named = Arc::new(vec![0; FILTER_WORDS]);
        let mut positions = 0..;
        for chunk in std::mem::take(&mut self.chunks) {
            let names = chunk.iter().zip(&mut positions);
            names.filter(|&(_, at)| kept(at)).for_each(|(name, _)| self.push(name));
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
            if block.refused.binary_search_by_key(&record, |refusal| refusal.record).is_ok() {
                continue;
            }
            self.names.debt = self.names.debt.saturating_sub(1);
            if self.names.debt < PRICE * BURST && self.names.lacks_any(block.rows().row(record)) {
                let features = block.starts[record + 1] - block.starts[record];
                self.names.debt += PRICE * (1 + features / WIDE.0).min(WIDE.1);
                self.name_record(records, block, record, grew);
            }
        }
    }

    #[cold]
    fn name_record(
        &mut self,
        records: &impl Records,
        block: &mut Encoded,
        record: usize,
        grew: bool,
    ) {
        let mut room = block.naming.take().unwrap_or_default();
        let Naming { block: alone, wanted, found, text } = &mut *room;
        // Only what the row itself holds, where encoding it again may give more.
        let may_differ = grew || block.width > 0;
        if may_differ {
            block.rows().row(record).for_each(|index, value| {
                wanted.extend((value != 0.0 || block.width == 0).then_some(index as u32));
            });
            wanted.sort_unstable();
        }
        let is_wanted = |index: u32| !may_differ || wanted.binary_search(&index).is_ok();
        // A record that the grown schema refuses has no names to give.
        let _ = self.each_feature(records, record, alone, &mut |feature| {
            if !self.names.has(feature.index) && is_wanted(feature.index) {
                let column = feature.parts.iter().map(|term| term.column).max().unwrap_or(0);
                // Interactions count as columns of their own, so they crowd out no plain feature.
                let column = if feature.parts.len() > 1 { !column } else { column };
                let start = text.len();
                feature.write_name(text);
                found.push(Name { index: feature.index, column, text: start..text.len() });
            }
        });
        let spelled = |name: &Name<Range<usize>>| &text[name.text.clone()];
        found.sort_by(|a, b| a.index.cmp(&b.index).then_with(|| spelled(a).cmp(spelled(b))));
        for name in found.drain(..) {
            let name = Name { index: name.index, column: name.column, text: spelled(&name) };
            self.names.add(name, self.settings().max_names);
        }
        wanted.clear();
        text.clear();
        block.naming = Some(room);
    }

    /// Each column of the learner's rows whose name is remembered, with that name.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.names.iter().map(|name| (name.index as usize, name.text))
    }
}
