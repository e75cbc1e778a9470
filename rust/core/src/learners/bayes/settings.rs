//! The parameters of the five public classes.

use super::column_bayes::{CodedColumns, ColumnBayes, ColumnConfig};
use super::count_bayes::{CountBayes, CountConfig, Events};
use super::priors::PriorSource;
use crate::learn::prelude::*;
use crate::learn::settings::OneOrMany;
use crate::learners::columns::gaussians::Floor;
use crate::learners::columns::schema::{CODE_LIMIT, Positions};
use crate::learners::columns::statistics::Smoothing;

/// An `alpha` of 0 becomes this, so that a row that no class explains still has probabilities.
const LEAST_ALPHA: f64 = 1e-30;
const VAR_SMOOTHING: f64 = 1e-9;

fn prior_rule(name: &str, given: &Option<Vec<f64>>, counted: bool) -> Result<PriorSource> {
    let Some(given) = given else {
        return Ok(if counted { PriorSource::Counted } else { PriorSource::Uniform });
    };
    if given.iter().any(|&prior| prior < 0.0) {
        return Err(Error::Parameter(format!("Priors must be non-negative; {name} is {given:?}")));
    }
    require(&format!("the sum of {name}"), given.iter().sum(), 1e-9..=1e9)?;
    Ok(PriorSource::Given(given.clone()))
}

fn alpha(given: f64, force: bool) -> Result<f64> {
    require("alpha", given, 0.0..=1e30)?;
    Ok(given.max(if force { LEAST_ALPHA } else { 1e-10 }))
}

fn var_smoothing(given: f64) -> Result<f64> {
    require("var_smoothing", given, 0.0..=1e6).map(|()| given)
}

/// Declares a class's parameters with their defaults, and registers it.
macro_rules! class {
    ($name:ident, $layout:ident { $($field:ident: $type:ty = $default:expr,)* }) => {
        #[derive(Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct $name {
            $($field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        #[typetag::deserialize]
        impl Settings for $name {
            fn task(&self) -> Task {
                Task::Classification
            }

            fn layout(&self) -> Layout {
                Layout::$layout
            }

            fn offers(&self, output: Output) -> bool {
                matches!(output, Output::Probability | Output::Joint)
            }

            fn check(&self) -> Result<()> {
                self.config().map(drop)
            }

            fn build(&self, shape: &Shape, _: u64) -> Result<Box<dyn Learner>> {
                self.config()?.build(shape)
            }

            fn takes_any_number(&self) -> bool {
                self.config().is_ok_and(|config| config.takes_any_number())
            }

            fn check_class_count(&self, count: usize, call: Call) -> Result<()> {
                self.config()?.priors.check_class_count(count, call)
            }
        }
    };
}

class!(GaussianNB, Coded {
    priors: Option<Vec<f64>> = None,
    var_smoothing: f64 = VAR_SMOOTHING,
});

impl GaussianNB {
    fn config(&self) -> Result<ColumnConfig> {
        let priors = prior_rule("priors", &self.priors, true)?;
        if self.priors.as_ref().is_some_and(|given| (given.iter().sum::<f64>() - 1.0).abs() > 1e-5)
        {
            return Err(Error::Parameter("The sum of the priors should be 1".into()));
        }
        let floor = Floor::OfWidest(var_smoothing(self.var_smoothing)?);
        let coding = CodedColumns::Columns(Vec::new());
        Ok(ColumnConfig { priors, smoothing: Smoothing { alpha: 1.0, floor }, coding })
    }
}

class!(CategoricalNB, Coded {
    alpha: f64 = 1.0,
    force_alpha: bool = true,
    fit_prior: bool = true,
    class_prior: Option<Vec<f64>> = None,
    min_categories: Option<OneOrMany<u32>> = None,
});

impl CategoricalNB {
    fn config(&self) -> Result<ColumnConfig> {
        let least = self.min_categories.as_deref();
        for &least in least.unwrap_or_default() {
            require("min_categories", least, 1..=CODE_LIMIT)?;
        }
        let alpha = alpha(self.alpha, self.force_alpha)?;
        Ok(ColumnConfig {
            priors: prior_rule("class_prior", &self.class_prior, self.fit_prior)?,
            smoothing: Smoothing { alpha, floor: Floor::OfOwn(VAR_SMOOTHING) },
            coding: CodedColumns::All(least.unwrap_or(&[0]).to_vec()),
        })
    }
}

class!(MixedNB, Coded {
    categorical_features: Option<Positions> = None,
    alpha: f64 = 1.0,
    var_smoothing: f64 = VAR_SMOOTHING,
    fit_prior: bool = true,
    class_prior: Option<Vec<f64>> = None,
});

impl MixedNB {
    fn config(&self) -> Result<ColumnConfig> {
        let floor = Floor::OfOwn(var_smoothing(self.var_smoothing)?);
        Ok(ColumnConfig {
            priors: prior_rule("class_prior", &self.class_prior, self.fit_prior)?,
            smoothing: Smoothing { alpha: alpha(self.alpha, true)?, floor },
            coding: CodedColumns::Columns(Positions::list(&self.categorical_features)),
        })
    }
}

class!(MultinomialNB, Counts {
    alpha: OneOrMany<f64> = OneOrMany::One(1.0),
    force_alpha: bool = true,
    fit_prior: bool = true,
    class_prior: Option<Vec<f64>> = None,
});

impl MultinomialNB {
    fn config(&self) -> Result<CountConfig> {
        let alphas = self.alpha.iter().map(|&given| alpha(given, self.force_alpha));
        Ok(CountConfig {
            priors: prior_rule("class_prior", &self.class_prior, self.fit_prior)?,
            alpha: alphas.collect::<Result<_>>()?,
            events: Events::Multinomial,
        })
    }
}

class!(BernoulliNB, Counts {
    alpha: f64 = 1.0,
    force_alpha: bool = true,
    binarize: Option<f64> = Some(0.0),
    fit_prior: bool = true,
    class_prior: Option<Vec<f64>> = None,
});

impl BernoulliNB {
    fn config(&self) -> Result<CountConfig> {
        require("binarize", self.binarize.unwrap_or(0.0), 0.0..)?;
        Ok(CountConfig {
            priors: prior_rule("class_prior", &self.class_prior, self.fit_prior)?,
            alpha: vec![alpha(self.alpha, self.force_alpha)?],
            events: Events::Bernoulli(self.binarize),
        })
    }
}

impl ColumnConfig {
    fn takes_any_number(&self) -> bool {
        matches!(&self.coding, CodedColumns::Columns(codes) if codes.is_empty())
    }

    pub fn of(settings: &dyn Settings) -> Option<Self> {
        let config = settings.downcast().map(GaussianNB::config);
        let config = config.or_else(|| settings.downcast().map(CategoricalNB::config));
        config.or_else(|| settings.downcast().map(MixedNB::config))?.ok()
    }

    fn build(self, shape: &Shape) -> Result<Box<dyn Learner>> {
        Ok(Box::new(ColumnBayes::new(self, shape)?))
    }
}

impl CountConfig {
    fn takes_any_number(&self) -> bool {
        matches!(self.events, Events::Bernoulli(Some(_)))
    }

    pub fn of(settings: &dyn Settings) -> Option<Self> {
        let config = settings.downcast().map(MultinomialNB::config);
        config.or_else(|| settings.downcast().map(BernoulliNB::config))?.ok()
    }

    fn build(self, shape: &Shape) -> Result<Box<dyn Learner>> {
        Ok(Box::new(CountBayes::new(self, shape)?))
    }
}
