//! A borrowed two-dimensional array of any number type and any strides.

use std::ops::Range;

use super::{Precision, Real};
use crate::base::simd;

/// The element types that can be read, in native byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum NumberType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

impl NumberType {
    /// Bytes per element.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

/// Runs an expression with `$name` standing for the Rust type of a [`NumberType`].
macro_rules! with_type {
    ($number_type:expr, $name:ident => $body:expr) => {
        with_type!($number_type, $name, $body, Bool u8, U8 u8, I8 i8, I16 i16, I32 i32, I64 i64,
            U16 u16, U32 u32, U64 u64, F32 f32, F64 f64)
    };
    ($number_type:expr, $name:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $number_type {
            $(NumberType::$variant => {
                type $name = $type;
                $body
            })*
        }
    };
}

/// Numbers as their owner laid them out. A vector is an array of one column.
#[derive(Clone, Copy, Debug)]
pub struct Array<'a> {
    /// Memory that spans every element.
    pub bytes: &'a [u8],
    /// Where in `bytes` the first element of the first row is.
    pub origin: usize,
    /// The number of rows.
    pub len: usize,
    /// The number of columns.
    pub width: usize,
    /// Bytes from one row to the next, and from one column to the next.
    pub strides: [isize; 2],
    /// The type of each element.
    pub number_type: NumberType,
}

impl<'a> Array<'a> {
    /// Views C-ordered values as rows of `width`.
    pub fn of<T: Real>(values: &'a [T], width: usize) -> Self {
        let size = size_of::<T>();
        Self {
            bytes: bytemuck::cast_slice(values),
            origin: 0,
            len: values.len().checked_div(width).unwrap_or(0),
            width,
            strides: [(width * size) as isize, size as isize],
            number_type: if size == 4 { NumberType::F32 } else { NumberType::F64 },
        }
    }

    /// The precision in which the values reach a learner.
    pub fn precision(&self) -> Precision {
        if self.number_type == NumberType::F32 { Precision::Single } else { Precision::Double }
    }

    /// Whether a column's values lie closer together than a row's.
    pub(super) fn is_by_column(&self) -> bool {
        self.width <= 1 || self.strides[1].abs() > self.strides[0].abs()
    }

    /// One of the columns.
    pub(super) fn column(&self, column: usize) -> Self {
        Self { origin: self.offset(0, column), width: 1, ..*self }
    }

    /// The given rows where they lie, if they are aligned, C-ordered values of type `T`.
    pub fn in_place<T: Real>(&self, rows: Range<usize>) -> Option<&'a [T]> {
        let wanted = Array::of::<T>(&[], self.width);
        let packed = self.number_type == wanted.number_type
            && (rows.len() <= 1 || self.strides[0] == wanted.strides[0])
            && (self.width <= 1 || self.strides[1] == wanted.strides[1]);
        let bytes = self.bytes.get(self.offset(rows.start, 0)..).filter(|_| packed)?;
        bytemuck::try_cast_slice(bytes.get(..rows.len() * self.width * size_of::<T>())?).ok()
    }

    /// The given rows in C order: in place if possible, otherwise converted into `buffer`.
    pub fn read<T: Real>(&self, rows: Range<usize>, buffer: &'a mut Vec<T>) -> &'a [T] {
        self.in_place(rows.clone()).unwrap_or_else(|| {
            buffer.resize(rows.len() * self.width, T::default());
            self.copy_to(rows, buffer, self.width);
            buffer
        })
    }

    /// Converts the given rows into `out`, whose rows start `pitch` values apart.
    #[allow(clippy::unnecessary_cast, reason = "N stands for every number type")]
    pub fn copy_to<T: Real>(&self, rows: Range<usize>, out: &mut [T], pitch: usize) {
        with_type!(self.number_type, N => self.convert(rows, out, pitch, |x: N| T::of(x as f64)))
    }

    /// Like [`Self::copy_to`], for the rows at `positions`.
    pub fn gather_to<T: Real>(&self, positions: &[u32], out: &mut [T], pitch: usize) {
        if !self.is_by_column() {
            for (&row, out) in positions.iter().zip(out.chunks_mut(pitch)) {
                self.copy_to(row as usize..row as usize + 1, out, pitch);
            }
            return;
        }
        let is_far = simd::outgrows_cache(self.bytes);
        with_type!(self.number_type, N => for column in 0..self.width {
            let bytes = self.bytes;
            let first = self.offset(0, column);
            let stride = self.strides[0];
            let offset = |row: u32| first.wrapping_add_signed(row as isize * stride);
            for (index, &row) in positions.iter().enumerate() {
                if is_far && let Some(&later) = positions.get(index + 64) {
                    simd::prefetch(bytes, offset(later));
                }
                let value: N = bytemuck::pod_read_unaligned(&bytes[offset(row)..][..size_of::<N>()]);
                out[index * pitch + column] = T::of(value as f64);
            }
        })
    }

    fn offset(&self, row: usize, column: usize) -> usize {
        self.origin
            .wrapping_add_signed(row as isize * self.strides[0] + column as isize * self.strides[1])
    }

    fn convert<N: bytemuck::Pod, T>(
        &self,
        rows: Range<usize>,
        out: &mut [T],
        pitch: usize,
        cast: impl Fn(N) -> T,
    ) {
        let size = size_of::<N>();
        // Walk along whichever axis is nearer in memory.
        let along_rows = !self.is_by_column();
        let (runs, run_len, stride, out_step) = if along_rows {
            (rows.len(), self.width, self.strides[1], 1)
        } else {
            (if rows.is_empty() { 0 } else { self.width }, rows.len(), self.strides[0], pitch)
        };
        for run in 0..runs {
            let (row, column) = if along_rows { (run, 0) } else { (0, run) };
            let start = self.offset(rows.start + row, column);
            let out = &mut out[row * pitch + column..];
            let read = |bytes: &[u8]| cast(bytemuck::pod_read_unaligned(bytes));
            if stride != size as isize {
                for i in 0..run_len {
                    let at = start.wrapping_add_signed(i as isize * stride);
                    out[i * out_step] = read(&self.bytes[at..][..size]);
                }
                continue;
            }
            let items = self.bytes[start..][..run_len * size].chunks_exact(size);
            if out_step == 1 {
                items.zip(out).for_each(|(item, out)| *out = read(item));
            } else {
                items.zip(out.chunks_mut(out_step)).for_each(|(item, out)| out[0] = read(item));
            }
        }
    }
}
