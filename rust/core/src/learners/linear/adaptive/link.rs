//! From the lanes' scores to one prediction, and back to each lane's slope.
//!
//! Lanes are mixed by fixed share: each lane's share is multiplied by the likelihood that it gave
//! the target, and a little is then spread evenly, so that a lane can come back after a drift.

use serde::{Deserialize, Serialize};

use super::{LANES, Lanes};
use crate::base::simd::vectors::{f32x4, f64x4};
use crate::base::simd::{Select, Simd, SimdBase, SimdInto, exp, within};
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::learner::Output;
use crate::learn::merge::Merge;

/// The most rates that can be mixed.
pub const MAX_RATES: usize = 16;
const SPREAD_SHARE: f64 = 0.001;
/// Rows over which the mixture's squared error is averaged.
const ERROR_MEMORY: f64 = 1000.0;

/// The running mean and variance of a regressor's target.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TargetScale {
    weight: f64,
    mean: f64,
    squares: f64,
    /// The mixture's recent squared error, on the standardised scale.
    error: f64,
}

impl TargetScale {
    fn deviation(&self) -> f64 {
        if self.weight > 0.0 { (self.squares / self.weight).sqrt() } else { 0.0 }
    }

    fn merge(&mut self, merge: &Merge<Self>) {
        // Sums about this learner's own mean, so that a large offset costs no digits.
        let origin = self.mean;
        let offset = |scale: &Self| scale.weight * (scale.mean - origin);
        let mut sum = 0.0;
        merge.add(&mut sum, offset);
        merge.add(&mut self.weight, |scale| scale.weight);
        merge.add(&mut self.squares, |scale| scale.squares + offset(scale) * (scale.mean - origin));
        let shift = if self.weight > 0.0 { sum / self.weight } else { 0.0 };
        self.mean += shift;
        self.squares = (self.squares - sum * shift).max(0.0);
        self.error = merge.mean(self.error, merge.other.error);
    }

    /// Takes `y` in, and returns it standardised.
    fn standardise(&mut self, y: f64, weight: f64) -> f64 {
        let difference = y - self.mean;
        self.weight += weight;
        self.mean += difference * (weight / self.weight);
        self.squares += (weight * difference * (y - self.mean)).max(0.0);
        let deviation = self.deviation();
        if deviation > 0.0 { ((y - self.mean) / deviation).clamp(-1e15, 1e15) } else { 0.0 }
    }
}

/// What is predicted.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Goal {
    /// This many classes: the sigmoid of one head for two, else the softmax of a head each.
    Classes(usize),
    /// The target as it is.
    Quantity,
    /// The target, standardised.
    Standardised(TargetScale),
}

/// The goal, and each lane's share in the prediction.
#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub goal: Goal,
    pub shares: Vec<f64>,
}

/// One row's numbers. Both lists run head by head, and bank by bank within a head.
///
/// The loops below take their bounds from here, so they fold away for arrays of a fixed size.
pub struct Scores<'a> {
    /// The lanes' scores, and after [`Link::learn`] their slopes.
    pub lanes: &'a mut [Lanes],
    /// Room for `classes` heads.
    pub probabilities: &'a mut [Lanes],
    pub banks: usize,
    /// At least 2, also for a regressor.
    pub classes: usize,
}

impl Link {
    pub fn new(goal: Goal, rates: usize) -> Self {
        Self { goal, shares: vec![1.0 / rates as f64; rates] }
    }

    #[inline(always)]
    pub fn banks(&self) -> usize {
        self.shares.len().div_ceil(LANES)
    }

    /// The number of linear scores per rate.
    #[inline(always)]
    pub fn heads(&self) -> usize {
        match self.goal {
            Goal::Classes(classes) if classes > 2 => classes,
            _ => 1,
        }
    }

    /// The factor and offset from a score to the target's own scale.
    #[inline(always)]
    pub fn target_scale(&self) -> (f64, f64) {
        match self.goal {
            Goal::Standardised(scale) => (scale.deviation(), scale.mean),
            _ => (1.0, 0.0),
        }
    }

    /// Takes the other in. Returns what brings this one's scores, and the other's, to the new scale.
    pub fn merge(&mut self, merge: &Merge<Self>) -> [f32; 2] {
        let old = [self.target_scale().0, merge.other.target_scale().0];
        for (share, &other) in self.shares.iter_mut().zip(&merge.other.shares) {
            *share = merge.mean(*share, other);
        }
        if let (Goal::Standardised(mine), Goal::Standardised(other), Goal::Standardised(start)) =
            (&mut self.goal, &merge.other.goal, &merge.start.goal)
        {
            mine.merge(&Merge { other, start, rows: merge.rows, share: merge.share });
        }
        let new = self.target_scale().0;
        old.map(|old| if new > 0.0 { (old / new).min(1e6) as f32 } else { 1.0 })
    }

    /// The average of one head's lanes, by their shares.
    #[inline(always)]
    pub fn mix(&self, lanes: &[Lanes]) -> f64 {
        let lanes = lanes.as_flattened();
        match (&self.shares[..], lanes) {
            ([_], _) => lanes[0].into(),
            (&[a, b, c, d], &[w, x, y, z, ..]) => {
                (a * f64::from(w) + b * f64::from(x)) + (c * f64::from(y) + d * f64::from(z))
            }
            (shares, _) => shares.iter().zip(lanes).map(|(share, &x)| share * f64::from(x)).sum(),
        }
    }

    /// Makes the scores finite and finds each lane's probabilities. Call it first for each row.
    #[inline(always)]
    pub fn activate<S: Simd>(&self, simd: S, scores: &mut Scores) {
        for lanes in &mut *scores.lanes {
            let (score, limit) = (f32x4::load_array(simd, *lanes), MAX_MAGNITUDE as f32);
            within(score, limit).store_array(lanes);
        }
        let Goal::Classes(_) = self.goal else { return };
        let Scores { ref lanes, ref mut probabilities, banks, classes } = *scores;
        for bank in 0..banks {
            if classes == 2 {
                let odds = exp(simd, f32x4::load_array(simd, lanes[bank]));
                let first = f32x4::splat(simd, 1.0) / (odds + 1.0);
                first.store_array(&mut probabilities[bank]);
                (odds * first).store_array(&mut probabilities[banks + bank]);
                continue;
            }
            let (mut top, mut sum) = (f32x4::splat(simd, f32::MIN), f32x4::splat(simd, 0.0));
            for class in 0..classes {
                top = top.max(lanes[class * banks + bank]);
            }
            for unit in (0..classes).map(|class| class * banks + bank) {
                let odds = exp(simd, (f32x4::load_array(simd, lanes[unit]) - top).max(-70.0));
                odds.store_array(&mut probabilities[unit]);
                sum += odds;
            }
            for unit in (0..classes).map(|class| class * banks + bank) {
                let odds: f32x4<S> = probabilities[unit].simd_into(simd);
                (odds / sum).store_array(&mut probabilities[unit]);
            }
        }
    }

    /// Writes `output`.
    #[inline(always)]
    pub fn predict(&self, output: Output, scores: &Scores, out: &mut [f64]) {
        let probability = |class: usize| self.mix(&scores.probabilities[class * scores.banks..]);
        match (output, &mut *out) {
            (Output::Probability, [first, second]) => {
                let both = (probability(0), probability(1));
                // The smaller one is the accurate one.
                let smaller = both.0.min(both.1);
                (*first, *second) = if both.0 < both.1 {
                    (smaller, 1.0 - smaller)
                } else {
                    (1.0 - smaller, smaller)
                };
            }
            (Output::Probability, _) => {
                out.iter_mut().enumerate().for_each(|(class, out)| *out = probability(class));
                // The lanes are f32, so their sum is 1 only to that precision.
                let scale = out.iter().sum::<f64>().recip();
                out.iter_mut().for_each(|out| *out *= scale);
            }
            (Output::Score, _) if self.shares.len() == 1 => {
                out.iter_mut().zip(&*scores.lanes).for_each(|(out, lanes)| *out = lanes[0].into());
            }
            (Output::Score, [out]) => *out = (probability(1) / probability(0)).ln(),
            (Output::Score, _) => {
                out.iter_mut().enumerate().for_each(|(class, out)| *out = probability(class).ln());
            }
            _ => {
                let (factor, offset) = self.target_scale();
                out[0] = offset + factor * self.mix(scores.lanes);
            }
        }
    }

    /// Updates the shares, and replaces the scores by the weighted slopes of the loss.
    #[inline(always)]
    pub fn learn<S: Simd>(&mut self, simd: S, scores: &mut Scores, target: f64, weight: f64) {
        let (rates, mut likelihoods) = (self.shares.len(), [0.0; MAX_RATES]);
        let Scores { ref mut lanes, ref probabilities, banks, classes } = *scores;
        if let Goal::Classes(_) = self.goal {
            let class = target as u32 as usize;
            let own = probabilities[class * banks..][..banks].as_flattened();
            likelihoods.iter_mut().zip(own).for_each(|(out, &p)| *out = p.into());
            for (unit, slopes) in lanes.iter_mut().enumerate() {
                // With two classes the slope is the other class's probability, which is exact.
                let (p, factor, offset) = match classes {
                    2 => {
                        (probabilities[(1 - class) * banks + unit], 1.0 - 2.0 * target as f32, 0.0)
                    }
                    _ => (probabilities[unit], 1.0, f32::from(unit / banks == class)),
                };
                // Tiny slopes would only make subnormal squares, which some CPUs are slow at.
                let slope = f32x4::load_array(simd, p) - offset;
                let slope = slope.abs().simd_lt(1e-12).select(f32x4::splat(simd, 0.0), slope);
                (slope * (factor * weight as f32)).store_array(slopes);
            }
        } else {
            let mixed = self.mix(lanes);
            let mut target = target;
            if let Goal::Standardised(scale) = &mut self.goal {
                target = scale.standardise(target, weight);
                let step = (weight / scale.weight.min(ERROR_MEMORY)).min(1.0);
                scale.error += step * ((mixed - target).powi(2) - scale.error);
                gaussian(simd, lanes, rates, target, scale.error, &mut likelihoods);
            }
            for score in lanes.as_flattened_mut() {
                let slope = weight * (f64::from(*score) - target);
                *score = slope.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE) as f32;
            }
        }
        match &mut self.shares[..] {
            [_] => {}
            shares @ [_, _, _, _] => reshare(shares, &mut likelihoods[..4], weight),
            shares => reshare(shares, &mut likelihoods[..rates], weight),
        }
    }
}

#[inline(always)]
fn reshare(shares: &mut [f64], likelihoods: &mut [f64], weight: f64) {
    if weight != 1.0 {
        let best = likelihoods.iter().fold(0.0, |best: f64, &next| best.max(next));
        likelihoods.iter_mut().for_each(|next| *next = (*next / best).powf(weight));
    }
    let total: f64 = shares.iter().zip(&*likelihoods).map(|(share, l)| share * l).sum();
    let (scale, floor) = ((1.0 - SPREAD_SHARE) / total, SPREAD_SHARE / likelihoods.len() as f64);
    for (share, likelihood) in shares.iter_mut().zip(likelihoods) {
        *share = *share * *likelihood * scale + floor;
    }
}

/// The Gaussian likelihood of `target` under each of the first `rates` scores, relative to the best.
#[inline(always)]
fn gaussian<S: Simd>(
    simd: S,
    scores: &[Lanes],
    rates: usize,
    target: f64,
    variance: f64,
    out: &mut [f64; MAX_RATES],
) {
    let squared = |score: f32| (f64::from(score) - target).powi(2);
    let used = scores.as_flattened().iter().take(rates);
    let best = used.fold(f64::INFINITY, |best, &score| best.min(squared(score)));
    let precision = 0.5 / variance.max(1e-12);
    for (out, lanes) in out.as_chunks_mut().0.iter_mut().zip(scores) {
        let gaps = (f64x4::load_array(simd, lanes.map(squared)) - best) * -precision;
        // The limit keeps products with a share normal numbers.
        exp(simd, gaps.max(-600.0)).store_array(out);
    }
}
