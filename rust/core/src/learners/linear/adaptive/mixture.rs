//! Mixing the rates by fixed share (Herbster and Warmuth 1998): each rate's share is multiplied by
//! the likelihood that it gave the target, and a little is then spread evenly, so that a rate can
//! come back after a drift.

use super::{LANES, Lanes, MAX_BANKS};
use crate::base::simd::vectors::f64x4;
use crate::base::simd::{Select, Simd, SimdBase, exp};
use crate::learn::merge::Merge;

const SPREAD_SHARE: f64 = 0.001;
/// Rows over which the mixture's own loss is averaged.
const LOSS_MEMORY: f64 = 1000.0;

/// A number for each rate.
pub type PerRate = [[f64; LANES]; MAX_BANKS];

/// Each rate's share in the prediction.
#[derive(Clone, Copy)]
pub struct Mixture {
    /// 0 in a lane that is not used.
    shares: PerRate,
    rates: usize,
    /// The mixture's recent loss, and the weight of all the rows that it has seen.
    pub recent_loss: f64,
    pub weight: f64,
}

impl Mixture {
    pub fn new(shares: &[f64]) -> Self {
        let mut padded = PerRate::default();
        padded.as_flattened_mut().iter_mut().zip(shares).for_each(|(out, share)| *out = *share);
        Self {
            shares: padded,
            rates: shares.len().min(MAX_BANKS * LANES),
            recent_loss: 0.0,
            weight: 0.0,
        }
    }

    /// The share of each rate.
    #[inline(always)]
    pub fn shares(&self) -> &[f64] {
        &self.shares.as_flattened()[..self.rates]
    }

    /// Whether there is more than one rate to weigh.
    #[inline(always)]
    pub fn mixes(&self) -> bool {
        self.rates > 1
    }

    #[inline(always)]
    pub fn banks(&self) -> usize {
        self.rates.div_ceil(LANES)
    }

    /// The average of the `banks` of one class.
    #[inline(always)]
    pub fn mix(&self, banks: &[Lanes]) -> f64 {
        // Adding to -0 costs nothing.
        let mut sum = -0.0;
        for (&[a, b, c, d], lanes) in self.shares.iter().zip(banks) {
            let [w, x, y, z] = lanes.map(f64::from);
            sum += (a * w + b * x) + (c * y + d * z);
        }
        sum
    }

    /// Weighs the rates by the `probabilities` that they gave the class of a row.
    #[inline(always)]
    pub fn weigh_by_probability<S: Simd>(&mut self, simd: S, probabilities: &[Lanes], weight: f64) {
        let mut likelihoods = PerRate::default();
        for (out, lanes) in likelihoods.iter_mut().zip(probabilities) {
            *out = lanes.map(f64::from);
        }
        if weight != 1.0 {
            likelihoods = powers(likelihoods, self.rates, weight);
        }
        self.reshare(simd, &likelihoods[..probabilities.len()]);
    }

    /// Weighs the rates by their `losses` on a row, in units of the mixture's own recent one.
    /// For the squared error, that is the likelihood under Gaussian noise.
    #[inline(always)]
    pub fn weigh_by_loss<S: Simd>(
        &mut self,
        simd: S,
        losses: &mut [[f64; LANES]],
        own_loss: f64,
        weight: f64,
    ) {
        self.weight += weight;
        let step = (weight / self.weight.min(LOSS_MEMORY)).min(1.0);
        self.recent_loss += step * (own_loss - self.recent_loss);
        let sharpness = weight / (2.0 * self.recent_loss).max(1e-12);
        let mut least = f64x4::splat(simd, f64::MAX);
        for (losses, shares) in losses.iter().zip(&self.shares) {
            let is_used = f64x4::load_array_ref(simd, shares).simd_gt(0.0);
            least = is_used.select(least.min(f64x4::load_array_ref(simd, losses)), least);
        }
        let least = least.reduce_min();
        for losses in &mut *losses {
            let exponents = (f64x4::load_array_ref(simd, losses) - least) * -sharpness;
            // The limit keeps products with a share normal numbers.
            exp(simd, exponents.max(-600.0)).store_array(losses);
        }
        self.reshare(simd, losses);
    }

    #[inline(always)]
    fn reshare<S: Simd>(&mut self, simd: S, likelihoods: &[[f64; LANES]]) {
        let mut total = f64x4::splat(simd, -0.0);
        for (shares, likelihoods) in self.shares.iter().zip(likelihoods) {
            total += f64x4::load_array_ref(simd, shares) * f64x4::load_array_ref(simd, likelihoods);
        }
        let scale = (1.0 - SPREAD_SHARE) / total.reduce_sum();
        let floor = SPREAD_SHARE / self.rates as f64;
        for (shares, likelihoods) in self.shares.iter_mut().zip(likelihoods) {
            let old = f64x4::load_array_ref(simd, shares);
            let new = old * f64x4::load_array_ref(simd, likelihoods) * scale + floor;
            old.simd_gt(0.0).select(new, old).store_array(shares);
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        for (share, &other) in self.shares.as_flattened_mut().iter_mut().zip(merge.other.shares()) {
            *share = merge.mean(*share, other);
        }
        self.recent_loss = merge.mean(self.recent_loss, merge.other.recent_loss);
        merge.add(&mut self.weight, |mixture| mixture.weight);
    }
}

/// The first `rates` likelihoods, relative to the best, to the power `weight`.
fn powers(mut likelihoods: PerRate, rates: usize, weight: f64) -> PerRate {
    let used = &mut likelihoods.as_flattened_mut()[..rates];
    let best = used.iter().copied().fold(0.0, f64::max);
    used.iter_mut().for_each(|likelihood| *likelihood = (*likelihood / best).powf(weight));
    likelihoods
}
