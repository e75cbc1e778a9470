//! The learner behind the four public classes.

use super::merge::Occurrences;
use super::objective::Objective;
use super::row_weights::RowWeights;
use super::rule::{AnyRule, Scoring, with_rule, with_scoring};
use super::scales::Scales;
use super::settings::Config;
use super::snapshot::Snapshot;
use super::states::States;
use crate::learn::context::ContextScoring;
use crate::learn::prelude::*;
use crate::learn::served::Serving;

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
    /// Absent if values are taken as they are.
    #[serde(default)]
    pub(super) scales: Option<Scales>,
    #[serde(default)]
    pub(super) row_weights: RowWeights,
    #[serde(default)]
    pub(super) snapshot: Option<Snapshot>,
}

impl Adaptive {
    pub fn new(config: Config, shape: &Shape) -> Result<Self> {
        let Config { rule, objective, fit_intercept, class_weight } = config;
        let width = shape.width;
        // FTRL takes everything as it is, as Vowpal Wabbit's does.
        let normalises = matches!(rule, AnyRule::AdaGrad(_));
        let has_scales = normalises && !shape.is_scaled;
        Ok(Self {
            states: States::new(width + 1, objective.mixer.banks(), rule.state_len())?,
            rule,
            objective,
            width,
            fit_intercept,
            occurrences: Occurrences::default(),
            scales: has_scales.then(|| Scales::new(width)).transpose()?,
            row_weights: RowWeights::new(class_weight, normalises),
            snapshot: None,
        })
    }
}

#[typetag::serde(name = "adaptive")]
impl Learner for Adaptive {
    fn columns(&self, output: Output) -> usize {
        output.columns_for(self.objective.columns())
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        with_rule!(self.rule, rule => self.step_by(rule, batch, before, &[]))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        with_scoring!(self.rule, rule => self.predict_by(rule, output, rows, out, None));
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.states.bytes() + self.scales.as_ref().map_or(0, Scales::bytes)
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        if slot < 2 {
            self.row_weights.add_class(slot, label);
            return Ok(());
        }
        let banks = self.objective.mixer.banks();
        self.states.widen((slot + 1) * banks)?;
        if slot == 2 {
            // The one score so far was of class 1 against class 0, so it becomes class 1's. In a
            // softmax, class 0 keeps its odds with a score of 0; against the rest it needs the negative.
            self.states.swap_leading(banks);
            if !self.objective.is_logistic() {
                self.oppose_first_class()?;
            }
        }
        self.objective.target.add_class();
        self.row_weights.add_class(slot, label);
        self.snapshot = None;
        self.objective.handicaps.add_class(slot, self.occurrences.rows as f64);
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let units = count * self.objective.mixer.banks();
        let growth =
            if count > 2 { self.states.bytes_with(units) - self.states.bytes() } else { 0 };
        Ok(self.bytes() + growth)
    }

    fn freeze(&self) -> Box<dyn Learner> {
        let rule = self.rule.frozen();
        let states = match self.rule {
            AnyRule::AdaGrad(rule) => self.states.map(|state| rule.weights(state)),
            AnyRule::Ftrl(rule) => self.states.map(move |state| rule.weights(state)[0]),
            AnyRule::FrozenAdaGrad | AnyRule::FrozenFtrl => self.states.clone(),
        };
        let mut objective = self.objective.clone();
        objective.mixer = objective.mixer.frozen(objective.slope_of_mix());
        let scales = self.scales.clone();
        let row_weights = RowWeights::default();
        Box::new(Self { rule, states, objective, scales, row_weights, snapshot: None, ..*self })
    }

    abilities!(Attributes, ContextScoring, Explaining, Merging, Resampling, Retuning, Serving);
}

impl ContextScoring for Adaptive {
    fn predict_in_context(
        &self,
        output: Output,
        context: Row,
        rows: Rows,
        out: &mut [f64],
    ) -> Result<()> {
        with_scoring!(self.rule, rule => self.predict_in_context_by(rule, output, context, rows, out));
        Ok(())
    }
}

impl Serving for Adaptive {
    fn serve(&self, rows: Rows, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
        let output = self.objective.step_output();
        let notes = self.objective.mixer.takes_late_labels().then_some(notes);
        with_scoring!(self.rule, rule => self.predict_by(rule, output, rows, out, notes));
        Ok(())
    }

    fn learn_served(&mut self, batch: Batch, notes: &[f64]) -> Result<()> {
        with_rule!(self.rule, rule => self.step_by(rule, batch, &mut [], notes))
    }
}

impl Resampling for Adaptive {
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        with_rule!(self.rule, rule => self.step_resampled_by(rule, resampled))
    }
}

impl Retuning for Adaptive {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let keeps_states = |new: &Config| {
            new.objective.mixer.members() == self.objective.mixer.members()
                && new.rule.state_len() == self.rule.state_len()
                && new.objective.loss.name.has_log_link() == self.objective.loss.name.has_log_link()
                && new.fit_intercept == self.fit_intercept
                && (new.class_weight.is_none() || self.row_weights.knows_classes())
        };
        let Some(new) = Config::of(settings).filter(keeps_states) else { return Ok(false) };
        self.rule = match (self.rule, new.rule) {
            (AnyRule::AdaGrad(old), AnyRule::AdaGrad(new)) => {
                AnyRule::AdaGrad(old.with_rates_of(&new))
            }
            (_, new) => new,
        };
        self.row_weights.class_weight = new.class_weight;
        self.objective.loss = new.objective.loss;
        Ok(true)
    }
}
