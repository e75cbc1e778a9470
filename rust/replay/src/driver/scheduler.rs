//! Moves blocks through stages of work on several threads.
//!
//! No thread has a fixed job. Each takes what is ready, oldest block first, and otherwise reads
//! another block, so every core is busy whichever stage is the slow one.

use std::collections::VecDeque;
use std::time::Duration;

use onepass_core::base::parallel;
use onepass_core::{Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::source::Step;

/// More threads than this would only wait for the reader.
const MOST_THREADS: usize = 16;
const SUPERVISE_EVERY: Duration = Duration::from_millis(50);

/// A stage of a [`StageGraph`].
#[derive(Clone, Copy)]
pub struct StageId(usize);

type ParallelFn<'a, B> = dyn Fn(&B) -> Result<()> + Send + Sync + 'a;
type OrderedFn<'a, B> = dyn FnMut(&B) -> Result<()> + Send + 'a;
type ReadFn<'a, B> = dyn FnMut(&B) -> Result<Step> + Send + 'a;

enum Work<'a, B> {
    Parallel(Box<ParallelFn<'a, B>>),
    Ordered(Mutex<Box<OrderedFn<'a, B>>>),
}

struct Stage<'a, B> {
    after: Vec<StageId>,
    work: Work<'a, B>,
}

/// What is done to each block, and in which order.
pub struct StageGraph<'a, B> {
    stages: Vec<Stage<'a, B>>,
}

/// Where blocks come from.
pub struct BlockReader<'a, B> {
    /// Fills a buffer with the next part of the input.
    pub read: &'a mut ReadFn<'a, B>,
    /// Whether only the calling thread may read.
    pub caller_only: bool,
}

/// Why [`StageGraph::run`] returned. Either way, every block that was read has passed every stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Paused,
}

/// The number of threads for a run.
pub fn threads(asked: Option<usize>) -> usize {
    asked.unwrap_or_else(parallel::threads).clamp(1, MOST_THREADS)
}

/// Enough buffers to keep so many `threads` busy.
pub fn buffers<B>(threads: usize, new: impl FnMut() -> B) -> Vec<B> {
    std::iter::repeat_with(new).take(2 * threads + 2).collect()
}

impl<'a, B: Sync> StageGraph<'a, B> {
    pub fn new() -> Self {
        Self { stages: Vec::new() }
    }

    fn add(&mut self, after: &[StageId], work: Work<'a, B>) -> StageId {
        self.stages.push(Stage { after: after.to_vec(), work });
        StageId(self.stages.len() - 1)
    }

    /// Adds a stage that may work on several blocks at once.
    pub fn parallel(
        &mut self,
        after: &[StageId],
        work: impl Fn(&B) -> Result<()> + Send + Sync + 'a,
    ) -> StageId {
        self.add(after, Work::Parallel(Box::new(work)))
    }

    /// Adds a stage that sees the blocks one at a time, in the order of the input.
    pub fn ordered(
        &mut self,
        after: &[StageId],
        work: impl FnMut(&B) -> Result<()> + Send + 'a,
    ) -> StageId {
        self.add(after, Work::Ordered(Mutex::new(Box::new(work))))
    }

    /// Runs until the input ends or `supervise`, which is called on this thread, returns false.
    ///
    /// If a stage fails, the blocks before that one are still finished, and the error is that of
    /// the earliest block to fail. An error of `supervise` stops everything at once.
    pub fn run(
        self,
        buffers: &[B],
        threads: usize,
        reader: BlockReader<B>,
        supervise: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<Ending> {
        let state = State { free_buffers: (0..buffers.len()).rev().collect(), ..State::default() };
        let workers = Workers {
            stages: &self.stages,
            buffers,
            caller_only: reader.caller_only,
            read: Mutex::new(reader.read),
            state: Mutex::new(state),
            changed: Condvar::new(),
        };
        std::thread::scope(|scope| {
            for _ in 1..threads {
                // Where the system refuses a thread, the others do its share.
                drop(std::thread::Builder::new().spawn_scoped(scope, || workers.work(None)));
            }
            workers.work(Some(supervise));
        });
        let state = workers.state.into_inner();
        state.failure.map_or(Ok(state.ending.unwrap_or(Ending::Finished)), |(_, error)| Err(error))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Waiting,
    Running,
    Done,
}

/// A block on its way through the stages.
struct ActiveBlock {
    buffer: usize,
    /// By stage.
    status: Vec<Status>,
}

/// One stage of one active block.
#[derive(Clone, Copy)]
struct Task {
    position: usize,
    stage: usize,
}

#[derive(Default)]
struct State {
    /// In the order of the input.
    active: VecDeque<ActiveBlock>,
    /// The number of blocks before those.
    completed: usize,
    free_buffers: Vec<usize>,
    reading: bool,
    ending: Option<Ending>,
    /// The earliest error and the number of its block. No work starts on that block or after.
    failure: Option<(usize, Error)>,
}

impl State {
    /// How many of the active blocks come before any failure.
    fn runnable(&self) -> usize {
        let before_failure = self.failure.as_ref().map(|(at, _)| at.saturating_sub(self.completed));
        before_failure.unwrap_or(usize::MAX).min(self.active.len())
    }

    fn has_work(&self) -> bool {
        self.runnable() > 0 || self.failure.is_none() && (self.ending.is_none() || self.reading)
    }

    fn can_read(&self) -> bool {
        let open = self.ending.is_none() && self.failure.is_none();
        open && !self.reading && !self.free_buffers.is_empty()
    }

    fn fail(&mut self, number: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|(earlier, _)| number < *earlier) {
            self.failure = Some((number, error));
        }
    }
}

struct Workers<'w, 'a, 'r, B> {
    stages: &'w [Stage<'a, B>],
    buffers: &'w [B],
    caller_only: bool,
    read: Mutex<&'r mut ReadFn<'r, B>>,
    state: Mutex<State>,
    changed: Condvar,
}

/// Releases the other workers if this one panics, so that the panic reaches the caller.
struct PanicGuard<'w>(&'w Mutex<State>);

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.lock().fail(0, Error::Interrupted);
        }
    }
}

impl<B: Sync> Workers<'_, '_, '_, B> {
    /// One worker's loop. The one on the calling thread has `supervise`.
    fn work(&self, mut supervise: Option<&mut dyn FnMut() -> Result<bool>>) {
        let _guard = PanicGuard(&self.state);
        let may_read = supervise.is_some() || !self.caller_only;
        let mut last_stage = None;
        let mut state = self.state.lock();
        while state.has_work() {
            // Going on with the same stage keeps a model's weights in one core's cache.
            let again = self.ready(&state).find(|task| Some(task.stage) == last_stage);
            // A caller that alone may read does that first, or the others would run dry.
            let must_read = self.caller_only && may_read && state.can_read();
            let task = again.or_else(|| self.ready(&state).next()).filter(|_| !must_read);
            last_stage = task.map(|task| task.stage);
            match task {
                Some(task) => self.run_stage(&mut state, task),
                None if may_read && state.can_read() => self.read(&mut state),
                None => drop(self.changed.wait_for(&mut state, SUPERVISE_EVERY)),
            }
            match supervise.as_mut().map(|supervise| MutexGuard::unlocked(&mut state, supervise)) {
                None | Some(Ok(true)) => {}
                Some(Ok(false)) => drop(state.ending.get_or_insert(Ending::Paused)),
                Some(Err(error)) => state.fail(0, error),
            }
        }
        self.changed.notify_all();
    }

    /// The tasks that can start, oldest block first.
    fn ready(&self, state: &State) -> impl Iterator<Item = Task> {
        let status = |position: usize, stage: usize| state.active[position].status[stage];
        let of_block = |position| (0..self.stages.len()).map(move |stage| Task { position, stage });
        (0..state.runnable()).flat_map(of_block).filter(move |&Task { position, stage }| {
            let Stage { after, work } = &self.stages[stage];
            let in_turn = position == 0 || status(position - 1, stage) == Status::Done;
            status(position, stage) == Status::Waiting
                && (in_turn || matches!(work, Work::Parallel(_)))
                && after.iter().all(|earlier| status(position, earlier.0) == Status::Done)
        })
    }

    fn run_stage(&self, state: &mut MutexGuard<State>, Task { position, stage }: Task) {
        let number = state.completed + position;
        let buffer = &self.buffers[state.active[position].buffer];
        state.active[position].status[stage] = Status::Running;
        self.wake_another(state);
        let outcome = MutexGuard::unlocked(state, || match &self.stages[stage].work {
            Work::Parallel(work) => work(buffer),
            Work::Ordered(work) => work.lock()(buffer),
        });
        if let Err(error) = outcome {
            return state.fail(number, error);
        }
        let position = number - state.completed;
        state.active[position].status[stage] = Status::Done;
        let is_done = |block: &mut ActiveBlock| block.status.iter().all(|s| *s == Status::Done);
        while let Some(block) = state.active.pop_front_if(is_done) {
            state.free_buffers.push(block.buffer);
            state.completed += 1;
        }
        if self.caller_only && state.can_read() {
            self.changed.notify_all();
        }
    }

    fn read(&self, state: &mut MutexGuard<State>) {
        let Some(buffer) = state.free_buffers.pop() else { return };
        state.reading = true;
        self.wake_another(state);
        let step = MutexGuard::unlocked(state, || self.read.lock()(&self.buffers[buffer]));
        state.reading = false;
        match step {
            Ok(Step::Chunk) => {
                let status = vec![Status::Waiting; self.stages.len()];
                return state.active.push_back(ActiveBlock { buffer, status });
            }
            Ok(Step::Idle) => {}
            Ok(Step::End) => state.ending = Some(Ending::Finished),
            Err(error) => {
                let number = state.completed + state.active.len();
                state.fail(number, error);
            }
        }
        state.free_buffers.push(buffer);
    }

    /// Called once a worker has taken its task, so that no other is woken to find nothing.
    fn wake_another(&self, state: &State) {
        if state.can_read() || self.ready(state).next().is_some() {
            self.changed.notify_one();
        }
    }
}
