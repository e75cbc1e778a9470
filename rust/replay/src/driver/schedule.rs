//! Moves blocks through stages of work on several threads.
//!
//! No thread has a fixed job. Each takes what is ready, oldest block first, and otherwise reads
//! another block, so every core is busy whichever stage is the slow one.

use std::collections::VecDeque;
use std::time::Duration;

use onepass_core::{Error, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::source::Step;

/// More threads than this would only wait for the reader.
const MOST_THREADS: usize = 16;
const SUPERVISE_EVERY: Duration = Duration::from_millis(50);
/// The worker that runs on the calling thread.
const CALLER: usize = 0;

/// A stage of a [`Plan`].
#[derive(Clone, Copy)]
pub struct StageId(usize);

type Shared<'a, B> = Box<dyn Fn(&B) -> Result<()> + Send + Sync + 'a>;
type Exclusive<'a, B> = Mutex<Box<dyn FnMut(&B) -> Result<()> + Send + 'a>>;

enum Work<'a, B> {
    AnyOrder(Shared<'a, B>),
    InOrder(Exclusive<'a, B>),
}

struct Stage<'a, B> {
    after: Vec<StageId>,
    work: Work<'a, B>,
    /// Whether it has so much state that it should stay in one core's cache.
    settled: bool,
}

/// What is done to each block.
pub struct Plan<'a, B> {
    stages: Vec<Stage<'a, B>>,
}

/// Where blocks come from.
pub struct Feed<'a, B> {
    /// Fills a block with the next part of the input.
    pub read: &'a mut (dyn FnMut(&B) -> Result<Step> + Send),
    /// Whether only the calling thread may read.
    pub caller_only: bool,
}

/// Why [`Plan::run`] returned. Either way, every block that was read has passed every stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Paused,
}

/// The number of threads that run a plan, and the number of blocks that keeps them busy.
pub fn threads_and_blocks(asked: Option<usize>) -> (usize, usize) {
    let threads =
        asked.unwrap_or_else(onepass_core::base::parallel::threads).clamp(1, MOST_THREADS);
    (threads, if threads == 1 { 1 } else { 2 * threads + 2 })
}

impl<'a, B: Sync> Plan<'a, B> {
    pub fn new() -> Self {
        Self { stages: Vec::new() }
    }

    fn add(&mut self, after: &[StageId], work: Work<'a, B>, settled: bool) -> StageId {
        self.stages.push(Stage { after: after.to_vec(), work, settled });
        StageId(self.stages.len() - 1)
    }

    /// Adds a stage that may work on several blocks at once.
    pub fn any_order(
        &mut self,
        after: &[StageId],
        work: impl Fn(&B) -> Result<()> + Send + Sync + 'a,
    ) -> StageId {
        self.add(after, Work::AnyOrder(Box::new(work)), false)
    }

    /// Adds a stage that sees the blocks one at a time, in the order of the input.
    pub fn in_order(
        &mut self,
        after: &[StageId],
        work: impl FnMut(&B) -> Result<()> + Send + 'a,
    ) -> StageId {
        self.add(after, Work::InOrder(Mutex::new(Box::new(work))), false)
    }

    /// Like [`Self::in_order`], for a stage that changes threads only to keep one from idling.
    pub fn settled(
        &mut self,
        after: &[StageId],
        work: impl FnMut(&B) -> Result<()> + Send + 'a,
    ) -> StageId {
        self.add(after, Work::InOrder(Mutex::new(Box::new(work))), true)
    }

    /// Runs until the input ends or `supervise`, which is called on this thread, returns false.
    ///
    /// If a stage fails, the blocks before that one are still finished, and the error is that of
    /// the earliest block to fail. An error of `supervise` stops everything at once.
    pub fn run(
        &self,
        blocks: &[B],
        threads: usize,
        feed: Feed<B>,
        supervise: &mut dyn FnMut() -> Result<bool>,
    ) -> Result<Ending> {
        let mut homes = (0..threads).rev().cycle();
        let home = |stage: &Stage<B>| stage.settled.then(|| homes.next()).flatten();
        let board = Board {
            flights: VecDeque::new(),
            free: (0..blocks.len()).rev().collect(),
            homes: self.stages.iter().map(home).collect(),
            landed: 0,
            reading: false,
            ending: None,
            failure: None,
        };
        let crew = Crew {
            plan: self,
            blocks,
            caller_only: feed.caller_only,
            read: Mutex::new(feed.read),
            board: Mutex::new(board),
            changed: Condvar::new(),
        };
        std::thread::scope(|scope| {
            for worker in 1..threads {
                // Where the system refuses a thread, the others do its share.
                let crew = &crew;
                let work = move || crew.work(worker, &mut || Ok(true));
                drop(std::thread::Builder::new().spawn_scoped(scope, work));
            }
            crew.work(CALLER, supervise);
        });
        let board = crew.board.into_inner();
        board.failure.map_or(Ok(board.ending.unwrap_or(Ending::Finished)), |(_, error)| Err(error))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Waiting,
    Running,
    Done,
}

/// A block on its way through the stages.
struct Flight {
    block: usize,
    stages: Vec<Status>,
}

struct Board {
    /// In the order of the input; the first is number `landed`.
    flights: VecDeque<Flight>,
    landed: usize,
    free: Vec<usize>,
    /// For each settled stage, the worker that ran it last.
    homes: Vec<Option<usize>>,
    reading: bool,
    ending: Option<Ending>,
    /// The earliest error and the number of its block. No work starts on that block or after.
    failure: Option<(usize, Error)>,
}

impl Board {
    fn live_flights(&self) -> usize {
        let before_failure = self.failure.as_ref().map(|(at, _)| at.saturating_sub(self.landed));
        before_failure.unwrap_or(usize::MAX).min(self.flights.len())
    }

    fn is_open(&self) -> bool {
        self.ending.is_none() && self.failure.is_none()
    }

    fn fail(&mut self, number: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|(earlier, _)| number < *earlier) {
            self.failure = Some((number, error));
        }
    }
}

type Read<'r, B> = dyn FnMut(&B) -> Result<Step> + Send + 'r;

struct Crew<'p, 'a, 'r, B> {
    plan: &'p Plan<'a, B>,
    blocks: &'p [B],
    caller_only: bool,
    read: Mutex<&'r mut Read<'r, B>>,
    board: Mutex<Board>,
    changed: Condvar,
}

/// Releases the other workers if this one panics, so that the panic reaches the caller.
struct Alarm<'c>(&'c Mutex<Board>);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.lock().fail(0, Error::Interrupted);
        }
    }
}

impl<B: Sync> Crew<'_, '_, '_, B> {
    fn work(&self, worker: usize, supervise: &mut dyn FnMut() -> Result<bool>) {
        let _alarm = Alarm(&self.board);
        let mut board = self.board.lock();
        while board.live_flights() > 0
            || board.is_open()
            || board.reading && board.failure.is_none()
        {
            let may_read = board.is_open()
                && !board.reading
                && !board.free.is_empty()
                && (worker == CALLER || !self.caller_only);
            let task = self
                .ready(&board, |home| home == Some(worker))
                .or_else(|| self.ready(&board, |home| home.is_none()))
                .or_else(|| if may_read { None } else { self.ready(&board, |_| true) });
            match task {
                Some((place, stage)) => self.run_stage(&mut board, worker, place, stage),
                None if may_read => self.read(&mut board),
                None => drop(self.changed.wait_for(&mut board, SUPERVISE_EVERY)),
            }
            if worker == CALLER {
                match MutexGuard::unlocked(&mut board, &mut *supervise) {
                    Ok(true) => {}
                    Ok(false) => drop(board.ending.get_or_insert(Ending::Paused)),
                    Err(error) => board.fail(0, error),
                }
            }
        }
        self.changed.notify_all();
    }

    /// The place of the oldest flight with a stage that can start, and that stage.
    fn ready(
        &self,
        board: &Board,
        wanted: impl Fn(Option<usize>) -> bool,
    ) -> Option<(usize, usize)> {
        let done = |place: usize, stage: usize| board.flights[place].stages[stage] == Status::Done;
        (0..board.live_flights()).find_map(|place| {
            let can_start = |&(index, stage): &(usize, &Stage<B>)| {
                let any_order = matches!(stage.work, Work::AnyOrder(_));
                board.flights[place].stages[index] == Status::Waiting
                    && wanted(board.homes[index])
                    && (any_order || place == 0 || done(place - 1, index))
                    && stage.after.iter().all(|earlier| done(place, earlier.0))
            };
            self.plan.stages.iter().enumerate().find(can_start).map(|(index, _)| (place, index))
        })
    }

    fn run_stage(&self, board: &mut MutexGuard<Board>, worker: usize, place: usize, stage: usize) {
        let (number, block) = (board.landed + place, &self.blocks[board.flights[place].block]);
        board.flights[place].stages[stage] = Status::Running;
        board.homes[stage] = board.homes[stage].and(Some(worker));
        self.wake_for_the_rest(board);
        let outcome = MutexGuard::unlocked(board, || match &self.plan.stages[stage].work {
            Work::AnyOrder(work) => work(block),
            Work::InOrder(work) => work.lock()(block),
        });
        if let Err(error) = outcome {
            return board.fail(number, error);
        }
        let place = number - board.landed;
        board.flights[place].stages[stage] = Status::Done;
        let finished = |flight: &mut Flight| flight.stages.iter().all(|s| *s == Status::Done);
        while let Some(flight) = board.flights.pop_front_if(finished) {
            board.free.push(flight.block);
            board.landed += 1;
        }
        if self.caller_only && !board.free.is_empty() {
            self.changed.notify_all();
        }
    }

    fn read(&self, board: &mut MutexGuard<Board>) {
        let Some(block) = board.free.pop() else { return };
        board.reading = true;
        self.wake_for_the_rest(board);
        let step = MutexGuard::unlocked(board, || self.read.lock()(&self.blocks[block]));
        board.reading = false;
        match step {
            Ok(Step::Chunk) => {
                let stages = vec![Status::Waiting; self.plan.stages.len()];
                return board.flights.push_back(Flight { block, stages });
            }
            Ok(Step::Idle) => {}
            Ok(Step::End) => board.ending = Some(Ending::Finished),
            Err(error) => {
                let number = board.landed + board.flights.len();
                board.fail(number, error);
            }
        }
        board.free.push(block);
    }

    /// Called once a worker has taken its task, so that no other is woken to find nothing.
    fn wake_for_the_rest(&self, board: &Board) {
        let can_read = board.is_open() && !board.reading && !board.free.is_empty();
        if can_read || self.ready(board, |_| true).is_some() {
            self.changed.notify_one();
        }
    }
}
