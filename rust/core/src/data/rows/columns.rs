//! Matrices that lie column by column: turning them into rows, and multiplying them as they lie.

use std::ops::Range;

use super::{Array, Block, MAX_MAGNITUDE, Matrix, Precision, Real};
use crate::base::simd::{self, Simd, SimdBase};
use crate::{Result, dispatch};

impl<'a> Matrix<'a> {
    /// Whether it is dense and lies column by column, like a data frame.
    pub fn is_by_column(&self) -> bool {
        match self {
            Self::Array(array) => array.is_by_column() && array.width > 1 && array.len > 1,
            Self::Columns(arrays) => arrays.iter().all(Array::is_by_column),
            Self::Csr(_) => false,
        }
    }

    fn columns(&self) -> Vec<Array<'a>> {
        self.arrays().iter().flat_map(|array| (0..array.width).map(|j| array.column(j))).collect()
    }

    /// Converts the given rows of a matrix that [`Self::is_by_column`] into `out`, in C order.
    pub(super) fn transpose_to<T: Real>(&self, rows: Range<usize>, out: &mut [T]) {
        let width = self.width();
        let mut buffers = <[Vec<T>; 8]>::default();
        let columns = self.columns();
        if width < 8 || rows.len() < 8 {
            let out =
                |(j, column): (usize, &Array)| column.copy_to(rows.clone(), &mut out[j..], width);
            return columns.iter().enumerate().filter(|_| !rows.is_empty()).for_each(out);
        }
        // The last eight may overlap the ones before.
        for first in (0..width).step_by(8).map(|first| first.min(width - 8)) {
            let mut eight = [&[][..]; 8];
            for ((values, buffer), column) in
                eight.iter_mut().zip(&mut buffers).zip(&columns[first..])
            {
                *values = column.read(rows.clone(), buffer);
            }
            dispatch!(simd => transpose(simd, eight, &mut out[first..], width));
        }
    }

    /// Like [`Self::transpose_to`], for the rows at `positions`. Each value costs a cache line or
    /// so, and the speed is that of keeping many such loads under way.
    pub(super) fn gather_columns<T: Real>(&self, positions: &[u32], out: &mut [T]) {
        const AHEAD: usize = 24;
        let len = self.len();
        let width = self.width();
        let columns = self.columns();
        for (first, group) in
            (0..).step_by(8).zip(columns.chunks(8)).filter(|_| !positions.is_empty())
        {
            let lying: Option<Vec<&[T]>> = group.iter().map(|one| one.in_place(0..len)).collect();
            let Some(lying) = lying else {
                for (column, array) in (first..).zip(group) {
                    array.gather_to(positions, &mut out[column..], width);
                }
                continue;
            };
            for (index, (&row, out)) in
                positions.iter().zip(out[first..].chunks_mut(width)).enumerate()
            {
                let later = positions.get(index + AHEAD).map_or(0, |&row| row as usize);
                simd::prefetch(out, AHEAD * width + 7);
                for (out, column) in out.iter_mut().zip(&lying) {
                    simd::prefetch(column, later);
                    *out = column[row as usize];
                }
            }
        }
    }

    /// Checks the given rows of a matrix that [`Self::is_by_column`], and adds each one's product
    /// with `weights` to its place in `out`.
    pub fn add_products(&self, rows: Range<usize>, weights: &[f64], out: &mut [f64]) -> Result<()> {
        let are_valid = match self.precision() {
            Precision::Single => self.add_products_as::<f32>(rows.clone(), weights, out),
            Precision::Double => self.add_products_as::<f64>(rows.clone(), weights, out),
        };
        let mut suspects = self.blocks(rows).filter(|_| !are_valid);
        suspects.try_for_each(|rows| self.block(rows, &mut Block::default()).map(drop))
    }

    fn add_products_as<T: Real>(
        &self,
        rows: Range<usize>,
        weights: &[f64],
        out: &mut [f64],
    ) -> bool {
        let mut buffers = <[Vec<T>; 4]>::default();
        let mut largest = T::default().magnitude_bits();
        for (group, weights) in self.columns().chunks(4).zip(weights.chunks(4)) {
            // A short last group repeats columns, at weight 0.
            let mut columns = group.iter().cycle();
            let [a, b, c, d] = buffers.each_mut().map(|buffer| {
                columns.next().map_or(&[][..], |column| column.read(rows.clone(), buffer))
            });
            let weights: [f64; 4] = std::array::from_fn(|k| weights.get(k).map_or(0.0, |&w| w));
            largest = dispatch!(_ => {
                let mut largest = largest;
                for (out, (((&a, &b), &c), &d)) in out.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
                    for (x, weight) in [a, b, c, d].into_iter().zip(weights) {
                        largest = largest.max(x.magnitude_bits());
                        *out += weight * x.into();
                    }
                }
                largest
            });
        }
        largest <= T::of(MAX_MAGNITUDE).magnitude_bits()
    }
}

/// Writes eight columns of at least eight values into rows that start `pitch` apart.
/// Doing so in tiles makes learning from a frame 1.2 to 1.5 times as fast.
#[inline(always)]
fn transpose<S: Simd, T: Real>(simd: S, columns: [&[T]; 8], out: &mut [T], pitch: usize) {
    let len = columns[0].len();
    for first in (0..len).step_by(8).map(|first| first.min(len - 8)) {
        let mut tile = [T::Eight::splat(simd, T::default()); 8];
        for (vector, column) in tile.iter_mut().zip(columns) {
            // Too many columns run side by side for the hardware to see the next block coming.
            simd::prefetch(column, first + len);
            *vector = T::Eight::from_slice(simd, &column[first..first + 8]);
        }
        for _ in 0..3 {
            let before = tile;
            for k in 0..4 {
                (tile[2 * k], tile[2 * k + 1]) = before[k].interleave(before[k + 4]);
            }
        }
        for (row, vector) in tile.iter().enumerate() {
            vector.store_slice(&mut out[(first + row) * pitch..][..8]);
        }
    }
}
