//! The parameters of the two public classes, which are scikit-learn's.

use super::learner::Mlp;
use super::network::{Activation, Head};
use crate::learn::prelude::*;
use crate::learn::settings::OneOrMany;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    Adam,
    Sgd,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RateSchedule {
    Constant,
    InvScaling,
    Adaptive,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Loss {
    SquaredError,
    Poisson,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameters {
    loss: Option<Loss>,
    pub hidden_layer_sizes: OneOrMany<usize>,
    pub activation: Activation,
    pub solver: Solver,
    pub alpha: f64,
    batch_size: serde_json::Value,
    pub learning_rate: RateSchedule,
    pub learning_rate_init: f64,
    pub power_t: f64,
    pub max_iter: u32,
    pub shuffle: bool,
    pub random_state: Option<u64>,
    pub tol: f64,
    pub momentum: f64,
    pub nesterovs_momentum: bool,
    pub early_stopping: bool,
    pub validation_fraction: f64,
    pub beta_1: f64,
    pub beta_2: f64,
    pub epsilon: f64,
    pub n_iter_no_change: u32,
    pub updates_per_row: u32,
    // The Python class acts on the first two; the third is for a solver that is not offered.
    verbose: serde_json::Value,
    warm_start: bool,
    max_fun: u64,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            loss: None,
            hidden_layer_sizes: OneOrMany::One(100),
            activation: Activation::Relu,
            solver: Solver::Adam,
            alpha: 1e-4,
            batch_size: "auto".into(),
            learning_rate: RateSchedule::Constant,
            learning_rate_init: 1e-3,
            power_t: 0.5,
            max_iter: 200,
            shuffle: true,
            random_state: None,
            tol: 1e-4,
            momentum: 0.9,
            nesterovs_momentum: true,
            early_stopping: false,
            validation_fraction: 0.1,
            beta_1: 0.9,
            beta_2: 0.999,
            epsilon: 1e-8,
            n_iter_no_change: 10,
            updates_per_row: 1,
            verbose: false.into(),
            warm_start: false,
            max_fun: 15_000,
        }
    }
}

impl Parameters {
    fn check(&self) -> Result<()> {
        if self.batch_size != "auto" && self.batch_size != 1 {
            return Err(Error::Parameter(format!(
                "batch_size must be 'auto' or 1, because the network learns row by row; got {}",
                self.batch_size
            )));
        }
        require("the number of hidden layers", self.hidden_layer_sizes.len(), 0..=1000)?;
        for &size in self.hidden_layer_sizes.iter() {
            require("hidden_layer_sizes", size, 1..=1 << 24)?;
        }
        require("alpha", self.alpha, 0.0..=1e9)?;
        require("learning_rate_init", self.learning_rate_init, 1e-30..=1e9)?;
        require("power_t", self.power_t, 0.0..)?;
        require("max_iter", self.max_iter, 1..)?;
        require("tol", self.tol, 0.0..)?;
        require("momentum", self.momentum, 0.0..=1.0)?;
        require("validation_fraction", self.validation_fraction, 0.0..1.0)?;
        require("beta_1", self.beta_1, 0.0..1.0)?;
        require("beta_2", self.beta_2, 0.0..1.0)?;
        require("epsilon", self.epsilon, 1e-30..)?;
        require("n_iter_no_change", self.n_iter_no_change, 1..)?;
        require("updates_per_row", self.updates_per_row, 1..=10_000)
    }

    /// How many running averages the solver keeps for each weight.
    pub fn moments(&self) -> usize {
        if self.solver == Solver::Adam { 2 } else { usize::from(self.momentum > 0.0) }
    }

    /// Whether a network made for these can go on with `other`.
    pub fn fits(&self, other: &Self) -> bool {
        *self.hidden_layer_sizes == *other.hidden_layer_sizes
            && (self.loss, self.activation) == (other.loss, other.activation)
            && self.moments() == other.moments()
    }

    pub fn of(settings: &dyn Settings) -> Option<&Self> {
        let classifier = settings.downcast::<MLPClassifier>().map(|own| &own.0);
        classifier.or_else(|| settings.downcast::<MLPRegressor>().map(|own| &own.0))
    }
}

macro_rules! class {
    ($name:ident, $task:ident, $output:ident) => {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct $name(Parameters);

        #[typetag::deserialize]
        impl Settings for $name {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                Layout::OneHot
            }

            fn offers(&self, output: Output) -> bool {
                output == Output::$output
            }

            fn feeding(&self) -> Feeding {
                Feeding::Epochs
            }

            fn merge_obstacle(&self) -> Option<&'static str> {
                Some(
                    "hidden units that learned apart do not correspond, so their mean is not a \
                     network of either; feed one model all the rows",
                )
            }

            fn takes_several_targets(&self) -> bool {
                self.task() == Task::Regression
            }

            fn check(&self) -> Result<()> {
                if self.task() == Task::Classification && self.0.loss.is_some() {
                    return Err(Error::Parameter("MLPClassifier has no parameter loss".into()));
                }
                self.0.check()
            }

            fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                let head = match (self.task(), self.0.loss) {
                    (Task::Classification, _) => Head::Logistic,
                    (_, Some(Loss::Poisson)) => Head::Exp,
                    _ => Head::Identity,
                };
                Ok(Box::new(Mlp::new(self.0.clone(), head, shape, seed)?))
            }
        }
    };
}

class!(MLPClassifier, Classification, Probability);
class!(MLPRegressor, Regression, Value);
