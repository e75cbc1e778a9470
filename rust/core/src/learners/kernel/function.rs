//! The kernel functions.

use serde::{Deserialize, Serialize};

use super::centers::{Centers, Scratch, Sum};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, Select, Simd, SimdBase};
use crate::data::rows::Rows;
use crate::learn::settings::{POSITIVE, require, require_moderate};
use crate::{Result, dispatch};

/// A polynomial kernel saturates here, so that its products stay finite.
const LARGEST_VALUE: f64 = 1e80;
/// Below `e` to this power a kernel is zero, because subnormal products are slow.
const SMALLEST_EXPONENT: f64 = -200.0;

/// A kernel by the name that users give it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KernelName {
    /// `x·c`.
    Linear,
    /// `(gamma x·c + coef0)^degree`.
    #[serde(alias = "poly")]
    Polynomial,
    /// `exp(-gamma |x - c|²)`.
    #[default]
    Rbf,
    /// `exp(-gamma Σ|x - c|)`.
    Laplacian,
}

/// The parameters that choose a kernel, with scikit-learn's names and defaults.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct KernelSettings {
    pub kernel: KernelName,
    pub gamma: Option<f64>,
    pub degree: Option<f64>,
    pub coef0: Option<f64>,
}

/// The [`KernelSettings`] among the fields of a learner's settings.
macro_rules! kernel_of {
    ($settings:expr) => {{
        let Self { kernel, gamma, degree, coef0, .. } = *$settings;
        $crate::learners::kernel::function::KernelSettings { kernel, gamma, degree, coef0 }
    }};
}
pub(super) use kernel_of;

impl KernelSettings {
    /// The kernel for rows of so many `inputs`, if the parameters are in range.
    pub fn build(&self, inputs: usize) -> Result<Kernel> {
        let gamma = self.gamma.unwrap_or(1.0 / inputs as f64);
        let degree = self.degree.unwrap_or(3.0);
        let coef0 = self.coef0.unwrap_or(1.0);
        require("gamma", gamma, POSITIVE)?;
        require_moderate("gamma", gamma)?;
        // Other values do not give an inner product.
        require("coef0", coef0, 0.0..)?;
        require("degree", degree, 1.0..=1000.0)?;
        if degree.fract() != 0.0 {
            return Err(crate::Error::Parameter(format!("degree must be whole; got {degree}")));
        }
        Ok(Kernel { name: self.kernel, gamma, degree: degree as u32, coef0 })
    }
}

/// A kernel with checked parameters.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: KernelName,
    pub gamma: f64,
    degree: u32,
    coef0: f64,
}

impl Kernel {
    /// Its value between points `distance` apart, if that alone decides it.
    pub fn at_distance(&self, distance: f64) -> Option<f64> {
        let gap = match self.name {
            KernelName::Rbf => distance * distance,
            KernelName::Laplacian => distance,
            KernelName::Linear | KernelName::Polynomial => return None,
        };
        Some((-self.gamma * gap).max(SMALLEST_EXPONENT).exp())
    }

    /// `k(x, x)`.
    #[inline]
    pub fn diagonal(&self, x: &[f64]) -> f64 {
        let square = || x.iter().map(|x| x * x).sum::<f64>();
        match self.name {
            KernelName::Linear => square(),
            KernelName::Polynomial => {
                (self.gamma * square() + self.coef0).powi(self.degree as i32).min(LARGEST_VALUE)
            }
            KernelName::Rbf | KernelName::Laplacian => 1.0,
        }
    }

    /// The kernel between each row and each centre, in rows of [`Centers::pitch`] finite values.
    #[inline]
    pub fn between<'a>(
        &self,
        rows: Rows,
        centers: &Centers,
        scratch: &'a mut Scratch,
    ) -> &'a mut [f64] {
        let sum = match self.name {
            KernelName::Linear => return centers.sums(Sum::Products, rows, scratch),
            KernelName::Polynomial => Sum::Products,
            KernelName::Rbf => Sum::SquaredGaps,
            KernelName::Laplacian => Sum::AbsoluteGaps,
        };
        let values = centers.sums(sum, rows, scratch);
        // What lies past the last centre is finite either way.
        let used = centers.len().next_multiple_of(simd::LANES);
        dispatch!(simd => for row in values.chunks_exact_mut(centers.pitch()) {
            for group in row[..used].as_chunks_mut().0 {
                *group = *self.of_sums(simd, f64x8::load_array(simd, *group));
            }
        });
        values
    }

    /// The kernel's values from the sums over the features, unless it is linear.
    #[inline(always)]
    fn of_sums<S: Simd>(&self, simd: S, sums: f64x8<S>) -> f64x8<S> {
        if self.name == KernelName::Polynomial {
            let base = sums * self.gamma + self.coef0;
            let mut power = f64x8::splat(simd, 1.0);
            for bit in (0..=self.degree.ilog2()).rev() {
                power *= if self.degree >> bit & 1 == 1 { power * base } else { power };
            }
            return simd::within(power, LARGEST_VALUE);
        }
        let exponent = sums * -self.gamma;
        exponent
            .simd_lt(SMALLEST_EXPONENT)
            .select(f64x8::splat(simd, 0.0), simd::exp(simd, exponent))
    }
}
