//! Models that learn from the same rows, side by side where that is faster than one after another.

use super::Model;
use crate::Result;
use crate::data::batch::Batch;
use crate::data::label::Label;
use crate::learn::learner::Learner;
use crate::learn::settings::Task;
use crate::learners::linear::adaptive::SideBySide;

/// Laying the tables side by side takes a pass over them, which pays after a row per so many features.
const FEATURES_PER_ROW: usize = 128;

/// Started models of one task, borrowed for a stream. They are up to date once this is dropped.
pub struct Sweep<'a> {
    models: Vec<&'a mut Model>,
    shared: Option<SideBySide>,
    rows: usize,
}

fn learners<'m>(models: &'m mut [&mut Model]) -> Vec<&'m mut dyn Learner> {
    models.iter_mut().filter_map(|model| model.learner_mut().ok()).collect()
}

impl<'a> Sweep<'a> {
    /// The most models that gain from being in one sweep.
    pub const WIDTH: usize = SideBySide::WIDTH;

    /// Whether two models gain from being in one sweep.
    pub fn suits(first: &Model, other: &Model) -> bool {
        first.learner().zip(other.learner()).is_some_and(|(a, b)| SideBySide::takes(a, b))
    }

    /// A sweep of any models.
    pub fn new(models: Vec<&'a mut Model>) -> Self {
        Self { models, shared: None, rows: 0 }
    }

    /// The first of the models. Only its settings and shape are sure to be current.
    pub fn first(&self) -> &Model {
        self.models[0]
    }

    /// Whether the models can take a block together: no class may join during it.
    fn is_in_step(&self, labels: &[Label]) -> bool {
        let first = self.first();
        let settled = first.task() == Task::Regression
            || labels.len() == 2 && labels.iter().all(|label| first.classes.slot(label).is_some());
        let alike = |model: &&mut Model| {
            Self::suits(first, model)
                && model.classes.labels() == first.classes.labels()
                && model.classes.slots() == first.classes.slots()
        };
        (2..=Self::WIDTH).contains(&self.models.len()) && settled && self.models.iter().all(alike)
    }

    /// [`Model::learn_block`] for each model, with the room for its predictions.
    pub fn learn_block(
        &mut self,
        batch: Batch,
        labels: &[Label],
        before: &mut [&mut [f64]],
    ) -> Result<()> {
        let width = self.first().shape().map_or(0, |shape| shape.width);
        if !self.is_in_step(labels) {
            self.part();
        } else if self.shared.is_none() && self.rows >= width / FEATURES_PER_ROW {
            self.shared = SideBySide::join(&mut learners(&mut self.models));
        }
        self.rows += batch.rows.len();
        let Some(shared) = &mut self.shared else {
            let mut each = self.models.iter_mut().zip(before);
            return each.try_for_each(|(model, before)| model.learn_block(batch, labels, before));
        };

        let swapped =
            labels.first().is_some_and(|label| self.models[0].classes.slot(label) == Some(1));
        let targets: Vec<_> =
            batch.targets.iter().map(|&y| if swapped { 1.0 - y } else { y }).collect();
        shared.learn(&mut learners(&mut self.models), Batch { targets: &targets, ..batch }, before);
        let learned = (0..batch.rows.len()).filter(|&row| batch.weight(row) > 0.0).count();
        for (model, before) in self.models.iter_mut().zip(before) {
            model.rows_learned += learned as u64;
            if swapped {
                before.as_chunks_mut::<2>().0.iter_mut().for_each(|pair| pair.reverse());
            }
        }
        Ok(())
    }

    fn part(&mut self) {
        if let Some(shared) = self.shared.take() {
            shared.part(&mut learners(&mut self.models));
        }
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        self.part();
    }
}
