//! From a row's scores to one prediction, and back to the slope of the loss in each score.
//!
//! Under the log loss the rates' probabilities are mixed, and many classes share a softmax. Under
//! any other loss the scores are mixed, and each class is scored against the rest.

use super::Lanes;
use super::stored::StoredObjective;
use super::target::{Added, Target};
use crate::base::simd::vectors::{f32x4, f64x4};
use crate::base::simd::{Select, Simd, SimdBase, exp, within};
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::late_classes::Handicaps;
use crate::learn::link::base_rate_step;
use crate::learn::loss::{AnyLoss, Logistic, Loss, LossName, Poisson};
use crate::learn::mixer::{Mixer, PerMember};
use crate::learn::prelude::*;

/// All of a model that does not depend on its features.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredObjective", into = "StoredObjective")]
pub struct Objective {
    pub target: Target,
    pub loss: AnyLoss,
    pub mixer: Mixer,
    pub handicaps: Handicaps,
}

/// A row's target, and how much the row counts.
#[derive(Clone, Copy)]
pub struct Truth {
    pub target: f64,
    pub weight: f64,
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
        match &self.target {
            Target::Classes(counts) if counts.len() > 2 => counts.len(),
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

    /// Whether the mix is of probabilities, and not of scores.
    #[inline(always)]
    pub fn is_logistic(&self) -> bool {
        self.loss.name == LossName::LogLoss
    }

    /// The loss's curvature, where a step on this `target` could overshoot. A late class has large
    /// steps in every feature, which on a wide row would undo its handicap at once, so its row
    /// moves a score by at most 1.
    #[inline(always)]
    pub fn curvature(&self, target: f64) -> Option<f64> {
        match self.target {
            Target::Classes(_) => (self.handicaps.of(target as u32 as usize) > 0.0).then_some(1.0),
            _ if self.loss.name.has_log_link() => Some(Poisson.curvature_at(1.0 - target, target)),
            _ => self.loss.curvature(),
        }
    }

    /// [`base_rate_step`] for a row that is about to be learned, if the one score is log-odds.
    #[inline(always)]
    pub fn intercept_step(&self, Truth { target, weight }: Truth) -> Option<f32> {
        let Target::Classes(counts) = &self.target else { return None };
        base_rate_step(
            counts.of_two().filter(|_| self.is_logistic())?,
            target as u32 as usize,
            weight,
        )
    }

    /// How many times as much as a usual row the mixer can learn from this one.
    #[inline(always)]
    pub fn importance(&self, target: f64, weight: f64) -> f64 {
        match &self.target {
            Target::Classes(counts) => {
                let rarity = counts.rarity(target as u32 as usize);
                // Among many classes, a very rare one says little about the rates.
                weight * 0.5 * (1.0 + if counts.len() > 2 { rarity.min(256.0) } else { rarity })
            }
            _ => weight,
        }
    }

    /// Takes the other in. Returns what brings this one's scores, and the other's, to the new scale.
    pub fn merge(&mut self, merge: &Merge<Self>) -> [f32; 2] {
        let old = [self.target.scale().0, merge.other.target.scale().0];
        self.mixer.merge(&merge.part(|objective| &objective.mixer));
        self.handicaps.merge(&merge.other.handicaps);
        self.target.merge(&merge.part(|objective| &objective.target));
        let new = self.target.scale().0;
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

    /// The mixed probability of a class, under the log loss.
    #[inline(always)]
    fn probability(&self, scores: &Scores, class: usize) -> f64 {
        let shares = self.mixer.live();
        let of_rates = shares.mix(&scores.probabilities[class * scores.banks..][..scores.banks]);
        if shares.base > 0.0 {
            of_rates + shares.base * self.target.frequency(class)
        } else {
            of_rates
        }
    }

    /// Writes `output`. Apart from probabilities, the base rate's score is 0.
    #[inline(always)]
    pub fn predict(&self, output: Output, scores: &Scores, out: &mut [f64]) {
        let Scores { banks, columns, .. } = *scores;
        let shares = self.mixer.live();
        let of_probabilities =
            self.is_logistic() && (output == Output::Probability || self.mixer.mixes());
        if !of_probabilities {
            for (column, out) in out[..columns].iter_mut().enumerate() {
                *out = shares.mix(&scores.units[column * banks..][..banks]);
            }
            if output == Output::Value {
                let (factor, offset) = self.target.scale();
                out[0] = offset + factor * out[0];
            } else if output == Output::Probability {
                self.loss.probabilities(out, columns);
            }
        } else if columns == 1 {
            let first = self.probability(scores, 0);
            let second = self.probability(scores, 1);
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
                *out = self.probability(scores, class);
            }
            // The lanes are f32, so their sum is 1 only to that precision.
            let scale = out.iter().sum::<f64>().recip();
            for out in out {
                *out = if output == Output::Probability { *out * scale } else { out.ln() };
            }
        }
    }

    /// Weighs the rates by a row, as it was `served` if there are notes of that, and replaces its
    /// scores by the weighted slopes of the loss. Returns [`Added::rescaling`], for the weights.
    #[inline(always)]
    pub fn learn<S: Simd>(
        &mut self,
        simd: S,
        scores: &mut Scores,
        truth: Truth,
        served: &[f64],
    ) -> Option<f32> {
        let Truth { target, weight } = truth;
        if !served.is_empty() {
            self.track_served(simd, served, target, weight);
        }
        let tracks = self.mixer.mixes() && served.is_empty();
        let Added { target, rescaling } =
            self.target.add(target, weight, || self.mixer.tracking().mix(scores.units));
        if let Some(factor) = rescaling {
            scores.units.as_flattened_mut().iter_mut().for_each(|score| *score *= factor);
        }
        if self.is_logistic() {
            self.learn_logistic(simd, scores, Truth { target, weight }, tracks);
        } else {
            self.learn_by_score(simd, scores, Truth { target, weight }, tracks);
        }
        if scores.columns > 1 {
            self.handicaps.relieve(target as u32 as usize);
        }
        rescaling
    }

    #[inline(always)]
    fn learn_logistic<S: Simd>(
        &mut self,
        simd: S,
        scores: &mut Scores,
        truth: Truth,
        tracks: bool,
    ) {
        let Truth { target, weight } = truth;
        let class = target as u32 as usize;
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
        if tracks {
            self.mixer.track_likelihoods(simd, &probabilities[own], weight);
        }
    }

    #[inline(always)]
    fn learn_by_score<S: Simd>(
        &mut self,
        simd: S,
        scores: &mut Scores,
        truth: Truth,
        tracks: bool,
    ) {
        let Truth { target, weight } = truth;
        let Scores { banks, columns, .. } = *scores;
        let mut losses = PerMember::default();
        let mut own_loss = -0.0;
        for column in 0..columns {
            let y = self.target.in_column(target, column, columns);
            let units = &mut scores.units[column * banks..][..banks];
            if tracks {
                own_loss += self.loss.value(self.mixer.tracking().mix(units), y);
            }
            let y = f64x4::splat(simd, y);
            for (lanes, losses) in units.iter_mut().zip(&mut losses) {
                let p = f64x4::load_array(simd, lanes.map(f64::from));
                if tracks {
                    (self.loss.values(simd, p, y) + f64x4::load_array_ref(simd, losses))
                        .store_array(losses);
                }
                let slopes = within(self.loss.slopes(simd, p, y) * weight, MAX_MAGNITUDE);
                *lanes = slopes.to_array().map(|slope| slope as f32);
            }
        }
        if tracks {
            self.mixer.track_losses(simd, &mut losses[..banks], own_loss, weight);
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
