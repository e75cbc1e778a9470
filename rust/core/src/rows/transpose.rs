//! From columns to rows, eight by eight.

use std::ops::Range;

use super::{Array, Matrix, Real};
use crate::dispatch;
use crate::simd::{self, Simd, SimdBase};

impl<'a> Matrix<'a> {
    /// Whether it is dense and lies column by column, like a data frame.
    pub fn is_by_column(&self) -> bool {
        match self {
            Self::Array(array) => array.is_by_column() && array.width > 1 && array.len > 1,
            Self::Columns(arrays) => arrays.iter().all(Array::is_by_column),
            Self::Csr(_) => false,
        }
    }

    /// Converts the given rows of a matrix that [`Self::is_by_column`] into `out`, in C order.
    pub(super) fn transpose_to<T: Real>(&self, rows: Range<usize>, out: &mut [T]) {
        let (width, mut spares) = (self.width(), <[Vec<T>; 8]>::default());
        let all = self.arrays().iter().flat_map(|array| (0..array.width).map(|j| array.column(j)));
        let columns: Vec<Array> = all.collect();
        if width < 8 || rows.len() < 8 {
            let out =
                |(j, column): (usize, &Array)| column.copy_to(rows.clone(), &mut out[j..], width);
            return columns.iter().enumerate().filter(|_| !rows.is_empty()).for_each(out);
        }
        // The last eight may overlap the ones before.
        for first in (0..width).step_by(8).map(|first| first.min(width - 8)) {
            let mut eight = [&[][..]; 8];
            for ((values, spare), column) in
                eight.iter_mut().zip(&mut spares).zip(&columns[first..])
            {
                *values = column.read(rows.clone(), spare);
            }
            dispatch!(simd => transpose(simd, eight, &mut out[first..], width));
        }
    }
}

/// Writes eight columns of at least eight values into rows that start `pitch` apart.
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
