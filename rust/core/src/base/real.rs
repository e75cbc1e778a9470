//! The two floating-point types that rows come in.

use serde::{Deserialize, Serialize};

use crate::base::simd::vectors::{f32x8, f64x8};
use crate::base::simd::{Simd, SimdFloat, SimdFloatElement};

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
}

macro_rules! real {
    ($type:ty, $eight:ident, $precision:ident) => {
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
        }
    };
}

real!(f32, f32x8, Single);
real!(f64, f64x8, Double);
