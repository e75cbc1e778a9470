//! A block on its way from the reader to the models.

use std::ops::Range;
use std::sync::Arc;

use onepass_core::data::batch::Batch;
use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{StepRows, Steps};
use onepass_core::encode::Encoded;
use onepass_core::eval::{Groups, Scored};

use super::snapshots::FrozenRows;
use crate::driver::labels::LabelColumns;
use crate::source::Block;

/// Consecutive records over which the list of classes stays the same.
pub struct ClassSpan {
    pub classes: Arc<Vec<Label>>,
    pub records: Range<usize>,
    /// The good ones, among [`PreparedBlock::rows`].
    pub rows: Range<usize>,
}

/// What the models behind one encoder do with a block.
#[derive(Default)]
pub struct EncodedSteps {
    pub encoded: Encoded,
    /// One for each record, good or bad, and one for each late label that arrives.
    pub steps: Steps,
    /// The row of each step, if labels are late.
    pub late_rows: Option<StepRows>,
    /// So many leading good rows are in the warm-up, or are predicted before any label.
    pub uncounted: usize,
    pub frozen: FrozenRows,
}

impl EncodedSteps {
    /// The steps, for a model that takes `target_len` numbers per target.
    pub fn batch(&self, target_len: usize) -> Batch<'_> {
        let rows = self.late_rows.as_ref().map_or_else(|| self.encoded.rows(), StepRows::rows);
        self.steps.batch(rows, target_len)
    }
}

/// A block with all that the models need to learn from it.
#[derive(Default)]
pub struct PreparedBlock {
    pub block: Block,
    /// After the ordered stage, only of the good rows, with a class's column as its target.
    pub labels: LabelColumns,
    pub by_encoder: Vec<EncodedSteps>,
    pub spans: Vec<ClassSpan>,
    /// The records that get a prediction.
    pub rows: Vec<u32>,
}

impl PreparedBlock {
    /// Of the predictions for each record of `span`, keeps those of its good rows.
    pub fn keep_good_rows(&self, span: &ClassSpan, columns: usize, predictions: &mut Vec<f64>) {
        if span.rows.len() == span.records.len() {
            return;
        }
        for (row, &record) in self.rows[span.rows.clone()].iter().enumerate() {
            let start = (record as usize - span.records.start) * columns;
            predictions.copy_within(start..start + columns, row * columns);
        }
        predictions.truncate(span.rows.len() * columns);
    }

    /// The good rows of `span` beside their `predictions`. The block's first are `uncounted`.
    pub fn scored<'a>(
        &'a self,
        span: &'a ClassSpan,
        predictions: &'a [f64],
        uncounted: usize,
    ) -> Scored<'a> {
        let LabelColumns { targets, weights, segments, continues, offsets, .. } = &self.labels;
        Scored {
            predictions,
            targets: &targets[span.rows.clone()],
            weights: &weights[span.rows.clone()],
            uncounted: uncounted.saturating_sub(span.rows.start),
            segment_names: &segments.names,
            segments: segments.codes.get(span.rows.clone()).unwrap_or_default(),
            groups: Groups {
                continues: continues.get(span.rows.clone()).unwrap_or_default(),
                classes: &span.classes,
                offsets: offsets.get(span.rows.clone()).unwrap_or_default(),
            },
        }
    }
}
