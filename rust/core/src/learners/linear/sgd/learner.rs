//! The one learner behind the four public classes.

use super::fit::Fit;
use super::linear::{AnyLinear, Linear, with_linear};
use super::score::Trust;
use super::settings::Config;
use super::steps::{Monitor, StepInput, TargetCoding};
use crate::data::dataset::Dataset;
use crate::data::rows::{Matrix, Precision, check_values};
use crate::learn::abilities::{ColumnScoring, FusedValidation, LinearScore};
use crate::learn::class_weight::ClassWeight;
use crate::learn::prelude::*;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sgd {
    #[serde(rename = "plan")]
    pub config: Config,
    pub linear: AnyLinear,
    /// The classes by slot.
    pub labels: Vec<Label>,
    /// The weight of each slot; there are at least two.
    pub class_weights: Vec<f64>,
    /// What the last `fit` did, if there was one.
    pub fit: Option<Fit>,
}

impl Sgd {
    pub fn new(config: Config, shape: &Shape) -> Result<Self> {
        let mut linear = match shape.precision {
            Precision::Single => AnyLinear::Single(Linear::new(shape.width, 1, &config.rule)?),
            Precision::Double => AnyLinear::Double(Linear::new(shape.width, 1, &config.rule)?),
        };
        if config.task == Task::Unsupervised {
            with_linear!(&mut linear, linear => linear.set_intercept(0, 1.0));
        }
        Ok(Self { config, linear, labels: Vec::new(), class_weights: vec![1.0; 2], fit: None })
    }

    /// The number of scores, and of features.
    #[inline]
    pub fn dimensions(&self) -> (usize, usize) {
        with_linear!(&self.linear, linear => (linear.columns(), linear.width))
    }

    /// What the users' intercept of `column` is. A one-class score is offset by its margin of 1.
    fn intercept(&self, column: usize) -> f64 {
        let intercept = with_linear!(&self.linear, linear => linear.reported(column, linear.width));
        intercept - f64::from(self.config.task == Task::Unsupervised)
    }

    fn listed_weight(&self, label: &Label) -> f64 {
        self.config.class_weight.as_ref().map_or(1.0, |weights| weights.listed(label))
    }

    #[inline]
    fn learn(&mut self, batch: Batch, trust: Trust, before: &mut [f64]) -> usize {
        let rule = &self.config.rule;
        let columns = self.dimensions().0;
        let coding = TargetCoding::of(self.config.task, &self.class_weights);
        let input = StepInput { examples: batch.into(), coding, rule, trust };
        let mut monitor = if rule.adapts() { Monitor::Windows } else { Monitor::Nothing };
        let taken =
            with_linear!(&mut self.linear, linear => linear.learn(&input, &mut monitor, before));
        if !before.is_empty() {
            let output = match self.config.task {
                Task::Classification if rule.loss.name.has_probability() => Output::Probability,
                _ => Output::Score,
            };
            self.link(output, columns, &mut before[..taken * self.columns(output)]);
        }
        if let Some(fit) = &mut self.fit {
            fit.epochs = 1;
        }
        taken
    }

    #[inline]
    fn score(&self, output: Output, rows: Rows, trust: Trust, out: &mut [f64]) -> bool {
        let columns = self.dimensions().0;
        let len =
            if columns == 1 && output == Output::Probability { out.len() / 2 } else { out.len() };
        let done = with_linear!(&self.linear, linear => linear.score(rows, trust, &mut out[..len]));
        self.link(output, columns, out);
        done
    }

    /// Turns the scores at the front of `out`, `columns` per row, into `output`.
    #[inline]
    fn link(&self, output: Output, columns: usize, out: &mut [f64]) {
        match (output, self.config.task) {
            (Output::Probability, _) => self.config.rule.loss.probabilities(out, columns),
            (Output::Score, Task::Unsupervised) => out.iter_mut().for_each(|score| *score -= 1.0),
            (Output::Value, Task::Unsupervised) => {
                out.iter_mut().for_each(|score| *score = if *score >= 1.0 { 1.0 } else { -1.0 })
            }
            _ => {}
        }
    }

    /// Replaces the weights or the intercepts, which Python knows as `name`.
    pub fn assign(&mut self, name: &str, values: &[f64]) -> Result<()> {
        let (columns, width) = self.dimensions();
        let each = if name.starts_with("coef") { width } else { 1 };
        if values.len() != columns * each {
            return Err(Error::Input(format!(
                "Provided {name} does not match dataset: it has {} values for {columns} x {each}",
                values.len()
            )));
        }
        check_values(name, values, 0, Some(each))?;
        with_linear!(&mut self.linear, linear => for (column, row) in values.chunks(each).enumerate() {
            match name.split('_').next() {
                Some("coef") => linear.set_weights(column, row),
                Some("offset") => linear.set_intercept(column, 1.0 - row[0]),
                _ => linear.set_intercept(column, row[0]),
            }
        });
        Ok(())
    }
}

#[typetag::serde(name = "sgd")]
impl Learner for Sgd {
    #[inline]
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.dimensions().0)
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        self.learn(batch, Trust::Checked, before);
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.score(output, rows, Trust::Checked, out);
        Ok(())
    }

    fn bytes(&self) -> usize {
        with_linear!(&self.linear, linear => linear.bytes())
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        if slot >= 2 {
            with_linear!(&mut self.linear, linear => linear.add_class(&self.config.rule))?;
            self.class_weights.push(1.0);
        }
        self.class_weights[slot] = self.listed_weight(label);
        self.labels.push(label.clone());
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        Ok(
            with_linear!(&self.linear, linear => linear.bytes_with_classes(count, &self.config.rule)),
        )
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let linear = match &self.linear {
            AnyLinear::Single(linear) => AnyLinear::Single(linear.frozen()),
            AnyLinear::Double(linear) => AnyLinear::Double(linear.frozen()),
        };
        let (labels, class_weights) = Default::default();
        Box::new(Self { config: self.config.clone(), linear, labels, class_weights, fit: None })
    }

    abilities!(
        Attributes,
        ColumnScoring,
        Explaining,
        FusedValidation,
        Merging,
        Retuning,
        WholeSetFitting
    );
}

impl Attributes for Sgd {
    fn attribute(&self, name: &str) -> Result<Value> {
        let (columns, width) = self.dimensions();
        let classifies = self.config.task == Task::Classification;
        let shape = if classifies { vec![columns, width] } else { vec![width] };
        Ok(match (name, &self.linear) {
            ("coef_", AnyLinear::Single(linear)) => Value::Singles(linear.coefficients()?, shape),
            ("coef_", AnyLinear::Double(linear)) => Value::Doubles(linear.coefficients()?, shape),
            ("intercept_", _) => Value::vector((0..columns).map(|k| self.intercept(k)).collect()),
            ("offset_", _) => Value::vector(vec![0.0 - self.intercept(0)]),
            ("t_", linear) => {
                Value::Float(with_linear!(linear, linear => linear.clock.t + linear.clock.skipped))
            }
            ("n_iter_", _) => Value::Integer(self.fit.as_ref().map_or(1, |fit| fit.epochs as i64)),
            ("objectives_", _) => self.fit.as_ref().map_or(Value::Absent, |fit| {
                Value::List(fit.objectives.iter().cloned().map(Value::vector).collect())
            }),
            _ => Value::Absent,
        })
    }

    fn set_attribute(&mut self, name: &str, value: Value) -> Result<()> {
        match (name, value) {
            ("coef_" | "intercept_" | "offset_", Value::Doubles(values, _)) => {
                self.assign(name, &values)
            }
            ("t_", Value::Float(t)) if (1.0..1e18).contains(&t) => {
                with_linear!(&mut self.linear, linear => (linear.clock.t, linear.clock.skipped) = (t, 0.0));
                Ok(())
            }
            (_, value) => Err(Error::Input(format!("{name} cannot be set to {value:?}"))),
        }
    }
}

impl ColumnScoring for Sgd {
    fn linear_score(&self) -> Option<LinearScore> {
        let (1, width) = self.dimensions() else { return None };
        let reported = |feature| with_linear!(&self.linear, linear => linear.reported(0, feature));
        let weights = memory::collect(width, (0..width).map(reported)).ok()?;
        Some(LinearScore { weights, intercept: reported(width) })
    }

    fn link(&self, output: Output, out: &mut [f64]) {
        self.link(output, 1, out);
    }
}

impl Explaining for Sgd {
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        let (columns, width) = self.dimensions();
        for (column, out) in out.iter_mut().enumerate().take(columns) {
            *out = match feature < width {
                true => with_linear!(&self.linear, linear => linear.reported(column, feature)),
                false => self.intercept(column),
            };
        }
    }
}

impl FusedValidation for Sgd {
    fn validates(&self, matrix: &Matrix, learns: bool) -> bool {
        // A repeated column would falsify the row's norm.
        let needs_sums =
            learns && matches!(matrix, Matrix::Csr(_)) && self.config.rule.reads_norm();
        let is_single = matches!(self.linear, AnyLinear::Single(_));
        !needs_sums && is_single == (matrix.precision() == Precision::Single)
    }

    fn step_unchecked(&mut self, batch: Batch, before: &mut [f64]) -> usize {
        self.learn(batch, Trust::Unchecked, before)
    }

    fn predict_unchecked(&self, output: Output, rows: Rows, out: &mut [f64]) -> bool {
        self.score(output, rows, Trust::Unchecked, out)
    }
}

impl Merging for Sgd {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        let other = &merge.other.linear;
        let start = &merge.start.linear;
        let rule = &self.config.rule;
        let rows = merge.rows;
        let share = merge.share;
        with_linear!(&mut self.linear, linear => {
            let other = &*other.as_type(rule)?;
            let start = &*start.as_type(rule)?;
            linear.merge(&Merge { other, start, rows, share })
        });
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        let sources: Vec<_> = match order {
            [first, _] => vec![(0, if *first == 0 { 1.0 } else { -1.0 })],
            _ => order.iter().map(|&from| (from, 1.0)).collect(),
        };
        let rule = &self.config.rule;
        with_linear!(&mut self.linear, linear => *linear = linear.rearranged(sources.len(), &sources, rule)?);
        self.labels = order.iter().map(|&from| self.labels[from].clone()).collect();
        self.class_weights = order.iter().map(|&from| self.class_weights[from]).collect();
        Ok(())
    }
}

impl Retuning for Sgd {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(config) = Config::of(settings, self.config.passes.seed) else { return Ok(false) };
        with_linear!(&mut self.linear, linear => linear.equip(&config.rule))?;
        let balanced = Some(ClassWeight::Balanced);
        if config.class_weight == balanced && self.config.class_weight != balanced {
            self.fit = None;
        }
        self.config = config;
        for slot in (0..self.labels.len()).filter(|_| self.config.class_weight != balanced) {
            self.class_weights[slot] = self.listed_weight(&self.labels[slot]);
        }
        Ok(true)
    }
}

impl WholeSetFitting for Sgd {
    fn learn_whole(&mut self, _: Call, data: &Dataset) -> Result<()> {
        self.fit(data)
    }

    fn has_cleared_obstacle(&self) -> bool {
        self.fit.is_some()
    }
}
