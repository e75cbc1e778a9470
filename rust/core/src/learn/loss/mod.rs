//! Losses of a score `p` against a target `y`. Classifiers code `y` as ±1.

mod functions;

use std::ops::Bound;

use serde::{Deserialize, Serialize};

use crate::base::real::Real;
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, Simd, SimdBase, SimdFloat};
use crate::learn::settings::{Task, require};
use crate::{Error, Result, dispatch};
pub use functions::*;

/// Learners clip a slope here, as scikit-learn does.
pub const MAX_SLOPE: f64 = 1e12;

/// A loss and its slope in the score.
pub trait Loss: Copy {
    /// Whether `y` may be any number, so that a regressor can use it too.
    const FITS_REGRESSION: bool = true;

    /// `L(p, y)`.
    fn value(self, p: f64, y: f64) -> f64;

    /// `dL/dp`.
    fn slope(self, p: f64, y: f64) -> f64;

    /// The constant `d²L/dp²` of a loss whose slope is unbounded, so that a step can overshoot.
    fn curvature(self) -> Option<f64> {
        None
    }

    /// `d²L/dp²` where the loss has this `slope`, for a Newton step. Where that is 0, 1 makes it a
    /// plain gradient step.
    fn curvature_at(self, _slope: f64, _y: f64) -> f64 {
        self.curvature().unwrap_or(1.0)
    }

    /// The probability of `y = 1` at score `p`, if the loss gives one.
    fn probability(self, _p: f64) -> Option<f64> {
        None
    }

    /// [`Self::value`] in each lane.
    #[inline(always)]
    fn values<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(self, simd: S, p: V, y: V) -> V {
        V::from_fn(
            simd,
            #[inline(always)]
            |k| T::of(self.value(p[k].into(), y[k].into())),
        )
    }

    /// [`Self::slope`] in each lane. Only a slope that calls `exp` or the like needs its own.
    #[inline(always)]
    fn slopes<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(self, simd: S, p: V, y: V) -> V {
        V::from_fn(
            simd,
            #[inline(always)]
            |k| T::of(self.slope(p[k].into(), y[k].into())),
        )
    }
}

/// From a list of names and losses, declares [`LossName`] and `with_loss!`.
macro_rules! losses {
    (|$epsilon:ident, $quantile:ident| $($name:ident => $loss:expr,)*) => {
        /// A loss by the name that users give it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[allow(missing_docs)]
        pub enum LossName {
            $($name,)*
        }

        impl LossName {
            const ALL: &[Self] = &[$(Self::$name),*];
        }

        /// Runs an expression on the loss that an [`AnyLoss`] names.
        macro_rules! with_loss {
            ($any:expr, $own:ident => $body:expr) => {{
                let $epsilon = $any.epsilon;
 let $quantile = $any.quantile;
                match $any.name {
                    $(LossName::$name => {
                        let $own = $loss;
                        $body
                    })*
                }
            }};
        }
    };
}

losses! {
    |epsilon, quantile|
    Hinge => Hinge { margin: 1.0 },
    Perceptron => Hinge { margin: 0.0 },
    SquaredHinge => SquaredHinge,
    ModifiedHuber => ModifiedHuber,
    LogLoss => Logistic,
    SquaredError => SquaredError,
    Huber => Huber { epsilon },
    EpsilonInsensitive => EpsilonInsensitive { epsilon },
    SquaredEpsilonInsensitive => SquaredEpsilonInsensitive(EpsilonInsensitive { epsilon }),
    Quantile => Pinball { quantile },
    Poisson => Poisson,
}

impl LossName {
    /// Whether its scores map to probabilities.
    #[inline]
    pub fn has_probability(self) -> bool {
        AnyLoss::plain(self).probability(0.0).is_some()
    }

    /// Whether a score is the logarithm of a prediction, so that no target may be negative.
    #[inline(always)]
    pub fn has_log_link(self) -> bool {
        self == Self::Poisson
    }

    /// Whether it asks for something else than the middle of the targets' errors, so that a report
    /// shows it beside the squared error.
    pub fn is_reported(self) -> bool {
        matches!(self, Self::Poisson | Self::Quantile)
    }

    fn fits_regression(self) -> bool {
        fn fits<L: Loss>(_: L) -> bool {
            L::FITS_REGRESSION
        }
        with_loss!(AnyLoss::plain(self), loss => fits(loss))
    }
}

/// A loss chosen at run time. The choice is one predictable branch per row.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AnyLoss {
    /// Which loss.
    pub name: LossName,
    /// Its width, if it has one.
    pub epsilon: f64,
    /// Its quantile, if it has one.
    #[serde(default)]
    pub quantile: f64,
}

impl AnyLoss {
    /// Checks the parameters `loss` and `epsilon` of a learner that has scikit-learn's losses.
    pub fn new(name: LossName, epsilon: f64, task: Task) -> Result<Self> {
        if name.is_reported() {
            return Err(Error::Parameter(format!(
                "the loss {} is for the AdaGrad, FTRL, FM and gradient boosting regressors",
                serde_json::json!(name)
            )));
        }
        Self::chosen(Some(name), epsilon, 0.5, task)
    }

    /// Checks the parameters `loss`, `epsilon` and `quantile` of a learner for `task`. Without a
    /// `name`, it is the log loss for classes and the squared error for a quantity.
    pub fn chosen(name: Option<LossName>, epsilon: f64, quantile: f64, task: Task) -> Result<Self> {
        require("epsilon", epsilon, 0.0..)?;
        require("quantile", quantile, (Bound::Excluded(0.0), Bound::Excluded(1.0)))?;
        let is_quantity = task == Task::Regression;
        let name =
            name.unwrap_or(if is_quantity { LossName::SquaredError } else { LossName::LogLoss });
        let fits = |name: &&LossName| {
            if is_quantity { name.fits_regression() } else { !name.is_reported() }
        };
        if fits(&&name) {
            return Ok(Self { name, epsilon, quantile });
        }
        let fitting: Vec<_> = LossName::ALL.iter().filter(fits).collect();
        let [fitting, name] = [serde_json::json!(fitting), serde_json::json!(name)];
        let whose = if is_quantity { "regressor" } else { "classifier" };
        Err(Error::Parameter(format!("a {whose}'s loss must be one of {fitting}; got {name}")))
    }

    /// [`Loss::curvature_at`] in each lane.
    #[inline(always)]
    pub fn curvatures<S: Simd>(self, simd: S, slopes: f64x8<S>, y: f64x8<S>) -> f64x8<S> {
        with_loss!(self, loss => f64x8::from_fn(simd, #[inline(always)] |k| loss.curvature_at(slopes[k], y[k])))
    }

    /// A loss that has no width.
    #[inline]
    pub const fn plain(name: LossName) -> Self {
        Self { name, epsilon: 0.0, quantile: 0.5 }
    }

    /// Turns the scores at the front of `out`, `columns` per row, into rows of probabilities that
    /// fill it. One score stands for two classes; several are each a class's against the rest.
    pub fn probabilities(self, out: &mut [f64], columns: usize) {
        let is_logistic = self.name == LossName::LogLoss;
        if columns == 1 && is_logistic {
            return dispatch!(simd => simd::sigmoid_pairs(simd, out));
        }
        if columns == 1 {
            for row in (0..out.len() / 2).rev() {
                (out[2 * row], out[2 * row + 1]) = (-out[row], out[row]);
            }
        }
        dispatch!(simd => {
            if is_logistic {
                simd::map_in_place(simd, out, #[inline(always)] |p| simd::sigmoid(simd, p));
            } else {
                out.iter_mut().for_each(|score| *score = self.probability(*score).unwrap_or(0.5));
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

impl Loss for AnyLoss {
    #[inline(always)]
    fn value(self, p: f64, y: f64) -> f64 {
        with_loss!(self, loss => loss.value(p, y))
    }

    #[inline(always)]
    fn slope(self, p: f64, y: f64) -> f64 {
        with_loss!(self, loss => loss.slope(p, y))
    }

    #[inline(always)]
    fn curvature(self) -> Option<f64> {
        with_loss!(self, loss => loss.curvature())
    }

    #[inline(always)]
    fn curvature_at(self, slope: f64, y: f64) -> f64 {
        with_loss!(self, loss => loss.curvature_at(slope, y))
    }

    #[inline(always)]
    fn probability(self, p: f64) -> Option<f64> {
        with_loss!(self, loss => loss.probability(p))
    }

    #[inline(always)]
    fn values<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(self, simd: S, p: V, y: V) -> V {
        with_loss!(self, loss => loss.values(simd, p, y))
    }

    #[inline(always)]
    fn slopes<S: Simd, T: Real, V: SimdFloat<S, Element = T>>(self, simd: S, p: V, y: V) -> V {
        with_loss!(self, loss => loss.slopes(simd, p, y))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::simd::vectors::f64x4;

    #[test]
    fn slopes_match_finite_differences() {
        for &name in LossName::ALL {
            let loss = AnyLoss { name, epsilon: 0.3, quantile: 0.8 };
            for (p, y) in (-30..30).flat_map(|k| [-1.0, 1.0].map(|y| (0.1 * k as f64 + 0.013, y))) {
                let numeric = (loss.value(p + 1e-6, y) - loss.value(p - 1e-6, y)) / 2e-6;
                let lanes = dispatch!(simd => *loss.slopes(simd, f64x4::splat(simd, p), f64x4::splat(simd, y)));
                for slope in [loss.slope(p, y), lanes[2]] {
                    assert!((slope - numeric).abs() < 1e-6, "{name:?} at {p}, {y}");
                }
            }
        }
    }
}
