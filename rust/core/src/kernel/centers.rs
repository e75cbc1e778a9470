//! Stored points, laid out so that a row meets many of them at once.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::rls::triangle::{LANES, Lanes};
use crate::rows::Rows;
use crate::simd::{self, Simd, SimdBase, SimdFloat};
use crate::table::Table;
use crate::value::Value;
use crate::{Error, Result, dispatch};

/// Points lie side by side in groups of this many.
pub const GROUP: usize = 32;
/// This many rows share each load of a point; their sums fill the registers of AVX2.
const ROWS_AT_ONCE: usize = 3;
/// Rows are taken this many at a time, so that their sums stay in cache.
const CHUNK_ROWS: usize = 8 * ROWS_AT_ONCE;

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
pub struct Centers {
    width: usize,
    len: usize,
    /// Indexed by group, feature and place in the group.
    values: Table<f64>,
}

/// Reused room for the sums of some rows.
#[derive(Clone, Default)]
pub struct Room {
    dense: Vec<f64>,
    sums: Vec<Lanes>,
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

impl Centers {
    /// No points yet.
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { width, len: 0, values: Table::zeros(&[GROUP, width])? })
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of points.
    pub fn len(&self) -> usize {
        self.len
    }

    /// How many sums a row gets: one per point, then some that mean nothing.
    pub fn pitch(&self) -> usize {
        self.len.max(1).next_multiple_of(GROUP)
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.values.bytes()
    }

    fn start(&self, index: usize) -> usize {
        index / GROUP * GROUP * self.width + index % GROUP
    }

    /// Replaces point `index`, or adds one if that is the next.
    pub fn set(&mut self, index: usize, point: &[f64]) {
        let start = self.start(index);
        if start >= self.values.len() {
            let mut values = Table::grown(2 * self.values.len());
            values[..start].copy_from_slice(&self.values);
            self.values = values;
        }
        for (stored, &value) in self.values[start..].iter_mut().step_by(GROUP).zip(point) {
            *stored = value;
        }
        self.len = self.len.max(index + 1);
    }

    /// The features of point `index`.
    pub fn point(&self, index: usize) -> impl Iterator<Item = f64> {
        self.values[self.start(index)..].iter().step_by(GROUP).take(self.width).copied()
    }

    /// A row per point.
    pub fn to_value(&self) -> Value {
        let values = (0..self.len).flat_map(|index| self.point(index)).collect();
        Value::Doubles(values, vec![self.len, self.width])
    }

    /// [`Self::pitch`] sums for each row. A row's sums do not depend on the rows beside it.
    pub fn sums<'a>(&self, sum: Sum, rows: Rows, room: &'a mut Room) -> &'a mut [f64] {
        room.sums.resize(rows.len() * self.pitch() / LANES, [0.0; LANES]);
        let out = room.sums.as_flattened_mut();
        let dense = match rows {
            Rows::Dense64(rows) => rows.values,
            Rows::Sparse32(_) | Rows::Sparse64(_) if sum == Sum::Products => {
                self.sparse_products(rows, out);
                return out;
            }
            _ => {
                room.dense.clear();
                room.dense.resize(rows.len() * self.width, 0.0);
                for (index, dense) in room.dense.chunks_exact_mut(self.width).enumerate() {
                    rows.row(index).for_each(|feature, value| dense[feature] += value);
                }
                &room.dense
            }
        };
        dispatch!(simd => match sum {
            Sum::Products => self.sweep(simd, dense, out, #[inline(always)] |c, x, sum| {
                c.mul_add(x, sum)
            }),
            Sum::SquaredGaps => self.sweep(simd, dense, out, #[inline(always)] |c, x, sum| {
                (c - x).mul_add(c - x, sum)
            }),
            Sum::AbsoluteGaps => self.sweep(simd, dense, out, #[inline(always)] |c, x, sum| {
                (c - x).abs() + sum
            }),
        });
        out
    }

    fn sparse_products(&self, rows: Rows, out: &mut [f64]) {
        out.fill(0.0);
        let groups = self.values.chunks_exact(GROUP * self.width);
        dispatch!(simd => for (index, out) in out.chunks_exact_mut(self.pitch()).enumerate() {
            rows.row(index).for_each(#[inline(always)] |feature, value| {
                for (group, out) in groups.clone().zip(out.as_chunks_mut::<GROUP>().0) {
                    simd::axpy(simd, value, &group[feature * GROUP..][..GROUP], out);
                }
            });
        });
    }

    #[inline(always)]
    fn sweep<S: Simd>(&self, simd: S, rows: &[f64], out: &mut [f64], add: impl Add<S>) {
        let (width, pitch, len) = (self.width, self.pitch(), out.len() / self.pitch());
        let values = self.values.as_chunks::<GROUP>().0;
        for first in (0..self.len).step_by(4 * S::f64s::LEN) {
            let (group, place) = (&values[first / GROUP * width..][..width], first % GROUP);
            let mut row = 0;
            while row < len {
                let (rows, out) = (&rows[row * width..], &mut out[row * pitch + first..]);
                row += if len - row >= ROWS_AT_ONCE {
                    tile::<S, ROWS_AT_ONCE>(simd, group, place, rows, out, pitch, add)
                } else {
                    tile::<S, 1>(simd, group, place, rows, out, pitch, add)
                };
            }
        }
    }
}

/// Adds one feature's term to a sum: `(points, row, sum)`.
trait Add<S: Simd>: Fn(S::f64s, S::f64s, S::f64s) -> S::f64s + Copy {}

impl<S: Simd, F: Fn(S::f64s, S::f64s, S::f64s) -> S::f64s + Copy> Add<S> for F {}

/// The sums of `ROWS` rows with four vectors of points, from `place` on. Returns `ROWS`.
#[inline(always)]
fn tile<S: Simd, const ROWS: usize>(
    simd: S,
    group: &[[f64; GROUP]],
    place: usize,
    rows: &[f64],
    out: &mut [f64],
    pitch: usize,
    add: impl Add<S>,
) -> usize {
    let lanes = S::f64s::LEN;
    let rows: [_; ROWS] = std::array::from_fn(|row| &rows[row * group.len()..][..group.len()]);
    let mut sums = [[S::f64s::splat(simd, 0.0); 4]; ROWS];
    for (feature, points) in group.iter().enumerate() {
        let points = &points[place..][..4 * lanes];
        for (sums, row) in sums.iter_mut().zip(rows) {
            let x = S::f64s::splat(simd, row[feature]);
            for (part, sum) in sums.iter_mut().enumerate() {
                *sum = add(S::f64s::from_slice(simd, &points[part * lanes..][..lanes]), x, *sum);
            }
        }
    }
    for (row, sums) in sums.iter().enumerate() {
        for (part, sum) in sums.iter().enumerate() {
            sum.store_slice(&mut out[row * pitch + part * lanes..][..lanes]);
        }
    }
    ROWS
}
