//! The stochastic average gradient method (Schmidt et al. 2017), for a fixed set of rows.

mod dense;
mod solve;
mod sparse;
mod weights;

use crate::base::{linalg, simd};
use crate::data::dataset::Dataset;
use crate::dispatch;
use crate::learn::abilities::{ColumnScoring, LinearScore};
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::prelude::*;
use crate::learners::minibatch::push_centred;

/// The parameters of `SAGClassifier` and `SAGRegressor`.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parameters {
    alpha: f64,
    fit_intercept: bool,
    max_iter: u64,
    tol: f64,
    random_state: Option<u64>,
}

impl Default for Parameters {
    fn default() -> Self {
        Self { alpha: 1e-4, fit_intercept: true, max_iter: 1000, tol: 1e-4, random_state: None }
    }
}

macro_rules! settings {
    ($type:ident, $name:literal, $task:ident, $outputs:pat, $classes:expr) => {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct $type(Parameters);

        #[typetag::deserialize(name = $name)]
        impl Settings for $type {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                Layout::Hashed
            }

            fn offers(&self, output: Output) -> bool {
                matches!(output, $outputs)
            }

            fn feeding(&self) -> Feeding {
                Feeding::FitOnly
            }

            fn check(&self) -> Result<()> {
                require("alpha", self.0.alpha, 0.0..)?;
                require("max_iter", self.0.max_iter, 1..)?;
                require("tol", self.0.tol, 0.0..)
            }

            fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                Ok(Box::new(Sag::new(self.0, $classes, shape.width, seed)?))
            }
        }
    };
}

settings!(Logistic, "SAGClassifier", Classification, Output::Score | Output::Probability, Some(0));
settings!(Ridge, "SAGRegressor", Regression, Output::Value, None);

#[derive(Clone, Serialize, Deserialize)]
struct Sag {
    parameters: Parameters,
    seed: u64,
    /// The number of classes; none for a regressor.
    classes: Option<usize>,
    /// A row of weights and an intercept per score: one for two classes, else one per class.
    weights: Table<f64>,
    intercepts: Vec<f64>,
    passes: u64,
    converged: bool,
}

impl Sag {
    fn new(
        parameters: Parameters,
        classes: Option<usize>,
        width: usize,
        seed: u64,
    ) -> Result<Self> {
        Ok(Self {
            parameters,
            seed: parameters.random_state.unwrap_or(seed),
            classes,
            weights: Table::zeros(&[width])?,
            intercepts: vec![0.0],
            passes: 0,
            converged: false,
        })
    }

    fn width(&self) -> usize {
        self.weights.len() / self.intercepts.len()
    }

    /// Writes each row's scores, without the intercepts.
    fn products(&self, rows: Rows, out: &mut [f64]) {
        let width = self.width();
        let heads = self.intercepts.len();
        // For many classes, a matrix product is up to 5.7 times as fast.
        if heads > 1 && matches!(rows, Rows::Dense32(_) | Rows::Dense64(_)) {
            let mut dense = Vec::new();
            let weights = linalg::view(&self.weights, width);
            push_centred(rows, &vec![0.0; width], &mut dense);
            return linalg::multiply(linalg::view(&dense, width), weights.transpose(), out);
        }
        dispatch!(simd => for (index, out) in out.chunks_exact_mut(heads).enumerate() {
            for (out, weights) in out.iter_mut().zip(self.weights.chunks_exact(width)) {
                *out = match rows.row(index) {
                    Row::Dense64(row) => simd::dot(simd, row, weights),
                    row => {
                        let mut sum = 0.0;
                        row.for_each(|column, x| sum += x * weights[column]);
                        sum
                    }
                };
            }
        });
    }
}

/// Turns the scores at the front of `out`, `heads` per row, into `output`.
fn link(output: Output, heads: usize, out: &mut [f64]) {
    match (output, heads) {
        (Output::Probability, 1) => AnyLoss::plain(LossName::LogLoss).probabilities(out, 1),
        (Output::Probability, _) => dispatch!(simd => simd::softmax_rows(simd, out, heads)),
        _ => {}
    }
}

#[typetag::serde(name = "Sag")]
impl Learner for Sag {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.intercepts.len())
    }

    fn step(&mut self, _batch: Batch, _before: &mut [f64]) -> Result<()> {
        Err(Error::Unsupported("SAG needs all its rows at once".into()))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let len = rows.len();
        let heads = self.intercepts.len();
        let scores = &mut out[..len * heads];
        self.products(rows, scores);
        scores.iter_mut().zip(self.intercepts.iter().cycle()).for_each(|(score, b)| *score += b);
        link(output, heads, out);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.weights.bytes()
    }

    fn add_class(&mut self, slot: usize, _label: &Label) -> Result<()> {
        self.classes = Some(slot + 1);
        Ok(())
    }

    abilities!(Attributes, ColumnScoring, Retuning, WholeSetFitting);
}

impl Attributes for Sag {
    fn attribute(&self, name: &str) -> Result<Value> {
        let rows = self.classes.map(|_| self.intercepts.len());
        Ok(match name {
            "coef_" => Value::array(
                rows.into_iter().chain([self.width()]).collect(),
                self.weights.iter().copied(),
            )?,
            "intercept_" => Value::vector(self.intercepts.clone()),
            "n_iter_" => Value::Integer(self.passes as i64),
            "converged" => Value::Integer(self.converged.into()),
            _ => Value::Absent,
        })
    }
}

impl ColumnScoring for Sag {
    fn linear_score(&self) -> Option<LinearScore> {
        let [intercept] = self.intercepts[..] else { return None };
        let weights = memory::collect(self.width(), self.weights.iter().copied()).ok()?;
        Some(LinearScore { weights, intercept })
    }

    fn link(&self, output: Output, out: &mut [f64]) {
        link(output, 1, out);
    }
}

impl Retuning for Sag {
    /// The parameters matter only within a fit.
    fn retune(&mut self, _settings: &dyn Settings) -> Result<bool> {
        Ok(true)
    }
}

impl WholeSetFitting for Sag {
    fn learn_whole(&mut self, _call: Call, data: &Dataset) -> Result<()> {
        if self.classes.is_some_and(|count| count < 2) {
            return Err(Error::Input("y has only 1 class; at least two are needed".into()));
        }
        solve::fit(self, data)
    }
}
