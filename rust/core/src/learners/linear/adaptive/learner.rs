//! The learner behind the four public classes.

use super::merge::Occurrences;
use super::objective::{Objective, Target};
use super::rule::{AnyRule, with_rule, with_scoring};
use super::settings::Config;
use super::states::States;
use crate::learn::prelude::*;

/// A linear model with a learning rate per feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Adaptive {
    pub(super) rule: AnyRule,
    #[serde(rename = "link")]
    pub(super) objective: Objective,
    /// The intercept is one more feature, after the last.
    #[serde(rename = "slots")]
    pub(super) states: States,
    pub(super) width: usize,
    pub(super) fit_intercept: bool,
    pub(super) occurrences: Occurrences,
}

impl Adaptive {
    pub fn new(Config { rule, objective, fit_intercept }: Config, width: usize) -> Result<Self> {
        let states = States::new(width + 1, objective.mixture.banks(), rule.state_len())?;
        Ok(Self {
            rule,
            objective,
            states,
            width,
            fit_intercept,
            occurrences: Occurrences::default(),
        })
    }
}

#[typetag::serde(name = "adaptive")]
impl Learner for Adaptive {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.objective.columns())
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        with_rule!(self.rule, rule => self.step_by(rule, batch, before))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        with_scoring!(self.rule, rule => self.predict_by(rule, output, rows, out));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.states.bytes()
    }

    fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
        if slot < 2 {
            return Ok(());
        }
        let banks = self.objective.mixture.banks();
        self.states.widen((slot + 1) * banks)?;
        if slot == 2 {
            // The one score so far was of class 1 against class 0, so it becomes class 1's. In a
            // softmax, class 0 keeps its odds with a score of 0; against the rest it needs the negative.
            self.states.swap_leading(banks);
            if !self.objective.is_logistic() {
                self.oppose_first_class()?;
            }
        }
        self.objective.target = Target::Classes(slot + 1);
        self.objective.handicaps.add_class(slot, self.occurrences.rows as f64);
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let units = count * self.objective.mixture.banks();
        Ok(if count > 2 { self.states.bytes_with(units) } else { self.bytes() })
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let rule = self.rule.frozen();
        let states = self.states.map(rule.state_len(), |state, weights| {
            weights.iter_mut().zip(self.rule.weights(state)).for_each(|(out, w)| *out = w);
        });
        Box::new(Self { rule, states, objective: self.objective.clone(), ..*self })
    }

    abilities!(Attributes, Explaining, Merging, Resampling, Retuning);
}

impl Resampling for Adaptive {
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        with_rule!(self.rule, rule => self.step_resampled_by(rule, resampled))
    }
}

impl Retuning for Adaptive {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let keeps_states = |new: &Config| {
            new.objective.mixture.shares().len() == self.objective.mixture.shares().len()
                && new.rule.state_len() == self.rule.state_len()
                && new.fit_intercept == self.fit_intercept
        };
        let Some(new) = Config::of(settings).filter(keeps_states) else { return Ok(false) };
        self.rule = new.rule;
        self.objective.loss = new.objective.loss;
        Ok(true)
    }
}
