//! The parameters of half-space trees.

use super::HalfSpaceTrees;
use super::quantiles::WINDOWS;
use super::tree::Tree;
use crate::learn::prelude::*;
use crate::learners::columns::schema::{Positions, Schema};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HalfSpaceSettings {
    pub n_estimators: usize,
    pub random_state: Option<u64>,
    pub contamination: f64,
    pub max_depth: u32,
    pub window_size: u64,
    pub categorical_features: Option<Positions>,
}

impl Default for HalfSpaceSettings {
    fn default() -> Self {
        Self {
            n_estimators: 25,
            random_state: None,
            contamination: 0.01,
            max_depth: 8,
            window_size: 1000,
            categorical_features: None,
        }
    }
}

impl HalfSpaceSettings {
    pub fn bytes(&self) -> usize {
        let scores = (WINDOWS + 1) * self.window_size as usize * size_of::<f64>();
        2 * self.n_estimators * Tree::bytes(self.max_depth) + scores
    }

    /// The length of a window that begins after so many `rows`.
    pub fn window_after(&self, rows: u64) -> u64 {
        rows.min(self.window_size)
    }
}

#[typetag::deserialize(name = "HalfSpaceTrees")]
impl Settings for HalfSpaceSettings {
    fn task(&self) -> Task {
        Task::Unsupervised
    }

    fn layout(&self) -> Layout {
        Layout::Coded
    }

    fn offers(&self, output: Output) -> bool {
        matches!(output, Output::Score | Output::Value)
    }

    fn check(&self) -> Result<()> {
        require("n_estimators", self.n_estimators, 1..=10_000)?;
        require("max_depth", self.max_depth, 1..=20)?;
        require("window_size", self.window_size, 16..=10_000_000)?;
        require("contamination", self.contamination, 1e-7..=0.5)?;
        let least_window = (1.0 / (WINDOWS as f64 * self.contamination)).round();
        if least_window > self.window_size as f64 {
            return Err(Error::Parameter(format!(
                "contamination={} is too rare to find in {WINDOWS} windows of {} rows; raise \
                 window_size to {least_window}",
                self.contamination, self.window_size
            )));
        }
        Ok(())
    }

    fn feeding(&self) -> Feeding {
        Feeding::Epochs
    }

    fn takes_any_number(&self) -> bool {
        Positions::list(&self.categorical_features).is_empty()
    }

    fn merge_obstacle(&self) -> Option<&'static str> {
        Some("trees over different rows cut space differently; feed one model all the rows")
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let schema = Schema::new(shape, Positions::list(&self.categorical_features))?;
        let trees = || format!("{} trees of max_depth={}", self.n_estimators, self.max_depth);
        memory::check_limit(self.bytes(), trees)?;
        memory::require(self.bytes(), trees)?;
        Ok(Box::new(HalfSpaceTrees::new(self.clone(), schema, self.random_state.unwrap_or(seed))))
    }
}
