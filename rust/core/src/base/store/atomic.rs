//! Replacing files so that a reader sees the old one or the new one, never a part.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// On Windows, a reader or a virus scanner that has the old file open is given a second to close it.
const RENAME_RETRIES: usize = if cfg!(windows) { 50 } else { 0 };
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// A file that takes the place of `path` when it is committed, and vanishes if dropped before.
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
        if super::descriptor(path).is_some() {
            return Err(io::Error::other(
                "is an open stream, which cannot be replaced; name a file",
            ));
        }
        let target = resolve(path)?;
        let permissions = match fs::metadata(&target) {
            Ok(existing) if existing.is_file() => Some(existing.permissions()),
            Ok(_) => return Err(io::Error::other("exists and is not a regular file")),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let draft = beside(&target, |path| File::create_new(path))?;
        if let Some(permissions) = permissions {
            draft.as_file().set_permissions(permissions)?;
        }
        Ok(Self { draft, target })
    }

    /// Another handle, at the start of what has been written so far.
    pub fn reopen(&self) -> io::Result<File> {
        self.draft.reopen()
    }

    /// Waits until the bytes are on the disk.
    pub fn sync(&self) -> Result<()> {
        self.draft.as_file().sync_all().map_err(Error::at(&self.target))
    }

    /// Puts all of `files` in place. If one fails, those before it are taken back, provided that
    /// the file system has hard links.
    pub fn commit(files: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut replaced = Vec::new();
        let mut files = files.into_iter().peekable();
        while let Some(Self { mut draft, target }) = files.next() {
            let backup = files.peek().map(|_| beside(&target, |path| fs::hard_link(&target, path)));
            if let Err(error) = rename(draft.path(), &target) {
                replaced.into_iter().for_each(|(target, backup)| restore(target, backup));
                return Err(Error::at(&target)(error));
            }
            draft.disable_cleanup(true);
            replaced.extend(backup.map(|backup| (target, backup)));
        }
        Ok(())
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

/// The file that `path` stands for: through a symbolic link, the one that it points to.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path))
}

/// Has `make` create a temporary file in the folder of `target`.
fn beside<T>(
    target: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    let folder = target.parent().unwrap_or(target);
    tempfile::Builder::new().prefix(".onepass-").suffix(".part").make_in(folder, make)
}

/// Unlike tempfile's `persist`, the standard rename replaces a file that onepass is reading on
/// Windows too.
fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let retry = |_| {
        std::thread::sleep(RETRY_PAUSE);
        fs::rename(from, to).is_ok()
    };
    fs::rename(from, to).or_else(|error| (0..RENAME_RETRIES).any(retry).then_some(()).ok_or(error))
}

/// Undoes a replacement as far as it can; the error that led here is the one to report.
fn restore(target: PathBuf, backup: io::Result<NamedTempFile<()>>) {
    match backup {
        Ok(backup) => drop(rename(backup.path(), &target)),
        Err(error) if error.kind() == ErrorKind::NotFound => drop(fs::remove_file(target)),
        Err(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_commit_takes_back_the_files_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new, blocked] = ["old", "new", "blocked"].map(|name| folder.path().join(name));
        fs::write(&old, "earlier").unwrap();
        let drafts = [&old, &new, &blocked].map(|path| AtomicFile::create(path).unwrap());
        fs::create_dir(&blocked).unwrap();
        assert!(AtomicFile::commit(drafts).is_err());
        assert_eq!(fs::read_to_string(old).unwrap(), "earlier");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
