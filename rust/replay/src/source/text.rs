//! Cuts a text log into chunks of whole records.

#![allow(unexpected_cfgs, reason = "cargo-fuzz sets `fuzzing`")]

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use memchr::{memchr, memchr_iter, memrchr};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Origin;
use onepass_core::{Error, Result};
use xxhash_rust::xxh3::Xxh3;

use super::block::{BadRow, Block, Place, Work};
use super::layout::Layout;
use super::lines::arff;
use super::options::{Format, MAX_RECORD_BYTES};
use super::origin::{Start, WholeInput};
use super::stream::Stream;
use super::{Context, Step, detect, shrunk};

/// With its cells and their hashes, a chunk of this size stays in a core's own cache. A fuzzer's
/// inputs are short, and should still cross the ends of chunks.
pub(super) const CHUNK_BYTES: usize = if cfg!(fuzzing) { 200 } else { 128 << 10 };
/// How long a quiet pipe is given to show more of its layout.
const PATIENCE: Duration = Duration::from_millis(200);
/// A pipe whose layout is still unclear after so many lines is refused.
const TELLING_LINES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Supply {
    More,
    Paused,
    Ended,
}

pub(super) struct TextReader {
    stream: Stream,
    /// The file, if it can be read a second time.
    file: Option<PathBuf>,
    pub origin: Option<Arc<dyn Origin>>,
    format: Option<Format>,
    layout: Option<Layout>,
    newline: u8,
    /// Input that is not handed out yet, in its first `filled` bytes.
    buffer: Vec<u8>,
    filled: usize,
    /// How full the buffer should get; it grows while a record does not fit.
    goal: usize,
    ended: bool,
    truncated: bool,
    /// Whether the buffer starts within a line that was too long.
    discarding: bool,
    waiting_since: Option<Instant>,
    place: Place,
    pub offset: u64,
    /// The records that start before this offset are passed over.
    pub learned: u64,
    pub hash: Option<Box<Xxh3>>,
}

impl TextReader {
    pub fn new(
        stream: Stream,
        name: &Path,
        file: Option<&Path>,
        format: Option<Format>,
        tracked: bool,
    ) -> Self {
        Self {
            file: file.map(Path::to_owned),
            origin: None,
            stream,
            format,
            layout: None,
            newline: b'\n',
            buffer: Vec::new(),
            filled: 0,
            goal: CHUNK_BYTES,
            ended: false,
            truncated: false,
            discarding: false,
            waiting_since: None,
            place: Place { input: name.to_string_lossy().into(), ..Place::default() },
            offset: 0,
            learned: 0,
            hash: tracked.then(Box::default),
        }
    }

    pub fn done(&self) -> u64 {
        self.stream.done()
    }

    /// Hands out the next chunk, which ends at the offset `until` at the latest.
    pub fn read(&mut self, block: &mut Block, context: &mut Context, until: u64) -> Result<Step> {
        let mut waited = false;
        loop {
            let supply = self.fill();
            if self.stream.has_shrunk() {
                return Err(shrunk(&self.place.input));
            }
            let supply = supply?;
            if self.discarding {
                let end = memchr(self.newline, &self.buffer[..self.filled]);
                self.discarding = end.is_none() && supply != Supply::Ended;
                let count = end.map_or(self.filled, |end| end + 1);
                self.pass(count);
                if self.discarding {
                    // An endless line must not keep Ctrl-C out.
                    self.stream.wait();
                    return Ok(Step::Idle);
                }
                continue;
            }
            if self.layout.is_none() && self.find_layout(supply, context)? {
                continue;
            }
            if let Some(layout) = self.layout.clone() {
                let limit = until.saturating_sub(self.offset).try_into().unwrap_or(usize::MAX);
                let last = self.ended && !self.truncated;
                let whole = layout.whole_records(self.whole_lines(), last);
                // What may be totals is held back until more input shows that it is data.
                let totals = layout.totals(&self.buffer[..whole]);
                let len = totals.unwrap_or(whole).min(limit);
                if len > 0 && self.offset < self.learned {
                    let last = (self.learned - self.offset).min(len as u64) as usize - 1;
                    let rest = memchr(self.newline, &self.buffer[last..len]).unwrap_or(0);
                    self.hand_out(block, layout, last + rest + 1, context)?;
                    context.note(super::learned::GROWN.into());
                    continue;
                }
                if len > 0 {
                    self.hand_out(block, layout, len, context)?;
                    return Ok(Step::Chunk);
                }
                if totals.is_some() && (last || self.filled >= MAX_RECORD_BYTES) {
                    context.note("a row of totals at the foot was left out".into());
                    self.pass(whole);
                    continue;
                }
            }
            match supply {
                Supply::Ended if std::mem::take(&mut self.truncated) => {
                    return self.reject(block, "the compressed file is truncated".into());
                }
                Supply::Ended => return Ok(Step::End),
                Supply::Paused if waited || !self.stream.wait() => return Ok(Step::Idle),
                Supply::Paused => waited = true,
                Supply::More if self.filled >= MAX_RECORD_BYTES => {
                    self.discarding = true;
                    let limit = MAX_RECORD_BYTES >> 20;
                    let cause = match memchr(self.newline, &self.buffer[..self.filled]) {
                        Some(_) if matches!(self.layout, Some(Layout::Paragraphs(_))) => {
                            format!("there is no blank line within {limit} MiB, the limit")
                        }
                        Some(_) => format!("a quote is not closed within {limit} MiB, the limit"),
                        None => format!("the line is longer than {limit} MiB, the limit"),
                    };
                    return self.reject(block, cause + " for a record");
                }
                Supply::More => self.goal = (self.filled * 2).min(MAX_RECORD_BYTES),
            }
        }
    }

    fn fill(&mut self) -> Result<Supply> {
        if self.buffer.len() <= self.goal {
            self.buffer.resize(self.goal + 1, 0);
        }
        while !self.ended && self.filled < self.goal {
            match self.stream.read(&mut self.buffer[self.filled..self.goal]) {
                Ok(0) => {
                    self.ended = true;
                    // Parsers may then rely on a line break after every record.
                    if self.buffer[..self.filled].last().is_some_and(|&last| last != self.newline) {
                        self.buffer[self.filled] = self.newline;
                        self.filled += 1;
                    }
                }
                Ok(count) => self.filled += count,
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => {}
                    ErrorKind::WouldBlock => return Ok(Supply::Paused),
                    ErrorKind::UnexpectedEof => (self.ended, self.truncated) = (true, true),
                    _ if error.raw_os_error().is_some() => {
                        return Err(Error::at(Path::new(&*self.place.input))(error));
                    }
                    _ => {
                        let number = self.place.number + self.count_lines(self.filled);
                        let place = Place { number, ..self.place.clone() };
                        let cause = format!("the compressed file is damaged ({error})");
                        return Err(Error::Input(format!("{place}: {cause}")));
                    }
                },
            }
        }
        Ok(if self.ended { Supply::Ended } else { Supply::More })
    }

    /// Passes over leading lines or settles the layout, and tells whether it did either.
    fn find_layout(&mut self, supply: Supply, context: &mut Context) -> Result<bool> {
        let name = self.place.input.clone();
        let refuse = |cause| Error::Input(format!("{name}: {cause}"));
        if self.offset == 0 {
            let start = &self.buffer[..self.filled];
            detect::refuse_binary(start).map_err(refuse)?;
            let (last, rest) = start.split_last().unwrap_or((&0, &[]));
            if supply != Supply::Paused && rest.contains(&b'\r') && !rest.contains(&b'\n') {
                // Lines end in a lone carriage return, unless this is the one line of the file.
                let returns = memchr_iter(b'\r', rest).count();
                if returns > 1 || rest.last() != Some(&b'\r') {
                    self.newline = b'\r';
                    if *last == b'\n' {
                        self.buffer[self.filled - 1] = b'\r';
                    }
                }
            }
            if self.buffer[..self.filled].starts_with(detect::BYTE_ORDER_MARK) {
                self.pass(detect::BYTE_ORDER_MARK.len());
                return Ok(true);
            }
        }
        let head = self.whole_lines();
        let unwanted = (context.options.skip_lines + 1).saturating_sub(self.place.number);
        let blank = if head.trim_ascii().is_empty() { usize::MAX } else { 0 };
        if let Some(end) = memchr_iter(self.newline, head).take(blank.max(unwanted as usize)).last()
        {
            self.pass(end + 1);
            return Ok(true);
        }
        let lines = self.count_lines(head.len()) as usize;
        let full = self.filled >= MAX_RECORD_BYTES;
        let is_declaring = matches!(arff::Header::of(head, self.newline), arff::Header::Unfinished);
        let wants_more = is_declaring || (supply == Supply::More && lines < 10);
        if lines == 0 || (wants_more && supply != Supply::Ended && !full) {
            return Ok(false);
        }
        let early = supply == Supply::Paused && lines < TELLING_LINES;
        if early && self.waiting_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
            return Ok(false);
        }
        match detect::layout(self.whole_lines(), self.newline, self.format, context) {
            Ok((layout, start)) => {
                self.layout = Some(layout);
                self.pass(start);
                Ok(true)
            }
            Err(_) if early => Ok(false),
            Err(cause) => Err(refuse(cause)),
        }
    }

    fn whole_lines(&self) -> &[u8] {
        let end = memrchr(self.newline, &self.buffer[..self.filled]);
        &self.buffer[..end.map_or(0, |end| end + 1)]
    }

    fn count_lines(&self, len: usize) -> u64 {
        memchr_iter(self.newline, &self.buffer[..len]).count() as u64
    }

    /// Accounts for the first `len` bytes of the buffer, which the caller removes.
    fn advance(&mut self, len: usize, lines: u64) {
        self.place.number += lines;
        self.offset += len as u64;
        if let Some(hash) = &mut self.hash {
            hash.update(&self.buffer[..len]);
        }
        self.filled -= len;
        self.goal = self.filled.max(CHUNK_BYTES);
    }

    fn pass(&mut self, len: usize) {
        self.advance(len, self.count_lines(len));
        self.buffer.copy_within(len..len + self.filled, 0);
    }

    fn hand_out(
        &mut self,
        block: &mut Block,
        mut layout: Layout,
        mut len: usize,
        context: &mut Context,
    ) -> Result<()> {
        let refuse = |cause| Error::Input(format!("{}: {cause}", self.place));
        if let Some(changed) = layout.changed_by(&self.buffer[..len]).map_err(refuse)? {
            layout = self.layout.insert(changed).clone();
        }
        let mut lines = self.count_lines(len);
        if lines > layout.max_lines() as u64
            && let Some(end) = memchr_iter(self.newline, &self.buffer).nth(layout.max_lines() - 1)
            && let shorter @ 1.. = layout.whole_records(&self.buffer[..=end], false)
        {
            (len, lines) = (shorter, self.count_lines(shorter));
        }
        if self.origin.is_none() {
            let chunk = || Start::Chunk(layout.clone(), self.buffer[..len].to_vec());
            let start = self.file.take().map_or_else(chunk, Start::File);
            self.origin = Some(WholeInput::origin(start, layout.index().to_vec(), context));
        }
        let encoding = context.options.encoding;
        block.begin(self.place.clone(), Work::Text { layout, len, encoding });
        self.advance(len, lines);
        std::mem::swap(&mut self.buffer, &mut block.chunk);
        self.buffer.resize(self.goal + 1, 0);
        self.buffer[..self.filled].copy_from_slice(&block.chunk[len..len + self.filled]);
        Ok(())
    }

    /// Hands out a block whose one row is bad.
    fn reject(&mut self, block: &mut Block, cause: String) -> Result<Step> {
        block.begin(self.place.clone(), Work::None);
        block.copy(&RecordList::default());
        block.bad_rows.push(BadRow { before: 0, place: self.place.clone(), cause });
        // Counting the fault as a byte keeps a resumed run from meeting it again.
        self.offset += 1;
        Ok(Step::Chunk)
    }
}
