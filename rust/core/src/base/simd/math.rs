//! Elementary functions on whole vectors.

use super::vectors::{f64x2, f64x8, u64x8};
use super::{Bytes, Select, Simd, SimdBase, SimdFloat};
use crate::base::real::Real;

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
pub fn exp<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(_: S, x: V) -> V {
    let single = size_of::<T>() == 4;
    let (mantissa_bits, bias, limit) = if single { (23, 127.0, 87.0) } else { (52, 1023.0, 708.0) };
    // ln 2 in two parts, so that the first product with a whole number is exact.
    let (ln2_high, ln2_low) = if single {
        (0.693_359_375, -2.121_944_400_546_905_8e-4)
    } else {
        (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10)
    };
    let x = super::within(x, T::of(limit));
    // Adding 1.5·2^mantissa rounds to a whole number and leaves it, biased, in the low bits.
    let shifter = T::of(1.5 * (1u64 << mantissa_bits) as f64 + bias);
    let shifted = x.mul_add(T::of(std::f64::consts::LOG2_E), shifter);
    let whole = shifted - shifter;
    let rest = whole.mul_add(T::of(-ln2_low), whole.mul_add(T::of(-ln2_high), x));
    series::<S, T, V>(rest) * (shifted.bitcast::<V::Bits>() << mantissa_bits).bitcast::<V>()
}

/// `e^x` on ±ln(2)/2 by Estrin's scheme, whose products form a tree and not a chain.
#[inline(always)]
fn series<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(x: V) -> V {
    let mut pairs = [x; 7];
    for (k, pair) in pairs.iter_mut().enumerate() {
        *pair = x.mul_add(T::of(TAYLOR[2 * k + 1]), T::of(TAYLOR[2 * k]));
    }
    let square = x * x;
    let fourth = square * square;
    let low =
        pairs[3].mul_add(square, pairs[2]).mul_add(fourth, pairs[1].mul_add(square, pairs[0]));
    if size_of::<T>() == 4 {
        return low;
    }
    let high = pairs[6].mul_add(fourth, pairs[5].mul_add(square, pairs[4]));
    high.mul_add(fourth * fourth, low)
}

/// The natural logarithm of positive normal numbers, within a few units in the last place.
#[inline(always)]
pub fn ln<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    // The offset moves the step between exponents to √2, so the mantissa lies around 1.
    let low = std::f64::consts::FRAC_1_SQRT_2.to_bits();
    // Unlike `to_bits` and `from_bits`, a `bitcast` is always inlined.
    let bits = x.bitcast::<u64x8<S>>() + (1f64.to_bits() - low);
    let exponent =
        ((bits >> 52u32) | TWO_TO_52.to_bits()).bitcast::<f64x8<S>>() - (TWO_TO_52 + 1023.0);
    let mantissa = ((bits & ((1u64 << 52) - 1)) + low).bitcast::<f64x8<S>>();
    // ln m = 2 (z + z³/3 + z⁵/5 + ...), with z = (m - 1) / (m + 1).
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let square = z * z;
    let fourth = square * square;
    let (mut even, mut odd) =
        (fourth.mul_add(2.0 / 17.0, 2.0 / 13.0), fourth.mul_add(2.0 / 19.0, 2.0 / 15.0));
    for power in [9.0, 5.0, 1.0] {
        even = even.mul_add(fourth, 2.0 / power);
        odd = odd.mul_add(fourth, 2.0 / (power + 2.0));
    }
    exponent.mul_add(std::f64::consts::LN_2, z * odd.mul_add(square, even))
}

/// Replaces each value by `map` of it, eight at a time. The last few go through the same code
/// beside zeros, so a result does not depend on its position.
#[inline(always)]
pub fn map_in_place<S: Simd>(simd: S, values: &mut [f64], map: impl Fn(f64x8<S>) -> f64x8<S>) {
    let (whole, rest) = values.as_chunks_mut();
    for values in whole {
        map(f64x8::load_array_ref(simd, values)).store_array(values);
    }
    if !rest.is_empty() {
        let mapped = map(super::padded(simd, rest, 0.0));
        rest.iter_mut().zip(mapped.to_array()).for_each(|(value, mapped)| *value = mapped);
    }
}

/// Replaces each value by its natural logarithm.
#[allow(clippy::redundant_closure, reason = "a function passed by name is not inlined")]
pub fn take_logarithms(values: &mut [f64]) {
    crate::dispatch!(simd => map_in_place(simd, values, #[inline(always)] |x| ln(x)));
}

/// [`exp`], but zero where it would be close to the slow subnormal numbers.
#[inline(always)]
fn exp_or_zero<S: Simd>(simd: S, x: f64x8<S>) -> f64x8<S> {
    x.simd_lt(-700.0).select(f64x8::splat(simd, 0.0), exp(simd, x))
}

/// Turns logarithms, of which one must be finite, into probabilities.
#[inline(always)]
pub fn softmax<S: Simd>(simd: S, values: &mut [f64]) {
    let largest = super::largest(simd, values);
    let (whole, rest) = values.as_chunks_mut();
    let last = exp_or_zero(simd, super::padded(simd, rest, f64::NEG_INFINITY) - largest);
    let mut sum = last;
    for group in &mut *whole {
        let weights = exp_or_zero(simd, f64x8::load_array(simd, *group) - largest);
        sum += weights;
        *group = *weights;
    }
    let share = 1.0 / sum.reduce_sum();
    for group in whole {
        *group = *(f64x8::load_array(simd, *group) * share);
    }
    rest.iter_mut().zip(*last).for_each(|(out, weight)| *out = weight * share);
}

/// Turns each row of `columns` logarithms into probabilities. A row must have a finite entry.
#[inline(always)]
pub fn softmax_rows<S: Simd>(simd: S, values: &mut [f64], columns: usize) {
    // A sigmoid makes naive Bayes and the tree 1.1 to 1.2 times as fast on two classes.
    if columns == 2 {
        return map_in_place(
            simd,
            values,
            #[inline(always)]
            |pairs| {
                let gaps =
                    pairs - f64x8::load_array(simd, std::array::from_fn(|lane| pairs[lane ^ 1]));
                gaps.simd_lt(-700.0).select(f64x8::splat(simd, 0.0), sigmoid(simd, gaps))
            },
        );
    }
    if columns >= 2 * super::LANES {
        for row in values.chunks_exact_mut(columns) {
            softmax(simd, row);
        }
        return;
    }
    // Short rows share the vectors of one pass of exponentials, which makes naive Bayes and the
    // tree 1.2 to 1.7 times as fast.
    for row in values.chunks_exact_mut(columns) {
        let largest =
            row.iter().fold(f64::MIN, |largest, &x| if x > largest { x } else { largest });
        row.iter_mut().for_each(|x| *x -= largest);
    }
    map_in_place(
        simd,
        values,
        #[inline(always)]
        |x| exp_or_zero(simd, x),
    );
    for row in values.chunks_exact_mut(columns) {
        let share = 1.0 / row.iter().sum::<f64>();
        row.iter_mut().for_each(|x| *x *= share);
    }
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(simd: S, x: V) -> V {
    V::splat(simd, T::of(1.0)) / (exp(simd, -x) + T::of(1.0))
}

/// Turns the scores in the first half of `out` into the pairs `sigmoid(-x), sigmoid(x)` that fill it.
/// One `exp` serves both, which makes SGD's `predict_proba` 1.2 to 1.4 times as fast.
#[inline(always)]
pub fn sigmoid_pairs<S: Simd>(simd: S, out: &mut [f64]) {
    #[inline(always)]
    fn pairs<S: Simd, V: SimdFloat<S, Element = f64>>(simd: S, x: V) -> (V, V) {
        let odds = exp(simd, -x);
        let positive = V::splat(simd, 1.0) / (odds + 1.0);
        // The product can round past 1.
        (odds * positive).min(1.0).interleave(positive)
    }
    let (len, whole) = (out.len() / 2, out.len() / 16);
    for row in (8 * whole..len).rev() {
        pairs(simd, f64x2::splat(simd, out[row])).0.store_slice(&mut out[2 * row..][..2]);
    }
    for first in (0..whole).rev().map(|eight| 8 * eight) {
        let (low, high) = pairs(simd, f64x8::from_slice(simd, &out[first..first + 8]));
        low.store_slice(&mut out[2 * first..][..8]);
        high.store_slice(&mut out[2 * first + 8..][..8]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::simd::vectors::f32x4;

    #[test]
    fn ln_matches_the_standard_library() {
        crate::at_each_level!(simd => for step in -7000..7000 {
            for x in [(f64::from(step) * 0.1003).exp(), 1.0 + f64::from(step) * 1e-4] {
                assert!((ln(f64x8::splat(simd, x))[3] - x.ln()).abs() <= 1e-15 * x.ln().abs(), "{x}");
            }
        });
    }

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
