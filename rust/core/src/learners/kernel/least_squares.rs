//! Kernel recursive least squares (Engel, Mannor and Meir 2004).
//!
//! It is run as plain recursive least squares on a row's coordinates in the [`Basis`] of the
//! centres. That gives the paper's predictions without its two explicit inverses.

use std::ops::Range;
use std::sync::OnceLock;

use super::basis::Basis;
use super::centers::check_fits;
use super::function::{KernelName, kernel_of};
use super::recent::Recent;
use crate::base::linalg::QUEUE_ROWS;
use crate::data::rows::Dense;
use crate::learn::prelude::*;
use crate::learners::least_squares::{Filter, Problem, Solution, intercepts_value, weights_value};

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
        let problem = Problem::new(0, shape.targets, self.alpha, self.fit_intercept)?;
        Ok(Box::new(KernelRls {
            settings: *self,
            basis: Basis::new(kernel_of!(self).build(shape.inputs)?, shape.width)?,
            filter: Filter::new(problem, self.alpha, self.forgetting, None)?,
            expansions: OnceLock::new(),
            recent: Recent::default(),
            buffer: Default::default(),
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
    recent: Recent,
    #[serde(skip)]
    buffer: [Vec<f64>; 2],
}

impl KernelRls {
    fn expansions(&self) -> &[Solution] {
        self.expansions.get_or_init(|| {
            let mut solutions = self.filter.problem().solve();
            solutions.iter_mut().for_each(|one| self.basis.to_coefficients(&mut one.weights));
            solutions
        })
    }
}

#[typetag::serde(name = "kernel_rls")]
impl Learner for KernelRls {
    fn columns(&self, _output: Output) -> usize {
        self.filter.problem().targets()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        self.expansions.take();
        let len = batch.rows.len();
        let columns = before.len() / batch.rows.len().max(1);
        let [dense, joined] = &mut self.buffer;
        let (mut start, mut last_center) = (0, 0);
        while start < len {
            // A new centre spoils the coordinates of later rows, so look only as far ahead as back.
            let rows = start..len.min(start + (start - last_center).clamp(1, QUEUE_ROWS));
            let pitch = self.basis.centers.pitch();
            let Basis { kernel, centers, .. } = &self.basis;
            let values = self.recent.between(kernel, batch.rows.slice(rows.clone()), centers);
            let values = self.basis.coordinates_from(values);
            let can_grow = Some(self.basis.len() as i64) != self.settings.budget;
            let nu = if self.basis.len() == 0 { 0.0 } else { self.settings.nu };
            let candidates = rows.clone().zip(values.chunks_exact(pitch));
            let mut center = None;
            for (index, coordinates) in candidates.take_while(|_| can_grow) {
                let x = batch.rows.row(index).to_dense(self.basis.centers.width(), dense);
                if let Some(own) =
                    self.basis.offer(x, coordinates, |whole| nu.max(LEAST_NOVELTY * whole))?
                {
                    joined.clear();
                    joined.extend(coordinates[..self.basis.len() - 1].iter().chain([&own]));
                    center = Some(index);
                    break;
                }
            }

            let mut learn =
                |filter: &mut Filter, rows: Range<usize>, values: &[f64], width: usize| {
                    let before = &mut before[rows.start * columns..rows.end * columns];
                    let mapped =
                        Rows::Dense64(Dense { values: &values[..rows.len() * width], width });
                    filter.learn(Batch { rows: mapped, ..batch.slice(rows) }, before);
                };
            learn(&mut self.filter, start..center.unwrap_or(rows.end), values, pitch);
            if let Some(index) = center {
                self.filter.widen();
                learn(&mut self.filter, index..index + 1, joined, joined.len());
                last_center = index;
            }
            start = center.map_or(rows.end, |index| index + 1);
        }
        Ok(())
    }

    fn predict(&self, _output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let columns = self.expansions().iter().map(|e| (e.weights.as_flattened(), e.intercept));
        self.recent.expand(&self.basis.kernel, rows, &self.basis.centers, columns, out);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.basis.bytes() + self.filter.bytes()
    }

    abilities!(Attributes, Retuning, Widening);
}

impl Widening for KernelRls {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.basis.centers.widen(shape.width)
    }
}

impl Attributes for KernelRls {
    fn attribute(&self, name: &str) -> Result<Value> {
        Ok(match name {
            "centers_" => self.basis.centers.to_value()?,
            "dual_coef_" => weights_value(self.expansions(), self.basis.len()),
            "intercept_" => intercepts_value(self.expansions()),
            _ => Value::Absent,
        })
    }
}

impl Retuning for KernelRls {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(&new) = settings.downcast::<KernelRlsSettings>() else { return Ok(false) };
        let fits =
            new == KernelRlsSettings { nu: new.nu, forgetting: new.forgetting, ..self.settings };
        if fits {
            self.settings = new;
            self.filter.set_forgetting(new.forgetting);
        }
        Ok(fits)
    }
}
