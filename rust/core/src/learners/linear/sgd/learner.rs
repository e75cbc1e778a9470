//! The one learner behind the four public classes.

use serde::{Deserialize, Serialize};

use super::fit::Fit;
use super::linear::{AnyLinear, Linear, with_linear};
use super::score::Trust;
use super::settings::{ClassWeight, Plan};
use super::steps::{Coding, Stretch, Watch};
use crate::data::batch::{Batch, Example};
use crate::data::dataset::Dataset;
use crate::data::label::Label;
use crate::data::rows::{Matrix, Precision, Row, Rows, check_values};
use crate::data::shuffle::Picked;
use crate::learn::learner::{Call, Learner, LoneScore, Output};
use crate::learn::merge::Merge;
use crate::learn::settings::{Settings, Shape, Task};
use crate::learn::value::Value;
use crate::{Error, Result};

#[derive(Clone, Serialize, Deserialize)]
pub struct Sgd {
    pub plan: Plan,
    pub linear: AnyLinear,
    /// The classes by slot.
    pub labels: Vec<Label>,
    /// The weight of each slot; there are at least two.
    pub class_weights: Vec<f64>,
    /// What the last `fit` did, if there was one.
    pub fit: Option<Fit>,
}

impl Sgd {
    pub fn new(plan: Plan, shape: &Shape) -> Result<Self> {
        let mut linear = match shape.precision {
            Precision::Single => AnyLinear::Single(Linear::checked(shape.width, &plan.rule)?),
            Precision::Double => AnyLinear::Double(Linear::checked(shape.width, &plan.rule)?),
        };
        if plan.task == Task::Unsupervised {
            with_linear!(&mut linear, linear => linear.set_intercept(0, 1.0));
        }
        Ok(Self { plan, linear, labels: Vec::new(), class_weights: vec![1.0; 2], fit: None })
    }

    /// The number of scores, and of features.
    #[inline]
    pub fn dimensions(&self) -> (usize, usize) {
        with_linear!(&self.linear, linear => (linear.columns(), linear.width))
    }

    /// What the users' intercept of `column` is. A one-class score is offset by its margin of 1.
    fn intercept(&self, column: usize) -> f64 {
        let intercept = with_linear!(&self.linear, linear => linear.reported(column, linear.width));
        intercept - f64::from(self.plan.task == Task::Unsupervised)
    }

    fn listed_weight(&self, label: &Label) -> f64 {
        let Some(ClassWeight::Items(items)) = &self.plan.class_weight else { return 1.0 };
        items.iter().find(|item| item.0 == *label).map_or(1.0, |item| item.1)
    }

    #[inline]
    fn learn(&mut self, batch: Batch, trust: Trust, before: &mut [f64]) -> usize {
        let (rule, columns) = (&self.plan.rule, self.dimensions().0);
        let coding = Coding::of(self.plan.task, &self.class_weights);
        let stretch = Stretch { examples: batch.into(), coding, rule, trust };
        let mut watch = if rule.adapts() { Watch::Windows } else { Watch::Nothing };
        let taken =
            with_linear!(&mut self.linear, linear => linear.learn(&stretch, &mut watch, before));
        if !before.is_empty() {
            let output = match self.plan.task {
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
        let examples = Picked { rows, positions: None, targets: &[], target_len: 0, weights: None };
        let columns = self.dimensions().0;
        let len =
            if columns == 1 && output == Output::Probability { out.len() / 2 } else { out.len() };
        let done =
            with_linear!(&self.linear, linear => linear.score(&examples, trust, &mut out[..len]));
        self.link(output, columns, out);
        done
    }

    /// Turns the scores at the front of `out`, `columns` per row, into `output`.
    #[inline]
    fn link(&self, output: Output, columns: usize, out: &mut [f64]) {
        match (output, self.plan.task) {
            (Output::Probability, _) => self.plan.rule.loss.name.probabilities(out, columns),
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

    fn step(&mut self, example: Example, before: &mut [f64]) {
        example.as_batch(|batch| self.step_batch(batch, before));
    }

    fn predict(&self, output: Output, row: Row, out: &mut [f64]) {
        row.as_rows(|rows| self.predict_batch(output, rows, out));
    }

    fn bytes(&self) -> usize {
        with_linear!(&self.linear, linear => linear.bytes())
    }

    fn step_batch(&mut self, batch: Batch, before: &mut [f64]) {
        self.learn(batch, Trust::Checked, before);
    }

    fn predict_batch(&self, output: Output, rows: Rows, out: &mut [f64]) {
        self.score(output, rows, Trust::Checked, out);
    }

    fn screens(&self, matrix: &Matrix, learns: bool) -> bool {
        // A repeated column would falsify the row's norm.
        let needs_sums = learns && matches!(matrix, Matrix::Csr(_)) && self.plan.rule.reads_norm();
        let is_single = matches!(self.linear, AnyLinear::Single(_));
        !needs_sums && is_single == (matrix.precision() == Precision::Single)
    }

    fn step_unchecked(&mut self, batch: Batch, before: &mut [f64]) -> usize {
        self.learn(batch, Trust::Unchecked, before)
    }

    fn predict_unchecked(&self, output: Output, rows: Rows, out: &mut [f64]) -> bool {
        self.score(output, rows, Trust::Unchecked, out)
    }

    fn lone_score(&self) -> Option<LoneScore<'_>> {
        let (1, width) = self.dimensions() else { return None };
        let reported = |feature| with_linear!(&self.linear, linear => linear.reported(0, feature));
        Some(LoneScore {
            weights: (0..width).map(reported).collect(),
            intercept: reported(width),
            link: Box::new(|output, out| self.link(output, 1, out)),
        })
    }

    fn add_class(&mut self, slot: usize, label: &Label) {
        if slot >= 2 {
            with_linear!(&mut self.linear, linear => linear.add_class(&self.plan.rule));
            self.class_weights.push(1.0);
        }
        self.class_weights[slot] = self.listed_weight(label);
        self.labels.push(label.clone());
    }

    fn check_classes(&self, count: usize, call: Call) -> Result<()> {
        // With no class at all there is no row to learn from, which has a better message.
        if call == Call::Fit && count == 1 {
            return Err(Error::Input(
                "The number of classes has to be greater than one; got 1 class".into(),
            ));
        }
        with_linear!(&self.linear, linear => linear.check_size(count, &self.plan.rule))
    }

    fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
        let Some(ClassWeight::Items(items)) = &self.plan.class_weight else { return Ok(()) };
        let Some(unlisted) = labels.iter().find(|&label| items.iter().all(|item| item.0 != *label))
        else {
            return Ok(());
        };
        // A class may be still to come, but strings and numbers never mix.
        let is_foreign = |key: &Label| key.number().is_some() != unlisted.number().is_some();
        let is_stray = |key: &&Label| is_foreign(key) || all && !labels.contains(key);
        let Some(stray) = items.iter().map(|item| &item.0).find(is_stray) else { return Ok(()) };
        let kind = if stray.number().is_some() { "number" } else { "string" };
        Err(Error::Parameter(format!(
            "class_weight names the {kind} {stray}, which is not a class, and not the class \
             {unlisted}; use the labels of y as its keys"
        )))
    }

    fn check_stream(&self) -> Result<()> {
        let cause = if self.fit.is_some() {
            return Ok(());
        } else if self.plan.passes.validation_fraction.is_some() {
            "early_stopping should be False with partial_fit and in a stream; it is for fit"
        } else if self.plan.class_weight == Some(ClassWeight::Balanced) {
            "class_weight 'balanced' is not supported for partial_fit or in a stream, whose class \
             counts are not known; pass a dict of weights, such as compute_class_weight gives"
        } else {
            return Ok(());
        };
        Err(Error::Parameter(cause.into()))
    }

    fn takes_whole(&self, call: Call) -> bool {
        call == Call::Fit
    }

    fn learn_whole(&mut self, _: Call, data: &Dataset) -> Result<()> {
        self.fit(data)
    }

    fn retune(&mut self, settings: &dyn Settings) -> bool {
        let Some(plan) = Plan::of(settings, self.plan.passes.seed) else { return false };
        with_linear!(&mut self.linear, linear => linear.equip(&plan.rule));
        let balanced = Some(ClassWeight::Balanced);
        if plan.class_weight == balanced && self.plan.class_weight != balanced {
            self.fit = None;
        }
        self.plan = plan;
        for slot in (0..self.labels.len()).filter(|_| self.plan.class_weight != balanced) {
            self.class_weights[slot] = self.listed_weight(&self.labels[slot]);
        }
        true
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let linear = match &self.linear {
            AnyLinear::Single(linear) => AnyLinear::Single(linear.frozen()),
            AnyLinear::Double(linear) => AnyLinear::Double(linear.frozen()),
        };
        let (labels, class_weights) = Default::default();
        Box::new(Self { plan: self.plan.clone(), linear, labels, class_weights, fit: None })
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let (columns, width) = self.dimensions();
        let classifies = self.plan.task == Task::Classification;
        let shape = if classifies { vec![columns, width] } else { vec![width] };
        Some(match (name, &self.linear) {
            ("coef_", AnyLinear::Single(linear)) => Value::Singles(linear.coefficients(), shape),
            ("coef_", AnyLinear::Double(linear)) => Value::Doubles(linear.coefficients(), shape),
            ("intercept_", _) => Value::vector((0..columns).map(|k| self.intercept(k)).collect()),
            ("offset_", _) => Value::vector(vec![0.0 - self.intercept(0)]),
            ("t_", linear) => {
                Value::Float(with_linear!(linear, linear => linear.clock.t + linear.clock.skipped))
            }
            ("n_iter_", _) => Value::Integer(self.fit.as_ref().map_or(1, |fit| fit.epochs as i64)),
            ("objectives_", _) => Value::List(
                self.fit.as_ref()?.objectives.iter().cloned().map(Value::vector).collect(),
            ),
            _ => return None,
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

    fn feature_weights(&self, feature: usize, out: &mut [f64]) -> bool {
        let (columns, width) = self.dimensions();
        for (column, out) in out.iter_mut().enumerate().take(columns) {
            *out = match feature < width {
                true => with_linear!(&self.linear, linear => linear.reported(column, feature)),
                false => self.intercept(column),
            };
        }
        true
    }

    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        let (other, start) = (&merge.other.linear, &merge.start.linear);
        let (rule, rows, share) = (&self.plan.rule, merge.rows, merge.share);
        with_linear!(&mut self.linear, linear => {
            let (other, start) = (&*other.as_type(rule), &*start.as_type(rule));
            linear.merge(&Merge { other, start, rows, share })
        });
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        let sources: Vec<_> = match order {
            [first, _] => vec![(0, if *first == 0 { 1.0 } else { -1.0 })],
            _ => order.iter().map(|&from| (from, 1.0)).collect(),
        };
        let rule = &self.plan.rule;
        with_linear!(&mut self.linear, linear => *linear = linear.rearranged(sources.len(), &sources, rule));
        self.labels = order.iter().map(|&from| self.labels[from].clone()).collect();
        self.class_weights = order.iter().map(|&from| self.class_weights[from]).collect();
        Ok(())
    }
}
