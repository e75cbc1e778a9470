//! A chunk of input and the records parsed from it.

use std::fmt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::csv::Table;
use super::frames::{Columns, Frame, Ticket};
use super::positions::Positions;
use super::text::Layout;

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
}

impl Ledger {
    /// Keeps the open record of `list`, or drops it as a bad row.
    #[inline(always)]
    pub fn close(&mut self, list: &mut RecordList, outcome: Result<(), String>, line: u32) {
        match outcome {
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
    /// Parse so many bytes of the chunk.
    Text(Layout, usize),
    Batch(RecordBatch, Arc<Columns>),
    Parquet(Ticket),
}

/// The records of a block. Match it once, with [`with_records!`](crate::with_records).
pub enum Parsed {
    /// Separated values.
    Table(Table),
    /// JSON Lines, libsvm, Vowpal Wabbit text and dicts.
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
    pub(super) work: Work,
    pub(super) parsed: Parsed,
    pub(super) start: Place,
    pub(super) end: Position,
    pub(super) done: u64,
    pub(super) bad_rows: Vec<BadRow>,
    ledger: Ledger,
    /// Room for a parser of lines.
    marks: Positions,
}

impl Default for Block {
    fn default() -> Self {
        Self {
            chunk: Vec::new(),
            work: Work::None,
            parsed: Parsed::List(RecordList::default()),
            start: Place { input: "".into(), unit: "line", number: 1 },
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
        (self.start, self.work) = (start, work);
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
        let ledger = &mut self.ledger;
        let refuse = |cause| Error::Input(format!("{}: {cause}", self.start.input));
        match std::mem::take(&mut self.work) {
            Work::None => {}
            Work::Text(Layout::Table(dialect), len) => {
                reuse!(self.parsed, Table).parse(&self.chunk[..len], dialect, ledger);
            }
            Work::Text(Layout::Lines(parse), len) => {
                let marks = &mut self.marks;
                reuse!(self.parsed, List)
                    .parse(&mut self.chunk, len, |text, list| parse(text, marks, list, ledger));
            }
            Work::Batch(batch, columns) => {
                reuse!(self.parsed, Frame).load_batch(&columns, &batch).map_err(refuse)?;
            }
            Work::Parquet(ticket) => {
                let (arrays, frame) =
                    (ticket.decode().map_err(refuse)?, reuse!(self.parsed, Frame));
                frame.load(ticket.columns(), arrays.iter(), ticket.len).map_err(refuse)?;
            }
        }
        for (before, line, cause) in ledger.faults.drain(..) {
            let place = Place { number: self.start.number + u64::from(line), ..self.start.clone() };
            self.bad_rows.push(BadRow { before, place, cause });
        }
        Ok(())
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
