//! Runs models over a log: [`Replay`] predicts each row and then learns it; [`predict`] only scores.
//!
//! Blocks are parsed and hashed in parallel, and everything with state sees them in log order, so
//! the results depend neither on the number of threads nor on where blocks end.

mod classes;
mod delay;
mod facts;
mod gate;
mod labels;
mod options;
mod predict;
mod replay;
mod schedule;
mod setup;
mod stages;
mod state;
mod tally;
mod trivial;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use onepass_core::data::dataset::Interrupt;
use onepass_core::data::record_list::RecordList;
use onepass_core::{Error, Result};

pub use crate::output::{Part, write_parts};
use crate::source::{Block, Source, Step};
pub use delay::{MAX_WAITING_BYTES, MAX_WAITING_LABELS};
pub use options::{Controls, Options, TaskChoice};
pub use predict::{Summary, predict, predict_part};
pub use replay::{Outcome, Replay, replay_shard, resume};
pub use setup::Setup;
pub use state::Checkpoint;
pub use tally::{Counts, Tally};

const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// How far a run has come.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    /// The rows so far.
    pub rows: u64,
    /// The share of the input that they make, if its size is known.
    pub share: Option<f64>,
}

/// The caller's view of a run. It is consulted on the calling thread.
pub struct Watch<'a> {
    interrupt: Interrupt<'a>,
    progress: &'a mut dyn FnMut(Progress) -> Result<()>,
    last_shown: Instant,
}

impl<'a> Watch<'a> {
    /// `progress` is called a few times a second, and not at all in a short run.
    pub fn new(
        interrupt: Interrupt<'a>,
        progress: &'a mut dyn FnMut(Progress) -> Result<()>,
    ) -> Self {
        Self { interrupt, progress, last_shown: Instant::now() }
    }

    fn is_interrupted(&self) -> bool {
        (self.interrupt)().is_err()
    }

    fn look(&mut self, meter: &Meter) -> Result<()> {
        if self.last_shown.elapsed() >= PROGRESS_EVERY {
            self.last_shown = Instant::now();
            let share = |total: u64| meter.done.load(Relaxed) as f64 / total.max(1) as f64;
            (self.progress)(Progress {
                rows: meter.rows.load(Relaxed),
                share: meter.total.map(share),
            })?;
        }
        (self.interrupt)()
    }
}

/// Where the workers note their progress.
struct Meter {
    rows: AtomicU64,
    done: AtomicU64,
    total: Option<u64>,
}

impl Meter {
    fn new(total: Option<u64>) -> Self {
        Self { rows: AtomicU64::new(0), done: AtomicU64::new(0), total }
    }

    fn set(&self, rows: u64, done: u64) {
        self.rows.store(rows, Relaxed);
        self.done.store(done, Relaxed);
    }
}

fn take_sample(source: &mut Source, rows: usize, watch: &Watch) -> Result<RecordList> {
    source.sample(rows, &mut || watch.is_interrupted())
}

/// Why a source whose sample is empty has no rows.
fn no_rows(source: &mut Source) -> Error {
    let mut block = Block::default();
    while let Ok(Step::Chunk) = source.read(&mut block) {
        if let Some(row) = block.bad_rows().first() {
            return Error::Input(row.to_string());
        }
    }
    Error::Input("the log has no rows".into())
}
