//! The losses of a game, read from arrays.

use serde::Deserialize;

use crate::data::dataset::{Dataset, DatasetBlock};
use crate::learn::loss::{Hinge, Logistic, Loss, SquaredError};
use crate::{Error, Result};

/// The loss of point `w` in the round with row `x` and target `y`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LossKind {
    /// `x·w`.
    Linear,
    /// `(x·w - y)² / 2`, or without targets `|w - x|² / 2`.
    Squared,
    /// `max(0, 1 - y x·w)`.
    Hinge,
    /// `ln(1 + exp(-y x·w))`.
    Logistic,
}

impl LossKind {
    /// The value and slope at `score = x·w`.
    #[inline(always)]
    pub(super) fn at(self, score: f64, y: f64) -> (f64, f64) {
        fn both(loss: impl Loss, score: f64, y: f64) -> (f64, f64) {
            (loss.value(score, y), loss.slope(score, y))
        }
        match self {
            Self::Linear => (score, 1.0),
            Self::Squared => both(SquaredError, score, y),
            Self::Hinge => both(Hinge { margin: 1.0 }, score, y),
            Self::Logistic => both(Logistic, score, y),
        }
    }
}

/// The first `len` rounds of a game.
#[derive(Clone, Copy)]
pub struct Rounds<'a> {
    pub data: &'a Dataset<'a>,
    pub loss: LossKind,
    pub len: usize,
}

impl Rounds<'_> {
    /// Visits each round's number, row and target, which is 0 if there is none.
    #[inline(always)]
    pub fn each(&self, mut visit: impl FnMut(usize, &[f64], f64) -> Result<()>) -> Result<()> {
        let mut scratch = DatasetBlock::default();
        let mut dense = Vec::new();
        let signs = matches!(self.loss, LossKind::Hinge | LossKind::Logistic);
        for rows in self.data.matrix.blocks(0..self.len) {
            (self.data.interrupt)()?;
            let batch = self.data.block(rows.clone(), &mut scratch)?;
            for (index, round) in rows.enumerate() {
                let mut y = batch.targets.get(index).copied().unwrap_or(0.0);
                if signs {
                    y -= f64::from(y == 0.0);
                    if y.abs() != 1.0 {
                        return Err(Error::Input(format!(
                            "y is {y} at row {round}; this loss takes 1, and -1 or 0"
                        )));
                    }
                }
                visit(
                    round,
                    batch.rows.row(index).to_dense(self.data.matrix.width(), &mut dense),
                    y,
                )?;
            }
        }
        Ok(())
    }
}
