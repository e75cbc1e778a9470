//! The tree for classes, whose leaves predict by their frequencies or by naive Bayes.

mod leaf;
mod split;

use super::leaf::{Leaf, LeafKind};
use super::settings::TreeSettings;
use super::subsets::Gathered;
use super::tree::Tree;
use crate::base::simd::{Lanes, Simd};
use crate::learn::calibration::Calibration;
use crate::learn::late_classes::Handicaps;
use crate::learn::prelude::*;
use crate::learners::columns::padded::{self, PaddedClassifier};
use crate::learners::columns::schema::Schema;
use leaf::{ClassObserver, ClassWeights};

/// How a leaf predicts.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ClassPrediction {
    #[serde(rename = "mc")]
    Majority,
    #[serde(rename = "nb")]
    NaiveBayes,
    /// Whichever of the two has been right more often at that leaf.
    #[default]
    #[serde(rename = "nba")]
    Adaptive,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Classes {
    handicaps: Handicaps,
    calibration: Option<Calibration>,
    #[serde(skip)]
    joint: Vec<f64>,
}

impl LeafKind for Classes {
    type Prediction = ClassPrediction;
    type Summary = ClassWeights;
    type Observer = ClassObserver;

    const FIRST_OUTPUTS: usize = 2;

    fn new(settings: &TreeSettings<ClassPrediction>) -> Self {
        // Frequencies are as sure as they should be.
        let calibrates =
            settings.calibrates() && settings.leaf_prediction != ClassPrediction::Majority;
        Self { calibration: calibrates.then(Calibration::default), ..Self::default() }
    }

    fn widen(&mut self, _: &Schema) {}

    fn bytes(&self) -> usize {
        0
    }
}

impl PaddedClassifier for Tree<Classes> {
    fn sizes(&self) -> (usize, usize) {
        (self.schema.width, self.outputs)
    }

    #[inline(always)]
    fn log_joint<S: Simd>(&self, simd: S, row: &[Lanes], out: &mut [f64]) {
        let leaf = &self.leaves[self.leaf_of(row.as_flattened())];
        if leaf.uses_bayes(self.settings.leaf_prediction) {
            let schema = self.sampler.schema(&leaf.subset, &self.schema);
            let mut gathered = Gathered::new();
            leaf.log_bayes(simd, schema, self.row_weight(), gathered.of(&leaf.subset, row), out);
        } else {
            leaf.log_frequencies(self.row_weight(), out);
        }
        leaf.hold_back(&self.shared.handicaps, out);
    }

    #[inline(always)]
    fn learn<S: Simd>(
        &mut self,
        simd: S,
        row: &[Lanes],
        class: usize,
        weight: f64,
        before: &mut [f64],
    ) -> Result<()> {
        let index = self.leaf_of(row.as_flattened());
        let row_weight = self.row_weight();
        let leaf = &mut self.leaves[index];
        let schema = self.sampler.schema(&leaf.subset, &self.schema);
        let mut gathered = Gathered::new();
        let observed = gathered.of(&leaf.subset, row);
        let Classes { handicaps, joint, .. } = &mut self.shared;

        let mode = self.settings.leaf_prediction;
        let shows_bayes = !before.is_empty() && leaf.uses_bayes(mode);
        let judges_bayes = mode == ClassPrediction::Adaptive && weight > 0.0;
        if !shows_bayes {
            leaf.log_frequencies(row_weight, before);
            leaf.hold_back(handicaps, before);
            joint.resize(self.outputs, 0.0);
        }
        if shows_bayes || judges_bayes {
            let joint = if shows_bayes { before } else { joint };
            leaf.log_bayes(simd, schema, row_weight, observed, joint);
            leaf.hold_back(handicaps, joint);
            if judges_bayes {
                leaf.keep_score(joint, class, weight);
            }
        }
        if weight == 0.0 {
            return Ok(());
        }
        let (unjudged, grown) = leaf.learn(simd, schema, observed, class, weight);
        handicaps.relieve(class);
        self.grow(index, row.as_flattened(), weight, unjudged, grown)
    }
}

#[typetag::serde(name = "hoeffding_tree")]
impl Learner for Tree<Classes> {
    fn columns(&self, _: Output) -> usize {
        self.outputs
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        self.step_resampled(ResampledBatch::once(batch, Output::Probability, before))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        padded::predict(self, output, rows, out)?;
        self.shared.calibration.iter().for_each(|calibration| calibration.apply(out));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.total_bytes()
    }

    fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
        if slot >= 2 {
            // A full table doubles.
            memory::require(2 * self.bytes(), || format!("class number {slot}"))?;
            self.shared.handicaps.add_class(slot, self.rows);
            self.shared.calibration.iter_mut().for_each(Calibration::add_class);
            self.outputs += 1;
            for leaf in &mut self.leaves {
                leaf.add_class(self.sampler.schema(&leaf.subset, &self.schema));
            }
            self.observer_bytes = self.leaves.iter().map(Leaf::observer_bytes).sum();
            self.keep_within_memory();
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        self.bytes_with_outputs(count)
    }

    abilities!(Attributes, Resampling, Retuning, RowCheck, Widening);
}

impl Resampling for Tree<Classes> {
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        let Some(mut calibration) = self.shared.calibration.take() else {
            return padded::step_resampled(self, resampled);
        };
        let result = calibration.step(resampled, |raw| padded::step_resampled(self, raw));
        self.shared.calibration = Some(calibration);
        result
    }
}
