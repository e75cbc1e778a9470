//! One member of a bag: its draws, its predictions and its record.

use super::BaggingConfig;
use crate::compose::ensemble::factory::MemberFactory;
use crate::compose::ensemble::{class_of, poisson};
use crate::learn::adwin::Adwin;
use crate::learn::prelude::*;

/// What a member's prediction for a row is made of.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum PredictionKind {
    Values,
    Probabilities,
    /// 1 for its class and 0 for the others.
    Class,
}

impl PredictionKind {
    /// Turns a member's `raw` columns, at the front of `values`, into `columns` per row.
    pub fn mark(self, values: &mut [f64], raw: usize, columns: usize) {
        if self != Self::Class {
            return;
        }
        for row in (0..values.len() / columns).rev() {
            let class = class_of(&values[row * raw..][..raw]);
            let prediction = values[row * columns..][..columns].iter_mut();
            prediction.enumerate().for_each(|(slot, mark)| *mark = f64::from(slot == class));
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub learner: Box<dyn Learner>,
    /// Until it has learned a row, it has no vote.
    pub practised: bool,
    /// The weight of the rows since it was made, and its weighted error on them.
    pub weight: f64,
    pub error: f64,
    pub detector: Option<Adwin>,
    pub replacements: u64,
}

/// A block of rows, as every member sees it.
pub struct Round<'a> {
    pub factory: &'a MemberFactory,
    pub config: BaggingConfig,
    pub batch: Batch<'a>,
    pub first_row: u64,
    pub output: Output,
    pub columns: usize,
    /// For each row, the size of a typical error, if a regressor's errors are watched.
    pub scales: &'a [f64],
}

impl Member {
    pub fn new(learner: Box<dyn Learner>, config: BaggingConfig, replacements: u64) -> Self {
        let detector = config.drift_delta.map(Adwin::new);
        Self { learner, practised: false, weight: 0.0, error: 0.0, detector, replacements }
    }

    /// Predicts and learns the round. `outs` receives for each row whether it votes, as 0 or 1,
    /// and then its predictions.
    pub fn play(&mut self, index: usize, round: &Round, outs: &mut [f64]) -> Result<()> {
        let len = round.batch.rows.len();
        let columns = round.columns;
        let (repeats, predictions) = outs.split_at_mut(len);
        repeats.fill(round.config.poisson_mean);
        poisson::draw(round.factory.key(index), round.first_row, repeats);
        let mut start = 0;
        while start < len {
            // A replacement can only follow a test, so a run ends at the next one.
            let end = len.min(start + self.detector.as_ref().map_or(len, Adwin::until_test));
            let batch = round.batch.slice(start..end);
            let repeats = &mut repeats[start..end];
            let predictions = &mut predictions[start * columns..end * columns];
            let raw = self.learner.columns(round.output);
            let before = &mut predictions[..repeats.len() * raw];
            self.learner.step_resampled(ResampledBatch {
                batch,
                repeats,
                output: round.output,
                before,
                after: &mut [],
            })?;
            round.config.kind.mark(predictions, raw, columns);
            let scales = round.scales.get(start..).unwrap_or_default();
            let worse = self.keep_score(round.config.kind, batch, predictions, columns, scales);

            let first_lesson = || repeats.iter().position(|&count| count > 0.0);
            let silent = if self.practised { Some(0) } else { first_lesson().map(|row| row + 1) };
            self.practised = silent.is_some();
            let silent = silent.unwrap_or(repeats.len());
            predictions[..silent * columns].fill(0.0);
            repeats[..silent].fill(0.0);
            repeats[silent..].fill(1.0);
            // Should memory for a new member be lacking, the old one stays.
            let generation = self.replacements + 1;
            if worse && let Ok(learner) = round.factory.build(index, generation) {
                *self = Self::new(learner, round.config, generation);
            }
            start = end;
        }
        Ok(())
    }

    /// Returns whether its error was found to have risen.
    fn keep_score(
        &mut self,
        kind: PredictionKind,
        batch: Batch,
        predictions: &[f64],
        columns: usize,
        scales: &[f64],
    ) -> bool {
        let mut worse = false;
        let mut total_weight = self.weight;
        let mut total_error = self.error;
        let rows =
            predictions.chunks_exact(columns).zip(batch.targets.chunks_exact(batch.target_len));
        for (row, (prediction, target)) in rows.enumerate() {
            let error = if kind == PredictionKind::Values {
                prediction.iter().zip(target).map(|(p, y)| (p - y).abs()).sum::<f64>()
                    / columns as f64
            } else {
                f64::from(class_of(prediction) != target[0] as u32 as usize)
            };
            total_weight += batch.weight(row);
            total_error += batch.weight(row) * error;
            if let Some(detector) = &mut self.detector {
                let bounded = scales.get(row).map_or(error, |scale| error / (error + scale));
                worse |=
                    detector.update(bounded).is_some_and(|change| change.after > change.before);
            }
        }
        (self.weight, self.error) = (total_weight, total_error);
        worse
    }
}
