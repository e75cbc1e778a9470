//! FTRL-Proximal: Algorithm 1 of McMahan et al. (2013), for sixteen features at once.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::features::{Features, GROUP};
use super::rule::{CacheLine, Scoring, Step, UpdateRule, dithered};
use super::{Lanes, MAX_GRADIENT};
use crate::base::simd::vectors::{f32x16, u64x8};
use crate::base::simd::{self, Bytes, Simd, SimdBase, SimdFloat, within};

/// The parameters of the rule.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ftrl {
    pub alpha: f32,
    pub beta: f32,
    pub l1: f32,
    pub l2: f32,
}

#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct State {
    pub z: f32,
    /// `√n`. Keeping the root saves taking it when scoring.
    pub root_n: f32,
}

impl Ftrl {
    /// `w = -(z - sgn(z)·λ₁) / ((β + √n)/α + λ₂)`, or 0 where `|z| ≤ λ₁`.
    #[inline(always)]
    fn weight<S: Simd>(&self, z: f32x16<S>, root_n: f32x16<S>) -> f32x16<S> {
        (z.max(-self.l1).min(self.l1) - z) / (root_n * self.alpha.recip() + self.first_divisor())
    }

    /// `β/α + λ₂`. With both 0, a feature that has not occurred must still give 0 and not 0/0.
    #[inline(always)]
    fn first_divisor(&self) -> f32 {
        (self.beta / self.alpha + self.l2).max(1e-20)
    }

    /// The changes of `z` and `√n` for a gradient `g`: `σ = (√(n + g²) - √n)/α`, `z += g - σw`,
    /// `n += g²`.
    #[inline(always)]
    fn changes<S: Simd>(&self, g: f32x16<S>, w: f32x16<S>, root_n: f32x16<S>) -> [f32x16<S>; 2] {
        let g = within(g, MAX_GRADIENT);
        let growth = (root_n.mul_add(root_n, g * g).sqrt() - root_n).max(0.0);
        let sigma = growth * self.alpha.recip();
        [g - sigma * w, growth]
    }
}

impl Scoring for Ftrl {
    type State = State;

    /// [`Ftrl::weight`] for one feature, with the same roundings.
    #[inline(always)]
    fn weights(&self, &State { z, root_n }: &State) -> Lanes {
        first_lane(
            (z.max(-self.l1).min(self.l1) - z)
                / (root_n * self.alpha.recip() + self.first_divisor()),
        )
    }

    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        states: &[State],
        row: &Features,
        cache: &mut [CacheLine],
    ) -> Lanes {
        // A copy cannot overlap the cache, so its divisions leave the loop.
        let rule = *self;
        let mut cache = cache.as_chunks_mut().0.iter_mut();
        let mut sum = f32x16::splat(simd, 0.0);
        for (places, x) in row.groups::<GROUP>() {
            let (z, root_n) = gather(simd, states, places);
            let w = rule.weight(z, root_n);
            sum = w.mul_add(f32x16::load_array_ref(simd, x), sum);
            if let Some(lines) = cache.next() {
                *lines = [w.to_array(), root_n.to_array(), z.to_array()];
            }
        }
        first_lane(sum.reduce_sum())
    }
}

impl UpdateRule for Ftrl {
    #[inline(always)]
    fn update<S: Simd>(
        &self,
        simd: S,
        states: &mut [State],
        row: &Features,
        cache: &mut [CacheLine],
        step: Step,
    ) {
        let groups = row.places().chunks(GROUP).zip(row.groups::<GROUP>());
        for ((places, (_, x)), [w, root_n, old_z]) in groups.zip(cache.as_chunks().0) {
            let g = f32x16::load_array_ref(simd, x) * step.slopes[0];
            let [z, root_n] = self.changes(
                g,
                f32x16::load_array_ref(simd, w),
                f32x16::load_array_ref(simd, root_n),
            );
            let (low, high) = dithered(simd, z, old_z, step.dither).interleave(root_n);
            let changes: [State; GROUP] = bytemuck::cast([low.to_array(), high.to_array()]);
            for (&place, change) in places.iter().zip(&changes) {
                let state = &mut states[place as usize];
                *state = State { z: state.z + change.z, root_n: state.root_n + change.root_n };
            }
        }
    }
}

/// What is left of [`Ftrl`] in a frozen scorer. It sums in the same order.
#[derive(Clone, Copy)]
pub struct FrozenFtrl;

impl Scoring for FrozenFtrl {
    type State = f32;

    #[inline(always)]
    fn weights(&self, &weight: &f32) -> Lanes {
        first_lane(weight)
    }

    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        weights: &[f32],
        row: &Features,
        _: &mut [CacheLine],
    ) -> Lanes {
        let mut sum = f32x16::splat(simd, 0.0);
        for (places, x) in row.groups::<GROUP>() {
            let w = f32x16::load_array(simd, std::array::from_fn(|k| weights[places[k] as usize]));
            sum = w.mul_add(f32x16::load_array_ref(simd, x), sum);
        }
        first_lane(sum.reduce_sum())
    }
}

/// The `z` and the `√n` of a group of features.
#[inline(always)]
fn gather<S: Simd>(simd: S, states: &[State], places: &[u32; GROUP]) -> (f32x16<S>, f32x16<S>) {
    let mut halves = [f32x16::splat(simd, 0.0); 2];
    for (half, places) in halves.iter_mut().zip(places.as_chunks().0) {
        let pairs = simd::gather(simd, bytemuck::cast_slice(states), places);
        *half = u64x8::load_array(simd, pairs.expect("the rows were checked")).bitcast();
    }
    halves[0].deinterleave(halves[1])
}

/// FTRL has one rate.
#[inline(always)]
fn first_lane(value: f32) -> Lanes {
    [value, 0.0, 0.0, 0.0]
}
