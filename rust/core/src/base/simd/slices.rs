//! Vector kernels behind plain slice signatures.

use super::vectors::{f64x8, u32x8};
use super::{LANES, Simd, SimdBase, SimdFloat, SimdMask};
use crate::base::real::Real;

/// `a · b`, over the shorter of the two.
#[inline(always)]
pub fn dot<S: Simd, T: Real>(simd: S, a: &[T], b: &[T]) -> T {
    let lanes = T::Native::<S>::LEN;
    let len = a.len().min(b.len());
    let mut a = &a[..len];
    let mut b = &b[..len];
    let mut sum = T::Native::<S>::splat(simd, T::default());
    if len >= 4 * lanes {
        let mut sums = [sum; 4];
        while a.len() >= 4 * lanes && b.len() >= 4 * lanes {
            for (k, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, &a[k * lanes..]).mul_add(load(simd, &b[k * lanes..]), *sum);
            }
            (a, b) = (&a[4 * lanes..], &b[4 * lanes..]);
        }
        sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    while a.len() >= lanes && b.len() >= lanes {
        sum = load(simd, a).mul_add(load(simd, b), sum);
        (a, b) = (&a[lanes..], &b[lanes..]);
    }
    let mut tail = T::default();
    for (&a, &b) in a.iter().zip(b) {
        tail += a * b;
    }
    sum.reduce_sum() + tail
}

/// `y += factor · x`, over the shorter of the two.
#[inline(always)]
pub fn axpy<S: Simd, T: Real>(simd: S, factor: T, x: &[T], y: &mut [T]) {
    let lanes = T::Native::<S>::LEN;
    let len = x.len().min(y.len());
    let mut xs = x[..len].chunks_exact(lanes);
    let mut ys = y[..len].chunks_exact_mut(lanes);
    for (x, y) in (&mut xs).zip(&mut ys) {
        load(simd, x).mul_add(factor, load(simd, y)).store_slice(y);
    }
    for (&x, y) in xs.remainder().iter().zip(ys.into_remainder()) {
        *y += factor * x;
    }
}

/// The sum of `values`.
#[inline(always)]
pub fn sum<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks();
    let mut sums = f64x8::splat(simd, 0.0);
    for values in whole {
        sums += f64x8::load_array_ref(simd, values);
    }
    sums.reduce_sum() + rest.iter().sum::<f64>()
}

/// The values of `table` at `places`, unless one is outside it.
#[inline(always)]
pub fn gather<S: Simd, T: Copy>(simd: S, table: &[T], places: &[u32; 8]) -> Option<[T; 8]> {
    // The places may lie in a caller's array, which another thread could write to. So they are
    // read once, and that copy is both checked and used.
    let copy = u32x8::load_array_ref(simd, places);
    if copy.simd_ge(table.len().min(1 << 31) as u32).any_true() {
        return None;
    }
    let copy = copy.to_array();
    Some(std::array::from_fn(
        #[inline(always)]
        // SAFETY: all eight places of the copy were checked above. A check each, or the extraction
        // from the vector that the volatile read prevents, costs a third of a sparse dot product.
        |lane| unsafe { *table.get_unchecked(std::ptr::read_volatile(&copy[lane]) as usize) },
    ))
}

/// `values *= factor`.
#[inline(always)]
pub fn scale<S: Simd, T: Real>(_: S, factor: T, values: &mut [T]) {
    for value in values {
        *value *= factor;
    }
}

/// Whether every value lies within `±limit`. NaN does not.
#[inline(always)]
pub fn all_within<S: Simd, T: Real>(_: S, values: &[T], limit: T) -> bool {
    // Magnitudes order as their bit patterns do, with NaN on top; an integer maximum vectorises.
    let mut largest = T::default().magnitude_bits();
    for value in values {
        largest = largest.max(value.magnitude_bits());
    }
    largest <= limit.magnitude_bits()
}

/// The largest of `values`, none of which is NaN.
#[inline(always)]
pub fn largest<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (whole, rest) = values.as_chunks();
    let mut largest = padded(simd, rest, f64::MIN);
    for group in whole {
        largest = largest.max(f64x8::load_array(simd, *group));
    }
    largest.reduce_max()
}

/// Each lane up to `limit`, and `limit` for NaN. A plain `min` does that on x86 but not on Arm.
#[inline(always)]
pub fn at_most<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(values: V, limit: T) -> V {
    if cfg!(target_arch = "x86_64") { values.min(limit) } else { values.min_precise(limit) }
}

/// Each lane within `±limit`, and `-limit` for NaN. See [`at_most`].
#[inline(always)]
pub fn within<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(values: V, limit: T) -> V {
    if cfg!(target_arch = "x86_64") { values.max(-limit) } else { values.max_precise(-limit) }
        .min(limit)
}

/// `value` within `±limit`, and 0 for NaN.
#[inline(always)]
pub fn tame(value: f64, limit: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value.clamp(-limit, limit) }
}

/// The first eight of `values`, or all of them and then `filling`.
#[inline(always)]
pub fn padded<S: Simd>(simd: S, values: &[f64], filling: f64) -> f64x8<S> {
    match (values.first_chunk(), values) {
        (Some(whole), _) => f64x8::load_array(simd, *whole),
        (None, &[only]) => f64x8::splat(simd, only).slide::<{ LANES - 1 }>(filling),
        _ => f64x8::load_array(simd, first_eight(values, filling)),
    }
}

/// [`padded`] for any type, without the call that copying a slice makes.
#[inline(always)]
pub fn first_eight<T: Copy>(values: &[T], filling: T) -> [T; 8] {
    let mut eight = [filling; 8];
    for (lane, out) in eight.iter_mut().enumerate() {
        *out = *values.get(lane).unwrap_or(&filling);
    }
    eight
}

#[inline(always)]
fn load<S: Simd, T: Real>(simd: S, values: &[T]) -> T::Native<S> {
    T::Native::<S>::from_slice(simd, &values[..T::Native::<S>::LEN])
}

/// The position of the largest value, the lowest on a tie.
#[inline]
pub fn argmax(values: &[f64]) -> usize {
    (1..values.len()).fold(0, |best, next| if values[next] > values[best] { next } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    // Small whole numbers make every order of summation exact.
    fn whole_numbers<T: Real>(len: usize, stride: usize) -> Vec<T> {
        (0..len).map(|i| T::of((i * stride % 17) as f64 - 8.0)).collect()
    }

    fn kernels_match_scalar_code<T: Real>() {
        crate::at_each_level!(simd => for len in 0..150 {
            let (a, b) = (whole_numbers::<T>(len, 5), whole_numbers::<T>(len, 7));
            let expected: f64 = a.iter().zip(&b).map(|(&a, &b)| (a * b).into()).sum();
            assert_eq!(dot(simd, &a, &b), T::of(expected));

            let mut y = b.clone();
            axpy(simd, T::of(3.0), &a, &mut y);
            scale(simd, T::of(2.0), &mut y);
            assert!((0..len).all(|i| y[i] == (b[i] + T::of(3.0) * a[i]) * T::of(2.0)));

            assert!(all_within(simd, &a, T::of(8.0)));
            for (at, bad) in (0..len).zip([f64::NAN, f64::NEG_INFINITY, -8.5].into_iter().cycle()) {
                let mut spoiled = a.clone();
                spoiled[at] = T::of(bad);
                assert!(!all_within(simd, &spoiled, T::of(8.0)));
            }
        });
    }

    #[test]
    fn gathering_refuses_a_place_outside_the_table() {
        let table = whole_numbers::<f64>(20, 5);
        crate::at_each_level!(simd => for lane in 0..8 {
            let mut places = [19, 0, 3, 3, 7, 1, 18, 2];
            assert_eq!(gather(simd, &table, &places).unwrap()[lane], table[places[lane] as usize]);
            assert_eq!(sum(simd, &table[lane..]), table[lane..].iter().sum::<f64>());
            for outside in [20, 1 << 31, u32::MAX] {
                places[lane] = outside;
                assert!(gather(simd, &table, &places).is_none());
            }
        });
    }

    #[test]
    fn bounds_replace_nan() {
        crate::at_each_level!(simd => {
            let values = [f64::NAN, f64::NEG_INFINITY, -3.0, -0.5, 0.0, 2.0, 7.0, f64::INFINITY];
            let values = f64x8::load_array(simd, std::hint::black_box(values));
            assert_eq!(at_most(values, 2.0)[0], 2.0);
            assert_eq!(*within(values, 2.0), [-2.0, -2.0, -2.0, -0.5, 0.0, 2.0, 2.0, 2.0]);
        });
    }

    #[test]
    fn single_precision() {
        kernels_match_scalar_code::<f32>();
    }

    #[test]
    fn double_precision() {
        kernels_match_scalar_code::<f64>();
    }
}
