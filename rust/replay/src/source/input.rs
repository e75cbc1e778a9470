//! The kinds of input, and the reader that each one gets.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::block::Block;
use super::options::Format;
use super::stream::Stream;
use super::text::TextReader;
use super::{Context, Step};

const STDIN: &str = "standard input";
/// A file's fingerprint covers its size and so many evenly spread pieces, of so many bytes.
const PROBES: (u64, u64) = (16, 64 << 10);

/// One of the things that a source reads.
pub enum Input {
    /// A file or a named pipe.
    Path(PathBuf),
    /// Standard input.
    Stdin,
    /// A part of another source.
    Shard(Shard),
}

/// A part of a log that can be read alone, in another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The file, by its absolute path.
    pub path: PathBuf,
    /// One row group of a Parquet file, or else the whole file.
    pub row_group: Option<usize>,
}

impl Input {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) | Self::Shard(Shard { path, .. }) => Some(path),
            _ => None,
        }
    }

    pub(super) fn is_bytes(&self) -> bool {
        matches!(self, Self::Path(_) | Self::Stdin | Self::Shard(_))
    }

    /// The size of a regular file.
    pub(super) fn size(&self) -> Result<Option<u64>> {
        let Some(path) = self.path() else { return Ok(None) };
        let metadata = fs::metadata(path).map_err(Error::at(path))?;
        Ok(metadata.is_file().then_some(metadata.len()))
    }

    pub(super) fn open(&mut self, context: &Context) -> Result<Reader> {
        let path = self.path();
        let name = path.unwrap_or(Path::new(STDIN));
        let format = context.options.format.or_else(|| Format::named_by(path?));
        let stream = Stream::open(path).map_err(Error::at(name))?;
        let (name, tracked) = (name.to_string_lossy().into(), context.fingerprint.is_some());
        Ok(Reader::Text(TextReader::new(stream, name, format, tracked)))
    }

    pub(super) fn shards(&self) -> Result<Vec<Shard>> {
        match self {
            Self::Shard(shard) => Ok(vec![shard.clone()]),
            Self::Path(path) if self.size()?.is_some() => {
                let path = std::path::absolute(path).map_err(Error::at(path))?;
                Ok(vec![Shard { path, row_group: None }])
            }
            _ => Err(Error::Unsupported(
                "workers read their own shards, so the log must be in files, not in a pipe or in \
                 memory"
                    .into(),
            )),
        }
    }
}

/// A hash of samples of every file. One that cannot be read is reported when its turn comes.
pub(super) fn fingerprint(inputs: &[Input]) -> u64 {
    let mut hash = Xxh3::new();
    for input in inputs {
        if let (Some(path), Ok(Some(size))) = (input.path(), input.size()) {
            hash.update(&size.to_le_bytes());
            hash.update(&probe(path, size).unwrap_or_default());
        }
    }
    hash.digest()
}

fn probe(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let (count, len) = (PROBES.0, PROBES.1.min(size.div_ceil(PROBES.0) + 1).min(size));
    for piece in 0..count {
        file.seek(SeekFrom::Start((size - len) * piece / (count - 1)))?;
        (&file).take(len).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub(super) enum Reader {
    Text(TextReader),
}

/// How far a reader has come in its input.
pub(super) struct Progress {
    /// In the unit of [`Position::offset`](super::Position::offset).
    pub offset: u64,
    /// Of what lies before the offset, if it is tracked.
    pub hash: u64,
    /// As stored.
    pub bytes: u64,
}

impl Reader {
    pub fn read(&mut self, block: &mut Block, context: &mut Context, until: u64) -> Result<Step> {
        match self {
            Self::Text(reader) => reader.read(block, context, until),
        }
    }

    pub fn progress(&self) -> Progress {
        match self {
            Self::Text(reader) => Progress {
                offset: reader.offset,
                hash: reader.hash.as_ref().map_or(0, |hash| hash.digest()),
                bytes: reader.done(),
            },
        }
    }
}
