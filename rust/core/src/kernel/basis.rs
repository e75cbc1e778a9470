//! An orthonormal basis for the span of some centres in a kernel's feature space.
//!
//! It is the Cholesky factor of their Gram matrix, so a new centre adds a coordinate and leaves
//! the earlier ones as they were.

use serde::{Deserialize, Serialize};

use super::centers::{Centers, Room};
use super::function::Kernel;
use crate::Result;
use crate::rls::triangle::{LANES, Lanes, SMALLEST_PIVOT, Triangle, tame};
use crate::rows::{Dense, MAX_MAGNITUDE, Rows};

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
        let (centers, gram) = (Centers::new(width)?, Triangle::new(0, 0, 1.0)?);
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

    /// Turns a row's kernel values into its coordinates, and returns their squared length.
    pub fn project(&self, values: &mut [f64]) -> f64 {
        let covered = self.gram.forward(values.as_chunks_mut().0);
        for (value, scale) in values.iter_mut().zip(&self.scales) {
            *value = tame(*value * scale, MAX_MAGNITUDE);
        }
        covered
    }

    /// Writes the coordinates of `x`. If more than `threshold(k(x, x))` of its squared length
    /// lies outside the span, it becomes a centre, with one more coordinate; then returns true.
    pub fn offer(
        &mut self,
        x: &[f64],
        threshold: impl Fn(f64) -> f64,
        room: &mut Room,
        coordinates: &mut Vec<f64>,
    ) -> bool {
        let row = Rows::Dense64(Dense { values: x, width: x.len() });
        let values = self.kernel.between(row, &self.centers, room);
        let whole = self.kernel.diagonal(x);
        let outside = whole - self.project(values);
        coordinates.clear();
        coordinates.extend_from_slice(&values[..self.len()]);
        let joins = outside > threshold(whole).max(SMALLEST_PIVOT);
        if joins {
            self.gram.push(coordinates.iter().zip(&self.scales).map(|(c, s)| c * s), outside);
            self.scales.push(1.0 / outside.sqrt());
            self.centers.set(self.len(), x);
            coordinates.push(outside.sqrt().min(MAX_MAGNITUDE));
        }
        joins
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
