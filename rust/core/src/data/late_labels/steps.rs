//! The order in which a block's rows are scored and labels are learned.

use std::ops::Range;

use crate::data::batch::Batch;
use crate::data::rows::Rows;

/// Where a waiting row and its notes are held.
pub type PendingId = u32;

/// One step.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Score the block's next row, and hold it if its label is to come.
    Score(Option<PendingId>),
    /// Learn a row that was held.
    Learn(PendingId),
}

impl Action {
    /// Whether the step gives a prediction.
    #[inline]
    pub fn scores(&self) -> bool {
        matches!(self, Self::Score(_))
    }

    /// Where its row is held, if it is.
    pub fn id(&self) -> Option<PendingId> {
        match *self {
            Self::Score(id) => id,
            Self::Learn(id) => Some(id),
        }
    }
}

/// What a model does with a block, in order: its rows, and between them those whose labels arrive.
#[derive(Default)]
pub struct Steps {
    /// By step.
    pub actions: Vec<Action>,
    /// By step.
    pub targets: Vec<f64>,
    /// By step; 0 for a row that is only scored.
    pub weights: Vec<f64>,
    /// By row of the block, the number of steps up to its own.
    ends: Vec<u32>,
}

impl Steps {
    /// Removes every step.
    pub fn clear(&mut self) {
        self.actions.clear();
        self.targets.clear();
        self.weights.clear();
        self.ends.clear();
    }

    /// Adds the block's next rows, with no label to wait for.
    pub fn extend(&mut self, targets: &[f64], weights: &[f64]) {
        let first = self.actions.len() as u32 + 1;
        self.ends.extend(first..first + targets.len() as u32);
        self.actions.extend(targets.iter().map(|_| Action::Score(None)));
        self.targets.extend(targets);
        self.weights.extend(weights);
    }

    /// Adds a step.
    #[inline]
    pub fn push(&mut self, action: Action, target: f64, weight: f64) {
        self.actions.push(action);
        self.targets.push(target);
        self.weights.push(weight);
        if action.scores() {
            self.ends.push(self.actions.len() as u32);
        }
    }

    /// The steps with their `rows`, for a model that takes `target_len` numbers per target.
    pub fn batch<'a>(&'a self, rows: Rows<'a>, target_len: usize) -> Batch<'a> {
        Batch {
            rows,
            targets: &self.targets[..self.targets.len() * target_len],
            target_len,
            weights: self.weights.iter().any(|&weight| weight != 1.0).then_some(&self.weights),
        }
    }

    /// The step that scores a row of the block.
    pub fn scoring(&self, row: usize) -> usize {
        self.ends[row] as usize - 1
    }

    /// The steps of some rows of the block, and of the labels that arrive before each.
    pub fn of_rows(&self, rows: Range<usize>) -> Range<usize> {
        let before = |row: usize| row.checked_sub(1).map_or(0, |last| self.ends[last] as usize);
        before(rows.start)..before(rows.end)
    }
}
