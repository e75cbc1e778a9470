//! From predicted rewards to the probability of each action.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::settings::{BanditSettings, Explorer};
use crate::base::linalg::{axpy, dot};
use crate::base::random::Random;
use crate::base::robust::RobustMoments;
use crate::base::simd::{argmax, tame};

/// The draws of the weights from which Thompson sampling takes its probabilities.
const POSTERIOR_DRAWS: usize = 256;
/// A draw is a run of these, since making them would take far longer than using them.
static NORMALS: LazyLock<Vec<f64>> = LazyLock::new(|| {
    let mut random = Random::new(0, 0);
    std::iter::repeat_with(|| random.normal()).take(1 << 17).collect()
});

/// The rewards so far. Explorers measure gaps against them, so the reward's unit does not matter.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RewardScale {
    moments: RobustMoments,
    range: Option<(f64, f64)>,
}

impl RewardScale {
    pub fn add(&mut self, reward: f64) {
        let reward = self.moments.add(reward, 1.0);
        let (low, high) = self.range.unwrap_or((reward, reward));
        self.range = Some((low.min(reward), high.max(reward)));
    }

    pub fn range(&self) -> Option<(f64, f64)> {
        self.range
    }

    /// Until two rewards have differed, nothing sets one action above another.
    pub fn is_known(&self) -> bool {
        self.moments.deviation() > 0.0
    }

    /// The standard error of a prediction of this `leverage`, over the root of that. Like an
    /// empirical Bernstein bound, it doubts the `noise` where there have been few events.
    fn error_unit(&self, noise: f64, leverage: f64) -> f64 {
        let half_range = self.range.map_or(0.0, |(low, high)| (high - low) / 2.0);
        noise.hypot(half_range * (leverage / (1.0 + leverage)).sqrt())
    }
}

/// What a learner expects of each action.
#[derive(Default)]
pub(super) struct Forecast {
    pub rewards: Vec<f64>,
    /// For the explorers that need them, each action's
    /// [loadings](crate::learn::abilities::Posterior::append_loadings), and the noise.
    pub loadings: Vec<f64>,
    pub noise: f64,
}

impl Forecast {
    /// Each action's loadings, and the factor that makes them errors of its reward.
    fn errors(&self, scale: &RewardScale, alpha: f64) -> impl Iterator<Item = (&[f64], f64)> {
        let each = self.loadings.chunks_exact(self.loadings.len() / self.rewards.len());
        each.map(move |own| (own, alpha * scale.error_unit(self.noise, dot(own, own))))
    }
}

/// Writes each action's probability. `seed` is only for Thompson sampling.
pub(super) fn explore(
    settings: &BanditSettings,
    scale: &RewardScale,
    forecast: &Forecast,
    seed: u64,
    out: &mut [f64],
) {
    let count = out.len() as f64;
    out.copy_from_slice(&forecast.rewards);
    match settings.explore {
        Explorer::SquareCb => {
            // Twice the deviation is 1 for a fair coin, which is the scale that the theory assumes.
            let growth = (count * scale.moments.weight()).sqrt();
            weigh_gaps(settings.gamma * growth / (2.0 * scale.moments.deviation()), out);
        }
        Explorer::Epsilon => greedy(out),
        Explorer::LinUcb => {
            for (bound, (own, unit)) in out.iter_mut().zip(forecast.errors(scale, settings.alpha)) {
                *bound = tame(*bound + unit * dot(own, own).sqrt(), f64::MAX);
            }
            greedy(out);
        }
        Explorer::Thompson => {
            let scaled = |(own, unit): (&[f64], f64)| own.iter().map(|x| x * unit).collect();
            let errors = compacted(forecast.errors(scale, settings.alpha).map(scaled).collect());
            let random = Random::new(seed, scale.moments.weight() as u64);
            thompson(&forecast.rewards, &errors, random, out);
        }
    }
    let epsilon = settings.epsilon();
    if epsilon > 0.0 {
        out.iter_mut().for_each(|own| *own = (1.0 - epsilon) * *own + epsilon / count);
    }
}

/// Replaces scores by probabilities: `other(gap)` for each action that is behind, and equal shares
/// of the rest for the best.
#[inline]
fn favour_best(scores: &mut [f64], other: impl Fn(f64) -> f64) {
    let top = scores[argmax(scores)];
    let (mut rest, mut ties) = (1.0, 0.0);
    for score in &mut *scores {
        let is_best = *score == top;
        // Negative marks the best until their share is known.
        *score = if is_best { -1.0 } else { other(top - *score) };
        rest -= score.max(0.0);
        ties += f64::from(is_best);
    }
    scores.iter_mut().for_each(|own| *own = if *own < 0.0 { rest / ties } else { *own });
}

fn greedy(scores: &mut [f64]) {
    favour_best(scores, |_| 0.0);
}

fn weigh_gaps(gamma: f64, scores: &mut [f64]) {
    let count = scores.len() as f64;
    favour_best(scores, |gap| 1.0 / (count + gamma * gap));
}

/// Vectors with the same products, and no longer than their count, if that saves work. It is the
/// Gram-Schmidt process.
fn compacted(mut vectors: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
    if vectors.len() > vectors[0].len().min(POSTERIOR_DRAWS) / 2 {
        return vectors;
    }
    let mut coordinates = vec![Vec::new(); vectors.len()];
    for first in 0..vectors.len() {
        let mut axis = std::mem::take(&mut vectors[first]);
        let length = dot(&axis, &axis).sqrt();
        axis.iter_mut().for_each(|x| *x = tame(*x / length, 1.0));
        coordinates[first].push(length);
        for (vector, own) in vectors.iter_mut().zip(&mut coordinates).skip(first + 1) {
            let along = dot(vector, &axis);
            axpy(-along, &axis, vector);
            own.push(along);
        }
    }
    coordinates
}

/// An action's probability is the share of the draws in which it is best. The choice is then made
/// from those shares, so they are exactly the probabilities that were used.
fn thompson(rewards: &[f64], errors: &[Vec<f64>], mut random: Random, out: &mut [f64]) {
    let share = 1.0 / (POSTERIOR_DRAWS + 1) as f64;
    // One more draw is spread evenly, so that a log says something about every action.
    out.fill(share / rewards.len() as f64);
    let len = errors.iter().map(Vec::len).max().unwrap_or(0);
    let mut sampled = vec![0.0; rewards.len()];
    for _ in 0..POSTERIOR_DRAWS {
        let normals = &NORMALS[random.below(NORMALS.len() - len)..][..len];
        for ((sampled, reward), own) in sampled.iter_mut().zip(rewards).zip(errors) {
            *sampled = tame(reward + dot(own, &normals[..own.len()]), f64::MAX);
        }
        greedy(&mut sampled);
        out.iter_mut().zip(&sampled).for_each(|(out, won)| *out += share * won);
    }
}

/// The action that a `uniform` number falls on. It never has a probability of 0.
pub(super) fn draw(probabilities: &[f64], mut uniform: f64) -> usize {
    let passes = |&probability: &f64| {
        uniform -= probability;
        uniform < 0.0
    };
    probabilities.iter().position(passes).unwrap_or_else(|| argmax(probabilities))
}
