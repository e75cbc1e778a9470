//! Replay's label queue for a running service: events are served now, and learned when their labels
//! come.
//!
//! Scoring never waits for learning, because there are two copies of the model. The learner
//! teaches them one after the other, and a request takes whichever is free.
//!
//! Locks are taken in the order learner, ledger, copy. The ledger is never held while learning.

mod choosing;
mod events;
mod items;
mod job;
mod ledger;
mod log_file;
mod predicting;
mod saving;
mod settings;

use onepass_core::Result;
use parking_lot::{Mutex, MutexGuard};

pub use choosing::Choosing;
pub use events::EventId;
use events::Status;
pub use items::ItemId;
pub use job::Job;
use job::Labelled;
pub use ledger::Counts;
use ledger::{Deadline, Ledger};
use log_file::LogFile;
pub use predicting::{Predicting, Prediction};
pub use saving::{SavedBandit, SavedModel};
pub use settings::{Feedback, Settings, Window};

/// The recent metrics cover so many labels.
const RECENT_ROWS: usize = 10_000;

/// A model that serves events and learns from their feedback. Any thread may call it.
pub struct Live<J: Job> {
    learner: Mutex<Learner<J>>,
    ledger: Mutex<Ledger<J>>,
    copies: [Mutex<J::Model>; 2],
}

/// What only the thread that is learning needs.
struct Learner<J: Job> {
    metrics: J::Metrics,
    arrivals: J::Arrivals,
}

impl<J: Job> Live<J> {
    fn of(model: J::Model, ledger: Ledger<J>, metrics: J::Metrics) -> Result<Self> {
        Ok(Self {
            learner: Mutex::new(Learner { metrics, arrivals: Default::default() }),
            ledger: Mutex::new(ledger),
            copies: [J::copy(&model)?, model].map(Mutex::new),
        })
    }

    /// A copy that is not in use. Requests take turns with the ledger, so there always is one.
    fn free_copy(&self, _: &Ledger<J>) -> MutexGuard<'_, J::Model> {
        loop {
            match self.copies.iter().find_map(Mutex::try_lock) {
                Some(copy) => return copy,
                None => std::hint::spin_loop(),
            }
        }
    }

    /// Hands `read` the model, with what it `needs` of the ledger. Only learning waits for that.
    fn with_state<N, T>(
        &self,
        needs: impl FnOnce(&Ledger<J>) -> N,
        read: impl FnOnce(&J::Model, N, &J::Metrics) -> T,
    ) -> T {
        let learner = self.learner.lock();
        let ledger = self.ledger.lock();
        let (copy, needed) = (self.free_copy(&ledger), needs(&ledger));
        drop(ledger);
        read(&copy, needed, &learner.metrics)
    }

    /// Whether [`Self::catch_up`] has work to do before a request for `id` at the time `now`.
    pub fn is_behind(&self, id: EventId, now: Option<f64>) -> bool {
        let mut ledger = self.ledger.lock();
        if ledger.events.of(id).next().is_some() {
            return false;
        }
        ledger.given_time = now;
        let deadline = ledger.before_request();
        ledger.tidy(deadline)
    }

    /// Closes the windows that a replay would before a request, unless another thread is learning.
    pub fn catch_up(&self) -> Result<()> {
        let Some(mut learner) = self.learner.try_lock() else { return Ok(()) };
        let deadline = self.ledger.lock().before_request();
        self.close_windows(&mut learner, deadline)
    }

    /// Joins a label to the event `id`, or to that `item` of a ranking, at the time `now`. Returns
    /// false for one that is unknown or has its label.
    pub fn feedback(
        &self,
        id: EventId,
        item: Option<ItemId>,
        label: &Feedback,
        weight: f64,
        now: Option<f64>,
    ) -> Result<bool> {
        let learner = &mut *self.learner.lock();
        let ledger = self.ledger.lock();
        let event = ledger.find(id, item)?.map(|place| ledger.events.get(place));
        if let Some(event) = event.filter(|event| event.status == Status::Open) {
            ledger.job.check(&self.free_copy(&ledger), label, weight)?;
            // As in a replay, labels that arrive at the same time go by the order of their rows.
            let deadline = Deadline { time: ledger.now(now), row: event.row };
            drop(ledger);
            self.close_windows(learner, deadline)?;
        } else {
            let is_known = event.is_some();
            let counts = &mut { ledger }.counts;
            *if is_known { &mut counts.repeated } else { &mut counts.unknown } += 1;
            return Ok(false);
        }

        let is_joined = self.learn(learner, |ledger, arrivals| {
            let Some(place) = ledger.find(id, item)? else {
                ledger.counts.unknown += 1;
                return Ok(false);
            };
            let target = ledger.job.admit(label)?;
            ledger.join(place, Labelled { target, weight }, arrivals).map(|()| true)
        })?;
        self.close_windows(learner, Deadline::NONE).map(|()| is_joined)
    }

    /// Closes the windows that have ended by `now`, and learns their labels.
    pub fn advance(&self, now: Option<f64>) -> Result<()> {
        let time = self.ledger.lock().now(now);
        self.close_until(time)
    }

    /// Closes every window.
    pub fn flush(&self) -> Result<()> {
        self.close_until(f64::INFINITY)
    }

    /// Whether some window has ended by the system's clock. Something must ask this often, and
    /// then call [`Self::advance`].
    pub fn is_overdue(&self) -> bool {
        let mut ledger = self.ledger.lock();
        let deadline = Deadline { time: ledger.now(None), row: u64::MAX };
        ledger.keeps_time() && ledger.tidy(deadline)
    }

    fn close_until(&self, time: f64) -> Result<()> {
        self.close_windows(&mut self.learner.lock(), Deadline { time, row: u64::MAX })
    }

    fn close_windows(&self, learner: &mut Learner<J>, deadline: Deadline) -> Result<()> {
        while self.ledger.lock().tidy(deadline) {
            self.learn(learner, |ledger, arrivals| ledger.close(deadline, arrivals))?;
        }
        Ok(())
    }

    /// Learns the rows that `take` hands over.
    fn learn<T>(
        &self,
        Learner { metrics, arrivals }: &mut Learner<J>,
        take: impl FnOnce(&mut Ledger<J>, &mut J::Arrivals) -> Result<T>,
    ) -> Result<T> {
        J::clear(arrivals);
        let mut ledger = self.ledger.lock();
        let taken = take(&mut ledger, arrivals)?;
        MutexGuard::unlock_fair(ledger);
        self.copies.iter().try_for_each(|copy| J::teach(arrivals, &mut copy.lock()))?;
        // The label has been learned, so the call has not failed. The lines wait for another try.
        self.append_lines().ok();
        J::judge(arrivals, metrics).map(|()| taken)
    }

    /// Writes the lines that wait for the log. Those that the file refuses go on waiting.
    pub fn write_log(&self) -> Result<()> {
        let _learner = self.learner.lock();
        self.append_lines()
    }

    /// Only for the thread that has the learner, so that lines stay in order and a save has all.
    fn append_lines(&self) -> Result<()> {
        let batch = self.ledger.lock().job.log().and_then(LogFile::take);
        let Some(mut batch) = batch else { return Ok(()) };
        let outcome = batch.write();
        let mut ledger = self.ledger.lock();
        let max_lines = ledger.settings.max_events;
        ledger.job.log().map_or(Ok(()), |log| log.settle(batch, outcome, max_lines))
    }

    /// How many lines wait for the log.
    pub fn unlogged(&self) -> usize {
        self.ledger.lock().job.log().map_or(0, |log| log.unwritten_lines())
    }

    /// What has happened to the rows so far.
    pub fn counts(&self) -> Counts {
        self.ledger.lock().counts
    }

    /// What it was made with.
    pub fn settings(&self) -> Settings {
        self.ledger.lock().settings.clone()
    }
}
