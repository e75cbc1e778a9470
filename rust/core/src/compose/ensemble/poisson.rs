//! Poisson draws that depend only on a key and a row's number.

use crate::base::random::Random;
use crate::base::simd::vectors::{f64x8, u64x8};
use crate::base::simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, exp};
use crate::dispatch;

/// Up to this mean a draw inverts the distribution function; past it, it is nearly normal.
const LARGEST_INVERTED: f64 = 256.0;

/// Replaces each mean by a draw. The first is that of row `first_row`.
pub fn draw(key: u64, first_row: u64, means: &mut [f64]) {
    dispatch!(simd => for (index, means) in means.chunks_mut(8).enumerate() {
        let row = first_row + 8 * index as u64;
        let given = match <&[f64; 8]>::try_from(&*means) {
            Ok(whole) => *whole,
            Err(_) => std::array::from_fn(|lane| means.get(lane).copied().unwrap_or(0.0)),
        };
        let given = f64x8::load_array(simd, given);
        let large = given.simd_gt(LARGEST_INVERTED);
        let small = large.select(f64x8::splat(simd, 0.0), given);
        let mut counts = invert(simd, small, uniforms(simd, key, row)).to_array();
        if large.any_true() {
            draw_large(key, row, &given.to_array(), &mut counts);
        }
        match <&mut [f64; 8]>::try_from(&mut *means) {
            Ok(whole) => *whole = counts,
            Err(_) => means.iter_mut().zip(counts).for_each(|(mean, count)| *mean = count),
        }
    });
}

/// SplitMix64 at eight consecutive rows. With 40 bits, a value is never so near 1 that a rounded
/// sum of probabilities fails to pass it.
#[inline(always)]
fn uniforms<S: Simd>(simd: S, key: u64, row: u64) -> f64x8<S> {
    let rows = u64x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + row;
    let mut bits = rows * 0x9e37_79b9_7f4a_7c15u64 + key;
    bits = (bits ^ (bits >> 30u32)) * 0xbf58_476d_1ce4_e5b9u64;
    bits = (bits ^ (bits >> 27u32)) * 0x94d0_49bb_1331_11ebu64;
    f64x8::from_bits(((bits >> 24u32) << 12u32) | 1f64.to_bits()) - 1.0
}

#[inline(always)]
fn invert<S: Simd>(simd: S, mean: f64x8<S>, uniform: f64x8<S>) -> f64x8<S> {
    let mut term = exp(simd, -mean);
    let mut sum = term;
    let mut counts = f64x8::splat(simd, 0.0);
    let mut tried = 0.0;
    loop {
        // Several terms per test, because the end of the loop cannot be predicted.
        for _ in 0..5 {
            counts = uniform.simd_ge(sum).select(counts + 1.0, counts);
            tried += 1.0;
            term = (term * (mean * (1.0 / tried))).max(1e-150);
            sum += term;
        }
        if !uniform.simd_ge(sum).any_true() {
            return counts;
        }
    }
}

/// A normal draw, corrected for skew by the Cornish-Fisher expansion.
#[cold]
fn draw_large(key: u64, row: u64, means: &[f64; 8], counts: &mut [f64; 8]) {
    for ((row, &mean), count) in (row..).zip(means).zip(counts) {
        if mean > LARGEST_INVERTED {
            let z = Random::new(key, row).normal();
            *count = (mean + z * mean.sqrt() + (z * z - 1.0) / 6.0).round();
        }
    }
}
