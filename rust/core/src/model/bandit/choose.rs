//! Predicting the reward of each action, and choosing one.

use std::sync::atomic::Ordering::Relaxed;

use super::cross::{Crossed, Crossing};
use super::explore::{self, Forecast};
use super::{Bandit, Span};
use crate::base::memory;
use crate::base::random::Random;
use crate::base::simd::tame;
use crate::data::records::Records;
use crate::data::rows::{MAX_MAGNITUDE, Rows};
use crate::encode::Encoded;
use crate::learn::abilities::Posterior;
use crate::learn::learner::Output;
use crate::learn::settings::Task;
use crate::model::append_room;
use crate::{Error, Result};

/// The most actions of one event.
pub const MAX_ACTIONS: usize = 100_000;
/// Actions are scored in groups of about so many features, which stay in the cache.
const GROUP_ENTRIES: usize = 1 << 12;

/// An action that was drawn.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Its position among the actions.
    pub index: usize,
    /// The probability that it had.
    pub probability: f64,
}

/// Buffers for one event. Keep one and reuse it.
#[derive(Default)]
pub struct Workspace {
    pub(super) context: Encoded,
    pub(super) actions: Encoded,
    pub(super) crossed: Crossed,
    pub(super) dense: Vec<f64>,
    pub(super) weights: Vec<f64>,
    forecast: Forecast,
    probabilities: Vec<f64>,
}

impl Workspace {
    /// The probability of each action of the latest event.
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// The reward that was predicted for each; 0 before anything is learned.
    pub fn rewards(&self) -> &[f64] {
        &self.forecast.rewards
    }

    /// Fails if an encoder has refused the context or an action.
    pub(super) fn check(&self) -> Result<()> {
        match (self.context.refused(), self.actions.refused()) {
            ([first, ..], _) => Err(Error::Input(format!("the context: {}", first.cause))),
            (_, [first, ..]) => {
                Err(Error::Input(format!("action {}: {}", first.record, first.cause)))
            }
            _ => Ok(()),
        }
    }
}

impl Bandit {
    /// The probability of each of `actions` in `context`, which is one record.
    pub fn probabilities<'w>(
        &self,
        context: Span,
        actions: Span,
        work: &'w mut Workspace,
    ) -> Result<&'w [f64]> {
        self.assess(context, actions, work)?;
        if self.crossing.is_some() {
            self.check_known(context, actions, work)?;
        }
        Ok(&work.probabilities)
    }

    /// Draws one of `actions`.
    pub fn choose(&self, context: Span, actions: Span, work: &mut Workspace) -> Result<Choice> {
        self.probabilities(context, actions, work).map(|own| self.draw(own))
    }

    /// Draws an action by these `probabilities`.
    pub fn draw(&self, probabilities: &[f64]) -> Choice {
        let uniform = Random::new(self.seed, self.draws.0.fetch_add(1, Relaxed)).uniform();
        let index = explore::draw(probabilities, uniform);
        Choice { index, probability: probabilities[index].min(1.0) }
    }

    /// How many choices have been drawn.
    pub fn draws(&self) -> u64 {
        self.draws.0.load(Relaxed)
    }

    /// Goes on from the draws of another copy, so that the two repeat none.
    pub fn set_draws(&mut self, count: u64) {
        *self.draws.0.get_mut() = count;
    }

    /// Refuses a context that has only unknown keys, as a pipeline does. Some actions may be wholly
    /// new, but not all.
    fn check_known(&self, context: Span, actions: Span, work: &mut Workspace) -> Result<()> {
        self.contexts.refuse_unknown(&context, &mut work.context, self.rows_learned());
        if work.actions.blank_rows() == actions.len() {
            self.actions.refuse_unknown(&actions, &mut work.actions, self.rows_learned());
        }
        work.check()
    }

    /// Leaves the encoded records, the forecast and the probabilities in `work`.
    pub(super) fn assess(&self, context: Span, actions: Span, work: &mut Workspace) -> Result<()> {
        let count = actions.len();
        if !(1..=MAX_ACTIONS).contains(&count) {
            return Err(Error::Input(format!(
                "there must be 1 to {MAX_ACTIONS} actions to choose from; got {count}"
            )));
        }
        work.forecast.rewards.clear();
        work.forecast.loadings.clear();
        if let Some(crossing) = &self.crossing {
            self.encode(context, actions, work)?;
            self.forecast(crossing, work)?;
        }
        let Workspace { forecast, probabilities, .. } = work;
        forecast.rewards.resize(count, 0.0);
        probabilities.clear();
        probabilities.resize(count, 1.0 / count as f64);
        if self.scale.is_known() {
            explore::explore(&self.settings, &self.scale, forecast, !self.seed, probabilities);
        }
        Ok(())
    }

    #[inline(never)]
    pub(super) fn encode(&self, context: Span, actions: Span, work: &mut Workspace) -> Result<()> {
        self.contexts.transform(&context, &mut work.context);
        self.actions.transform(&actions, &mut work.actions);
        work.check()
    }

    fn forecast(&self, crossing: &Crossing, work: &mut Workspace) -> Result<()> {
        let (context, actions) = (work.context.rows().row(0), work.actions.rows());
        let width = self.places.as_ref().map_or(0, |places| places.width(0));
        if self.settings.explore.needs_posterior() {
            memory::require_values::<f64>(actions.len() * width)?;
        }
        work.crossed.clear();
        for action in 0..actions.len() {
            crossing.append(context, actions.row(action), &mut work.crossed)?;
            let rows = work.crossed.rows();
            let entries = work.crossed.entries() + rows.len() * width;
            if entries >= GROUP_ENTRIES || action + 1 == actions.len() {
                self.predict(self.for_learner(rows, &mut work.dense)?, &mut work.forecast)?;
                work.crossed.clear();
            }
        }
        Ok(())
    }

    /// Crossed rows in the form that the learner takes, unless it refuses them.
    #[inline]
    pub(super) fn for_learner<'a>(
        &self,
        crossed: Rows<'a>,
        dense: &'a mut Vec<f64>,
    ) -> Result<Rows<'a>> {
        let rows = self.places.as_ref().map_or(crossed, |places| places.write(crossed, dense));
        self.model.started()?.learner.check_rows(rows, 0).map(|()| rows)
    }

    /// Appends to `forecast` what the learner expects of these rows.
    fn predict(&self, rows: Rows, forecast: &mut Forecast) -> Result<()> {
        let learner = &*self.model.started()?.learner;
        let start = forecast.rewards.len();
        if self.model.task() == Task::Regression {
            learner.predict(Output::Value, rows, append_room(&mut forecast.rewards, rows.len()))?;
        } else {
            let both = append_room(&mut forecast.rewards, 2 * rows.len());
            learner.predict(Output::Probability, rows, both)?;
            (0..rows.len()).for_each(|row| both[row] = both[2 * row + 1]);
            forecast.rewards.truncate(start + rows.len());
        }
        forecast.rewards[start..].iter_mut().for_each(|own| *own = tame(*own, MAX_MAGNITUDE));
        if self.settings.explore.needs_posterior() {
            let cause = || Error::Unsupported("this learner has no posterior".into());
            let posterior = learner.ability::<dyn Posterior>().ok_or_else(cause)?;
            forecast.noise = posterior.noise();
            posterior.append_loadings(rows, &mut forecast.loadings);
        }
        Ok(())
    }
}
