//! Elementary functions on whole vectors.

use super::{Simd, SimdFloat};
use crate::rows::Real;

/// `1/k!`, enough terms for an `f64` on ±ln(2)/2.
const TAYLOR: [f64; 14] = {
    let mut terms = [1.0; 14];
    let mut k = 1;
    while k < terms.len() {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

/// `e^x` within a few units in the last place. Saturates instead of reaching 0 or infinity.
#[inline(always)]
pub fn exp<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(simd: S, x: V) -> V {
    let single = size_of::<T>() == 4;
    let (mantissa_bits, bias, limit, terms) =
        if single { (23, 127.0, 87.0, 8) } else { (52, 1023.0, 708.0, 14) };
    // ln 2 in two parts, so that the first product with a whole number is exact.
    let (ln2_high, ln2_low) = if single {
        (0.693_359_375, -2.121_944_400_546_905_8e-4)
    } else {
        (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10)
    };
    let x = x.max(T::of(-limit)).min(T::of(limit));
    // Adding 1.5·2^mantissa rounds to a whole number and leaves it, biased, in the low bits.
    let shifter = T::of(1.5 * (1u64 << mantissa_bits) as f64 + bias);
    let shifted = x.mul_add(T::of(std::f64::consts::LOG2_E), shifter);
    let whole = shifted - shifter;
    let rest = whole.mul_add(T::of(-ln2_low), whole.mul_add(T::of(-ln2_high), x));
    // Odd and even terms run as two chains, which halves the latency.
    let square = rest * rest;
    let mut even = V::splat(simd, T::of(TAYLOR[terms - 2]));
    let mut odd = V::splat(simd, T::of(TAYLOR[terms - 1]));
    for pair in (0..terms / 2 - 1).rev() {
        even = even.mul_add(square, T::of(TAYLOR[2 * pair]));
        odd = odd.mul_add(square, T::of(TAYLOR[2 * pair + 1]));
    }
    odd.mul_add(rest, even) * V::from_bits(shifted.to_bits() << mantissa_bits)
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(simd: S, x: V) -> V {
    V::splat(simd, T::of(1.0)) / (exp(simd, -x) + T::of(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::SimdBase;
    use crate::simd::vectors::{f32x4, f64x8};

    #[test]
    fn exp_matches_the_standard_library() {
        crate::at_each_level!(simd => for step in -7000..7000 {
            let x = f64::from(step) * 0.1003;
            assert!((exp(simd, f64x8::splat(simd, x))[3] / x.exp() - 1.0).abs() < 1e-15, "{x}");
            let x = x as f32 / 8.1;
            assert!((exp(simd, f32x4::splat(simd, x))[1] / x.exp() - 1.0).abs() < 4e-7, "{x}");
        });
    }

    #[test]
    fn sigmoid_saturates() {
        crate::at_each_level!(simd => {
            let ends = sigmoid(simd, f32x4::from_slice(simd, &[f32::MIN, 0.0, 1e9, f32::INFINITY]));
            assert!(ends[0] > 0.0 && ends[0] < 1e-37);
            assert_eq!(ends.as_slice()[1..], [0.5, 1.0, 1.0]);
        });
    }
}
