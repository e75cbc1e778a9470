//! The two floating-point types that rows come in.

use serde::{Deserialize, Serialize};

use super::{Dense, Rows, Sparse};
use crate::simd::vectors::{f32x8, f64x8};
use crate::simd::{Simd, SimdFloat, SimdFloatElement};

/// Which floating-point type something holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precision {
    /// `f32`.
    Single,
    /// `f64`.
    Double,
}

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + bytemuck::Pod + Into<f64> + Send + Sync {
    /// A vector of eight of them.
    type Eight<S: Simd>: SimdFloat<S, Element = Self>;
    /// Which of the two this is.
    const PRECISION: Precision;
    /// The nearest value of this type.
    fn of(value: f64) -> Self;
    /// The bit pattern without the sign.
    fn magnitude_bits(self) -> impl Ord + Copy;
    /// Wraps dense rows of this type.
    fn dense(rows: Dense<'_, Self>) -> Rows<'_>;
    /// Wraps sparse rows of this type.
    fn sparse(rows: Sparse<'_, Self>) -> Rows<'_>;
}

macro_rules! real {
    ($type:ty, $eight:ident, $precision:ident, $dense:ident, $sparse:ident) => {
        impl Real for $type {
            type Eight<S: Simd> = $eight<S>;
            const PRECISION: Precision = Precision::$precision;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn magnitude_bits(self) -> impl Ord + Copy {
                self.abs().to_bits()
            }

            fn dense(rows: Dense<'_, Self>) -> Rows<'_> {
                Rows::$dense(rows)
            }

            fn sparse(rows: Sparse<'_, Self>) -> Rows<'_> {
                Rows::$sparse(rows)
            }
        }
    };
}

real!(f32, f32x8, Single, Dense32, Sparse32);
real!(f64, f64x8, Double, Dense64, Sparse64);
