//! The parameters of the four public classes.

use super::adagrad::AdaGrad;
use super::ftrl::Ftrl;
use super::learner::Adaptive;
use super::objective::Objective;
use super::rule::AnyRule;
use super::target::{ClassCounts, Target};
use super::{LANES, MAX_BANKS};
use crate::learn::class_weight::ClassWeight;
use crate::learn::log_link::linked;
use crate::learn::loss::{AnyLoss, LossName};
use crate::learn::mixer::Mixer;
use crate::learn::prelude::*;
use crate::learn::settings::OneOrMany;

/// A learner before it has a width.
pub struct Config {
    pub rule: AnyRule,
    pub objective: Objective,
    pub fit_intercept: bool,
    pub class_weight: Option<ClassWeight>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AdaGradParameters {
    eta0: OneOrMany<f64>,
    fit_intercept: bool,
    loss: Option<LossName>,
    epsilon: f64,
    quantile: f64,
    class_weight: Option<ClassWeight>,
}

impl Default for AdaGradParameters {
    fn default() -> Self {
        Self {
            eta0: OneOrMany::Many(vec![0.03, 0.1, 0.3, 1.0]),
            fit_intercept: true,
            loss: None,
            epsilon: 0.1,
            quantile: 0.5,
            class_weight: None,
        }
    }
}

impl AdaGradParameters {
    fn config(&self, target: Target, loss: AnyLoss) -> Result<Config> {
        require("the number of rates in eta0", self.eta0.len(), 1..=MAX_BANKS * LANES)?;
        self.eta0.iter().try_for_each(|&rate| require("eta0", rate, 1e-9..=1e9))?;
        let rates: Vec<_> = self.eta0.iter().map(|&rate| rate as f32).collect();
        let rule = AnyRule::AdaGrad(AdaGrad::new(&rates, false));
        let objective = objective(target, loss, self.eta0.len());
        Ok(Config {
            rule,
            objective,
            fit_intercept: self.fit_intercept,
            class_weight: self.class_weight.clone(),
        })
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
    quantile: f64,
    class_weight: Option<ClassWeight>,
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
            quantile: 0.5,
            class_weight: None,
        }
    }
}

impl FtrlParameters {
    fn config(&self, target: Target, loss: AnyLoss) -> Result<Config> {
        require("alpha", self.alpha, 1e-9..=1e9)?;
        for (name, value) in [("beta", self.beta), ("l1", self.l1), ("l2", self.l2)] {
            require(name, value, 0.0..=1e12)?;
        }
        let [alpha, beta, l1, l2] = [self.alpha, self.beta, self.l1, self.l2].map(|x| x as f32);
        let rule = AnyRule::Ftrl(Ftrl { alpha, beta, l1, l2 });
        let objective = objective(target, loss, 1);
        Ok(Config {
            rule,
            objective,
            fit_intercept: self.fit_intercept,
            class_weight: self.class_weight.clone(),
        })
    }
}

fn objective(target: Target, loss: AnyLoss, rates: usize) -> Objective {
    let target = if loss.name.has_log_link() { Target::Quantity } else { target };
    Objective { target, loss, mixer: Mixer::new(rates), handicaps: Default::default() }
}

macro_rules! classes {
    ($($name:ident($parameters:ty), $task:ident, $target:expr;)*) => {
        $(
            #[derive(Deserialize)]
            #[serde(transparent)]
            #[allow(clippy::upper_case_acronyms)]
            struct $name($parameters);

            impl $name {
                fn chosen_loss(&self) -> Result<AnyLoss> {
                    AnyLoss::chosen(self.0.loss, self.0.epsilon, self.0.quantile, Task::$task)
                }

                fn config(&self) -> Result<Config> {
                    self.0.config($target, self.chosen_loss()?)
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
                    match (self.task(), output) {
                        (Task::Regression, _) => output == Output::Value,
                        (_, Output::Probability) => self.0.loss.is_none_or(LossName::has_probability),
                        _ => output == Output::Score,
                    }
                }

                fn check(&self) -> Result<()> {
                    if self.task() == Task::Regression && self.0.class_weight.is_some() {
                        return Err(Error::Parameter("a regressor has no class_weight".into()));
                    }
                    self.0.class_weight.iter().try_for_each(ClassWeight::check)?;
                    self.config().map(drop)
                }

                fn loss(&self) -> Option<AnyLoss> {
                    self.chosen_loss().ok()
                }

                fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
                    self.0.class_weight.iter().try_for_each(|own| own.check_labels(labels, all))
                }

                /// AdaGrad standardises its own, and FTRL leaves that of VW text as VW does.
                fn wants_standard_target(&self, shape: &Shape) -> bool {
                    matches!($target, Target::Quantity) && shape.is_scaled
                }

                fn build(&self, shape: &Shape, _: u64) -> Result<Box<dyn Learner>> {
                    Ok(linked(Adaptive::new(self.config()?, shape)?, self.chosen_loss()?, shape))
                }
            }
        )*

        impl Config {
            /// The configuration of `settings`, if they are of one of these classes.
            pub fn of(settings: &dyn Settings) -> Option<Self> {
                None$(.or_else(|| settings.downcast::<$name>().map($name::config)))*?.ok()
            }
        }
    };
}

classes! {
    AdaGradClassifier(AdaGradParameters), Classification, Target::Classes(ClassCounts::new(2));
    AdaGradRegressor(AdaGradParameters), Regression, Target::Standardised(Default::default());
    FTRLClassifier(FtrlParameters), Classification, Target::Classes(ClassCounts::new(2));
    FTRLRegressor(FtrlParameters), Regression, Target::Quantity;
}
