//! The parameters of a bandit.

use serde::{Deserialize, Serialize};

use crate::encode::EncoderSettings;
use crate::learn::learner::Output;
use crate::learn::settings::{Checked, Spec, Task, require};
use crate::{Error, Result};

/// The one learner that knows how uncertain its weights are.
const LEAST_SQUARES: &str = "RLSRegressor";

/// How predicted rewards become probabilities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Explorer {
    /// Inverse gap weighting (Foster and Rakhlin 2020).
    SquareCb,
    /// The best action, but for a share of the events.
    #[serde(alias = "epsilon_greedy", alias = "epsilon-greedy")]
    Epsilon,
    /// The highest upper confidence bound (Li, Chu, Langford and Schapire 2010).
    LinUcb,
    /// Each action with its chance of being the best (Agrawal and Goyal 2013).
    Thompson,
}

impl Explorer {
    pub(super) fn needs_posterior(self) -> bool {
        matches!(self, Self::LinUcb | Self::Thompson)
    }
}

/// All that a bandit is made from. The defaults match the Python signature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BanditSettings {
    /// What predicts the reward, unless the explorer is to have its usual one.
    pub learner: Option<Spec>,
    /// How contexts and actions are read.
    pub encoder: EncoderSettings,
    /// How predicted rewards become probabilities.
    pub explore: Explorer,
    /// The share of the probability that is spread evenly.
    pub epsilon: Option<f64>,
    /// How greedy SquareCB is.
    pub gamma: f64,
    /// How many standard errors LinUCB adds, and the same factor for Thompson sampling.
    pub alpha: f64,
    /// An event counts as one over its probability, up to this.
    pub max_weight: f64,
    /// The seed of the draws.
    pub random_state: Option<u64>,
}

impl Default for BanditSettings {
    fn default() -> Self {
        Self {
            learner: None,
            encoder: EncoderSettings::default(),
            explore: Explorer::SquareCb,
            epsilon: None,
            gamma: 20.0,
            alpha: 1.0,
            max_weight: 1.0,
            random_state: None,
        }
    }
}

impl BanditSettings {
    /// Reads parameters in their loose form, naming the one that is wrong.
    pub fn from_json(json: &str) -> Result<Self> {
        let mut input = serde_json::Deserializer::from_str(json);
        serde_path_to_error::deserialize(&mut input).map_err(|error| {
            let cause = error.inner().to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            Error::Parameter(format!("Bandit parameter {}: {cause}", error.path()))
        })
    }

    pub(super) fn epsilon(&self) -> f64 {
        self.epsilon.unwrap_or(if self.explore == Explorer::Epsilon { 0.05 } else { 0.0 })
    }

    /// Checks the parameters, and returns those of the learner.
    pub(super) fn checked_learner(&self) -> Result<Spec> {
        require("epsilon", self.epsilon(), 0.0..=1.0)?;
        require("gamma", self.gamma, 0.0..=1e9)?;
        require("alpha", self.alpha, 0.0..=1e9)?;
        require("max_weight", self.max_weight, 1.0..=1e9)?;
        let refuse = |cause: String| Err::<(), _>(Error::Parameter(cause));
        if !self.encoder.history.is_empty() {
            refuse("a Bandit takes no history features; put them in the context".into())?;
        }
        let needs_posterior = self.explore.needs_posterior();
        let usual = if needs_posterior { LEAST_SQUARES } else { "AdaGradRegressor" };
        let usual = || Spec { name: usual.into(), params: Default::default() };
        let learner = Checked::try_from(self.learner.clone().unwrap_or_else(usual))?;
        let Checked { spec, settings } = &learner;
        let name = &spec.name;
        match settings.task() {
            _ if needs_posterior && name != LEAST_SQUARES => refuse(format!(
                "LinUCB and Thompson sampling need {LEAST_SQUARES}, and the learner is {name}; \
                 leave it out, or explore by squarecb or epsilon"
            )),
            Task::Regression => Ok(()),
            Task::Classification if settings.offers(Output::Probability) => Ok(()),
            _ => refuse(format!(
                "{name} cannot predict a reward; give a regressor, or for rewards of 0 and 1 a \
                 classifier that has probabilities"
            )),
        }?;
        learner.check_wrappable().map(|()| learner.spec)
    }
}
