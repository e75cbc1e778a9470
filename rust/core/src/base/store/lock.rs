//! Keeping a second run away from a file that a first one keeps replacing.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::atomic::resolve;
use crate::{Error, Result};

/// A claim on a path, which ends with this value or with the process.
///
/// A lock on the file itself would be lost at its next replacement, so an empty one beside it is
/// locked instead.
pub struct PathLock {
    file: File,
    path: PathBuf,
}

impl PathLock {
    /// Claims `path`, or refuses at once if another has.
    pub fn acquire(path: &Path) -> Result<Self> {
        Self::try_acquire(path).map_err(Error::at(path))?.ok_or_else(|| {
            Error::Input(format!(
                "{} is in use by another run; wait for it, or choose another file",
                path.display()
            ))
        })
    }

    fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let target = resolve(path)?;
        let mut name = OsString::from(".onepass-lock-");
        name.extend(target.file_name());
        let path = target.with_file_name(name);
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) if error.kind() != ErrorKind::Unsupported => Err(error),
            _ => Ok((file.metadata()?.len() == 0).then(|| Self { file, path })),
        }
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        // Another run may have opened the file just before its removal. The length tells it that
        // locking this one would exclude no one.
        if fs::remove_file(&self.path).is_ok() {
            drop(self.file.set_len(1));
        }
    }
}
