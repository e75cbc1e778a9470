//! The row of totals that a spreadsheet may have at its foot.

use std::sync::OnceLock;

use onepass_core::data::records::Cell;
use onepass_core::encode::amounts::number_or_amount;

use super::Dialect;
use super::header::{is_missing, is_number};
use super::record::Ending;
use super::sniff::{self, Row};

const CAPTIONS: [&str; 4] = ["total", "totals", "grand total", "sum"];

fn is_caption(cell: &[u8]) -> bool {
    let word = cell.strip_suffix(b":").unwrap_or(cell);
    CAPTIONS.iter().any(|caption| word.eq_ignore_ascii_case(caption.as_bytes()))
}

/// The column of the caption, if `cells` are one, and then only numbers and gaps.
fn caption_of_totals(cells: &[&[u8]]) -> Option<usize> {
    let column = cells.iter().position(|cell| !cell.is_empty())?;
    let mut sums = cells[column + 1..].iter().filter(|cell| !is_missing(cell)).peekable();
    let totals = is_caption(cells[column]) && sums.peek().is_some();
    (totals && sums.all(|cell| is_number(cell))).then_some(column)
}

/// The leading `rows` of a table, without a last one that may be its totals.
pub fn without_totals<'r, 'a>(rows: &'r [Row<'a>]) -> &'r [Row<'a>] {
    match rows {
        [data @ .., last] if data.len() > 1 && caption_of_totals(&last.cells).is_some() => data,
        _ => rows,
    }
}

/// The leading rows of a table, which tell its totals from a last row of data.
pub struct Leading {
    text: Vec<u8>,
    /// Few files need them, so they are worked out late.
    columns: OnceLock<Vec<Column>>,
}

impl Leading {
    pub fn new(text: &[u8]) -> Self {
        Self { text: text.to_vec(), columns: OnceLock::new() }
    }
}

/// What the leading rows have in one column.
#[derive(Clone, Default)]
struct Column {
    has_caption: bool,
    has_gap: bool,
    sum: f64,
    largest: f64,
    latest: Option<f64>,
    falls: bool,
}

impl Column {
    fn add(&mut self, cell: &[u8], value: Option<f64>) {
        self.has_caption |= is_caption(cell);
        self.has_gap |= is_missing(cell);
        if let Some(value) = value {
            self.falls |= self.latest.replace(value).is_some_and(|latest| value < latest);
            self.sum += value;
            self.largest = self.largest.max(value.abs());
        }
    }

    /// Whether `value` reaches the sum so far, but for rounding. Ids and times only rise, and get
    /// there by themselves, so they have to match it.
    fn may_add_up_to(&self, value: f64) -> bool {
        let share = (value / self.sum).abs();
        value.abs() > self.largest && share > 0.99 && (self.falls || share < 1.01)
    }
}

impl Dialect {
    /// Where a row of totals starts, if the whole records `text` end with one and empty rows.
    pub fn totals(&self, text: &[u8]) -> Option<usize> {
        let syntax = self.syntax;
        let is_filled = |&byte: &u8| !byte.is_ascii_whitespace() && byte != syntax.separator;
        let end = text.iter().rposition(is_filled)?;
        let start = memchr::memrchr(syntax.newline, &text[..end]).map_or(0, |at| at + 1);
        // Most lines are told by their first word, which spares splitting them.
        let first = text[start..].iter().find(|&byte| is_filled(byte) && *byte != b'"')?;
        CAPTIONS.iter().find(|caption| caption.as_bytes()[0].eq_ignore_ascii_case(first))?;
        let mut cells = Vec::new();
        let Ending::Whole(_) = syntax.split(text, start, true, |cell, _| cells.push(cell)) else {
            return None;
        };
        let is_totals = self.is_unlike_data(&cells, caption_of_totals(&cells)?);
        (is_totals && self.whole_records(&text[..start], false) == start).then_some(start)
    }

    /// A firm may be called Total, so the caption must be new and come with a sum or a new gap.
    fn is_unlike_data(&self, cells: &[&[u8]], caption: usize) -> bool {
        let columns = self.leading.columns.get_or_init(|| self.leading_columns());
        let stands_out = |(index, column): (usize, &Column)| match cells.get(index) {
            Some(cell) if !is_missing(cell) => {
                self.value(index, cell).is_some_and(|value| column.may_add_up_to(value))
            }
            _ => !column.has_gap,
        };
        columns.get(caption).is_some_and(|column| !column.has_caption)
            && columns.iter().enumerate().any(stands_out)
    }

    fn leading_columns(&self) -> Vec<Column> {
        let mut columns = vec![Column::default(); self.names.len()];
        for row in sniff::rows(&self.leading.text, self.syntax) {
            for (index, (column, cell)) in columns.iter_mut().zip(row.cells).enumerate() {
                column.add(cell, self.value(index, cell));
            }
        }
        columns
    }

    /// The number or amount in a cell of `column`.
    fn value(&self, column: usize, cell: &[u8]) -> Option<f64> {
        let mut cell = cell.to_vec();
        if let Ok(at) = self.respellings.binary_search_by_key(&column, |&(column, _)| column) {
            self.respellings[at].1.respell(&mut cell);
        }
        let cell = Cell::Text(cell.trim_ascii());
        number_or_amount(cell)
    }
}
