//! Recursive least squares, run on a triangular factor for its accuracy. The test has the plain form.

mod filter;
mod problem;
mod ranges;
mod window;

use std::sync::OnceLock;

use crate::base::simd;
use crate::dispatch;
use crate::learn::abilities::Posterior;
use crate::learn::prelude::*;
pub(crate) use filter::Filter;
pub(crate) use problem::{Problem, Solution};
use ranges::Ranges;

/// The parameters of `RLSRegressor`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RlsSettings {
    alpha: f64,
    forgetting: f64,
    window: Option<i64>,
    fit_intercept: bool,
}

impl Default for RlsSettings {
    fn default() -> Self {
        Self { alpha: 1.0, forgetting: 1.0, window: None, fit_intercept: true }
    }
}

#[typetag::deserialize(name = "RLSRegressor")]
impl Settings for RlsSettings {
    fn task(&self) -> Task {
        Task::Regression
    }

    fn layout(&self) -> Layout {
        Layout::Unscaled
    }

    fn offers(&self, output: Output) -> bool {
        matches!(output, Output::Value | Output::Spread)
    }

    fn takes_several_targets(&self) -> bool {
        true
    }

    /// Its predictions are linear in the targets.
    fn wants_standard_target(&self, _: &Shape) -> bool {
        false
    }

    fn check(&self) -> Result<()> {
        Filter::check(self.alpha, self.forgetting)?;
        require("window", self.window.unwrap_or(1), 1..)
    }

    fn build(&self, shape: &Shape, _seed: u64) -> Result<Box<dyn Learner>> {
        let problem = Problem::new(shape.width, shape.targets, self.alpha, self.fit_intercept)?;
        let window = self.window.map(|len| len as usize);
        let filter = Filter::new(problem, self.alpha, self.forgetting, window)?;
        let adapts = shape.has_any_units && !shape.is_scaled && self.alpha > 0.0;
        let ranges = adapts.then(|| Ranges::new(shape.width, self.fit_intercept));
        Ok(Box::new(Rls { ranges, ..Rls::around(*self, filter) }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Rls {
    settings: RlsSettings,
    filter: Filter,
    /// Absent if every column takes the whole ridge.
    #[serde(default)]
    ranges: Option<Ranges>,
    /// Learning never needs the weights, so they are found when first asked for.
    #[serde(skip)]
    solutions: OnceLock<Vec<Solution>>,
}

impl Rls {
    fn around(settings: RlsSettings, filter: Filter) -> Self {
        Self { settings, filter, ranges: None, solutions: OnceLock::new() }
    }

    fn solutions(&self) -> &[Solution] {
        self.solutions.get_or_init(|| self.filter.problem().solve())
    }
}

#[typetag::serde(name = "rls")]
impl Learner for Rls {
    fn columns(&self, _output: Output) -> usize {
        self.filter.problem().targets()
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        self.solutions.take();
        let len = batch.rows.len();
        let columns = before.len() / len.max(1);
        let mut start = 0;
        let mut learn_until = |filter: &mut Filter, end: usize| {
            filter.learn(batch.slice(start..end), &mut before[start * columns..end * columns]);
            start = end;
        };
        if let Some(ranges) = &mut self.ranges {
            let mut dense = Vec::new();
            for index in 0..len {
                let width = self.filter.problem().width();
                let shares = ranges.add(batch.rows.row(index).to_dense(width, &mut dense));
                if shares.is_empty() {
                    continue;
                }
                // A first share must be set before the row, and a later one would change its prediction.
                let (first, later): (Vec<_>, _) =
                    shares.into_iter().partition(|own| own.is_untouched);
                for (end, shares) in [(index, first), (index + 1, later)] {
                    learn_until(&mut self.filter, end);
                    shares.into_iter().for_each(|share| self.filter.set_ridge_share(share));
                }
            }
        }
        learn_until(&mut self.filter, len);
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let problem = self.filter.problem();
        let mut dense = Vec::new();
        let outs = out.chunks_exact_mut(problem.targets()).enumerate();
        if output == Output::Spread {
            let mut buffer = Vec::new();
            for (index, out) in outs {
                problem.spread(
                    rows.row(index).to_dense(problem.width(), &mut dense),
                    &mut buffer,
                    out,
                );
            }
            return Ok(());
        }
        let solutions = self.solutions();
        dispatch!(simd => for (index, out) in outs {
            let x = rows.row(index).to_dense(problem.width(), &mut dense);
            for (out, solution) in out.iter_mut().zip(solutions) {
                *out = simd::dot(simd, solution.weights.as_flattened(), x) + solution.intercept;
            }
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.filter.bytes()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self::around(self.settings, self.filter.without_window()))
    }

    abilities!(Attributes, Explaining, Merging, Posterior, Retuning, Widening);
}

impl Posterior for Rls {
    fn noise(&self) -> f64 {
        self.filter.problem().noise()
    }

    fn append_loadings(&self, rows: Rows, out: &mut Vec<f64>) {
        let problem = self.filter.problem();
        problem.append_loadings(rows.to_dense(problem.width(), &mut Vec::new()), out);
    }
}

impl Widening for Rls {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.solutions.take();
        self.filter.widen_to(shape.width)?;
        self.ranges.iter_mut().for_each(|ranges| ranges.widen(shape.width));
        Ok(())
    }
}

impl Attributes for Rls {
    fn attribute(&self, name: &str) -> Result<Value> {
        Ok(match name {
            "coef_" => weights_value(self.solutions(), self.filter.problem().width()),
            "intercept_" => intercepts_value(self.solutions()),
            "alpha_" => Value::Float(self.filter.ridge()),
            _ => Value::Absent,
        })
    }
}

impl Explaining for Rls {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        for (out, solution) in out.iter_mut().zip(self.solutions()) {
            let weights = &solution.weights.as_flattened()[..self.filter.problem().width()];
            *out = weights.get(feature).copied().unwrap_or(solution.intercept);
        }
    }
}

impl Merging for Rls {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.solutions.take();
        let Some((own, theirs)) = self.ranges.as_ref().zip(merge.other.ranges.as_ref()) else {
            return self.filter.append(&merge.other.filter, &merge.start.filter);
        };
        // The three must have the same ridge.
        let (reaches, rows) = own.joined(theirs);
        let mut other = merge.other.clone();
        let mut start = merge.start.clone();
        for rls in [&mut *self, &mut other, &mut start] {
            let shares = rls.ranges.iter_mut().flat_map(|ranges| ranges.extend(&reaches, rows));
            shares.for_each(|share| rls.filter.set_ridge_share(share));
        }
        self.filter.append(&other.filter, &start.filter)
    }
}

impl Retuning for Rls {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(&new) = settings.downcast::<RlsSettings>() else { return Ok(false) };
        let allowed = RlsSettings { forgetting: new.forgetting, window: None, ..self.settings };
        let fits = new == self.settings || (new == allowed && self.settings.window.is_none());
        if fits {
            self.settings = new;
            self.filter.set_forgetting(new.forgetting);
        }
        Ok(fits)
    }
}

/// The first `width` weights: a vector for one target, otherwise a row per target.
pub(crate) fn weights_value(solutions: &[Solution], width: usize) -> Value {
    let values = solutions.iter().flat_map(|one| &one.weights.as_flattened()[..width]);
    let shape = if solutions.len() == 1 { vec![width] } else { vec![solutions.len(), width] };
    Value::Doubles(values.copied().collect(), shape)
}

/// A number for one target, otherwise a vector.
pub(crate) fn intercepts_value(solutions: &[Solution]) -> Value {
    match solutions {
        [only] => Value::Float(only.intercept),
        _ => Value::vector(solutions.iter().map(|one| one.intercept).collect()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::learn::learner::Output;
    use crate::learners::testing::{WIDTH, assert_learns, batch, build, dot, stream};

    #[test]
    fn the_factor_gives_the_weights_of_the_covariance_form() {
        let (rows, targets) = stream(60);
        // The ridge is not yet topped up after so few rows.
        let lambda = 0.995;
        let delta = 2.0;
        let mut w = [0.0; WIDTH];
        let mut p: [[f64; WIDTH]; WIDTH] =
            std::array::from_fn(|i| std::array::from_fn(|j| f64::from(i == j) / delta));
        for (x, y) in rows.iter().zip(&targets) {
            let px = p.map(|row| dot(&row, x));
            let k = px.map(|px_i| px_i / (lambda + dot(x, &px)));
            let e = y - dot(&w, x);
            for i in 0..WIDTH {
                w[i] += k[i] * e;
                p[i] = std::array::from_fn(|j| (p[i][j] - k[i] * px[j]) / lambda);
            }
        }
        let params = json!({"alpha": delta, "forgetting": lambda, "fit_intercept": false});
        let plain = |row: usize| dot(&w, &rows[row]);
        assert_learns(
            build("RLSRegressor", params),
            batch(&rows, &targets),
            Output::Value,
            1e-10,
            plain,
        );
    }
}
