//! Labelled rows on their way from the ledger to the model and the metrics.

use std::sync::Arc;

use onepass_core::Result;
use onepass_core::data::batch::Batch;
use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{
    Action, PendingId, PendingNotes, PendingRows, StepRows, Steps,
};
use onepass_core::eval::{Evaluator, Scored};
use onepass_core::learn::learner::Output;
use onepass_core::model::Model;

use super::{Predicting, Served, served_columns};
use crate::driver::live::job::Labelled;

/// Each step names its row and its notes by its own position.
#[derive(Default)]
pub struct Arrivals {
    steps: Steps,
    rows: PendingRows,
    notes: PendingNotes,
    gathered: StepRows,
    classes: Arc<Vec<Label>>,
    positive: Option<Label>,
    /// What was served for each, one after another; and its length, and whether it was blind.
    predictions: Vec<f64>,
    served: Vec<(usize, bool)>,
    /// The model's columns now, and what it had for a class that has joined since.
    columns: usize,
    unexpected: f64,
    buffer: Vec<f64>,
}

impl Arrivals {
    pub(super) fn clear(&mut self) {
        self.steps.clear();
        self.predictions.clear();
        self.served.clear();
    }

    pub(super) fn push(
        &mut self,
        job: &Predicting,
        place: PendingId,
        served: &Served,
        label: Labelled,
    ) -> Result<()> {
        let position = self.served.len() as PendingId;
        self.rows.copy(position, &job.rows, place)?;
        self.notes.copy(position, &job.notes, place)?;
        self.steps.push(Action::Learn(position), label.target, label.weight);
        self.predictions.extend(&served.prediction);
        self.served.push((served.prediction.len(), served.blind));
        Ok(())
    }

    pub(super) fn seal(&mut self, job: &Predicting) -> Result<()> {
        self.classes.clone_from(job.classes.labels());
        self.positive = job.positive().cloned();
        self.rows.gather(None, &self.steps, job.encoder.layout().blank(), &mut self.gathered)
    }

    pub(super) fn teach(&mut self, model: &mut Model) -> Result<()> {
        if self.served.is_empty() {
            return Ok(());
        }
        model.positive.clone_from(&self.positive);
        self.columns = served_columns(model, self.classes.len())?;
        let gives_scores = Output::of_step(model.settings()) == Output::Score;
        self.unexpected = if gives_scores { f64::NEG_INFINITY } else { 0.0 };

        // A request may have widened the model since the rows were gathered.
        self.buffer.clear();
        let batch = self.steps.batch(model.padded(self.gathered.rows(), &mut self.buffer), 1);
        // The model corrects for seeing only a share of the negatives, and here all of them come.
        let thinned = model.log_options.negative_rate.map(|rate| {
            let share = |step: usize| if batch.targets[step] == 0.0 { rate } else { 1.0 };
            Vec::from_iter((0..self.served.len()).map(|step| batch.weight(step) * share(step)))
        });
        let batch = Batch { weights: thinned.as_deref().or(batch.weights), ..batch };
        model.learn_late(batch, &self.steps.actions, &mut self.notes, &self.classes, &mut [])
    }

    pub(super) fn judge(&mut self, evaluator: &mut Evaluator) {
        let mut predictions = &self.predictions[..];
        for (step, &(len, is_blind)) in self.served.iter().enumerate() {
            self.buffer.clear();
            self.buffer.extend(predictions.split_off(..len).unwrap_or_default());
            self.buffer.resize(self.columns, self.unexpected);
            evaluator.add(Scored {
                predictions: &self.buffer,
                targets: &self.steps.targets[step..=step],
                weights: &self.steps.weights[step..=step],
                uncounted: is_blind.into(),
                ..Scored::default()
            });
        }
    }
}
