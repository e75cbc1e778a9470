//! Late labels: a row is scored when it is logged, and learned when its label arrives.
//!
//! The [`LabelQueue`] decides the order of those two kinds of step. [`PendingRows`] then supplies
//! the row of each, so several encoders can share one queue.

mod rows;

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use crate::{Error, Result, stored_as};
pub use rows::{MAX_WAITING_BYTES, PendingRows, StepRows};

/// The most labels that wait at once.
pub const MAX_WAITING_LABELS: usize = 10_000_000;

/// A position in [`PendingRows`].
type PendingId = u32;

#[derive(Clone, Copy)]
enum Action {
    /// Score the block's next row, and hold it if its label is to come.
    Score(Option<PendingId>),
    Learn(PendingId),
}

/// What a model does with a block, in order: its rows, and between them those whose labels arrive.
#[derive(Default)]
pub struct Steps {
    actions: Vec<Action>,
    /// By step.
    pub targets: Vec<f64>,
    /// By step; 0 for a row that is only scored.
    pub weights: Vec<f64>,
}

impl Steps {
    /// Removes every step.
    pub fn clear(&mut self) {
        self.actions.clear();
        self.targets.clear();
        self.weights.clear();
    }

    /// Adds the block's next rows, with no label to wait for.
    pub fn extend(&mut self, targets: &[f64], weights: &[f64]) {
        self.actions.extend(targets.iter().map(|_| Action::Score(None)));
        self.targets.extend(targets);
        self.weights.extend(weights);
    }

    #[inline]
    fn push(&mut self, action: Action, target: f64, weight: f64) {
        self.actions.push(action);
        self.targets.push(target);
        self.weights.push(weight);
    }
}

#[derive(Clone)]
struct WaitingLabel {
    due: f64,
    row: u64,
    id: PendingId,
    target: f64,
    weight: f64,
}

stored_as!(WaitingLabel {
    "due" => due, "row" => row, "ticket" => id, "target" => target, "weight" => weight,
});

/// The first to arrive is the greatest; on a tie, the first in the log.
impl Ord for WaitingLabel {
    fn cmp(&self, other: &Self) -> Ordering {
        other.due.total_cmp(&self.due).then(other.row.cmp(&self.row))
    }
}

impl PartialOrd for WaitingLabel {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for WaitingLabel {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for WaitingLabel {}

/// The labels that have not arrived.
#[derive(Clone, Default)]
pub struct LabelQueue {
    waiting: BinaryHeap<WaitingLabel>,
    free_ids: Vec<PendingId>,
    /// When the latest label that was released arrived.
    latest: Option<f64>,
}

stored_as!(LabelQueue { "waiting" => waiting, "free" => free_ids, "latest" => latest });

impl LabelQueue {
    /// How many labels wait.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Whether a label that arrives after `now` has been released.
    pub fn is_past(&self, now: f64) -> bool {
        self.latest.is_some_and(|latest| now < latest)
    }

    /// Adds the step that scores the log's row number `row`, and holds its label until it is `due`.
    #[inline]
    pub fn hold(
        &mut self,
        row: u64,
        due: f64,
        target: f64,
        weight: f64,
        steps: &mut Steps,
    ) -> Result<()> {
        if weight == 0.0 {
            steps.push(Action::Score(None), 0.0, 0.0);
            return Ok(());
        }
        if self.waiting() == MAX_WAITING_LABELS {
            return Err(too_many(format!("more than {MAX_WAITING_LABELS} labels")));
        }
        let id = self.free_ids.pop().unwrap_or(self.waiting() as PendingId);
        self.waiting.push(WaitingLabel { due, row, id, target, weight });
        steps.push(Action::Score(Some(id)), 0.0, 0.0);
        Ok(())
    }

    /// Adds a step for each label, up to `most`, that has arrived by `now`.
    #[inline]
    pub fn release(&mut self, now: f64, most: usize, steps: &mut Steps) {
        for _ in 0..most {
            let arrived = self.waiting.peek_mut().filter(|first| first.due <= now);
            let Some(label) = arrived.map(PeekMut::pop) else { return };
            self.latest = Some(self.latest.map_or(label.due, |latest| latest.max(label.due)));
            self.free_ids.push(label.id);
            steps.push(Action::Learn(label.id), label.target, label.weight);
        }
    }
}

fn too_many(what: String) -> Error {
    Error::TooLarge(format!("{what} would wait at once; shorten the delay, or check its unit"))
}
