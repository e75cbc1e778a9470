//! Adding a block's predictions to the metrics of a model, and to those of the baseline.

use std::borrow::Cow;

use onepass_core::eval::{Baseline, BaselinePredictions, Evaluator, Groups, Scored};
use onepass_core::learn::learner::Output;

use super::block::{EncodedSteps, PreparedBlock};
use super::learning::Predictions;
use super::results::ModelResults;
use crate::driver::labels::Setup;

impl ModelResults {
    /// Adds the `predictions` of a model that gives `output`, behind the encoder of `own`.
    pub fn add(
        &mut self,
        output: Output,
        is_detector: bool,
        prepared: &PreparedBlock,
        own: &EncodedSteps,
        predictions: &Predictions,
    ) {
        self.seconds += predictions.seconds;
        for (span, predicted) in prepared.spans.iter().zip(&predictions.spans) {
            if let Some(evaluator) = &mut self.evaluator {
                let values = for_positive(&predicted.values, is_detector);
                evaluator.add(prepared.scored(span, &values, own.uncounted));
            }
            if self.evaluator.is_none() || is_detector {
                self.count_assignments(output, &predicted.values);
            }
            let sampled = own.frozen.among(&span.records);
            self.frozen.take_if(|_| predicted.frozen.len() < sampled.len() * predicted.columns);
            if let Some(evaluator) = &mut self.frozen {
                evaluator.add(Scored {
                    predictions: &for_positive(&predicted.frozen, is_detector),
                    targets: &own.frozen.targets[sampled.clone()],
                    weights: &own.frozen.weights[sampled.clone()],
                    groups: Groups {
                        continues: own.frozen.continues.get(sampled).unwrap_or_default(),
                        classes: &span.classes,
                        offsets: &[],
                    },
                    ..Scored::default()
                });
            }
        }
    }

    fn count_assignments(&mut self, output: Output, values: &[f64]) {
        for &value in values.iter().filter(|_| output != Output::Transform) {
            let assignment = match output {
                Output::Score if value < 0.0 => -1,
                Output::Score => 1,
                _ => value as i64,
            };
            *self.assignments.entry(assignment).or_default() += 1;
        }
    }
}

/// Predictions that grow with the belief in the positive class, which for a detector is the outlier.
fn for_positive(values: &[f64], is_detector: bool) -> Cow<'_, [f64]> {
    if is_detector { values.iter().map(|score| -score).collect() } else { values.into() }
}

/// The baseline with its metrics.
pub struct BaselineStage<'a> {
    pub baseline: &'a mut Baseline,
    pub usual: &'a mut Evaluator,
    pub last_label: &'a mut Option<Evaluator>,
    pub predictions: BaselinePredictions,
}

impl BaselineStage<'_> {
    /// The baseline gets its labels, and is refreshed, when the first model is.
    pub fn add(&mut self, setup: &Setup, prepared: &PreparedBlock) {
        let Self { baseline, usual, last_label, predictions: out } = self;
        let EncodedSteps { steps, frozen, uncounted, .. } = &prepared.by_encoder[0];
        let refreshes = frozen.refreshes.iter().filter(|_| setup.options.update_every.is_some());
        let mut refreshes = refreshes.map(|refresh| refresh.step).peekable();
        for span in &prepared.spans {
            let classes = span.classes.len();
            let mut rest = steps.of_rows(span.records.clone());
            out.usual.clear();
            out.last.clear();
            while let Some(step) = refreshes.next_if(|&step| step < rest.end) {
                baseline.learn(steps, rest.start..step, classes, out);
                baseline.refresh();
                rest.start = step;
            }
            baseline.learn(steps, rest, classes, out);

            let columns = classes.max(1);
            let add = |evaluator: &mut Evaluator, predictions: &mut Vec<f64>| {
                prepared.keep_good_rows(span, columns, predictions);
                let blind = predictions.iter().take_while(|value| value.is_nan()).count() / columns;
                let uncounted = (*uncounted).max(span.rows.start + blind);
                evaluator.add(prepared.scored(span, predictions, uncounted));
            };
            add(usual, &mut out.usual);
            last_label.iter_mut().for_each(|evaluator| add(evaluator, &mut out.last));
        }
    }
}
