//! One prediction beside its target, reduced to what the metrics need.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::base::simd::argmax;
use crate::learn::loss::{AnyLoss, Loss, Poisson};

/// A prediction is taken as no larger than this, so that sums of squares stay finite.
const LARGEST_VALUE: f64 = 1e100;
/// The deviance takes no prediction as smaller than this.
const SMALLEST_MEAN: f64 = 1e-9;

/// What the predictions are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PredictionKind {
    /// A probability per class. With two classes, the second is the positive one.
    #[serde(rename = "probabilities")]
    Probabilities,
    /// A score per class, or a single one that is positive for the second of two.
    #[serde(rename = "scores")]
    Scores,
    /// A quantity.
    #[serde(rename = "values")]
    Values,
}

/// A scored row. With more than two classes, the event that `truth` and `probability` speak of is
/// that the most likely class is the right one. Checkpoints hold the fields in this order.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outcome {
    pub weight: f64,
    /// The target quantity, or 1 for a positive row.
    pub truth: f64,
    /// The probability of a positive row; or 1 if a quantity is within its bounds.
    pub probability: f64,
    /// Grows with the belief in a positive row; or the distance between those bounds.
    pub rank: f64,
    /// Log loss, or absolute error.
    pub loss: f64,
    /// Squared error, summed over the classes.
    pub squared: f64,
    /// 1 if the predicted class is the right one; or a regressor's deviance or pinball loss.
    pub correct: f64,
}

impl Outcome {
    /// The class that was chosen among the `predicted` columns, for a row of `class`.
    #[inline(always)]
    pub fn choice(&self, predicted: &[f64], class: u32) -> u32 {
        match predicted.len() {
            ..=2 => class ^ u32::from(self.correct == 0.0),
            _ if self.correct == 0.0 => argmax(predicted) as u32,
            _ => class,
        }
    }

    /// `predicted` is a value, which its bounds may follow.
    #[inline(always)]
    pub fn of_value(predicted: &[f64], own: Option<AnyLoss>, truth: f64, weight: f64) -> Self {
        let value = predicted[0].clamp(-LARGEST_VALUE, LARGEST_VALUE);
        let loss = (predicted[0] - truth).abs().min(LARGEST_VALUE);
        let mut outcome = Self { weight, truth, loss, squared: loss * loss, ..Self::default() };
        if let [_, low, high] = *predicted {
            outcome.probability = f64::from((low..=high).contains(&truth));
            outcome.rank = (high - low).min(LARGEST_VALUE);
        }
        outcome.correct = own.map_or(0.0, |own| reported_loss(own, value, truth));
        outcome
    }

    #[inline(always)]
    pub fn of_scores(scores: &[f64], class: usize, weight: f64) -> Self {
        let (rank, best) = match *scores {
            [score] => (score, usize::from(score > 0.0)),
            _ => (0.0, argmax(scores)),
        };
        let truth = f64::from(class == 1);
        let correct = f64::from(best == class);
        Self { weight, truth, rank, correct, ..Self::default() }
    }

    /// All but the log loss, which is quicker to take for many rows at once.
    #[inline(always)]
    pub fn of_probabilities(probabilities: &[f64], class: usize, weight: f64) -> Self {
        let (truth, probability, rest, squared, correct);
        if let [negative, positive] = *probabilities {
            (truth, probability, rest) = (f64::from(class == 1), positive, negative);
            squared = 2.0 * (probability - truth) * (probability - truth);
            correct = f64::from((positive > negative) == (class == 1));
        } else {
            let best = argmax(probabilities);
            correct = f64::from(best == class);
            (truth, probability, rest) = (correct, probabilities[best], 1.0 - probabilities[best]);
            let squares: f64 = probabilities.iter().map(|p| p * p).sum();
            squared = (squares - 2.0 * probabilities[class] + 1.0).max(0.0);
        }
        let rank = rank_of(probability, rest);
        Self { weight, truth, probability, rank, loss: 0.0, squared, correct }
    }
}

#[inline(never)]
fn reported_loss(loss: AnyLoss, value: f64, truth: f64) -> f64 {
    let mean = value.max(SMALLEST_MEAN);
    match loss.name.has_log_link() {
        true => 2.0 * Poisson::at_mean(mean, mean.ln(), truth),
        false => loss.value(value, truth),
    }
}

/// The bits of a float are close to its logarithm, so this ranks like the log odds.
#[inline(always)]
fn rank_of(probability: f64, rest: f64) -> f64 {
    let bits = |value: f64| value.abs().to_bits() as i64;
    (bits(probability) - bits(rest)) as f64 * f64::EPSILON
}

/// The least probability that has at least this `rank`, by bisection over its bits.
pub(super) fn probability_of(rank: f64) -> f64 {
    let mut bits = 0..1f64.to_bits();
    while !bits.is_empty() {
        let middle = bits.start.midpoint(bits.end);
        let probability = f64::from_bits(middle);
        match rank_of(probability, 1.0 - probability) < rank {
            true => bits.start = middle + 1,
            false => bits.end = middle,
        }
    }
    f64::from_bits(bits.start)
}
