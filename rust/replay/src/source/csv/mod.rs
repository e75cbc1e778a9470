//! Separated values: CSV, TSV and their kin.

mod decimal;
mod footer;
mod header;
mod record;
mod sniff;
mod window;

use std::sync::Arc;

use onepass_core::base::simd::vectors::{mask8x64, u8x64};
use onepass_core::base::simd::{Select, Simd, SimdBase, SimdMask};
use onepass_core::data::records::{Cell, Origin, Packed, Records, TILE};
use onepass_core::dispatch;

use super::block::Ledger;
use super::detect::BYTE_ORDER_MARK;
use super::encoding::NOT_UTF8;
use super::positions::Positions;
use super::wrong_width;
pub(super) use record::{Ending, Quoting, Syntax, unescaped};
pub(super) use sniff::sniff;
use window::Scanner;

/// How one file is written.
pub(super) struct Dialect {
    syntax: Syntax,
    names: Vec<String>,
    version: u64,
    /// By column, whether the leading rows have a word such as `Total` there.
    captioned: Vec<bool>,
    /// Whether the first column names the rows, as R and pandas write it.
    has_row_names: bool,
    /// The header as `Table::text` would hold it. Joined files repeat it.
    header: Vec<u8>,
    /// The columns whose numbers are not written as Rust reads them.
    respellings: Vec<(usize, decimal::Style)>,
}

impl Dialect {
    /// The columns that only name the rows.
    pub fn index(&self) -> &[String] {
        &self.names[..self.has_row_names.into()]
    }

    /// Why a row of `count` cells is bad.
    #[cold]
    fn fault(&self, count: usize, is_text: bool) -> String {
        let standard =
            if self.header.is_empty() { "the other rows have" } else { "the header has" };
        if is_text { wrong_width(count, standard, self.names.len()) } else { NOT_UTF8.into() }
    }

    /// How many bytes of `lines` are whole records. They are `last` if nothing can follow.
    pub fn whole_records(&self, lines: &[u8], last: bool) -> usize {
        let syntax = self.syntax;
        if last || !syntax.quotes || memchr::memchr(b'"', lines).is_none() {
            return lines.len();
        }
        let mut start = 0;
        loop {
            start = dispatch!(simd => regular_records(simd, syntax, lines, start));
            if start == lines.len() {
                return start;
            }
            match syntax.split(lines, start, false, |_, _| {}) {
                Ending::Whole(next) | Ending::Unclosed(next) => start = next,
                Ending::Open => return start,
            }
        }
    }
}

/// The start of the first irregular record from `start` on, or else the end.
#[inline(always)]
fn regular_records<S: Simd>(simd: S, syntax: Syntax, text: &[u8], mut start: usize) -> usize {
    let mut scanner = Scanner::default();
    for at in (start..text.len()).step_by(64) {
        let window = scanner.scan(simd, syntax, text, at);
        let ends = window.record_ends();
        start = if ends == 0 { start } else { at + 64 - ends.leading_zeros() as usize };
        if window.irregular != 0 {
            break;
        }
    }
    start
}

/// A block of rows that all have the same columns.
#[derive(Default)]
pub struct Table {
    pub(super) origin: Option<Arc<dyn Origin>>,
    dialect: Option<Arc<Dialect>>,
    /// The cells without quotes or padding, each followed by one delimiter.
    text: Vec<u8>,
    /// Where each cell starts in `text`, and where one more would.
    starts: Positions,
    /// The first cell of each good record.
    records: Vec<u32>,
}

/// The start of the record that is being split.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// In the chunk.
    at: usize,
    line: u32,
    cell: usize,
}

impl Table {
    pub(super) fn parse(&mut self, chunk: &[u8], dialect: Arc<Dialect>, ledger: &mut Ledger) {
        if self.text.len() < chunk.len() + 128 {
            self.text.resize(chunk.len() + 128, 0);
        }
        self.starts.truncate(0);
        self.starts.push(0);
        self.records.clear();
        let mut cursor = Cursor::default();
        while cursor.at < chunk.len() {
            dispatch!(simd => self.split_regular(simd, chunk, &dialect, &mut cursor, ledger));
            self.starts.truncate(cursor.cell + 1);
            if cursor.at < chunk.len() {
                self.split_one(chunk, &dialect, &mut cursor, ledger);
            }
        }
        for &first in &self.records {
            for &(column, style) in &dialect.respellings {
                let bounds = &self.starts[first as usize + column..];
                style.respell(&mut self.text[bounds[0] as usize..bounds[1] as usize - 1]);
            }
        }
        self.dialect = Some(dialect);
    }

    pub(super) fn shrink(&mut self) {
        self.starts.shrink();
    }

    /// Splits records until one is irregular.
    #[inline(always)]
    fn split_regular<S: Simd>(
        &mut self,
        simd: S,
        chunk: &[u8],
        dialect: &Dialect,
        cursor: &mut Cursor,
        ledger: &mut Ledger,
    ) {
        let mut scanner = Scanner::default();
        let syntax = dialect.syntax;
        let mut written = self.starts[cursor.cell] as usize;
        for at in (cursor.at..chunk.len()).step_by(64) {
            let window = scanner.scan(simd, syntax, chunk, at);
            let mut bytes = window.bytes;
            let mut delimiters = window.delimiters;
            if window.dropped != 0 {
                let retained = mask8x64::from_bitmask(simd, !window.dropped);
                let marks = mask8x64::from_bitmask(simd, delimiters)
                    .select(u8x64::splat(simd, 1), u8x64::splat(simd, 0));
                bytes = bytes.compress(retained);
                delimiters = marks.compress(retained).simd_eq(1).to_bitmask();
            }
            bytes.store_slice(&mut self.text[written..written + 64]);
            let cells = self.starts.len();
            self.starts.push_bits(simd, delimiters, written as u32 + 1);
            written += window.dropped.count_zeros() as usize;

            let mut ends = window.record_ends();
            while ends != 0 {
                let before = window.delimiters & (ends - 1) & !ends;
                self.accept(dialect, *cursor, cells + before.count_ones() as usize, ledger);
                cursor.cell = cells + before.count_ones() as usize;
                cursor.at = at + ends.trailing_zeros() as usize + 1;
                cursor.line += 1;
                ends &= ends - 1;
            }
            if window.irregular != 0 {
                break;
            }
        }
    }

    fn split_one(
        &mut self,
        chunk: &[u8],
        dialect: &Dialect,
        cursor: &mut Cursor,
        ledger: &mut Ledger,
    ) {
        let syntax = dialect.syntax;
        let mut written = self.starts[cursor.cell] as usize;
        let ending = syntax.split(chunk, cursor.at, true, |cell, quoting| {
            for byte in unescaped(cell, quoting).chain([syntax.separator]) {
                self.text[written] = byte;
                written += 1;
            }
            self.starts.push(written as u32);
        });
        let end = self.starts.len() - 1;
        let next = match ending {
            Ending::Whole(next) | Ending::Unclosed(next) => next,
            Ending::Open => chunk.len(),
        };
        if ending == Ending::Whole(next) {
            self.accept(dialect, *cursor, end, ledger);
        } else {
            let cause = "a quote is opened and not closed; if quotes are plain text here, use \
                         --no-quotes";
            ledger.reject(cursor.line, cause.into());
        }
        let lines = memchr::memchr_iter(syntax.newline, &chunk[cursor.at..next]).count();
        *cursor = Cursor { at: next, line: cursor.line + lines as u32, cell: end };
    }

    /// Takes the cells from the cursor up to `end` as a record, a bad row, or nothing.
    #[inline(always)]
    fn accept(&mut self, dialect: &Dialect, cursor: Cursor, end: usize, ledger: &mut Ledger) {
        let row = &self.text[self.starts[cursor.cell] as usize..self.starts[end] as usize - 1];
        let (count, width) = (end - cursor.cell, dialect.names.len());
        let empty = row.len() + 1 == count;
        if empty || row.strip_prefix(BYTE_ORDER_MARK).unwrap_or(row) == dialect.header {
            return;
        }
        let is_text = ledger.undecodable.is_empty() || str::from_utf8(row).is_ok();
        if count == width && is_text {
            self.records.push(cursor.cell as u32);
            ledger.lines.push(cursor.line);
        } else if count == width || !is_comment(row) {
            ledger.reject(cursor.line, dialect.fault(count, is_text));
        }
    }
}

/// Whether a line of the wrong width is a remark: a `#` or `%`, alone or before a space.
fn is_comment(row: &[u8]) -> bool {
    matches!(row, [b'#' | b'%'] | [b'#' | b'%', b' ', ..])
}

impl Records for Table {
    const IS_TABLE: bool = true;

    fn fields(&self) -> &[String] {
        self.dialect.as_ref().map_or(&[], |dialect| &dialect.names)
    }

    #[inline]
    fn cell(&self, record: usize, field: usize) -> Cell<'_> {
        let cell = self.records[record] as usize + field;
        Cell::Text(&self.text[self.starts[cell] as usize..self.starts[cell + 1] as usize - 1])
    }

    #[inline]
    fn origin(&self) -> Option<&Arc<dyn Origin>> {
        self.origin.as_ref()
    }

    fn fields_version(&self) -> u64 {
        self.dialect.as_ref().map_or(0, |dialect| dialect.version)
    }

    fn len(&self) -> usize {
        self.records.len()
    }

    #[inline(always)]
    fn tile(&self, field: usize, first: usize) -> Option<(u64, Packed<'_>)> {
        let cells = &self.records[first..self.len().min(first + TILE)];
        let packed = Packed::Text { text: &self.text, starts: &self.starts[field..], cells };
        Some((u64::MAX >> (TILE - cells.len()), packed))
    }

    #[inline(always)]
    fn visit<'a>(&'a self, record: usize, mut visit: impl FnMut(usize, Cell<'a>)) {
        let first = self.records[record] as usize;
        let text = &self.text[..];
        let mut start = self.starts[first] as usize;
        for (field, &next) in self.starts[first + 1..][..self.fields().len()].iter().enumerate() {
            visit(field, Cell::Text(&text[start..next as usize - 1]));
            start = next as usize;
        }
    }
}
