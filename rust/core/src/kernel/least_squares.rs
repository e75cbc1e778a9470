//! Kernel recursive least squares (Engel, Mannor and Meir 2004).
//!
//! It is run as plain recursive least squares on a row's coordinates in the [`Basis`] of the
//! centres. That gives the paper's predictions without its two explicit inverses.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::basis::Basis;
use super::centers::{Room, check_fits};
use super::function::{KernelName, kernel_of};
use crate::Result;
use crate::learner::{Example, Learner, Output};
use crate::rls::{Filter, Moments, Solution, intercepts_value, weights_value};
use crate::rows::{Row, Rows};
use crate::settings::{Layout, Settings, Shape, Task, require};
use crate::value::Value;

/// Whatever `nu` is, a smaller part of a row is lost in rounding.
const LEAST_NOVELTY: f64 = 1e-8;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct KernelRlsSettings {
    kernel: KernelName,
    gamma: Option<f64>,
    degree: Option<f64>,
    coef0: Option<f64>,
    nu: f64,
    budget: Option<i64>,
    alpha: f64,
    forgetting: f64,
    fit_intercept: bool,
}

impl Default for KernelRlsSettings {
    fn default() -> Self {
        Self {
            kernel: KernelName::Rbf,
            gamma: None,
            degree: None,
            coef0: None,
            nu: 1e-3,
            budget: Some(500),
            alpha: 1e-3,
            forgetting: 1.0,
            fit_intercept: true,
        }
    }
}

#[typetag::deserialize(name = "KernelRLSRegressor")]
impl Settings for KernelRlsSettings {
    fn task(&self) -> Task {
        Task::Regression
    }

    fn layout(&self) -> Layout {
        Layout::OneHot
    }

    fn offers(&self, output: Output) -> bool {
        output == Output::Value
    }

    fn takes_several_targets(&self) -> bool {
        true
    }

    fn check(&self) -> Result<()> {
        kernel_of!(self).build(1)?;
        Filter::check(self.alpha, self.forgetting)?;
        require("nu", self.nu, 0.0..)?;
        require("budget", self.budget.unwrap_or(1), 1..)
    }

    fn build(&self, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
        let budget = self.budget.unwrap_or(0) as usize;
        check_fits("budget", budget, budget + shape.width + shape.targets)?;
        let moments = Moments::new(0, shape.targets, self.alpha, self.fit_intercept)?;
        Ok(Box::new(KernelRls {
            settings: *self,
            basis: Basis::new(kernel_of!(self).build(shape.width)?, shape.width)?,
            filter: Filter::new(moments, self.alpha, self.forgetting, None)?,
            expansions: OnceLock::new(),
            spare: Default::default(),
        }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct KernelRls {
    settings: KernelRlsSettings,
    basis: Basis,
    filter: Filter,
    /// Each target's coefficients of the centres, found when first asked for.
    #[serde(skip)]
    expansions: OnceLock<Vec<Solution>>,
    #[serde(skip)]
    spare: (Room, Vec<f64>, Vec<f64>),
}

impl KernelRls {
    fn expansions(&self) -> &[Solution] {
        self.expansions.get_or_init(|| {
            let mut solutions = self.filter.moments().solve();
            solutions.iter_mut().for_each(|one| self.basis.to_coefficients(&mut one.weights));
            solutions
        })
    }
}

#[typetag::serde(name = "kernel_rls")]
impl Learner for KernelRls {
    fn columns(&self, _output: Output) -> usize {
        self.filter.moments().targets()
    }

    fn step(&mut self, example: Example, before: &mut [f64]) {
        self.expansions.take();
        let (room, dense, coordinates) = &mut self.spare;
        let x = example.row.to_dense(self.basis.centers.width(), dense);
        let nu = match self.basis.len() as i64 {
            0 => 0.0,
            len if Some(len) == self.settings.budget => f64::INFINITY,
            _ => self.settings.nu,
        };
        if self.basis.offer(x, |whole| nu.max(LEAST_NOVELTY * whole), room, coordinates) {
            self.filter.widen();
        }
        self.filter.learn(coordinates, example.target, example.weight, before);
    }

    fn predict(&self, output: Output, row: Row, out: &mut [f64]) {
        row.as_rows(|rows| self.predict_batch(output, rows, out));
    }

    fn predict_batch(&self, _output: Output, rows: Rows, out: &mut [f64]) {
        let columns = self.expansions().iter().map(|e| (e.weights.as_flattened(), e.intercept));
        self.basis.kernel.expand(rows, &self.basis.centers, columns, out);
    }

    fn bytes(&self) -> usize {
        self.basis.bytes() + self.filter.bytes()
    }

    fn retune(&mut self, settings: &dyn Settings) -> bool {
        let Some(&new) = settings.downcast::<KernelRlsSettings>() else { return false };
        let fits =
            new == KernelRlsSettings { nu: new.nu, forgetting: new.forgetting, ..self.settings };
        if fits {
            self.settings = new;
            self.filter.set_forgetting(new.forgetting);
        }
        fits
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        match name {
            "centers_" => Some(self.basis.centers.to_value()),
            "dual_coef_" => Some(weights_value(self.expansions(), self.basis.len())),
            "intercept_" => Some(intercepts_value(self.expansions())),
            _ => None,
        }
    }
}
