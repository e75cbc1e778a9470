//! Dense linear algebra, on one thread. Stored matrices are in C order.

mod factor;
mod queue;
mod rank_one;
mod rotation;
mod solve;
mod strip;
mod triangle;
mod tridiagonal;

pub use factor::{
    Spectrum, View, add_gram, eigen, multiply, power_of_two, singular, triangle, view,
};
pub use queue::{Columns, QUEUE_ROWS, Queue, Ticket};
pub use rank_one::RankOne;
pub use strip::{Ahead, Strip, TILE_ROWS, Term, has_wide_tiles};
pub use triangle::{SMALLEST_PIVOT, Triangle};

use crate::base::simd;
use crate::dispatch;

/// `a · b`, for code outside a `dispatch!`.
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(simd => simd::dot(simd, a, b))
}

/// `y += factor · x`, likewise.
pub fn axpy(factor: f64, x: &[f64], y: &mut [f64]) {
    dispatch!(simd => simd::axpy(simd, factor, x, y));
}

/// Consecutive dense rows in C order.
#[derive(Clone, Copy, Debug)]
pub struct Dense<'a, T> {
    /// `len × width` values.
    pub values: &'a [T],
    /// Values per row; never zero.
    pub width: usize,
}
