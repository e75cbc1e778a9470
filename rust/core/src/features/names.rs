//! The names behind the columns of a row, kept in bounded memory and time.
//!
//! Naming a record costs many times more than encoding it. So a record is named only if it has
//! a feature without a name, and only while a budget lasts that each record adds a little to.
//! A log with few distinct values is named completely, and one with endless ids is sampled.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Encoder;
use super::encoded::Encoded;
use crate::records::Records;
use crate::rows::Row;
use crate::settings::Layout;

/// In the long run, at most one record in this many is named.
const PRICE: u32 = 1024;
/// The budget lasts for this many records in a row.
const BURST: u32 = 2048;
/// Names are shared in chunks, so that copying an encoder is cheap.
const CHUNK: usize = 256;
const FILTER_WORDS: usize = 1 << 14;

#[derive(Clone, Serialize, Deserialize)]
struct Name {
    index: u32,
    column: u32,
    text: Arc<str>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Names {
    chunks: Vec<Arc<Vec<Name>>>,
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
    fn iter(&self) -> impl Iterator<Item = &Name> {
        self.chunks.iter().flat_map(|chunk| chunk.iter())
    }

    fn len(&self) -> usize {
        self.chunks.last().map_or(0, |last| CHUNK * (self.chunks.len() - 1) + last.len())
    }

    fn filter(&self) -> Option<&[u64; FILTER_WORDS]> {
        self.named.first_chunk()
    }

    #[cold]
    fn refill(&mut self, names: Vec<Name>) {
        (self.chunks, self.named) = (Vec::new(), Arc::new(vec![0; FILTER_WORDS]));
        names.into_iter().for_each(|name| self.push(name));
    }

    fn push(&mut self, name: Name) {
        let word = name.index as usize / 64 % FILTER_WORDS;
        Arc::make_mut(&mut self.named)[word] |= 1 << (name.index % 64);
        match self.chunks.last_mut().filter(|last| last.len() < CHUNK) {
            Some(last) => Arc::make_mut(last).push(name),
            None => self.chunks.push(Arc::new(vec![name])),
        }
    }

    /// Adds a name whose index has none. When full, the columns with the most names give up
    /// theirs first, apart from their oldest and their newest.
    fn add(&mut self, name: Name, limit: usize) {
        if self.filter().is_none() {
            self.refill(self.iter().cloned().collect());
        }
        if self.filter().is_some_and(|filter| has(filter, name.index)) {
            return;
        }
        if self.len() >= limit {
            let mut counts = FxHashMap::<u32, usize>::default();
            let mut count = |name: &Name| {
                let count = counts.entry(name.column).or_default();
                std::mem::replace(count, *count + 1)
            };
            let ranks: Vec<usize> = self.iter().map(&mut count).collect();
            let names: Vec<&Name> = self.iter().collect();
            let mut kept: Vec<usize> = (0..names.len()).collect();
            kept.sort_by_key(|&at| ranks[at].min(counts[&names[at].column] - 1 - ranks[at]));
            kept.truncate(limit / 2);
            kept.sort_unstable();
            self.refill(kept.into_iter().map(|at| names[at].clone()).collect());
        }
        self.push(name);
    }

    /// Adds the names of `other`, whose columns `renumbered` maps to this encoder's.
    pub fn merge(&mut self, other: &Self, renumbered: impl Fn(u32) -> u32, limit: usize) {
        for name in other.iter() {
            self.add(Name { column: renumbered(name.column), ..name.clone() }, limit);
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
    /// Remembers names from the completed rows of a block.
    #[inline]
    pub(super) fn learn_names(
        &mut self,
        records: &impl Records,
        block: &mut Encoded,
        counts: impl Fn(usize) -> bool,
    ) {
        if self.settings().max_names == 0 || self.layout() == Layout::Coded {
            return;
        }
        if self.names.filter().is_none() {
            self.names.refill(self.names.iter().cloned().collect());
        }
        for record in (0..records.len()).filter(|&record| counts(record)) {
            if block.refused.binary_search_by_key(&record, |refusal| refusal.record).is_ok() {
                continue;
            }
            self.names.debt = self.names.debt.saturating_sub(1);
            if self.names.debt < PRICE * BURST && self.names.lacks_any(block.rows().row(record)) {
                self.names.debt += PRICE;
                self.name_record(records, block, record);
            }
        }
    }

    #[cold]
    fn name_record(&mut self, records: &impl Records, block: &mut Encoded, record: usize) {
        // Only what the row itself holds: the schema may have grown since it was encoded.
        let (mut wanted, mut found) = (Vec::new(), Vec::new());
        block.rows().row(record).for_each(|index, value| {
            let named = self.names.filter().is_some_and(|filter| has(filter, index as u32));
            if !named && (value != 0.0 || block.width == 0) {
                wanted.push(index as u32);
            }
        });
        wanted.sort_unstable();
        let described = block.described.get_or_insert_default();
        described.load(records, record);
        described.each_feature(self, |feature| {
            if wanted.binary_search(&feature.index).is_ok() {
                let column = feature.parts.iter().map(|term| term.column).max().unwrap_or(0);
                // Interactions count as columns of their own, so they crowd out no plain feature.
                let column = if feature.parts.len() > 1 { !column } else { column };
                found.push(Name { index: feature.index, column, text: feature.name().into() });
            }
        });
        found.sort_by(|a, b| (a.index, &a.text).cmp(&(b.index, &b.text)));
        let limit = self.settings().max_names;
        found.into_iter().for_each(|name| self.names.add(name, limit));
    }

    /// Each column of the learner's rows whose name is remembered, with that name.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.names.iter().map(|name| (name.index as usize, &*name.text))
    }
}
