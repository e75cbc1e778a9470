//! Penalties on a linear model's weights.

use serde::{Deserialize, Serialize};

use crate::learn::settings::require;
use crate::{Error, Result};

/// A penalty by the name that users give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum PenaltyName {
    L2,
    L1,
    ElasticNet,
}

/// `l2·|w|²/2 + l1·Σ|w_j|`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Penalty {
    /// The strength of the squared norm.
    pub l2: f64,
    /// The strength of the sum of magnitudes.
    pub l1: f64,
}

impl Penalty {
    /// Checks the parameters `penalty`, `alpha` and `l1_ratio`.
    pub fn new(name: Option<PenaltyName>, alpha: f64, l1_ratio: Option<f64>) -> Result<Self> {
        require("alpha", alpha, 0.0..)?;
        require("l1_ratio", l1_ratio.unwrap_or(0.0), 0.0..=1.0)?;
        let share = match name {
            None => return Ok(Self::default()),
            Some(PenaltyName::L2) => 0.0,
            Some(PenaltyName::L1) => 1.0,
            Some(PenaltyName::ElasticNet) => l1_ratio.ok_or_else(|| {
                Error::Parameter("l1_ratio must be set when penalty is 'elasticnet'".into())
            })?,
        };
        Ok(Self { l2: (1.0 - share) * alpha, l1: share * alpha })
    }

    /// The penalty on weights with the given sums of squares and of magnitudes.
    #[inline(always)]
    pub fn value(self, squares: f64, magnitudes: f64) -> f64 {
        0.5 * self.l2 * squares + self.l1 * magnitudes
    }

    /// What a step at `rate` multiplies every weight by. It never flips a sign.
    #[inline(always)]
    pub fn shrinkage(self, rate: f64) -> f64 {
        (1.0 - rate * self.l2).max(0.0)
    }
}
