//! Tells a line of names from a line of data.

use onepass_core::data::records::Cell;
use onepass_core::encode::amounts::Amount;
use onepass_core::encode::cells;
use rustc_hash::FxHashSet;

use super::decimal;
use super::sniff::{Row, TITLE_ROWS};
use crate::source::detect::BYTE_ORDER_MARK;
use crate::source::excerpt;

/// Which of the leading `rows` of a table of this `width` is its header, if any.
pub fn find(
    rows: &[Row],
    width: usize,
    stated: Option<bool>,
    expected: &FxHashSet<&[u8]>,
) -> Result<Option<usize>, String> {
    if rows.is_empty() {
        return Ok(None);
    }
    let evidence = |at: usize| Evidence::gather(&rows[at], &rows[at + 1..], expected);
    let shown = |at: usize| excerpt(&rows[at].cells.join(&b", "[..]));
    let fits = |at: &usize| rows[*at].cells.len() == width;
    // A spreadsheet pads its title to the width of the table.
    let is_title =
        |row: &&Row| row.cells.len() != width || row.filled() * 2 <= width || row.is_comment();
    let titles = rows.iter().take(TITLE_ROWS).take_while(is_title).count();
    let leading = 0..rows.len().min(titles + 1);
    let candidates =
        leading.clone().filter(|at| fits(at) && (rows[*at].filled() > 1 || width <= 2));
    if stated == Some(false) {
        return match candidates.clone().next() {
            Some(at) if evidence(at).is_beyond_doubt() => Err(format!(
                "the line {} looks like a header; leave out --no-header, or pass \
                 over it with --skip-lines",
                shown(at)
            )),
            _ => Ok(None),
        };
    }
    let mentions = |at: usize| rows[at].cells.iter().any(|cell| expected.contains(cell));
    let named = |at: &usize| mentions(*at) && evidence(*at).is_named();
    let found = (candidates.clone().find(named))
        // A header of the wrong width makes bad rows, which is better than being passed over.
        .or_else(|| leading.clone().find(|at| rows[*at].filled() > 1 && named(at)))
        .or_else(|| candidates.rev().take(3).find(|&at| evidence(at).verdict() == Verdict::Header))
        .or_else(|| leading.clone().find(|&at| heads_named_rows(&rows[at], &rows[at + 1..])));
    let first = (0..rows.len()).find(|at| fits(at) || !rows[*at].is_comment()).unwrap_or(0);
    if found.is_some() || stated == Some(true) {
        return Ok(found.or(Some(first)));
    }
    let first = leading.clone().find(fits).unwrap_or(first);
    match evidence(first).verdict() {
        Verdict::Data => Ok(None),
        _ => Err(format!(
            "cannot tell whether the line {} names the columns; say so with --header or \
             --no-header, or pass over a title with --skip-lines",
            shown(first)
        )),
    }
}

/// Whether the first cells of `rows` could be their names: ids or words, and mostly different.
pub fn start_with_names(rows: &[Row]) -> bool {
    let is_measure = |cell: &[u8]| is_number(cell) && !cell.iter().all(u8::is_ascii_digit);
    let names = rows.iter().map(|row| row.cells[0]).filter(|cell| !is_measure(cell));
    names.collect::<FxHashSet<_>>().len() * 2 > rows.len()
}

/// Whether `line` is a header as R's `write.table` writes it, with no cell above the row names.
fn heads_named_rows(line: &Row, below: &[Row]) -> bool {
    let padded = line.with_empty_first_cell();
    let evidence = |line, below| Evidence::gather(line, below, &FxHashSet::default()).verdict();
    matches!(below, [first, rest @ ..] if first.cells.len() == padded.cells.len()
        && line.cells.len() > 1
        && start_with_names(below)
        && evidence(&padded, below) == Verdict::Header
        && evidence(first, rest) != Verdict::Header)
}

/// What a line is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    Header,
    Data,
    Unclear,
}

pub fn is_number(cell: &[u8]) -> bool {
    cells::number(Cell::Text(cell)).is_some()
        || decimal::is_marked(cell)
        || Amount::of(Cell::Text(cell)).is_some()
}

pub fn is_missing(cell: &[u8]) -> bool {
    cells::is_missing(Cell::Text(cell))
}

/// Whether `cell` is an expected name, and not one that a column would get for its position.
pub fn is_expected(cell: &[u8], width: usize, expected: &FxHashSet<&[u8]>) -> bool {
    let position = || str::from_utf8(cell).ok()?.parse::<usize>().ok();
    expected.contains(cell) && position().is_none_or(|position| position >= width)
}

/// How the cells of a line compare with the columns below them.
#[derive(Default)]
struct Evidence {
    /// Words above a column of numbers.
    words: usize,
    /// Words above a column of a few other, often repeated words.
    strangers: usize,
    /// Numbers, and words that come again in their column.
    values: usize,
    /// Expected names.
    names: usize,
    /// Expected names that do not come again in their column.
    unique_names: usize,
    /// Whether the line is 0, 1, 2, …, which is what pandas calls unnamed columns.
    counts_up: bool,
}

impl Evidence {
    fn gather(line: &Row, below: &[Row], expected: &FxHashSet<&[u8]>) -> Self {
        let width = line.cells.len();
        // Joined files repeat their header.
        let repeats =
            |row: &Row| row.cells == line.cells || row.cells[0].starts_with(BYTE_ORDER_MARK);
        let alike = |row: &&Row| row.cells.len() == width && !repeats(row);
        let below: Vec<_> = below.iter().filter(alike).collect();
        let numbered = |(index, cell): (usize, &&[u8])| *cell == index.to_string().as_bytes();
        let counts_up = width >= 3 && line.cells.iter().enumerate().all(numbered);
        let mut evidence = Self { counts_up, ..Self::default() };
        for (index, &cell) in line.cells.iter().enumerate().filter(|(_, cell)| !is_missing(cell)) {
            let column = below.iter().map(|row| row.cells[index]);
            let column: Vec<_> = column.filter(|cell| !is_missing(cell)).collect();
            let recurs = column.contains(&cell);
            if is_expected(cell, width, expected) {
                evidence.names += 1;
                evidence.unique_names += usize::from(!recurs);
            }
            if recurs || is_number(cell) {
                evidence.values += 1;
            } else if column.iter().filter(|cell| is_number(cell)).count() * 10 > column.len() * 9 {
                evidence.words += 1;
            } else if column.iter().collect::<FxHashSet<_>>().len() * 4 < column.len() {
                evidence.strangers += 1;
            }
        }
        evidence
    }

    /// Whether the line has a name that the caller expects, and that is no value by chance.
    fn is_named(&self) -> bool {
        self.unique_names > 0 || (self.names > 0 && self.words + self.strangers > 0)
    }

    /// Whether the line is so plainly a header that the caller must be wrong to deny it.
    fn is_beyond_doubt(&self) -> bool {
        self.words > 0 && self.values == 0
    }

    fn verdict(&self) -> Verdict {
        if self.is_named() || self.words > 2 * self.values {
            Verdict::Header
        } else if self.counts_up {
            Verdict::Unclear
        } else if self.values == 0 && self.strangers > 0 {
            Verdict::Header
        } else if self.words == 0 && self.values > self.strangers {
            Verdict::Data
        } else {
            Verdict::Unclear
        }
    }
}
