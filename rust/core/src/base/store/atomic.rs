//! Replacing a file so that a reader sees the old one or the new one, never a part.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// A file that takes the place of `path` on [`Self::commit`], and vanishes if dropped before.
pub struct AtomicFile {
    draft: NamedTempFile,
    target: PathBuf,
}

impl AtomicFile {
    /// Starts the new file beside `path`, with the permissions of the file it will replace.
    pub fn create(path: &Path) -> Result<Self> {
        Self::open_draft(path).map_err(Error::at(path))
    }

    fn open_draft(path: &Path) -> io::Result<Self> {
        // Through a symbolic link, replace the file that it points to.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let existing = fs::metadata(&target).ok();
        if existing.as_ref().is_some_and(|file| !file.is_file()) {
            return Err(io::Error::other("exists and is not a regular file"));
        }
        let draft = tempfile::Builder::new()
            .prefix(".onepass-")
            .suffix(".part")
            .make_in(target.parent().unwrap_or(&target), |path| File::create_new(path))?;
        if let Some(file) = existing {
            draft.as_file().set_permissions(file.permissions())?;
        }
        Ok(Self { draft, target })
    }

    /// What has been written so far, to read.
    pub fn reopen(&self) -> io::Result<File> {
        self.draft.reopen()
    }

    /// Puts the file in place, once its bytes are on the disk.
    pub fn commit(self) -> Result<()> {
        self.draft.as_file().sync_all().map_err(Error::at(&self.target))?;
        self.commit_unsynced()
    }

    /// Like [`Self::commit`] without waiting for the disk, for a file that can be made again.
    pub fn commit_unsynced(self) -> Result<()> {
        let failed = Error::at(&self.target);
        self.draft.persist(&self.target).map(drop).map_err(|error| failed(error.error))
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.draft.as_file_mut().flush()
    }
}
