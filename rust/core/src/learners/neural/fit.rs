//! Several passes over a fixed set, with scikit-learn's rules for stopping.

use super::learner::Mlp;
use super::network::{Head, Network};
use super::settings::{RateSchedule, Solver};
use crate::base::moments::Moments;
use crate::base::random::Random;
use crate::base::simd::argmax;
use crate::data::dataset::{Dataset, DatasetBlock};
use crate::data::rows::Block;
use crate::data::shuffle::Shuffler;
use crate::learn::prelude::*;
use crate::learn::schedule::Plateau;

/// A figure for each pass of the last `fit`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    losses: Vec<f64>,
    scores: Vec<f64>,
}

impl History {
    pub fn attribute(&self, name: &str) -> Option<Value> {
        let list = |values: &[f64]| Value::List(values.iter().copied().map(Value::Float).collect());
        match name {
            "n_iter_" => Some(Value::Integer(self.losses.len().max(1) as i64)),
            "loss_curve_" => Some(list(&self.losses)),
            "best_loss_" => self.losses.iter().copied().reduce(f64::min).map(Value::Float),
            "validation_scores_" if !self.scores.is_empty() => Some(list(&self.scores)),
            "best_validation_score_" => {
                self.scores.iter().copied().reduce(f64::max).map(Value::Float)
            }
            _ => None,
        }
    }
}

/// The examples of a data set, by position.
struct Examples<'a> {
    data: &'a Dataset<'a>,
    shuffler: Shuffler<'a>,
    scratch: DatasetBlock,
}

impl Examples<'_> {
    fn each(
        &mut self,
        positions: &[u32],
        mut visit: impl FnMut(Example) -> Result<()>,
    ) -> Result<()> {
        for part in positions.chunks(self.shuffler.block_len().min(256)) {
            (self.data.interrupt)()?;
            let examples = self.shuffler.pick(part, &mut self.scratch);
            for index in 0..examples.len() {
                examples.prefetch(index + 2);
                visit(examples.example(index))?;
            }
        }
        Ok(())
    }
}

impl Mlp {
    /// The mean loss of the last pass or of the stream, with the penalty as it is now.
    pub(super) fn mean_loss(&self) -> f64 {
        let weights =
            (0..self.network.sizes.len() - 1).flat_map(|layer| self.network.weights(layer));
        let penalty =
            0.5 * self.parameters.alpha * weights.map(|weight| weight * weight).sum::<f64>();
        self.solver.loss / self.solver.weight.max(f64::MIN_POSITIVE) + penalty
    }

    pub(super) fn fit(&mut self, data: &Dataset) -> Result<()> {
        let parameters = self.parameters.clone();
        let mut whole = Block::default();
        let shuffler = Shuffler::new(data, &mut whole)?;
        let mut examples = Examples { data, shuffler, scratch: DatasetBlock::default() };
        let mut order = Vec::new();
        data.each_target(|row, _, weight| order.extend((weight > 0.0).then_some(row)));

        let mut random = Random::new(self.seed, 1 + self.solver.rows);
        let held_out = self.hold_out(&mut order, &mut random)?;
        let (mut plateau, mut best): (_, Option<(f64, Network)>) = (Plateau::default(), None);
        self.history = History::default();
        for _ in 0..parameters.max_iter {
            if parameters.shuffle {
                random.shuffle_front(&mut order, usize::MAX);
            }
            (self.solver.loss, self.solver.weight) = (0.0, 0.0);
            examples.each(&order, |example| self.step_example(example, &mut []))?;
            let mut objective = self.mean_loss();
            self.history.losses.push(objective);
            if parameters.early_stopping {
                let score = self.score(&mut examples, &held_out)?;
                self.history.scores.push(score);
                if best.as_ref().is_none_or(|(best, _)| score > *best) {
                    memory::require(self.network.bytes(), || "a copy of the best network".into())?;
                    best = Some((score, self.network.clone()));
                }
                objective = -score;
            }
            if plateau.reached(
                objective,
                parameters.tol,
                u64::from(parameters.n_iter_no_change) + 1,
            ) {
                let adapts = (parameters.solver, parameters.learning_rate)
                    == (Solver::Sgd, RateSchedule::Adaptive);
                if !adapts || parameters.learning_rate_init * self.solver.rate_factor <= 1e-6 {
                    break;
                }
                self.solver.rate_factor /= 5.0;
            }
        }
        if let Some((_, network)) = best {
            self.network = network;
        }
        Ok(())
    }

    /// Moves the rows for early stopping out of `order`.
    fn hold_out(&self, order: &mut Vec<u32>, random: &mut Random) -> Result<Vec<u32>> {
        if !self.parameters.early_stopping {
            return Ok(Vec::new());
        }
        let count = (self.parameters.validation_fraction * order.len() as f64).ceil() as usize;
        if count < 2 || count >= order.len() {
            return Err(Error::Input(format!(
                "early_stopping would hold out {count} of {} rows, and needs at least 2 with some \
                 left to learn from; change validation_fraction or give more rows",
                order.len()
            )));
        }
        random.shuffle_front(order, count);
        let held_out = order.drain(..count).collect();
        order.sort_unstable();
        Ok(held_out)
    }

    /// The weighted accuracy or R² on the rows at `positions`.
    fn score(&self, examples: &mut Examples, positions: &[u32]) -> Result<f64> {
        let classifies = matches!(self.network.head, Head::Logistic | Head::Softmax);
        let mut answer = vec![0.0; self.network.columns()];
        let mut targets = vec![Moments::default(); examples.data.target_len()];
        let mut error = 0.0;
        examples.each(positions, |Example { row, target, weight }| {
            row.as_rows(|row| self.predict(Output::Value, row, &mut answer))?;
            targets.iter_mut().zip(target).for_each(|(moments, &y)| moments.add(y, weight));
            error += weight
                * match classifies {
                    true => f64::from(argmax(&answer) != target[0] as usize),
                    false => answer.iter().zip(target).map(|(p, y)| (p - y) * (p - y)).sum(),
                };
            Ok(())
        })?;
        let variance: f64 = targets.iter().map(Moments::variance).sum();
        let scale = if variance > 0.0 && !classifies { variance } else { 1.0 };
        Ok((1.0 - error / targets[0].weight() / scale).max(f64::MIN))
    }
}
