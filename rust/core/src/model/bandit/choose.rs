//! Predicting the reward of each action, and choosing one.

use std::sync::atomic::Ordering::Relaxed;

use super::cross::{Crossing, SparseRows};
use super::explore::{self, Forecast};
use super::{Bandit, Span};
use crate::base::memory;
use crate::base::random::Random;
use crate::base::simd::tame;
use crate::base::table::append_room;
use crate::data::records::Records;
use crate::data::rows::{MAX_MAGNITUDE, Row, Rows};
use crate::encode::Encoded;
use crate::learn::abilities::Posterior;
use crate::learn::context::Joined;
use crate::learn::learner::Output;
use crate::learn::settings::Task;
use crate::{Error, Result};

/// The most actions of one event.
pub const MAX_ACTIONS: usize = 100_000;
/// Actions are scored in groups of about so many features, which stay in the cache.
const GROUP_ENTRIES: usize = 1 << 13;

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
    /// The rows of those two, scaled.
    pub(super) inputs: [SparseRows; 2],
    /// The crossed rows, in two parts.
    pub(super) shared: SparseRows,
    pub(super) crossed: SparseRows,
    pub(super) joined: Joined,
    pub(super) dense: Vec<f64>,
    pub(super) weights: Vec<f64>,
    pub(super) forecast: Forecast,
    rewards: Vec<f64>,
    probabilities: Vec<f64>,
}

impl Workspace {
    /// The probability of each action of the latest event.
    pub fn probabilities(&self) -> &[f64] {
        &self.probabilities
    }

    /// The reward that was predicted for each; 0 before anything is learned.
    pub fn rewards(&self) -> &[f64] {
        &self.rewards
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

    /// Leaves the probabilities in `work`, with all that [`Self::forecast`] does.
    pub(super) fn assess(&self, context: Span, actions: Span, work: &mut Workspace) -> Result<()> {
        let count = actions.len();
        if !(1..=MAX_ACTIONS).contains(&count) {
            return Err(Error::Input(format!(
                "there must be 1 to {MAX_ACTIONS} actions to choose from; got {count}"
            )));
        }
        self.forecast(context, actions, work)?;
        let Workspace { forecast, rewards, probabilities, .. } = work;
        forecast.rewards.resize(count, 0.0);
        let (low, high) = self.reward_bounds();
        rewards.clear();
        rewards.extend(forecast.rewards.iter().map(|own| own.max(low).min(high)));
        probabilities.clear();
        probabilities.resize(count, 1.0 / count as f64);
        if self.scale.is_known() {
            explore::explore(&self.settings, &self.scale, forecast, !self.seed, probabilities);
        }
        Ok(())
    }

    /// Leaves the encoded records and the forecast in `work`, unless there is no learner yet.
    pub(super) fn forecast(
        &self,
        context: Span,
        actions: Span,
        work: &mut Workspace,
    ) -> Result<()> {
        work.forecast.rewards.clear();
        work.forecast.loadings.clear();
        let Some(crossing) = &self.crossing else { return Ok(()) };
        self.contexts.transform(&context, &mut work.context);
        self.actions.transform(&actions, &mut work.actions);
        work.check()?;
        for (side, block) in [&work.context, &work.actions].into_iter().enumerate() {
            work.inputs[side].load(block.rows(), self.magnitudes.as_ref().map(|both| &both[side]));
        }
        let (count, width) = (actions.len(), self.places.as_ref().map_or(0, |own| own.width(0)));
        let Workspace { inputs: [context, actions], shared, crossed, dense, forecast, .. } = work;
        let context = context.row(0);
        if self.settings.explore.needs_posterior() {
            memory::require_values::<f64>(count * width)?;
        }
        crossing.write_shared(context, shared);
        crossed.clear();
        for action in 0..count {
            crossing.append(context, actions.row(action), crossed)?;
            let waiting = action + 1 - forecast.rewards.len();
            if crossed.entries() + waiting * width >= GROUP_ENTRIES || action + 1 == count {
                self.predict(crossing, shared.rows().row(0), crossed.rows(), dense, forecast)?;
                crossed.clear();
            }
        }
        Ok(())
    }

    /// Appends to `forecast` what the learner expects of `rows`, which all have the `shared` part.
    fn predict(
        &self,
        crossing: &Crossing,
        shared: Row,
        rows: Rows,
        dense: &mut Vec<f64>,
        forecast: &mut Forecast,
    ) -> Result<()> {
        let learner = &*self.model.started()?.learner;
        let (output, columns) = match self.model.task() {
            Task::Classification => (Output::Probability, 2),
            _ => (Output::Value, 1),
        };
        let start = forecast.rewards.len();
        let out = append_room(&mut forecast.rewards, columns * rows.len());
        if let Some(places) = &self.places {
            let rows = places.write(shared, rows, dense);
            learner.check_rows(rows, start).and_then(|()| learner.predict(output, rows, out))?;
            let posterior = learner.ability::<dyn Posterior>();
            if let Some(posterior) = posterior.filter(|_| self.settings.explore.needs_posterior()) {
                forecast.noise = posterior.noise();
                posterior.append_loadings(rows, &mut forecast.loadings);
            }
        } else {
            learner.predict_in_context(output, (shared, crossing.views), rows, out)?;
        }
        for row in 0..rows.len() {
            out[row] = tame(out[(row + 1) * columns - 1], MAX_MAGNITUDE);
        }
        forecast.rewards.truncate(start + rows.len());
        Ok(())
    }
}
