//! Tells a line of names from a line of data.

use onepass_core::features::cells;
use onepass_core::records::Cell;
use rustc_hash::FxHashSet;

use super::decimal;
use super::sniff::Row;

/// What a line is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Header,
    Data,
    Unclear,
}

pub fn is_number(cell: &[u8]) -> bool {
    cells::number(Cell::Text(cell)).is_some() || decimal::has_mark(cell, b',')
}

fn is_missing(cell: &[u8]) -> bool {
    cells::is_missing(Cell::Text(cell))
}

/// Whether `cell` is an expected name, and not one that a column would get for its position.
pub fn is_expected(cell: &[u8], width: usize, expected: &FxHashSet<&[u8]>) -> bool {
    let position = || str::from_utf8(cell).ok()?.parse::<usize>().ok();
    expected.contains(cell) && position().is_none_or(|position| position >= width)
}

/// How the cells of a line compare with the columns below them.
#[derive(Default)]
pub struct Evidence {
    /// Words above a column of numbers.
    words: usize,
    /// Words above a column of a few other, often repeated words.
    strangers: usize,
    /// Numbers, and words that come again in their column.
    values: usize,
    /// Expected names.
    names: usize,
    /// Expected names that do not come again in their column.
    lone_names: usize,
    /// Whether the line is 0, 1, 2, …, which is what pandas calls unnamed columns.
    counts_up: bool,
}

impl Evidence {
    pub fn gather(line: &Row, below: &[Row], expected: &FxHashSet<&[u8]>) -> Self {
        let width = line.cells.len();
        let alike = |row: &&Row| row.cells.len() == width && row.cells != line.cells;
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
                evidence.lone_names += usize::from(!recurs);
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
    pub fn is_named(&self) -> bool {
        self.lone_names > 0 || (self.names > 0 && self.words + self.strangers > 0)
    }

    /// Whether the line is so plainly a header that the caller must be wrong to deny it.
    pub fn is_beyond_doubt(&self) -> bool {
        self.words > 0 && self.values == 0
    }

    pub fn verdict(&self) -> Verdict {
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
