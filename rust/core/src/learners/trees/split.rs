//! Finding the split of a leaf with the most information gain.

use std::f64::consts::LN_2;

use super::leaf::Observer;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Select, Simd, SimdBase, ln, sigmoid};
use crate::dispatch;
use crate::learners::columns::schema::Schema;

/// A numeric column tries this many evenly spaced thresholds.
const THRESHOLDS: usize = 16;
/// Each branch must take this part of the weight.
const LEAST_BRANCH: f64 = 0.01;

/// What sends a value to the first branch.
#[derive(Clone, Copy)]
pub enum Test {
    AtMost(f64),
    Equals(f64),
}

pub struct Split {
    pub column: usize,
    pub test: Test,
    /// In bits per unit of weight.
    pub gain: f64,
    /// The weight of each class in each branch.
    pub branches: [Vec<f64>; 2],
}

/// Eight splits of one column, side by side.
struct Candidates {
    /// The weight of each class among the rows that have the column.
    totals: Vec<f64>,
    /// The part of each class that each split sends to its first branch.
    firsts: Vec<Lanes>,
}

impl Candidates {
    /// Fills in thresholds, taking each class to be normal within its range.
    fn at_most(&mut self, observer: &Observer, column: usize, thresholds: &Lanes) {
        dispatch!(simd => for class in 0..self.totals.len() {
            let normal = observer.statistics.gaussians.normal(class, column);
            let (low, high) = range(observer, self.totals.len(), class, column);
            let thresholds = f64x8::load_array_ref(simd, thresholds);
            let z = (thresholds - normal.mean) / normal.variance.sqrt().max(1e-35);
            // Bowling et al. (2009): the normal distribution function, within 1.4e-4.
            let below = sigmoid(simd, z * (z * z * 0.07056 + 1.5976));
            let below = thresholds.simd_ge(high).select(f64x8::splat(simd, 1.0), below);
            let below = thresholds.simd_lt(low).select(f64x8::splat(simd, 0.0), below);
            self.totals[class] = normal.weight;
            self.firsts[class] = (below * normal.weight).to_array();
        });
    }

    /// The gain of each, spread over the leaf's whole `weight`, so that a column that is often
    /// missing gains less.
    fn gains(&self, weight: f64) -> Lanes {
        dispatch!(simd => {
            let zero = f64x8::splat(simd, 0.0);
            let mut first = zero;
            let mut second = zero;
            let mut gain = zero;
            for (&total, firsts) in self.totals.iter().zip(&self.firsts) {
                if total > 0.0 {
                    let total = f64x8::splat(simd, total / weight);
                    let part = f64x8::load_array_ref(simd, firsts) / weight;
                    gain += x_ln_x(part) + x_ln_x(total - part) - x_ln_x(total);
                    first += part;
                    second += total - part;
                }
            }
            gain -= x_ln_x(first) + x_ln_x(second) - x_ln_x(first + second);
            first.min(second).simd_ge(LEAST_BRANCH).select(gain / LN_2, zero).to_array()
        })
    }

    /// Puts the best of these in `best`, if it gains more.
    fn offer(
        &self,
        weight: f64,
        column: usize,
        test: impl Fn(usize) -> Test,
        best: &mut Option<Split>,
    ) {
        let gains = self.gains(weight);
        let lane = crate::base::simd::argmax(&gains);
        // Anything less is rounding.
        if gains[lane] > best.as_ref().map_or(1e-10, |best| best.gain) {
            let first: Vec<f64> = self.firsts.iter().map(|firsts| firsts[lane]).collect();
            let second = self.totals.iter().zip(&first).map(|(all, first)| (all - first).max(0.0));
            let second = second.collect();
            *best = Some(Split {
                column,
                test: test(lane),
                gain: gains[lane],
                branches: [first, second],
            });
        }
    }
}

#[inline(always)]
fn x_ln_x<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    x * ln(x.max(1e-300))
}

#[inline(always)]
fn range(observer: &Observer, classes: usize, class: usize, column: usize) -> (f64, f64) {
    let range = &observer.ranges[class * (observer.ranges.len() / classes) + column / LANES];
    (range.low[column % LANES], range.high[column % LANES])
}

/// The best split, if any gains something, and the gain of the best on any other column.
pub fn best_split(observer: &Observer, schema: &Schema, classes: usize) -> Option<(Split, f64)> {
    let mut candidates =
        Candidates { totals: vec![0.0; classes], firsts: vec![[0.0; LANES]; classes] };
    let (mut best, mut runner_up): (Option<Split>, f64) = (None, 0.0);
    let mut rank = |split: Option<Split>| {
        let Some(split) = split else { return };
        let leading = best.as_ref().map_or(0.0, |best| best.gain);
        runner_up = runner_up.max(leading.min(split.gain));
        if split.gain > leading {
            best = Some(split);
        }
    };
    for column in schema.numeric() {
        rank(numeric_split(observer, column, &mut candidates));
    }
    for (position, &column) in schema.categorical.iter().enumerate() {
        rank(categorical_split(observer, position, column, &mut candidates));
    }
    Some((best?, runner_up))
}

fn numeric_split(observer: &Observer, column: usize, candidates: &mut Candidates) -> Option<Split> {
    let classes = candidates.totals.len();
    let ranges = (0..classes).map(|class| range(observer, classes, class, column));
    let (low, high) = ranges.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))?;
    let step = (high - low) / (THRESHOLDS + 1) as f64;
    let mut best = None;
    for first in (1..=THRESHOLDS).step_by(LANES).filter(|_| low < high) {
        let thresholds = std::array::from_fn(|lane| low + step * (first + lane) as f64);
        candidates.at_most(observer, column, &thresholds);
        candidates.offer(observer.weight, column, |lane| Test::AtMost(thresholds[lane]), &mut best);
    }
    best
}

/// One category against the rest, so that categories yet to come have a branch.
fn categorical_split(
    observer: &Observer,
    position: usize,
    column: usize,
    candidates: &mut Candidates,
) -> Option<Split> {
    let categories = &observer.statistics.categories;
    let classes = candidates.totals.len();
    let weight_of =
        |code| (0..classes).map(|class| categories.counts(class, position).of(code)).sum::<f64>();
    let large_enough = |&code: &u32| weight_of(code) >= LEAST_BRANCH * observer.weight;
    let codes = categories.codes(position).filter(large_enough).collect::<Vec<_>>();
    let mut best = None;
    for codes in codes.chunks(LANES) {
        for class in 0..classes {
            let counts = categories.counts(class, position);
            candidates.totals[class] = counts.total;
            candidates.firsts[class] =
                std::array::from_fn(|lane| codes.get(lane).map_or(0.0, |&code| counts.of(code)));
        }
        candidates.offer(
            observer.weight,
            column,
            |lane| Test::Equals(codes[lane].into()),
            &mut best,
        );
    }
    best
}
