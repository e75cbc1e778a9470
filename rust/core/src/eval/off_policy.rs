//! The value of a policy, estimated from the events of another, with 95% intervals.
//!
//! For a logged action of propensity `p` and reward `y`, and `w = π(a)/p`: IPS is the mean of `wy`,
//! SNIPS is `Σwy/Σw`, and the doubly robust estimate (Dudík, Langford and Li 2011) is the mean of
//! `Σπ(k)r(k) + w(y − r(a))`, with predicted rewards `r` from before the event was learned.
//! Those are drawn towards the mean reward as far as earlier events advise: see [`Trust`].

use std::collections::BTreeMap;

use serde::Serialize;

use super::ratio::{Estimate, Ratio};

/// Events are dealt into so many batches, by which two policies are compared.
const BATCHES: usize = 31;
const MOST_POINTS: usize = 200;
/// Past this, the cube of a weighted reward could overflow.
const MAX_WEIGHT: f64 = 1e15;
/// Fewer effective events than this support no estimate.
const FEWEST_EVENTS: f64 = 100.0;
/// An estimate this skewed rests on about four events.
const MOST_SKEW: f64 = 0.5;

const NAMES: [&str; 4] = ["ips", "snips", "dr", "logged_reward"];

/// Metrics by name.
pub type Values = BTreeMap<&'static str, f64>;

/// What a policy made of one event.
#[derive(Clone, Copy, Debug)]
pub enum Trial {
    /// Another policy took the action.
    Logged {
        /// What it earned.
        reward: f64,
        /// Its probability under that policy.
        propensity: f64,
        /// Its probability under this one.
        probability: f64,
        /// The reward that was predicted for it.
        prediction: f64,
        /// The predicted rewards of all actions, weighted by this policy.
        expected: f64,
    },
    /// This policy took the action itself, and earned so much.
    Played(f64),
}

/// The estimates so far.
#[derive(Clone, Debug, Serialize)]
pub struct ValuePoint {
    events: u64,
    estimates: BTreeMap<&'static str, Estimate>,
}

/// All that is known of a policy's value.
#[derive(Serialize)]
pub struct PolicyValue {
    estimates: BTreeMap<&'static str, Estimate>,
    /// The effective sample size, and the mean and the largest of the importance weights.
    diagnostics: Values,
    /// Why the log cannot support the estimates.
    doubts: Vec<String>,
    curve: Vec<ValuePoint>,
    /// Each batch's weight, and the estimates without it.
    without: Vec<(f64, Values)>,
}

/// How far predicted rewards are believed. On rare rewards their errors can add more variance than
/// they take away. It rests on earlier events alone, so the estimate stays unbiased.
#[derive(Clone, Default)]
struct Trust {
    count: f64,
    mean_reward: f64,
    /// The sums from which least squares gives the share of the correction that helps.
    gain: f64,
    squares: f64,
}

impl Trust {
    /// The doubly robust term of an event, which is then taken in.
    fn term(&mut self, weight: f64, [reward, prediction, expected]: [f64; 3], count: f64) -> f64 {
        let mean = self.mean_reward;
        let plain = weight * (reward - mean);
        let correction = expected - mean - weight * (prediction - mean);
        let share =
            if self.squares > 0.0 { (self.gain / self.squares).clamp(0.0, 1.0) } else { 1.0 };
        if self.count > 0.0 {
            self.gain -= count * plain * correction;
            self.squares += count * correction * correction;
        }
        self.count += count;
        self.mean_reward += count / self.count * (reward - mean);
        mean + plain + share * correction
    }
}

/// Running sums, in fixed memory.
#[derive(Clone, Default)]
pub struct ValueEstimator {
    events: u64,
    is_played: bool,
    /// In the order of [`NAMES`].
    ratios: [Ratio; 4],
    /// The numerator and denominator of each.
    batches: [[(f64, f64); 4]; BATCHES],
    trust: Trust,
    weights: Ratio,
    /// Of the importance weights, times the events' own.
    weight_sum: f64,
    weight_squares: f64,
    largest_weight: f64,
    has_explored: bool,
    first_reward: Option<f64>,
    rewards_differ: bool,
    curve: Vec<ValuePoint>,
    /// The curve has a point after every `2^thinnings` events.
    thinnings: u32,
}

impl ValueEstimator {
    /// Takes in a `trial` that stands for `count` events.
    pub fn add(&mut self, trial: Trial, count: f64) {
        let terms = match trial {
            Trial::Played(reward) => {
                self.is_played = true;
                [(reward, 1.0); 4]
            }
            Trial::Logged { reward, propensity, probability, prediction, expected } => {
                let weight = (probability / propensity).min(MAX_WEIGHT);
                self.weights.add(count * weight, count);
                self.weight_sum += count * weight;
                self.weight_squares += (count * weight).powi(2);
                self.largest_weight = self.largest_weight.max(weight);
                self.has_explored |= propensity < 1.0;
                self.rewards_differ |= *self.first_reward.get_or_insert(reward) != reward;
                let robust = self.trust.term(weight, [reward, prediction, expected], count);
                [(weight * reward, 1.0), (weight * reward, weight), (robust, 1.0), (reward, 1.0)]
            }
        };
        let batch = &mut self.batches[(self.events % BATCHES as u64) as usize];
        for ((ratio, sums), (above, below)) in self.ratios.iter_mut().zip(batch).zip(terms) {
            ratio.add(count * above, count * below);
            *sums = (sums.0 + count * above, sums.1 + count * below);
        }
        self.events += 1;
        if self.events.trailing_zeros() >= self.thinnings {
            self.extend_curve();
        }
    }

    fn extend_curve(&mut self) {
        self.curve.push(self.point());
        if self.curve.len() == MOST_POINTS {
            self.thinnings += 1;
            self.curve.retain(|point| point.events.trailing_zeros() >= self.thinnings);
        }
    }

    fn names(&self) -> &'static [&'static str] {
        if self.is_played { &["reward"] } else { &NAMES }
    }

    fn point(&self) -> ValuePoint {
        let named = self.names().iter().zip(&self.ratios);
        let estimates = named.filter_map(|(&name, ratio)| Some((name, ratio.estimate()?)));
        ValuePoint { events: self.events, estimates: estimates.collect() }
    }

    fn effective_events(&self) -> f64 {
        self.weight_sum.powi(2) / self.weight_squares.max(f64::MIN_POSITIVE)
    }

    fn doubts(&self) -> Vec<String> {
        let Some(weights) = self.weights.estimate() else { return Vec::new() };
        let mut doubts = Vec::new();
        if (weights.value - 1.0).abs() > (4.0 * weights.error).max(0.05) {
            let cause = match weights.value < 1.0 {
                true if !self.has_explored => "every propensity is 1, so the log never explored",
                true => {
                    "the policy takes actions that the log hardly has, or propensities are wrong"
                }
                false => "the propensities are too small, or rows were filtered by action",
            };
            let mean = weights.value;
            doubts.push(format!("the importance weights average {mean:.2} and not 1: {cause}"));
        }
        let effective = self.effective_events();
        if effective.round() < FEWEST_EVENTS {
            doubts.push(format!(
                "the effective sample size is {effective:.0}, and under {FEWEST_EVENTS} is too few"
            ));
        } else if !self.rewards_differ {
            doubts.push("every event has the same reward".into());
        } else if self.ratios[1].estimate().is_some_and(|snips| snips.skew.abs() > MOST_SKEW) {
            doubts.push("a handful of events with large weights or rewards decide it".into());
        }
        doubts
    }

    fn without(&self, left_out: usize) -> (f64, Values) {
        let others = || self.batches.iter().enumerate().filter(|&(at, _)| at != left_out);
        let value = |(metric, &name): (usize, &&'static str)| {
            let sums = others().map(|(_, batch)| batch[metric]);
            let (above, below) = sums.fold((0.0, 0.0), |all, own| (all.0 + own.0, all.1 + own.1));
            (below > 0.0).then_some((name, above / below))
        };
        let values = self.names().iter().enumerate().filter_map(value);
        (self.batches[left_out][0].1, values.collect())
    }

    /// The results so far.
    pub fn value(&self) -> PolicyValue {
        let last = self.point();
        let earlier = self.curve.iter().filter(|point| point.events < self.events).cloned();
        let diagnostics = self.weights.estimate().map(|weights| {
            Values::from([
                ("effective_sample_size", self.effective_events()),
                ("mean_weight", weights.value),
                ("largest_weight", self.largest_weight),
            ])
        });
        PolicyValue {
            curve: earlier.chain((self.events > 0).then(|| last.clone())).collect(),
            estimates: last.estimates,
            diagnostics: diagnostics.unwrap_or_default(),
            doubts: self.doubts(),
            without: (0..BATCHES.min(self.events as usize)).map(|at| self.without(at)).collect(),
        }
    }
}
