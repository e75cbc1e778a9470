//! The losses. Each is a small type here, and a line in the list of [`super`].

use std::ops::{Mul, Neg};

use super::Loss;
use crate::base::real::Real;
use crate::base::simd::{self, Simd, SimdFloat};

/// `1 / (1 + e^-z)`.
#[inline(always)]
pub fn sigmoid(z: f64) -> f64 {
    1.0 / (1.0 + (-z).exp())
}

/// `max(0, margin - yp)`: the hinge at margin 1, the perceptron's loss at 0.
#[derive(Clone, Copy, Debug)]
pub struct Hinge {
    /// Where the loss reaches zero.
    pub margin: f64,
}

impl Loss for Hinge {
    const FITS_REGRESSION: bool = false;

    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        (self.margin - y * p).max(0.0)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        if y * p <= self.margin { -y } else { 0.0 }
    }
}

/// `max(0, 1 - yp)²`.
#[derive(Clone, Copy, Debug)]
pub struct SquaredHinge;

impl Loss for SquaredHinge {
    const FITS_REGRESSION: bool = false;

    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        (1.0 - y * p).max(0.0).powi(2)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        -2.0 * y * (1.0 - y * p).max(0.0)
    }

    fn curvature(self) -> Option<f64> {
        Some(2.0)
    }
}

/// The squared hinge for `yp ≥ -1`, and `-4yp` below.
#[derive(Clone, Copy, Debug)]
pub struct ModifiedHuber;

impl Loss for ModifiedHuber {
    const FITS_REGRESSION: bool = false;

    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        if y * p >= -1.0 { SquaredHinge.value(p, y) } else { -4.0 * y * p }
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        if y * p >= -1.0 { SquaredHinge.slope(p, y) } else { -4.0 * y }
    }

    #[inline(always)]
    fn probability(self, p: f64) -> Option<f64> {
        Some(0.5 * (p.clamp(-1.0, 1.0) + 1.0))
    }
}

/// `ln(1 + e^-yp)`.
#[derive(Clone, Copy, Debug)]
pub struct Logistic;

impl Loss for Logistic {
    const FITS_REGRESSION: bool = false;

    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        (-y * p).max(0.0) + (-(y * p).abs()).exp().ln_1p()
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        logistic_slope(p, y, sigmoid)
    }

    #[inline(always)]
    fn slopes<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(self, simd: S, p: V, y: V) -> V {
        logistic_slope(
            p,
            y,
            #[inline(always)]
            |z| simd::sigmoid(simd, z),
        )
    }

    #[inline(always)]
    fn curvature_at(self, slope: f64, _: f64) -> f64 {
        slope.abs() * (1.0 - slope.abs())
    }

    #[inline(always)]
    fn probability(self, p: f64) -> Option<f64> {
        Some(sigmoid(p))
    }
}

/// `-yσ(-yp)`, of numbers or of vectors.
#[inline(always)]
fn logistic_slope<N: Copy + Neg<Output = N> + Mul<Output = N>>(
    p: N,
    y: N,
    sigmoid: impl Fn(N) -> N,
) -> N {
    -y * sigmoid(-y * p)
}

/// `(p - y)² / 2`.
#[derive(Clone, Copy, Debug)]
pub struct SquaredError;

impl Loss for SquaredError {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        0.5 * (p - y).powi(2)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        p - y
    }

    fn curvature(self) -> Option<f64> {
        Some(1.0)
    }
}

/// The squared error within `±epsilon`, continued by straight lines.
#[derive(Clone, Copy, Debug)]
pub struct Huber {
    /// Where the loss turns linear.
    pub epsilon: f64,
}

impl Loss for Huber {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        let slope = self.slope(p, y);
        slope * (p - y - 0.5 * slope)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        (p - y).max(-self.epsilon).min(self.epsilon)
    }
}

/// `max(0, |p - y| - epsilon)`.
#[derive(Clone, Copy, Debug)]
pub struct EpsilonInsensitive {
    /// The largest error that costs nothing.
    pub epsilon: f64,
}

impl Loss for EpsilonInsensitive {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        ((p - y).abs() - self.epsilon).max(0.0)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        if (p - y).abs() > self.epsilon { 1f64.copysign(p - y) } else { 0.0 }
    }
}

/// `max(0, |p - y| - epsilon)²`.
#[derive(Clone, Copy, Debug)]
pub struct SquaredEpsilonInsensitive(pub EpsilonInsensitive);

impl Loss for SquaredEpsilonInsensitive {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        self.0.value(p, y).powi(2)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        2.0 * self.0.value(p, y).copysign(p - y)
    }

    fn curvature(self) -> Option<f64> {
        Some(2.0)
    }
}

/// The pinball loss, whose best constant is a quantile (Koenker and Bassett 1978).
#[derive(Clone, Copy, Debug)]
pub struct Pinball {
    /// The share of targets that should lie below the score.
    pub quantile: f64,
}

impl Loss for Pinball {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        self.slope(p, y) * (p - y)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        f64::from(p > y) - self.quantile
    }
}

/// Half the Poisson deviance of the mean `μ = e^p`: `y·ln(y / μ) - y + μ`.
#[derive(Clone, Copy, Debug)]
pub struct Poisson;

impl Poisson {
    /// A learner's score counts as no higher than this.
    pub const HIGHEST_SCORE: f64 = 16.0;

    /// The loss at a `mean`, whose logarithm is `p`.
    #[inline(always)]
    pub fn at_mean(mean: f64, p: f64, y: f64) -> f64 {
        mean - y + y * (y.max(f64::MIN_POSITIVE).ln() - p)
    }
}

impl Loss for Poisson {
    #[inline(never)]
    fn value(self, p: f64, y: f64) -> f64 {
        let p = p.min(Self::HIGHEST_SCORE);
        Self::at_mean(p.exp(), p, y)
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        p.min(Self::HIGHEST_SCORE).exp() - y
    }

    /// `(μ + y) / 2` in place of `μ`, which keeps a Newton step within ±2 and near `ln(y / μ)`.
    #[inline(always)]
    fn curvature_at(self, slope: f64, y: f64) -> f64 {
        y + 0.5 * slope
    }
}
