//! Log readers.
//!
//! [`Source::read`] is the sequential, cheap step: it hands out the next chunk of whole records.
//! [`Block::parse`] does the rest on any thread. Records do not depend on where chunks end.

mod block;
mod csv;
mod detect;
mod encoding;
mod frames;
mod input;
mod layout;
mod learned;
mod lines;
mod options;
mod origin;
mod positions;
mod stream;
mod text;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::model::FileMark;
use onepass_core::{Error, Result};
use rustc_hash::FxHashSet;

pub use block::{BadRow, Block, Parsed, Place, Position};
pub use csv::Table;
pub use encoding::Encoding;
pub use frames::{Batches, Feed, Frame, ticks_per_second};
use input::Reader;
pub use input::{Input, Shard};
pub(crate) use lines::decisions;
pub use options::{Format, MAX_COLUMNS, MAX_DEPTH, MAX_RECORD_BYTES, Options};

use crate::with_records;

/// The most rows in a block, however short they are: each may grow wide when it is encoded.
const BLOCK_ROWS: usize = 4096;
/// How long a live pipe is given to fill the sample, from its first record.
const SAMPLE_PATIENCE: Duration = Duration::from_secs(1);
/// After a block of fewer rows than this, a pipe gets so long to fill. Each block of the sample
/// keeps its buffers, so there must not be one for every row.
const TRICKLE: (usize, Duration) = (64, Duration::from_millis(5));
/// The sample ends early once its records reach this [`RecordList::size`].
const SAMPLE_SIZE: usize = 8 << 20;
/// It also ends once its blocks hold so much text, which need not be in good records.
const SAMPLE_TEXT_BYTES: usize = 16 << 20;
/// The sample ends early after so many bad rows.
const SAMPLE_BAD_ROWS: usize = 10_000;

/// What [`Source::read`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The block holds a new chunk.
    Chunk,
    /// A pipe has been quiet for a moment. Flush, look for Ctrl-C and call again.
    Idle,
    /// There is no more input.
    End,
}

/// The fields to which the format itself gives a meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Roles {
    /// The label.
    pub label: Option<&'static str>,
    /// The weight of the row; 1 where it is left out.
    pub weight: Option<&'static str>,
    /// A score to add to the model's; 0 where it is left out.
    pub initial: Option<&'static str>,
    /// The name of the row.
    pub tag: Option<&'static str>,
    /// The query that the row answers. It is no feature.
    pub group: Option<&'static str>,
    /// Whether its rows are logged decisions, of several records each.
    pub has_decisions: bool,
}

type Selection = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// What the readers of one source share.
#[derive(Default)]
struct Context {
    options: Arc<Options>,
    selection: Option<Selection>,
    /// The hash of samples of every file, if positions carry fingerprints.
    fingerprint: Option<u64>,
    /// The roles of the first text file.
    roles: Option<Roles>,
    /// Whether the tables so far had a header.
    headed: Option<bool>,
    /// A column that a table without a header may lack, and the width of one that does.
    optional: Option<(usize, usize)>,
    notes: Vec<String>,
}

impl Context {
    fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

/// Some inputs, read one after the other.
pub struct Source {
    inputs: Vec<Input>,
    /// The size of each input, if it is a file.
    sizes: Vec<Option<u64>>,
    /// The input being read.
    current: usize,
    /// The size of those before it.
    finished: u64,
    reader: Option<Reader>,
    /// Blocks that were read for the sample and are yet to be handed out.
    pending: VecDeque<Block>,
    /// The marks of the files, if they are kept.
    marks: Option<Vec<FileMark>>,
    has_passed_over: bool,
    context: Context,
}

impl Source {
    /// Checks that the files exist. Nothing is read yet.
    pub fn open(inputs: Vec<Input>, options: impl Into<Arc<Options>>) -> Result<Self> {
        let options = options.into();
        options.check()?;
        Ok(Self {
            sizes: inputs.iter().map(Input::size).collect::<Result<_>>()?,
            inputs,
            current: 0,
            finished: 0,
            reader: None,
            pending: VecDeque::new(),
            marks: None,
            has_passed_over: false,
            context: Context { options, ..Context::default() },
        })
    }

    /// Says which fields are needed. Others may be left out of the blocks that are read later.
    pub fn select(&mut self, needed: impl Fn(&str) -> bool + Send + Sync + 'static) {
        for block in &mut self.pending {
            if let Parsed::Frame(frame) = &mut block.parsed {
                frame.unreadable.retain(|(column, _)| needed(column));
            }
        }
        self.context.selection = Some(Arc::new(needed));
    }

    /// Has a table of `width` columns and no header pass over the number `column` in naming them.
    /// Call it before anything is read.
    pub fn allow_without(&mut self, column: usize, width: usize) {
        self.context.optional = Some((column, width));
    }

    /// Gives positions a fingerprint. Call it before anything is read.
    pub fn track(&mut self) {
        self.context.fingerprint.get_or_insert_with(|| input::fingerprint(&self.inputs));
    }

    /// Moves to a position that a tracked source gave, unless the input has changed since. Call
    /// it before anything is read.
    pub fn resume(&mut self, at: &Position, interrupted: &mut dyn FnMut() -> bool) -> Result<()> {
        self.track();
        if *at == Position::default() {
            return Ok(());
        }
        self.current = at.input.min(self.inputs.len());
        self.finished = self.sizes[..self.current].iter().flatten().sum();
        let mut block = Block::default();
        while block.end.offset < at.offset && self.read_current(&mut block, at.offset)? != Step::End
        {
            if interrupted() {
                return Err(Error::Interrupted);
            }
        }
        if block.end != *at {
            return Err(Error::Input(
                "the input has changed since the checkpoint was saved; give the same files in \
                 the same order, or start afresh"
                    .into(),
            ));
        }
        Ok(())
    }

    /// A copy of the next `rows` good records, which [`Self::read`] will still hand out. There
    /// are fewer if they are huge, or if a live pipe is slow to bring them.
    pub fn sample(
        &mut self,
        rows: usize,
        interrupted: &mut dyn FnMut() -> bool,
    ) -> Result<RecordList> {
        let mut sample = RecordList::default();
        let mut since = None;
        let mut blocks = 0;
        let mut bad_rows = 0;
        let mut text_bytes = 0;
        while sample.len() < rows
            && sample.size() < SAMPLE_SIZE
            && bad_rows < SAMPLE_BAD_ROWS
            && text_bytes < SAMPLE_TEXT_BYTES
        {
            if interrupted() {
                return Err(Error::Interrupted);
            }
            let Some(block) = self.pending.get(blocks) else {
                if since.is_some_and(|t: Instant| t.elapsed() > SAMPLE_PATIENCE) && self.is_live() {
                    break;
                }
                let mut block = Block::default();
                match self.read_next(&mut block)? {
                    Step::Chunk => {
                        block.load()?;
                        if block.is_empty() && block.bad_rows.is_empty() {
                            continue;
                        }
                        block.shrink();
                        if self.is_live() && block.len() < TRICKLE.0 {
                            std::thread::sleep(TRICKLE.1);
                        }
                        self.pending.push_back(block);
                    }
                    Step::Idle => {}
                    Step::End => break,
                }
                continue;
            };
            sample.declare(block.declared_fields());
            let chosen = 0..block.len().min(rows - sample.len());
            with_records!(block, records => sample.extend_from(records, chosen, SAMPLE_SIZE));
            since.get_or_insert_with(Instant::now);
            blocks += 1;
            bad_rows += block.bad_rows.len();
            text_bytes += block.text_len;
        }
        Ok(sample)
    }

    /// Fills `block` with the next chunk, to be parsed before use.
    pub fn read(&mut self, block: &mut Block) -> Result<Step> {
        match self.pending.pop_front() {
            Some(sampled) => {
                *block = sampled;
                Ok(Step::Chunk)
            }
            None => self.read_next(block),
        }
    }

    fn read_next(&mut self, block: &mut Block) -> Result<Step> {
        while self.current < self.inputs.len() {
            let step = self.read_current(block, u64::MAX)?;
            if step != Step::End {
                return Ok(step);
            }
            self.mark_growth();
            self.finished += self.sizes[self.current].unwrap_or(0);
            self.current += 1;
            self.reader = None;
        }
        Ok(Step::End)
    }

    fn read_current(&mut self, block: &mut Block, until: u64) -> Result<Step> {
        let Some(input) = self.inputs.get_mut(self.current) else { return Ok(Step::End) };
        let reader = match &mut self.reader {
            Some(reader) => reader,
            None if input.size()? < self.sizes[self.current] => {
                return Err(shrunk(&input.path().unwrap_or(Path::new("")).to_string_lossy()));
            }
            None => self.reader.insert(input.open(&self.context)?),
        };
        let step = reader.read(block, &mut self.context, until)?;
        if step == Step::Chunk {
            let progress = reader.progress();
            let fingerprint = self.context.fingerprint.map_or(0, |files| files ^ progress.hash);
            block.end = Position { input: self.current, offset: progress.offset, fingerprint };
            block.origin = reader.origin();
            block.done = self.finished + progress.bytes;
        }
        Ok(step)
    }

    /// The fields that the format defines. They are known after the sample or the first chunk.
    pub fn roles(&self) -> Result<Roles> {
        if self.has_decisions() {
            return Err(Error::Input(
                "this log holds actions and their costs, which only a bandit takes; replay it to \
                 one, such as squarecb"
                    .into(),
            ));
        }
        Ok(self.context.roles.unwrap_or_default())
    }

    /// Whether the format is one of logged decisions, which is known as soon as the roles are.
    pub fn has_decisions(&self) -> bool {
        self.context.roles.is_some_and(|roles| roles.has_decisions)
    }

    /// The bytes of all the inputs as stored, if they are files.
    pub fn total(&self) -> Option<u64> {
        self.sizes.iter().copied().sum()
    }

    /// Whether an input is a pipe, whose rows should be answered as they come.
    pub fn is_live(&self) -> bool {
        let pipe = |(input, size): (&Input, &Option<u64>)| input.is_bytes() && size.is_none();
        self.inputs.iter().zip(&self.sizes).any(pipe)
    }

    /// The files that are read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.inputs.iter().filter_map(Input::path)
    }

    /// Whether reading may run the caller's own code, and so belongs on the caller's thread.
    pub fn needs_caller(&self) -> bool {
        !self.inputs.iter().all(Input::is_bytes)
    }

    /// What has been inferred so far that a user should know.
    pub fn notes(&self) -> &[String] {
        &self.context.notes
    }

    /// The parts that can be read apart, in order: files, and the row groups of Parquet files.
    pub fn shards(&self) -> Result<Vec<Shard>> {
        let shards: Result<Vec<_>> =
            self.inputs.iter().map(|input| input.shards(&self.context.options)).collect();
        Ok(shards?.concat())
    }
}

/// The error for a file that has become shorter since the source was opened.
fn shrunk(name: &str) -> Error {
    Error::Input(format!(
        "{name}: the file shrank while it was read, so rows may be lost; read a copy, or a log \
         that has been rotated already"
    ))
}

/// Refuses columns that are too many, or cannot be told apart.
fn check_names(names: &[String]) -> Result<(), String> {
    if names.len() > MAX_COLUMNS {
        return Err(format!("there are more than {MAX_COLUMNS} columns, the limit"));
    }
    let mut seen = FxHashSet::default();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!("two columns are named {name:?}; rename one")),
        None => Ok(()),
    }
}

/// The cause of a bad row of `count` cells, where `standard` says that there are `width`.
#[cold]
fn wrong_width(count: usize, standard: &str, width: usize) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("found {count} field{plural}, but {standard} {width}")
}

/// The start of some input, quoted and safe to print.
fn excerpt(text: &[u8]) -> String {
    let shown = &text[..text.len().min(60)];
    let more = if shown.len() < text.len() { "…" } else { "" };
    format!("{:?}", String::from_utf8_lossy(shown) + more)
}
