//! Saved state: an 8-byte signature, a version, a MessagePack body and an XXH3 checksum.

mod atomic;
mod descriptor;
mod form;
mod lock;
pub mod packed;
mod shared;

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::Xxh3Default;

use super::{memory, message_pack};
use crate::{Error, Result};
pub use atomic::AtomicFile;
pub use descriptor::descriptor;
pub use lock::PathLock;
pub use shared::load_shared;

/// The format that this release writes, and the latest that it reads.
pub const FORMAT_VERSION: u32 = 2;

const HEADER_BYTES: u64 = 12;
const CHECKSUM_BYTES: u64 = 8;
const BUFFER_BYTES: usize = 1 << 16;

/// Something that is saved as a file of its own.
pub trait Stored: Serialize + DeserializeOwned {
    /// The first bytes of its files.
    const SIGNATURE: [u8; 8];
    /// What users call it.
    const NOUN: &'static str;

    /// Writes the file whole, or leaves what was at `path` untouched.
    fn save(&self, path: &Path) -> Result<()> {
        AtomicFile::commit([self.draft(path)?])
    }

    /// Writes the file to the disk, ready to take the place of `path`.
    fn draft(&self, path: &Path) -> Result<AtomicFile> {
        let mut file = AtomicFile::create(path)?;
        write(self, &mut file).map_err(Error::at(path))?;
        file.sync().map(|()| file)
    }

    /// Reads a file, or refuses it if any byte differs from what was saved.
    fn load(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(Error::at(path))?;
        read(BufReader::with_capacity(BUFFER_BYTES, file), path)
    }

    /// The bytes that [`Self::save`] would write.
    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Growing::default();
        let written = write(self, &mut bytes);
        bytes.refusal.map_or(written.map_err(|error| Error::Format(error.to_string())), Err)?;
        Ok(bytes.written)
    }

    /// The reverse of [`Self::to_bytes`].
    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        read(Cursor::new(bytes), Path::new("the data"))
    }
}

/// Bytes in memory, as far as they fit.
#[derive(Default)]
struct Growing {
    written: Vec<u8>,
    refusal: Option<Error>,
}

impl Write for Growing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.written.try_reserve(bytes.len()).is_err() {
            self.refusal = Some(memory::refused(2 * self.written.len(), "a copy in memory".into()));
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.written.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Passes bytes on and keeps their checksum.
struct Summing<W> {
    out: W,
    checksum: Xxh3Default,
    /// The first error of `out`. Serializers turn errors into text, which loses their number.
    failure: Option<io::Error>,
}

impl<W> Summing<W> {
    fn new(out: W) -> Self {
        Self { out, checksum: Xxh3Default::new(), failure: None }
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.checksum.update(bytes);
        match self.out.write_all(bytes) {
            Ok(()) => Ok(bytes.len()),
            Err(error) => Err(self.failure.get_or_insert(error).kind().into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn write<T: Stored>(state: &T, out: &mut dyn Write) -> io::Result<()> {
    let mut summing = Summing::new(out);
    let written = write_body(state, BufWriter::with_capacity(BUFFER_BYTES, &mut summing));
    summing.failure.map_or(written, Err)?;
    summing.out.write_all(&summing.checksum.digest().to_le_bytes())
}

fn write_body<T: Stored>(state: &T, mut out: impl Write) -> io::Result<()> {
    out.write_all(&T::SIGNATURE)?;
    out.write_all(&FORMAT_VERSION.to_le_bytes())?;
    message_pack::write(state, &mut out)?;
    out.flush()
}

fn read<T: Stored>(mut input: impl BufRead + Seek, path: &Path) -> Result<T> {
    let refuse = |cause: String| Error::Format(format!("{} {cause}", path.display()));
    if let Some(cause) = find_fault::<T>(&mut input).map_err(Error::at(path))? {
        return Err(refuse(cause));
    }
    input.seek(SeekFrom::Start(HEADER_BYTES)).map_err(Error::at(path))?;
    message_pack::read(&mut input).map_err(|error| refuse(format!("cannot be read: {error}")))
}

/// Checks the whole file in a first pass, so that damaged bytes are never parsed.
fn find_fault<T: Stored>(input: &mut (impl BufRead + Seek)) -> io::Result<Option<String>> {
    let damaged = || Some("is damaged or cut short; restore it from a copy".to_owned());
    let len = input.seek(SeekFrom::End(0))?;
    input.rewind()?;
    let mut header = Vec::new();
    input.take(HEADER_BYTES).read_to_end(&mut header)?;
    if header.is_empty() || !T::SIGNATURE.starts_with(&header[..header.len().min(8)]) {
        return Ok(Some(format!("is not a onepass {}", T::NOUN)));
    }
    if len < HEADER_BYTES + CHECKSUM_BYTES {
        return Ok(damaged());
    }
    input.rewind()?;
    let mut summing = Summing::new(io::sink());
    io::copy(&mut input.take(len - CHECKSUM_BYTES), &mut summing)?;
    let mut expected = [0; CHECKSUM_BYTES as usize];
    input.read_exact(&mut expected)?;
    if summing.checksum.digest() != u64::from_le_bytes(expected) {
        return Ok(damaged());
    }
    let version = u32::from_le_bytes([header[8], header[9], header[10], header[11]]);
    Ok((version > FORMAT_VERSION).then(|| {
        format!(
            "has format {version}, and this release reads up to {FORMAT_VERSION}; upgrade onepass"
        )
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Stored for Vec<f64> {
        const SIGNATURE: [u8; 8] = *b"TESTONLY";
        const NOUN: &'static str = "list";
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let state = vec![1.5, f64::INFINITY, -0.0];
        let bytes = state.to_bytes().unwrap();
        assert_eq!(Vec::<f64>::from_bytes(&bytes).unwrap(), state);
        for at in 0..bytes.len() {
            assert!(Vec::<f64>::from_bytes(&bytes[..at]).is_err());
            for bit in 0..8 {
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << bit;
                assert!(Vec::<f64>::from_bytes(&flipped).is_err());
            }
        }
    }

    #[test]
    fn a_later_format_asks_for_an_upgrade() {
        let mut bytes = vec![1.5].to_bytes().unwrap();
        bytes.truncate(bytes.len() - 8);
        bytes[8] += 1;
        bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
        assert!(Vec::<f64>::from_bytes(&bytes).unwrap_err().to_string().contains("upgrade"));
    }
}
