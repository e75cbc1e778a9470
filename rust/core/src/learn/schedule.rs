//! Learning rates as functions of time.

use serde::{Deserialize, Serialize};

use crate::learn::settings::{POSITIVE, require};
use crate::{Error, Result};

/// A schedule by the name that users give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScheduleName {
    /// `eta0`.
    Constant,
    /// `1 / (alpha·(t0 + t - 1))`, with Bottou's `t0 = alpha^(-3/4)`.
    Optimal,
    /// `eta0 / t^power_t`.
    InvScaling,
    /// `eta0`, which the learner lowers at each [`Plateau`].
    Adaptive,
    /// Passive-aggressive I: the learner sizes each step, up to `eta0`.
    Pa1,
    /// Passive-aggressive II: the learner sizes each step, damped by `1 / (2·eta0)`.
    Pa2,
}

/// The rate at each step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// Which schedule.
    pub name: ScheduleName,
    /// The first rate of every schedule but the optimal one.
    pub eta0: f64,
    power_t: f64,
    alpha: f64,
    t0: f64,
}

impl Schedule {
    /// Checks the parameters `learning_rate`, `eta0` and `power_t`, for a penalty of `alpha`.
    pub fn new(name: ScheduleName, eta0: f64, power_t: f64, alpha: f64) -> Result<Self> {
        require("eta0", eta0, POSITIVE)?;
        require("power_t", power_t, 0.0..)?;
        if name == ScheduleName::Optimal && alpha <= 0.0 {
            return Err(Error::Parameter(
                "alpha must be > 0 when learning_rate is 'optimal', whose rate is 1 / (alpha t)"
                    .into(),
            ));
        }
        Ok(Self { name, eta0, power_t, alpha, t0: alpha.powf(-0.75) })
    }

    /// The rate of step `t`, counted from 1.
    #[inline(always)]
    pub fn rate(&self, t: f64) -> f64 {
        match self.name {
            ScheduleName::Optimal => 1.0 / (self.alpha * (self.t0 + (t - 1.0))),
            // Unless `t` is opaque, the compiler takes the roots for every schedule.
            ScheduleName::InvScaling => self.eta0 / power(std::hint::black_box(t), self.power_t),
            _ => self.eta0,
        }
    }

    /// Whether the learner sizes each step from the loss.
    #[inline(always)]
    pub fn is_passive_aggressive(&self) -> bool {
        matches!(self.name, ScheduleName::Pa1 | ScheduleName::Pa2)
    }
}

/// Taking the usual powers as roots makes SGD under `invscaling` 1.5 times as fast.
#[inline(always)]
fn power(base: f64, exponent: f64) -> f64 {
    match exponent {
        0.25 => base.sqrt().sqrt(),
        0.5 => base.sqrt(),
        _ => base.powf(exponent),
    }
}

/// Notices when an objective has stopped falling.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Plateau {
    best: Option<f64>,
    strikes: u64,
}

impl Plateau {
    /// Takes the next objective. True once `patience` in a row have failed to beat the best by
    /// `tolerance`; the count then starts again.
    pub fn reached(&mut self, objective: f64, tolerance: f64, patience: u64) -> bool {
        let stalled = self.best.is_some_and(|best| objective > best - tolerance);
        self.best = Some(self.best.map_or(objective, |best| best.min(objective)));
        self.strikes = if stalled { (self.strikes + 1) % patience.max(1) } else { 0 };
        stalled && self.strikes == 0
    }
}

/// `rate`, unless a step at it would leave its own row worse; then the rate that fits the row
/// exactly. `stiffness` is the row's weight × the loss's curvature × the row's squared norm.
#[inline(always)]
pub fn without_overshoot(rate: f64, stiffness: f64) -> f64 {
    if rate * stiffness > 2.0 { 1.0 / stiffness } else { rate }
}
