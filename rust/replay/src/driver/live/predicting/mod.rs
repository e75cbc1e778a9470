//! The job of a classifier or a regressor. Its rows wait as a replay's do: encoded, and with the
//! learner's notes on what it served.

mod arrivals;
mod classes;
mod requests;

use onepass_core::Result;
use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{PendingId, PendingNotes, PendingRows};
use onepass_core::encode::{Encoder, Outcome, WaitingRow};
use onepass_core::eval::Evaluator;
use onepass_core::learn::learner::Output;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{Model, Target};
use serde::{Deserialize, Serialize};

use super::job::{Job, Labelled};
use super::settings::Feedback;
use crate::driver::labels::classes::ClassList;
use arrivals::Arrivals;
use classes::with_class;
pub use requests::Prediction;

/// The names are those of the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Predicting {
    /// It sees each record as that is served, so it is here and not with the copies of the model.
    encoder: Encoder,
    classes: ClassList,
    rows: PendingRows,
    notes: PendingNotes,
    prediction_bytes: usize,
}

/// What is remembered of a row besides its encoding.
#[derive(Clone, Serialize, Deserialize)]
pub struct Served {
    /// A column for each class, or a single number.
    prediction: Box<[f64]>,
    /// What it was ranked by, if it was.
    score: f64,
    /// Whether the model had yet to learn its first label. The metrics leave such rows out.
    blind: bool,
    history: Option<Box<WaitingRow>>,
}

impl Predicting {
    /// The target that stands for `label`, and the classes once it has come.
    fn target(&self, label: &Feedback) -> Result<(f64, ClassList)> {
        match label {
            Feedback::Quantity(quantity) => Ok((*quantity, self.classes.clone())),
            Feedback::Class(label) => {
                with_class(&self.classes, label).map(|(column, all)| (column as f64, all))
            }
        }
    }

    /// The positive one of two classes, once that is more than a guess.
    fn positive(&self) -> Option<&Label> {
        let [_, positive] = &self.classes.labels()[..] else { return None };
        self.classes.known().find(|&known| known == positive)
    }
}

/// The numbers in an answer, which has no prediction interval.
fn served_columns(model: &Model, classes: usize) -> Result<usize> {
    model.columns(Output::of_step(model.settings()), classes)
}

fn outcome(classes: &ClassList, target: f64) -> Outcome<'_> {
    classes.labels().get(target as usize).map_or(Outcome::Quantity(target), Outcome::Class)
}

impl Job for Predicting {
    const SIGNATURE: [u8; 8] = *b"ONEPLIVE";
    type Model = Pipeline;
    type Served = Served;
    type Arrivals = Arrivals;
    type Metrics = Evaluator;

    fn copy(pipeline: &Pipeline) -> Result<Pipeline> {
        pipeline.try_clone()
    }

    fn bytes(&self) -> usize {
        self.rows.bytes() + self.notes.bytes() + self.prediction_bytes
    }

    fn check(&self, pipeline: &Pipeline, label: &Feedback, weight: f64) -> Result<()> {
        let (target, classes) = self.target(label)?;
        self.encoder.check_outcome(outcome(&classes, target))?;
        let quantity = [target];
        let class = classes.labels().get(target as usize);
        let target = class.map_or(Target::Values(&quantity), Target::Class);
        pipeline.model.check_event(target, weight).map(drop)
    }

    fn admit(&mut self, label: &Feedback) -> Result<f64> {
        let target;
        (target, self.classes) = self.target(label)?;
        Ok(target)
    }

    fn hand_over(
        &mut self,
        place: PendingId,
        served: &mut Served,
        label: Option<Labelled>,
        out: &mut Arrivals,
    ) -> Result<()> {
        let history = served.history.take();
        if let Some(label) = label.filter(|label| label.weight > 0.0) {
            if let Some(row) = history {
                self.encoder.observe_label(&row, outcome(&self.classes, label.target))?;
            }
            out.push(self, place, served, label)?;
        }
        self.rows.forget(place);
        self.notes.forget(place);
        Ok(())
    }

    fn seal(&mut self, out: &mut Arrivals) -> Result<()> {
        out.seal(self)
    }

    fn forget(&mut self, place: PendingId, served: Served) {
        self.prediction_bytes -= size_of_val(&*served.prediction);
        self.rows.forget(place);
        self.notes.forget(place);
    }

    fn teach(arrivals: &mut Arrivals, pipeline: &mut Pipeline) -> Result<()> {
        arrivals.teach(&mut pipeline.model)
    }

    fn judge(arrivals: &mut Arrivals, evaluator: &mut Evaluator) -> Result<()> {
        arrivals.judge(evaluator);
        Ok(())
    }

    fn clear(arrivals: &mut Arrivals) {
        arrivals.clear();
    }
}
