//! A singular value decomposition after one more row (Brand 2006), by the secular equation
//! (Bunch, Nielsen and Sorensen 1978).
//!
//! In the basis of the old vectors and the row's remainder, the new Gram matrix is
//! `diag(d²) + zz'`. Its eigenvalues are the roots of `1 + Σ z² / (d² - λ)`, one above each `d²`.

use super::{multiply, power_of_two, view};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, LANES, Lanes, Select, Simd, SimdBase, SimdFloat, SimdMask, padded};
use crate::dispatch;

/// Poles are kept this far apart and parts this far from zero, which is within their rounding.
const APART: f64 = 4.0 * f64::EPSILON;
/// The vectors may have drifted this far from being at right angles.
const DRIFT: f64 = 1e-12;
/// A root that magnifies rounding errors more than this would bend its vector.
const WORST_CONDITION: f64 = 1e3;

/// Reused buffers for the update.
#[derive(Clone, Default)]
pub struct RankOne {
    /// The old vectors, then the row's remainder.
    basis: Vec<f64>,
    /// `d` and `z`.
    poles: Vec<f64>,
    parts: Vec<f64>,
    /// For eight roots, the distance of each pole from the one that is nearest the root.
    gaps: Vec<Lanes>,
    /// The new singular values, and for each a row of shares of the basis.
    roots: Vec<f64>,
    mixes: Vec<f64>,
}

impl RankOne {
    /// Updates descending singular `values` and their `vectors` for a further `row`, and returns
    /// the singular value that no longer fits. Where that might be inaccurate, it changes nothing
    /// and returns `None`.
    pub fn add(&mut self, values: &mut [f64], vectors: &mut [f64], row: &[f64]) -> Option<f64> {
        let count = values.len();
        let width = row.len();
        let unit = dispatch!(simd => {
            let unit = self.project(simd, values, vectors, row)?;
            for first in (0..self.poles.len()).step_by(LANES) {
                self.find_roots(simd, first)?;
            }
            Some(unit)
        })?;
        let size = self.poles.len();
        let mixes = &self.mixes[..count * size];
        let basis = &self.basis[..size * width];
        multiply(view(mixes, size), view(basis, width), vectors);
        values.iter_mut().zip(&self.roots).for_each(|(value, root)| *value = root * unit);
        Some(self.roots.get(count).map_or(0.0, |root| root * unit))
    }

    /// Sets the problem up, in units of the power of two that it returns.
    #[inline(always)]
    fn project<S: Simd>(
        &mut self,
        simd: S,
        values: &[f64],
        vectors: &[f64],
        row: &[f64],
    ) -> Option<f64> {
        let size = simd::dot(simd, row, row).sqrt().max(values[0]);
        if !(1e-140..1e140).contains(&size) {
            return None;
        }
        let unit = power_of_two(size);
        self.basis.clear();
        self.basis.extend_from_slice(vectors);
        self.basis.extend(row.iter().map(|x| x * (1.0 / unit)));
        let rest = &mut self.basis[vectors.len()..];
        let axes = vectors.chunks_exact(row.len());
        let length = simd::dot(simd, rest, rest).sqrt();
        // The second round mends the rounding of the first, and so measures the drift.
        for found in [&mut self.parts, &mut self.poles] {
            found.clear();
            for axis in axes.clone() {
                found.push(simd::dot(simd, axis, rest));
            }
            for (axis, part) in axes.clone().zip(&*found) {
                simd::axpy(simd, -part, axis, rest);
            }
        }
        for ((part, pole), value) in self.parts.iter_mut().zip(&mut self.poles).zip(values) {
            if pole.abs() > DRIFT * length {
                return None;
            }
            (*part, *pole) = (*part + *pole, value * (1.0 / unit));
        }
        let outside = simd::dot(simd, rest, rest).sqrt();
        if outside > APART * length.max(APART) {
            simd::scale(simd, 1.0 / outside, rest);
            self.parts.push(outside);
            self.poles.push(0.0);
        }
        let mut least = 0.0;
        for (pole, part) in self.poles.iter_mut().zip(&mut self.parts).rev() {
            (*pole, *part) = (pole.max(least), part.abs().max(APART).copysign(*part));
            least = *pole + APART;
        }
        self.gaps.resize(self.poles.len(), [0.0; LANES]);
        self.roots.resize(self.poles.len(), 0.0);
        self.mixes.resize(self.poles.len().pow(2), 0.0);
        Some(unit)
    }

    /// Finds eight roots from number `first` on, each as its `reach` from the nearer pole.
    #[inline(always)]
    fn find_roots<S: Simd>(&mut self, simd: S, first: usize) -> Option<()> {
        let size = self.poles.len();
        let zero = f64x8::splat(simd, 0.0);
        let one = f64x8::splat(simd, 1.0);
        // The first root has no pole above it. Unused lanes repeat it.
        let lower = padded(simd, &self.poles[first..], self.poles[0]);
        let upper = f64x8::splat(simd, self.poles[first.max(1) - 1]).slide::<{ LANES - 1 }>(lower);
        let bounded = upper.simd_gt(lower);
        let square = simd::dot(simd, &self.parts, &self.parts);
        let mut reach =
            bounded.select((upper - lower) * (upper + lower) * 0.5, f64x8::splat(simd, square));
        let mut halfway = one;
        for (&pole, part) in self.poles.iter().zip(&self.parts) {
            halfway += f64x8::splat(simd, -part * part) / ((lower - pole) * (lower + pole) + reach);
        }
        let from_above = bounded & halfway.simd_lt(0.0);
        let origin = from_above.select(upper, lower);
        let sign = from_above.select(-one, one);
        for (gap, &pole) in self.gaps.iter_mut().zip(&self.poles) {
            *gap = *((origin - pole) * (origin + pole) * -sign);
        }

        // The poles behind are modelled by one at the origin, and those ahead by a line. That model
        // is never above the function, so its roots fall steadily to the true one.
        for _ in 0..40 {
            let mut value = sign;
            let mut magnitude = one;
            let mut behind = zero;
            let mut ahead = zero;
            for (gap, part) in self.gaps.iter().zip(&self.parts) {
                let gap = f64x8::load_array(simd, *gap);
                let share = f64x8::splat(simd, *part) / (gap - reach);
                (value, magnitude) = (value + share * *part, magnitude + (share * *part).abs());
                behind += gap.simd_gt(0.0).select(zero, share * share);
                ahead += gap.simd_gt(0.0).select(share * share, zero);
            }
            let settled = value.abs().simd_le(magnitude * (2.0 * APART));
            if settled.all_true() {
                let sound = magnitude.simd_le((behind + ahead) * reach * WORST_CONDITION);
                let roots = origin.mul_add(origin, sign * reach).sqrt();
                let scales = one / (behind + ahead).sqrt();
                let used = LANES.min(size - first);
                self.roots[first..][..used].copy_from_slice(&roots.as_slice()[..used]);
                for (index, (gap, &part)) in self.gaps.iter().zip(&self.parts).enumerate() {
                    let shares = scales * part / (f64x8::load_array(simd, *gap) - reach);
                    for (lane, share) in shares.as_slice()[..used].iter().enumerate() {
                        self.mixes[(first + lane) * size + index] = *share;
                    }
                }
                return sound.all_true().then_some(());
            }
            let pull = behind * reach * reach;
            let level = (behind - ahead).mul_add(reach, value);
            let sum = level.mul_add(level, ahead * pull * 4.0).sqrt() + level.abs();
            let falls = level.simd_lt(0.0);
            let next = falls.select(sum, pull * 2.0) / falls.select(ahead * 2.0, sum);
            reach = settled.select(reach, next);
        }
        None
    }
}
