//! The stream in a few long batches, whose results are nearly independent even where its rows are
//! correlated in time. Leaving out one batch at a time shows how far a metric could be off.

use serde::Serialize;

use super::confusion::{Confusion, Decision};
use super::histogram::ScoreHistogram;
use super::outcome::Outcome;
use super::sums::{Metrics, Sums};
use crate::stored_as;

/// Batches are joined in pairs when there would be more.
pub(super) const MOST_BATCHES: usize = 20;
const RESOLUTION: u32 = 5;

/// The metrics with each batch left out in turn.
#[derive(Clone, Debug, Serialize)]
pub struct Jackknife {
    /// With none left out. AUC is coarser here than in an evaluation.
    pub whole: Metrics,
    /// Each batch's weight, and the metrics without it.
    pub without: Vec<(f64, Metrics)>,
    /// The same for the metrics of groups, whose batches hold whole groups.
    pub of_groups: Option<Box<Self>>,
}

#[derive(Clone)]
struct Batch {
    sums: Sums,
    histogram: Option<ScoreHistogram>,
    confusion: Confusion,
}

stored_as!(Batch { "sums" => sums, "histogram" => histogram, "confusion" => confusion });

impl Batch {
    fn merge(&mut self, other: &Self) {
        self.sums.merge(&other.sums);
        self.confusion.merge(&other.confusion, |class| class);
        if let Some((mine, theirs)) = self.histogram.as_mut().zip(other.histogram.as_ref()) {
            mine.merge(theirs);
        }
    }
}

#[derive(Clone)]
pub(super) struct Batches {
    /// Rows per batch.
    width: u64,
    has_ranks: bool,
    batches: Vec<Batch>,
}

stored_as!(Batches { "width" => width, "has_ranks" => has_ranks, "batches" => batches });

impl Batches {
    pub fn new(has_ranks: bool) -> Self {
        Self { width: 1, has_ranks, batches: Vec::new() }
    }

    fn empty_batch(&self) -> Batch {
        let histogram = self.has_ranks.then(|| ScoreHistogram::new(RESOLUTION));
        Batch { sums: Sums::default(), histogram, confusion: Confusion::default() }
    }

    /// There are no `decisions` in regression.
    pub fn add(&mut self, mut outcomes: &[Outcome], mut decisions: &[Decision]) {
        while !outcomes.is_empty() {
            let unfilled = self.batches.pop_if(|last| last.sums.rows < self.width);
            let mut last = unfilled.unwrap_or_else(|| self.empty_batch());
            if self.batches.len() == MOST_BATCHES {
                self.join_pairs();
            }
            let taken = (self.width - last.sums.rows).min(outcomes.len() as u64);
            let (now, later) = outcomes.split_at(taken as usize);
            now.iter().for_each(|outcome| last.sums.add(outcome));
            last.histogram.iter_mut().for_each(|histogram| histogram.add(now));
            last.confusion.add(now, decisions.split_off(..now.len()).unwrap_or_default());
            self.batches.push(last);
            outcomes = later;
        }
    }

    fn join_pairs(&mut self) {
        let mut batches = std::mem::take(&mut self.batches).into_iter();
        while let Some((mut first, second)) = batches.next().zip(batches.next()) {
            first.merge(&second);
            self.batches.push(first);
        }
        self.width *= 2;
    }

    pub fn jackknife(
        &self,
        metrics: impl Fn(&Sums, Option<&ScoreHistogram>, &Confusion) -> Metrics,
    ) -> Jackknife {
        let metrics_without = |left_out: Option<usize>| {
            let mut rest = self.empty_batch();
            let others = self.batches.iter().enumerate().filter(|&(at, _)| Some(at) != left_out);
            others.for_each(|(_, batch)| rest.merge(batch));
            metrics(&rest.sums, rest.histogram.as_ref(), &rest.confusion)
        };
        let weights = self.batches.iter().map(|batch| batch.sums.weight);
        Jackknife {
            whole: metrics_without(None),
            without: weights.zip((0..).map(|at| metrics_without(Some(at)))).collect(),
            of_groups: None,
        }
    }
}
