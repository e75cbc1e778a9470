//! What has been served, and when its window ends.

use std::collections::VecDeque;
use std::time::SystemTime;

use onepass_core::base::random::scramble;
use onepass_core::data::late_labels::{Action, LabelQueue, PendingId, Steps};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::events::{Event, EventId, Events, Status};
use super::items::{Item, ItemId};
use super::job::{Job, Labelled};
use super::settings::{Settings, Window};

/// The most memory that the remembered rows take, besides a fixed amount for each.
const MAX_EVENT_BYTES: usize = 2 << 30;
/// So many windows are closed at a time, because requests need the ledger too.
const CLOSED_AT_ONCE: usize = 128;
/// When the rows of a request that is not remembered are due: before all others.
const AT_ONCE: f64 = f64::MIN;

/// What has happened to the rows so far.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counts {
    /// Rows that were served.
    pub served: u64,
    /// Of those, the ones that have no label yet.
    pub waiting: u64,
    /// The ones that got feedback.
    pub labelled: u64,
    /// The ones whose window ended without any.
    pub expired: u64,
    /// The ones that were forgotten before that, for want of room.
    pub evicted: u64,
    /// Requests and feedback that came again.
    pub repeated: u64,
    /// Feedback for nothing that is remembered.
    pub unknown: u64,
}

/// Which windows are to be closed: those that end before that of `row` would at `time`.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub time: f64,
    pub row: u64,
}

impl Deadline {
    pub const NONE: Self = Self { time: f64::NEG_INFINITY, row: 0 };
}

/// The names are those of the file.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Ledger<J: Job> {
    pub settings: Settings,
    pub job: J,
    pub events: Events<J::Served>,
    pub counts: Counts,
    /// The time of the latest request, unless that went by the system's clock.
    pub given_time: Option<f64>,
    /// Each row is due at the end of its window.
    queue: LabelQueue,
    /// If labels are learned in order, each row from the first that is not learned, and its place.
    #[serde(default)]
    in_line: VecDeque<(u64, PendingId)>,
}

impl<J: Job> Ledger<J> {
    pub fn new(settings: Settings, job: J) -> Self {
        let (counts, given_time, queue, in_line) = Default::default();
        Self { settings, job, events: Events::new(), counts, given_time, queue, in_line }
    }

    /// A quick copy that is good only for saving.
    pub fn snapshot(&self) -> Self {
        Self {
            settings: self.settings.clone(),
            job: self.job.clone(),
            events: self.events.snapshot(),
            queue: self.queue.clone(),
            in_line: self.in_line.clone(),
            ..*self
        }
    }

    /// Whether windows end by the system's clock, and so without any call.
    pub fn keeps_time(&self) -> bool {
        matches!(self.settings.window, Window::Seconds(_)) && self.given_time.is_none()
    }

    /// The present, on the clock of the window.
    pub fn now(&self, given: Option<f64>) -> f64 {
        let system = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        match self.settings.window {
            Window::Rows(_) => self.queue.rows as f64,
            Window::Seconds(_) => given.or(self.given_time).unwrap_or_else(system),
        }
    }

    /// What a request has to close first. By the system's clock that is done in the background.
    pub fn before_request(&self) -> Deadline {
        if self.keeps_time() {
            Deadline::NONE
        } else {
            Deadline { time: self.now(None), row: u64::MAX }
        }
    }

    /// Whether `id` has been served, in which case that is counted.
    pub fn is_repeated(&mut self, id: EventId, is_ranking: bool) -> Result<bool> {
        let Some((_, first)) = self.events.of(id).next() else { return Ok(false) };
        if first.item.is_some() != is_ranking {
            let cause = "this id was served by another method; give each event an id of its own";
            return Err(Error::Input(cause.into()));
        }
        self.counts.repeated += 1;
        Ok(true)
    }

    /// Opens the windows of so many `rows`, and lists the `steps` that score them. Short of room,
    /// either these rows or the oldest are forgotten.
    pub fn open(&mut self, rows: usize, steps: &mut Steps) -> Result<()> {
        let now = self.now(None);
        let is_kept = !self.settings.needs_whole_windows() || self.is_in_sample(rows, now);
        while is_kept
            && !self.has_room(rows)
            && let Some((_, _, oldest)) = self.queue.first()
        {
            self.remove_first(oldest, true);
        }
        steps.clear();
        (0..rows).try_for_each(|row| {
            let due = match self.settings.window {
                _ if !is_kept => AT_ONCE,
                Window::Rows(delay) => now + row as f64 + 1.0 + delay,
                Window::Seconds(delay) => now + delay,
            };
            self.queue.hold(due, 0.0, 1.0, steps)
        })
    }

    fn has_room(&self, rows: usize) -> bool {
        self.queue.waiting() + rows <= self.settings.max_events
            && self.job.bytes() <= MAX_EVENT_BYTES
    }

    /// Whether a request for so many `rows` can be given a whole window. Past half of the room,
    /// requests are drawn at the pace that it can bear; taking all until it is full would leave
    /// the rest of each window unseen.
    fn is_in_sample(&self, rows: usize, now: f64) -> bool {
        let Some((due, oldest, _)) = self.queue.first() else { return true };
        let waiting = self.queue.waiting() as f64;
        let by_bytes = waiting * MAX_EVENT_BYTES as f64 / self.job.bytes().max(1) as f64;
        let room = by_bytes.min(self.settings.max_events as f64);
        let length = match self.settings.window {
            Window::Rows(delay) => delay + 1.0,
            Window::Seconds(delay) => delay,
        };
        let (served, elapsed) = ((self.queue.rows - oldest) as f64, now - (due - length));
        let draw = scramble(self.queue.rows) as f64 / u64::MAX as f64;
        self.has_room(rows) && (2.0 * waiting < room || draw * served * length <= room * elapsed)
    }

    /// Remembers the rows of those `steps` under `id`. Each comes as its item, and what was served.
    pub fn remember(
        &mut self,
        id: EventId,
        steps: &Steps,
        status: Status,
        rows: impl IntoIterator<Item = (Option<Item>, J::Served)>,
    ) {
        let len = steps.actions.len() as u64;
        let places = || steps.actions.iter().filter_map(Action::id);
        let mut later = places().skip(1);
        for ((place, (item, served)), row) in places().zip(rows).zip(self.queue.rows - len..) {
            let next = later.next();
            self.events.insert(place, Event { id, row, status, item, next, served });
        }
        if status == Status::Open {
            self.counts.served += len;
            self.counts.waiting += len;
        }
        while let Some((AT_ONCE, _, place)) = self.queue.first() {
            self.remove_first(place, true);
        }
        if self.settings.learns_in_order() {
            let is_open = |&(row, place): &_| self.events.status(row, place) == Some(Status::Open);
            self.in_line.extend((self.queue.rows - len..).zip(places()).filter(is_open));
        }
    }

    /// The place of the row that feedback is for, if that is remembered.
    pub fn find(&self, id: EventId, item: Option<ItemId>) -> Result<Option<PendingId>> {
        let mut rows = self.events.of(id).peekable();
        if item.is_none() && rows.peek().is_some_and(|(_, first)| first.item.is_some()) {
            let cause = "this event was a ranking; say which candidate the label is for, with item";
            return Err(Error::Input(cause.into()));
        }
        Ok(rows.find(|(_, event)| event.item.map(|own| own.id) == item).map(|(place, _)| place))
    }

    /// Joins a label to an open row.
    pub fn join(&mut self, place: PendingId, label: Labelled, out: &mut J::Arrivals) -> Result<()> {
        self.counts.labelled += 1;
        self.counts.waiting -= 1;
        if self.settings.hold_labels == Some(true) || self.settings.learns_in_order() {
            self.events.get_mut(place).status = Status::Held(label);
            return Ok(());
        }
        self.hand_over(place, label, out)?;
        self.job.seal(out)
    }

    fn hand_over(
        &mut self,
        place: PendingId,
        label: Labelled,
        out: &mut J::Arrivals,
    ) -> Result<()> {
        let event = self.events.get_mut(place);
        event.status = Status::Learned;
        self.job.hand_over(place, &mut event.served, Some(label), out)
    }

    /// The held label that no earlier row keeps waiting.
    fn next_in_line(&mut self) -> Option<(PendingId, Labelled)> {
        loop {
            let &(row, place) = self.in_line.front()?;
            match self.events.status(row, place) {
                Some(Status::Open) => return None,
                Some(Status::Held(label)) => return Some((place, label)),
                Some(Status::Learned) | None => self.in_line.pop_front(),
            };
        }
    }

    /// The place of the next row whose window is to be closed.
    fn next_to_close(&self, deadline: Deadline) -> Option<PendingId> {
        let (due, row, place) = self.queue.first()?;
        ((due, row) < (deadline.time, deadline.row)).then_some(place)
    }

    /// Closes some windows that leave nothing to learn, and says whether [`Self::close`] has work.
    pub fn tidy(&mut self, deadline: Deadline) -> bool {
        for _ in 0..CLOSED_AT_ONCE {
            let Some(place) = self.next_to_close(deadline) else {
                return self.next_in_line().is_some();
            };
            if self.events.get(place).status != Status::Learned {
                break;
            }
            self.remove_first(place, false);
        }
        true
    }

    /// Closes some windows, and hands over their labels and those whose turn has come.
    pub fn close(&mut self, deadline: Deadline, out: &mut J::Arrivals) -> Result<()> {
        for _ in 0..CLOSED_AT_ONCE {
            if let Some((place, label)) = self.next_in_line() {
                self.hand_over(place, label, out)?;
                continue;
            }
            let Some(place) = self.next_to_close(deadline) else { break };
            let event = self.events.get_mut(place);
            let label = match (event.status, &self.settings.default_label) {
                (Status::Held(label), _) => Some(label),
                (Status::Open, Some(default)) => {
                    Some(Labelled { target: self.job.admit(default)?, weight: 1.0 })
                }
                _ => None,
            };
            if event.status != Status::Learned {
                self.job.hand_over(place, &mut event.served, label, out)?;
            }
            self.remove_first(place, false);
        }
        self.job.seal(out)
    }

    fn remove_first(&mut self, place: PendingId, is_early: bool) {
        self.queue.remove_first();
        let Some(event) = self.events.remove(place) else { return };
        if event.status == Status::Open {
            self.counts.waiting -= 1;
            *if is_early { &mut self.counts.evicted } else { &mut self.counts.expired } += 1;
        }
        self.job.forget(place, event.served);
    }
}
