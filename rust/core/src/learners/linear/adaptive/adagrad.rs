//! AdaGrad (Duchi, Hazan and Singer 2011), at the four rates of a bank at once.
//!
//! A vector holds the four lanes of four features.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::features::Features;
use super::rule::{CacheLine, Scoring, Step, UpdateRule};
use super::{LANES, Lanes, MAX_BANKS, MAX_GRADIENT, outliers};
use crate::base::simd::vectors::{f32x4, f32x8, f32x16};
use crate::base::simd::{Simd, SimdBase, SimdCombine, SimdFloat, SimdInto, SimdSplit, within};

/// The parameters of the rule.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "Vec<Lanes>", into = "Vec<Lanes>")]
pub struct AdaGrad {
    /// `η` for each bank; 0 in a lane that is not used.
    pub rates: [Lanes; MAX_BANKS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct State {
    /// `w`.
    pub weight: Lanes,
    /// `G`, the sum of the squared gradients.
    pub squares: Lanes,
}

/// The changes of `w` and `G` for a gradient `g`: `G += g²`, then `w -= ηg / (1 + √G)`.
#[inline(always)]
pub fn changes<S: Simd>(eta: f32x16<S>, g: f32x16<S>, squares: f32x16<S>) -> [f32x16<S>; 2] {
    let g = within(g, MAX_GRADIENT);
    [-eta * g / ((squares + g * g).sqrt() + 1.0), g * g]
}

impl Scoring for AdaGrad {
    type State = State;

    fn weights(&self, state: &State) -> Lanes {
        state.weight
    }

    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        states: &[State],
        row: &Features,
        cache: &mut [CacheLine],
    ) -> Lanes {
        let mut cache = cache.iter_mut();
        let mut sum = f32x16::splat(simd, 0.0);
        for (places, x) in row.groups::<4>() {
            let [a, b, c, d] = four(states, places);
            sum = joined(simd, [a.weight, b.weight, c.weight, d.weight])
                .mul_add(spread(simd, x), sum);
            if let Some(line) = cache.next() {
                joined(simd, [a.squares, b.squares, c.squares, d.squares]).store_array(line);
            }
        }
        lane_sums(sum)
    }
}

impl UpdateRule for AdaGrad {
    #[inline(always)]
    fn update<S: Simd>(
        &self,
        simd: S,
        states: &mut [State],
        row: &Features,
        cache: &[CacheLine],
        step: Step,
    ) {
        let rates = self.rates[step.bank];
        if let Some(curvature) = step.curvature
            && !row.is_within(simd, outliers::LARGE)
        {
            return outliers::update(rates, states, row, cache, step.slopes, curvature);
        }
        let eta = repeated(simd, rates);
        let slopes = repeated(simd, step.slopes);
        for ((places, x), squares) in row.groups::<4>().zip(cache) {
            let squares = f32x16::load_array_ref(simd, squares);
            add(simd, states, places, changes(eta, slopes * spread(simd, x), squares));
        }
    }
}

/// What is left of [`AdaGrad`] in a frozen scorer.
#[derive(Clone, Copy)]
pub struct FrozenAdaGrad;

impl Scoring for FrozenAdaGrad {
    type State = Lanes;

    fn weights(&self, weights: &Lanes) -> Lanes {
        *weights
    }

    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        weights: &[Lanes],
        row: &Features,
        _: &mut [CacheLine],
    ) -> Lanes {
        let mut sum = f32x16::splat(simd, 0.0);
        for (places, x) in row.groups::<4>() {
            let [a, b, c, d] = four(weights, places);
            sum = joined(simd, [*a, *b, *c, *d]).mul_add(spread(simd, x), sum);
        }
        lane_sums(sum)
    }
}

/// Adds [`changes`] to four features. Padding adds zeros, which is cheaper than stopping short.
#[inline(always)]
pub fn add<S: Simd>(simd: S, states: &mut [State], places: &[u32; 4], changes: [f32x16<S>; 2]) {
    let weight = changes[0].to_array();
    let squares = changes[1].to_array();
    for (feature, &place) in places.iter().enumerate() {
        let lanes = feature * LANES..(feature + 1) * LANES;
        let change = f32x4::from_slice(simd, &weight[lanes.clone()])
            .combine(f32x4::from_slice(simd, &squares[lanes]));
        let state = bytemuck::cast_mut(&mut states[place as usize]);
        (change + f32x8::load_array_ref(simd, state)).store_array(state);
    }
}

#[inline(always)]
fn four<'a, T>(states: &'a [T], &[a, b, c, d]: &[u32; 4]) -> [&'a T; 4] {
    [&states[a as usize], &states[b as usize], &states[c as usize], &states[d as usize]]
}

#[inline(always)]
fn joined<S: Simd>(simd: S, [a, b, c, d]: [Lanes; 4]) -> f32x16<S> {
    let low = f32x4::load_array(simd, a).combine(f32x4::load_array(simd, b));
    low.combine(f32x4::load_array(simd, c).combine(f32x4::load_array(simd, d)))
}

/// Each value in all the lanes of its feature.
#[inline(always)]
pub fn spread<S: Simd>(simd: S, values: &[f32; 4]) -> f32x16<S> {
    std::array::from_fn::<_, 16, _>(|lane| values[lane / LANES]).simd_into(simd)
}

/// The same lanes for each feature.
#[inline(always)]
pub fn repeated<S: Simd>(simd: S, lanes: Lanes) -> f32x16<S> {
    f32x16::block_splat(lanes.simd_into(simd))
}

/// Each lane's sum over the features.
#[inline(always)]
pub fn lane_sums<S: Simd>(values: f32x16<S>) -> Lanes {
    let (low, high) = values.split();
    let (low, high) = (low + high).split();
    (low + high).to_array()
}
