//! Losses of a score `p` against a target `y`. Classifiers code `y` as ±1.

use serde::{Deserialize, Serialize};

use crate::base::simd;
use crate::dispatch;

/// A loss and its slope in the score.
pub trait Loss: Copy {
    /// `L(p, y)`.
    fn value(self, p: f64, y: f64) -> f64;

    /// `dL/dp`.
    fn slope(self, p: f64, y: f64) -> f64;

    /// The constant `d²L/dp²` of a loss whose slope is unbounded, so that a step can overshoot.
    fn curvature(self) -> Option<f64> {
        None
    }
}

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
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        if y * p >= -1.0 { SquaredHinge.value(p, y) } else { -4.0 * y * p }
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        if y * p >= -1.0 { SquaredHinge.slope(p, y) } else { -4.0 * y }
    }
}

/// `ln(1 + e^-yp)`.
#[derive(Clone, Copy, Debug)]
pub struct Logistic;

impl Loss for Logistic {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        (-y * p).max(0.0) + (-(y * p).abs()).exp().ln_1p()
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        -y * sigmoid(-y * p)
    }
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

/// A loss by the name that users give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum LossName {
    Hinge,
    Perceptron,
    SquaredHinge,
    ModifiedHuber,
    LogLoss,
    SquaredError,
    Huber,
    EpsilonInsensitive,
    SquaredEpsilonInsensitive,
}

impl LossName {
    /// Whether a regressor can use it.
    pub fn fits_regression(self) -> bool {
        use LossName::*;
        matches!(self, SquaredError | Huber | EpsilonInsensitive | SquaredEpsilonInsensitive)
    }

    /// Whether its scores map to probabilities.
    pub fn has_probability(self) -> bool {
        matches!(self, Self::LogLoss | Self::ModifiedHuber)
    }

    /// The probability of the positive class at score `p`, for a loss that has one.
    #[inline(always)]
    pub fn probability(self, p: f64) -> f64 {
        if self == Self::ModifiedHuber { 0.5 * (p.clamp(-1.0, 1.0) + 1.0) } else { sigmoid(p) }
    }

    /// Turns the scores at the front of `out`, `columns` per row, into rows of probabilities that
    /// fill it. One score stands for two classes; several are each a class's against the rest.
    pub fn probabilities(self, out: &mut [f64], columns: usize) {
        if columns == 1 && self == Self::LogLoss {
            return dispatch!(simd => simd::sigmoid_pairs(simd, out));
        }
        if columns == 1 {
            for row in (0..out.len() / 2).rev() {
                (out[2 * row], out[2 * row + 1]) = (-out[row], out[row]);
            }
        }
        dispatch!(simd => {
            if self == Self::ModifiedHuber {
                out.iter_mut().for_each(|score| *score = Self::ModifiedHuber.probability(*score));
            } else {
                simd::map_in_place(simd, out, #[inline(always)] |p| simd::sigmoid(simd, p));
            }
            for row in out.chunks_exact_mut(columns).filter(|_| columns > 1) {
                match simd::sum(simd, row) {
                    0.0 => row.fill(1.0 / columns as f64),
                    total => simd::scale(simd, 1.0 / total, row),
                }
            }
        })
    }
}

/// A loss chosen at run time. The choice is one predictable branch per row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnyLoss {
    /// Which loss.
    pub name: LossName,
    /// Its width, if it has one.
    pub epsilon: f64,
}

macro_rules! with_loss {
    ($any:expr, $method:ident($($argument:expr),*)) => {{
        let epsilon = $any.epsilon;
        match $any.name {
            LossName::Hinge => Hinge { margin: 1.0 }.$method($($argument),*),
            LossName::Perceptron => Hinge { margin: 0.0 }.$method($($argument),*),
            LossName::SquaredHinge => SquaredHinge.$method($($argument),*),
            LossName::ModifiedHuber => ModifiedHuber.$method($($argument),*),
            LossName::LogLoss => Logistic.$method($($argument),*),
            LossName::SquaredError => SquaredError.$method($($argument),*),
            LossName::Huber => Huber { epsilon }.$method($($argument),*),
            LossName::EpsilonInsensitive => EpsilonInsensitive { epsilon }.$method($($argument),*),
            LossName::SquaredEpsilonInsensitive => {
                SquaredEpsilonInsensitive(EpsilonInsensitive { epsilon }).$method($($argument),*)
            }
        }
    }};
}

impl Loss for AnyLoss {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        with_loss!(self, value(p, y))
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        with_loss!(self, slope(p, y))
    }

    #[inline(always)]
    fn curvature(self) -> Option<f64> {
        with_loss!(self, curvature())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slopes_match_finite_differences() {
        use LossName as Name;
        for name in [
            Name::Hinge,
            Name::Perceptron,
            Name::SquaredHinge,
            Name::ModifiedHuber,
            Name::LogLoss,
            Name::SquaredError,
            Name::Huber,
            Name::EpsilonInsensitive,
            Name::SquaredEpsilonInsensitive,
        ] {
            let loss = AnyLoss { name, epsilon: 0.3 };
            for (p, y) in (-30..30).flat_map(|k| [-1.0, 1.0].map(|y| (0.1 * k as f64 + 0.013, y))) {
                let numeric = (loss.value(p + 1e-6, y) - loss.value(p - 1e-6, y)) / 2e-6;
                assert!((loss.slope(p, y) - numeric).abs() < 1e-7, "{name:?} at {p}, {y}");
            }
        }
    }
}
