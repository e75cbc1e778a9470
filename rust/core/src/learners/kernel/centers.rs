//! Stored points, laid out so that a row meets many of them at once.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::linalg::{Ahead, Strip, TILE_ROWS, Term, has_wide_tiles};
use crate::base::simd::{self, Simd, SimdBase, SimdFloat};
use crate::base::table::Table;
use crate::data::rows::{Dense, Real, Rows};
use crate::learn::value::Value;
use crate::{Error, Result, dispatch};

/// Rows are taken this many at a time, so that their sums stay in cache.
const CHUNK_ROWS: usize = 4 * TILE_ROWS;

/// What is summed over the features of a row `x` and a point `c`.
#[derive(Clone, Copy, PartialEq)]
pub enum Sum {
    /// `x·c`.
    Products,
    /// `|x - c|²`.
    SquaredGaps,
    /// `Σ|x - c|`.
    AbsoluteGaps,
}

/// A growing list of points.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Centers<T: Real = f64> {
    width: usize,
    len: usize,
    /// Indexed by group, feature and place in the group.
    values: Table<T>,
}

/// Reused buffers for the sums of some rows.
#[derive(Clone, Default)]
pub struct Scratch<T = f64> {
    dense: Vec<T>,
    sums: Vec<T>,
}

impl<T: Real> Scratch<T> {
    /// Its first `len` sums.
    #[inline]
    pub fn sums(&mut self, len: usize) -> &mut [T] {
        aligned(&mut self.sums, len)
    }
}

/// `len` values of `scratch` that start on a cache line, so that no vector straddles two.
#[inline]
fn aligned<T: Real>(scratch: &mut Vec<T>, len: usize) -> &mut [T] {
    let slack = 64 / size_of::<T>();
    scratch.resize(len + slack, T::default());
    let start = scratch.as_ptr().align_offset(64).min(slack);
    &mut scratch[start..][..len]
}

/// Splits `rows` into runs that suit [`Centers::sums`].
pub fn chunks(rows: Rows<'_>) -> impl Iterator<Item = (Range<usize>, Rows<'_>)> {
    let len = rows.len();
    let ranges = (0..len).step_by(CHUNK_ROWS).map(move |start| start..len.min(start + CHUNK_ROWS));
    ranges.map(move |range| (range.clone(), rows.slice(range)))
}

/// Refuses `count` points, set by the parameter `name`, if `each` values per point cannot fit.
pub fn check_fits(name: &str, count: usize, each: usize) -> Result<()> {
    let fits = Table::<f64>::zeros(&[count, each]).map(drop);
    fits.map_err(|error| Error::TooLarge(format!("{error}, or a smaller {name}")))
}

impl<T: Real> Centers<T> {
    /// Points lie side by side in groups of this many: four of the widest vectors.
    const GROUP: usize = 256 / size_of::<T>();

    /// No points yet.
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { width, len: 0, values: Table::zeros(&[Self::GROUP, width])? })
    }

    /// The number of features.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of points.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many sums a row gets: one per point, then some that mean nothing.
    #[inline]
    pub fn pitch(&self) -> usize {
        self.len.max(1).next_multiple_of(Self::GROUP)
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.values.bytes()
    }

    #[inline]
    fn start(&self, index: usize) -> usize {
        index / Self::GROUP * Self::GROUP * self.width + index % Self::GROUP
    }

    /// Replaces point `index`, or adds one if that is the next.
    #[inline]
    pub fn set(&mut self, index: usize, point: &[f64]) -> Result<()> {
        let start = self.start(index);
        if start >= self.values.len() {
            let mut values = Table::zeros(&[2, self.values.len()])?;
            values[..start].copy_from_slice(&self.values);
            self.values = values;
        }
        for (stored, &value) in self.values[start..].iter_mut().step_by(Self::GROUP).zip(point) {
            *stored = T::of(value);
        }
        self.len = self.len.max(index + 1);
        Ok(())
    }

    /// Gives every point zeros up to `width` features.
    pub fn widen(&mut self, width: usize) -> Result<()> {
        self.values.widen(Self::GROUP * self.width, Self::GROUP * width)?;
        self.width = width;
        Ok(())
    }

    /// The features of point `index`.
    pub fn point(&self, index: usize) -> impl Iterator<Item = f64> {
        self.values[self.start(index)..]
            .iter()
            .step_by(Self::GROUP)
            .take(self.width)
            .map(|&x| x.into())
    }

    /// A copy in single precision.
    pub fn to_singles(&self) -> Result<Centers<f32>> {
        let mut copy = Centers::new(self.width)?;
        for index in 0..self.len {
            copy.set(index, &self.point(index).collect::<Vec<_>>())?;
        }
        Ok(copy)
    }

    /// A row per point.
    pub fn to_value(&self) -> Result<Value> {
        Value::array(vec![self.len, self.width], (0..self.len).flat_map(|index| self.point(index)))
    }

    /// [`Self::pitch`] sums for each row. A row's sums do not depend on the rows beside it.
    pub fn sums<'a>(&self, sum: Sum, rows: Rows, scratch: &'a mut Scratch<T>) -> &'a mut [T] {
        if sum == Sum::Products {
            return self.products(rows, scratch);
        }
        let (dense, out) = self.prepare(rows, scratch);
        dispatch!(simd => match sum {
            Sum::SquaredGaps => self.sweep(simd, dense, out, #[inline(always)] |c, x, sum| {
                (c - x).mul_add(c - x, sum)
            }),
            _ => self.sweep(simd, dense, out, #[inline(always)] |c, x, sum| (c - x).abs() + sum),
        });
        out
    }

    /// [`Self::sums`] of products, which skip the zeros of sparse rows.
    /// That makes Fourier features of such rows 12 times as fast.
    pub fn products<'a>(&self, rows: Rows, scratch: &'a mut Scratch<T>) -> &'a mut [T] {
        if matches!(rows, Rows::Dense32(_) | Rows::Dense64(_)) {
            let (dense, out) = self.prepare(rows, scratch);
            dispatch!(simd => self.sweep(simd, dense, out, #[inline(always)] |c, x, sum| c.mul_add(x, sum)));
            return out;
        }
        let sums = scratch.sums(rows.len() * self.pitch());
        sums.fill(T::default());
        let groups = self.values.chunks_exact(Self::GROUP * self.width);
        dispatch!(simd => for (index, out) in sums.chunks_exact_mut(self.pitch()).enumerate() {
            rows.row(index).for_each(#[inline(always)] |feature, value| {
                for (group, out) in groups.clone().zip(out.chunks_exact_mut(Self::GROUP)) {
                    simd::axpy(simd, T::of(value), &group[feature * Self::GROUP..], out);
                }
            });
        });
        sums
    }

    /// The rows as dense values, and a buffer for their sums.
    #[inline]
    fn prepare<'a: 'b, 'b>(
        &self,
        rows: Rows<'b>,
        scratch: &'a mut Scratch<T>,
    ) -> (&'b [T], &'a mut [T]) {
        let dense = rows.to_dense(self.width, &mut scratch.dense).values;
        (dense, aligned(&mut scratch.sums, rows.len() * self.pitch()))
    }

    #[inline(always)]
    fn sweep<S: Simd>(&self, simd: S, rows: &[T], out: &mut [T], term: impl Term<T::Native<S>>) {
        let width = self.width;
        let pitch = self.pitch();
        let values = &*self.values;
        let rows = Dense { values: rows, width };
        let len = out.len() / pitch;
        let vectors = if len == 1 || has_wide_tiles::<S>() { 4 } else { 2 };
        let mut first = 0;
        let step = vectors * T::Native::<S>::LEN;
        while first < self.len && len > 0 {
            let skip = first % Self::GROUP;
            let points = &values[(first - skip) * width..];
            let out = &mut out[first..];
            let mut strip =
                Strip { points, stride: Self::GROUP, skip, width, rows, len, out, pitch };
            // The next group, or the first for the next rows. A chunk's tiles fetch all of it.
            let next = (first / Self::GROUP + 1) * Self::GROUP;
            let ahead = &mut Ahead::new(values, if next < self.len { next * width } else { 0 }, 64);
            match len {
                1 => strip.tile::<S, 1, 4>(simd, 0, ahead, term),
                _ if const { has_wide_tiles::<S>() } => strip.sweep::<S, 4>(simd, ahead, term),
                _ => strip.sweep::<S, 2>(simd, ahead, term),
            }
            first += step;
        }
    }
}
