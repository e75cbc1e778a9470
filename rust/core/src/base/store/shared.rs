//! Loading a file so that all the processes of a machine have one copy of its large tables.
//!
//! A saved file cannot be mapped: its tables are packed, and whoever wrote over it would change a
//! running model. So the first process unpacks it into an [`image`], which is named after its
//! checksum, and each process maps that. Whoever uses an image holds a shared lock on it, and an
//! image without one is removed.

use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{BUFFER_BYTES, CHECKSUM_BYTES, Stored, find_fault, read};
use crate::base::{image, memory};
use crate::{Error, Result};

const EXTENSION: &str = "weights";

/// What `make` gives for the file at `path`, with its large tables shared through `folder`. They are
/// private if the folder is absent, full or otherwise of no use.
pub fn load_shared<S: Stored, T: Serialize + DeserializeOwned>(
    path: &Path,
    folder: Option<&Path>,
    make: impl FnOnce(S) -> Result<T>,
) -> Result<T> {
    let file = File::open(path).map_err(Error::at(path))?;
    let mut input = BufReader::with_capacity(BUFFER_BYTES, file);
    if let Some(cause) = find_fault::<S>(&mut input).map_err(Error::at(path))? {
        return Err(Error::Format(format!("{} {cause}", path.display())));
    }
    let name = image_name(&mut input).map_err(Error::at(path))?;
    let folder = folder.and_then(|folder| Folder::lock(folder, File::lock).ok());
    if let Some(Ok(shared)) = folder.as_ref().map(|folder| folder.map(&name)) {
        return Ok(shared);
    }

    // It is checked again and parsed in memory, in case it is being written over.
    let mut bytes = Vec::new();
    let len = input.seek(SeekFrom::End(0)).map_err(Error::at(path))?;
    memory::require(len as usize, || "the file".into())?;
    input.rewind().and_then(|()| input.read_to_end(&mut bytes)).map_err(Error::at(path))?;
    let private = make(read(Cursor::new(&bytes), path)?)?;
    let Some(folder) = folder else { return Ok(private) };
    let share = |name: String| folder.add(&name, &private).and_then(|()| folder.map(&name));
    let shared = image_name(&mut Cursor::new(bytes)).and_then(share);
    folder.sweep();
    Ok(shared.unwrap_or(private))
}

fn image_name(input: &mut (impl Read + Seek)) -> io::Result<String> {
    let len = input.seek(SeekFrom::End(-(CHECKSUM_BYTES as i64)))?;
    let mut checksum = [0; CHECKSUM_BYTES as usize];
    input.read_exact(&mut checksum)?;
    let (release, checksum) = (env!("CARGO_PKG_VERSION"), u64::from_le_bytes(checksum));
    Ok(format!("{release}-{len}-{checksum:016x}.{EXTENSION}"))
}

/// The folder of images, while no other process is changing it.
struct Folder {
    path: PathBuf,
    lock: File,
}

impl Folder {
    /// Whatever a killed process left is removed first, so an image that remains is whole.
    fn lock(path: &Path, lock: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Self> {
        let file =
            File::options().write(true).create(true).truncate(false).open(path.join("lock"))?;
        lock(&file)?;
        let folder = Self { path: path.to_owned(), lock: file };
        folder.sweep();
        Ok(folder)
    }

    /// Removes the images that are not in use.
    fn sweep(&self) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_unused = |file: File| file.try_lock().is_ok();
            if path.extension() == Some(EXTENSION.as_ref())
                && File::open(&path).is_ok_and(is_unused)
            {
                drop(fs::remove_file(path));
            }
        }
    }

    fn add(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        image::write(File::create_new(self.path.join(name))?, value)
    }

    fn map<T: DeserializeOwned>(&self, name: &str) -> io::Result<T> {
        let file = File::open(self.path.join(name))?;
        file.lock_shared()?;
        let folder = self.path.clone();
        // If the folder is busy, whoever has it will sweep it.
        let sweep = move || drop(Self::lock(&folder, |file| Ok(file.try_lock()?)));
        image::read(file, Box::new(sweep))
    }
}

impl Drop for Folder {
    /// Closing the file would not do, if a fork has copied it.
    fn drop(&mut self) {
        drop(self.lock.unlock());
    }
}
