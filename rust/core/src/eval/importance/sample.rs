//! A bounded sample of raw rows, in which rare classes are well represented.
//!
//! A row's number alone decides whether it is drawn, so blocks and threads do not matter.

use std::ops::Range;

use crate::base::random::Random;
use crate::data::record_list::RecordList;
use crate::data::records::Records;

/// The classes share this many rows, and each holds between half and all of its share.
const MOST_ROWS: usize = 2048;
/// Later classes share the last stratum.
const MOST_STRATA: usize = 16;
/// Very long rows stop being taken at this size, as [`RecordList::size`] counts it.
const MOST_BYTES: usize = 16 << 20;
/// Its multiples spread evenly, and line up with no period that a log may have.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

#[derive(Clone, Copy)]
struct Entry {
    /// Uniform over all values. The row stays while this is within its stratum's limit.
    draw: u64,
    target: f64,
    weight: f64,
}

/// A sampled row.
#[derive(Clone, Copy)]
pub(super) struct SampledRow {
    pub record: usize,
    pub target: f64,
    /// Its own weight, times the number of rows that it stands for.
    pub weight: f64,
}

#[derive(Clone, Copy, Default)]
struct Stratum {
    /// One row in 2 to this power is drawn.
    halvings: u32,
    rows: usize,
}

impl Stratum {
    fn takes(self, draw: u64) -> bool {
        draw.leading_zeros() >= self.halvings
    }
}

/// Some rows of a stream, as they were written. It is never saved, for it may hold identifiers.
pub struct RowSample {
    records: RecordList,
    /// One per record, including those that a halving has dropped.
    entries: Vec<Entry>,
    /// One per class, or one for all rows.
    strata: Vec<Stratum>,
}

impl RowSample {
    /// An empty sample of a stream with so many `classes`, or none. One that follows an `earlier`
    /// one begins as sparsely as that ended, which saves copying rows that would be dropped.
    pub fn new(classes: usize, earlier: Option<&Self>) -> Self {
        let mut strata = vec![Stratum::default(); classes.clamp(1, MOST_STRATA)];
        for (own, earlier) in strata.iter_mut().zip(earlier.iter().flat_map(|e| &e.strata)) {
            own.halvings = earlier.halvings;
        }
        Self { records: RecordList::default(), entries: Vec::new(), strata }
    }

    fn stratum(&self, target: f64) -> usize {
        (target as u32 as usize).min(self.strata.len() - 1)
    }

    /// Offers consecutive rows: their numbers in the stream, and their places in `records`.
    pub fn add(
        &mut self,
        numbers: Range<u64>,
        records: &impl Records,
        places: &[u32],
        targets: &[f64],
        weights: &[f64],
    ) {
        let share = MOST_ROWS / self.strata.len();
        let known = self.entries.len();
        let mut taken = Vec::new();
        for (((number, &place), &target), &weight) in numbers.zip(places).zip(targets).zip(weights)
        {
            let at = self.stratum(target);
            let draw = number.wrapping_mul(GOLDEN_RATIO);
            if self.strata[at].takes(draw) && weight > 0.0 {
                self.entries.push(Entry { draw, target, weight });
                taken.push(place as usize);
                self.strata[at].rows += 1;
                if self.strata[at].rows > share {
                    self.halve(at);
                }
            }
        }
        // Rows that a later one of the same block has pushed out are not copied.
        let new = self.entries.split_off(known).into_iter().zip(taken);
        let (entries, taken): (Vec<_>, Vec<_>) = new.filter(|(new, _)| self.holds(new)).unzip();
        self.records.extend_from(records, taken, MOST_BYTES);
        // It could keep a whole data frame in memory.
        self.records.origin = None;
        self.entries.extend(entries);
        self.entries.truncate(self.records.len());
        if self.entries.len() > 4 * MOST_ROWS {
            self.compact();
        }
    }

    fn holds(&self, entry: &Entry) -> bool {
        self.strata[self.stratum(entry.target)].takes(entry.draw)
    }

    #[cold]
    fn halve(&mut self, at: usize) {
        self.strata[at].halvings += 1;
        let is_counted = |entry: &&Entry| self.stratum(entry.target) == at && self.holds(entry);
        self.strata[at].rows = self.entries.iter().filter(is_counted).count();
    }

    #[cold]
    fn compact(&mut self) {
        let held = Vec::from_iter(self.rows().iter().map(|row| row.record));
        self.entries = held.iter().map(|&record| self.entries[record]).collect();
        let old = std::mem::take(&mut self.records);
        self.records.extend_from(&old, held, usize::MAX);
    }

    /// The rows that it holds: of classes, without those of the commonest.
    pub fn telling_rows(&self) -> usize {
        let rows = self.strata.iter().map(|stratum| stratum.rows);
        let commonest = if self.strata.len() > 1 { rows.clone().max() } else { None };
        rows.sum::<usize>() - commonest.unwrap_or(0)
    }

    pub(super) fn records(&self) -> &RecordList {
        &self.records
    }

    pub(super) fn rows(&self) -> Vec<SampledRow> {
        let row = |(record, entry): (usize, &Entry)| {
            let halvings = self.strata[self.stratum(entry.target)].halvings;
            let weight = entry.weight * f64::from(halvings).exp2();
            SampledRow { record, target: entry.target, weight }
        };
        self.entries.iter().enumerate().filter(|(_, entry)| self.holds(entry)).map(row).collect()
    }
}

/// `count` of the `rows`, drawn with replacement in proportion to their weights.
pub(super) fn draw_records(rows: &[SampledRow], count: usize, random: &mut Random) -> Vec<usize> {
    let mut total = 0.0;
    let add = |row: &SampledRow| {
        total += row.weight;
        total
    };
    let totals = Vec::from_iter(rows.iter().map(add));
    (0..count).map(|_| rows[random.weighted(&totals)].record).collect()
}
