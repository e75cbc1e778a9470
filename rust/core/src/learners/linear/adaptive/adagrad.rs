//! AdaGrad at four rates per slot: `G += g²`, `w -= ηg / (1 + √G)`.
//!
//! A slot is four weights, then their four `G`. A vector holds four features of four lanes.

use super::features::Features;
use super::{LANES, Lanes, MAX_GRADIENT};
use crate::base::simd::vectors::{f32x4, f32x8, f32x16};
use crate::base::simd::{Simd, SimdBase, SimdCombine, SimdFloat, SimdInto, SimdSplit, within};
use crate::dispatch;

/// Numbers per slot.
pub const SLOT: usize = 2 * LANES;
/// A regressor's row with a value past this takes [`update_with_care`].
pub const LARGE: f32 = 30.0;
/// A score that is larger than its target by this many of the target's deviations is wild.
const WILD: f64 = 3.0;

#[inline(always)]
fn gather<S: Simd, const N: usize>(simd: S, slots: [&[f32; N]; 4], from: usize) -> f32x16<S> {
    let a = f32x4::from_slice(simd, &slots[0][from..from + LANES]);
    let b = f32x4::from_slice(simd, &slots[1][from..from + LANES]);
    let c = f32x4::from_slice(simd, &slots[2][from..from + LANES]);
    let d = f32x4::from_slice(simd, &slots[3][from..from + LANES]);
    a.combine(b).combine(c.combine(d))
}

/// Each value in all the lanes of its feature.
#[inline(always)]
fn spread<S: Simd>(simd: S, values: &[f32; 4]) -> f32x16<S> {
    std::array::from_fn::<_, 16, _>(|lane| values[lane / LANES]).simd_into(simd)
}

/// Each lane's score, from slots of `N` numbers. Unless `kept` is empty, it receives each `G`.
#[inline(always)]
pub fn score<S: Simd, const N: usize>(
    simd: S,
    table: &[f32],
    row: &Features,
    kept: &mut [f32],
) -> Lanes {
    let table = table.as_chunks::<N>().0;
    let mut kept = kept.as_chunks_mut::<16>().0.iter_mut();
    let mut sum = f32x16::splat(simd, 0.0);
    for (at, values) in row.groups::<4>() {
        let slot = |feature: usize| &table[at[feature] as usize];
        let slots = [slot(0), slot(1), slot(2), slot(3)];
        sum = gather(simd, slots, 0).mul_add(spread(simd, values), sum);
        if N == SLOT
            && let Some(kept) = kept.next()
        {
            gather(simd, slots, LANES).store_array(kept);
        }
    }
    let (low, high) = sum.split();
    let (low, high) = (low + high).split();
    (low + high).to_array()
}

/// Steps against `slopes`, the loss's slope in each lane. `kept` is what [`score`] left. A feature
/// whose `√G` is past `usual` has its step divided by their ratio.
#[inline(always)]
pub fn update<S: Simd>(
    simd: S,
    rates: Lanes,
    table: &mut [f32],
    row: &Features,
    kept: &[f32],
    slopes: Lanes,
    usual: Option<Lanes>,
) {
    let table = table.as_chunks_mut::<SLOT>().0;
    let stepper = Stepper::new(simd, rates, slopes, usual);
    // The padding adds zeros to slot 0, which is cheaper than stopping short.
    for ((at, values), sums) in row.groups::<4>().zip(kept.as_chunks::<16>().0) {
        let (step, square) = stepper.changes(simd, spread(simd, values), sums);
        let (step, square) = (step.to_array(), square.to_array());
        for (feature, &at) in at.iter().enumerate() {
            let lanes = feature * LANES..(feature + 1) * LANES;
            let change = f32x4::from_slice(simd, &step[lanes.clone()])
                .combine(f32x4::from_slice(simd, &square[lanes]));
            let slot = &mut table[at as usize];
            (change + f32x8::load_array_ref(simd, slot)).store_array(slot);
        }
    }
}

/// What the features of a row share in a step.
struct Stepper<S: Simd> {
    rates: f32x16<S>,
    slopes: f32x16<S>,
    usual: Option<Lanes>,
}

impl<S: Simd> Stepper<S> {
    #[inline(always)]
    fn new(simd: S, rates: Lanes, slopes: Lanes, usual: Option<Lanes>) -> Self {
        let rates = -f32x16::block_splat(rates.simd_into(simd));
        Self { rates, slopes: f32x16::block_splat(slopes.simd_into(simd)), usual }
    }

    /// What is added to four features' weights, and to their `G`.
    #[inline(always)]
    fn changes(&self, simd: S, values: f32x16<S>, sums: &[f32; 16]) -> (f32x16<S>, f32x16<S>) {
        let gradient = within(self.slopes * values, MAX_GRADIENT);
        let square = gradient * gradient;
        let root = (f32x16::load_array_ref(simd, sums) + square).sqrt();
        let step = self.rates * gradient / (root + 1.0);
        let Some(usual) = self.usual else { return (step, square) };
        (step / (root / f32x16::block_splat(usual.simd_into(simd))).max(1.0), square)
    }
}

/// [`update`] for the squared loss on a row with large values. A plain step is about the rate
/// whatever the values, so it would move the score by that times their size.
///
/// Here a feature steps as if it were scaled down to [`LARGE`]: its size is its `√G` over that of
/// the intercept, which is the row's last feature. A lane that would still leave its own row worse
/// takes the step that fits it, and one whose score is wild is [reined in](rein_in) instead.
#[inline(never)]
pub fn update_with_care(
    mut rates: Lanes,
    table: &mut [f32],
    row: &Features,
    kept: &[f32],
    (residuals, weight): (Lanes, f64),
    has_intercept: bool,
) {
    for (lane, rate) in rates.iter_mut().enumerate() {
        let residual = f64::from(residuals[lane]) / weight;
        if residual.abs() > WILD && rein_in(table, row, lane, residual, weight.min(1.0)) {
            *rate = 0.0;
        }
    }
    // Cutting off each gradient by itself would make them all alike.
    let largest = row.values().iter().fold(0.0, |largest: f32, x| largest.max(x.abs()));
    let steepest = MAX_GRADIENT / largest;
    let slopes = residuals.map(|slope| slope.clamp(-steepest, steepest));
    let last = &kept[(row.slots().len() - 1) * LANES..];
    let usual = |lane: usize| LARGE * (last[lane] + slopes[lane].powi(2)).sqrt().max(1e-20);
    let usual = has_intercept.then(|| std::array::from_fn(usual));
    dispatch!(simd => {
        let (stepper, mut moves) = (Stepper::new(simd, rates, slopes, usual), f32x16::splat(simd, 0.0));
        for ((_, values), sums) in row.groups::<4>().zip(kept.as_chunks::<16>().0) {
            let values = spread(simd, values);
            moves -= stepper.changes(simd, values, sums).0 * values;
        }
        for (lane, rate) in rates.iter_mut().enumerate() {
            let moved: f32 = moves.as_slice()[lane..].iter().step_by(LANES).sum();
            let overshoot = weight * f64::from(moved) / f64::from(residuals[lane]);
            if overshoot > 2.0 {
                *rate = (f64::from(*rate) / overshoot) as f32;
            }
        }
        update(simd, rates, table, row, kept, slopes, usual);
    });
}

/// If a lane's score is wild, takes `share` of its `residual` past [`WILD`] off the weights that
/// caused it, none past zero. Returns whether it was.
///
/// An outlier shows a weight to be far too large, but swells its `G` so much that no later step
/// could bring it back.
#[cold]
fn rein_in(table: &mut [f32], row: &Features, lane: usize, residual: f64, share: f64) -> bool {
    let places = || row.slots().iter().map(|&slot| slot as usize * SLOT + lane);
    let part = |(at, &x): (usize, &f32)| f64::from(table[at]) * f64::from(x);
    let parts: Vec<f64> = places().zip(row.values()).map(part).collect();
    let score: f64 = parts.iter().sum();
    if score.abs() - (score - residual).abs() <= WILD {
        return false;
    }
    let culprits = || places().zip(&parts).filter(|&(_, part)| part * residual > 0.0);
    let squares: f64 = culprits().map(|(_, part)| part * part).sum();
    let excess = share * (residual - WILD.copysign(residual));
    for (at, part) in culprits() {
        table[at] *= (1.0 - excess * part / squares).max(0.0) as f32;
    }
    true
}
