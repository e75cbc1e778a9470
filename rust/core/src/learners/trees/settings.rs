//! The tree's parameters.

use super::learner::Tree;
use crate::learn::prelude::*;
use crate::learn::settings::POSITIVE;
use crate::learners::columns::schema::Positions;

/// How a leaf predicts.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LeafPrediction {
    #[serde(rename = "mc")]
    Majority,
    #[serde(rename = "nb")]
    NaiveBayes,
    /// Whichever of the two has been right more often at that leaf.
    #[serde(rename = "nba")]
    Adaptive,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HoeffdingTreeClassifier {
    pub grace_period: f64,
    pub max_depth: Option<u32>,
    pub delta: f64,
    pub tau: f64,
    pub leaf_prediction: LeafPrediction,
    /// In MiB.
    pub max_size: f64,
    pub categorical_features: Option<Positions>,
}

impl Default for HoeffdingTreeClassifier {
    fn default() -> Self {
        Self {
            grace_period: 200.0,
            max_depth: None,
            delta: 1e-7,
            tau: 0.05,
            leaf_prediction: LeafPrediction::Adaptive,
            max_size: 100.0,
            categorical_features: None,
        }
    }
}

impl HoeffdingTreeClassifier {
    #[inline(always)]
    pub fn max_bytes(&self) -> usize {
        (self.max_size * f64::from(1 << 20)) as usize
    }
}

#[typetag::deserialize]
impl Settings for HoeffdingTreeClassifier {
    fn task(&self) -> Task {
        Task::Classification
    }

    fn layout(&self) -> Layout {
        Layout::Coded
    }

    fn offers(&self, output: Output) -> bool {
        output == Output::Probability
    }

    fn check(&self) -> Result<()> {
        require("grace_period", self.grace_period, POSITIVE)?;
        require("delta", self.delta, 1e-300..1.0)?;
        require("tau", self.tau, 0.0..)?;
        require("max_size", self.max_size, 0.001..=16384.0)
    }

    fn takes_any_number(&self) -> bool {
        Positions::list(&self.categorical_features).is_empty()
    }

    fn merge_obstacle(&self) -> Option<&'static str> {
        Some("trees that grew on different rows have different splits; feed one tree all the rows")
    }

    fn build(&self, shape: &Shape, _: u64) -> Result<Box<dyn Learner>> {
        Ok(Box::new(Tree::new(self.clone(), shape)?))
    }
}
