//! The parameters of the four public classes.

use std::ops::Bound::{Excluded, Included};

use super::epochs::Passes;
use super::learner::Sgd;
use super::rule::SgdRule;
use crate::learn::class_weight::ClassWeight;
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::penalty::{Penalty, PenaltyName};
use crate::learn::prelude::*;
use crate::learn::schedule::{Schedule, ScheduleName};
use crate::learn::settings::require_moderate;

/// A learner before it has a width.
#[derive(Clone, Serialize, Deserialize)]
pub struct Config {
    pub task: Task,
    pub rule: SgdRule,
    pub passes: Passes,
    pub class_weight: Option<ClassWeight>,
}

/// A parameter that takes a count, or true for 1.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a count")]
enum Count {
    Flag(bool),
    Number(u64),
}

/// The parameters of all four classes. The defaults are those of `SGDClassifier`.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Parameters {
    loss: LossName,
    penalty: Option<PenaltyName>,
    alpha: f64,
    l1_ratio: Option<f64>,
    nu: f64,
    fit_intercept: bool,
    intercept_decay: f64,
    max_iter: u64,
    tol: Option<f64>,
    shuffle: bool,
    #[allow(dead_code, reason = "checked here, acted on in Python")]
    verbose: Count,
    epsilon: f64,
    n_jobs: Option<i64>,
    random_state: Option<u32>,
    learning_rate: ScheduleName,
    eta0: f64,
    power_t: f64,
    early_stopping: bool,
    validation_fraction: f64,
    n_iter_no_change: u64,
    class_weight: Option<ClassWeight>,
    #[allow(dead_code, reason = "checked here, acted on in Python")]
    warm_start: bool,
    average: Count,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            loss: LossName::Hinge,
            penalty: Some(PenaltyName::L2),
            alpha: 1e-4,
            l1_ratio: Some(0.15),
            nu: 0.5,
            fit_intercept: true,
            intercept_decay: 1.0,
            max_iter: 1000,
            tol: Some(1e-3),
            shuffle: true,
            verbose: Count::Number(0),
            epsilon: 0.1,
            n_jobs: None,
            random_state: None,
            learning_rate: ScheduleName::Optimal,
            eta0: 0.01,
            power_t: 0.5,
            early_stopping: false,
            validation_fraction: 0.1,
            n_iter_no_change: 5,
            class_weight: None,
            warm_start: false,
            average: Count::Flag(false),
        }
    }
}

/// Declares each class: its task, the parameters that it lacks, and the defaults that differ.
macro_rules! classes {
    ($($name:ident, $task:ident, without [$($absent:ident),*], {$($own:ident: $value:expr),*};)*) => {
        $(
            #[allow(clippy::upper_case_acronyms)]
            struct $name(Parameters);

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    let own = [$((stringify!($own), serde_json::json!($value))),*];
                    read(from, &[$(stringify!($absent)),*], &own).map(Self)
                }
            }

            #[typetag::deserialize]
            impl Settings for $name {
                fn task(&self) -> Task {
                    Task::$task
                }

                fn layout(&self) -> Layout {
                    Layout::Hashed
                }

                fn offers(&self, output: Output) -> bool {
                    match output {
                        Output::Value => Task::$task != Task::Classification,
                        Output::Score => Task::$task != Task::Regression,
                        Output::Probability => self.0.loss.has_probability(),
                        _ => false,
                    }
                }

                fn check(&self) -> Result<()> {
                    self.0.config(Task::$task, 0).map(drop)
                }

                fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                    Ok(Box::new(Sgd::new(self.0.config(Task::$task, seed)?, shape)?))
                }

                fn feeding(&self) -> Feeding {
                    Feeding::Epochs
                }

                fn stream_obstacle(&self) -> Option<&'static str> {
                    self.0.stream_obstacle()
                }

                fn check_class_count(&self, count: usize, call: Call) -> Result<()> {
                    check_class_count(count, call)
                }

                /// Taking off the target's mean would add an intercept.
                fn wants_standard_target(&self, _: &Shape) -> bool {
                    self.0.fit_intercept
                }

                fn is_linear_in_target(&self) -> bool {
                    self.0.loss == LossName::SquaredError
                        && matches!(self.0.penalty, None | Some(PenaltyName::L2))
                }

                fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
                    self.0.class_weight.iter().try_for_each(|own| own.check_labels(labels, all))
                }
            }
        )*

        impl Config {
            /// The configuration of `settings`, if they are of one of these classes.
            pub fn of(settings: &dyn Settings, seed: u64) -> Option<Self> {
                let own = None$(.or_else(|| settings.downcast::<$name>().map(|own| &own.0)))*;
                own?.config(settings.task(), seed).ok()
            }
        }
    };
}

classes! {
    SGDClassifier, Classification, without [nu], {};
    SGDRegressor, Regression, without [nu, n_jobs, class_weight],
        { loss: "squared_error", learning_rate: "invscaling", power_t: 0.25 };
    SGDOneClassSVM, Unsupervised, without [
        loss, penalty, alpha, l1_ratio, epsilon, n_jobs, early_stopping, validation_fraction,
        n_iter_no_change, class_weight
    ], {};
    Perceptron, Classification, without [nu, loss, epsilon, learning_rate, power_t, average],
        { loss: "perceptron", penalty: (), learning_rate: "constant", eta0: 1.0, random_state: 0 };
}

/// Reads the parameters of a class that lacks those in `absent` and has the defaults `own`.
fn read<'de, D: serde::Deserializer<'de>>(
    from: D,
    absent: &[&str],
    own: &[(&str, serde_json::Value)],
) -> Result<Parameters, D::Error> {
    use serde::de::Error as _;
    let mut given = serde_json::Map::deserialize(from)?;
    if let Some(name) = absent.iter().find(|&&name| given.contains_key(name)) {
        return Err(D::Error::custom(format!("unknown field `{name}`")));
    }
    for (name, default) in own {
        given.entry(*name).or_insert_with(|| default.clone());
    }
    serde_path_to_error::deserialize(serde_json::Value::Object(given))
        .map_err(|error| D::Error::custom(format!("parameter {error}")))
}

fn check_class_count(count: usize, call: Call) -> Result<()> {
    // With no class at all there is no row to learn from, which has a better message.
    if call == Call::Fit && count == 1 {
        let cause = "The number of classes has to be greater than one; got 1 class";
        return Err(Error::Input(cause.into()));
    }
    Ok(())
}

impl Parameters {
    fn stream_obstacle(&self) -> Option<&'static str> {
        if self.early_stopping {
            return Some(
                "early_stopping should be False with partial_fit and in a stream; it is for fit",
            );
        }
        matches!(self.class_weight, Some(ClassWeight::Balanced)).then_some(
            "class_weight 'balanced' is not supported for partial_fit or in a stream, whose class \
             counts are not known; pass a dict of weights, such as compute_class_weight gives",
        )
    }

    fn config(&self, task: Task, seed: u64) -> Result<Config> {
        require("max_iter", self.max_iter, 1..)?;
        require("validation_fraction", self.validation_fraction, (Excluded(0.0), Excluded(1.0)))?;
        self.class_weight.iter().try_for_each(ClassWeight::check)?;
        let passes = Passes {
            max_iter: self.max_iter,
            shuffle: self.shuffle,
            validation_fraction: self.early_stopping.then_some(self.validation_fraction),
            threads: self.n_jobs.unwrap_or(0).max(0) as usize,
            seed: self.random_state.map_or(seed, u64::from),
        };
        Ok(Config { task, rule: self.rule(task)?, passes, class_weight: self.class_weight.clone() })
    }

    fn rule(&self, task: Task) -> Result<SgdRule> {
        require("nu", self.nu, (Excluded(0.0), Included(1.0)))?;
        let loss = AnyLoss::new(self.loss, self.epsilon, task)?;
        require("tol", self.tol.unwrap_or(0.0), 0.0..)?;
        require("n_iter_no_change", self.n_iter_no_change, 1..)?;
        require("intercept_decay", self.intercept_decay, 0.0..)?;
        require_moderate("alpha", self.alpha)?;
        require_moderate("eta0", self.eta0)?;
        require_moderate("intercept_decay", self.intercept_decay)?;
        let one_class = task == Task::Unsupervised;
        let alpha = if one_class { self.nu } else { self.alpha };
        let penalty = Penalty::new(self.penalty, alpha, self.l1_ratio)?;
        let schedule = Schedule::new(self.learning_rate, self.eta0, self.power_t, alpha)?;
        let refusal = match (task, schedule.is_passive_aggressive(), self.loss) {
            (_, false, _)
            | (Task::Classification, _, LossName::Hinge)
            | (Task::Regression, _, LossName::EpsilonInsensitive) => "",
            (Task::Classification, ..) => "learning_rate pa1 or pa2 only works with loss 'hinge'",
            (Task::Regression, ..) => {
                "learning_rate pa1 or pa2 only works with loss 'epsilon_insensitive'"
            }
            _ => "a one-class learning_rate must be constant, optimal, invscaling or adaptive",
        };
        if !refusal.is_empty() {
            return Err(Error::Parameter(refusal.into()));
        }
        Ok(SgdRule {
            loss,
            penalty,
            schedule,
            intercept_decay: if self.fit_intercept { self.intercept_decay } else { 0.0 },
            intercept_cost: if one_class { self.nu } else { 0.0 },
            average: match self.average {
                Count::Flag(on) => on.into(),
                Count::Number(first) => first.min(i64::MAX as u64),
            },
            tol: self.tol,
            n_iter_no_change: self.n_iter_no_change,
        })
    }
}
