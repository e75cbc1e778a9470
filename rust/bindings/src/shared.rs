//! State that Python threads share, and long calls that run without the GIL.
//!
//! No thread waits for a lock while it holds the GIL, and none runs Python code or makes a Python
//! object while it holds a lock. The one exception is a signal handler, which Ctrl-C needs.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use onepass_core::data::dataset::Interrupt;
use onepass_core::{Error, Result};
use parking_lot::{
    MappedRwLockWriteGuard, Mutex, RwLock, RwLockReadGuard, RwLockUpgradableReadGuard,
    RwLockWriteGuard,
};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::errors::{OrRaise, exception};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// A call on fewer values keeps the GIL: getting it back can take longer than the work.
const LIGHT_CALL: usize = 2048;
/// The size to give for a call that is always long.
pub const HEAVY: usize = usize::MAX;

// A child of `fork` inherits locks but not the threads that hold them, so a fork waits until
// no call is under way.
static CALLS_UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORKING: AtomicBool = AtomicBool::new(false);

thread_local!(static OWN_CALLS: Cell<usize> = const { Cell::new(0) });

/// A value that can be copied, memory permitting.
pub trait TryClone: Sized + Send + Sync {
    fn try_clone(&self) -> Result<Self>;
}

/// A value behind a lock: each call sees it whole.
pub struct Shared<T>(RwLock<Locked<T>>);

struct Locked<T> {
    /// A change goes to a copy while there are snapshots.
    value: Arc<T>,
    /// The process and the thread that are making the next value from a copy.
    replacer: Option<(u32, ThreadId)>,
}

impl<T: TryClone> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(RwLock::new(Locked { value: Arc::new(value), replacer: None }))
    }

    /// The value of this moment. It holds no lock, but makes the next change cost a copy, so keep
    /// it only briefly or for a long call.
    #[inline]
    pub fn read(&self, py: Python) -> PyResult<Arc<T>> {
        Ok(self.lock_shared(py)?.value.clone())
    }

    #[inline]
    fn lock_shared(&self, py: Python) -> PyResult<RwLockReadGuard<'_, Locked<T>>> {
        unless_forking(|| self.0.try_read()).map_or_else(|| locking(py, || self.0.read()), Ok)
    }

    /// For a short change that keeps the GIL and stays in Rust.
    #[inline]
    pub fn write(&self, py: Python) -> PyResult<MappedRwLockWriteGuard<'_, T>> {
        let locked = self.lock_exclusive(py)?;
        let mut locked = match RwLockWriteGuard::try_map(locked, |own| Arc::get_mut(&mut own.value))
        {
            Ok(value) => return Ok(value),
            Err(locked) => locked,
        };
        locked.value = Arc::new(locked.value.try_clone().or_raise()?);
        Ok(RwLockWriteGuard::map(locked, |own| Arc::get_mut(&mut own.value).expect("it is new")))
    }

    #[inline]
    fn lock_exclusive(&self, py: Python) -> PyResult<RwLockWriteGuard<'_, Locked<T>>> {
        match unless_forking(|| self.0.try_write()).filter(|locked| locked.replacer.is_none()) {
            Some(locked) => Ok(locked),
            None => self.wait_for_exclusive(py),
        }
    }

    #[cold]
    fn wait_for_exclusive(&self, py: Python) -> PyResult<RwLockWriteGuard<'_, Locked<T>>> {
        loop {
            let mut locked = self.lock_after_saves(py)?;
            // The child of a fork has only the thread that forked.
            locked.replacer.take_if(|(process, _)| *process != std::process::id());
            let Some((_, thread)) = locked.replacer else { return Ok(locked) };
            drop(locked);
            if thread == std::thread::current().id() {
                return Err(PyRuntimeError::new_err(
                    "a model cannot be changed by the records that it is learning from",
                ));
            }
            py.detach(|| std::thread::sleep(POLL_INTERVAL));
            py.check_signals()?;
        }
    }

    /// Until it upgrades, a writer holds up no reader, so scores pass while it waits for a save.
    fn lock_after_saves(&self, py: Python) -> PyResult<RwLockWriteGuard<'_, Locked<T>>> {
        let wait = || RwLockUpgradableReadGuard::upgrade(self.0.upgradable_read());
        unless_forking(|| self.0.try_write()).map_or_else(|| locking(py, wait), Ok)
    }

    /// Reads in a call that works through `size` values in Rust.
    pub fn reading<R: Send>(
        &self,
        py: Python,
        size: usize,
        work: impl FnOnce(&T, Interrupt) -> Result<R> + Send,
    ) -> PyResult<R> {
        let locked = self.lock_shared(py)?;
        holding(py, size, move |interrupt| work(&locked.value, interrupt))
    }

    /// Reads all of the value, to save or copy it. Changes wait for that, and other reads do not.
    pub fn copying<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&T) -> Result<R> + Send,
    ) -> PyResult<R> {
        let locked = unless_forking(|| self.0.try_upgradable_read());
        let locked = locked.map_or_else(|| locking(py, || self.0.upgradable_read()), Ok)?;
        holding(py, HEAVY, move |_| work(&locked.value))
    }

    /// Changes the value in a call that works through `size` values in Rust.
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

    /// Changes a copy, in a long call that may run Python code, and then puts it in place. Until
    /// then other changes wait, and reads see the value as it was.
    pub fn replacing(
        &self,
        py: Python,
        work: impl FnOnce(&mut T, Interrupt) -> Result<()> + Send,
    ) -> PyResult<()> {
        let old = {
            let mut locked = self.lock_exclusive(py)?;
            locked.replacer = Some((std::process::id(), std::thread::current().id()));
            locked.value.clone()
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            detached(py, |interrupt| {
                let mut new = old.try_clone()?;
                work(&mut new, interrupt).map(|()| new)
            })
        }));
        let mut locked = self.lock_after_saves(py)?;
        locked.replacer = None;
        locked.value = Arc::new(outcome.unwrap_or_else(|panic| resume_unwind(panic))?);
        Ok(())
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
fn holding<R: Send>(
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

/// Runs `work`, which takes locks of its own, without the GIL. A fork waits for it.
pub fn without_gil<R: Send>(py: Python, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    locking(py, work)?.or_raise()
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
        py.detach(|| std::thread::sleep(POLL_INTERVAL));
    }
}

/// Lets Python's signal handlers run now and then, and keeps what they raise.
struct Signals {
    caller: ThreadId,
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
