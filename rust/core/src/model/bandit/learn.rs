//! Learning from the reward of one action. A refused event changes nothing.

use super::cross::Crossing;
use super::magnitudes::Magnitudes;
use super::{Bandit, Span, Workspace};
use crate::data::label::Label;
use crate::data::records::Records;
use crate::data::rows::{MAX_MAGNITUDE, Precision};
use crate::data::views::MAX_KEYED_FIELDS;
use crate::learn::settings::{Layout, Shape, Task};
use crate::model::Target;
use crate::{Error, Result};

/// In rows with views, fields for the columns that the first actions lack.
const SPARE_FIELDS: u32 = 2;
/// What the context says by itself cannot tell actions apart. At full size it would take half of
/// each gradient step from the features that can.
const SHARED_FACTOR: f32 = 0.2;
/// AdaGrad starts slowly on features whose value is exactly 1. A bandit pays for each slow step.
const ACTION_FACTOR: f32 = 0.95;

/// What came of an action.
#[derive(Clone, Copy, Debug)]
pub struct Feedback {
    /// Its position among the actions.
    pub index: usize,
    /// Higher is better.
    pub reward: f64,
    /// The probability with which it was taken.
    pub probability: f64,
    /// How many events this one stands for; above 0.
    pub weight: f64,
}

/// Refuses what cannot be the probability of an action that was taken.
pub fn check_probability(probability: f64) -> Result<()> {
    match probability > 0.0 && probability <= 1.0 {
        true => Ok(()),
        false => Err(Error::Input(format!(
            "the probability of an action must be above 0 and at most 1; got {probability}"
        ))),
    }
}

impl Bandit {
    /// Refuses a reward that it could not learn from.
    pub fn check_reward(&self, reward: f64) -> Result<()> {
        let cause = match self.model.task() {
            _ if reward.is_nan() || reward.abs() > MAX_MAGNITUDE => {
                format!("a reward must be finite and within ±{MAX_MAGNITUDE:e}; got {reward:e}")
            }
            Task::Classification if reward != 0.0 && reward != 1.0 => format!(
                "{} takes rewards of 0 and 1, and this is {reward}; give the bandit a regressor",
                self.model.spec().name
            ),
            _ => return Ok(()),
        };
        Err(Error::Input(cause))
    }

    /// What predicted rewards are kept within: for a regressor of sparse rows, the rewards so far.
    pub(super) fn reward_bounds(&self) -> (f64, f64) {
        let is_bounded = self.places.is_none() && self.model.task() == Task::Regression;
        let range = self.scale.range().filter(|_| is_bounded && self.scale.is_known());
        range.unwrap_or((f64::NEG_INFINITY, f64::INFINITY))
    }

    /// Learns the `reward` of an `action` that was taken in `context` with this `probability`.
    pub fn learn_one(
        &mut self,
        context: Span,
        action: Span,
        reward: f64,
        probability: f64,
        work: &mut Workspace,
    ) -> Result<()> {
        self.forecast(context, action, work)?;
        self.learn(context, action, Feedback { index: 0, reward, probability, weight: 1.0 }, work)
    }

    /// One event of a log: works out the probabilities, and then learns what `play` makes of them.
    /// It gives the model of [`Self::learn_one`], and encodes the event only once.
    pub fn step(
        &mut self,
        context: Span,
        actions: Span,
        work: &mut Workspace,
        play: &mut dyn FnMut(&Self, &Workspace) -> Option<Feedback>,
    ) -> Result<()> {
        self.assess(context, actions, work)?;
        play(self, work).map_or(Ok(()), |feedback| self.learn(context, actions, feedback, work))
    }

    /// Unless it is the first, the event has its forecast in `work`.
    fn learn(
        &mut self,
        context: Span,
        actions: Span,
        feedback: Feedback,
        work: &mut Workspace,
    ) -> Result<()> {
        let Feedback { index, reward, probability, weight } = feedback;
        self.model.check_thawed()?;
        self.check_reward(reward).and(check_probability(probability))?;
        let Some(crossing) = self.crossing else {
            return self.learn_first(context, actions.pick(index), feedback, work);
        };
        // As in Vowpal Wabbit, to predict past the best or the worst reward is no error if that
        // reward comes. Otherwise the easy events would bend a linear model at the hard ones' cost.
        let ((low, high), prediction) = (self.reward_bounds(), work.forecast.rewards[index]);
        let is_past =
            (reward >= high && prediction > reward) || (reward <= low && prediction < reward);
        let label = Label::Integer(reward as i64);
        let target = match self.model.task() {
            Task::Classification => Target::Class(&label),
            _ => Target::Values(&[if is_past { prediction } else { reward }]),
        };
        let weight = weight * probability.recip().min(self.settings.max_weight);
        let slot = self.model.check_event(target, weight)?;

        // The row is the one that was scored, so a new column counts from its next event on.
        work.crossed.clear();
        crossing.append(work.inputs[0].row(0), work.inputs[1].row(index), &mut work.crossed)?;
        self.commit(context, actions, index, work)?;
        if let Some([of_contexts, of_actions]) = &mut self.magnitudes {
            of_contexts.learn(work.context.rows().row(0))?;
            of_actions.learn(work.actions.rows().row(index))?;
        }
        let (shared, crossed) = (work.shared.rows().row(0), work.crossed.rows());
        let rows = match &mut self.places {
            None => work.joined.of(shared, crossed, crossing.views)?,
            Some(places) => {
                let newcomers = places.newcomers([shared, crossed.row(0)]);
                self.model.widen(places.width(newcomers.len()))?;
                places.admit(&newcomers);
                places.write(shared, crossed, &mut work.dense)
            }
        };
        self.model.learn_event(rows.row(0), target, slot, weight)?;
        self.scale.add(reward);
        Ok(())
    }

    /// Lets the encoders learn from the context and the action at `index`, or changes neither.
    #[inline(never)]
    fn commit(
        &mut self,
        context: Span,
        actions: Span,
        index: usize,
        work: &mut Workspace,
    ) -> Result<()> {
        // Only a record that brings a new column can still be refused.
        let backup = work.context.has_novel().then(|| self.actions.clone());
        work.weights.clear();
        work.weights.extend((0..actions.len()).map(|action| f64::from(action == index)));
        self.actions.commit(&actions, &mut work.actions, Some(&work.weights));
        if let Some(refusal) = work.actions.refused().iter().find(|own| own.record == index) {
            return Err(Error::Input(format!("the action: {}", refusal.cause)));
        }
        self.contexts.commit(&context, &mut work.context, None);
        let Some(refusal) = work.context.refused().first() else { return Ok(()) };
        if let Some(backup) = backup {
            self.actions = backup;
        }
        Err(Error::Input(format!("the context: {}", refusal.cause)))
    }

    /// Builds the learner in a copy, which takes this one's place if the event is accepted.
    #[cold]
    fn learn_first(
        &mut self,
        context: Span,
        action: Span,
        feedback: Feedback,
        work: &mut Workspace,
    ) -> Result<()> {
        let mut first = self.clone();
        let samples = [context.to_list(), action.to_list()];
        first.start(&samples[0], &samples[1])?;
        first.contexts.prime(&samples[0]);
        first.actions.prime(&samples[1]);
        first.build()?;
        first.forecast(context, action, work)?;
        first.learn(context, action, Feedback { index: 0, ..feedback }, work)?;
        *self = first;
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        let [context, action] = self.encoders().map(|encoder| encoder.shape(1));
        let [of_context, of_action] = self.columns().map(|columns| columns.len());
        let mut is_scaled = context.is_scaled && action.is_scaled;
        let is_hashed = matches!(self.model.settings().layout(), Layout::Hashed | Layout::Views);
        let is_tuned = is_hashed && context.has_any_units;
        if is_tuned && !is_scaled {
            let magnitudes = Magnitudes::new(context.hashed().width);
            (self.magnitudes, is_scaled) = (Some([magnitudes.clone(), magnitudes]), true);
        }
        let crossing = Crossing {
            shared_factor: if is_tuned { SHARED_FACTOR } else { 1.0 },
            action_factor: if is_tuned { ACTION_FACTOR } else { 1.0 },
            bits: self.contexts.settings().bits,
            views: context.views,
            action_fields: (action.inputs as u32 + SPARE_FIELDS).min(MAX_KEYED_FIELDS / 2),
        };
        let mut shape = Shape { is_scaled, ..context };
        if let Some(places) = &self.places {
            (shape.width, shape.precision) = (places.width(0), Precision::Double);
            shape.inputs = (of_context + 1) * (of_action + 1);
        } else if shape.views.is_some() {
            shape.inputs += crossing.action_fields as usize;
        }
        self.model.start(shape)?;
        if self.model.task() == Task::Classification {
            (0..2)
                .try_for_each(|reward| self.model.add_class(&Label::Integer(reward)).map(drop))?;
        }
        self.crossing = Some(crossing);
        Ok(())
    }
}
