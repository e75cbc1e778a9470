//! The whole input of a call, handed to learners in checked, cache-sized blocks.

use std::ops::Range;

use super::csr::IndexScratch;
use super::{Array, Csr, Dense, Precision, Real, Rows};
use crate::base::simd;
use crate::{Error, Result, dispatch};

/// The largest magnitude accepted in a feature, target or weight. Products of several such
/// values still fit an `f64`, and the values themselves an `f32`.
pub const MAX_MAGNITUDE: f64 = 1e30;

const BLOCK_BYTES: usize = 128 << 10;
const BLOCK_ROWS: Range<usize> = 16..2048;

/// Rows of numbers as the caller holds them.
#[derive(Clone, Debug)]
pub enum Matrix<'a> {
    /// One dense array.
    Array(Array<'a>),
    /// Dense arrays of equal length side by side, such as the columns of a data frame.
    Columns(Vec<Array<'a>>),
    /// A sparse matrix.
    Csr(Csr<'a>),
}

/// Reused buffers for rows that cannot be read in place.
#[derive(Default)]
pub struct Block {
    pub(super) singles: Vec<f32>,
    pub(super) doubles: Vec<f64>,
    pub(super) indices: IndexScratch,
}

impl<'a> Matrix<'a> {
    pub(super) fn arrays(&self) -> &[Array<'a>] {
        match self {
            Self::Array(array) | Self::Csr(Csr { values: array, .. }) => {
                std::slice::from_ref(array)
            }
            Self::Columns(arrays) => arrays,
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        match self {
            Self::Csr(csr) => csr.len(),
            _ => self.arrays().iter().map(|array| array.len).min().unwrap_or(0),
        }
    }

    /// Whether there is no row.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        match self {
            Self::Csr(csr) => csr.width,
            _ => self.arrays().iter().map(|array| array.width).sum(),
        }
    }

    /// The number of stored values.
    pub fn entries(&self) -> usize {
        self.arrays().iter().map(|array| array.len * array.width).sum()
    }

    /// Single if every value is an `f32`.
    pub fn precision(&self) -> Precision {
        let single = self.arrays().iter().all(|array| array.precision() == Precision::Single);
        if single { Precision::Single } else { Precision::Double }
    }

    /// How many rows make a block that stays in cache between its check and its use.
    pub fn block_len(&self) -> usize {
        let row_bytes = (8 * self.entries()).div_ceil(self.len().max(1)).max(1);
        let fewest = BLOCK_ROWS.start.min((32 * BLOCK_BYTES).div_ceil(row_bytes));
        (BLOCK_BYTES / row_bytes).clamp(fewest, BLOCK_ROWS.end)
    }

    /// Splits `rows` into blocks.
    pub fn blocks(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let len = self.block_len();
        let end = rows.end;
        rows.step_by(len).map(move |start| start..end.min(start + len))
    }

    /// One of [`Self::blocks`], checked: in place where the layout allows, otherwise in `scratch`.
    pub fn block(&self, rows: Range<usize>, scratch: &'a mut Block) -> Result<Rows<'a>> {
        self.read(rows, scratch, true)
    }

    /// Like [`Self::block`], for a learner that validates the values and sparse columns itself.
    pub fn unchecked_block(&self, rows: Range<usize>, scratch: &'a mut Block) -> Result<Rows<'a>> {
        self.read(rows, scratch, false)
    }

    pub(crate) fn read(
        &self,
        rows: Range<usize>,
        scratch: &'a mut Block,
        check: bool,
    ) -> Result<Rows<'a>> {
        match self.precision() {
            Precision::Single => {
                self.block_of(rows, &mut scratch.indices, &mut scratch.singles, check)
            }
            Precision::Double => {
                self.block_of(rows, &mut scratch.indices, &mut scratch.doubles, check)
            }
        }
    }

    /// Has `fill` write each array's part of the rows `out`, given from its first column on.
    pub(super) fn side_by_side<T>(&self, out: &mut [T], fill: impl Fn(&Array, &mut [T])) {
        let mut column = 0;
        for array in self.arrays() {
            let Some(out) = out.get_mut(column..).filter(|out| !out.is_empty()) else { return };
            fill(array, out);
            column += array.width;
        }
    }

    fn block_of<T: Real>(
        &self,
        rows: Range<usize>,
        indices: &'a mut IndexScratch,
        buffer: &'a mut Vec<T>,
        check: bool,
    ) -> Result<Rows<'a>> {
        let width = self.width();
        let values = match self {
            Self::Csr(csr) => return csr.block::<T>(rows, indices, buffer, check).map(Rows::from),
            _ if self.is_by_column() => {
                buffer.resize(rows.len() * width, T::default());
                self.transpose_to(rows.clone(), buffer);
                buffer
            }
            Self::Array(array) => array.read(rows.clone(), buffer),
            Self::Columns(_) => {
                buffer.resize(rows.len() * width, T::default());
                self.side_by_side(buffer, |array, out| array.copy_to(rows.clone(), out, width));
                buffer
            }
        };
        if check {
            check_values("X", values, rows.start, Some(width))?;
        }
        Ok(Rows::from(Dense { values, width }))
    }
}

/// Refuses NaN, infinity and values past [`MAX_MAGNITUDE`] in rows of `width` (a vector if `None`).
#[inline]
pub fn check_values<T: Real>(
    name: &str,
    values: &[T],
    first_row: usize,
    width: Option<usize>,
) -> Result<()> {
    let Some(at) = first_bad_value(values) else { return Ok(()) };
    let row = first_row + at / width.unwrap_or(1);
    Err(bad_value(name, row, width.map(|width| at % width), values[at].into()))
}

#[inline]
pub(super) fn first_bad_value<T: Real>(values: &[T]) -> Option<usize> {
    let limit = T::of(MAX_MAGNITUDE);
    if dispatch!(simd => simd::all_within(simd, values, limit)) {
        return None;
    }
    values.iter().position(|value| !(-limit..=limit).contains(value))
}

/// Names a refused value and its remedy.
pub fn describe_bad_value(value: f64) -> (String, &'static str) {
    if value.is_nan() {
        ("NaN".into(), "fill it in or drop the row")
    } else if value.is_infinite() {
        ("infinity".into(), "clip it or drop the row")
    } else {
        (format!("{value:e}, past the limit of ±{MAX_MAGNITUDE:e},"), "rescale the data")
    }
}

#[cold]
pub(super) fn bad_value(name: &str, row: usize, column: Option<usize>, value: f64) -> Error {
    let (what, remedy) = describe_bad_value(value);
    let column = column.map(|column| format!(", column {column}")).unwrap_or_default();
    Error::Input(format!("Input {name} contains {what} at row {row}{column}; {remedy}"))
}
