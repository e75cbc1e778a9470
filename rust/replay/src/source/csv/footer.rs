//! The row of totals that a spreadsheet may have at its foot.
//!
//! A last row is totals if its only word is a caption such as `Total`, and no leading row has a
//! caption in that column: a firm may be called Total.

use super::Dialect;
use super::header::{is_missing, is_number};
use super::record::Ending;
use super::sniff::Row;

const CAPTIONS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "sum",
    "overall",
    "summe",
    "gesamt",
    "totale",
    "totaal",
    "Итого",
    "合计",
    "总计",
    "合計",
];

/// A remark may follow the word, as in `Total: all campaigns` or `Total (12 rows)`.
fn is_caption(cell: &[u8]) -> bool {
    let word = cell.split(|byte| b":(".contains(byte)).next().unwrap_or(cell).trim_ascii();
    CAPTIONS.iter().any(|caption| word.eq_ignore_ascii_case(caption.as_bytes()))
}

/// The column of the caption, if that is the only word among `cells`.
fn caption_column(cells: &[&[u8]]) -> Option<usize> {
    let column = cells.iter().position(|cell| is_caption(cell))?;
    let has_letters = |cell: &[u8]| String::from_utf8_lossy(cell).contains(char::is_alphabetic);
    let is_word = |cell: &&&[u8]| has_letters(cell) && !is_number(cell) && !is_missing(cell);
    (cells.len() > 1 && cells.iter().filter(is_word).count() == 1).then_some(column)
}

/// The leading `rows` of a table, without a last one that may be its totals.
pub fn without_totals<'r, 'a>(rows: &'r [Row<'a>]) -> &'r [Row<'a>] {
    match rows {
        [data @ .., last] if data.len() > 1 && caption_column(&last.cells).is_some() => data,
        _ => rows,
    }
}

/// By column, whether one of the `rows` of data has a caption there.
pub fn captioned_columns(rows: &[Row], width: usize) -> Vec<bool> {
    let has_caption = |row: &Row, column| row.cells.get(column).is_some_and(|c: &&_| is_caption(c));
    (0..width).map(|column| rows.iter().any(|row| has_caption(row, column))).collect()
}

impl Dialect {
    /// Where a row of totals starts, if the whole records `text` end with one and empty rows.
    pub fn totals(&self, text: &[u8]) -> Option<usize> {
        let syntax = self.syntax;
        let is_filled = |&byte: &u8| !byte.is_ascii_whitespace() && byte != syntax.separator;
        let end = text.iter().rposition(is_filled)?;
        let start = memchr::memrchr(syntax.newline, &text[..end]).map_or(0, |at| at + 1);
        let mut cells = Vec::new();
        let Ending::Whole(_) = syntax.split(text, start, true, |cell, _| cells.push(cell)) else {
            return None;
        };
        let is_totals = self.captioned.get(caption_column(&cells)?) == Some(&false);
        (is_totals && self.whole_records(&text[..start], false) == start).then_some(start)
    }
}
