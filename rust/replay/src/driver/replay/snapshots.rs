//! The rows that frozen copies of the models score, encoded as they would be once shipped.
//!
//! With `update_every` those are all the rows, and the copies give the run's predictions. Otherwise
//! they are a sample, for the frozen metrics. A copy is taken at a row, wherever its block begins.

use std::ops::Range;

use onepass_core::base::random::Random;
use onepass_core::data::record_list::RecordList;
use onepass_core::encode::{Encoded, Encoder};
use onepass_core::learn::settings::Task;
use onepass_core::{Result, stored_as};

use super::schedule::{Refresh, Schedule};
use crate::driver::labels::{LabelColumns, Setup};
use crate::source::Block;
use crate::with_records;

/// The sample has all of about so many rows, then every second of as many more, and so on.
const ROWS_PER_STRIDE: u64 = 2048;
const LONGEST_STRIDE: u64 = 100;

/// The rows of a block that one copy scores.
#[derive(Default)]
pub struct FrozenPart {
    /// Where they are among [`FrozenRows::records`].
    pub rows: Range<usize>,
    pub encoded: Encoded,
}

/// What the frozen copies behind one encoder do with a block.
#[derive(Default)]
pub struct FrozenRows {
    /// The encoder as it was before the block, if the block may have a refresh.
    pub earlier_encoder: Option<Encoder>,
    pub refreshes: Vec<Refresh>,
    /// The record and the encoder of each refresh whose copy is held.
    pub held: Vec<(usize, Encoder)>,
    /// One before the first refresh, and one after each.
    pub parts: Vec<FrozenPart>,
    pub records: Vec<u32>,
    /// Of a sample, by row.
    pub targets: Vec<f64>,
    /// The same, for all the rows that each stands for.
    pub weights: Vec<f64>,
    /// If there are groups, whether each row of a sample is in that of the one before.
    pub continues: Vec<bool>,
}

impl FrozenRows {
    /// The rows that are among some `records` of the block.
    pub fn among(&self, records: &Range<usize>) -> Range<usize> {
        positions(&self.records, records)
    }
}

/// Where the `sorted` records have those of a `range`.
pub fn positions(sorted: &[u32], range: &Range<usize>) -> Range<usize> {
    let before = |end: usize| sorted.partition_point(|&record| (record as usize) < end);
    before(range.start)..before(range.end)
}

/// The rows of one class. Each is sampled apart, so that a rare one keeps its rows.
#[derive(Clone, Copy, Default)]
struct Stratum {
    rows: u64,
    last_taken: u64,
    next: u64,
}

stored_as!(Stratum { "rows" => rows, "last_taken" => last_taken, "next" => next });

impl Stratum {
    /// If the next row is taken, how many it stands for.
    #[inline]
    fn take(&mut self, strata: usize) -> Option<f64> {
        self.rows += 1;
        if self.rows < self.next {
            return None;
        }
        // Uneven gaps do not fall in step with a log that repeats, such as one of hourly rows.
        let stride = (1 + self.rows * strata as u64 / ROWS_PER_STRIDE).min(LONGEST_STRIDE);
        self.next = self.rows + 1 + Random::new(0, self.rows).below(2 * stride as usize - 1) as u64;
        Some((self.rows - std::mem::replace(&mut self.last_taken, self.rows)) as f64)
    }
}

/// The encoder's half of the frozen copies.
pub struct Snapshots {
    pub schedule: Schedule,
    /// As it was at the last refresh.
    pub encoder: Option<Encoder>,
    /// Whether the models had learned a label by then.
    has_learned: bool,
    strata: Vec<Stratum>,
    /// The groups that the latest one stands for, if it is in the sample.
    group_weight: Option<f64>,
}

stored_as!(Snapshots {
    "schedule" => schedule,
    "encoder" => encoder,
    "has_learned" => has_learned,
    "strata" => strata,
    #[serde(default)] "group_weight" => group_weight,
});

impl Snapshots {
    /// For models that have learned `earlier_rows`, if the run needs any copies.
    pub fn new(setup: &Setup, earlier_rows: u64) -> Option<Self> {
        (setup.samples_frozen() || setup.options.update_every.is_some()).then(|| Self {
            schedule: Schedule::new(setup, earlier_rows),
            encoder: None,
            has_learned: false,
            strata: Vec::new(),
            group_weight: None,
        })
    }

    /// Chooses among the good `rows` of a block whose refreshes are listed, and encodes them.
    /// `uncounted` grows by the rows that are served by a copy which knows no label.
    pub fn cover(
        &mut self,
        setup: &Setup,
        block: &Block,
        labels: &LabelColumns,
        rows: &[u32],
        uncounted: &mut usize,
        out: &mut FrozenRows,
    ) -> Result<()> {
        out.held.clear();
        out.records.clear();
        out.targets.clear();
        out.weights.clear();
        out.continues.clear();
        out.parts.resize_with(out.refreshes.len() + 1, FrozenPart::default);
        let mut encoder = out.earlier_encoder.take();
        let mut start = 0;
        for index in 0..out.parts.len() {
            let refresh = out.refreshes.get(index).copied();
            let records = start..refresh.map_or(block.len(), |refresh| refresh.record);
            start = records.end;
            let good = positions(rows, &records);
            let first = out.records.len();
            if !setup.samples_frozen() {
                *uncounted = if self.has_learned { *uncounted } else { good.end.max(*uncounted) };
                out.records.extend(&rows[good]);
            } else if self.has_learned {
                let counted = (*uncounted).clamp(good.start, good.end)..good.end;
                match setup.has_groups() {
                    true => self.sample_groups(labels, &rows[counted], out),
                    false => self.sample(setup.task(), labels, &rows[counted], out),
                }
            }
            out.parts[index].rows = first..out.records.len();
            self.encode(block, &out.records[first..], &mut out.parts[index].encoded);

            // The live encoder has taken the whole block by now, so a copy catches up to here.
            if let Some((refresh, encoder)) = refresh.zip(encoder.as_mut()) {
                let list = listed(block, records.clone());
                let mut encoded = Encoded::default();
                encoder.encode(&list, &mut encoded);
                encoder.observe(&mut encoded, &|at| labels.outcome(setup, records.start + at))?;
                encoder.commit(&list, &mut encoded, Some(&labels.weights[records]));
                let now = labels.times.get(refresh.record).map(|own| own.now.min(refresh.time));
                let copy = encoder.frozen_at(now)?;
                self.has_learned = refresh.has_learned;
                out.held.extend(refresh.is_held.then(|| (refresh.record, copy.clone())));
                self.encoder = Some(copy);
            }
        }
        Ok(())
    }

    fn sample(&mut self, task: Task, labels: &LabelColumns, records: &[u32], out: &mut FrozenRows) {
        for &record in records {
            let target = labels.targets[record as usize];
            let weight = labels.weights[record as usize];
            if weight == 0.0 {
                continue;
            }
            let class = if task == Task::Classification { target as u32 as usize } else { 0 };
            let strata = self.strata.len().max(class + 1);
            if strata > self.strata.len() {
                self.strata.resize(strata, Stratum::default());
            }
            if let Some(rows) = self.strata[class].take(strata) {
                out.records.push(record);
                out.targets.push(target);
                out.weights.push(rows * weight);
            }
        }
    }

    /// Takes whole groups, all from one stratum.
    fn sample_groups(&mut self, labels: &LabelColumns, records: &[u32], out: &mut FrozenRows) {
        self.strata.resize(1, Stratum::default());
        for &record in records {
            let continues = labels.continues[record as usize];
            if !continues {
                self.group_weight = self.strata[0].take(1);
            }
            if let Some(groups) = self.group_weight {
                out.records.push(record);
                out.targets.push(labels.targets[record as usize]);
                out.weights.push(groups * labels.weights[record as usize]);
                out.continues.push(continues);
            }
        }
    }

    fn encode(&self, block: &Block, records: &[u32], out: &mut Encoded) {
        let Some(encoder) = self.encoder.as_ref().filter(|_| !records.is_empty()) else { return };
        if records.len() == block.len() {
            return with_records!(block, all => encoder.transform(all, out));
        }
        encoder.transform(&listed(block, records.iter().map(|&record| record as usize)), out);
    }
}

fn listed(block: &Block, chosen: impl Iterator<Item = usize>) -> RecordList {
    let mut list = RecordList::default();
    with_records!(block, records => list.extend_from(records, chosen, usize::MAX));
    list
}
