//! A feature map in front of another learner, as one learner.

use serde::{Deserialize, Serialize};

use crate::data::batch::{Batch, Example};
use crate::data::label::Label;
use crate::data::rows::{Dense, Precision, Row, Rows};
use crate::learn::learner::{Call, Learner, Output};
use crate::learn::merge::Merge;
use crate::learn::settings::{Checked, Layout, Settings, Shape, Spec, Task};
use crate::learn::value::Value;
use crate::learners::kernel::centers;
use crate::{Error, Result};

const FEATURE_MAPS: [&str; 2] = ["RandomFourierFeatures", "Nystroem"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parts {
    features: Option<Checked>,
    estimator: Option<Checked>,
}

#[derive(Deserialize)]
#[serde(try_from = "Parts")]
struct ApproximationSettings {
    features: Checked,
    estimator: Checked,
}

impl TryFrom<Parts> for ApproximationSettings {
    type Error = Error;

    fn try_from(parts: Parts) -> Result<Self> {
        let usual = || Spec { name: FEATURE_MAPS[0].into(), params: Default::default() }.try_into();
        let features: Checked = parts.features.map_or_else(usual, Ok)?;
        if !FEATURE_MAPS.contains(&&*features.spec.name) {
            let (accepted, name) = (FEATURE_MAPS.join(" or "), features.spec.name);
            return Err(Error::Parameter(format!("features must be {accepted}; got {name}")));
        }
        let estimator = parts.estimator.ok_or_else(|| {
            Error::Parameter("estimator must be a learner, such as SGDClassifier".into())
        })?;
        Ok(Self { features, estimator })
    }
}

#[typetag::deserialize(name = "KernelApproximation")]
impl Settings for ApproximationSettings {
    fn task(&self) -> Task {
        self.estimator.settings.task()
    }

    fn layout(&self) -> Layout {
        Layout::OneHot
    }

    fn offers(&self, output: Output) -> bool {
        self.estimator.settings.offers(output)
    }

    fn takes_several_targets(&self) -> bool {
        self.estimator.settings.takes_several_targets()
    }

    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let features =
            self.features.settings.build(&Shape { targets: 0, ..shape.clone() }, seed)?;
        let width = features.columns(Output::Transform);
        let (precision, categorical) = (Precision::Double, Vec::new());
        let mapped = Shape { width, inputs: width, targets: shape.targets, precision, categorical };
        let estimator = self.estimator.settings.build(&mapped, seed.wrapping_add(1))?;
        estimator.check_stream()?;
        let typical = Row::Dense64(&vec![-0.5; width]).as_rows(|row| estimator.check_rows(row, 0));
        if typical.is_err() || estimator.takes_whole(Call::PartialFit) {
            return Err(Error::Parameter(format!(
                "estimator must learn from real numbers a row at a time, and {} does not; \
                 use scikit-learn's make_pipeline",
                self.estimator.spec.name
            )));
        }
        Ok(Box::new(Approximation { features, estimator, mapped: Vec::new() }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Approximation {
    features: Box<dyn Learner>,
    estimator: Box<dyn Learner>,
    #[serde(skip)]
    mapped: Vec<f64>,
}

#[typetag::serde(name = "kernel_approximation")]
impl Learner for Approximation {
    fn columns(&self, output: Output) -> usize {
        self.estimator.columns(output)
    }

    fn step(&mut self, example: Example, before: &mut [f64]) {
        example.as_batch(|batch| self.step_batch(batch, before));
    }

    fn step_batch(&mut self, batch: Batch, before: &mut [f64]) {
        let width = self.features.columns(Output::Transform);
        let columns = before.len() / batch.rows.len().max(1);
        for (range, _) in centers::chunks(batch.rows) {
            let batch = batch.slice(range.clone());
            self.mapped.resize(range.len() * width, 0.0);
            self.features
                .step_batch(Batch { targets: &[], target_len: 0, ..batch }, &mut self.mapped);
            let rows = Rows::Dense64(Dense { values: &self.mapped, width });
            let before = &mut before[range.start * columns..range.end * columns];
            self.estimator.step_batch(Batch { rows, ..batch }, before);
        }
    }

    fn predict(&self, output: Output, row: Row, out: &mut [f64]) {
        row.as_rows(|rows| self.predict_batch(output, rows, out));
    }

    fn predict_batch(&self, output: Output, rows: Rows, out: &mut [f64]) {
        let (width, columns) = (self.features.columns(Output::Transform), self.columns(output));
        let mut mapped = Vec::new();
        for (range, rows) in centers::chunks(rows) {
            mapped.resize(range.len() * width, 0.0);
            self.features.predict_batch(Output::Transform, rows, &mut mapped);
            let out = &mut out[range.start * columns..range.end * columns];
            self.estimator.predict_batch(
                output,
                Rows::Dense64(Dense { values: &mapped, width }),
                out,
            );
        }
    }

    fn bytes(&self) -> usize {
        self.features.bytes() + self.estimator.bytes()
    }

    fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
        self.estimator.check_labels(labels, all)
    }

    fn check_classes(&self, count: usize, call: Call) -> Result<()> {
        self.estimator.check_classes(count, call)
    }

    fn add_class(&mut self, slot: usize, label: &Label) {
        self.estimator.add_class(slot, label);
    }

    fn retune(&mut self, settings: &dyn Settings) -> bool {
        settings.downcast::<ApproximationSettings>().is_some_and(|new| {
            self.features.retune(&*new.features.settings)
                && self.estimator.retune(&*new.estimator.settings)
        })
    }

    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.features.merge(&merge.part(|whole| &*whole.features))?;
        self.estimator.merge(&merge.part(|whole| &*whole.estimator))
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        self.estimator.reorder_classes(order)
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let (features, estimator) = (self.features.freeze(), self.estimator.freeze());
        Box::new(Self { features, estimator, mapped: Vec::new() })
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        self.estimator.attribute(name).or_else(|| self.features.attribute(name))
    }
}
