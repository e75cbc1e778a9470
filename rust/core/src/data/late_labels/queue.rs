//! The labels that have not arrived, in order of arrival.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::{Action, PendingId, Steps, too_many};
use crate::{Result, stored_as};

/// The most labels that wait at once.
pub const MAX_WAITING_LABELS: usize = 10_000_000;

#[derive(Clone, Copy)]
pub(super) struct WaitingLabel {
    pub due: f64,
    pub row: u64,
    pub id: PendingId,
    pub target: f64,
    pub weight: f64,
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
    pub(super) waiting: BinaryHeap<WaitingLabel>,
    pub(super) free_ids: Vec<PendingId>,
    /// When the latest label that was released arrived.
    latest: Option<f64>,
    /// The times of the first and the last row of the latest log.
    pub span: Option<[f64; 2]>,
    /// If labels are learned in the order of their rows, when all so far will have been.
    pub line_ends: Option<f64>,
    /// The rows that have been scored, in all logs. It is the clock of a delay in rows.
    pub rows: u64,
}

stored_as!(LabelQueue {
    "waiting" => waiting,
    "free" => free_ids,
    "latest" => latest,
    #[serde(default)] "span" => span,
    #[serde(default)] "line_ends" => line_ends,
    #[serde(default)] "rows" => rows,
});

impl LabelQueue {
    /// How many labels wait.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Whether a label that arrives after `now` has been released.
    pub fn is_past(&self, now: f64) -> bool {
        self.latest.is_some_and(|latest| now < latest)
    }

    /// Sets the clock back, so that the latest label arrived `now` and the others wait as long.
    pub fn rewind(&mut self, now: f64) {
        let shift = now - self.latest.replace(now).unwrap_or(now);
        self.change_each(|label| label.due += shift);
    }

    pub(super) fn change_each(&mut self, change: impl FnMut(&mut WaitingLabel)) {
        let mut labels = std::mem::take(&mut self.waiting).into_vec();
        labels.iter_mut().for_each(change);
        self.waiting = labels.into();
    }

    /// Adds the step that scores the next row, and holds its label until it is `due`.
    #[inline]
    pub fn hold(&mut self, due: f64, target: f64, weight: f64, steps: &mut Steps) -> Result<()> {
        let label = WaitingLabel { due, row: self.rows, id: 0, target, weight };
        let id = (weight > 0.0).then(|| self.insert(label)).transpose()?;
        self.rows += 1;
        steps.push(Action::Score(id), 0.0, 0.0);
        Ok(())
    }

    /// Adds `label` under an id that is free.
    #[inline]
    pub(super) fn insert(&mut self, label: WaitingLabel) -> Result<PendingId> {
        if self.waiting() == MAX_WAITING_LABELS {
            return Err(too_many(format!("more than {MAX_WAITING_LABELS} labels")));
        }
        let id = self.free_ids.pop().unwrap_or(self.waiting() as PendingId);
        self.waiting.push(WaitingLabel { id, ..label });
        Ok(id)
    }

    /// Adds a step for each label, up to `most`, that has arrived by `now`.
    #[inline]
    pub fn release(&mut self, now: f64, most: usize, steps: &mut Steps) {
        for _ in 0..most {
            let arrived = self.waiting.peek_mut().filter(|first| first.due <= now);
            let Some(label) = arrived.map(PeekMut::pop) else { return };
            self.mark_arrived(label);
            steps.push(Action::Learn(label.id), label.target, label.weight);
        }
    }

    /// The label that is next to arrive: when it is due, its row, and its id.
    pub fn first(&self) -> Option<(f64, u64, PendingId)> {
        self.waiting.peek().map(|label| (label.due, label.row, label.id))
    }

    /// Takes out that label, with no step for it.
    pub fn remove_first(&mut self) {
        self.waiting.pop().into_iter().for_each(|label| self.mark_arrived(label));
    }

    #[inline]
    fn mark_arrived(&mut self, label: WaitingLabel) {
        self.latest = Some(self.latest.map_or(label.due, |latest| latest.max(label.due)));
        self.free_ids.push(label.id);
    }
}
