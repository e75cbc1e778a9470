//! The labels that outlast a log, which a model takes on to the next.

use std::sync::Arc;

use super::queue::WaitingLabel;
use super::{LabelQueue, PendingNotes, PendingRows};
use crate::data::label::Label;
use crate::{Result, stored_as};

/// One model's waiting labels, with their rows and notes.
#[derive(Clone, Default)]
pub struct Waiting {
    /// A classifier's targets are positions in `classes`.
    pub queue: LabelQueue,
    /// Shared by the models that had one encoder.
    pub rows: Arc<PendingRows>,
    /// What the learner noted when it served them.
    pub notes: PendingNotes,
    /// The classes that the labels have.
    pub classes: Vec<Label>,
}

stored_as!(Waiting { "queue" => queue, "rows" => rows, "notes" => notes, "classes" => classes });

impl Waiting {
    /// What is left in `queue`, whose targets are positions in `classes` if there are any.
    pub fn new(queue: LabelQueue, mut rows: PendingRows, classes: &[Label]) -> Self {
        // A row that has been learned has no place in a saved model.
        queue.free_ids.iter().for_each(|&id| rows.forget(id));
        let mut waiting = Self { queue, rows: rows.into(), ..Self::default() };
        let mut occurring = Vec::new();
        recode(&mut waiting.queue, classes, |class| position(&mut occurring, class));
        Self { classes: occurring, ..waiting }
    }

    /// The same labels for one of the models that scored them.
    pub fn with_notes(&self, mut notes: PendingNotes) -> Self {
        self.queue.free_ids.iter().for_each(|&id| notes.forget(id));
        Self { notes, ..self.clone() }
    }

    /// The queue, with its targets as positions in `classes`, which must include its own.
    pub fn queue_for(&self, classes: &[Label]) -> LabelQueue {
        let mut queue = self.queue.clone();
        let column = |class: &Label| classes.iter().position(|known| known == class);
        recode(&mut queue, &self.classes, |class| column(class).unwrap_or_default());
        queue
    }

    /// Adds the labels of the rows that `other` has scored after its first `shared` ones, as if
    /// they came after these. `due` gives each its time of arrival on this clock. Their notes
    /// were another learner's, and are left behind.
    pub fn append(&mut self, other: &Self, shared: u64, due: impl Fn(f64) -> f64) -> Result<()> {
        let mut queue = other.queue.clone();
        recode(&mut queue, &other.classes, |class| position(&mut self.classes, class));
        for label in queue.waiting.into_iter().filter(|label| label.row >= shared) {
            let row = self.queue.rows + label.row - shared;
            let id = self.queue.insert(WaitingLabel { due: due(label.due), row, ..label })?;
            Arc::make_mut(&mut self.rows).copy(id, &other.rows, label.id)?;
        }
        self.queue.rows += other.queue.rows.saturating_sub(shared);
        Ok(())
    }
}

/// Gives each target that is a position in `classes` the position that `place` finds for its class.
fn recode(queue: &mut LabelQueue, classes: &[Label], mut place: impl FnMut(&Label) -> usize) {
    let mut places = vec![None; classes.len()];
    queue.change_each(|label| {
        let code = label.target as usize;
        if let Some(known) = places.get_mut(code) {
            label.target = *known.get_or_insert_with(|| place(&classes[code])) as f64;
        }
    });
}

/// Where `class` is in `classes`, to which it is added if it is new.
fn position(classes: &mut Vec<Label>, class: &Label) -> usize {
    classes.iter().position(|known| known == class).unwrap_or_else(|| {
        classes.push(class.clone());
        classes.len() - 1
    })
}
