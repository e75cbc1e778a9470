//! The leading eigenpairs of a symmetric tridiagonal matrix, by bisection and inverse iteration
//! (Wilkinson 1965). faer can only find them all.

use super::Spectrum;
use crate::base::random::Random;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, LANES, Select, SimdBase};
use crate::dispatch;

/// An eigenvector is accepted when its residual is within this share of the matrix's norm.
const RESIDUAL: f64 = 32.0 * f64::EPSILON;

/// A matrix whose largest entries are near 1.
pub struct Tridiagonal {
    pub diagonal: Vec<f64>,
    /// Entry `i` joins rows `i` and `i + 1`. The last is zero.
    pub beside: Vec<f64>,
}

/// One step of Gaussian elimination with row exchanges.
struct Elimination {
    exchanged: bool,
    multiplier: f64,
    inverse_pivot: f64,
    /// The two entries right of the pivot.
    right: [f64; 2],
}

impl Tridiagonal {
    /// The `count` largest eigenvalues and their vectors, unless one of those does not settle.
    pub fn leading(&self, count: usize) -> Option<Spectrum> {
        let size = self.diagonal.len();
        let magnitude = |values: &[f64]| values.iter().fold(0.0, |most, x| x.abs().max(most));
        let norm = magnitude(&self.diagonal) + 2.0 * magnitude(&self.beside);
        let values = self.largest_values(count, norm);
        let mut random = Random::new(0, 0);
        let mut vectors = Vec::with_capacity(count * size);
        for &value in &values {
            let steps = self.eliminate(value, f64::EPSILON * norm);
            let mut vector: Vec<f64> = (0..size).map(|_| random.uniform() - 0.5).collect();
            (0..5).find(|&round| {
                solve(&steps, &mut vector);
                let is_independent = orthonormalize(&vectors, &mut vector);
                round > 0 && is_independent && self.residual(value, &vector) <= RESIDUAL * norm
            })?;
            vectors.extend(vector);
        }
        Some(Spectrum { values, vectors })
    }

    /// Each lane halves an interval around its own eigenvalue. As many eigenvalues lie above a
    /// shift as the shifted matrix has positive pivots.
    fn largest_values(&self, count: usize, norm: f64) -> Vec<f64> {
        let mut shifts = vec![[0.0; LANES]; count.div_ceil(LANES)];
        let mut states = vec![[[0.0; LANES]; 2]; shifts.len()];
        let mut reach = norm;
        dispatch!(simd => for _ in 0..f64::MANTISSA_DIGITS + 2 {
            states.fill([[1.0; LANES], [0.0; LANES]]);
            let mut square = 0.0;
            for (&entry, beside) in self.diagonal.iter().zip(&self.beside) {
                for ([pivots, above], shifts) in states.iter_mut().zip(&shifts) {
                    let taken = f64x8::splat(simd, square) / f64x8::load_array(simd, *pivots);
                    let next = f64x8::splat(simd, entry) - f64x8::load_array(simd, *shifts) - taken;
                    let counts = f64x8::load_array(simd, *above);
                    (*pivots, *above) = (*next, *next.simd_ge(0.0).select(counts + 1.0, counts));
                }
                // Never zero, so that a zero pivot leads to an infinite one and not to NaN.
                square = (beside * beside).max(1e-290);
            }
            reach *= 0.5;
            for (rank, shift) in shifts.as_flattened_mut().iter_mut().enumerate() {
                *shift += reach.copysign(states[rank / LANES][1][rank % LANES] - rank as f64 - 0.5);
            }
        });
        shifts.as_flattened()[..count].to_vec()
    }

    /// Factors the matrix less `shift · I`, raising pivots to `least`.
    fn eliminate(&self, shift: f64, least: f64) -> Vec<Elimination> {
        let mut row = [self.diagonal[0] - shift, self.beside[0], 0.0];
        let at = |values: &[f64], index: usize| values.get(index).copied().unwrap_or(0.0);
        let step = |(index, &below): (usize, &f64)| {
            let next = [below, at(&self.diagonal, index + 1) - shift, at(&self.beside, index + 1)];
            let exchanged = below.abs() > row[0].abs();
            let (upper, lower) = if exchanged { (next, row) } else { (row, next) };
            let inverse_pivot = 1.0 / upper[0].abs().max(least).copysign(upper[0]);
            let multiplier = lower[0] * inverse_pivot;
            row = [lower[1] - multiplier * upper[1], lower[2] - multiplier * upper[2], 0.0];
            Elimination { exchanged, multiplier, inverse_pivot, right: [upper[1], upper[2]] }
        };
        self.beside.iter().enumerate().map(step).collect()
    }

    /// `|Tv - value · v|`.
    fn residual(&self, value: f64, vector: &[f64]) -> f64 {
        let (mut from_above, mut sum) = (0.0, 0.0);
        for (index, &x) in vector.iter().enumerate() {
            let from_below = self.beside[index] * vector.get(index + 1).unwrap_or(&0.0);
            sum += (from_above + (self.diagonal[index] - value) * x + from_below).powi(2);
            from_above = self.beside[index] * x;
        }
        sum.sqrt()
    }
}

/// Divides `vector` by the factored matrix.
fn solve(steps: &[Elimination], vector: &mut [f64]) {
    let mut carried = vector[0];
    for (index, step) in steps.iter().enumerate() {
        let next = vector.get(index + 1).copied().unwrap_or(0.0);
        let (upper, lower) = if step.exchanged { (next, carried) } else { (carried, next) };
        (vector[index], carried) = (upper, lower - step.multiplier * upper);
    }
    let mut later = [0.0; 2];
    for (step, x) in steps.iter().zip(vector).rev() {
        *x = (*x - step.right[1] * later[1] - step.right[0] * later[0]) * step.inverse_pivot;
        later = [*x, later[0]];
    }
}

/// Makes `vector` a unit vector at right angles to the `earlier` ones. Returns whether enough of
/// it was left for the angles to be accurate.
fn orthonormalize(earlier: &[f64], vector: &mut [f64]) -> bool {
    dispatch!(simd => {
        let whole = simd::dot(simd, vector, vector);
        for other in earlier.chunks_exact(vector.len()) {
            simd::axpy(simd, -simd::dot(simd, other, vector), other, vector);
        }
        let left = simd::dot(simd, vector, vector);
        simd::scale(simd, 1.0 / left.sqrt(), vector);
        left.is_normal() && left > 1e-4 * whole
    })
}
