//! Lines on their way to a file. They are kept until the file has taken them.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use onepass_core::base::store::packed;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// The most memory that unwritten lines take before new ones are refused.
const MAX_BYTES: usize = 1 << 30;

/// The names are those of the saved file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LogFile {
    /// It is not saved, so that opening a file cannot lead to writing another.
    #[serde(skip)]
    path: Option<Arc<Path>>,
    had_path: bool,
    #[serde(with = "packed")]
    text: Vec<u8>,
    /// With those of a [`Batch`] that is being written.
    lines: usize,
    /// Why the last write failed, once no more lines can be kept.
    #[serde(skip)]
    blockage: Option<(io::ErrorKind, String)>,
}

/// Lines that have been taken out, so that requests need not wait for the disk.
pub(super) struct Batch {
    path: Arc<Path>,
    text: Vec<u8>,
    written_lines: usize,
}

impl LogFile {
    /// Refuses a `path` that cannot be appended to.
    pub(super) fn check_path(path: &Path) -> Result<()> {
        open(path).map(drop).map_err(Error::at(path))
    }

    /// Returns whether there was one before.
    pub(super) fn set_path(&mut self, path: Option<PathBuf>) -> bool {
        self.path = path.map(Arc::from);
        std::mem::replace(&mut self.had_path, self.path.is_some())
    }

    /// Whether new lines are wanted. Refuses if they are, and could not be kept.
    pub(super) fn wants_lines(&self) -> Result<bool> {
        let (Some(path), Some((kind, cause))) = (&self.path, &self.blockage) else {
            return Ok(self.path.is_some());
        };
        let cause = format!("{cause}; {} lines wait, and no more can be kept", self.lines);
        Err(Error::at(path)(io::Error::new(*kind, cause)))
    }

    pub(super) fn push(&mut self, line: &str) {
        self.text.extend(line.as_bytes());
        self.text.push(b'\n');
        self.lines += 1;
    }

    pub(super) fn unwritten_lines(&self) -> usize {
        self.lines
    }

    pub(super) fn take(&mut self) -> Option<Batch> {
        let path = self.path.clone().filter(|_| !self.text.is_empty())?;
        Some(Batch { path, text: std::mem::take(&mut self.text), written_lines: 0 })
    }

    /// Takes back what is left of a `batch`, ahead of the lines that came meanwhile.
    pub(super) fn settle(
        &mut self,
        mut batch: Batch,
        outcome: io::Result<()>,
        max_lines: usize,
    ) -> Result<()> {
        self.lines -= batch.written_lines;
        self.blockage = None;
        let Err(error) = outcome else { return Ok(()) };
        batch.text.append(&mut self.text);
        self.text = batch.text;
        if self.lines >= max_lines || self.text.len() > MAX_BYTES {
            self.blockage = Some((error.kind(), error.to_string()));
        }
        Err(Error::at(&batch.path)(error))
    }
}

impl Batch {
    /// Appends as many whole lines as the file takes, and keeps the rest.
    pub fn write(&mut self) -> io::Result<()> {
        let mut file = Counting { file: open(&self.path)?, bytes: 0 };
        let outcome = file.write_all(&self.text);
        let Counting { file, mut bytes } = file;
        // A full disk can cut a line short. If that cannot be undone, the next write finishes it.
        let torn = self.text[..bytes].iter().rev().take_while(|&&byte| byte != b'\n').count();
        let cut = |length: u64| file.set_len(length.saturating_sub(torn as u64));
        if torn > 0 && file.metadata().and_then(|found| cut(found.len())).is_ok() {
            bytes -= torn;
        }
        self.written_lines += self.text.drain(..bytes).filter(|&byte| byte == b'\n').count();
        outcome
    }
}

/// The file is opened for each write, so that it can be rotated.
fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Tells how far a write got that failed.
struct Counting {
    file: File,
    bytes: usize,
}

impl Write for Counting {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.file.write(text).inspect(|bytes| self.bytes += bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
