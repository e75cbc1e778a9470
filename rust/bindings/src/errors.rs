//! Core errors as Python exceptions.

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
    Error::Io { path: "the source".into(), source: std::io::Error::other(raised) }
}

#[cold]
pub fn exception(error: Error) -> PyErr {
    match error {
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Io { source, .. } if source.get_ref().is_some_and(|inner| inner.is::<PyErr>()) => {
            source.into()
        }
        Error::Io { ref path, ref source } => match source.raw_os_error() {
            // Given a number, Python picks the subclass, such as FileNotFoundError.
            Some(number) => {
                let cause = source.to_string().replace(&format!(" (os error {number})"), "");
                PyOSError::new_err((number, cause, path.clone().into_os_string()))
            }
            None => std::io::Error::new(source.kind(), error.to_string()).into(),
        },
        _ => PyValueError::new_err(error.to_string()),
    }
}
