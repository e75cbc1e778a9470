//! Works out how a table is written from its first lines.

use onepass_core::data::records::new_version;
use rustc_hash::{FxHashMap, FxHashSet};

use super::decimal::{self, Style};
use super::header::{self, is_expected, is_number};
use super::record::{Ending, Quoting, Syntax, unescaped};
use super::{Dialect, footer};
use crate::source::encoding::NOT_UTF8;
use crate::source::{Context, Encoding, MAX_COLUMNS, Options, check_names};

/// In order of preference, where they fit equally well.
const SEPARATORS: [u8; 4] = *b"\t;,|";
const SAMPLE_ROWS: usize = 1000;
/// The most lines that a title may have.
pub const TITLE_ROWS: usize = 100;

/// A row that is not blank.
pub struct Row<'a> {
    pub cells: Vec<&'a [u8]>,
    start: usize,
    end: usize,
}

impl Row<'_> {
    pub fn with_empty_first_cell(&self) -> Self {
        Self { cells: [&[&b""[..]], &self.cells[..]].concat(), ..*self }
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn is_comment(&self) -> bool {
        matches!(self.cells[0].first(), Some(b'#' | b'%'))
    }
}

/// The first lines as one syntax reads them.
struct Candidate<'a> {
    syntax: Syntax,
    rows: Vec<Row<'a>>,
    /// The commonest number of cells, and how many rows have it.
    width: usize,
    agreeing: usize,
    /// Cells that are enclosed in quotes, and cells that only start with one.
    enclosed: usize,
    stray: usize,
}

impl<'a> Candidate<'a> {
    fn new(head: &'a [u8], syntax: Syntax) -> Self {
        let mut rows = Vec::new();
        let mut start = 0;
        let (mut enclosed, mut stray) = (0, 0);
        while start < head.len() && rows.len() < SAMPLE_ROWS {
            let mut cells = Vec::with_capacity(rows.last().map_or(0, |row: &Row| row.cells.len()));
            let ending = syntax.split(head, start, false, |cell, quoting| {
                enclosed += usize::from(matches!(quoting, Quoting::Enclosed | Quoting::Escaped));
                stray += usize::from(quoting == Quoting::Stray);
                if cells.len() <= MAX_COLUMNS {
                    cells.push(cell);
                }
            });
            let (Ending::Whole(end) | Ending::Unclosed(end)) = ending else { break };
            let row = Row { cells, start, end };
            if ending != Ending::Whole(end) {
                stray += 1;
            } else if row.filled() > 0 {
                rows.push(row);
            }
            start = end;
        }
        let mut counts = FxHashMap::<usize, usize>::default();
        for row in &rows {
            *counts.entry(row.cells.len()).or_default() += 1;
        }
        // Titles and remarks have one cell, and may outnumber the rows of a short table.
        let rank = |&(width, count): &(usize, usize)| (width > 1 && count > 1, count, width);
        let (width, agreeing) = counts.into_iter().max_by_key(rank).unwrap_or((1, 0));
        Self { syntax, rows, width, agreeing, enclosed, stray }
    }

    fn cells(&self) -> impl Iterator<Item = &'a [u8]> {
        self.rows.iter().flat_map(|row| row.cells.iter().copied())
    }

    fn names(&self, expected: &FxHashSet<&[u8]>) -> bool {
        let named =
            |row: &Row| row.cells.iter().any(|cell| is_expected(cell, self.width, expected));
        self.rows.iter().take(TITLE_ROWS).any(|row| row.cells.len() > 1 && named(row))
    }

    /// The candidate that makes the best table of `head`.
    fn best(head: &'a [u8], newline: u8, options: &Options, expected: &FxHashSet<&[u8]>) -> Self {
        let read = |separator| {
            let syntax = Syntax { separator, newline, quotes: options.quotes.unwrap_or(true) };
            let candidate = Self::new(head, syntax);
            // Many writers of tab-separated text neither quote cells nor escape quotes.
            let unescaped = separator == b'\t' && candidate.stray * 4 > candidate.enclosed;
            match options.quotes {
                None if unescaped => Self::new(head, Syntax { quotes: false, ..syntax }),
                _ => candidate,
            }
        };
        if let Some(separator) = options.separator {
            return read(separator as u8);
        }
        let present = SEPARATORS.into_iter().rev().filter(|&s| memchr::memchr(s, head).is_some());
        let tables = present.map(read).filter(|candidate| {
            candidate.width > 1
                && (candidate.agreeing * 2 >= candidate.rows.len() || candidate.names(expected))
        });
        tables
            .max_by_key(|candidate| (candidate.names(expected), candidate.agreeing))
            .unwrap_or_else(|| {
                let spaced = read(b' ');
                let numeric = spaced.cells().filter(|cell| is_number(cell)).count() * 3
                    > spaced.cells().count();
                let regular = spaced.width > 1 && spaced.agreeing * 2 > spaced.rows.len();
                let quoted = spaced.enclosed > spaced.rows.len();
                let is_table = regular && (numeric || quoted || spaced.names(expected));
                if is_table { spaced } else { read(b',') }
            })
    }
}

/// The dialect of a table that starts with the whole lines `head`, and where its rows start.
/// If the first bytes are `skipped`, they were its header.
pub fn sniff(
    head: &[u8],
    skipped: usize,
    newline: u8,
    context: &mut Context,
) -> Result<(Dialect, usize), String> {
    let options = &context.options;
    let expected = options.expected.iter().map(String::as_bytes).collect();
    let head = &head[skipped..];
    let candidate = Candidate::best(head, newline, options, &expected);
    let syntax = candidate.syntax;
    let rows = footer::without_totals(&candidate.rows);
    if rows.iter().take(TITLE_ROWS).any(|row| row.cells.len() > MAX_COLUMNS) {
        return Err(format!("there are more than {MAX_COLUMNS} columns, the limit"));
    }
    let header = if skipped > 0 {
        None
    } else {
        header::find(rows, candidate.width, options.header, &expected).or_else(|doubt| {
            // A short file takes after the files before it.
            let settled =
                options.header.is_none() && context.headed == Some(false) && rows.len() < 10;
            if settled { Ok(None) } else { Err(doubt) }
        })?
    };
    let body = &rows[header.map_or(0, |at| at + 1)..];
    let respellings = decimal::styles(body, candidate.width, syntax.separator, options.decimal)?;
    let mut dialect = Dialect {
        syntax,
        names: Vec::new(),
        version: new_version(),
        captioned: footer::captioned_columns(body, candidate.width),
        has_row_names: false,
        header: Vec::new(),
        respellings,
    };
    let mut notes = Vec::new();
    let start = if let Some(at) = header {
        dialect.name_columns(head, &rows[at], &rows[at + 1..])?;
        if options.encoding != Encoding::Bytes && str::from_utf8(&dialect.header).is_err() {
            return Err(NOT_UTF8.into());
        }
        if at > 0 {
            notes.push("the lines above the header were taken as a title".to_owned());
        }
        rows[at].end
    } else {
        let absent = context.optional.filter(|&(_, width)| width == candidate.width);
        let numbers = (0..).filter(|&number| absent.is_none_or(|(column, _)| number != column));
        dialect.names = numbers.take(candidate.width).map(|number| number.to_string()).collect();
        if options.header.is_none() {
            notes.push("there is no header, so the columns are named 0, 1, …".to_owned());
        }
        let remark = |row: &&Row| row.is_comment() && row.cells.len() != candidate.width;
        rows.iter().take_while(remark).last().map_or(0, |row| row.end)
    };
    dialect.respellings.retain(|&(column, _)| column < dialect.names.len());
    if options.decimal.is_none() && dialect.respellings.iter().any(|&(_, s)| s == Style::Comma) {
        notes.push("numbers have a decimal comma".to_owned());
    }
    if !syntax.quotes && options.quotes.is_none() {
        notes.push("quotes do not pair up, so they are read as text".to_owned());
    }
    if !rows.is_empty() && *context.headed.get_or_insert(header.is_some()) != header.is_some() {
        let (this, earlier) = if header.is_some() { ("a", "none") } else { ("no", "one") };
        return Err(format!(
            "it has {this} header and an earlier file has {earlier}, so their columns cannot be \
             matched"
        ));
    }
    notes.into_iter().for_each(|note| context.note(note));
    Ok((dialect, skipped + start))
}

impl Dialect {
    fn name_columns(&mut self, head: &[u8], header: &Row, below: &[Row]) -> Result<(), String> {
        let mut cells: Vec<Vec<u8>> = Vec::new();
        self.syntax.split(head, header.start, true, |cell, quoting| {
            cells.push(unescaped(cell, quoting).collect());
        });
        self.header = cells.join(&self.syntax.separator);
        // NumPy writes its header as a remark.
        if cells[0].starts_with(b"# ") {
            cells[0].drain(..2);
        }
        // Some writers end every row with a separator, but not the header, or the reverse.
        let trailing =
            |row: &Row| row.cells.len() == cells.len() + 1 && row.cells[cells.len()].is_empty();
        if below.len() > 1 && below.iter().all(trailing) {
            cells.push(Vec::new());
        } else if cells.last().is_some_and(Vec::is_empty)
            && !below.is_empty()
            && below.iter().all(|row| row.cells.len() + 1 == cells.len())
        {
            cells.pop();
        }
        // R and pandas leave the name above their row names empty, or leave it out.
        let longer = below.iter().filter(|row| row.cells.len() == cells.len() + 1).count();
        if longer * 2 > below.len() && header::start_with_names(below) {
            cells.insert(0, Vec::new());
        }
        self.has_row_names = cells[0].is_empty() && header::start_with_names(below);
        let name = |(column, cell): (usize, &Vec<u8>)| match cell.trim_ascii() {
            [] => format!("Unnamed: {column}"),
            name => String::from_utf8_lossy(name).into_owned(),
        };
        self.names = cells.iter().enumerate().map(name).collect();
        check_names(&self.names)
    }
}
