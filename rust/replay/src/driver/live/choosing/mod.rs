//! The job of a bandit. A decision waits as its raw context and action, which a bandit learns from.

mod log;
mod packing;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use onepass_core::base::store::packed;
use onepass_core::data::late_labels::{PendingId, Steps};
use onepass_core::data::record_list::RecordList;
use onepass_core::model::bandit::{Bandit, Choice, Span, Workspace};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::events::Status;
use super::job::{Job, Labelled};
use super::ledger::Ledger;
use super::log_file::LogFile;
use super::{EventId, Feedback, Live, RECENT_ROWS, Settings};

/// The names are those of the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Choosing {
    /// Of both copies of the bandit together.
    draws: u64,
    bytes: usize,
    log: LogFile,
}

impl Choosing {
    /// Logs a decision, unless that has been done, and leaves only its choice.
    fn conclude(&mut self, served: &mut Served, reward: Option<f64>) {
        if let Some(line) = log::line(&served.entry, reward) {
            self.log.push(&line);
        }
        self.bytes -= served.bytes();
        (served.context, served.action, served.entry) = Default::default();
    }
}

/// What is remembered of a decision. Only the choice is left once it has been learned.
#[derive(Clone, Serialize, Deserialize)]
pub struct Served {
    index: usize,
    probability: f64,
    #[serde(with = "packed")]
    context: Vec<u8>,
    #[serde(with = "packed")]
    action: Vec<u8>,
    /// Empty without a log.
    entry: String,
}

impl Served {
    fn bytes(&self) -> usize {
        self.context.len() + self.action.len() + self.entry.len()
    }
}

/// Decisions on their way to the bandit.
#[derive(Default)]
pub struct Arrivals {
    contexts: RecordList,
    actions: RecordList,
    /// Each one's reward and probability.
    outcomes: Vec<(f64, f64)>,
    work: Workspace,
    /// The first, which does not keep the other decisions from being learned.
    refusal: Option<Error>,
}

/// The rewards that have been earned.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Rewards {
    count: u64,
    total: f64,
    recent: VecDeque<f64>,
}

thread_local!(static SCRATCH: RefCell<(Workspace, Steps)> = RefCell::default());

fn reward(label: &Feedback) -> Result<f64> {
    match *label {
        Feedback::Quantity(reward) => Ok(reward),
        Feedback::Class(_) => Err(Error::Input("a reward must be a number".into())),
    }
}

impl Job for Choosing {
    const SIGNATURE: [u8; 8] = *b"ONEPLIVB";
    type Model = Bandit;
    type Served = Served;
    type Arrivals = Arrivals;
    type Metrics = Rewards;

    fn copy(bandit: &Bandit) -> Result<Bandit> {
        bandit.try_clone()
    }

    fn bytes(&self) -> usize {
        self.bytes
    }

    fn check(&self, bandit: &Bandit, label: &Feedback, weight: f64) -> Result<()> {
        if weight != 1.0 {
            return Err(Error::Input("a bandit's feedback takes no weight".into()));
        }
        bandit.check_reward(reward(label)?)
    }

    fn admit(&mut self, label: &Feedback) -> Result<f64> {
        reward(label)
    }

    fn hand_over(
        &mut self,
        _: PendingId,
        served: &mut Served,
        label: Option<Labelled>,
        out: &mut Arrivals,
    ) -> Result<()> {
        let reward = label.map(|label| label.target);
        if let Some(reward) = reward {
            packing::unpack(&served.context, &mut out.contexts);
            packing::unpack(&served.action, &mut out.actions);
            out.outcomes.push((reward, served.probability));
        }
        self.conclude(served, reward);
        Ok(())
    }

    fn forget(&mut self, _: PendingId, mut served: Served) {
        self.conclude(&mut served, None);
    }

    fn log(&mut self) -> Option<&mut LogFile> {
        Some(&mut self.log)
    }

    fn teach(arrivals: &mut Arrivals, bandit: &mut Bandit) -> Result<()> {
        let Arrivals { contexts, actions, outcomes, work, refusal, .. } = arrivals;
        for (at, &(reward, probability)) in outcomes.iter().enumerate() {
            let (context, action) = (Span::one(contexts, at), Span::one(actions, at));
            if let Err(error) = bandit.learn_one(context, action, reward, probability, work) {
                refusal.get_or_insert(error);
            }
        }
        Ok(())
    }

    fn judge(arrivals: &mut Arrivals, rewards: &mut Rewards) -> Result<()> {
        for &(reward, _) in &arrivals.outcomes {
            rewards.count += 1;
            rewards.total += reward;
            if rewards.recent.len() == RECENT_ROWS {
                rewards.recent.pop_front();
            }
            rewards.recent.push_back(reward);
        }
        arrivals.refusal.take().map_or(Ok(()), Err)
    }

    fn clear(arrivals: &mut Arrivals) {
        arrivals.contexts.recycle();
        arrivals.actions.recycle();
        arrivals.outcomes.clear();
        arrivals.refusal = None;
    }
}

impl Live<Choosing> {
    /// Takes over a `bandit`.
    pub fn of_bandit(bandit: Bandit, settings: Settings) -> Result<Self> {
        settings.check()?;
        if bandit.is_frozen() {
            return Err(Error::frozen());
        }
        let job = Choosing { draws: bandit.draws(), bytes: 0, log: LogFile::default() };
        settings.default_label.iter().try_for_each(|default| job.check(&bandit, default, 1.0))?;
        Self::of(bandit, Ledger::new(settings, job), Rewards::default())
    }

    /// From now on, appends each decision to the file at `path` when it is learned or expires.
    /// Returns whether there was a log before.
    pub fn set_log(&self, path: Option<PathBuf>) -> Result<bool> {
        path.as_deref().map(LogFile::check_path).transpose()?;
        Ok(self.ledger.lock().job.log.set_path(path))
    }

    /// Draws one of the actions, and remembers that under the id that is spelled `name`. An id that
    /// is remembered gets the answer that it had.
    pub fn choose(&self, name: &[u8], event: (Span, Span), now: Option<f64>) -> Result<Choice> {
        let (id, ledger) = (EventId::new(name), &mut *self.ledger.lock());
        if ledger.is_repeated(id, false)?
            && let Some((_, first)) = ledger.events.of(id).next()
        {
            return Ok(Choice { index: first.served.index, probability: first.served.probability });
        }
        let is_logged = ledger.job.log.wants_lines()?;
        ledger.given_time = now;
        let (context, actions) = event;
        let mut bandit = self.free_copy(ledger);
        SCRATCH.with_borrow_mut(|(work, steps)| {
            bandit.set_draws(ledger.job.draws);
            let choice = bandit.choose(context, actions, work)?;
            ledger.job.draws = bandit.draws();
            let entry = is_logged.then(|| {
                log::entry(&String::from_utf8_lossy(name), event, choice, work.probabilities())
            });
            let served = Served {
                index: choice.index,
                probability: choice.probability,
                context: packing::pack(&context, 0),
                action: packing::pack(&actions, choice.index),
                entry: entry.unwrap_or_default(),
            };
            ledger.open(1, steps)?;
            ledger.job.bytes += served.bytes();
            ledger.remember(id, steps, Status::Open, [(None, served)]);
            Ok(choice)
        })
    }

    /// A copy of the bandit as it is now, or its policy.
    pub fn bandit(&self, is_frozen: bool) -> Result<Bandit> {
        self.with_state(
            |ledger| ledger.job.draws,
            |bandit, draws, _| {
                let mut copy = if is_frozen { bandit.freeze() } else { bandit.try_clone() }?;
                copy.set_draws(draws);
                Ok(copy)
            },
        )
    }

    /// The mean reward of all decisions and of the recent ones, as an evaluation names them.
    pub fn evaluation(&self) -> BTreeMap<&'static str, BTreeMap<&'static str, f64>> {
        let Rewards { count, total, recent } = &self.learner.lock().metrics;
        let mean = |total: f64, count: f64| {
            BTreeMap::from_iter((count > 0.0).then(|| ("reward", total / count)))
        };
        let recent = mean(recent.iter().sum(), recent.len() as f64);
        [("metrics", mean(*total, *count as f64)), ("recent", recent)].into()
    }

    /// See [`Bandit::action_column`].
    pub fn action_column(&self) -> String {
        self.free_copy(&self.ledger.lock()).action_column().to_owned()
    }
}
