//! A chunk of input and the records parsed from it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Origin, Records};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::csv::Table;
use super::encoding::{Encoding, NOT_UTF8, undecodable_lines};
use super::frames::{Columns, Frame, Ticket};
use super::layout::Layout;
use super::positions::Positions;
use super::text::CHUNK_BYTES;

/// Where a record stands in the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The file, or a word for what was given instead.
    pub input: Arc<str>,
    /// "line" in text, which counts from 1, and otherwise "row", which counts from 0.
    pub unit: &'static str,
    /// The number of the line or row.
    pub number: u64,
}

impl Default for Place {
    fn default() -> Self {
        Self { input: "".into(), unit: "line", number: 1 }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}, {} {}", self.input, self.unit, self.number)
    }
}

/// A row that could not be read. It is not among the records of its block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadRow {
    /// The index that the next good record has in the block.
    pub before: usize,
    /// Where it starts.
    pub place: Place,
    /// What is wrong with it.
    pub cause: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.place, self.cause)
    }
}

/// A point between two records, from which a source can resume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// Which of the inputs.
    pub input: usize,
    /// The bytes (after decompression) or rows of that input that lie before the point.
    pub offset: u64,
    /// A hash of those, and of samples of every input file.
    pub fingerprint: u64,
}

/// Where a parser notes the lines of good and bad records, counted from the start of its chunk.
#[derive(Default)]
pub(super) struct Ledger {
    pub lines: Vec<u32>,
    faults: Vec<(usize, u32, String)>,
    /// The lines that are not UTF-8, in order.
    pub undecodable: Vec<u32>,
}

impl Ledger {
    /// Keeps the open record of `list`, or drops it as a bad row.
    #[inline(always)]
    pub fn close(&mut self, list: &mut RecordList, outcome: Result<(), String>, line: u32) {
        let is_text = self.undecodable.binary_search(&line).is_err();
        match if is_text { outcome } else { Err(NOT_UTF8.into()) } {
            Ok(()) => {
                list.end_record();
                self.lines.push(line);
            }
            Err(cause) => {
                list.drop_open_record();
                self.reject(line, cause);
            }
        }
    }

    /// Keeps the records that `list` has gained from these `lines`, or drops them as one bad row.
    #[inline]
    pub fn close_event(
        &mut self,
        list: &mut RecordList,
        outcome: Result<(), String>,
        lines: Range<u32>,
    ) {
        let next = self.undecodable.partition_point(|&line| line < lines.start);
        let is_text = self.undecodable.get(next).is_none_or(|line| !lines.contains(line));
        match if is_text { outcome } else { Err(NOT_UTF8.into()) } {
            Ok(()) => self.lines.resize(list.len(), lines.start),
            Err(cause) => {
                list.truncate(self.lines.len());
                self.reject(lines.start, cause);
            }
        }
    }

    #[cold]
    pub fn reject(&mut self, line: u32, cause: String) {
        self.faults.push((self.lines.len(), line, cause));
    }
}

/// What is left to do before a block has records.
#[derive(Default)]
pub(super) enum Work {
    #[default]
    None,
    /// Parse the first `len` bytes of the chunk, which came in this `encoding`.
    Text {
        layout: Layout,
        len: usize,
        encoding: Encoding,
    },
    Batch(RecordBatch, Arc<Columns>),
    Parquet(Ticket),
}

/// The records of a block. Match it once, with [`with_records!`](crate::with_records).
pub enum Parsed {
    /// Separated values.
    Table(Table),
    /// JSON Lines, libsvm, libffm, Vowpal Wabbit text and dicts.
    List(RecordList),
    /// Arrow data and Parquet.
    Frame(Frame),
}

/// Runs an expression with `records` bound to the statically typed [`Records`] of a block.
#[macro_export]
macro_rules! with_records {
    ($block:expr, $records:pat => $body:expr) => {
        match $block.records() {
            $crate::source::Parsed::Table($records) => $body,
            $crate::source::Parsed::List($records) => $body,
            $crate::source::Parsed::Frame($records) => $body,
        }
    };
}

/// Filled by [`Source::read`](super::Source::read), then parsed on any thread. Reuse it.
pub struct Block {
    pub(super) chunk: Vec<u8>,
    /// The bytes of text that the records came from.
    pub(super) text_len: usize,
    pub(super) work: Work,
    pub(super) parsed: Parsed,
    pub(super) start: Place,
    pub(super) origin: Option<Arc<dyn Origin>>,
    pub(super) end: Position,
    pub(super) done: u64,
    pub(super) bad_rows: Vec<BadRow>,
    ledger: Ledger,
    /// Scratch space for a parser of lines.
    marks: Positions,
}

impl Default for Block {
    fn default() -> Self {
        Self {
            chunk: Vec::new(),
            text_len: 0,
            work: Work::None,
            parsed: Parsed::List(RecordList::default()),
            start: Place::default(),
            origin: None,
            end: Position::default(),
            done: 0,
            bad_rows: Vec::new(),
            ledger: Ledger::default(),
            marks: Positions::default(),
        }
    }
}

/// The given variant of `parsed`, which keeps its buffers if it was of that kind already.
macro_rules! reuse {
    ($parsed:expr, $variant:ident) => {{
        if !matches!($parsed, Parsed::$variant(_)) {
            $parsed = Parsed::$variant(Default::default());
        }
        let Parsed::$variant(records) = &mut $parsed else { unreachable!() };
        records
    }};
}

impl Block {
    pub(super) fn begin(&mut self, start: Place, work: Work) {
        self.text_len = if let Work::Text { len, .. } = work { len } else { 0 };
        self.start = start;
        self.work = work;
        self.bad_rows.clear();
        self.ledger.lines.clear();
    }

    /// Takes a copy of records that need no parsing.
    pub(super) fn copy(&mut self, records: &RecordList) {
        reuse!(self.parsed, List).copy_from(records);
    }

    /// The fields that the input declares, whether or not a record has a value for them.
    pub(super) fn declared_fields(&self) -> &[String] {
        match &self.parsed {
            Parsed::List(list) => list.fixed_fields(),
            _ => self.fields(),
        }
    }

    /// Turns the chunk into records. A second call does nothing.
    pub fn parse(&mut self) -> Result<()> {
        self.load()?;
        match &self.parsed {
            Parsed::Frame(frame) if let Some((column, cause)) = frame.unreadable.first() => {
                let input = &self.start.input;
                Err(Error::Input(format!(
                    "{input}: column {column:?}: {cause}; convert or ignore it"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Parses, and bears with unreadable columns: a sample is taken before they can be deselected.
    pub(super) fn load(&mut self) -> Result<()> {
        let input = self.start.input.clone();
        let refuse = |cause| Error::Input(format!("{input}: {cause}"));
        match std::mem::take(&mut self.work) {
            Work::None => {}
            Work::Text { layout, len, encoding } => self.parse_text(layout, len, encoding),
            Work::Batch(batch, columns) => {
                reuse!(self.parsed, Frame).load_batch(&columns, &batch).map_err(refuse)?;
            }
            Work::Parquet(ticket) => {
                let arrays = ticket.decode().map_err(refuse)?;
                let frame = reuse!(self.parsed, Frame);
                frame.load(ticket.columns(), arrays.iter(), ticket.len).map_err(refuse)?;
            }
        }
        *match &mut self.parsed {
            Parsed::Table(table) => &mut table.origin,
            Parsed::List(list) => &mut list.origin,
            Parsed::Frame(frame) => &mut frame.origin,
        } = self.origin.clone();
        for (before, line, cause) in self.ledger.faults.drain(..) {
            let place = Place { number: self.start.number + u64::from(line), ..self.start.clone() };
            self.bad_rows.push(BadRow { before, place, cause });
        }
        Ok(())
    }

    fn parse_text(&mut self, layout: Layout, len: usize, encoding: Encoding) {
        let Self { chunk, ledger, marks, .. } = self;
        let newline = chunk[len - 1];
        ledger.undecodable = match encoding {
            Encoding::Bytes => Vec::new(),
            Encoding::Standard(_) => undecodable_lines(&chunk[..len], newline),
        };
        match layout {
            Layout::Table(dialect) => {
                reuse!(self.parsed, Table).parse(&chunk[..len], dialect, ledger);
            }
            Layout::Arff(attributes) => {
                reuse!(self.parsed, List)
                    .parse(chunk, len, |text, list| attributes.parse(text, list, ledger))
            }
            Layout::W3c(fields) => reuse!(self.parsed, List)
                .parse(chunk, len, |text, list| fields.parse(text, list, ledger)),
            Layout::Lines(parse) | Layout::Paragraphs(parse) => {
                reuse!(self.parsed, List)
                    .parse(chunk, len, |text, list| parse(text, marks, list, ledger))
            }
        }
    }

    /// Gives back the buffers that a short chunk leaves mostly empty, since the sample may hold
    /// thousands of those.
    pub(super) fn shrink(&mut self) {
        if self.text_len < CHUNK_BYTES / 2 {
            self.chunk = Vec::new();
            self.marks = Positions::default();
            match &mut self.parsed {
                Parsed::Table(table) => table.shrink(),
                Parsed::List(list) => list.shrink(),
                Parsed::Frame(_) => {}
            }
        }
    }

    /// The records, once parsed.
    pub fn records(&self) -> &Parsed {
        &self.parsed
    }

    /// The number of good records, once parsed.
    pub fn len(&self) -> usize {
        with_records!(self, records => records.len())
    }

    /// Whether there is no good record.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The names of the fields, once parsed.
    pub fn fields(&self) -> &[String] {
        with_records!(self, records => records.fields())
    }

    /// The position of a field among those.
    pub fn field(&self, name: &str) -> Option<usize> {
        with_records!(self, records => records.find_field(name))
    }

    /// The first cell of one field of a record.
    #[inline]
    pub fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        with_records!(self, records => records.cell(record, field))
    }

    /// The records that have several cells of one field.
    pub fn lists(&self, field: usize) -> Vec<usize> {
        match &self.parsed {
            Parsed::Table(_) => Vec::new(),
            Parsed::List(list) => list.lists(field),
            Parsed::Frame(frame) => frame.lists(field),
        }
    }

    /// Where a record starts.
    pub fn place(&self, record: usize) -> Place {
        let offset = self.ledger.lines.get(record).map_or(record as u64, |&line| line.into());
        Place { number: self.start.number + offset, ..self.start.clone() }
    }

    /// The rows that could not be read, in order.
    pub fn bad_rows(&self) -> &[BadRow] {
        &self.bad_rows
    }

    /// The point just after this block.
    pub fn end(&self) -> Position {
        self.end
    }

    /// How much of [`Source::total`](super::Source::total) had been read with this block.
    pub fn done(&self) -> u64 {
        self.done
    }
}
