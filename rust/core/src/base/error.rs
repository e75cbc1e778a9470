//! The one error type of the core.

use std::path::PathBuf;

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A parameter is unknown, of the wrong type or out of range.
    #[error("{0}")]
    Parameter(String),
    /// The data cannot be used. The message names the place and the remedy.
    #[error("{0}")]
    Input(String),
    /// The learner does not offer what was asked of it.
    #[error("{0}")]
    Unsupported(String),
    /// The state that the call needs is past a limit, or does not fit in memory.
    #[error("{0}")]
    TooLarge(String),
    /// Saved bytes are damaged, of another kind, or from a later release.
    #[error("{0}")]
    Format(String),
    /// The operating system refused to read or write a file.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file concerned.
        path: PathBuf,
        /// What the operating system said.
        source: std::io::Error,
    },
    /// The caller asked for a long call to stop.
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// The refusal of a frozen scorer to learn.
    #[cold]
    pub fn frozen() -> Self {
        Self::Unsupported("a frozen scorer cannot learn".into())
    }

    /// Makes a closure for `map_err` that attaches `path` to an I/O error.
    pub fn at(path: &std::path::Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}
