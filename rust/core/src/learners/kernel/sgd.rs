//! Stochastic gradient descent in a kernel's feature space: NORMA (Kivinen, Smola and Williamson
//! 2004), with the quantisation of Chen, Zhao, Zhu and Príncipe (2012).

use super::centers::{Centers, check_fits};
use super::function::{Kernel, KernelName, kernel_of};
use super::recent::Recent;
use crate::base::simd;
use crate::data::rows::MAX_MAGNITUDE;
use crate::dispatch;
use crate::learn::late_classes::Handicaps;
use crate::learn::loss::{AnyLoss, Loss, LossName, MAX_SLOPE};
use crate::learn::prelude::*;
use crate::learn::schedule::{Schedule, ScheduleName, without_overshoot};

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct KernelSgdSettings {
    /// By default the hinge, or for a regressor the squared error.
    loss: Option<LossName>,
    kernel: KernelName,
    gamma: Option<f64>,
    degree: Option<f64>,
    coef0: Option<f64>,
    budget: Option<i64>,
    merge_radius: Option<f64>,
    alpha: f64,
    learning_rate: ScheduleName,
    eta0: f64,
    power_t: f64,
    epsilon: f64,
    /// By default, for a regressor only.
    fit_intercept: Option<bool>,
}

impl Default for KernelSgdSettings {
    fn default() -> Self {
        Self {
            loss: None,
            kernel: KernelName::Rbf,
            gamma: None,
            degree: None,
            coef0: None,
            budget: Some(1000),
            merge_radius: None,
            alpha: 1e-4,
            learning_rate: ScheduleName::Constant,
            eta0: 0.3,
            power_t: 0.5,
            epsilon: 0.1,
            fit_intercept: None,
        }
    }
}

/// How a row changes the model.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct NormaRule {
    classifies: bool,
    inputs: usize,
    kernel: Kernel,
    loss: AnyLoss,
    schedule: Schedule,
    alpha: f64,
    fit_intercept: bool,
    budget: Option<usize>,
    /// A row whose kernel with some centre reaches this adds to that centre's coefficients.
    merge_from: Option<f64>,
}

impl KernelSgdSettings {
    fn rule(&self, task: Task, inputs: usize) -> Result<NormaRule> {
        use ScheduleName::{Constant, InvScaling, Optimal};
        let classifies = task == Task::Classification;
        let loss =
            self.loss.unwrap_or(if classifies { LossName::Hinge } else { LossName::SquaredError });
        let refuse = |cause: &str| Err(Error::Parameter(cause.into()));
        require("alpha", self.alpha, 0.0..)?;
        require("budget", self.budget.unwrap_or(1), 1..)?;
        require("merge_radius", self.merge_radius.unwrap_or(0.0), 0.0..)?;
        let kernel = kernel_of!(self).build(inputs)?;
        let merge_from = self.merge_radius.and_then(|radius| kernel.at_distance(radius));
        if merge_from.is_some() != self.merge_radius.is_some() {
            return refuse("merge_radius needs the rbf or laplacian kernel");
        }
        if !matches!(self.learning_rate, Constant | InvScaling | Optimal) {
            return refuse("learning_rate must be constant, invscaling or optimal");
        }
        Ok(NormaRule {
            classifies,
            inputs,
            kernel,
            loss: AnyLoss::new(loss, self.epsilon, task)?,
            schedule: Schedule::new(self.learning_rate, self.eta0, self.power_t, self.alpha)?,
            alpha: self.alpha,
            fit_intercept: self.fit_intercept.unwrap_or(!classifies),
            budget: self.budget.map(|budget| budget as usize),
            merge_from,
        })
    }
}

macro_rules! register {
    ($name:literal, $settings:ident, $task:ident, $output:ident) => {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct $settings(KernelSgdSettings);

        #[typetag::deserialize(name = $name)]
        impl Settings for $settings {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                Layout::OneHot
            }

            fn offers(&self, output: Output) -> bool {
                output == Output::$output
                    || (output == Output::Probability
                        && self.0.loss.is_some_and(LossName::has_probability))
            }

            fn check(&self) -> Result<()> {
                self.0.rule(Task::$task, 1).map(drop)
            }

            fn build(&self, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
                let rule = self.0.rule(Task::$task, shape.inputs)?;
                Ok(Box::new(KernelSgd::new(rule, shape.width)?))
            }
        }
    };
}

register!("KernelSGDClassifier", ClassifierSettings, Classification, Score);
register!("KernelSGDRegressor", RegressorSettings, Regression, Value);

/// One score: of a regressor, of two classes, or of one class against the rest.
#[derive(Clone, Serialize, Deserialize)]
struct Column {
    /// One per centre, padded with zeros to the centres' pitch.
    coefficients: Vec<f64>,
    intercept: f64,
}

#[derive(Clone, Serialize, Deserialize)]
struct KernelSgd {
    rule: NormaRule,
    centers: Centers,
    columns: Vec<Column>,
    rows: u64,
    /// How many rows have become centres. Past the budget, each replaces the oldest.
    stored: usize,
    /// They are part of the intercepts.
    #[serde(default)]
    handicaps: Handicaps,
    #[serde(skip)]
    recent: Recent,
    #[serde(skip)]
    buffer: [Vec<f64>; 2],
}

impl KernelSgd {
    fn new(rule: NormaRule, width: usize) -> Result<Self> {
        check_fits("budget", rule.budget.unwrap_or(0), width)?;
        let centers = Centers::new(width)?;
        let columns = vec![Column { coefficients: vec![0.0; centers.pitch()], intercept: 0.0 }];
        Ok(Self {
            rule,
            centers,
            columns,
            rows: 0,
            stored: 0,
            handicaps: Handicaps::default(),
            recent: Recent::default(),
            buffer: Default::default(),
        })
    }
}

impl NormaRule {
    /// The change in a row's coefficient. `norm` is its squared length, intercept included.
    #[inline]
    fn change(&self, score: f64, target: f64, weight: f64, rate: f64, norm: f64) -> f64 {
        let curvature = self.loss.curvature().unwrap_or(0.0);
        let rate = without_overshoot(rate.min(MAX_MAGNITUDE), weight * curvature * norm);
        -rate * self.loss.slope(score, target).clamp(-MAX_SLOPE, MAX_SLOPE) * weight
    }
}

impl KernelSgd {
    fn step_example(&mut self, example: Example, before: &mut [f64]) -> Result<()> {
        let rule = &self.rule;
        let [dense, scores] = &mut self.buffer;
        let values =
            example.row.as_rows(|row| self.recent.between(&rule.kernel, row, &self.centers));
        self.rows += 1;
        let rate = rule.schedule.rate(self.rows as f64);
        let shrink = (1.0 - rate * rule.alpha).max(0.0);
        scores.resize(self.columns.len(), 0.0);
        dispatch!(simd => for (column, score) in self.columns.iter_mut().zip(&mut *scores) {
            *score = simd::dot(simd, &column.coefficients, values) + column.intercept;
            if shrink != 1.0 {
                simd::scale(simd, shrink, &mut column.coefficients);
            }
        });
        if !before.is_empty() {
            before[..scores.len()].copy_from_slice(scores);
            if rule.loss.name.has_probability() {
                rule.loss.probabilities(before, scores.len());
            }
        }

        let x = example.row.to_dense(self.centers.width(), dense);
        let norm = rule.kernel.diagonal(x) + f64::from(rule.fit_intercept);
        let first_slot = usize::from(scores.len() == 1);
        for (slot, score) in (first_slot..).zip(&mut *scores) {
            let sign = if example.target[0] == slot as f64 { 1.0 } else { -1.0 };
            let target = if rule.classifies { sign } else { example.target[0] };
            *score = rule.change(*score, target, example.weight, rate, norm);
        }
        let changes = scores;
        if changes.len() > 1 {
            let slot = example.target[0] as usize;
            self.columns[slot].intercept += self.handicaps.relieve(slot);
        }
        if changes.iter().all(|&change| change == 0.0) {
            return Ok(());
        }

        let nearest = rule.merge_from.and_then(|least| {
            let near =
                values[..self.centers.len()].iter().enumerate().filter(|(_, k)| **k >= least);
            near.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|best| best.0)
        });
        let index =
            nearest.unwrap_or(rule.budget.map_or(self.stored, |budget| self.stored % budget));
        if nearest.is_none() {
            if index == self.centers.pitch() {
                // A full list of coefficients doubles.
                memory::require_values::<f64>(2 * index * self.columns.len())?;
            }
            self.centers.set(index, x)?;
            self.stored += 1;
        }
        for (column, &change) in self.columns.iter_mut().zip(&*changes) {
            column.coefficients.resize(self.centers.pitch(), 0.0);
            let old = if nearest.is_some() { column.coefficients[index] } else { 0.0 };
            column.coefficients[index] = old + change;
            column.intercept += f64::from(rule.fit_intercept) * change;
        }
        Ok(())
    }
}

#[typetag::serde(name = "kernel_sgd")]
impl Learner for KernelSgd {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.columns.len())
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        batch
            .examples_with(before)
            .try_for_each(|(example, before)| self.step_example(example, before))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let columns = self.columns.iter().map(|c| (&c.coefficients[..], c.intercept));
        self.recent.expand(&self.rule.kernel, rows, &self.centers, columns, out);
        if output == Output::Probability {
            self.rule.loss.probabilities(out, self.columns.len());
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.centers.bytes() + size_of::<f64>() * self.columns.len() * self.centers.pitch()
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let scores = if count > 2 { count } else { 1 };
        Ok(self.centers.bytes() + size_of::<f64>() * scores * self.centers.pitch())
    }

    fn add_class(&mut self, slot: usize, _label: &Label) -> Result<()> {
        if slot == 2 {
            let Column { coefficients, intercept } = &self.columns[0];
            let coefficients = coefficients.iter().map(|c| -c).collect();
            self.columns.insert(0, Column { coefficients, intercept: -intercept });
        }
        if slot >= 2 {
            let coefficients = vec![0.0; self.centers.pitch()];
            let intercept = 0.0 - self.handicaps.add_class(slot, self.rows as f64);
            self.columns.push(Column { coefficients, intercept });
        }
        Ok(())
    }

    abilities!(Attributes, Retuning, Widening);
}

impl Widening for KernelSgd {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.centers.widen(shape.width)
    }
}

impl Attributes for KernelSgd {
    fn attribute(&self, name: &str) -> Result<Value> {
        let len = self.centers.len();
        Ok(match name {
            "centers_" => self.centers.to_value()?,
            "dual_coef_" => {
                let values = self.columns.iter().flat_map(|column| &column.coefficients[..len]);
                let shape =
                    [self.columns.len(), len][usize::from(!self.rule.classifies)..].to_vec();
                Value::array(shape, values.copied())?
            }
            "intercept_" => Value::vector(self.columns.iter().map(|c| c.intercept).collect()),
            _ => Value::Absent,
        })
    }
}

impl Retuning for KernelSgd {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let classifier = settings.downcast::<ClassifierSettings>().map(|new| new.0);
        let regressor = settings.downcast::<RegressorSettings>().map(|new| new.0);
        let fits =
            |new: &NormaRule| new.kernel == self.rule.kernel && new.budget == self.rule.budget;
        let new = classifier
            .or(regressor)
            .and_then(|new| new.rule(settings.task(), self.rule.inputs).ok())
            .filter(fits);
        Ok(new.inspect(|new| self.rule = *new).is_some())
    }
}
