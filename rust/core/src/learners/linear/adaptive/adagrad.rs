//! AdaGrad (Duchi, Hazan and Singer 2011), at the four rates of a bank at once.
//!
//! For a gradient `g` of a value that has been [scaled](super::scales) to about 1:
//!
//! `G += g²`, then `w -= (η + γ·min(|w|, ½))·g / (1 + √G)`
//!
//! A row has many indicators, most of which only add noise. So in the slower lanes they start at a
//! lower `η`, and those that matter speed up through `γ`, as in proportionate NLMS (Duttweiler
//! 2000). A regressor's step is then cut back if it overshoots its own row.
//!
//! A vector holds the four lanes of four features.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::features::Features;
use super::rule::{CacheLine, Scoring, Step, UpdateRule, dithered};
use super::stored::StoredAdaGrad;
use super::{LANES, Lanes, MAX_BANKS, MAX_GRADIENT};
use crate::base::simd::vectors::{f32x4, f32x8, f32x16};
use crate::base::simd::{
    Select, Simd, SimdBase, SimdCombine, SimdFloat, SimdInto, SimdMask, SimdSplit, within,
};

/// In the slowest of several lanes, an indicator starts at this share of the rate.
const SLOWEST_START: f32 = 0.01;
/// `γ` is ten times the rate, up to this.
const MAX_GROWTH: f32 = 0.3;
/// A weight past this is no faster for it, or the large ones of a rare event would never settle.
const FASTEST_WEIGHT: f32 = 0.5;
/// A lane forgets old gradients if it is so many times as fast as the slowest of its bank.
const FORGETFUL_RATIO: f32 = 5.0;
/// Format 1 took values as they were, and a regressor's as large past this.
const LARGE: f32 = 30.0;

/// The parameters of the rule.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(from = "StoredAdaGrad", into = "StoredAdaGrad")]
pub struct AdaGrad {
    /// `η` for each bank; 0 in a lane that is not used.
    pub rates: [Lanes; MAX_BANKS],
    /// `η` for an indicator.
    indicator_rates: [Lanes; MAX_BANKS],
    /// The lowest of several rates, or 0.
    slowest: f32,
    /// Whether it is the rule of format 1: one rate per lane, for good.
    pub is_plain: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct State {
    /// `w`.
    pub weight: Lanes,
    /// `G`, the sum of the squared gradients.
    pub squares: Lanes,
}

impl AdaGrad {
    pub fn new(list: &[f32], is_plain: bool) -> Self {
        let mut rates = <[Lanes; MAX_BANKS]>::default();
        rates.as_flattened_mut().iter_mut().zip(list).for_each(|(out, rate)| *out = *rate);
        let fastest = list.iter().copied().fold(0.0, f32::max);
        let slowest =
            list.iter().copied().filter(|&rate| 0.0 < rate && rate < fastest).reduce(f32::min);
        let start = |rate: f32| match slowest {
            _ if is_plain => 1.0,
            Some(slowest) if rate == slowest => SLOWEST_START,
            _ => (rate / fastest).sqrt(),
        };
        let indicator_rates = rates.map(|bank| bank.map(|rate| rate * start(rate)));
        Self { rates, indicator_rates, slowest: slowest.unwrap_or(0.0), is_plain }
    }

    /// The same rule at other rates.
    pub fn with_rates_of(&self, other: &Self) -> Self {
        Self::new(&other.used_rates(), self.is_plain)
    }

    /// The rates as they were given.
    pub fn used_rates(&self) -> Vec<f32> {
        self.rates.as_flattened().iter().copied().take_while(|&rate| rate > 0.0).collect()
    }

    /// The slowest lane of a bank, and whether each lane forgets.
    pub fn forgetful_lanes(&self, bank: usize) -> (usize, [bool; LANES]) {
        let rates = self.rates[bank];
        let used = (0..LANES).filter(|&lane| rates[lane] > 0.0);
        let slowest = used.min_by(|&a, &b| rates[a].total_cmp(&rates[b])).unwrap_or(0);
        (slowest, rates.map(|rate| !self.is_plain && rate >= FORGETFUL_RATIO * rates[slowest]))
    }

    /// Steps each feature. If it is a step that can overshoot, it leaves the changes of the weights
    /// in `cache` in place of `G`, and returns how far it has lowered the row's score.
    #[inline(always)]
    fn step_features<S: Simd, const CAN_OVERSHOOT: bool>(
        &self,
        simd: S,
        states: &mut [State],
        row: &Features,
        cache: &mut [CacheLine],
        step: Step,
    ) -> Lanes {
        let rates = repeated(simd, self.rates[step.bank]);
        let indicator_rates = repeated(simd, self.indicator_rates[step.bank]);
        let growth = (rates * 10.0).min(if self.is_plain { 0.0 } else { MAX_GROWTH });
        let slopes = repeated(simd, step.slopes);
        let usual_roots = (CAN_OVERSHOOT && self.is_plain).then(|| usual_roots(row, cache, step));
        // The intercept is 1 too, but takes the full rate.
        let mut to_intercept =
            -spread(simd, &[0.0, 1.0, 2.0, 3.0]) + row.intercept().map_or(-1.0, |at| at as f32);
        let mut moves = f32x16::splat(simd, 0.0);
        for ((places, x), [weights, squares]) in row.groups::<4>().zip(cache.as_chunks_mut().0) {
            let x = spread(simd, x);
            let is_indicator = x.simd_eq(1.0) & !to_intercept.simd_eq(0.0);
            to_intercept -= 4.0;
            let size = f32x16::load_array_ref(simd, weights).abs().min(FASTEST_WEIGHT);
            let eta = growth.mul_add(size, is_indicator.select(indicator_rates, rates));
            let g = within(slopes * x, MAX_GRADIENT);
            let root = (f32x16::load_array_ref(simd, squares) + g * g).sqrt();
            let mut change = -eta * g / (root + 1.0);
            if let Some(usual) = usual_roots {
                change /= (root / repeated(simd, usual)).max(1.0);
            }
            if CAN_OVERSHOOT {
                moves -= change * x;
                change.store_array(squares);
            }
            add(simd, states, places, [dithered(simd, change, weights, step.dither), g * g]);
        }
        lane_sums(moves)
    }

    /// The share of a step to take back in each lane, if it has `removed` too much of the error.
    #[inline(always)]
    fn excess<S: Simd>(&self, simd: S, removed: f32x4<S>, bank: usize) -> Option<Lanes> {
        let one = f32x4::splat(simd, 1.0);
        let (tolerated, wanted) = if self.is_plain {
            (one + one, one)
        } else {
            // Removing all of each row's error would keep all of its noise.
            let is_slowest = f32x4::load_array(simd, self.rates[bank]).simd_eq(self.slowest);
            let most = is_slowest.select(one * 0.5, one);
            (most, most)
        };
        let overshoots = removed.simd_gt(tolerated);
        if !overshoots.any_true() {
            return None;
        }
        Some(overshoots.select(one - wanted / removed, f32x4::splat(simd, 0.0)).to_array())
    }
}

/// Format 1 steps a feature as if it were scaled down to [`LARGE`], where its `√G` is past this.
fn usual_roots(row: &Features, cache: &[CacheLine], step: Step) -> Lanes {
    let Some(at) = row.intercept() else { return [f32::INFINITY; LANES] };
    let squares = &cache[at / 4 * 2 + 1][at % 4 * LANES..];
    std::array::from_fn(|k| LARGE * (squares[k] + step.slopes[k].powi(2)).sqrt().max(1e-20))
}

impl Scoring for AdaGrad {
    type State = State;

    #[inline(always)]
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
        let mut cache = cache.as_chunks_mut().0.iter_mut();
        let mut sum = f32x16::splat(simd, 0.0);
        for (places, x) in row.groups::<4>() {
            let [a, b, c, d] = four(states, places);
            let weights = joined(simd, [a.weight, b.weight, c.weight, d.weight]);
            sum = weights.mul_add(spread(simd, x), sum);
            if let Some([for_weights, for_squares]) = cache.next() {
                weights.store_array(for_weights);
                joined(simd, [a.squares, b.squares, c.squares, d.squares]).store_array(for_squares);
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
        cache: &mut [CacheLine],
        step: Step,
    ) {
        let curvature = step.curvature.filter(|_| !(self.is_plain && row.is_within(simd, LARGE)));
        let Some(curvature) = curvature else {
            self.step_features::<S, false>(simd, states, row, cache, step);
            return;
        };
        let moved = self.step_features::<S, true>(simd, states, row, cache, step);
        // It is NaN where there was no error.
        let removed =
            f32x4::load_array(simd, moved) * curvature / f32x4::load_array(simd, step.slopes);
        let Some(excess) = self.excess(simd, removed, step.bank) else { return };
        for ((places, _), [_, change]) in row.groups::<4>().zip(cache.as_chunks().0) {
            let back = -f32x16::load_array_ref(simd, change) * repeated(simd, excess);
            add(simd, states, places, [back, f32x16::splat(simd, 0.0)]);
        }
    }

    fn forgetting(&self, bank: usize) -> Option<impl Fn(&mut State)> {
        let (_, forgets) = self.forgetful_lanes(bank);
        forgets.contains(&true).then_some(move |state: &mut State| {
            // Below 1, `G` hardly slows a step. Not writing leaves unused pages unused.
            if state.squares.iter().fold(false, |any, &squares| any | (squares > 1.0)) {
                for (squares, _) in state.squares.iter_mut().zip(forgets).filter(|lane| lane.1) {
                    *squares = squares.min(1.0).max(0.25 * *squares);
                }
            }
        })
    }

    fn shifting(&self) -> Option<impl Fn(&mut State, f32)> {
        (!self.is_plain).then_some(|state: &mut State, change: f32| {
            state.weight = state.weight.map(|weight| weight + change);
        })
    }

    fn rescale(&self, state: &mut State, factor: f32) {
        state.weight = state.weight.map(|weight| weight * factor);
    }
}

/// What is left of [`AdaGrad`] in a frozen scorer.
#[derive(Clone, Copy)]
pub struct FrozenAdaGrad;

impl Scoring for FrozenAdaGrad {
    type State = Lanes;

    #[inline(always)]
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

/// Adds the changes of `w` and `G` to four features. Padding adds zeros, which is cheaper than stopping short.
#[inline(always)]
fn add<S: Simd>(simd: S, states: &mut [State], places: &[u32; 4], changes: [f32x16<S>; 2]) {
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
fn spread<S: Simd>(simd: S, &[a, b, c, d]: &[f32; 4]) -> f32x16<S> {
    [a, a, a, a, b, b, b, b, c, c, c, c, d, d, d, d].simd_into(simd)
}

/// The same lanes for each feature.
#[inline(always)]
fn repeated<S: Simd>(simd: S, lanes: Lanes) -> f32x16<S> {
    f32x16::block_splat(lanes.simd_into(simd))
}

/// Each lane's sum over the features.
#[inline(always)]
fn lane_sums<S: Simd>(values: f32x16<S>) -> Lanes {
    let (low, high) = values.split();
    let (low, high) = (low + high).split();
    (low + high).to_array()
}
