//! The nearest centre of many dense rows at once, by a distance prefilter.
//! It makes k-means 1.8 to 4.8 times as fast.

use super::centres::Centres;
use super::frame::Frame;
use crate::base::linalg::{self, Ahead, Strip, TILE_ROWS};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{Select, Simd, SimdBase, SimdFloat};
use crate::base::table::Table;
use crate::data::rows::{Dense, Real, Rows};
use crate::dispatch;

/// The most singles in a vector.
const MOST_LANES: usize = 16;
/// Rows that meet one strip of centres while it is in the cache: whole tiles and whole vectors.
const GROUP_ROWS: usize = 8 * TILE_ROWS;

/// The centres in single precision, to rule out all but the nearest few at twice the speed.
pub struct Prefilter {
    origin: Vec<f64>,
    /// Brings the centres to a size near 1.
    zoom: f64,
    /// The negated centres, as `[strip][feature][centre]`. A strip has two vectors of centres;
    /// the last may have one.
    strips: Table<f32>,
    /// Half of each centre's squared norm, less its rounding error; infinite for padding.
    biases: Vec<f32>,
    /// Bounds the rounding error of a score, relative to the squared norms in it.
    error: f32,
}

impl Prefilter {
    pub fn new(centres: &Centres) -> Self {
        let frame = Frame::new(centres);
        let width = centres.width();
        let count = centres.count();
        let zoom =
            1.0 / linalg::power_of_two(frame.norms.iter().fold(0.0, |a, &b| b.max(a)).sqrt());
        let lanes = dispatch!(simd => lanes(simd));
        let strip = 2 * lanes;
        let padded = count.next_multiple_of(lanes);
        let mut strips = Table::<f32>::of_len(padded * width);
        for (rows, out) in frame.centres.chunks(strip * width).zip(strips.chunks_mut(strip * width))
        {
            let stride = out.len() / width;
            for (lane, centre) in rows.chunks_exact(width).enumerate() {
                for (out, value) in out.chunks_exact_mut(stride).zip(centre) {
                    out[lane] = (-zoom * value) as f32;
                }
            }
        }
        let error = 0.6 * (width + 4) as f32 * f32::EPSILON;
        let bias = |norm: &f64| ((0.5 - f64::from(error)) * (norm * zoom * zoom)) as f32;
        let mut biases: Vec<f32> = frame.norms.iter().map(bias).collect();
        biases.resize(padded, f32::INFINITY);
        Self { origin: frame.origin, zoom, strips, biases, error }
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
        let width = rows.width;
        let padded = self.biases.len();
        let pitch = width.next_multiple_of(MOST_LANES);
        // Long rows would push the centres out of the cache, unless those are larger still.
        let tiles = ((1 << 12) / width).max(padded / 32).clamp(1, GROUP_ROWS / TILE_ROWS);
        let most = labels.len().min(tiles * TILE_ROWS);
        let mut scratch = Table::<f32>::of_len(most * (pitch + padded));
        let (singles, scores) = scratch.split_at_mut(most * pitch);
        // A group's tiles fetch the next group between them.
        let strips = dispatch!(simd => padded.div_ceil(2 * lanes(simd)));
        let mut first = 0;
        let step = (TILE_ROWS * size_of::<T>()).div_ceil(strips);
        while first < labels.len() {
            let left = labels.len() - first;
            let len =
                if left <= most { left } else { most.min(left.div_ceil(2).next_multiple_of(2)) };
            let labels = &mut labels[first..][..len];
            let values = &rows.values[first * width..][..len * width];
            let pairs = values.chunks_exact(width).zip(singles.chunks_exact_mut(pitch));
            dispatch!(simd => for (row, out) in pairs {
                self.narrow(simd, row, out);
            });
            let singles = Dense { values: &singles[..len * pitch], width: pitch };
            self.find(singles, Ahead::new(values, values.len(), step), scores, labels, &|index, centre| {
                dispatch!(simd => centres.distance(simd, rows.row(first + index), centre))
            });
            if let Some(distances) = distances.get_mut(first..first + len) {
                let found = values.chunks_exact(width).zip(labels);
                dispatch!(simd => for (out, (row, label)) in distances.iter_mut().zip(found) {
                    *out = centres.distance(simd, row, *label as usize);
                });
            }
            first += len;
        }
    }

    #[inline(always)]
    fn narrow<S: Simd, T: Real>(&self, simd: S, row: &[T], out: &mut [f32]) {
        let out = &mut out[..row.len()];
        let runs = row.as_chunks().0.iter().zip(self.origin.as_chunks().0);
        for ((row, origin), out) in runs.zip(out.as_chunks_mut().0) {
            *out = self.narrow_run(simd, row, origin);
        }
        // The last run overlaps the one before, which is cheaper than a scalar tail.
        if let (Some(row), Some(origin), Some(out)) =
            (row.last_chunk(), self.origin.last_chunk(), out.last_chunk_mut())
        {
            *out = self.narrow_run(simd, row, origin);
        }
    }

    #[inline(always)]
    fn narrow_run<S: Simd, T: Real>(&self, simd: S, row: &[T; 8], origin: &[f64; 8]) -> [f32; 8] {
        let row = f64x8::from_fn(
            simd,
            #[inline(always)]
            |lane| row[lane].into(),
        );
        let zoomed = (row - f64x8::load_array(simd, *origin)) * self.zoom;
        std::array::from_fn(
            #[inline(always)]
            |lane| zoomed[lane] as f32,
        )
    }

    /// Scores a group of rows, and writes the nearest centre of each. Where the scores are too
    /// close to tell, it asks for the `distance` from a row to a centre.
    fn find(
        &self,
        rows: Dense<f32>,
        ahead: Ahead,
        scores: &mut [f32],
        labels: &mut [u32],
        distance: &dyn Fn(usize, usize) -> f64,
    ) {
        dispatch!(simd => self.score(simd, rows, labels.len(), ahead, scores));
        dispatch!(simd => self.choose(simd, rows, scores, labels, distance));
    }

    /// Writes `-row · centre` for each of `len` rows and each centre.
    #[inline(always)]
    fn score<S: Simd>(
        &self,
        simd: S,
        rows: Dense<f32>,
        len: usize,
        mut ahead: Ahead,
        scores: &mut [f32],
    ) {
        let width = self.origin.len();
        let pitch = self.biases.len();
        for (index, points) in self.strips.chunks(2 * lanes(simd) * width).enumerate() {
            let first = index * 2 * lanes(simd);
            let out = &mut scores[first..];
            let stride = lanes(simd);
            if pitch - first == stride {
                let mut strip = Strip { points, stride, skip: 0, width, rows, len, out, pitch };
                strip.sweep::<_, 1>(
                    simd,
                    &mut ahead,
                    #[inline(always)]
                    |c, x, sum| c.mul_add(x, sum),
                );
            } else {
                let mut strip =
                    Strip { points, stride: 2 * stride, skip: 0, width, rows, len, out, pitch };
                strip.sweep::<_, 2>(
                    simd,
                    &mut ahead,
                    #[inline(always)]
                    |c, x, sum| c.mul_add(x, sum),
                );
            }
        }
    }

    #[inline(always)]
    fn choose<S: Simd>(
        &self,
        simd: S,
        rows: Dense<f32>,
        scores: &[f32],
        labels: &mut [u32],
        distance: &dyn Fn(usize, usize) -> f64,
    ) {
        let pitch = self.biases.len();

        let mut races = [Race::new(simd, &[], &[], &[]); MOST_LANES];
        for (part, labels) in labels.chunks_mut(lanes(simd)).enumerate() {
            let first = part * lanes(simd);
            for (index, race) in (first..first + labels.len()).zip(&mut races) {
                *race = Race::new(
                    simd,
                    rows.row(index),
                    &scores[index * pitch..][..pitch],
                    &self.biases,
                );
            }
            let Race { least, next, leader, norm } = Race::finish(&mut races);
            // The leader's squared norm is at most 4 (norm + |least|).
            let bars = least + (norm * 9.0 + least.abs() * 8.0) * self.error + 1e-30;
            for (lane, label) in labels.iter_mut().enumerate() {
                let index = first + lane;
                let bar = bars[lane];
                *label = if next[lane] > bar {
                    leader[lane] as u32
                } else {
                    self.measure(&scores[index * pitch..], bar, &|centre| distance(index, centre))
                };
            }
        }
    }

    /// The nearest of the centres whose scores are within `bar`. An overflow rules out nothing.
    #[cold]
    fn measure(&self, scores: &[f32], bar: f32, distance: &dyn Fn(usize) -> f64) -> u32 {
        let mut best = (0, f64::INFINITY);
        for (centre, (score, bias)) in scores.iter().zip(&self.biases).enumerate() {
            if bias.is_finite() && (score + bias <= bar || !bar.is_finite()) {
                let distance = distance(centre);
                best = if distance < best.1 { (centre, distance) } else { best };
            }
        }
        best.0 as u32
    }
}

#[inline(always)]
fn lanes<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// In each lane, the two least of some scores of a row, the centre with the least, and a part of
/// the row's squared norm.
#[derive(Clone, Copy)]
struct Race<S: Simd> {
    least: S::f32s,
    next: S::f32s,
    leader: S::f32s,
    norm: S::f32s,
}

impl<S: Simd> Race<S> {
    /// One row's race, spread over the lanes.
    #[inline(always)]
    fn new(simd: S, row: &[f32], scores: &[f32], biases: &[f32]) -> Self {
        let lanes = S::f32s::LEN;
        let zero = S::f32s::splat(simd, 0.0);
        let mut norms = [zero; 2];
        let mut leader = zero;
        for values in row.chunks_exact(lanes) {
            let values = S::f32s::from_slice(simd, values);
            norms = [norms[1], values.mul_add(values, norms[0])];
        }
        let [mut least, mut next] = [S::f32s::splat(simd, f32::INFINITY); 2];
        let mut centres = S::f32s::from_fn(
            simd,
            #[inline(always)]
            |lane| lane as f32,
        );
        for (scores, biases) in scores.chunks_exact(lanes).zip(biases.chunks_exact(lanes)) {
            let scores = S::f32s::from_slice(simd, scores) + S::f32s::from_slice(simd, biases);
            leader = scores.simd_lt(least).select(centres, leader);
            (least, next) = (least.min(scores), next.min(least.max(scores)));
            centres += lanes as f32;
        }
        Self { least, next, leader, norm: norms[0] + norms[1] }
    }

    /// Joins the lanes of each row's race, so that lane `i` has the outcome of `races[i]`.
    #[inline(always)]
    fn finish(races: &mut [Self; MOST_LANES]) -> Self {
        for round in 1..=S::f32s::LEN.ilog2() {
            for pair in 0..S::f32s::LEN >> round {
                let a = races[2 * pair];
                let b = races[2 * pair + 1];
                let least = a.least.deinterleave(b.least);
                let next = a.next.deinterleave(b.next);
                let leader = a.leader.deinterleave(b.leader);
                let norm = a.norm.deinterleave(b.norm);
                races[pair] = Self {
                    least: least.0.min(least.1),
                    next: least.0.max(least.1).min(next.0.min(next.1)),
                    leader: least.1.simd_lt(least.0).select(leader.1, leader.0),
                    norm: norm.0 + norm.1,
                };
            }
        }
        races[0]
    }
}

/// As [`Centres::assign`], for dense rows of fewer than eight columns. They are too short to fill
/// a vector, so each lane takes a row, which is 7.4 times as fast.
pub fn assign_short<T: Real>(
    centres: &Centres,
    rows: Dense<T>,
    labels: &mut [u32],
    distances: &mut [f64],
) {
    let all = centres.to_vec();
    let width = rows.width;
    let groups = rows.values.chunks(8 * width).zip(labels.chunks_mut(8));
    let mut distances = distances.chunks_mut(8);
    dispatch!(simd => for (values, labels) in groups {
        let zeros = f64x8::splat(simd, 0.0);
        let mut columns = [f64x8::splat(simd, 0.0); 8];
        for (j, column) in columns[..width].iter_mut().enumerate() {
            let value = |lane: usize| values[(lane * width + j).min(values.len() - 1)].into();
            *column = f64x8::load_array(simd, [value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)]);
        }
        let mut least = f64x8::splat(simd, f64::INFINITY);
        let mut best = zeros;
        let mut number = zeros;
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
