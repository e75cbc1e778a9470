//! One bandit's turn at a block: it weighs the actions of each event, and then learns.

use onepass_core::data::dataset::Interrupt;
use onepass_core::eval::Trial;
use onepass_core::model::bandit::{Bandit, Choice, Feedback, Workspace};
use onepass_core::{Error, Result};

use super::events::{Event, EventBlock};
use super::rule::Rule;

/// Ctrl-C is looked for after about so many actions have been weighed.
const ACTIONS_PER_POLL: usize = 1 << 10;

/// What a bandit made of an event.
#[derive(Default)]
pub(super) struct Turn {
    /// Absent if the event has no reward.
    pub trial: Option<Trial>,
    /// What it drew, in a simulation.
    pub choice: Option<Choice>,
}

pub(super) struct Player<'a> {
    pub name: String,
    pub bandit: Bandit,
    /// What chooses in the bandit's place.
    pub rule: Option<Rule<'a>>,
    pub seconds: f64,
    work: Workspace,
}

impl Player<'_> {
    pub fn new(name: String, bandit: Bandit) -> Self {
        Self { name, bandit, rule: None, seconds: 0.0, work: Workspace::default() }
    }

    /// Leaves in `turns` each event's turn, or why the bandit refused the event.
    pub fn play(
        &mut self,
        block: &EventBlock,
        is_simulated: bool,
        interrupt: Interrupt,
        turns: &mut Vec<Result<Turn, String>>,
    ) -> Result<()> {
        let started = std::time::Instant::now();
        let mut weighed = 0;
        turns.clear();
        for event in &block.events {
            weighed += event.actions.len();
            if weighed >= ACTIONS_PER_POLL {
                weighed = 0;
                interrupt()?;
            }
            let turn = match event.taken {
                _ if event.actions.is_empty() => Ok(Turn::default()),
                _ if is_simulated => self.simulate(block, event),
                Some(taken) => self.follow(block, event, taken),
                None => Ok(Turn::default()),
            };
            turns.push(match turn {
                Err(Error::Input(cause)) => Err(cause),
                turn => Ok(turn?),
            });
        }
        self.seconds += started.elapsed().as_secs_f64();
        Ok(())
    }

    fn learns(&self, event: &Event) -> bool {
        !self.bandit.is_frozen() && event.weight > 0.0
    }

    fn ask_rule(&mut self, block: &EventBlock, event: &Event) -> Result<Option<Vec<f64>>> {
        self.rule.as_mut().map(|rule| rule.probabilities(block, event)).transpose()
    }

    /// The bandit draws an action, and earns 1 if that is the event's class.
    fn simulate(&mut self, block: &EventBlock, event: &Event) -> Result<Turn> {
        let (mut turn, learns) = (Turn::default(), self.learns(event));
        let ruled = self.ask_rule(block, event)?;
        let mut play = |bandit: &Bandit, work: &Workspace| {
            let probabilities = ruled.as_deref().unwrap_or(work.probabilities());
            let Choice { index, probability } = *turn.choice.insert(bandit.draw(probabilities));
            let reward = f64::from(event.taken? == index);
            turn.trial = Some(Trial::Played(reward));
            learns.then_some(Feedback { index, reward, probability, weight: event.weight })
        };
        self.bandit.step(block.context(event), block.actions(event), &mut self.work, &mut play)?;
        Ok(turn)
    }

    /// The bandit says how likely it was to take the logged action, and learns that one's reward.
    fn follow(&mut self, block: &EventBlock, event: &Event, taken: usize) -> Result<Turn> {
        let Event { reward, propensity, weight, .. } = *event;
        let feedback = Feedback { index: taken, reward, probability: propensity, weight };
        let feedback = self.learns(event).then_some(feedback);
        let is_offered = taken < event.actions.len();
        let (mut trial, ruled) = (None, self.ask_rule(block, event)?);
        let mut play = |_: &Bandit, work: &Workspace| {
            let probabilities = ruled.as_deref().unwrap_or(work.probabilities());
            let rewards = work.rewards();
            trial = Some(Trial::Logged {
                reward,
                propensity,
                probability: probabilities.get(taken).copied().unwrap_or(0.0),
                prediction: rewards.get(taken).copied().unwrap_or(0.0),
                expected: probabilities.iter().zip(rewards).map(|(p, reward)| p * reward).sum(),
            });
            feedback.filter(|_| is_offered)
        };
        let context = block.context(event);
        self.bandit.step(context, block.actions(event), &mut self.work, &mut play)?;
        // To offer an action in the event that reveals it would favour the logged one.
        if let Some(feedback) = feedback.filter(|_| !is_offered) {
            let alone = &mut |_: &Bandit, _: &Workspace| Some(Feedback { index: 0, ..feedback });
            self.bandit.step(context, block.of_set(taken), &mut self.work, alone)?;
        }
        Ok(Turn { trial, choice: None })
    }
}
