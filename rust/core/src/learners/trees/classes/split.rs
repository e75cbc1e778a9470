//! Finding the split of a leaf with the most information gain.

use std::f64::consts::LN_2;

use super::leaf::ClassObserver;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Select, Simd, SimdBase, argmax, ln, sigmoid};
use crate::dispatch;
use crate::learners::columns::schema::Schema;
use crate::learners::trees::leaf::{Choice, LEAST_BRANCH, Split};

/// A numeric column tries this many evenly spaced thresholds.
const THRESHOLDS: usize = 16;
/// Any smaller gain is rounding.
const LEAST_GAIN: f64 = 1e-10;

/// The gains of eight splits of one column, summed class by class. Weights are parts of the leaf's
/// whole weight, so that a column that is often missing gains less.
#[derive(Clone, Copy)]
struct Gains<S: Simd> {
    first: f64x8<S>,
    second: f64x8<S>,
    sum: f64x8<S>,
}

impl<S: Simd> Gains<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self { first: zero, second: zero, sum: zero }
    }

    /// Takes a class of weight `total`, of which each split sends `first` to its first branch.
    #[inline(always)]
    fn add(&mut self, total: f64x8<S>, first: f64x8<S>) {
        self.sum += x_ln_x(first) + x_ln_x(total - first);
        self.first += first;
        self.second += total - first;
    }

    /// In bits, given the `entropy` of the classes before any split.
    #[inline(always)]
    fn finish(self, simd: S, entropy: f64x8<S>) -> Lanes {
        let gain = entropy + self.sum - x_ln_x(self.first) - x_ln_x(self.second);
        let is_even = self.first.min(self.second).simd_ge(LEAST_BRANCH);
        is_even.select(gain * (1.0 / LN_2), f64x8::splat(simd, 0.0)).to_array()
    }
}

#[inline(always)]
fn x_ln_x<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    x * ln(x.max(1e-300))
}

/// The entropy of classes with these `weights`, times their sum.
#[inline(always)]
fn entropy<S: Simd>(simd: S, weights: impl Iterator<Item = f64>) -> f64x8<S> {
    let mut lanes = [0.0; LANES];
    let (mut filled, mut total, mut sum) = (0, 0.0, 0.0);
    for weight in weights {
        if filled == LANES - 1 {
            sum += x_ln_x(f64x8::load_array(simd, lanes)).reduce_sum();
            (lanes, filled) = ([0.0; LANES], 0);
        }
        lanes[filled] = weight;
        filled += 1;
        total += weight;
    }
    lanes[LANES - 1] = total;
    let [parts @ .., whole] = x_ln_x(f64x8::load_array(simd, lanes)).to_array();
    f64x8::splat(simd, whole - sum - parts.iter().sum::<f64>())
}

impl ClassObserver {
    /// The best split, if any gains something. Its lead is in bits.
    pub(super) fn choose(&self, schema: &Schema, classes: usize) -> Option<Choice> {
        let mut choice = None;
        for column in schema.numeric() {
            Choice::offer(&mut choice, self.numeric_split(column, classes));
        }
        for (position, &column) in schema.categorical.iter().enumerate() {
            Choice::offer(&mut choice, self.categorical_split(position, column, classes));
        }
        choice
    }

    /// The weight of a class in each branch of a split.
    pub(super) fn divide(
        &self,
        schema: &Schema,
        classes: usize,
        class: usize,
        split: Split,
    ) -> [f64; 2] {
        let (total, first) = match schema.categorical.binary_search(&split.column) {
            Ok(position) => {
                let counts = self.statistics.categories.counts(class, position);
                (counts.total, counts.of(split.low as u32))
            }
            Err(_) => {
                let total = self.statistics.gaussians.normal(class, split.column).weight;
                let share = dispatch!(simd => {
                    let threshold = f64x8::splat(simd, split.high);
                    self.share_below(simd, classes, class, split.column, [threshold])[0][0]
                });
                (total, total * share)
            }
        };
        [first, (total - first).max(0.0)]
    }

    /// The share of a class at or below each threshold, taking it to be normal within its range.
    #[inline(always)]
    fn share_below<S: Simd, const N: usize>(
        &self,
        simd: S,
        classes: usize,
        class: usize,
        column: usize,
        mut thresholds: [f64x8<S>; N],
    ) -> [f64x8<S>; N] {
        let normal = self.statistics.gaussians.normal(class, column);
        let (low, high) = self.range(classes, class, column);
        let per_deviation = 1.0 / normal.variance.sqrt().max(1e-35);
        for at in &mut thresholds {
            let z = (*at - normal.mean) * per_deviation;
            // Bowling et al. (2009): the normal distribution function, within 1.4e-4.
            let below = sigmoid(simd, z * (z * z * 0.07056 + 1.5976));
            let below = at.simd_ge(high).select(f64x8::splat(simd, 1.0), below);
            *at = at.simd_lt(low).select(f64x8::splat(simd, 0.0), below);
        }
        thresholds
    }

    #[inline(always)]
    fn range(&self, classes: usize, class: usize, column: usize) -> (f64, f64) {
        let range = &self.ranges[class * (self.ranges.len() / classes) + column / LANES];
        (range.low[column % LANES], range.high[column % LANES])
    }

    fn numeric_split(&self, column: usize, classes: usize) -> Option<Split> {
        let weight_of = |class| self.statistics.gaussians.normal(class, column).weight;
        let met = || (0..classes).filter(|&class| weight_of(class) > 0.0);
        let ranges = met().map(|class| self.range(classes, class, column));
        let (low, high) = ranges.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)))?;
        met().nth(1).filter(|_| low < high)?;
        let step = (high - low) / (THRESHOLDS + 1) as f64;
        let thresholds: [Lanes; THRESHOLDS / LANES] = std::array::from_fn(|vector| {
            std::array::from_fn(|lane| low + step * (1 + vector * LANES + lane) as f64)
        });
        let per_weight = 1.0 / self.weight;
        let gains = dispatch!(simd => {
            let [left, right] = &thresholds;
            let vectors = [f64x8::load_array_ref(simd, left), f64x8::load_array_ref(simd, right)];
            let mut gains = [Gains::new(simd); 2];
            for class in met() {
                let total = f64x8::splat(simd, weight_of(class) * per_weight);
                let shares = self.share_below(simd, classes, class, column, vectors);
                gains[0].add(total, shares[0] * total);
                gains[1].add(total, shares[1] * total);
            }
            let entropy = entropy(simd, met().map(|class| weight_of(class) * per_weight));
            [gains[0].finish(simd, entropy), gains[1].finish(simd, entropy)]
        });
        let best = argmax(gains.as_flattened());
        let (high, gain) = (thresholds.as_flattened()[best], gains.as_flattened()[best]);
        (gain > LEAST_GAIN).then_some(Split { column, low: f64::MIN, high, gain })
    }

    /// One category against the rest, so that categories yet to come have a branch.
    fn categorical_split(&self, position: usize, column: usize, classes: usize) -> Option<Split> {
        let categories = &self.statistics.categories;
        let all = (0..classes).map(|class| categories.counts(class, position));
        let met = all.filter(|counts| counts.total > 0.0);
        met.clone().nth(1)?;
        let per_weight = 1.0 / self.weight;
        let mut best: Option<Split> = None;
        for codes in
            categories.codes_of_at_least(position, LEAST_BRANCH * self.weight).chunks(LANES)
        {
            let gains = dispatch!(simd => {
                let mut gains = Gains::new(simd);
                for counts in met.clone() {
                    let of_lane = |lane| codes.get(lane).map_or(0.0, |&code| counts.of(code));
                    let first = f64x8::load_array(simd, std::array::from_fn(of_lane));
                    gains.add(f64x8::splat(simd, counts.total * per_weight), first * per_weight);
                }
                gains.finish(simd, entropy(simd, met.clone().map(|counts| counts.total * per_weight)))
            });
            let lane = argmax(&gains);
            if gains[lane] > best.map_or(LEAST_GAIN, |best| best.gain) {
                let code = codes[lane].into();
                best = Some(Split { column, low: code, high: code, gain: gains[lane] });
            }
        }
        best
    }
}
