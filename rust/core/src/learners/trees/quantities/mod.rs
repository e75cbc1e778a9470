//! The tree for a quantity, which splits to reduce variance and has linear models in its leaves.

mod histogram;
mod inputs;
mod leaf;

use super::leaf::{Leaf, LeafKind};
use super::settings::TreeSettings;
use super::tree::Tree;
use crate::base::robust::{RobustMoments, WILD_SCORE};
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::prelude::*;
use crate::learners::columns::schema::Schema;
use histogram::QuantityObserver;
use inputs::Scaler;
use leaf::QuantitySummary;

/// How a leaf predicts.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum QuantityPrediction {
    Mean,
    Model,
    /// A blend of the two, by their recent errors at that leaf.
    #[default]
    Adaptive,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Quantities {
    scaler: Scaler,
    targets: RobustMoments,
    /// The least and the greatest target, between which all predictions lie.
    range: (f64, f64),
    #[serde(skip)]
    inputs: Vec<f64>,
}

impl LeafKind for Quantities {
    type Prediction = QuantityPrediction;
    type Summary = QuantitySummary;
    type Observer = QuantityObserver;

    const FIRST_OUTPUTS: usize = 1;

    fn new(_: &TreeSettings<QuantityPrediction>) -> Self {
        Self::default()
    }

    fn widen(&mut self, schema: &Schema) {
        self.scaler.widen(schema);
    }

    fn bytes(&self) -> usize {
        self.scaler.bytes()
    }
}

impl Tree<Quantities> {
    fn value_of(&self, row: &[f64], inputs: &mut Vec<f64>) -> f64 {
        let summary = &self.leaves[self.leaf_of(row)].summary;
        self.shared.scaler.scale(row, inputs);
        self.blend(summary, summary.guesses(inputs))
    }

    fn blend(&self, summary: &QuantitySummary, guesses: leaf::Guesses) -> f64 {
        let (low, high) = self.shared.range;
        summary.predict(self.settings.leaf_prediction, guesses).clamp(low, high)
    }

    /// Returns its prediction from before it learned, which it does unless `weight` is 0.
    fn learn(&mut self, row: &[f64], y: f64, weight: f64) -> Result<f64> {
        let index = self.leaf_of(row);
        self.shared.scaler.scale(row, &mut self.shared.inputs);
        let summary = &self.leaves[index].summary;
        let guesses = summary.guesses(&self.shared.inputs);
        let prediction = self.blend(summary, guesses);
        if weight == 0.0 {
            return Ok(prediction);
        }

        let in_rows = weight / self.row_weight();
        let Quantities { scaler, targets, range, inputs } = &mut self.shared;
        let was_guarded = targets.is_guarded();
        let y = targets.add(y, 1.0);
        *range = if self.rows == 0.0 { (y, y) } else { (range.0.min(y), range.1.max(y)) };
        // The first targets are judged together, so a wild one among them has been learned by now.
        // Of n values that were not clipped, none lies √n deviations from their mean.
        if !was_guarded
            && targets.is_guarded()
            && range.1 - range.0 > 2.0 * WILD_SCORE.max(self.rows.sqrt()) * targets.deviation()
        {
            *range = (y, y);
            self.restart();
            return Ok(prediction);
        }
        let Leaf { summary, observer, subset, .. } = &mut self.leaves[index];
        summary.learn(inputs, guesses, y, weight, in_rows);
        let unjudged = match (observer, subset) {
            (None, _) => 0.0,
            (Some(observer), None) => observer.learn(row.iter().copied(), y, weight),
            (Some(observer), Some(subset)) => {
                observer.learn(subset.columns.iter().map(|&at| row[at as usize]), y, weight)
            }
        };
        let has_grown = scaler.learn(row, y, targets);
        self.grow(index, row, weight, unjudged, 0)?;
        if has_grown {
            self.keep_within_memory();
        }
        Ok(prediction)
    }
}

#[typetag::serde(name = "hoeffding_regression_tree")]
impl Learner for Tree<Quantities> {
    fn columns(&self, _: Output) -> usize {
        1
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        self.step_resampled(ResampledBatch::once(batch, Output::Value, before))
    }

    fn predict(&self, _: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        let (mut buffer, mut inputs) = (Vec::new(), Vec::new());
        for (index, out) in out.iter_mut().enumerate() {
            let row = rows.row(index).to_dense(self.schema.width, &mut buffer);
            *out = self.value_of(row, &mut inputs);
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.total_bytes()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(self.without_observers())
    }

    abilities!(Attributes, Resampling, Retuning, RowCheck, Widening);
}

impl Resampling for Tree<Quantities> {
    /// Rows past the end of the repeats are learned once.
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        let ResampledBatch { batch, repeats, before, after, .. } = resampled;
        let mut buffer = Vec::new();
        for (index, (example, before)) in batch.examples_with(before).enumerate() {
            let row = example.row.to_dense(self.schema.width, &mut buffer);
            let weight = (example.weight * repeats.get(index).unwrap_or(&1.0)).min(MAX_MAGNITUDE);
            before.fill(self.learn(row, example.target[0], weight)?);
            if let Some(after) = after.get_mut(index) {
                *after = self.value_of(row, &mut Vec::new());
            }
        }
        Ok(())
    }
}
