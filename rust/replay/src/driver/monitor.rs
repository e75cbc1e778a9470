//! The caller's side of a run: its progress, and its wish to stop.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use onepass_core::Result;
use onepass_core::data::dataset::Interrupt;

const PROGRESS_EVERY: Duration = Duration::from_millis(200);

/// Takes the rows so far, and their share of the input if its size is known.
type ShowProgress<'a> = &'a mut dyn FnMut(u64, Option<f64>) -> Result<()>;

/// Polled on the calling thread.
pub struct Monitor<'a> {
    pub(super) interrupt: Interrupt<'a>,
    show: ShowProgress<'a>,
    last_shown: Instant,
}

impl<'a> Monitor<'a> {
    /// `show` is called a few times a second, and not at all in a short run.
    pub fn new(interrupt: Interrupt<'a>, show: ShowProgress<'a>) -> Self {
        Self { interrupt, show, last_shown: Instant::now() }
    }

    pub(super) fn is_interrupted(&self) -> bool {
        (self.interrupt)().is_err()
    }

    pub(super) fn poll(&mut self, progress: &Progress) -> Result<()> {
        if self.last_shown.elapsed() >= PROGRESS_EVERY {
            self.last_shown = Instant::now();
            let share = |total: u64| progress.bytes.load(Relaxed) as f64 / total.max(1) as f64;
            (self.show)(progress.rows.load(Relaxed), progress.total_bytes.map(share))?;
        }
        (self.interrupt)()
    }
}

/// How far the workers have come.
pub(super) struct Progress {
    rows: AtomicU64,
    bytes: AtomicU64,
    total_bytes: Option<u64>,
}

impl Progress {
    pub fn new(total_bytes: Option<u64>) -> Self {
        Self { rows: AtomicU64::new(0), bytes: AtomicU64::new(0), total_bytes }
    }

    pub fn set(&self, rows: u64, bytes: u64) {
        self.rows.store(rows, Relaxed);
        self.bytes.store(bytes, Relaxed);
    }
}
