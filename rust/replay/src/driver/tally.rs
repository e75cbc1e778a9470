//! What a run has counted and measured.

use std::collections::BTreeMap;

use onepass_core::base::store::Stored;
use onepass_core::data::label::Label;
use onepass_core::eval::{Evaluation, Evaluator};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::facts::Fault;
use crate::source::Block;

/// So many bad rows are described; the rest are only counted.
const DESCRIBED_ROWS: usize = 10;

/// The note of a run whose classes include a guess.
pub(super) const FEW_CLASSES: &str = "the labels show fewer than two classes";

/// How many rows met each fate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Rows that were predicted.
    pub rows: u64,
    /// Those of them whose label was empty.
    pub unlabelled: u64,
    /// Bad rows that were passed over.
    pub skipped: u64,
    /// The place and cause of the first of those.
    pub skipped_rows: Vec<String>,
}

impl Counts {
    /// Counts a block's bad rows, or fails on the first. Leaves one fault per record, in order.
    pub(super) fn bad_rows(
        &mut self,
        block: &Block,
        faults: &mut Vec<Fault>,
        skip: bool,
    ) -> Result<()> {
        if block.bad_rows().is_empty() && faults.is_empty() {
            return Ok(());
        }
        faults.sort_by_key(|fault| fault.record);
        faults.dedup_by_key(|fault| fault.record);
        let unparsed = block.bad_rows().iter().map(|row| (row.before, row.to_string()));
        let unusable = faults
            .iter()
            .map(|Fault { record, cause }| (*record, format!("{}: {cause}", block.place(*record))));
        let mut first: Vec<_> =
            unparsed.take(DESCRIBED_ROWS).chain(unusable.take(DESCRIBED_ROWS)).collect();
        first.sort_by_key(|(record, _)| *record);
        if !skip {
            let row = &first[0].1;
            return Err(Error::Input(format!("{row} (--on-error skip passes over such rows)")));
        }
        self.skipped += (block.bad_rows().len() + faults.len()) as u64;
        self.describe(first.into_iter().map(|(_, row)| row));
        Ok(())
    }

    fn describe(&mut self, rows: impl Iterator<Item = String>) {
        self.skipped_rows.extend(rows);
        self.skipped_rows.truncate(DESCRIBED_ROWS);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.unlabelled += other.unlabelled;
        self.skipped += other.skipped;
        self.describe(other.skipped_rows.iter().cloned());
    }
}

/// How one model has done.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Score {
    pub name: String,
    /// Absent without labels.
    pub evaluator: Option<Evaluator>,
    /// Without labels, the rows of each cluster, or of inliers (1) and outliers (-1).
    pub verdicts: BTreeMap<i64, u64>,
    /// Spent in the model, without reading and encoding.
    pub seconds: f64,
}

/// The results of a run. Those of shards can be merged.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tally {
    pub(super) counts: Counts,
    pub(super) baseline: Option<Evaluator>,
    pub(super) scores: Vec<Score>,
    pub(super) label: Option<String>,
    /// With two, the second is the positive one.
    pub(super) classes: Vec<Label>,
    pub(super) notes: Vec<String>,
}

impl Stored for Tally {
    const SIGNATURE: [u8; 8] = *b"ONEPTALY";
    const NOUN: &'static str = "set of metrics";
}

#[derive(Serialize)]
struct ModelSummary<'a> {
    name: &'a str,
    evaluation: Option<Evaluation>,
    verdicts: &'a BTreeMap<i64, u64>,
    seconds: f64,
}

#[derive(Serialize)]
struct Summary<'a> {
    counts: &'a Counts,
    label: &'a Option<String>,
    classes: &'a [Label],
    notes: &'a [String],
    baseline: Option<Evaluation>,
    models: Vec<ModelSummary<'a>>,
}

impl Tally {
    /// Adds the results of the same models on other rows.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.scores.len() != other.scores.len() {
            return Err(Error::Unsupported("results of different models cannot be merged".into()));
        }
        let merge = |mine: &mut Option<Evaluator>, theirs: &Option<Evaluator>| {
            mine.as_mut().zip(theirs.as_ref()).map_or(Ok(()), |(mine, theirs)| mine.merge(theirs))
        };
        merge(&mut self.baseline, &other.baseline)?;
        for (mine, theirs) in self.scores.iter_mut().zip(&other.scores) {
            merge(&mut mine.evaluator, &theirs.evaluator)?;
            mine.seconds += theirs.seconds;
            for (verdict, rows) in &theirs.verdicts {
                *mine.verdicts.entry(*verdict).or_default() += rows;
            }
        }
        self.counts.merge(&other.counts);
        let guesses = |tally: &Self| tally.notes.iter().any(|note| note == FEW_CLASSES);
        let (mine, theirs) = (guesses(self), guesses(other));
        match (mine, theirs) {
            (false, false) => extend_distinct(&mut self.classes, &other.classes),
            (true, _) => self.classes.clone_from(&other.classes),
            (false, true) => {}
        }
        extend_distinct(&mut self.notes, &other.notes);
        self.notes.retain(|note| note != FEW_CLASSES || mine && theirs);
        Ok(())
    }

    /// The rows that were predicted.
    pub fn rows(&self) -> u64 {
        self.counts.rows
    }

    /// The learning curves of the model at `index` and of the trivial predictor.
    pub fn curves(&self, index: usize) -> impl Serialize {
        let own = self.scores.get(index).and_then(|score| score.evaluator.as_ref());
        [own, self.baseline.as_ref()].map(|own| own.map(Evaluator::curve).unwrap_or_default())
    }

    /// Everything else that a report shows.
    pub fn summary(&self) -> impl Serialize {
        let models = self.scores.iter().map(|score| ModelSummary {
            name: &score.name,
            evaluation: score.evaluator.as_ref().map(Evaluator::evaluation),
            verdicts: &score.verdicts,
            seconds: score.seconds,
        });
        Summary {
            counts: &self.counts,
            label: &self.label,
            classes: &self.classes,
            notes: &self.notes,
            baseline: self.baseline.as_ref().map(Evaluator::evaluation),
            models: models.collect(),
        }
    }
}

pub(super) fn extend_distinct<T: Clone + PartialEq>(items: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !items.contains(item) {
            items.push(item.clone());
        }
    }
}
