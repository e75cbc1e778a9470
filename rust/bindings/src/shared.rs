//! State that Python threads share, and long calls that run without the GIL.
//!
//! No thread ever waits for a lock while it holds the GIL, so the two cannot deadlock.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use onepass_core::data::dataset::Interrupt;
use onepass_core::{Error, Result};
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::errors::{OrRaise, exception};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
/// A call on fewer values keeps the GIL: getting it back can take longer than the work.
const LIGHT_CALL: usize = 2048;
/// The size to give for a call that is always long.
pub const HEAVY: usize = usize::MAX;

// A child of `fork` inherits locks but not the threads that hold them, so a fork waits until
// no call is under way.
static CALLS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicBool = AtomicBool::new(false);

thread_local!(static OWN_CALLS: Cell<usize> = const { Cell::new(0) });

/// A value behind a lock: each call sees it whole.
pub struct Shared<T>(RwLock<T>);

impl<T: Send + Sync> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(RwLock::new(value))
    }

    /// For a short read that keeps the GIL.
    #[inline]
    pub fn read(&self, py: Python) -> PyResult<RwLockReadGuard<'_, T>> {
        unless_forking(|| self.0.try_read()).map_or_else(|| locking(py, || self.0.read()), Ok)
    }

    /// For a short change that keeps the GIL.
    #[inline]
    pub fn write(&self, py: Python) -> PyResult<RwLockWriteGuard<'_, T>> {
        unless_forking(|| self.0.try_write()).map_or_else(|| locking(py, || self.0.write()), Ok)
    }

    /// Reads in a call that works through `size` values.
    pub fn reading<R: Send>(
        &self,
        py: Python,
        size: usize,
        work: impl FnOnce(&T, Interrupt) -> Result<R> + Send,
    ) -> PyResult<R> {
        let guard = self.read(py)?;
        holding(py, size, move |interrupt| work(&guard, interrupt))
    }

    /// Changes the value in a call that works through `size` values.
    pub fn writing<R: Send>(
        &self,
        py: Python,
        size: usize,
        work: impl FnOnce(&mut T, Interrupt) -> Result<R> + Send,
    ) -> PyResult<R> {
        let mut guard = self.write(py)?;
        // Moved in, so that the lock is free before this thread queues for the GIL.
        holding(py, size, move |interrupt| work(&mut guard, interrupt))
    }
}

/// A value that only the holder of the GIL can reach, so it needs no lock of its own.
pub struct UnderGil<T>(Cell<Option<T>>);

// SAFETY: the module declares that it uses the GIL, and each method asks for proof of holding it.
unsafe impl<T: Send> Sync for UnderGil<T> {}

impl<T> UnderGil<T> {
    pub fn empty() -> Self {
        Self(Cell::new(None))
    }

    #[inline(always)]
    pub fn replace(&self, _: Python, value: Option<T>) -> Option<T> {
        self.0.replace(value)
    }
}

/// Runs `work` on `size` values while this thread holds a shared lock.
pub fn holding<R: Send>(
    py: Python,
    size: usize,
    work: impl FnOnce(Interrupt) -> Result<R> + Send,
) -> PyResult<R> {
    if size < LIGHT_CALL {
        return work(&|| Ok(())).or_raise();
    }
    let _under_way = UnderWay::begin();
    detached(py, work)
}

/// Runs `work`, which takes no shared lock, without the GIL. Ctrl-C reaches it as an interrupt.
pub fn detached<R: Send>(
    py: Python,
    work: impl FnOnce(Interrupt) -> Result<R> + Send,
) -> PyResult<R> {
    let signals = Signals::new();
    signals.settle(py.detach(|| work(&|| signals.check())))
}

/// Marks a thread that holds or awaits a shared lock without the GIL.
struct UnderWay;

impl UnderWay {
    fn begin() -> Self {
        OWN_CALLS.set(OWN_CALLS.get() + 1);
        CALLS_UNDER_WAY.fetch_add(1, SeqCst);
        Self
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        OWN_CALLS.set(OWN_CALLS.get() - 1);
        CALLS_UNDER_WAY.fetch_sub(1, SeqCst);
    }
}

#[inline]
fn unless_forking<G>(try_lock: impl FnOnce() -> Option<G>) -> Option<G> {
    if FORKING.load(SeqCst) { None } else { try_lock() }
}

/// Waits for a lock without the GIL.
#[cold]
fn locking<G: Send>(py: Python, lock: impl FnOnce() -> G + Send) -> PyResult<G> {
    if OWN_CALLS.get() > 0 {
        return Err(PyRuntimeError::new_err(
            "a signal handler cannot use a model in the middle of a call; \
             set a flag in the handler and act on it after the call",
        ));
    }
    wait_while(py, || FORKING.load(SeqCst));
    let _under_way = UnderWay::begin();
    Ok(py.detach(lock))
}

fn wait_while(py: Python, busy: impl Fn() -> bool) {
    while busy() {
        py.detach(|| std::thread::sleep(Duration::from_micros(200)));
    }
}

/// Lets Python's signal handlers run now and then, and keeps what they raise.
struct Signals {
    caller: std::thread::ThreadId,
    last_check: Mutex<Instant>,
    raised: std::sync::OnceLock<PyErr>,
}

impl Signals {
    fn new() -> Self {
        let (caller, last_check) = (std::thread::current().id(), Mutex::new(Instant::now()));
        Self { caller, last_check, raised: Default::default() }
    }

    fn check(&self) -> Result<()> {
        if std::thread::current().id() == self.caller {
            let mut last_check = self.last_check.lock();
            if last_check.elapsed() >= SIGNAL_INTERVAL {
                if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                    self.raised.get_or_init(|| error);
                }
                *last_check = Instant::now();
            }
        }
        self.raised.get().map_or(Ok(()), |_| Err(Error::Interrupted))
    }

    fn settle<R>(&self, outcome: Result<R>) -> PyResult<R> {
        match self.raised.get() {
            Some(raised) => Err(Python::attach(|py| raised.clone_ref(py))),
            None => outcome.map_err(exception),
        }
    }
}

#[pyfunction]
fn before_fork(py: Python) {
    FORKING.store(true, SeqCst);
    wait_while(py, || CALLS_UNDER_WAY.load(SeqCst) > OWN_CALLS.get());
}

#[pyfunction]
fn after_fork() {
    FORKING.store(false, SeqCst);
}

pub fn register_fork_hooks(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        let (before, after) =
            (wrap_pyfunction!(before_fork, py)?, wrap_pyfunction!(after_fork, py)?);
        let hooks = [("before", &before), ("after_in_parent", &after), ("after_in_child", &after)];
        register.call((), Some(&hooks.into_py_dict(py)?))?;
    }
    Ok(())
}
