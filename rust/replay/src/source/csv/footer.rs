//! The row of totals that a spreadsheet may have at its foot.

use super::Dialect;
use super::header::{is_missing, is_number};
use super::record::Ending;
use super::sniff::Row;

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

/// The columns in which some of `rows` have a caption.
pub fn captioned_columns(rows: &[Row]) -> Vec<usize> {
    let first_filled = |row: &Row| {
        let column = row.cells.iter().position(|cell| !cell.is_empty())?;
        is_caption(row.cells[column]).then_some(column)
    };
    rows.iter().filter_map(first_filled).collect()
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
        let is_totals = !self.totals_are_data.contains(&caption_of_totals(&cells)?);
        (is_totals && self.whole_records(&text[..start], false) == start).then_some(start)
    }
}
