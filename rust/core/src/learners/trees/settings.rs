//! The trees' parameters.

use super::classes::{ClassPrediction, Classes};
use super::quantities::{Quantities, QuantityPrediction};
use super::subsets::MaxFeatures;
use super::tree::Tree;
use crate::learn::prelude::*;
use crate::learn::settings::POSITIVE;
use crate::learners::columns::schema::Positions;

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, bound(deserialize = "P: Deserialize<'de> + Default"))]
pub struct TreeSettings<P> {
    pub grace_period: f64,
    pub max_depth: Option<u32>,
    pub delta: f64,
    pub tau: f64,
    pub leaf_prediction: P,
    /// In MiB.
    pub max_size: f64,
    pub categorical_features: Option<Positions>,
    pub max_features: Option<MaxFeatures>,
    /// Only a classifier has it, and takes `None` for true.
    pub calibrate: Option<bool>,
    pub random_state: Option<u64>,
}

impl<P: Default> Default for TreeSettings<P> {
    fn default() -> Self {
        Self {
            grace_period: 200.0,
            max_depth: None,
            delta: 1e-7,
            tau: 0.05,
            leaf_prediction: P::default(),
            max_size: 100.0,
            categorical_features: None,
            max_features: None,
            calibrate: None,
            random_state: None,
        }
    }
}

impl<P> TreeSettings<P> {
    #[inline(always)]
    pub fn max_bytes(&self) -> usize {
        (self.max_size * f64::from(1 << 20)) as usize
    }

    pub fn calibrates(&self) -> bool {
        self.calibrate != Some(false)
    }

    fn check_for(&self, task: Task) -> Result<()> {
        if task == Task::Regression && self.calibrate.is_some() {
            return Err(Error::Parameter("calibrate is a parameter of classifiers only".into()));
        }
        require("grace_period", self.grace_period, POSITIVE)?;
        require("delta", self.delta, 1e-300..1.0)?;
        require("tau", self.tau, 0.0..)?;
        self.max_features.map_or(Ok(()), MaxFeatures::check)?;
        require("max_size", self.max_size, 0.001..=16384.0)
    }
}

macro_rules! tree {
    ($name:literal, $kind:ty, $prediction:ty, $task:ident, $output:ident) => {
        #[typetag::deserialize(name = $name)]
        impl Settings for TreeSettings<$prediction> {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                Layout::Coded
            }

            fn offers(&self, output: Output) -> bool {
                output == Output::$output
            }

            fn check(&self) -> Result<()> {
                self.check_for(Task::$task)
            }

            fn wants_standard_target(&self, _: &Shape) -> bool {
                false
            }

            fn takes_any_number(&self) -> bool {
                Positions::list(&self.categorical_features).is_empty()
            }

            fn merge_obstacle(&self) -> Option<&'static str> {
                Some(
                    "trees that grew on different rows have different splits; feed one model all \
                     the rows",
                )
            }

            fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                Ok(Box::new(Tree::<$kind>::new(self.clone(), shape, seed)?))
            }
        }
    };
}

tree!("HoeffdingTreeClassifier", Classes, ClassPrediction, Classification, Probability);
tree!("HoeffdingTreeRegressor", Quantities, QuantityPrediction, Regression, Value);
