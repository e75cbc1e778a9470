//! An orthonormal basis for the span of some centres in a kernel's feature space.
//!
//! It is the Cholesky factor of their Gram matrix, so a new centre adds a coordinate and leaves
//! the earlier ones as they were.

use serde::{Deserialize, Serialize};

use super::centers::{Centers, Scratch};
use super::function::Kernel;
use crate::base::linalg::{SMALLEST_PIVOT, Triangle, dot};
use crate::base::memory;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{LANES, Lanes, Select, SimdBase, padded};
use crate::data::rows::{MAX_MAGNITUDE, Rows};
use crate::{Result, dispatch};

/// Centres with the factor of their Gram matrix.
#[derive(Clone, Serialize, Deserialize)]
pub struct Basis {
    pub kernel: Kernel,
    pub centers: Centers,
    gram: Triangle,
    /// One over the length of each centre's own part.
    scales: Vec<f64>,
}

impl Basis {
    /// No centres yet.
    pub fn new(kernel: Kernel, width: usize) -> Result<Self> {
        let centers = Centers::new(width)?;
        let gram = Triangle::new(0, 0, 1.0)?;
        Ok(Self { kernel, centers, gram, scales: Vec::new() })
    }

    /// The number of centres.
    pub fn len(&self) -> usize {
        self.centers.len()
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.centers.bytes() + self.gram.bytes()
    }

    /// The coordinates of each row, padded with zeros to the pitch of the centres.
    pub fn coordinates<'a>(&self, rows: Rows, scratch: &'a mut Scratch) -> &'a [f64] {
        self.coordinates_from(self.kernel.between(rows, &self.centers, scratch))
    }

    /// [`Self::coordinates`] in place of the kernel's values between the rows and the centres.
    pub fn coordinates_from<'a>(&self, values: &'a mut [f64]) -> &'a [f64] {
        let pitch = self.centers.pitch();
        self.gram.forward_each(values.as_chunks_mut().0, pitch / LANES);
        let (scales, rest) = self.scales.as_chunks();
        dispatch!(simd => {
            let zero = f64x8::splat(simd, 0.0);
            let rest = padded(simd, rest, 0.0);
            for row in values.as_chunks_mut().0.chunks_exact_mut(pitch / LANES) {
                for (index, group) in row.iter_mut().enumerate() {
                    let scales = match scales.get(index) {
                        Some(scales) => f64x8::load_array(simd, *scales),
                        None => if index == scales.len() { rest } else { zero },
                    };
                    let x = f64x8::load_array(simd, *group) * scales;
                    *group = *x.simd_eq(x).select(x.max(-MAX_MAGNITUDE).min(MAX_MAGNITUDE), zero);
                }
            }
        });
        values
    }

    /// If more than `threshold(k(x, x))` of the squared length of `x` lies outside the span, makes
    /// it a centre and returns its new coordinate. There is then memory for a second factor to grow.
    pub fn offer(
        &mut self,
        x: &[f64],
        coordinates: &[f64],
        threshold: impl Fn(f64) -> f64,
    ) -> Result<Option<f64>> {
        let whole = self.kernel.diagonal(x);
        let outside = whole - dot(coordinates, coordinates);
        let is_novel = outside > threshold(whole).max(SMALLEST_PIVOT);
        if !is_novel {
            return Ok(None);
        }
        let count = self.len() + 1;
        memory::require(2 * (self.gram.bytes() + self.centers.bytes()), || {
            format!("a model of {count} centres")
        })?;
        self.centers.set(self.len(), x)?;
        self.gram.push(coordinates.iter().zip(&self.scales).map(|(c, s)| c * s), outside);
        self.scales.push(1.0 / outside.sqrt());
        Ok(Some(outside.sqrt().min(MAX_MAGNITUDE)))
    }

    /// Turns weights on the coordinates into coefficients of the centres.
    pub fn to_coefficients(&self, weights: &mut [Lanes]) {
        weights.as_flattened_mut().iter_mut().zip(&self.scales).for_each(|(w, s)| *w *= s);
        self.gram.backward(weights);
    }

    /// The coefficients of the centres that make coordinate `index`; zeros past the last.
    pub fn coefficients_of(&self, index: usize) -> impl Iterator<Item = f64> {
        let mut weights = vec![[0.0; LANES]; self.gram.panels()];
        if index < self.len() {
            weights.as_flattened_mut()[index] = 1.0;
            self.to_coefficients(&mut weights);
        }
        weights.into_iter().flatten().take(self.len())
    }
}
