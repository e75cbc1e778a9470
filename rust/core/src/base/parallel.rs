//! Short-lived threads. There is no pool, because a pool does not survive `fork`.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Result;

static THREADS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) });

/// The most threads that one call uses: as set, else `ONEPASS_THREADS`, else one per core.
pub fn threads() -> usize {
    if THREADS.load(Ordering::Relaxed) == 0 {
        let asked = std::env::var("ONEPASS_THREADS").ok().and_then(|text| text.parse().ok());
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        set_threads(asked.filter(|&count| count > 0).unwrap_or_else(cores));
    }
    THREADS.load(Ordering::Relaxed).min(LIMIT.get())
}

/// Runs `work` with [`threads`] held to `count` on this thread.
pub fn at_most<T>(count: usize, work: impl FnOnce() -> T) -> T {
    let before = LIMIT.replace(count);
    let result = work();
    LIMIT.set(before);
    result
}

/// Sets [`threads`]; 0 restores the default.
pub fn set_threads(count: usize) {
    THREADS.store(count, Ordering::Relaxed);
}

/// Runs `work` on every part at once, the first on this thread. Reports the earliest part's error.
pub fn each<P: Send>(
    parts: impl IntoIterator<Item = P>,
    work: impl Fn(P) -> Result<()> + Sync,
) -> Result<()> {
    let mut parts = parts.into_iter().peekable();
    let Some(first) = parts.next() else { return Ok(()) };
    if parts.peek().is_none() {
        return work(first);
    }
    std::thread::scope(|scope| {
        let work = &work;
        let others: Vec<_> = parts.map(|part| scope.spawn(move || work(part))).collect();
        work(first)?;
        others.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Runs two jobs: side by side if that is `worthwhile` and there is a thread for it.
pub fn both(
    worthwhile: bool,
    first: impl FnOnce() -> Result<()> + Send,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<()> {
    if !worthwhile || threads() < 2 {
        return first().and(second());
    }
    let jobs: [Box<dyn FnOnce() -> Result<()> + Send>; 2] = [Box::new(first), Box::new(second)];
    each(jobs, |job| job())
}
