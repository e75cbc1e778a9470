//! One member of a bag: its draws, its predictions and its record.

use super::BaggingConfig;
use crate::compose::ensemble::factory::MemberFactory;
use crate::compose::ensemble::{class_of, poisson};
use crate::learn::adwin::Adwin;
use crate::learn::prelude::*;

/// The share of the latest row in a member's recent error.
const FADING: f64 = 0.02;
/// Keeps a vote finite and above zero.
const LEAST_ERROR: f64 = 1e-6;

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
    /// A more sensitive detector, whose alarm starts the `background`.
    #[serde(default)]
    pub warning: Option<Adwin>,
    #[serde(default)]
    pub background: Option<Background>,
    #[serde(default)]
    pub warnings: u64,
    /// Its rate of mistakes, or its squared error in typical errors, on the latest rows.
    #[serde(default)]
    pub recent_error: f64,
}

/// A learner that has no vote yet, and takes the member's place if a drift is confirmed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Background {
    pub learner: Box<dyn Learner>,
    practised: bool,
}

/// Which detectors have found that a member's error has risen.
#[derive(Default)]
struct Alarms {
    warning: bool,
    drift: bool,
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
    pub fn new(learner: Box<dyn Learner>, config: BaggingConfig) -> Self {
        Self {
            learner,
            practised: false,
            weight: 0.0,
            error: 0.0,
            detector: config.drift_delta.map(Adwin::new),
            replacements: 0,
            warning: config.warning_delta.map(Adwin::new),
            background: None,
            warnings: 0,
            recent_error: 0.5,
        }
    }

    /// Its learner, and the one in the background.
    pub fn learners(&self) -> impl Iterator<Item = &dyn Learner> {
        let background = self.background.iter().map(|background| &*background.learner);
        [&*self.learner].into_iter().chain(background)
    }

    pub fn learners_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn Learner>> {
        let background = self.background.iter_mut().map(|background| &mut background.learner);
        [&mut self.learner].into_iter().chain(background)
    }

    /// The weight of its prediction.
    pub fn vote(&self, config: BaggingConfig) -> f64 {
        if self.practised { weight_of_vote(config, self.recent_error) } else { 0.0 }
    }

    /// Predicts and learns the round. `outs` receives its vote on each row, and then its
    /// predictions times those.
    pub fn play(&mut self, index: usize, round: &Round, outs: &mut [f64]) -> Result<()> {
        let len = round.batch.rows.len();
        let Round { columns, output, .. } = *round;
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
            let raw = self.learner.columns(output);
            let before = &mut predictions[..repeats.len() * raw];
            let rows = |before| ResampledBatch { batch, repeats, output, before, after: &mut [] };
            self.learner.step_resampled(rows(before))?;
            if let Some(background) = &mut self.background {
                background.learner.step_resampled(rows(&mut []))?;
                background.practised |= repeats.iter().any(|&count| count > 0.0);
            }
            round.config.kind.mark(predictions, raw, columns);
            let scales = round.scales.get(start..).unwrap_or_default();
            let alarms = self.keep_score(round.config, batch, scales, repeats, predictions);
            if alarms.drift || alarms.warning {
                self.respond(alarms, index, round);
            }
            start = end;
        }
        Ok(())
    }

    /// Judges its `predictions`, replaces each row's `repeats` by its vote, and weighs them by that.
    fn keep_score(
        &mut self,
        config: BaggingConfig,
        batch: Batch,
        scales: &[f64],
        repeats: &mut [f64],
        predictions: &mut [f64],
    ) -> Alarms {
        let columns = predictions.len() / repeats.len();
        let mut alarms = Alarms::default();
        let Self { mut practised, mut weight, error: mut total_error, mut recent_error, .. } =
            *self;
        let targets = batch.targets.chunks_exact(batch.target_len);
        let rows = predictions.chunks_exact_mut(columns).zip(targets).zip(repeats);
        for (row, ((prediction, target), repeats)) in rows.enumerate() {
            let error = if config.kind == PredictionKind::Values {
                prediction.iter().zip(target).map(|(p, y)| (p - y).abs()).sum::<f64>()
                    / columns as f64
            } else {
                f64::from(class_of(prediction) != target[0] as u32 as usize)
            };
            weight += batch.weight(row);
            total_error += batch.weight(row) * error;
            let bounded = scales.get(row).map_or(error, |scale| error / (error + scale));
            let has_risen = |detector: &mut Option<Adwin>| {
                let change = detector.as_mut().and_then(|detector| detector.update(bounded));
                change.is_some_and(|change| change.after > change.before)
            };
            alarms.drift |= has_risen(&mut self.detector);
            alarms.warning |= has_risen(&mut self.warning);

            let vote = if practised { weight_of_vote(config, recent_error) } else { 0.0 };
            prediction.iter_mut().for_each(|value| *value *= vote);
            practised |= std::mem::replace(repeats, vote) > 0.0;
            let loss = scales.get(row).map_or(error, |scale| (error / scale).min(10.0).powi(2));
            recent_error += FADING * (loss + LEAST_ERROR - recent_error);
        }
        (self.practised, self.weight) = (practised, weight);
        (self.error, self.recent_error) = (total_error, recent_error);
        alarms
    }

    /// Starts a background learner on a warning, and gives way to it or to a new one on a drift.
    /// Should memory for a new one be lacking, the old ones stay.
    #[cold]
    fn respond(&mut self, alarms: Alarms, index: usize, round: &Round) {
        let generation = self.replacements + self.warnings + 1;
        let fresh = || {
            let learner = round.factory.build(index, generation).ok()?;
            Some(Background { learner, practised: false })
        };
        if !alarms.drift {
            self.background = fresh();
            self.warning = round.config.warning_delta.map(Adwin::new);
            self.warnings += 1;
        } else if let Some(Background { learner, practised }) =
            self.background.take().or_else(fresh)
        {
            *self = Self {
                practised,
                replacements: self.replacements + 1,
                warnings: self.warnings,
                recent_error: self.recent_error,
                ..Self::new(learner, round.config)
            };
        }
    }
}

#[inline]
fn weight_of_vote(config: BaggingConfig, recent_error: f64) -> f64 {
    match config.kind {
        _ if !config.weighs_votes => 1.0,
        PredictionKind::Values => (1.0 / recent_error).powi(2),
        _ => (1.0 - recent_error).max(LEAST_ERROR).powi(2),
    }
}
