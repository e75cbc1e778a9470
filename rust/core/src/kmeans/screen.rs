//! Distances from many dense rows at once, as matrix products.
//!
//! Products are fast but round badly, so each result that rounding could spoil is measured
//! again, directly.

use super::centres::{Centres, squared_distance, squared_norm};
use crate::dispatch;
use crate::linalg::{self, view};
use crate::minibatch::push_centred;
use crate::rows::{Dense, Real, Rows};
use crate::simd::vectors::f64x8;
use crate::simd::{self, Select, Simd, SimdBase, SimdFloat, SimdMask};
use crate::table::Table;

/// Rows per register tile: with two vectors of centres, 12 of AVX2's 16 registers.
const TILE_ROWS: usize = 6;
/// Rows that meet one strip of centres while it is in the cache.
const GROUP_ROWS: usize = 4 * TILE_ROWS;

/// The centres as seen from their mean, where products lose least.
pub struct Frame {
    origin: Vec<f64>,
    centres: Vec<f64>,
    norms: Vec<f64>,
}

impl Frame {
    pub fn new(centres: &Centres) -> Self {
        let (width, mut all) = (centres.width(), centres.to_vec());
        let (total, mut origin) = (centres.weights.iter().sum::<f64>(), vec![0.0; width]);
        dispatch!(simd => {
            for (centre, weight) in all.chunks_exact(width).zip(&centres.weights) {
                let share = if total > 0.0 { weight / total } else { 1.0 / centres.count() as f64 };
                simd::axpy(simd, share, centre, &mut origin);
            }
            for centre in all.chunks_exact_mut(width) {
                simd::axpy(simd, -1.0, &origin, centre);
            }
        });
        Self { origin, norms: all.chunks_exact(width).map(squared_norm).collect(), centres: all }
    }

    /// Writes the squared distance from each row to each centre.
    pub fn distances(&self, centres: &Centres, rows: Rows, out: &mut [f64]) {
        let (width, mut centred) = (centres.width(), Vec::new());
        push_centred(rows, &self.origin, &mut centred);
        linalg::multiply(view(&centred, width), view(&self.centres, width).transpose(), out);
        let pairs = centred.chunks_exact(width).zip(out.chunks_exact_mut(centres.count()));
        dispatch!(simd => for (row, out) in pairs {
            let (norm, mut doubtful) = (simd::dot(simd, row, row), false);
            for (out, centre_norm) in out.iter_mut().zip(&self.norms) {
                *out = norm + centre_norm - 2.0 * *out;
                doubtful |= *out < 1e-4 * norm;
            }
            if doubtful {
                for (out, centre) in out.iter_mut().zip(self.centres.chunks_exact(width)) {
                    if *out < 1e-4 * norm {
                        *out = squared_distance(simd, row, 1.0, centre);
                    }
                }
            }
        });
    }
}

/// The centres in single precision, to rule out all but the nearest few at twice the speed.
pub struct Screen {
    origin: Vec<f64>,
    /// Brings the centres to a size near 1.
    zoom: f64,
    /// Centres per strip: one or two vectors.
    strip: usize,
    /// The negated centres, as `[strip][feature][centre]`.
    strips: Table<f32>,
    /// Half of each centre's squared norm, less its rounding error; infinite for padding.
    biases: Vec<f32>,
    /// Bounds the rounding error of a score, relative to the squared norms in it.
    error: f32,
}

impl Screen {
    pub fn new(centres: &Centres) -> Self {
        let (frame, width, count) = (Frame::new(centres), centres.width(), centres.count());
        let zoom =
            1.0 / linalg::power_of_two(frame.norms.iter().fold(0.0, |a, &b| b.max(a)).sqrt());
        let lanes = dispatch!(simd => lanes(simd));
        let strip = if count <= lanes { lanes } else { 2 * lanes };
        let padded = count.next_multiple_of(strip);
        let mut strips = Table::<f32>::grown(padded * width);
        for (rows, out) in frame.centres.chunks(strip * width).zip(strips.chunks_mut(strip * width))
        {
            for (lane, centre) in rows.chunks_exact(width).enumerate() {
                for (out, value) in out.chunks_exact_mut(strip).zip(centre) {
                    out[lane] = (-zoom * value) as f32;
                }
            }
        }
        let error = 0.6 * (width + 4) as f32 * f32::EPSILON;
        let bias = |norm: &f64| ((0.5 - f64::from(error)) * (norm * zoom * zoom)) as f32;
        let mut biases: Vec<f32> = frame.norms.iter().map(bias).collect();
        biases.resize(padded, f32::INFINITY);
        Self { origin: frame.origin, zoom, strip, strips, biases, error }
    }

    /// As [`Centres::assign`], for dense rows of at least eight columns.
    pub fn assign(&self, centres: &Centres, rows: Rows, labels: &mut [u32], distances: &mut [f64]) {
        match rows {
            Rows::Dense32(rows) => self.assign_dense(centres, rows, labels, distances),
            Rows::Dense64(rows) => self.assign_dense(centres, rows, labels, distances),
            Rows::Sparse32(_) | Rows::Sparse64(_) => {}
        }
    }

    fn assign_dense<T: Real>(
        &self,
        centres: &Centres,
        rows: Dense<T>,
        labels: &mut [u32],
        distances: &mut [f64],
    ) {
        let (pitch, padded) = (rows.width.next_multiple_of(16), self.biases.len());
        let mut room = Table::<f32>::grown(GROUP_ROWS * (pitch + padded));
        let (singles, scores) = room.split_at_mut(GROUP_ROWS * pitch);
        for (group, labels) in labels.chunks_mut(GROUP_ROWS).enumerate() {
            let first = group * GROUP_ROWS;
            dispatch!(_ => for (index, out) in singles.chunks_exact_mut(pitch).take(labels.len()).enumerate() {
                self.narrow(rows.row(first + index), out);
            });
            self.score(singles, labels.len(), scores);
            dispatch!(simd => for (index, label) in labels.iter_mut().enumerate() {
                let (row, single) = (rows.row(first + index), &singles[index * pitch..][..pitch]);
                let scores = &scores[index * padded..][..padded];
                let centre = self.choose(simd, centres, row, simd::dot(simd, single, single), scores);
                *label = centre as u32;
                if let Some(out) = distances.get_mut(first + index) {
                    *out = centres.distance(simd, row, centre);
                }
            });
        }
    }

    #[inline(always)]
    fn narrow<T: Real>(&self, row: &[T], out: &mut [f32]) {
        let (width, zoom) = (row.len(), self.zoom);
        let (origin, out) = (&self.origin[..width], &mut out[..width]);
        // The last run overlaps the one before, which is cheaper than a scalar tail.
        for run in 0..width.div_ceil(8) {
            let at = (8 * run).min(width - 8);
            let (row, origin) = (&row[at..at + 8], &origin[at..at + 8]);
            let values: [f32; 8] =
                std::array::from_fn(|j| ((row[j].into() - origin[j]) * zoom) as f32);
            out[at..at + 8].copy_from_slice(&values);
        }
    }

    /// Writes `bias - row · centre` for the first `len` rows and each centre.
    fn score(&self, singles: &[f32], len: usize, scores: &mut [f32]) {
        let (pitch, padded) = (singles.len() / GROUP_ROWS, self.biases.len());
        dispatch!(simd => for (index, strip) in self.strips.chunks_exact(self.strip * self.origin.len()).enumerate() {
            let biases = &self.biases[index * self.strip..];
            for first in (0..len).step_by(TILE_ROWS) {
                let (rows, out) = (&singles[first * pitch..], &mut scores[first * padded + index * self.strip..]);
                if self.strip == lanes(simd) {
                    tile::<_, 1>(simd, rows, pitch, strip, biases, out, padded);
                } else {
                    tile::<_, 2>(simd, rows, pitch, strip, biases, out, padded);
                }
            }
        });
    }

    /// The nearest centre of a row with these scores and this squared norm in the screen's units.
    #[inline(always)]
    fn choose<S: Simd, T: Real>(
        &self,
        simd: S,
        centres: &Centres,
        row: &[T],
        norm: f32,
        scores: &[f32],
    ) -> usize {
        let lanes = S::f32s::LEN;
        let mut least = S::f32s::splat(simd, f32::INFINITY);
        for scores in scores.chunks_exact(lanes) {
            least = least.min(S::f32s::from_slice(simd, scores));
        }
        // The leader's squared norm is at most 4 (norm + |least|). An overflow rules out nothing.
        let least = least.reduce_min();
        let bar = least + self.error * (9.0 * norm + 8.0 * least.abs()) + 1e-30;
        let (mut found, mut leader) = (0, 0);
        for (run, scores) in scores.chunks_exact(lanes).enumerate() {
            let close = S::f32s::from_slice(simd, scores).simd_le(bar).to_bitmask();
            found += close.count_ones();
            let first = run * lanes + close.trailing_zeros() as usize;
            leader = std::hint::select_unpredictable(close != 0, first, leader);
        }
        if found == 1 && bar.is_finite() {
            return leader;
        }
        let mut best = (0, f64::INFINITY);
        for (centre, &score) in scores[..centres.count()].iter().enumerate() {
            if score <= bar || !bar.is_finite() {
                let distance = centres.distance(simd, row, centre);
                best = if distance < best.1 { (centre, distance) } else { best };
            }
        }
        best.0
    }
}

#[inline(always)]
fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// Scores [`TILE_ROWS`] rows against a strip of `VECTORS` vectors of centres.
#[inline(always)]
fn tile<S: Simd, const VECTORS: usize>(
    simd: S,
    rows: &[f32],
    pitch: usize,
    strip: &[f32],
    biases: &[f32],
    out: &mut [f32],
    out_pitch: usize,
) {
    let lanes = S::f32s::LEN;
    let width = strip.len() / (VECTORS * lanes);
    let mut lines = [&rows[..width]; TILE_ROWS];
    let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; TILE_ROWS];
    for row in 0..TILE_ROWS {
        lines[row] = &rows[row * pitch..][..width];
        for vector in 0..VECTORS {
            sums[row][vector] = S::f32s::from_slice(simd, &biases[vector * lanes..][..lanes]);
        }
    }
    for (column, centres) in (0..width).zip(strip.chunks_exact(VECTORS * lanes)) {
        for vector in 0..VECTORS {
            let centres = S::f32s::from_slice(simd, &centres[vector * lanes..][..lanes]);
            for row in 0..TILE_ROWS {
                sums[row][vector] = centres.mul_add(lines[row][column], sums[row][vector]);
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        for (vector, sum) in sums.iter().enumerate() {
            sum.store_slice(&mut out[row * out_pitch + vector * lanes..][..lanes]);
        }
    }
}

/// As [`Centres::assign`], for dense rows of fewer than eight columns. They are too short to fill
/// a vector, so each lane takes a row.
pub fn assign_short<T: Real>(
    centres: &Centres,
    rows: Dense<T>,
    labels: &mut [u32],
    distances: &mut [f64],
) {
    let (all, width) = (centres.to_vec(), rows.width);
    let groups = rows.values.chunks(8 * width).zip(labels.chunks_mut(8));
    let mut distances = distances.chunks_mut(8);
    dispatch!(simd => for (values, labels) in groups {
        let (zeros, mut columns) = (f64x8::splat(simd, 0.0), [f64x8::splat(simd, 0.0); 8]);
        for (j, column) in columns[..width].iter_mut().enumerate() {
            let value = |lane: usize| values[(lane * width + j).min(values.len() - 1)].into();
            *column = f64x8::load_array(simd, [value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)]);
        }
        let (mut least, mut best, mut number) = (f64x8::splat(simd, f64::INFINITY), zeros, zeros);
        for centre in all.chunks_exact(width) {
            let mut distance = zeros;
            for (&column, &coordinate) in columns.iter().zip(centre) {
                distance += (column - coordinate) * (column - coordinate);
            }
            best = distance.simd_lt(least).select(number, best);
            (least, number) = (least.min(distance), number + 1.0);
        }
        for (label, best) in labels.iter_mut().zip(best.to_array()) {
            *label = best as u32;
        }
        for (out, least) in distances.next().unwrap_or_default().iter_mut().zip(least.to_array()) {
            *out = least;
        }
    });
}
