//! The features, targets and weights of one call, read together a block at a time.

use std::ops::Range;

use crate::Result;
use crate::data::batch::Batch;
use crate::data::rows::{Block, Matrix};
use crate::data::supervision::Supervision;

/// Asked now and then during a long call; an error stops the call.
pub type Interrupt<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// Everything that one call learns from.
pub struct Dataset<'a> {
    /// The features.
    pub matrix: &'a Matrix<'a>,
    /// Long loops call this between blocks.
    pub interrupt: Interrupt<'a>,
    /// Named numbers that only the caller can supply, such as NumPy's random draws.
    pub given: &'a [(String, Vec<f64>)],
    pub(crate) supervision: &'a Supervision<'a>,
}

/// Reused buffers for one block of a [`Dataset`].
#[derive(Default)]
pub struct DatasetBlock {
    pub(super) rows: Block,
    pub(super) targets: Vec<f64>,
    pub(super) weights: Vec<f64>,
    pub(super) sorted: Vec<u32>,
    pub(super) ranks: Vec<u32>,
}

impl<'a> Dataset<'a> {
    /// Checks that the parts have the same length.
    pub fn new(
        matrix: &'a Matrix<'a>,
        supervision: &'a Supervision<'a>,
        interrupt: Interrupt<'a>,
    ) -> Result<Self> {
        supervision.check_len(matrix.len()).map(|()| Self {
            matrix,
            interrupt,
            given: &[],
            supervision,
        })
    }

    /// Numbers per target.
    pub fn target_len(&self) -> usize {
        self.supervision.target_len()
    }

    /// The numbers that the caller gave as `name`.
    pub fn given(&self, name: &str) -> Option<&'a [f64]> {
        self.given.iter().find(|entry| entry.0 == name).map(|entry| &entry.1[..])
    }

    /// Whether the rows come with weights.
    pub fn has_weights(&self) -> bool {
        self.supervision.weights.is_some()
    }

    /// Visits the position, target and weight of each checked row, without reading its features.
    pub fn each_target(&self, mut visit: impl FnMut(u32, &[f64], f64)) {
        let (len, each) = (self.matrix.len() as u32, self.target_len());
        let (mut targets, mut weights) = (Vec::new(), Vec::new());
        for start in (0..len).step_by(1024) {
            let positions: Vec<u32> = (start..len).take(1024).collect();
            let (targets, weights) = self.gather(&positions, &mut targets, &mut weights);
            for (index, &row) in positions.iter().enumerate() {
                visit(row, &targets[index * each..][..each], weights.map_or(1.0, |w| w[index]));
            }
        }
    }

    /// The given rows, checked. Weights may be zero. In a learner's hands, a classifier's
    /// targets are class slots.
    pub fn block<'b>(
        &'b self,
        rows: Range<usize>,
        scratch: &'b mut DatasetBlock,
    ) -> Result<Batch<'b>> {
        self.read(rows, scratch, true)
    }

    /// [`Self::block`], which leaves the features unchecked unless `check`.
    pub(crate) fn read<'b>(
        &'b self,
        rows: Range<usize>,
        scratch: &'b mut DatasetBlock,
        check: bool,
    ) -> Result<Batch<'b>> {
        let features = self.matrix.read(rows.clone(), &mut scratch.rows, check)?;
        self.supervision.batch(features, rows.start, &mut scratch.targets, &mut scratch.weights)
    }

    /// The weights of the given checked rows, unless all are 1.
    pub fn weights(&self, rows: Range<usize>) -> Option<Vec<f64>> {
        self.supervision.weights.map(|array| array.read(rows, &mut Vec::new()).to_vec())
    }

    /// The targets and weights of the checked rows at `positions`.
    pub fn gather<'b>(
        &self,
        positions: &[u32],
        targets: &'b mut Vec<f64>,
        weights: &'b mut Vec<f64>,
    ) -> (&'b [f64], Option<&'b [f64]>) {
        self.supervision.gather(positions, targets, weights)
    }
}
