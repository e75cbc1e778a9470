//! AdaGrad's step for a regressor's row with large values. A plain step is about the rate whatever
//! the values, so it would move the score by that times their size.

use super::adagrad::{State, add, changes, lane_sums, repeated, spread};
use super::features::Features;
use super::rule::CacheLine;
use super::{LANES, Lanes, MAX_GRADIENT};
use crate::base::simd::vectors::f32x16;
use crate::base::simd::{Simd, SimdBase, SimdFloat};
use crate::dispatch;

/// A row with a value past this takes [`update`].
pub const LARGE: f32 = 30.0;
/// A score that is larger than its target by this many of the target's deviations is wild.
const WILD: f64 = 3.0;

/// A feature steps as if it were scaled down to [`LARGE`]: its size is its `√G` over that of the
/// intercept. A lane that would still leave its own row worse takes the step that fits it, and one
/// whose score is wild is [reined in](rein_in) instead.
#[inline(never)]
pub fn update(
    mut rates: Lanes,
    states: &mut [State],
    row: &Features,
    cache: &[CacheLine],
    slopes: Lanes,
    curvature: f64,
) {
    let residuals = slopes.map(|slope| f64::from(slope) / curvature);
    for (lane, (rate, residual)) in rates.iter_mut().zip(residuals).enumerate() {
        if residual.abs() > WILD && rein_in(states, row, lane, residual, curvature.min(1.0)) {
            *rate = 0.0;
        }
    }
    // Cutting off each gradient by itself would make them all alike.
    let largest = row.values().iter().fold(0.0, |largest: f32, x| largest.max(x.abs()));
    let steepest = MAX_GRADIENT / largest;
    let slopes = slopes.map(|slope| slope.clamp(-steepest, steepest));
    let usual = std::array::from_fn(|lane| match row.intercept() {
        Some(at) => {
            LARGE
                * (cache.as_flattened()[at * LANES + lane] + slopes[lane].powi(2)).sqrt().max(1e-20)
        }
        None => f32::INFINITY,
    });
    dispatch!(simd => {
        let mut moves = f32x16::splat(simd, 0.0);
        for ((_, x), squares) in row.groups::<4>().zip(cache) {
            moves -= scaled_changes(simd, [rates, slopes, usual], x, squares)[0] * spread(simd, x);
        }
        for ((rate, moved), residual) in rates.iter_mut().zip(lane_sums(moves)).zip(residuals) {
            let overshoot = f64::from(moved) / residual;
            if overshoot > 2.0 {
                *rate = (f64::from(*rate) / overshoot) as f32;
            }
        }
        for ((places, x), squares) in row.groups::<4>().zip(cache) {
            add(simd, states, places, scaled_changes(simd, [rates, slopes, usual], x, squares));
        }
    });
}

/// [`changes`], where a feature whose `√G` is past `usual` has its step divided by their ratio.
#[inline(always)]
fn scaled_changes<S: Simd>(
    simd: S,
    [rates, slopes, usual]: [Lanes; 3],
    x: &[f32; 4],
    squares: &CacheLine,
) -> [f32x16<S>; 2] {
    let squares = f32x16::load_array_ref(simd, squares);
    let [step, added] =
        changes(repeated(simd, rates), repeated(simd, slopes) * spread(simd, x), squares);
    [step / ((squares + added).sqrt() / repeated(simd, usual)).max(1.0), added]
}

/// If a lane's score is wild, takes `share` of its `residual` past [`WILD`] off the weights that
/// caused it, none past zero. Returns whether it was.
///
/// An outlier shows a weight to be far too large, but swells its `G` so much that no later step
/// could bring it back.
#[cold]
fn rein_in(states: &mut [State], row: &Features, lane: usize, residual: f64, share: f64) -> bool {
    let places = || row.places().iter().map(|&place| place as usize);
    let part = |(at, &x): (usize, &f32)| f64::from(states[at].weight[lane]) * f64::from(x);
    let parts: Vec<f64> = places().zip(row.values()).map(part).collect();
    let score: f64 = parts.iter().sum();
    if score.abs() - (score - residual).abs() <= WILD {
        return false;
    }
    let culprits = || places().zip(&parts).filter(|&(_, part)| part * residual > 0.0);
    let squares: f64 = culprits().map(|(_, part)| part * part).sum();
    let excess = share * (residual - WILD.copysign(residual));
    for (at, part) in culprits() {
        states[at].weight[lane] *= (1.0 - excess * part / squares).max(0.0) as f32;
    }
    true
}
