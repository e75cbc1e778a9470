//! Packed predictions on their way to a file. Beside a checkpoint, they outlive the process.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};

use onepass_core::base::store::AtomicFile;
use onepass_core::{Error, Result, stored_as};
use xxhash_rust::xxh3::Xxh3Default;

const EXTENSION: &str = "predictions";
const BUFFER_BYTES: usize = 1 << 16;

/// How much of a spool a checkpoint counts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    bytes: u64,
    checksum: u64,
}

stored_as!(Mark { "bytes" => bytes, "checksum" => checksum });

pub struct Spool {
    file: File,
    /// Where it lies, for messages.
    path: PathBuf,
    bytes: u64,
    checksum: Box<Xxh3Default>,
}

impl Spool {
    fn of(file: io::Result<File>, path: &Path) -> Result<Self> {
        let file = file.map_err(Error::at(path))?;
        Ok(Self { file, path: path.to_owned(), bytes: 0, checksum: Box::default() })
    }

    /// A spool on the disk that holds `output`, which vanishes with the process.
    pub fn nameless(output: &Path) -> Result<Self> {
        let folder = |path: PathBuf| tempfile::tempfile_in(path.parent().unwrap_or(&path));
        Self::of(std::path::absolute(output).and_then(folder), output)
    }

    /// An empty spool for a checkpoint, and the file to commit with the first one that counts on it.
    pub fn create(checkpoint: &Path) -> Result<(Self, AtomicFile)> {
        let path = checkpoint.with_added_extension(EXTENSION);
        let draft = AtomicFile::create(&path)?;
        Ok((Self::of(draft.reopen(), &path)?, draft))
    }

    /// The spool of a checkpoint, cut back to `mark`.
    pub fn resume(checkpoint: &Path, mark: Mark) -> Result<Self> {
        let path = checkpoint.with_added_extension(EXTENSION);
        let mut spool = Self::of(File::options().read(true).write(true).open(&path), &path)?;
        spool.take_up(mark.bytes).map_err(Error::at(&path))?;
        if mark != spool.mark() {
            return Err(Error::Format(format!(
                "{} is not as the checkpoint left it; restore it, or start afresh",
                path.display()
            )));
        }
        spool.file.set_len(spool.bytes).map_err(Error::at(&path))?;
        Ok(spool)
    }

    fn take_up(&mut self, bytes: u64) -> io::Result<()> {
        let mut secured = (&self.file).take(bytes);
        let mut buffer = vec![0; BUFFER_BYTES];
        while let len @ 1.. = secured.read(&mut buffer)? {
            self.checksum.update(&buffer[..len]);
            self.bytes += len as u64;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn mark(&self) -> Mark {
        Mark { bytes: self.bytes, checksum: self.checksum.digest() }
    }

    pub fn append(&mut self, packed: &[u8]) -> Result<()> {
        self.file.write_all(packed).map_err(Error::at(&self.path))?;
        self.checksum.update(packed);
        self.bytes += packed.len() as u64;
        Ok(())
    }

    /// Puts what has been written on the disk.
    pub fn secure(&self) -> Result<Mark> {
        self.file.sync_data().map_err(Error::at(&self.path))?;
        Ok(self.mark())
    }

    /// Reads from the start. Nothing may be appended afterwards.
    pub fn read(&self) -> io::Result<BufReader<&File>> {
        (&self.file).rewind()?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, &self.file))
    }
}
