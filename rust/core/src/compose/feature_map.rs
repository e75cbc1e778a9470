//! A feature map in front of another learner, as one learner.

use crate::data::rows::{Dense, Precision};
use crate::learn::prelude::*;
use crate::learn::settings::{Checked, Spec};
use crate::learners::kernel::centers;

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

    fn inner(&self) -> Option<&Checked> {
        Some(&self.estimator)
    }

    fn takes_any_number(&self) -> bool {
        true
    }

    fn check(&self) -> Result<()> {
        if self.estimator.settings.takes_any_number() {
            return Ok(());
        }
        Err(Error::Parameter(format!(
            "estimator must learn from real numbers, and {} does not",
            self.estimator.spec.name
        )))
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let features =
            self.features.settings.build(&Shape { targets: 0, ..shape.clone() }, seed)?;
        let width = features.columns(Output::Transform);
        let (precision, categorical) = (Precision::Double, Vec::new());
        let mapped = Shape {
            width,
            inputs: width,
            targets: shape.targets,
            precision,
            categorical,
            views: None,
            // A bare one equals its parts in turn.
            is_scaled: shape.has_any_units,
            has_any_units: shape.has_any_units,
        };
        let estimator = self.estimator.build(&mapped, seed.wrapping_add(1))?;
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

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        let width = self.features.columns(Output::Transform);
        let columns = before.len() / batch.rows.len().max(1);
        for (range, _) in centers::chunks(batch.rows) {
            let batch = batch.slice(range.clone());
            self.mapped.resize(range.len() * width, 0.0);
            self.features.step(Batch { targets: &[], target_len: 0, ..batch }, &mut self.mapped)?;
            let rows = Rows::Dense64(Dense { values: &self.mapped, width });
            let before = &mut before[range.start * columns..range.end * columns];
            self.estimator.step(Batch { rows, ..batch }, before)?;
        }
        Ok(())
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let (width, columns) = (self.features.columns(Output::Transform), self.columns(output));
        let mut mapped = Vec::new();
        for (range, rows) in centers::chunks(rows) {
            mapped.resize(range.len() * width, 0.0);
            self.features.predict(Output::Transform, rows, &mut mapped)?;
            let out = &mut out[range.start * columns..range.end * columns];
            self.estimator.predict(output, Rows::Dense64(Dense { values: &mapped, width }), out)?;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.features.bytes() + self.estimator.bytes()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        self.estimator.add_class(slot, label)
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        Ok(self.features.bytes().saturating_add(self.estimator.bytes_with_classes(count)?))
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let (features, estimator) = (self.features.freeze(), self.estimator.freeze());
        Box::new(Self { features, estimator, mapped: Vec::new() })
    }

    abilities!(Attributes, Merging, Retuning, Widening);
}

impl Widening for Approximation {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.features.widen(shape)
    }
}

impl Attributes for Approximation {
    fn attribute(&self, name: &str) -> Result<Value> {
        match self.estimator.attribute(name)? {
            Value::Absent => self.features.attribute(name),
            value => Ok(value),
        }
    }
}

impl Merging for Approximation {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.features.merging()?.merge(&merge.part(|whole| &*whole.features))?;
        self.estimator.merging()?.merge(&merge.part(|whole| &*whole.estimator))
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        self.estimator.merging()?.reorder_classes(order)
    }
}

impl Retuning for Approximation {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(new) = settings.downcast::<ApproximationSettings>() else { return Ok(false) };
        Ok(self.features.retune(&*new.features.settings)?
            && self.estimator.retune(&*new.estimator.settings)?)
    }
}
