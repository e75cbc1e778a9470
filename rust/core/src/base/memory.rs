//! Running out of memory as an error.
//!
//! A failed allocation ends a Rust process. So before state grows or is copied, [`require`] asks
//! the system for the memory, and for enough more to serve the small allocations around it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::MmapMut;

use crate::{Error, Result};

/// The largest state that a learner may ask for.
pub const MAX_STATE_BYTES: usize = 16 << 30;

/// What is left for buffers, thread stacks and the error's own way out.
const HEADROOM_BYTES: usize = 64 << 20;
/// Small requests add up to this before the system is asked.
const UNASKED_BYTES: usize = 4 << 20;

/// Refuses `bytes` past [`MAX_STATE_BYTES`]. `what` names them for the message.
pub fn check_limit(bytes: usize, what: impl FnOnce() -> String) -> Result<()> {
    if bytes <= MAX_STATE_BYTES {
        return Ok(());
    }
    Err(too_large(bytes, what(), &format!("past the limit of {} GiB", MAX_STATE_BYTES >> 30)))
}

/// Refuses `bytes` that the system would not give now. `what` names them for the message.
pub fn require(bytes: usize, what: impl FnOnce() -> String) -> Result<()> {
    static UNASKED: AtomicUsize = AtomicUsize::new(0);
    if bytes < UNASKED_BYTES && UNASKED.fetch_add(bytes, Relaxed) + bytes < UNASKED_BYTES {
        return Ok(());
    }
    MmapMut::map_anon(bytes.saturating_add(HEADROOM_BYTES)).map_err(|_| refused(bytes, what()))?;
    UNASKED.store(0, Relaxed);
    Ok(())
}

/// `len` copies of `value`, unless they do not fit.
pub fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    require_values::<T>(len)?;
    Ok(vec![value; len])
}

/// The `len` items of `values`, unless they do not fit.
pub fn collect<T>(len: usize, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    require_values::<T>(len)?;
    let mut all = Vec::with_capacity(len);
    all.extend(values);
    Ok(all)
}

/// What `cache` holds, after `make` has filled it if it was empty.
pub fn cached<T>(cache: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cache.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cache.get_or_init(|| value)),
    }
}

/// [`require`] for an array of `len` values.
pub fn require_values<T>(len: usize) -> Result<()> {
    require(len.saturating_mul(size_of::<T>()), || format!("an array of {len} values"))
}

/// The error for `bytes` that the system did not give.
pub(super) fn refused(bytes: usize, what: String) -> Error {
    too_large(bytes, what, "and the process is out of memory")
}

#[cold]
fn too_large(bytes: usize, what: String, cause: &str) -> Error {
    let size = match bytes as f64 / f64::from(1 << 20) {
        mebibytes @ ..1024.0 => format!("{mebibytes:.1} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    };
    Error::TooLarge(format!("{what} needs {size}, {cause}; use fewer features, bits or classes"))
}
