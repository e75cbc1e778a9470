//! The parameters of the three public classes.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize};

use super::bagging::{Bagging, BaggingConfig, PredictionKind};
use super::boosting::{Algorithm, Boosting};
use super::factory::MemberFactory;
use crate::learn::adwin::Adwin;
use crate::learn::learner::{Learner, Output};
use crate::learn::settings::{Checked, Layout, Settings, Shape, Spec, Task, require};
use crate::{Error, Result};

pub const MAX_MEMBERS: usize = 10_000;
const DEFAULT_CLASSIFIER: &str = "HoeffdingTreeClassifier";
const DEFAULT_REGRESSOR: &str = "AdaGradRegressor";

/// The `estimator` parameter. `None` stands for the default member of the task.
#[derive(Default)]
struct Estimator(Option<Checked>);

impl<'de> Deserialize<'de> for Estimator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error as _;
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Null => Ok(Self(None)),
            spec @ serde_json::Value::Object(_) => {
                Checked::deserialize(spec).map(Some).map(Self).map_err(D::Error::custom)
            }
            other => Err(D::Error::custom(format!("expected a onepass learner; got {other}"))),
        }
    }
}

impl Estimator {
    /// The member, unless it is for another task.
    fn member(&self, task: Task) -> Option<&Checked> {
        static DEFAULTS: LazyLock<[Option<Checked>; 2]> = LazyLock::new(|| {
            [DEFAULT_CLASSIFIER, DEFAULT_REGRESSOR]
                .map(|name| Spec { name: name.into(), params: Default::default() }.try_into().ok())
        });
        let member = self.0.as_ref().or(DEFAULTS[usize::from(task == Task::Regression)].as_ref());
        member.filter(|member| member.settings.task() == task)
    }

    fn for_task(&self, task: Task) -> Result<Checked> {
        let (default, kind) = match task {
            Task::Regression => (DEFAULT_REGRESSOR, "regressor"),
            _ => (DEFAULT_CLASSIFIER, "classifier"),
        };
        self.member(task).cloned().ok_or_else(|| {
            let name = self.0.as_ref().map_or(default, |given| &given.spec.name);
            Error::Parameter(format!(
                "estimator must be a onepass {kind}, such as {default}; got {name}"
            ))
        })
    }

    fn layout(&self, task: Task) -> Layout {
        self.member(task).map_or(Layout::Hashed, |member| member.settings.layout())
    }

    fn check(&self, task: Task, n_estimators: usize) -> Result<()> {
        require("n_estimators", n_estimators, 1..=MAX_MEMBERS)?;
        self.for_task(task).map(drop)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Voting {
    Soft,
    Hard,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BaggingParameters {
    estimator: Estimator,
    n_estimators: usize,
    random_state: Option<u64>,
    poisson_mean: f64,
    voting: Voting,
    replace_on_drift: bool,
    drift_delta: f64,
}

impl Default for BaggingParameters {
    fn default() -> Self {
        Self {
            estimator: Estimator::default(),
            n_estimators: 10,
            random_state: None,
            poisson_mean: 1.0,
            voting: Voting::Soft,
            replace_on_drift: false,
            drift_delta: Adwin::DEFAULT_DELTA,
        }
    }
}

macro_rules! bagging {
    ($name:ident, $task:ident, $output:ident) => {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct $name(BaggingParameters);

        #[typetag::deserialize]
        impl Settings for $name {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                self.0.estimator.layout(self.task())
            }

            fn offers(&self, output: Output) -> bool {
                matches!(output, Output::$output | Output::Spread)
            }

            fn inner(&self) -> Option<&Checked> {
                self.0.estimator.member(self.task())
            }

            fn check(&self) -> Result<()> {
                require("poisson_mean", self.0.poisson_mean, 1e-6..=1e6)?;
                require("drift_delta", self.0.drift_delta, 1e-300..1.0)?;
                self.0.estimator.check(self.task(), self.0.n_estimators)
            }

            fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                self.0.build(self.task(), shape, seed)
            }
        }
    };
}

bagging!(OnlineBaggingClassifier, Classification, Probability);
bagging!(OnlineBaggingRegressor, Regression, Value);

impl BaggingParameters {
    fn build(&self, task: Task, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let member = self.estimator.for_task(task)?;
        let factory = MemberFactory::new(&member, shape, self.random_state.unwrap_or(seed))?;
        let kind = match (factory.output(), self.voting) {
            (Output::Value, _) => PredictionKind::Values,
            (Output::Probability, Voting::Soft) => PredictionKind::Probabilities,
            _ => PredictionKind::Class,
        };
        let config = BaggingConfig {
            kind,
            poisson_mean: self.poisson_mean,
            drift_delta: self.replace_on_drift.then_some(self.drift_delta),
            warning_delta: None,
            weighs_votes: false,
        };
        Ok(Box::new(Bagging::new(factory, config, self.n_estimators)?))
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AlgorithmName {
    Oza,
    Bbm,
    AdaboostOl,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OnlineBoostingClassifier {
    estimator: Estimator,
    n_estimators: usize,
    random_state: Option<u64>,
    algorithm: AlgorithmName,
    edge: f64,
}

impl Default for OnlineBoostingClassifier {
    fn default() -> Self {
        Self {
            estimator: Estimator::default(),
            n_estimators: 10,
            random_state: None,
            algorithm: AlgorithmName::Oza,
            edge: 0.1,
        }
    }
}

#[typetag::deserialize]
impl Settings for OnlineBoostingClassifier {
    fn task(&self) -> Task {
        Task::Classification
    }

    fn layout(&self) -> Layout {
        self.estimator.layout(self.task())
    }

    fn offers(&self, output: Output) -> bool {
        output == Output::Probability
    }

    fn inner(&self) -> Option<&Checked> {
        self.estimator.member(self.task())
    }

    fn merge_obstacle(&self) -> Option<&'static str> {
        Some(
            "each member was trained on the mistakes of those before it, which differ between the \
             models; feed one model all the rows, or use bagging",
        )
    }

    fn check(&self) -> Result<()> {
        require("edge", self.edge, 0.0..1.0)?;
        self.estimator.check(self.task(), self.n_estimators)
    }

    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let member = self.estimator.for_task(self.task())?;
        let factory = MemberFactory::new(&member, shape, self.random_state.unwrap_or(seed))?;
        let algorithm = match self.algorithm {
            AlgorithmName::Oza => Algorithm::Oza,
            AlgorithmName::Bbm => Algorithm::Bbm { edge: self.edge },
            AlgorithmName::AdaboostOl => Algorithm::AdaBoostOl,
        };
        Ok(Box::new(Boosting::new(factory, algorithm, self.n_estimators)?))
    }
}
