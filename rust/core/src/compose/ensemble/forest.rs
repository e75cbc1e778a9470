//! Adaptive random forests (Gomes et al. 2017): a bag of Hoeffding trees on random subsets of the
//! columns, with weighted votes, in which a tree that has got worse gives way to its background tree.

use serde_json::{Map, Value as Json, json};

use super::bagging::{Bagging, BaggingConfig, PredictionKind};
use super::factory::MemberFactory;
use super::settings::MAX_MEMBERS;
use crate::learn::prelude::*;
use crate::learn::settings::{Checked, Spec};

/// The parameters that are passed on to the trees.
const OF_TREES: [&str; 8] = [
    "max_features",
    "grace_period",
    "max_depth",
    "delta",
    "tau",
    "leaf_prediction",
    "max_size",
    "categorical_features",
];

/// The others.
#[derive(Deserialize)]
#[serde(default)]
struct ForestParameters {
    n_estimators: usize,
    random_state: Option<u64>,
    poisson_mean: f64,
    warning_delta: Option<f64>,
    drift_delta: Option<f64>,
    #[serde(flatten)]
    of_trees: Map<String, Json>,
}

impl Default for ForestParameters {
    fn default() -> Self {
        Self {
            n_estimators: 10,
            random_state: None,
            poisson_mean: 6.0,
            warning_delta: Some(0.01),
            drift_delta: Some(0.001),
            of_trees: Map::new(),
        }
    }
}

impl ForestParameters {
    /// The member, which is a `name` with these `defaults`.
    fn tree(&self, name: &str, defaults: Json) -> Result<Checked> {
        if let Some(key) = self.of_trees.keys().find(|key| !OF_TREES.contains(&key.as_str())) {
            return Err(Error::Parameter(format!(
                "unknown field `{key}`, expected one of n_estimators, random_state, poisson_mean, \
                 warning_delta, drift_delta, {}",
                OF_TREES.join(", ")
            )));
        }
        let common = json!({"grace_period": 50, "delta": 0.01, "max_size": 32});
        let given = [common, defaults].into_iter().filter_map(|json| json.as_object().cloned());
        let params = given.flatten().chain(self.of_trees.clone()).collect();
        Spec { name: name.into(), params }.try_into()
    }

    fn check(&self) -> Result<()> {
        require("n_estimators", self.n_estimators, 1..=MAX_MEMBERS)?;
        require("poisson_mean", self.poisson_mean, 1e-6..=1e6)?;
        require("warning_delta", self.warning_delta.unwrap_or(0.5), 1e-300..1.0)?;
        require("drift_delta", self.drift_delta.unwrap_or(0.5), 1e-300..1.0)
    }

    fn build(&self, factory: MemberFactory, kind: PredictionKind) -> Result<Box<dyn Learner>> {
        let config = BaggingConfig {
            kind,
            poisson_mean: self.poisson_mean,
            drift_delta: self.drift_delta,
            warning_delta: self.drift_delta.and(self.warning_delta),
            weighs_votes: true,
        };
        Ok(Box::new(Bagging::new(factory, config, self.n_estimators)?))
    }
}

macro_rules! forest {
    ($name:ident, $tree:literal, $defaults:tt, $task:ident, $output:ident, $kind:ident) => {
        #[derive(Deserialize)]
        #[serde(try_from = "ForestParameters")]
        struct $name {
            parameters: ForestParameters,
            tree: Checked,
        }

        impl TryFrom<ForestParameters> for $name {
            type Error = Error;

            fn try_from(parameters: ForestParameters) -> Result<Self> {
                Ok(Self { tree: parameters.tree($tree, json!($defaults))?, parameters })
            }
        }

        #[typetag::deserialize]
        impl Settings for $name {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                Layout::Coded
            }

            fn offers(&self, output: Output) -> bool {
                matches!(output, Output::$output | Output::Spread)
            }

            fn inner(&self) -> Option<&Checked> {
                Some(&self.tree)
            }

            fn check(&self) -> Result<()> {
                self.parameters.check()
            }

            fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                let seed = self.parameters.random_state.unwrap_or(seed);
                let factory = MemberFactory::new(&self.tree, shape, seed)?;
                self.parameters.build(factory, PredictionKind::$kind)
            }
        }
    };
}

// The forest calibrates its vote, so its trees need not.
forest!(
    AdaptiveForestClassifier,
    "HoeffdingTreeClassifier",
    {"max_features": "sqrt", "calibrate": false},
    Classification,
    Probability,
    Probabilities
);
forest!(
    AdaptiveForestRegressor,
    "HoeffdingTreeRegressor",
    {"max_features": 0.6},
    Regression,
    Value,
    Values
);
