//! From a row's scores to one prediction, and back to the slope of the loss in each score.
//!
//! Under the log loss the rates' probabilities are mixed, and many classes share a softmax. Under
//! any other loss the scores are mixed, and each class is scored against the rest.

use super::Lanes;
use super::mixture::{Mixture, PerRate};
use super::stored::StoredObjective;
use crate::base::moments::Moments;
use crate::base::simd::vectors::{f32x4, f64x4};
use crate::base::simd::{Select, Simd, SimdBase, exp, within};
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::late_classes::Handicaps;
use crate::learn::loss::{AnyLoss, Logistic, Loss, LossName};
use crate::learn::prelude::*;

/// What is predicted.
#[derive(Clone, Copy)]
pub enum Target {
    /// One of this many classes.
    Classes(usize),
    /// A quantity as it is.
    Quantity,
    /// A quantity, standardised by its moments so far.
    Standardised(Moments),
}

impl Target {
    /// What a loss compares a score with: a quantity on the scores' scale, which takes it in, or ±1
    /// for the score of `class`.
    #[inline(always)]
    fn of_score(&mut self, y: f64, weight: f64, class: usize) -> f64 {
        match self {
            Self::Classes(_) => {
                if y as u32 as usize == class {
                    1.0
                } else {
                    -1.0
                }
            }
            Self::Quantity => y,
            Self::Standardised(moments) => {
                moments.add(y, weight);
                let deviation = moments.deviation();
                if deviation > 0.0 {
                    ((y - moments.mean()) / deviation).clamp(-1e15, 1e15)
                } else {
                    0.0
                }
            }
        }
    }
}

/// All of a model that does not depend on its features.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredObjective", into = "StoredObjective")]
pub struct Objective {
    pub target: Target,
    pub loss: AnyLoss,
    pub mixture: Mixture,
    pub handicaps: Handicaps,
}

/// One row's numbers. Both lists run class by class, and bank by bank within a class.
pub struct Scores<'a> {
    /// Each unit's scores, and after [`Objective::learn`] its slopes.
    pub units: &'a mut [Lanes],
    /// Under the log loss, those of at least two classes.
    pub probabilities: &'a mut [Lanes],
    pub banks: usize,
    /// The scores per rate: one per class if there are more than two, otherwise 1.
    pub columns: usize,
}

impl Objective {
    /// See [`Scores::columns`].
    #[inline(always)]
    pub fn columns(&self) -> usize {
        match self.target {
            Target::Classes(classes @ 3..) => classes,
            _ => 1,
        }
    }

    /// What a step reports.
    #[inline(always)]
    pub fn step_output(&self) -> Output {
        match self.target {
            Target::Classes(_) if self.loss.name.has_probability() => Output::Probability,
            Target::Classes(_) => Output::Score,
            _ => Output::Value,
        }
    }

    /// Whether the mixture is of probabilities, and not of scores.
    #[inline(always)]
    pub fn is_logistic(&self) -> bool {
        self.loss.name == LossName::LogLoss
    }

    /// The loss's curvature, for a regressor whose steps can overshoot.
    #[inline(always)]
    pub fn curvature(&self) -> Option<f64> {
        self.loss.curvature().filter(|_| !matches!(self.target, Target::Classes(_)))
    }

    /// The factor and offset from a score to the target's own scale.
    #[inline(always)]
    pub fn target_scale(&self) -> (f64, f64) {
        match &self.target {
            Target::Standardised(moments) => (moments.deviation(), moments.mean()),
            _ => (1.0, 0.0),
        }
    }

    /// Takes the other in. Returns what brings this one's scores, and the other's, to the new scale.
    pub fn merge(&mut self, merge: &Merge<Self>) -> [f32; 2] {
        let old = [self.target_scale().0, merge.other.target_scale().0];
        self.mixture.merge(&merge.part(|objective| &objective.mixture));
        self.handicaps.merge(&merge.other.handicaps);
        if let (
            Target::Standardised(own),
            Target::Standardised(other),
            Target::Standardised(start),
        ) = (&mut self.target, &merge.other.target, &merge.start.target)
        {
            own.combine(other, 1.0);
            own.combine(start, -1.0);
        }
        let new = self.target_scale().0;
        old.map(|old| if new > 0.0 { (old / new).min(1e6) as f32 } else { 1.0 })
    }

    /// Completes a row's scores and finds each rate's probabilities. Call it first for each row.
    #[inline(always)]
    pub fn activate<S: Simd>(&self, simd: S, scores: &mut Scores) {
        let Scores { ref mut units, ref mut probabilities, banks, columns } = *scores;
        for lanes in &mut **units {
            within(f32x4::load_array_ref(simd, lanes), MAX_MAGNITUDE as f32).store_array(lanes);
        }
        if columns > 1 {
            for (class, units) in units.chunks_exact_mut(banks).enumerate() {
                let handicap = self.handicaps.of(class) as f32;
                units.iter_mut().for_each(|lanes| *lanes = lanes.map(|score| score - handicap));
            }
        }
        if !self.is_logistic() {
            return;
        }
        for bank in 0..banks {
            if columns > 1 {
                softmax(simd, &units[bank..], &mut probabilities[bank..], banks, columns);
                continue;
            }
            let odds = exp(simd, f32x4::load_array(simd, units[bank]));
            let first = f32x4::splat(simd, 1.0) / (odds + 1.0);
            first.store_array(&mut probabilities[bank]);
            (odds * first).store_array(&mut probabilities[banks + bank]);
        }
    }

    /// Writes `output`.
    #[inline(always)]
    pub fn predict(&self, output: Output, scores: &Scores, out: &mut [f64]) {
        let Scores { banks, columns, .. } = *scores;
        let of_probabilities =
            self.is_logistic() && (output == Output::Probability || self.mixture.mixes());
        if !of_probabilities {
            for (column, out) in out[..columns].iter_mut().enumerate() {
                *out = self.mixture.mix(&scores.units[column * banks..][..banks]);
            }
            if output == Output::Value {
                let (factor, offset) = self.target_scale();
                out[0] = offset + factor * out[0];
            } else if output == Output::Probability {
                self.loss.probabilities(out, columns);
            }
        } else if columns == 1 {
            let first = self.mixture.mix(&scores.probabilities[..banks]);
            let second = self.mixture.mix(&scores.probabilities[banks..][..banks]);
            if output == Output::Probability {
                // The smaller one is the accurate one.
                let smaller = first.min(second);
                (out[0], out[1]) = if first < second {
                    (smaller, 1.0 - smaller)
                } else {
                    (1.0 - smaller, smaller)
                };
            } else {
                out[0] = (second / first).ln();
            }
        } else {
            for (class, out) in out.iter_mut().enumerate() {
                *out = self.mixture.mix(&scores.probabilities[class * banks..][..banks]);
            }
            // The lanes are f32, so their sum is 1 only to that precision.
            let scale = out.iter().sum::<f64>().recip();
            for out in out {
                *out = if output == Output::Probability { *out * scale } else { out.ln() };
            }
        }
    }

    /// Weighs the rates by a row, and replaces its scores by the weighted slopes of the loss.
    #[inline(always)]
    pub fn learn<S: Simd>(&mut self, simd: S, scores: &mut Scores, target: f64, weight: f64) {
        if self.is_logistic() {
            self.learn_logistic(simd, scores, target as u32 as usize, weight);
        } else {
            self.learn_by_score(simd, scores, target, weight);
        }
        if scores.columns > 1 {
            self.handicaps.relieve(target as u32 as usize);
        }
    }

    #[inline(always)]
    fn learn_logistic<S: Simd>(&mut self, simd: S, scores: &mut Scores, class: usize, weight: f64) {
        let Scores { ref mut units, ref probabilities, banks, columns } = *scores;
        let own = class * banks..(class + 1) * banks;
        for (unit, lanes) in units.iter_mut().enumerate() {
            let slopes = if columns == 1 {
                let y = f32x4::splat(simd, 2.0 * class as u32 as f32 - 1.0);
                Logistic.slopes(simd, f32x4::load_array_ref(simd, lanes), y)
            } else {
                f32x4::load_array(simd, probabilities[unit]) - f32::from(own.contains(&unit))
            };
            // Tiny slopes would only make subnormal squares, which some CPUs are slow at.
            let slopes = slopes.abs().simd_lt(1e-12).select(f32x4::splat(simd, 0.0), slopes);
            (slopes * weight as f32).store_array(lanes);
        }
        if self.mixture.mixes() {
            self.mixture.weigh_by_probability(simd, &probabilities[own], weight);
        }
    }

    #[inline(always)]
    fn learn_by_score<S: Simd>(&mut self, simd: S, scores: &mut Scores, target: f64, weight: f64) {
        let Scores { banks, columns, .. } = *scores;
        let mut losses = PerRate::default();
        let mut own_loss = -0.0;
        for column in 0..columns {
            let y = self.target.of_score(target, weight, if columns == 1 { 1 } else { column });
            let units = &mut scores.units[column * banks..][..banks];
            if self.mixture.mixes() {
                own_loss += self.loss.value(self.mixture.mix(units), y);
            }
            let y = f64x4::splat(simd, y);
            for (lanes, losses) in units.iter_mut().zip(&mut losses) {
                let p = f64x4::load_array(simd, lanes.map(f64::from));
                if self.mixture.mixes() {
                    (self.loss.values(simd, p, y) + f64x4::load_array_ref(simd, losses))
                        .store_array(losses);
                }
                let slopes = within(self.loss.slopes(simd, p, y) * weight, MAX_MAGNITUDE);
                *lanes = slopes.to_array().map(|slope| slope as f32);
            }
        }
        if self.mixture.mixes() {
            self.mixture.weigh_by_loss(simd, &mut losses[..banks], own_loss, weight);
        }
    }
}

/// The softmax in each lane, over `classes` scores that lie `stride` apart.
#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &[Lanes], out: &mut [Lanes], stride: usize, classes: usize) {
    let units = || (0..classes).map(|class| class * stride);
    let mut top = f32x4::splat(simd, f32::MIN);
    for unit in units() {
        top = top.max(scores[unit]);
    }
    let mut sum = f32x4::splat(simd, 0.0);
    for unit in units() {
        let odds = exp(simd, (f32x4::load_array(simd, scores[unit]) - top).max(-70.0));
        odds.store_array(&mut out[unit]);
        sum += odds;
    }
    for unit in units() {
        (f32x4::load_array(simd, out[unit]) / sum).store_array(&mut out[unit]);
    }
}
