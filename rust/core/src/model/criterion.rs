//! The one number by which a model ranks rows.

use super::Model;
use crate::base::table::append_room;
use crate::data::label::Label;
use crate::data::positive;
use crate::learn::learner::Output;
use crate::learn::settings::Task;
use crate::{Error, Result};

/// A weighted sum of a learner's own columns of one output.
pub(super) struct Criterion {
    pub output: Output,
    /// The number of those columns.
    pub width: usize,
    terms: Vec<(usize, f64)>,
}

impl Criterion {
    /// Appends the score of each row of `raw`.
    pub fn append(&self, raw: &[f64], scores: &mut Vec<f64>) {
        let scores = append_room(scores, raw.len() / self.width);
        for &(column, factor) in &self.terms {
            for (row, score) in scores.iter_mut().enumerate() {
                *score += factor * raw[row * self.width + column];
            }
        }
    }
}

impl Model {
    /// A regressor's value, a detector's score, or how likely a classifier finds `label`.
    pub(super) fn criterion(&self, label: Option<&Label>) -> Result<Criterion> {
        let (name, learner) = (&self.spec().name, &self.started()?.learner);
        let output = match self.task() {
            Task::Classification if self.settings().offers(Output::Probability) => {
                Output::Probability
            }
            Task::Classification => Output::Score,
            _ if label.is_some() => {
                return Err(Error::Parameter(format!(
                    "{name} has no classes, so it takes no label"
                )));
            }
            Task::Regression => Output::Value,
            _ if self.is_detector() => Output::Score,
            _ => {
                return Err(Error::Unsupported(format!(
                    "{name} gives no score to rank by; use a classifier or a regressor"
                )));
            }
        };
        let width = learner.columns(output);
        let terms = match self.task() {
            Task::Classification => self.class_terms(output, label)?,
            _ if width == 1 => vec![(0, 1.0)],
            _ => {
                return Err(Error::Unsupported(format!(
                    "this {name} predicts {width} targets, and ranking needs one"
                )));
            }
        };
        Ok(Criterion { output, width, terms })
    }

    fn class_terms(&self, output: Output, label: Option<&Label>) -> Result<Vec<(usize, f64)>> {
        let labels = self.classes.labels();
        let slot = match (label.or_else(|| self.positive_class()), labels) {
            (Some(label), _) if let Some(slot) = self.classes.slot(label) => slot,
            (None, [only]) if is_positive_alone(only) => 0,
            // Until a second class is named, slot 1 stands for all that are still to come.
            (_, [] | [_]) => 1,
            (Some(label), _) => {
                return Err(Error::Parameter(format!(
                    "label {label} is none of the model's {} classes; see its classes_",
                    labels.len()
                )));
            }
            (None, _) => return self.expected_label(output),
        };
        Ok(match output {
            Output::Score if labels.len() <= 2 => vec![(0, if slot == 1 { 1.0 } else { -1.0 })],
            _ => vec![(slot, 1.0)],
        })
    }

    /// Classes that are numbers are grades of relevance.
    fn expected_label(&self, output: Output) -> Result<Vec<(usize, f64)>> {
        let classes = self.classes.labels().iter().zip(self.classes.slots());
        let terms = classes.map(|(label, &slot)| Some((slot, label.number()? as f64)));
        terms.collect::<Option<_>>().filter(|_| output == Output::Probability).ok_or_else(|| {
            Error::Parameter(format!(
                "the model has {} classes; say with label which one to rank by",
                self.classes.labels().len()
            ))
        })
    }
}

/// Whether the only class so far will be the positive one of two.
fn is_positive_alone(only: &Label) -> bool {
    only.partner().map_or_else(|| positive::is_event(only), |other| other < *only)
}
