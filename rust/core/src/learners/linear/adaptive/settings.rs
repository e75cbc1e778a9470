//! The parameters of the four public classes.

use serde::Deserialize;

use super::LANES;
use super::ftrl::Ftrl;
use super::learner::Adaptive;
use super::link::{Goal, Link, MAX_RATES, TargetScale};
use super::rule::Rule;
use crate::Result;
use crate::learn::learner::{Learner, Output};
use crate::learn::settings::{Layout, OneOrMany, Settings, Shape, Task, require};

/// A learner before it has a width.
pub struct Plan {
    pub rule: Rule,
    pub link: Link,
    pub fit_intercept: bool,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AdaGradParameters {
    eta0: OneOrMany<f64>,
    fit_intercept: bool,
}

impl Default for AdaGradParameters {
    fn default() -> Self {
        Self { eta0: OneOrMany::Many(vec![0.03, 0.1, 0.3, 1.0]), fit_intercept: true }
    }
}

impl AdaGradParameters {
    fn check(&self) -> Result<()> {
        require("the number of rates in eta0", self.eta0.len(), 1..=MAX_RATES)?;
        self.eta0.iter().try_for_each(|&rate| require("eta0", rate, 1e-9..=1e9))
    }

    fn plan(&self, goal: Goal) -> Plan {
        let bank = |rates: &[f64]| std::array::from_fn(|k| rates.get(k).map_or(0.0, |&r| r as f32));
        let rule = Rule::AdaGrad(self.eta0.chunks(LANES).map(bank).collect());
        Plan { rule, link: Link::new(goal, self.eta0.len()), fit_intercept: self.fit_intercept }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FtrlParameters {
    alpha: f64,
    beta: f64,
    l1: f64,
    l2: f64,
    fit_intercept: bool,
}

impl Default for FtrlParameters {
    fn default() -> Self {
        Self { alpha: 0.1, beta: 1.0, l1: 0.0, l2: 0.0, fit_intercept: true }
    }
}

impl FtrlParameters {
    fn check(&self) -> Result<()> {
        require("alpha", self.alpha, 1e-9..=1e9)?;
        let others = [("beta", self.beta), ("l1", self.l1), ("l2", self.l2)];
        others.into_iter().try_for_each(|(name, value)| require(name, value, 0.0..=1e12))
    }

    fn plan(&self, goal: Goal) -> Plan {
        let [alpha, beta, l1, l2] = [self.alpha, self.beta, self.l1, self.l2].map(|x| x as f32);
        let rule = Rule::Ftrl(Ftrl { alpha, beta, l1, l2 });
        Plan { rule, link: Link::new(goal, 1), fit_intercept: self.fit_intercept }
    }
}

macro_rules! classes {
    ($($name:ident($parameters:ty), $task:ident, $goal:expr;)*) => {
        $(
            #[derive(Deserialize)]
            #[serde(transparent)]
            #[allow(clippy::upper_case_acronyms)]
            struct $name($parameters);

            #[typetag::deserialize]
            impl Settings for $name {
                fn task(&self) -> Task {
                    Task::$task
                }

                fn layout(&self) -> Layout {
                    Layout::Hashed
                }

                fn offers(&self, output: Output) -> bool {
                    match self.task() {
                        Task::Regression => output == Output::Value,
                        _ => matches!(output, Output::Score | Output::Probability),
                    }
                }

                fn check(&self) -> Result<()> {
                    self.0.check()
                }

                fn build(&self, shape: &Shape, _: u64) -> Result<Box<dyn Learner>> {
                    Ok(Box::new(Adaptive::new(self.0.plan($goal), shape.width)?))
                }
            }
        )*

        impl Plan {
            /// The plan of `settings`, if they are of one of these classes.
            pub fn of(settings: &dyn Settings) -> Option<Self> {
                None$(.or_else(|| settings.downcast::<$name>().map(|own| own.0.plan($goal))))*
            }
        }
    };
}

classes! {
    AdaGradClassifier(AdaGradParameters), Classification, Goal::Classes(2);
    AdaGradRegressor(AdaGradParameters), Regression, Goal::Standardised(TargetScale::default());
    FTRLClassifier(FtrlParameters), Classification, Goal::Classes(2);
    FTRLRegressor(FtrlParameters), Regression, Goal::Quantity;
}
