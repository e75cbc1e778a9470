//! AdaGrad at four rates per slot: `G += g²`, `w -= ηg / (1 + √G)`.
//!
//! A slot is four weights, then their four `G`. A vector holds four features of four lanes.

use super::features::Features;
use super::{LANES, Lanes, MAX_GRADIENT};
use crate::simd::vectors::{f32x4, f32x8, f32x16};
use crate::simd::{Simd, SimdBase, SimdCombine, SimdFloat, SimdInto, SimdSplit};

/// Numbers per slot.
pub const SLOT: usize = 2 * LANES;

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

/// Steps against `slopes`, the loss's slope in each lane. `kept` is what [`score`] left.
#[inline(always)]
pub fn update<S: Simd>(
    simd: S,
    rates: Lanes,
    table: &mut [f32],
    row: &Features,
    kept: &[f32],
    slopes: Lanes,
) {
    let table = table.as_chunks_mut::<SLOT>().0;
    let rates = -f32x16::block_splat(rates.simd_into(simd));
    let slopes = f32x16::block_splat(slopes.simd_into(simd));
    // The padding adds zeros to slot 0, which is cheaper than stopping short.
    for ((at, values), sums) in row.groups::<4>().zip(kept.as_chunks::<16>().0) {
        let gradient = (slopes * spread(simd, values)).max(-MAX_GRADIENT).min(MAX_GRADIENT);
        let square = gradient * gradient;
        let step = rates * gradient / ((f32x16::load_array_ref(simd, sums) + square).sqrt() + 1.0);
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
