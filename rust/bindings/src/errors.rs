//! Core errors as Python exceptions.

use std::io;
use std::path::Path;

use onepass_core::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;

/// Converts the error of a core result.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for onepass_core::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

/// A Python exception as a core error, from which [`exception`] takes it back unchanged.
pub fn carry(raised: PyErr) -> Error {
    Error::Io { path: "the source".into(), source: io::Error::other(raised) }
}

#[cold]
pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Io { source, .. } if source.get_ref().is_some_and(|inner| inner.is::<PyErr>()) => {
            source.into()
        }
        Error::Io { ref path, ref source } => match system_code(source) {
            Some(code) => os_error(code, path),
            None => io::Error::new(source.kind(), error.to_string()).into(),
        },
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// The operating system's number for an error, which a library may have wrapped in its own.
fn system_code(error: &io::Error) -> Option<i32> {
    let wrapped = error.get_ref().map(|inner| inner as &dyn std::error::Error);
    let mut causes = std::iter::successors(wrapped, |cause| cause.source());
    error.raw_os_error().or_else(|| causes.find_map(|cause| system_code(cause.downcast_ref()?)))
}

/// Given a number, Python picks the subclass, such as `FileNotFoundError`.
fn os_error(code: i32, path: &Path) -> PyErr {
    let cause = io::Error::from_raw_os_error(code).to_string();
    let cause = cause.replace(&format!(" (os error {code})"), "");
    let path = path.as_os_str().to_owned();
    if cfg!(windows) {
        // The code is Win32's, from which Python derives errno if it comes as `winerror`.
        return PyOSError::new_err((0, cause, path, code));
    }
    PyOSError::new_err((code, cause, path))
}
