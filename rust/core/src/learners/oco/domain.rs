//! The convex sets in which points are played.

use serde::{Deserialize, Serialize};

use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, LANES, Select, Simd, SimdBase, padded};
use crate::data::rows::{MAX_MAGNITUDE, check_values};
use crate::learn::settings::require;
use crate::{Error, Result, dispatch};

/// A closed convex set.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Domain {
    /// Every point.
    Space,
    /// The points within `radius` of the origin.
    Ball { radius: f64 },
    /// The points between two corners.
    Box { low: Vec<f64>, high: Vec<f64> },
    /// The probability vectors.
    Simplex,
}

/// Refuses a scale that is not positive, or so extreme that its products would leave an `f64`.
pub fn require_scale(name: &str, value: f64) -> Result<()> {
    if (1.0 / MAX_MAGNITUDE..=MAX_MAGNITUDE).contains(&value) {
        return Ok(());
    }
    Err(Error::Parameter(format!("{name} must be in the range [1e-30, 1e30]; got {value:?}")))
}

impl Domain {
    /// Refuses a set that is empty or not of `dim` dimensions.
    pub fn check(&self, dim: usize) -> Result<()> {
        match self {
            Self::Space | Self::Simplex => Ok(()),
            Self::Ball { radius } => require_scale("radius", *radius),
            Self::Box { low, high } => {
                require("the length of low", low.len(), dim..=dim)?;
                require("the length of high", high.len(), dim..=dim)?;
                check_values("low", low, 0, None).and(check_values("high", high, 0, None))?;
                let mut sides = low.iter().zip(high).enumerate();
                sides.try_for_each(|(j, (&low, &high))| require(&format!("high[{j}]"), high, low..))
            }
        }
    }

    /// The largest distance between two of its points.
    pub fn diameter(&self) -> f64 {
        match self {
            Self::Space => f64::INFINITY,
            Self::Ball { radius } => 2.0 * radius,
            Self::Box { low, high } => {
                low.iter().zip(high).map(|(low, high)| (high - low).powi(2)).sum::<f64>().sqrt()
            }
            Self::Simplex => std::f64::consts::SQRT_2,
        }
    }

    /// Replaces `point` by the nearest one in the set.
    #[inline(always)]
    pub fn project<S: Simd>(&self, simd: S, point: &mut [f64]) {
        match self {
            Self::Space => {}
            Self::Ball { radius } => {
                let square = simd::dot(simd, point, point);
                if square > radius * radius {
                    simd::scale(simd, radius / square.sqrt(), point);
                }
            }
            Self::Box { low, high } => {
                for ((value, &low), &high) in point.iter_mut().zip(low).zip(high) {
                    *value = value.max(low).min(high);
                }
            }
            Self::Simplex => project_on_simplex(simd, point),
        }
    }

    /// The point of the set that is nearest `point`.
    pub fn projected(&self, point: &[f64]) -> Vec<f64> {
        let mut nearest = point.to_vec();
        dispatch!(simd => self.project(simd, &mut nearest));
        nearest
    }

    /// Moves `point` to where `slope · point` is least. It stays as far as the slope is level.
    /// Returns false if there is no least.
    pub fn minimize_linear(&self, slope: &[f64], point: &mut [f64]) -> bool {
        let steepest = slope.iter().fold(0.0, |steepest, s| s.abs().max(steepest));
        match self {
            _ if steepest == 0.0 => {}
            Self::Space => return false,
            Self::Ball { radius } => {
                let length = slope.iter().map(|s| (s / steepest).powi(2)).sum::<f64>().sqrt();
                point
                    .iter_mut()
                    .zip(slope)
                    .for_each(|(w, s)| *w = s / steepest * (-radius / length));
            }
            Self::Box { low, high } => {
                for (j, &slope) in slope.iter().enumerate().filter(|(_, s)| **s != 0.0) {
                    point[j] = if slope > 0.0 { low[j] } else { high[j] };
                }
            }
            Self::Simplex => {
                let best = (1..slope.len()).fold(0, |b, j| if slope[j] < slope[b] { j } else { b });
                point.fill(0.0);
                point[best] = 1.0;
            }
        }
        true
    }
}

/// Michelot's method (1986): raise the threshold until the same entries stay above it.
#[inline(always)]
fn project_on_simplex<S: Simd>(simd: S, point: &mut [f64]) {
    let (zero, one) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 1.0));
    let (whole, rest) = point.as_chunks::<LANES>();
    let rest = padded(simd, rest, f64::MIN);
    // Measured from the largest entry, so that huge entries do not swallow the 1.
    let largest = simd::largest(simd, point);
    let mut threshold = -1.0;
    let mut above = f64::INFINITY;
    loop {
        let (mut sum, mut count) = (zero, zero);
        for index in 0..=whole.len() {
            let values = match whole.get(index) {
                Some(group) => f64x8::load_array(simd, *group) - largest,
                None => rest - largest,
            };
            sum += values.simd_gt(threshold).select(values, zero);
            count += values.simd_gt(threshold).select(one, zero);
        }
        if count.reduce_sum() >= above {
            break;
        }
        above = count.reduce_sum();
        threshold = (sum.reduce_sum() - 1.0) / above;
    }
    point.iter_mut().for_each(|value| *value = (*value - largest - threshold).max(0.0));
}
