//! A block on its way from the reader to the models.

use std::ops::Range;
use std::sync::Arc;

use onepass_core::data::batch::Batch;
use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{StepRows, Steps};
use onepass_core::encode::Encoded;
use onepass_core::eval::Scored;
use onepass_core::learn::settings::Task;

use crate::driver::labels::LabelColumns;
use crate::source::Block;

/// Consecutive rows over which the list of classes stays the same.
pub struct ClassSpan {
    pub classes: Arc<Vec<Label>>,
    /// Among the good rows.
    pub rows: Range<usize>,
    pub steps: Range<usize>,
}

/// A record that gets a prediction.
#[derive(Clone, Copy)]
pub struct GoodRow {
    pub record: u32,
    /// The step that scores it.
    pub step: u32,
}

/// A block with all that the models need to learn from it.
#[derive(Default)]
pub struct PreparedBlock {
    pub block: Block,
    /// After the ordered stage, only of the good rows, with a class's column as its target.
    pub labels: LabelColumns,
    /// By encoder.
    pub encoded: Vec<Encoded>,
    pub spans: Vec<ClassSpan>,
    pub rows: Vec<GoodRow>,
    /// One for each record, good or bad, and one for each late label that arrives.
    pub steps: Steps,
    /// By encoder, if labels are late.
    pub step_rows: Vec<StepRows>,
}

impl PreparedBlock {
    /// Adds a step for each of `records`, which learns it as soon as it is scored.
    pub fn add_steps(&mut self, records: Range<usize>) {
        let Self { labels, steps, rows, .. } = self;
        steps.extend(&labels.targets[records.clone()], &labels.weights[records.clone()]);
        let good = records.filter(|&record| !labels.is_bad(record));
        rows.extend(good.map(|record| GoodRow { record: record as u32, step: record as u32 }));
    }

    /// The steps as the models behind one `encoder` take them.
    pub fn batch(&self, encoder: usize, task: Task) -> Batch<'_> {
        let Steps { targets, weights, .. } = &self.steps;
        let gathered = self.step_rows.get(encoder);
        let target_len = usize::from(task != Task::Unsupervised);
        Batch {
            rows: gathered.map_or_else(|| self.encoded[encoder].rows(), StepRows::rows),
            targets: &targets[..targets.len() * target_len],
            target_len,
            weights: weights.iter().any(|&weight| weight != 1.0).then_some(weights),
        }
    }

    /// Of the predictions for each step of `span`, keeps those of its good rows.
    pub fn keep_good_rows(&self, span: &ClassSpan, columns: usize, predictions: &mut Vec<f64>) {
        if span.rows.len() == span.steps.len() {
            return;
        }
        for (row, good) in self.rows[span.rows.clone()].iter().enumerate() {
            let step = good.step as usize - span.steps.start;
            predictions.copy_within(step * columns..(step + 1) * columns, row * columns);
        }
        predictions.truncate(span.rows.len() * columns);
    }

    /// The good rows of `span` beside their `predictions`.
    pub fn scored<'a>(&'a self, span: &ClassSpan, predictions: &'a [f64]) -> Scored<'a> {
        let LabelColumns { targets, weights, segments, .. } = &self.labels;
        Scored {
            predictions,
            targets: &targets[span.rows.clone()],
            weights: &weights[span.rows.clone()],
            segment_names: &segments.names,
            segments: segments.codes.get(span.rows.clone()).unwrap_or_default(),
        }
    }
}
