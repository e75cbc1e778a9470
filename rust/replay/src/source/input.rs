//! The kinds of input, and the reader that each one gets.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use onepass_core::data::records::Origin;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::block::Block;
use super::frames::{Batches, Feed, MemoryReader, ParquetReader, Supplier};
use super::options::{Format, Options};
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
    /// A data frame or any other Arrow stream.
    Arrow(Batches),
    /// Records that the caller makes.
    Feed(Box<dyn Feed>),
}

/// A part of a log that can be read alone, in another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The file.
    pub path: PathBuf,
    /// One row group of a Parquet file, or else the whole file.
    pub row_group: Option<usize>,
    /// The records that start within so many bytes of text are left out.
    #[serde(default)]
    pub learned: u64,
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

    /// The file, if it is to be read as Parquet.
    fn parquet_path(&self, options: &Options) -> Option<&Path> {
        let path = self.path().filter(|path| path.is_file())?;
        let mut magic = [0; 4];
        let marked = File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok();
        let format = options.format.or_else(|| Format::named_by(path));
        format
            .map_or(marked && magic == *b"PAR1", |format| format == Format::Parquet)
            .then_some(path)
    }

    /// What is in memory can be opened once.
    pub(super) fn open(&mut self, context: &Context) -> Result<Reader> {
        let tracked = context.fingerprint.is_some();
        let memory =
            |supplier, name| Ok(Reader::Memory(MemoryReader::new(supplier, name, tracked)));
        match std::mem::replace(self, Self::Arrow(Box::new(std::iter::empty()))) {
            Self::Arrow(batches) => {
                return memory(Supplier::Arrow(batches, Default::default()), "the frame");
            }
            Self::Feed(feed) => return memory(Supplier::Feed(feed), "the records"),
            bytes => *self = bytes,
        }
        if let Some(path) = self.parquet_path(&context.options) {
            let row_group = if let Self::Shard(shard) = &*self { shard.row_group } else { None };
            return ParquetReader::open(path, row_group).map(Reader::Parquet);
        }
        let path = self.path();
        let name = path.unwrap_or(Path::new(STDIN));
        let format = context.options.format.or_else(|| Format::named_by(path?));
        let stream = Stream::open(path, context.options.encoding).map_err(Error::at(name))?;
        let file = path.filter(|path| path.is_file());
        let mut reader = TextReader::new(stream, name, file, format, tracked);
        reader.learned = if let Self::Shard(shard) = &*self { shard.learned } else { 0 };
        Ok(Reader::Text(reader))
    }

    pub(super) fn shards(&self, options: &Options) -> Result<Vec<Shard>> {
        match self {
            Self::Shard(shard) => {
                let path = std::path::absolute(&shard.path).map_err(Error::at(&shard.path))?;
                Ok(vec![Shard { path, ..*shard }])
            }
            Self::Path(path) if self.size()?.is_some() => {
                let path = std::path::absolute(path).map_err(Error::at(path))?;
                if self.parquet_path(options).is_none() {
                    return Ok(vec![Shard { path, row_group: None, learned: 0 }]);
                }
                let groups = 0..ParquetReader::open(&path, None)?.row_groups();
                Ok(groups
                    .map(|group| Shard { path: path.clone(), row_group: Some(group), learned: 0 })
                    .collect())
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
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    let (count, len) = (PROBES.0, PROBES.1.min(size.div_ceil(PROBES.0) + 1).min(size));
    for piece in 0..count {
        file.seek(SeekFrom::Start((size - len) * piece / (count - 1)))?;
        (&file).take(len).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub(super) enum Reader {
    Text(TextReader),
    Parquet(ParquetReader),
    Memory(MemoryReader),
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
            Self::Parquet(reader) => reader.read(block, context, until),
            Self::Memory(reader) => reader.read(block, context, until),
        }
    }

    /// What holds for the file or frame of the latest block.
    pub fn origin(&self) -> Option<Arc<dyn Origin>> {
        match self {
            Self::Text(reader) => reader.origin.clone(),
            Self::Parquet(reader) => reader.origin.clone(),
            Self::Memory(reader) => reader.origin.clone(),
        }
    }

    pub fn progress(&self) -> Progress {
        let (offset, hash, bytes) = match self {
            Self::Text(reader) => (reader.offset, &reader.hash, reader.done()),
            Self::Parquet(reader) => (reader.offset(), &None, reader.done()),
            Self::Memory(reader) => (reader.offset(), &reader.hash, 0),
        };
        Progress { offset, hash: hash.as_ref().map_or(0, |hash| hash.digest()), bytes }
    }
}
