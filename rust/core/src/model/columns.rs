//! From a classifier's slots to the columns that the caller sees.

use crate::data::label::{Classes, Label};
use crate::learn::learner::Output;

/// For each visible column, the learner's column that it shows and a factor.
pub(super) struct Columns {
    sources: Vec<Source>,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Scaled(usize, f64),
    Constant(f64),
}

impl Columns {
    /// The number of visible columns of `output` for `count` classes.
    pub fn count(output: Output, count: usize) -> usize {
        if output == Output::Score && count <= 2 { 1 } else { count }
    }

    /// Maps `output` to a column per label of `visible`, which includes all of `known`.
    pub fn new(output: Output, known: &Classes, visible: &[Label]) -> Self {
        let slots: Vec<_> = visible.iter().map(|label| known.slot(label)).collect();
        let named = known.labels().len();
        let sign = |slot: usize| if slot == 1 { 1.0 } else { -1.0 };
        let source = |slot: &Option<usize>| match (output, *slot) {
            (Output::Probability, _) if visible.len() == 1 => Source::Constant(1.0),
            (Output::Probability, None) if named == 0 => Source::Constant(1.0 / slots.len() as f64),
            (Output::Score, Some(slot)) if named <= 2 => Source::Scaled(0, sign(slot)),
            (Output::Score, None) if named < 2 => Source::Scaled(0, 1.0),
            (Output::Score, None) => Source::Constant(f64::NEG_INFINITY),
            (_, Some(slot)) => Source::Scaled(slot, 1.0),
            // Until a second class is named, slot 1 stands for all that are still to come.
            (_, None) if named < 2 => Source::Scaled(1, 1.0 / (slots.len() - named) as f64),
            (_, None) => Source::Constant(0.0),
        };
        let skipped = visible.len().saturating_sub(Self::count(output, visible.len()));
        Self { sources: slots[skipped..].iter().map(source).collect() }
    }

    /// Whether a learner's row of `width` is already what the caller sees.
    pub fn is_identity(&self, width: usize) -> bool {
        self.sources.iter().copied().eq((0..width).map(|slot| Source::Scaled(slot, 1.0)))
    }

    /// Rewrites the learner's rows of `width` as visible rows.
    pub fn apply(&self, raw: &[f64], width: usize, out: &mut [f64]) {
        let visible = self.sources.len();
        for (place, &source) in self.sources.iter().enumerate() {
            let rows = raw.chunks_exact(width).zip(out.chunks_exact_mut(visible));
            match source {
                Source::Scaled(column, factor) => {
                    rows.for_each(|(raw, out)| out[place] = factor * raw[column])
                }
                Source::Constant(value) => rows.for_each(|(_, out)| out[place] = value),
            }
        }
    }
}
