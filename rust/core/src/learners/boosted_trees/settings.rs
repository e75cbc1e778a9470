//! The parameters of the two public classes.

use super::BoostedTrees;
use super::tree::MAX_LEAVES;
use crate::learn::link::{Link, classifier_and_regressor};
use crate::learn::log_link::linked;
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::prelude::*;

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BoostingParameters {
    pub n_estimators: usize,
    learning_rate: Option<f64>,
    pub max_leaf_nodes: usize,
    pub l2_regularization: f64,
    pub window: usize,
    pub loss: Option<LossName>,
    pub epsilon: f64,
    quantile: f64,
    pub random_state: Option<u64>,
}

impl Default for BoostingParameters {
    fn default() -> Self {
        Self {
            n_estimators: 128,
            learning_rate: None,
            max_leaf_nodes: 32,
            l2_regularization: 8.0,
            window: 1 << 16,
            loss: None,
            epsilon: 0.1,
            quantile: 0.5,
            random_state: None,
        }
    }
}

impl BoostingParameters {
    pub fn rate(&self, is_quantity: bool) -> f64 {
        self.learning_rate.unwrap_or(if is_quantity { 0.3 } else { 0.22 })
    }

    fn loss(&self, task: Task) -> Result<AnyLoss> {
        AnyLoss::chosen(self.loss, self.epsilon, self.quantile, task)
    }

    fn offers(&self, task: Task, output: Output) -> bool {
        Link::offers(self.loss, task, output)
    }

    fn check(&self, task: Task) -> Result<()> {
        require("n_estimators", self.n_estimators, 1..=1 << 14)?;
        require("learning_rate", self.rate(task == Task::Regression), 1e-9..=1.0)?;
        require("max_leaf_nodes", self.max_leaf_nodes, 2..=MAX_LEAVES)?;
        require("l2_regularization", self.l2_regularization, 1e-9..=1e9)?;
        require("window", self.window, 64..=1 << 22)?;
        self.loss(task).map(drop)
    }

    fn build(&self, task: Task, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let loss = self.loss(task)?;
        let seed = self.random_state.unwrap_or(seed);
        Ok(linked(BoostedTrees::new(*self, Link::new(loss, task), shape, seed)?, loss, shape))
    }
}

classifier_and_regressor!(
    OnlineGradientBoostingClassifier,
    OnlineGradientBoostingRegressor,
    BoostingParameters
);
