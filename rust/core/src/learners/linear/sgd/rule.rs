//! The part of a step that does not depend on the row's width.

use serde::{Deserialize, Serialize};

use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::loss::{AnyLoss, Loss, MAX_SLOPE};
use crate::learn::penalty::Penalty;
use crate::learn::schedule::{Plateau, Schedule, ScheduleName, without_overshoot};

/// In a stream, the adaptive schedule judges the mean loss of this many rows at a time.
const WINDOW_ROWS: u32 = 1000;
const LOWEST_ADAPTIVE_RATE: f64 = 1e-6;

/// How to learn from a row.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SgdRule {
    pub loss: AnyLoss,
    pub penalty: Penalty,
    pub schedule: Schedule,
    /// The intercept's rate relative to the weights'; 0 if it is not fitted.
    pub intercept_decay: f64,
    /// The objective's slope in the intercept, apart from the loss: a one-class SVM's ν.
    pub intercept_cost: f64,
    /// The step at which averaging starts; 0 for never.
    pub average: u64,
    pub tol: Option<f64>,
    pub n_iter_no_change: u64,
}

impl SgdRule {
    /// The multiple `s` of a row to add to the weights, given its score `p` and squared norm.
    #[inline(always)]
    pub fn step(&self, p: f64, y: f64, weight: f64, squares: f64, eta: f64) -> f64 {
        let slope = self.loss.slope(p, y);
        // A hinge's slope is mostly 0, and this branch then waits for nothing else.
        if slope == 0.0 {
            return 0.0;
        }
        // Crammer et al. (2006), with `eta` as their C.
        match self.schedule.name {
            ScheduleName::Pa1 => -slope * eta.min(self.loss.value(p, y) / squares) * weight,
            ScheduleName::Pa2 => -slope * (self.loss.value(p, y) / (squares + 0.5 / eta)) * weight,
            _ => -self.step_size(weight, squares, eta) * slope.clamp(-MAX_SLOPE, MAX_SLOPE),
        }
    }

    /// What a gradient step multiplies the slope by: `eta · weight`, unless that would overshoot.
    #[inline(always)]
    pub fn step_size(&self, weight: f64, squares: f64, eta: f64) -> f64 {
        let stiffness = |curvature| weight * curvature * (squares + self.intercept_decay);
        weight
            * self
                .loss
                .curvature()
                .map_or(eta, |curvature| without_overshoot(eta, stiffness(curvature)))
    }

    /// Whether it has none of L1, averaging and passive-aggressive steps.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.penalty.l1 == 0.0 && self.average == 0 && !self.schedule.is_passive_aggressive()
    }

    /// Whether the size of a step depends on the row's norm.
    pub fn reads_norm(&self) -> bool {
        self.schedule.is_passive_aggressive() || self.loss.curvature().is_some()
    }

    /// Whether a row of this squared norm is passed over.
    #[inline(always)]
    pub fn skips(&self, squares: f64) -> bool {
        self.schedule.name == ScheduleName::Pa1 && squares == 0.0
    }

    /// Whether a stream's losses steer the rate.
    pub fn adapts(&self) -> bool {
        self.schedule.name == ScheduleName::Adaptive && self.tol.is_some()
    }
}

/// The numbers that let a step leave most weights untouched. All classes share them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clock {
    /// The number of the next step, from 1.
    pub t: f64,
    /// The rows that were passed over. They count in `t_`, but are no steps.
    pub skipped: f64,
    /// The true weights are this times the stored ones.
    pub scale: f64,
    /// The L1 penalty that each weight has been due so far (Tsuruoka et al. 2009).
    pub due: f64,
    /// How many steps the average covers.
    pub averaged: f64,
    /// The sum of their true weights is the stored sums plus this times the stored weights.
    pub scale_sum: f64,
}

impl Clock {
    pub const START: Self =
        Self { t: 1.0, skipped: 0.0, scale: 1.0, due: 0.0, averaged: 0.0, scale_sum: 0.0 };

    /// Counts the present weights into the average, if it has started, and says whether it has.
    #[inline(always)]
    pub fn average(&mut self, rule: &SgdRule) -> bool {
        let started = rule.average > 0 && rule.average as i64 as f64 <= self.t;
        if started {
            self.averaged += 1.0;
            self.scale_sum += self.scale;
        }
        started
    }

    /// Raises the L1 penalty that is due by one step's worth.
    #[inline(always)]
    pub fn charge(&mut self, rule: &SgdRule, rate: f64) {
        self.due = (self.due + rule.penalty.l1 * rate).min(MAX_MAGNITUDE);
    }
}

/// The stopping rule, and the adaptive schedule that is built on it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Convergence {
    /// What the schedule's rate is multiplied by.
    pub damping: f64,
    plateau: Plateau,
    window_loss: f64,
    window_rows: u32,
}

impl Convergence {
    pub fn new() -> Self {
        Self { damping: 1.0, plateau: Plateau::default(), window_loss: 0.0, window_rows: 0 }
    }

    /// Takes the objective of an epoch or a window, and says whether to stop.
    pub fn has_converged(&mut self, rule: &SgdRule, objective: f64) -> bool {
        if !rule.tol.is_some_and(|tol| self.plateau.reached(objective, tol, rule.n_iter_no_change))
        {
            return false;
        }
        let can_slow = rule.adapts() && rule.schedule.eta0 * self.damping > LOWEST_ADAPTIVE_RATE;
        if can_slow {
            self.damping /= 5.0;
        }
        !can_slow
    }

    /// Takes the loss of a stream's next row.
    #[inline(always)]
    pub fn watch(&mut self, rule: &SgdRule, loss: f64) {
        self.window_loss += loss;
        self.window_rows += 1;
        if self.window_rows == WINDOW_ROWS {
            self.has_converged(rule, self.window_loss / f64::from(WINDOW_ROWS));
            (self.window_loss, self.window_rows) = (0.0, 0);
        }
    }
}
