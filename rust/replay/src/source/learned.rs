//! Knowing a file that has been learned, under any name, and also once it has grown.
//!
//! A file is marked by its size and by hashes of its start and of pieces from all over it. It has
//! grown if its leading bytes have an earlier mark, as they are stored or after decompression.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use onepass_core::model::{FileMark, LearnedFiles};
use onepass_core::{Error, Result};
use xxhash_rust::xxh3::Xxh3Default;

use super::encoding::Encoding;
use super::stream::Stream;
use super::{Input, Shard, Source};

pub(super) const GROWN: &str =
    "the model had learned the start of a file, so only the rows after that were read";

const HEAD_BYTES: u64 = 32 << 10;
/// After the head, a file is cut into so many parts, and so many bytes at the end of each are hashed.
const PROBES: (u64, u64) = (16, 4 << 10);

/// How much of a file is new to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Novelty {
    All,
    /// All, though it starts as a learned file does.
    Changed,
    /// The records after so many bytes of text.
    After(u64),
    Nothing,
}

impl Source {
    /// Leaves out what the models have `learned`, and returns notes on that. From now on the files
    /// have [`Self::marks`]. Call it before anything else.
    pub fn pass_over(&mut self, learned: &[LearnedFiles]) -> Result<Vec<String>> {
        let indices: Vec<_> = learned.iter().map(Index::new).collect();
        let marks = self.marks.insert(Vec::new());
        let mut novelties = Vec::new();
        for (input, size) in self.inputs.iter().zip(&self.sizes) {
            let (Input::Path(path), &Some(size @ 1..)) = (input, size) else {
                novelties.push(Novelty::All);
                continue;
            };
            let own = mark(path, size).map_err(Error::at(path))?;
            marks.push(own);
            // A damaged file is left to its reader, which names the place.
            let encoding = self.context.options.encoding;
            let novelty =
                |index: &Index| index.novelty(path, own, encoding).unwrap_or(Novelty::All);
            novelties.push(agreed(indices.iter().map(novelty), path)?);
        }

        let inputs = std::mem::take(&mut self.inputs);
        let unlearned = |(input, novelty): (Input, &Novelty)| match (input, *novelty) {
            (_, Novelty::Nothing) => None,
            (Input::Path(path), Novelty::After(learned)) => {
                Some(Input::Shard(Shard { path, row_group: None, learned }))
            }
            (input, _) => Some(input),
        };
        self.inputs = inputs.into_iter().zip(&novelties).filter_map(unlearned).collect();
        let mut is_read = novelties.iter().map(|&novelty| novelty != Novelty::Nothing);
        self.sizes.retain(|_| is_read.next() == Some(true));
        let is_new = |novelty: &Novelty| matches!(novelty, Novelty::All | Novelty::Changed);
        self.has_passed_over = !novelties.iter().all(is_new);
        Ok(notes(&novelties))
    }

    /// Whether a model has `learned` all of one of the files, or its start.
    pub fn overlaps(&self, learned: &LearnedFiles) -> bool {
        let index = Index::new(learned);
        let is_known = |path: &Path, size| {
            let own = index.novelty(path, mark(path, size)?, self.context.options.encoding)?;
            io::Result::Ok(matches!(own, Novelty::Nothing | Novelty::After(_)))
        };
        self.inputs.iter().zip(&self.sizes).any(|pair| match pair {
            (Input::Path(path), &Some(size @ 1..)) => is_known(path, size).unwrap_or(false),
            _ => false,
        })
    }

    /// Whether some rows were left out for having been learned.
    pub fn has_passed_over(&self) -> bool {
        self.has_passed_over
    }

    /// The files that have been read or passed over.
    pub fn marks(&self) -> &[FileMark] {
        self.marks.as_deref().unwrap_or_default()
    }

    /// Marks the file that has just ended again, if it grew while it was read.
    pub(super) fn mark_growth(&mut self) {
        let read = self.reader.as_ref().map_or(0, |reader| reader.progress().bytes);
        if let (Some(marks), Some(path)) = (&mut self.marks, self.inputs[self.current].path())
            && self.sizes[self.current].is_some_and(|size| read > size)
        {
            marks.extend(mark(path, read));
        }
    }
}

/// What is new in the file at `path`, if that is the same for every model.
fn agreed(mut novelties: impl Iterator<Item = Novelty>, path: &Path) -> Result<Novelty> {
    let first = novelties.next().unwrap_or(Novelty::All);
    novelties.try_fold(first, |agreed, next| match (agreed, next) {
        _ if agreed == next => Ok(agreed),
        (Novelty::All | Novelty::Changed, Novelty::All | Novelty::Changed) => Ok(Novelty::Changed),
        _ => Err(Error::Input(format!(
            "{}: some of the models have learned more of this file than others; compare them on \
             a log that is new to all, or add --relearn",
            path.display()
        ))),
    })
}

/// They name no file, since they are saved in reports and checkpoints.
fn notes(novelties: &[Novelty]) -> Vec<String> {
    let files = |wanted: Novelty| match novelties.iter().filter(|&&own| own == wanted).count() {
        0 => None,
        1 => Some("1 file".to_owned()),
        count => Some(format!("{count} files")),
    };
    let passed = files(Novelty::Nothing).map(|files| {
        format!("left out {files} that the model has already learned; --relearn reads such files")
    });
    let changed = files(Novelty::Changed).map(|files| {
        format!("{files} began as one that the model has learned but then differed, so some rows may have been learned again")
    });
    passed.into_iter().chain(changed).collect()
}

/// Bytes that are read from front to back.
trait Skip: Read {
    fn skip(&mut self, count: u64) -> io::Result<()>;
}

impl Skip for File {
    fn skip(&mut self, count: u64) -> io::Result<()> {
        self.seek_relative(count as i64)
    }
}

impl Skip for Stream {
    fn skip(&mut self, count: u64) -> io::Result<()> {
        io::copy(&mut self.take(count), &mut io::sink()).map(drop)
    }
}

fn head(bytes: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    bytes.take(most.min(HEAD_BYTES)).read_to_end(&mut head).map(|_| head)
}

/// The mark of the first `size` bytes.
fn mark_of(mut bytes: impl Skip, size: u64) -> io::Result<FileMark> {
    let head = head(&mut bytes, size)?;
    let mut probes = Xxh3Default::new();
    let mut done = head.len() as u64;
    for end in (1..=PROBES.0).map(|part| size * part / PROBES.0) {
        let unread = end.saturating_sub(done);
        bytes.skip(unread.saturating_sub(PROBES.1))?;
        probes.update(&self::head(&mut bytes, unread.min(PROBES.1))?);
        done += unread;
    }
    Ok(FileMark { size, head: xxhash_rust::xxh3::xxh3_64(&head), probes: probes.digest() })
}

/// The mark of the first `size` bytes of a file.
fn mark(path: &Path, size: u64) -> io::Result<FileMark> {
    mark_of(File::open(path)?, size)
}

/// A model's files, for looking up.
struct Index {
    all: HashSet<FileMark>,
    /// By the length of their head, then by its hash.
    by_head: BTreeMap<usize, HashMap<u64, Vec<FileMark>>>,
}

impl Index {
    fn new(files: &LearnedFiles) -> Self {
        let mut by_head = BTreeMap::<_, HashMap<_, Vec<_>>>::new();
        for &mark in files.marks() {
            let alike = by_head.entry(mark.size.min(HEAD_BYTES) as usize).or_default();
            alike.entry(mark.head).or_default().push(mark);
        }
        Self { all: files.marks().iter().copied().collect(), by_head }
    }

    /// What is new in the file at `path`, which has the mark `own`.
    fn novelty(&self, path: &Path, own: FileMark, encoding: Encoding) -> io::Result<Novelty> {
        if self.all.contains(&own) {
            return Ok(Novelty::Nothing);
        }
        let text = || Stream::open(Some(path), encoding);
        let stored_head = head(File::open(path)?, own.size)?;
        let mut candidates = self.starting_as(&stored_head);
        for &earlier in candidates.iter().filter(|earlier| earlier.size < own.size) {
            if mark(path, earlier.size)? == earlier {
                let mut learned = text()?.limited(earlier.size);
                return io::copy(&mut learned, &mut io::sink()).map(Novelty::After);
            }
        }
        // Rotation compresses a log after it has been learned.
        let text_head = head(text()?, HEAD_BYTES)?;
        if text_head != stored_head {
            for earlier in self.starting_as(&text_head) {
                if mark_of(text()?, earlier.size)? == earlier {
                    return Ok(Novelty::After(earlier.size));
                }
                candidates.push(earlier);
            }
        }
        Ok(if candidates.is_empty() { Novelty::All } else { Novelty::Changed })
    }

    /// The files whose head is the start of this `head`, longest first.
    fn starting_as(&self, head: &[u8]) -> Vec<FileMark> {
        let mut found = Vec::<FileMark>::new();
        let mut hash = Xxh3Default::new();
        let mut hashed = 0;
        for (&len, alike) in self.by_head.range(..=head.len()) {
            hash.update(&head[std::mem::replace(&mut hashed, len)..len]);
            found.extend(alike.get(&hash.digest()).into_iter().flatten());
        }
        found.sort_by_key(|mark| std::cmp::Reverse(mark.size));
        found
    }
}
