//! The parameters of the four public classes.

use super::adagrad::AdaGrad;
use super::ftrl::Ftrl;
use super::learner::Adaptive;
use super::mixture::Mixture;
use super::objective::{Objective, Target};
use super::rule::AnyRule;
use super::{LANES, MAX_BANKS};
use crate::base::moments::Moments;
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::prelude::*;
use crate::learn::settings::OneOrMany;

/// A learner before it has a width.
pub struct Config {
    pub rule: AnyRule,
    pub objective: Objective,
    pub fit_intercept: bool,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AdaGradParameters {
    eta0: OneOrMany<f64>,
    fit_intercept: bool,
    loss: Option<LossName>,
    epsilon: f64,
}

impl Default for AdaGradParameters {
    fn default() -> Self {
        Self {
            eta0: OneOrMany::Many(vec![0.03, 0.1, 0.3, 1.0]),
            fit_intercept: true,
            loss: None,
            epsilon: 0.1,
        }
    }
}

impl AdaGradParameters {
    fn config(&self, target: Target) -> Result<Config> {
        require("the number of rates in eta0", self.eta0.len(), 1..=MAX_BANKS * LANES)?;
        let mut rule = AdaGrad { rates: Default::default() };
        for (out, &rate) in rule.rates.as_flattened_mut().iter_mut().zip(&*self.eta0) {
            require("eta0", rate, 1e-9..=1e9)?;
            *out = rate as f32;
        }
        let objective = objective(target, self.loss, self.epsilon, self.eta0.len())?;
        Ok(Config { rule: AnyRule::AdaGrad(rule), objective, fit_intercept: self.fit_intercept })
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
    loss: Option<LossName>,
    epsilon: f64,
}

impl Default for FtrlParameters {
    fn default() -> Self {
        Self {
            alpha: 0.1,
            beta: 1.0,
            l1: 0.0,
            l2: 0.0,
            fit_intercept: true,
            loss: None,
            epsilon: 0.1,
        }
    }
}

impl FtrlParameters {
    fn config(&self, target: Target) -> Result<Config> {
        require("alpha", self.alpha, 1e-9..=1e9)?;
        for (name, value) in [("beta", self.beta), ("l1", self.l1), ("l2", self.l2)] {
            require(name, value, 0.0..=1e12)?;
        }
        let [alpha, beta, l1, l2] = [self.alpha, self.beta, self.l1, self.l2].map(|x| x as f32);
        let rule = AnyRule::Ftrl(Ftrl { alpha, beta, l1, l2 });
        let objective = objective(target, self.loss, self.epsilon, 1)?;
        Ok(Config { rule, objective, fit_intercept: self.fit_intercept })
    }
}

fn objective(
    target: Target,
    loss: Option<LossName>,
    epsilon: f64,
    rates: usize,
) -> Result<Objective> {
    let (task, usual) = match target {
        Target::Classes(_) => (Task::Classification, LossName::LogLoss),
        _ => (Task::Regression, LossName::SquaredError),
    };
    Ok(Objective {
        target,
        loss: AnyLoss::new(loss.unwrap_or(usual), epsilon, task)?,
        mixture: Mixture::new(&vec![1.0 / rates as f64; rates]),
        handicaps: Default::default(),
    })
}

macro_rules! classes {
    ($($name:ident($parameters:ty), $task:ident, $target:expr;)*) => {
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
                    match (self.task(), output) {
                        (Task::Regression, _) => output == Output::Value,
                        (_, Output::Probability) => self.0.loss.is_none_or(LossName::has_probability),
                        _ => output == Output::Score,
                    }
                }

                fn check(&self) -> Result<()> {
                    self.0.config($target).map(drop)
                }

                fn build(&self, shape: &Shape, _: u64) -> Result<Box<dyn Learner>> {
                    Ok(Box::new(Adaptive::new(self.0.config($target)?, shape.width)?))
                }
            }
        )*

        impl Config {
            /// The configuration of `settings`, if they are of one of these classes.
            pub fn of(settings: &dyn Settings) -> Option<Self> {
                None$(.or_else(|| settings.downcast::<$name>().map(|own| own.0.config($target))))*?.ok()
            }
        }
    };
}

classes! {
    AdaGradClassifier(AdaGradParameters), Classification, Target::Classes(2);
    AdaGradRegressor(AdaGradParameters), Regression, Target::Standardised(Moments::default());
    FTRLClassifier(FtrlParameters), Classification, Target::Classes(2);
    FTRLRegressor(FtrlParameters), Regression, Target::Quantity;
}
