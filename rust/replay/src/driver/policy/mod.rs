//! Replaying logged decisions to bandits, to estimate what each would have earned.
//!
//! A log of classes is replayed as a simulation: the classes are the actions, and a bandit learns
//! only whether the one that it drew was right.

mod actions;
mod events;
mod play;
mod rule;
mod scoring;
mod setup;

use onepass_core::base::store::AtomicFile;
use onepass_core::data::records::Records;
use onepass_core::eval::PolicyValue;
use onepass_core::model::bandit::{ACTION_COLUMN, Bandit, LogColumns};
use onepass_core::{Error, Result};
use parking_lot::{Mutex, RwLock};
use serde::Serialize;

use super::counts::Counts;
use super::monitor::{Monitor, Progress};
use super::options::Controls;
use super::replay::require_reason_for_no_rows;
use super::scheduler::{self, BlockReader, StageGraph};
use crate::source::Source;
use actions::ActionSet;
use events::EventBlock;
use play::{Player, Turn};
use rule::{Ask, Rule};
use scoring::Scoreboard;
pub use setup::PolicyOptions;
use setup::{Columns, Sample};

/// The actions in so many leading records are on offer from the start. Others join as they appear.
const LEADING_RECORDS: usize = 10_000;

/// What there is to say about a run.
#[derive(Serialize)]
pub struct PolicyResults {
    counts: Counts,
    is_simulated: bool,
    columns: LogColumns,
    /// The most that an event had.
    actions: usize,
    notes: Vec<String>,
    models: Vec<PolicyResult>,
}

#[derive(Serialize)]
struct PolicyResult {
    name: String,
    seconds: f64,
    value: PolicyValue,
}

/// The end of a run.
pub struct PoliciesReplayed {
    /// The bandits, which have learned the log unless they are frozen.
    pub bandits: Vec<Bandit>,
    /// How they did.
    pub results: PolicyResults,
    /// The predictions file, for the caller to commit.
    pub draft: Option<AtomicFile>,
}

struct Buffers {
    block: RwLock<EventBlock>,
    /// By bandit.
    turns: Vec<Mutex<Vec<Result<Turn, String>>>>,
}

/// Has each named bandit weigh the actions of each event, and then learn from it. The actions are
/// the event's own, or else the rows of `table`, or else those that the log has shown. A bandit that
/// has one of the `rules`, by position, only predicts the rewards of that rule's choices.
pub fn replay_policies(
    mut source: Source,
    table: Option<Source>,
    options: &PolicyOptions,
    (bandits, rules): (Vec<(String, Bandit)>, Vec<Option<Ask>>),
    controls: &Controls,
    monitor: &mut Monitor,
) -> Result<PoliciesReplayed> {
    let mut players: Vec<_> =
        bandits.into_iter().map(|(name, own)| Player::new(name, own)).collect();
    let mut notes = pass_over(&mut source, &players, options.relearn)?;
    let (columns, mut set) = prepare(&mut source, table, options, &mut players, monitor)?;
    let leading_actions = set.len();
    for (player, ask) in players.iter_mut().zip(rules) {
        let hidden = columns.with_roles().cloned().collect();
        player.rule = ask.map(|ask| Rule::new(ask, hidden, set.field.clone()));
    }
    let names: Vec<_> = players.iter().map(|player| &*player.name).collect();
    let mut scores =
        Scoreboard::new(&names, &columns, controls, set.field.clone(), options.warmup)?;

    let threads = scheduler::threads(controls.threads);
    let buffers = scheduler::buffers(threads, || Buffers {
        block: RwLock::default(),
        turns: players.iter().map(|_| Mutex::default()).collect(),
    });
    let (progress, interrupt) = (Progress::new(source.total()), monitor.interrupt);
    let is_simulated = columns.is_simulated();
    let mut graph = StageGraph::<Buffers>::new();
    let parsed = graph.parallel(&[], |own| own.block.write().parse(&columns));
    let resolved = graph.ordered(&[parsed], |own| own.block.write().resolve(&columns, &mut set));
    let mut played = Vec::new();
    for (index, player) in players.iter_mut().enumerate() {
        played.push(graph.ordered(&[resolved], move |own| {
            player.play(&own.block.read(), is_simulated, interrupt, &mut own.turns[index].lock())
        }));
    }
    graph.ordered(&played, |own| {
        let (mut block, turns) =
            (own.block.write(), Vec::from_iter(own.turns.iter().map(Mutex::lock)));
        scores.add(&mut block, &Vec::from_iter(turns.iter().map(|own| &own[..])))?;
        progress.set(scores.counts.rows, block.block.done());
        Ok(())
    });
    let reader = BlockReader {
        caller_only: source.needs_caller(),
        read: &mut |own: &Buffers| source.read(&mut own.block.write().block),
    };
    graph.run(&buffers, threads, reader, &mut || monitor.poll(&progress).map(|()| true))?;

    notes.extend_from_slice(source.notes());
    if set.len() > leading_actions {
        notes.push(format!(
            "{} of the {} actions first came late in the log, and were on offer only from then on; \
             --actions offers all from the start",
            set.len() - leading_actions,
            set.len()
        ));
    }
    let Scoreboard { counts, most_actions, estimators, writer, .. } = scores;
    let draft = writer.map(|writer| writer.finish(&mut notes)).transpose()?.flatten();
    let (mut bandits, mut models) = (Vec::new(), Vec::new());
    for (Player { name, mut bandit, seconds, .. }, estimator) in players.into_iter().zip(estimators)
    {
        if !bandit.is_frozen() {
            bandit.files.extend(source.marks());
            bandit.log_columns = columns.remembered();
        }
        models.push(PolicyResult { name, seconds, value: estimator.value() });
        bandits.push(bandit);
    }
    let (columns, actions) = (columns.remembered(), most_actions);
    let results = PolicyResults { counts, is_simulated, columns, actions, notes, models };
    Ok(PoliciesReplayed { bandits, results, draft })
}

/// Leaves out the files that bandits have learned. A policy is judged on them, with a warning.
fn pass_over(source: &mut Source, players: &[Player], relearn: bool) -> Result<Vec<String>> {
    let learners = players.iter().filter(|player| !relearn && !player.bandit.is_frozen());
    let mut notes =
        source.pass_over(&Vec::from_iter(learners.map(|own| own.bandit.files.clone())))?;
    for Player { name, bandit, .. } in players.iter().filter(|_| !source.has_passed_over()) {
        if source.marks().iter().any(|mark| bandit.files.marks().contains(mark)) {
            notes
                .push(format!("{name} has learned this log before, so its estimates are too high"));
        }
    }
    Ok(notes)
}

/// Settles the columns and the first actions by the leading records, and starts the bandits.
fn prepare(
    source: &mut Source,
    table: Option<Source>,
    options: &PolicyOptions,
    players: &mut [Player],
    monitor: &Monitor,
) -> Result<(Columns, ActionSet)> {
    let records = source.sample(LEADING_RECORDS, &mut || monitor.is_interrupted())?;
    if records.is_empty() {
        require_reason_for_no_rows(source)?;
        let cause = "the bandit has learned all of this log; give a later one, or add --relearn";
        return Err(Error::Input(cause.into()));
    }
    let mut learned = players.iter().map(|player| &player.bandit.log_columns);
    let learned = learned.find(|own| own.label.is_some()).cloned().unwrap_or_default();
    let columns = Columns::new(options, &learned, source, &records)?;
    let key = if columns.has_decisions { ACTION_COLUMN } else { &columns.action };
    let mut field = None;
    for Player { bandit, .. } in &mut *players {
        let own = bandit.name_actions(key)?;
        field = field.or(Some(own).filter(|own| own != key));
    }
    // New bandits take the name that the others know the actions by.
    let field = field.unwrap_or(key.to_owned());
    for Player { bandit, .. } in &mut *players {
        bandit.name_actions(&field)?;
    }
    let mut set = match table {
        Some(table) => ActionSet::of_table(table, key, monitor)?.renamed(key, &field),
        None => ActionSet::growing(field),
    };
    let sample = Sample::new(&records, &columns, &mut set)?;
    players.iter_mut().try_for_each(|player| sample.prepare(&mut player.bandit, &columns))?;
    Ok((columns, set))
}
