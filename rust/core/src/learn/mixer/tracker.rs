//! Tracking the best member by fixed share (Herbster and Warmuth 1998): each share is multiplied by
//! the likelihood that its member gave the target, and a little is then spread evenly, so that a
//! member can come back after a drift.

use serde::{Deserialize, Serialize};

use super::{LANES, PerMember, Shares};
use crate::base::simd::vectors::f64x4;
use crate::base::simd::{Select, Simd, SimdBase, exp};
use crate::learn::merge::Merge;

/// What a usual row spreads.
const SPREAD: f64 = 0.001;
/// Rows over which the mix's own loss is averaged.
const LOSS_MEMORY: f64 = 1000.0;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tracker {
    /// 0 only in a lane that is not used.
    pub shares: Shares,
    /// The mix's recent loss, and the weight of all the rows that it has seen.
    recent_loss: f64,
    weight: f64,
    /// Whether a class spreads in proportion to how unexpected it was. Otherwise the many easy rows
    /// between rare positives would level the shares.
    spreads_by_surprise: bool,
}

impl Tracker {
    pub fn new(members: usize) -> Self {
        let shares = Shares::new(&vec![1.0 / members as f64; members], 0.0);
        Self { shares, recent_loss: 0.0, weight: 0.0, spreads_by_surprise: true }
    }

    pub fn of_format_1(shares: &[f64], recent_loss: f64, weight: f64) -> Self {
        Self { shares: Shares::new(shares, 0.0), recent_loss, weight, spreads_by_surprise: false }
    }

    pub fn is_of_format_1(&self) -> bool {
        !self.spreads_by_surprise
    }

    #[inline(always)]
    pub fn weigh_by_likelihood<S: Simd>(&mut self, simd: S, banks: &[[f32; LANES]], weight: f64) {
        let mut likelihoods = PerMember::default();
        for (out, lanes) in likelihoods.iter_mut().zip(banks) {
            *out = lanes.map(f64::from);
        }
        if weight != 1.0 {
            likelihoods = powers(likelihoods, self.shares.count, weight);
        }
        // The small excess over 1 keeps every share above zero.
        let surprise = 3.0 * (1.0001 - self.shares.mix(banks));
        let spread = if self.spreads_by_surprise { SPREAD * surprise } else { SPREAD };
        self.reshare(simd, &likelihoods[..banks.len()], spread);
    }

    /// Weighs the members by their `losses` on a row, in units of the mix's own recent one.
    /// For the squared error, that is the likelihood under Gaussian noise.
    #[inline(always)]
    pub fn weigh_by_loss<S: Simd>(
        &mut self,
        simd: S,
        losses: &mut [[f64; LANES]],
        mixed_loss: f64,
        weight: f64,
    ) {
        self.weight += weight;
        let step = (weight / self.weight.min(LOSS_MEMORY)).min(1.0);
        self.recent_loss += step * (mixed_loss - self.recent_loss);
        let sharpness = weight / (2.0 * self.recent_loss).max(1e-12);
        let mut least = f64x4::splat(simd, f64::MAX);
        for (losses, shares) in losses.iter().zip(&self.shares.members) {
            let is_used = f64x4::load_array_ref(simd, shares).simd_gt(0.0);
            least = is_used.select(least.min(f64x4::load_array_ref(simd, losses)), least);
        }
        let least = least.reduce_min();
        for losses in &mut *losses {
            let exponents = (f64x4::load_array_ref(simd, losses) - least) * -sharpness;
            // The limit keeps products with a share normal numbers.
            exp(simd, exponents.max(-600.0)).store_array(losses);
        }
        self.reshare(simd, losses, SPREAD);
    }

    #[inline(always)]
    fn reshare<S: Simd>(&mut self, simd: S, likelihoods: &[[f64; LANES]], spread: f64) {
        let mut total = f64x4::splat(simd, -0.0);
        for (shares, likelihoods) in self.shares.members.iter().zip(likelihoods) {
            total += f64x4::load_array_ref(simd, shares) * f64x4::load_array_ref(simd, likelihoods);
        }
        let scale = (1.0 - spread) / total.reduce_sum();
        let floor = spread / self.shares.count as f64;
        for (shares, likelihoods) in self.shares.members.iter_mut().zip(likelihoods) {
            let old = f64x4::load_array_ref(simd, shares);
            let new = old * f64x4::load_array_ref(simd, likelihoods) * scale + floor;
            old.simd_gt(0.0).select(new, old).store_array(shares);
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        let shares = self.shares.members.as_flattened_mut();
        for (share, &other) in shares.iter_mut().zip(merge.other.shares.members()) {
            *share = merge.mean(*share, other);
        }
        self.recent_loss = merge.mean(self.recent_loss, merge.other.recent_loss);
        merge.add(&mut self.weight, |tracker| tracker.weight);
    }
}

/// The likelihoods of so many `members`, relative to the best, to the power `weight`.
fn powers(mut likelihoods: PerMember, members: usize, weight: f64) -> PerMember {
    let used = &mut likelihoods.as_flattened_mut()[..members];
    let best = used.iter().copied().fold(0.0, f64::max);
    used.iter_mut().for_each(|likelihood| *likelihood = (*likelihood / best).powf(weight));
    likelihoods
}
