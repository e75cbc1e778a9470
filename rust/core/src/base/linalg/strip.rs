//! Sums over the features of rows and points, a few of each at a time in registers.

use super::Dense;
use crate::base::real::Real;
use crate::base::simd::{self, Simd, SimdBase};

/// The most rows that share each load of the points. With two vectors of points their sums fill
/// the registers of AVX2, and with four those of AVX-512.
pub const TILE_ROWS: usize = 6;
const FEWER_ROWS: usize = 4;

/// Whether the registers hold the sums of four vectors of points for a whole tile.
pub const fn has_wide_tiles<S: Simd>() -> bool {
    S::f64s::LEN == simd::LANES
}

/// Adds one feature's term to a sum: `(points, row, sum)`.
pub trait Term<V>: Fn(V, V, V) -> V + Copy {}

impl<V, F: Fn(V, V, V) -> V + Copy> Term<V> for F {}

/// Memory that is needed next, and is fetched while the sums keep the core busy.
pub struct Ahead<'a> {
    bytes: &'a [u8],
    done: usize,
    step: usize,
}

impl<'a> Ahead<'a> {
    /// Fetches `step` bytes for each feature of each tile, from `values[first]` on, and past the
    /// end of `values` if it gets there.
    #[inline(always)]
    pub fn new<T: Real>(values: &'a [T], first: usize, step: usize) -> Self {
        Self { bytes: bytemuck::cast_slice(values), done: first * size_of::<T>(), step }
    }
}

/// Points side by side, and the rows that meet them. A row's sums do not depend on the others.
pub struct Strip<'a, T> {
    /// For each feature, the points' values.
    pub points: &'a [T],
    /// The distance from one feature of the points to the next.
    pub stride: usize,
    /// How many of the points to pass over.
    pub skip: usize,
    /// The number of features. The rows may be wider.
    pub width: usize,
    /// The rows.
    pub rows: Dense<'a, T>,
    /// The number of rows.
    pub len: usize,
    /// Receives the sums.
    pub out: &'a mut [T],
    /// The distance from one row of `out` to the next.
    pub pitch: usize,
}

impl<T: Real> Strip<'_, T> {
    /// Writes the sums of each row with the first `VECTORS` vectors of points.
    #[inline(always)]
    pub fn sweep<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        ahead: &mut Ahead,
        term: impl Term<T::Native<S>>,
    ) {
        let mut first = 0;
        while first < self.len {
            let left = self.len - first;
            if left <= FEWER_ROWS || (TILE_ROWS + 1..=2 * FEWER_ROWS).contains(&left) {
                self.tile::<S, FEWER_ROWS, VECTORS>(simd, first, ahead, term);
                first += FEWER_ROWS;
            } else {
                self.tile::<S, TILE_ROWS, VECTORS>(simd, first, ahead, term);
                first += TILE_ROWS;
            }
        }
    }

    /// [`Self::sweep`] for `ROWS` rows from `first` on. The last row stands in for missing ones.
    #[inline(always)]
    pub fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        first: usize,
        ahead: &mut Ahead,
        term: impl Term<T::Native<S>>,
    ) {
        let lanes = T::Native::<S>::LEN;
        let last = self.len - 1;
        let Self { width, skip, .. } = *self;
        let Ahead { bytes, mut done, step } = *ahead;
        let zero = T::Native::<S>::splat(simd, T::default());
        let mut rows = [&self.rows.values[..width]; ROWS];
        let mut sums = [[zero; VECTORS]; ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = &self.rows.values[last.min(first + index) * self.rows.width..][..width];
        }
        for (feature, stored) in (0..width).zip(self.points.chunks_exact(self.stride)) {
            let stored = &stored[skip..][..VECTORS * lanes];
            let mut points = [zero; VECTORS];
            for (part, points) in points.iter_mut().enumerate() {
                *points = SimdBase::from_slice(simd, &stored[part * lanes..][..lanes]);
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                let x = SimdBase::splat(simd, row[feature]);
                for (sum, points) in sums.iter_mut().zip(points) {
                    *sum = term(points, x, *sum);
                }
            }
            if ROWS > 1 {
                simd::prefetch(bytes, done);
                done += step;
            }
        }
        ahead.done = done;
        for (index, sums) in sums.iter().enumerate() {
            let out = &mut self.out[last.min(first + index) * self.pitch..][..VECTORS * lanes];
            for (part, sum) in sums.iter().enumerate() {
                sum.store_slice(&mut out[part * lanes..][..lanes]);
            }
        }
    }
}
