//! `fit`: shuffled passes over a fixed set until the objective stops falling.

use serde::{Deserialize, Serialize};

use super::linear::{Linear, Weight};
use super::rule::{Convergence, SgdRule};
use super::score::Trust;
use super::steps::{EpochObjective, Monitor, StepInput, TargetCoding};
use crate::base::moments::Moments;
use crate::base::parallel;
use crate::base::random::Random;
use crate::data::dataset::{Dataset, DatasetBlock};
use crate::data::rows::Block;
use crate::data::shuffle::Shuffler;
use crate::{Error, Result};

/// Classes get threads of their own when the data has this many values.
const THREADED_ENTRIES: usize = 1 << 15;

/// The parameters that only `fit` reads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Passes {
    pub max_iter: u64,
    pub shuffle: bool,
    /// The share of rows to hold out, if stopping looks at them and not at the objective.
    pub validation_fraction: Option<f64>,
    /// The most threads; 0 for no limit of its own.
    pub threads: usize,
    /// Stands in for the draws that the caller does not give.
    pub seed: u64,
}

/// One score on its way through the epochs.
pub struct ScoreFit<'a, T: Weight> {
    pub linear: Linear<T>,
    pub coding: TargetCoding<'a>,
    /// The seed of its shuffles.
    pub seed: u32,
    /// What the stopping rule saw after each epoch.
    pub objectives: Vec<f64>,
    pub converged: bool,
}

/// The rows of a fit, split once for all its scores.
pub struct Epochs<'a> {
    data: &'a Dataset<'a>,
    shuffler: Shuffler<'a>,
    rule: &'a SgdRule,
    passes: Passes,
    /// Whether each row is held out; empty if none is.
    is_held_out: Vec<bool>,
    held_out: Vec<u32>,
    /// The rows that have weight, unless all do.
    weighted: Option<Vec<u32>>,
}

impl<'a> Epochs<'a> {
    pub fn new(
        data: &'a Dataset<'a>,
        scratch: &'a mut Block,
        rule: &'a SgdRule,
        passes: Passes,
    ) -> Result<Self> {
        let shuffler = Shuffler::new(data, scratch)?;
        let len = data.matrix.len();
        let mut weighted = data.has_weights().then(Vec::new);
        if let Some(weighted) = &mut weighted {
            data.each_target(|row, _, weight| weighted.extend((weight > 0.0).then_some(row)));
        }
        let (is_held_out, held_out) = Default::default();
        let mut epochs = Self { data, shuffler, rule, passes, is_held_out, held_out, weighted };
        let Some(fraction) = passes.validation_fraction else { return Ok(epochs) };

        let mut rows = epochs.rows();
        let chosen: Vec<u32> = match data.given("held_out") {
            Some(given) => given.iter().map(|&row| row as u32).collect(),
            None => {
                let count = (fraction * rows.len() as f64).ceil() as usize;
                Random::new(passes.seed, 0).shuffle_front(&mut rows, count);
                rows[..count].to_vec()
            }
        };
        epochs.is_held_out = vec![false; len];
        chosen.iter().filter(|&&row| (row as usize) < len).for_each(|&row| {
            epochs.is_held_out[row as usize] = true;
        });
        epochs.held_out = epochs.rows();
        epochs.held_out.retain(|&row| epochs.is_held_out[row as usize]);
        if epochs.held_out.is_empty() || epochs.held_out.len() == rows.len() {
            return Err(Error::Input(format!(
                "early_stopping holds out {} of the {} rows whose weight is above zero, and both \
                 parts need some; change validation_fraction or random_state",
                epochs.held_out.len(),
                rows.len()
            )));
        }
        Ok(epochs)
    }

    /// The number of rows that have weight, held out or not.
    pub fn len(&self) -> usize {
        self.weighted.as_ref().map_or(self.data.matrix.len(), Vec::len)
    }

    fn rows(&self) -> Vec<u32> {
        self.weighted.clone().unwrap_or_else(|| (0..self.len() as u32).collect())
    }

    /// Takes every score_fit to its end.
    pub fn train<T: Weight>(&self, fits: &mut [ScoreFit<T>]) -> Result<()> {
        let threads = match self.passes.threads {
            _ if self.data.matrix.entries() < THREADED_ENTRIES => 1,
            0 => parallel::threads(),
            limit => limit.min(parallel::threads()),
        };
        parallel::each(fits.chunks_mut(fits.len().div_ceil(threads)), |share| {
            // Shuffled, each class has an order of its own. Otherwise they share each pass, which
            // is 1.4 times as fast.
            let together = if self.passes.shuffle { 1 } else { share.len() };
            share.chunks_mut(together).try_for_each(|fits| self.train_together(fits))
        })
    }

    fn train_together<T: Weight>(&self, fits: &mut [ScoreFit<T>]) -> Result<()> {
        let mut order = self.rows();
        let mut training = Vec::new();
        let mut scratch = DatasetBlock::default();
        let mut monitors: Vec<Monitor> = fits.iter().map(|one| self.monitor(&one.linear)).collect();
        let block_len =
            if fits.len() > 1 { self.data.matrix.block_len() } else { self.shuffler.block_len() };
        for _ in 0..self.passes.max_iter {
            if self.passes.shuffle {
                shuffle(&mut order, fits[0].seed);
            }
            for mut positions in order.chunks(block_len) {
                (self.data.interrupt)()?;
                if !self.held_out.is_empty() {
                    training.clear();
                    training
                        .extend(positions.iter().filter(|&&row| !self.is_held_out[row as usize]));
                    positions = &training;
                }
                let examples = self.shuffler.pick(positions, &mut scratch);
                let rule = self.rule;
                for (one, monitor) in fits.iter_mut().zip(&mut monitors).filter(|x| !x.0.converged)
                {
                    let input =
                        StepInput { examples, coding: one.coding, rule, trust: Trust::Checked };
                    one.linear.learn(&input, monitor, &mut []);
                }
            }
            for (one, monitor) in fits.iter_mut().zip(&mut monitors).filter(|x| !x.0.converged) {
                let objective = match monitor {
                    Monitor::Objective(running) => {
                        std::mem::take(&mut running.objective) / self.len() as f64
                    }
                    _ if self.held_out.is_empty() => f64::NAN,
                    _ => -self.held_out_score(one, &mut scratch),
                };
                one.objectives.push(objective);
                one.converged = one.linear.convergence.has_converged(self.rule, objective);
            }
            if fits.iter().all(|one| one.converged) {
                break;
            }
        }
        fits.iter_mut().for_each(|one| one.linear.convergence = Convergence::new());
        Ok(())
    }

    fn monitor<T: Weight>(&self, linear: &Linear<T>) -> Monitor {
        if self.rule.tol.is_none() || !self.held_out.is_empty() {
            return Monitor::Nothing;
        }
        let weights = linear.groups[0].weights.iter().map(|&weight| weight.into());
        let mut running = EpochObjective::default();
        for weight in weights.filter(|&weight: &f64| weight != 0.0) {
            running.squares += weight * weight;
            running.magnitudes += weight.abs();
        }
        Monitor::Objective(running)
    }

    /// The weighted accuracy or R² of the reported model.
    fn held_out_score<T: Weight>(&self, one: &ScoreFit<T>, scratch: &mut DatasetBlock) -> f64 {
        let mut targets = Moments::default();
        let mut correct = 0.0;
        let mut error = 0.0;
        for positions in self.held_out.chunks(self.shuffler.block_len()) {
            let examples = self.shuffler.pick(positions, scratch);
            for index in 0..examples.len() {
                let mut score = [0.0];
                examples
                    .example(index)
                    .row
                    .as_rows(|row| one.linear.score(row, Trust::Checked, &mut score));
                let [score] = score;
                let target = one.coding.single(&examples, index).0;
                let weight = examples.weight(index);
                targets.add(target, weight);
                correct += weight * f64::from((score > 0.0) == (target > 0.0));
                error += weight * (score - target).powi(2);
            }
        }
        match one.coding {
            TargetCoding::Quantity if targets.variance() > 0.0 => {
                1.0 - error / targets.weight() / targets.variance()
            }
            TargetCoding::Quantity => f64::from(error == 0.0),
            _ => correct / targets.weight(),
        }
    }
}

/// Fisher-Yates on a 32-bit xorshift, which gives scikit-learn's order for the same seed.
fn shuffle(order: &mut [u32], seed: u32) {
    let mut state = seed.max(1);
    let len = order.len();
    for first in 0..len.saturating_sub(1) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
        order.swap(first, first + ((state & i32::MAX as u32) % (len - first) as u32) as usize);
    }
}
