//! Rows of numbers, borrowed from wherever they lie.

mod array;
mod columns;
mod csr;
mod matrix;
mod pick;

use std::ops::Range;

use bytemuck::cast_slice;

pub use crate::base::linalg::Dense;
pub use crate::base::real::{Precision, Real};
use crate::base::simd;
pub use array::{Array, NumberType};
pub use csr::{Csr, Indices};
pub use matrix::{Block, MAX_MAGNITUDE, Matrix, check_values, describe_bad_value};
pub use pick::GATHERED_ENTRIES;

impl<'a, T: Real> From<Dense<'a, T>> for Rows<'a> {
    #[inline]
    fn from(Dense { values, width }: Dense<'a, T>) -> Self {
        match T::PRECISION {
            Precision::Single => Self::Dense32(Dense { values: cast_slice(values), width }),
            Precision::Double => Self::Dense64(Dense { values: cast_slice(values), width }),
        }
    }
}

impl<'a, T: Real> From<Sparse<'a, T>> for Rows<'a> {
    #[inline]
    fn from(Sparse { starts, indices, values }: Sparse<'a, T>) -> Self {
        match T::PRECISION {
            Precision::Single => {
                Self::Sparse32(Sparse { starts, indices, values: cast_slice(values) })
            }
            Precision::Double => {
                Self::Sparse64(Sparse { starts, indices, values: cast_slice(values) })
            }
        }
    }
}

/// Consecutive sparse rows.
///
/// Indices come in any order. They repeat within a row only where an encoder's hashes collide.
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a, T> {
    /// Row `i` is `starts[i]..starts[i + 1]` of the other two slices.
    pub starts: &'a [u32],
    /// The column of each entry.
    pub indices: &'a [u32],
    /// The value of each entry.
    pub values: &'a [T],
}

/// The stored entries of one sparse row.
#[derive(Clone, Copy, Debug)]
pub struct SparseRow<'a, T> {
    /// The column of each entry.
    pub indices: &'a [u32],
    /// The value of each entry.
    pub values: &'a [T],
}

/// A batch of rows in one of the four forms that learners read.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Rows<'a> {
    Dense32(Dense<'a, f32>),
    Dense64(Dense<'a, f64>),
    Sparse32(Sparse<'a, f32>),
    Sparse64(Sparse<'a, f64>),
}

/// One row of [`Rows`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Row<'a> {
    Dense32(&'a [f32]),
    Dense64(&'a [f64]),
    Sparse32(SparseRow<'a, f32>),
    Sparse64(SparseRow<'a, f64>),
}

impl<'a, T> Dense<'a, T> {
    /// Row `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.values[index * self.width..][..self.width]
    }

    fn slice(&self, rows: Range<usize>) -> Self {
        Self { values: &self.values[rows.start * self.width..rows.end * self.width], ..*self }
    }
}

impl<'a, T> Sparse<'a, T> {
    /// Row `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> SparseRow<'a, T> {
        let entries = self.starts[index] as usize..self.starts[index + 1] as usize;
        SparseRow { indices: &self.indices[entries.clone()], values: &self.values[entries] }
    }

    fn slice(&self, rows: Range<usize>) -> Self {
        Self { starts: &self.starts[rows.start..=rows.end], ..*self }
    }
}

impl<'a> Rows<'a> {
    /// The number of rows.
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Dense32(rows) => rows.values.len() / rows.width,
            Self::Dense64(rows) => rows.values.len() / rows.width,
            Self::Sparse32(rows) => rows.starts.len() - 1,
            Self::Sparse64(rows) => rows.starts.len() - 1,
        }
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The width of an encoder's dense rows, which can grow. It is 0 for any others.
    #[inline]
    pub fn dense_width(&self) -> usize {
        if let Self::Dense64(rows) = self { rows.width } else { 0 }
    }

    /// Row `index`.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'a> {
        match self {
            Self::Dense32(rows) => Row::Dense32(rows.row(index)),
            Self::Dense64(rows) => Row::Dense64(rows.row(index)),
            Self::Sparse32(rows) => Row::Sparse32(rows.row(index)),
            Self::Sparse64(rows) => Row::Sparse64(rows.row(index)),
        }
    }

    /// The rows as values of type `T`: in place if they are stored so, otherwise in `buffer`.
    /// Sparse rows get `width` columns.
    #[inline]
    pub fn to_dense<T: Real>(&self, width: usize, buffer: &'a mut Vec<T>) -> Dense<'a, T> {
        let (all, width) = match *self {
            Self::Dense32(rows) => (Row::Dense32(rows.values), rows.width),
            Self::Dense64(rows) => (Row::Dense64(rows.values), rows.width),
            _ => {
                buffer.clear();
                buffer.resize(self.len() * width, T::default());
                for (index, dense) in buffer.chunks_exact_mut(width).enumerate() {
                    self.row(index).for_each(|column, value| dense[column] += T::of(value));
                }
                return Dense { values: buffer, width };
            }
        };
        Dense { values: all.to_dense(0, buffer), width }
    }

    /// A run of the rows.
    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Dense32(rows) => Self::Dense32(rows.slice(range)),
            Self::Dense64(rows) => Self::Dense64(rows.slice(range)),
            Self::Sparse32(rows) => Self::Sparse32(rows.slice(range)),
            Self::Sparse64(rows) => Self::Sparse64(rows.slice(range)),
        }
    }
}

impl<'a> Row<'a> {
    /// Hands `work` this row as a batch of one.
    #[inline]
    pub fn as_rows<T>(&self, work: impl FnOnce(Rows) -> T) -> T {
        match *self {
            Self::Dense32(values) => work(Rows::Dense32(Dense { values, width: values.len() })),
            Self::Dense64(values) => work(Rows::Dense64(Dense { values, width: values.len() })),
            Self::Sparse32(SparseRow { indices, values }) => {
                work(Rows::Sparse32(Sparse { starts: &[0, values.len() as u32], indices, values }))
            }
            Self::Sparse64(SparseRow { indices, values }) => {
                work(Rows::Sparse64(Sparse { starts: &[0, values.len() as u32], indices, values }))
            }
        }
    }

    /// The number of stored entries.
    #[inline(always)]
    pub fn entries(&self) -> usize {
        match self {
            Self::Dense32(values) | Self::Sparse32(SparseRow { values, .. }) => values.len(),
            Self::Dense64(values) | Self::Sparse64(SparseRow { values, .. }) => values.len(),
        }
    }

    /// Starts loading `table[column * pitch]` for each column of a sparse row, if that helps.
    #[inline(always)]
    pub fn prefetch_from<T>(&self, table: &[T], pitch: usize) {
        if let Self::Sparse32(SparseRow { indices, .. }) | Self::Sparse64(SparseRow { indices, .. }) =
            self
            && simd::outgrows_cache(table)
        {
            simd::prefetch_each(table, indices, pitch);
        }
    }

    /// Visits each stored entry as `(column, value)`; in a dense row, that includes zeros.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, f64)) {
        // Plain loops: `Iterator::for_each` is not always inlined, and then loses the CPU features.
        macro_rules! each {
            ($columns:expr, $values:expr) => {
                for (column, &value) in $columns.zip($values) {
                    visit(column, value.into());
                }
            };
        }
        match *self {
            Self::Dense32(row) => each!(0..row.len(), row),
            Self::Dense64(row) => each!(0..row.len(), row),
            Self::Sparse32(row) => each!(row.indices.iter().map(|&j| j as usize), row.values),
            Self::Sparse64(row) => each!(row.indices.iter().map(|&j| j as usize), row.values),
        }
    }

    /// The row as `width` values of type `T`: in place if it is stored so, otherwise in `buffer`.
    #[inline(always)]
    pub fn to_dense<T: Real>(&self, width: usize, buffer: &'a mut Vec<T>) -> &'a [T] {
        match (*self, T::PRECISION) {
            (Self::Dense32(row), Precision::Single) => return bytemuck::cast_slice(row),
            (Self::Dense64(row), Precision::Double) => return bytemuck::cast_slice(row),
            _ => buffer.clear(),
        }
        match *self {
            Self::Dense32(row) => buffer.extend(row.iter().map(|&x| T::of(x.into()))),
            Self::Dense64(row) => buffer.extend(row.iter().map(|&x| T::of(x))),
            _ => {
                buffer.resize(width, T::default());
                self.for_each(|j, x| buffer[j] += T::of(x));
            }
        }
        buffer
    }
}
