//! Numbers with a decimal comma, or with marks between their thousands.

use onepass_core::features::amounts::{Amount, Marks, digits, marks, unsigned};
use onepass_core::records::Cell;

use super::header::{is_missing, is_number};
use super::sniff::Row;
use crate::source::excerpt;

/// How a column writes its numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
    /// Only whole numbers have been seen, in a file of the kind that has decimal commas.
    LikelyComma,
    /// This decimal mark was asked for.
    Stated(u8),
}

/// Whether `cell` is a number in either style.
pub fn is_marked(cell: &[u8]) -> bool {
    marks(cell, b',').or_else(|| marks(cell, b'.')).is_some()
}

/// The decimal mark that most of `cells` prove. A number such as 1,234 or 1.234 proves neither.
fn proven_mark<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Option<u8> {
    let (mut commas, mut points) = (0, 0);
    for cell in cells.filter(|cell| digits(cell) < cell.len()) {
        let (comma, point) = (marks(cell, b',').is_some(), marks(cell, b'.').is_some());
        commas += usize::from(comma && !point);
        points += usize::from(point && !comma);
    }
    (commas + points > 0).then_some(if commas > points { b',' } else { b'.' })
}

/// The columns to respell, each with its style, as the leading `rows` of data show them.
pub fn plan(
    rows: &[Row],
    width: usize,
    separator: u8,
    stated: Option<char>,
) -> Result<Vec<(usize, Style)>, String> {
    let column = |index: usize| {
        let cells = rows.iter().filter(|row| row.cells.len() == width).map(|row| row.cells[index]);
        (index, cells.filter(|cell| !is_missing(cell)).collect::<Vec<_>>())
    };
    let is_numeric = |cells: &[&[u8]]| {
        let allowed = cells.len() / 10 + usize::from(cells.len() > 2);
        cells.iter().filter(|cell| !is_number(cell)).nth(allowed).is_none()
    };
    let columns: Vec<_> = (0..width).map(column).filter(|(_, cells)| is_numeric(cells)).collect();
    let all = || columns.iter().flat_map(|(_, cells)| cells.iter().copied());
    let usual = proven_mark(all());
    let grouped = all().any(|cell| marks(cell, b'.').is_some_and(|marks| marks.thousands));
    let unsure = |cell: &&[u8]| {
        is_marked(cell) && (cell.contains(&b',') || (separator == b';' && cell.contains(&b'.')))
    };
    if stated.is_none()
        && usual.is_none()
        && let Some(cell) = all().find(unsure)
    {
        return Err(format!(
            "cannot tell whether {} has decimals or thousands; name the decimal mark with \
             --decimal (decimal)",
            excerpt(cell)
        ));
    }
    let style =
        |(index, cells): &(usize, Vec<&[u8]>)| match proven_mark(cells.iter().copied()).or(usual) {
            _ if let Some(mark) = stated => Some((*index, Style::Stated(mark as u8))),
            Some(b',') => Some((*index, Style::Comma)),
            None if separator == b';' => Some((*index, Style::LikelyComma)),
            _ => grouped.then_some((*index, Style::Point)),
        };
    Ok(columns.iter().filter_map(style).collect())
}

impl Style {
    /// Rewrites a number with a decimal point and no other marks, in as many bytes.
    #[inline]
    pub fn respell(self, cell: &mut [u8]) {
        let mark = match self {
            Self::Point => b'.',
            Self::Comma | Self::LikelyComma => b',',
            Self::Stated(mark) => mark,
        };
        let Some(Marks { thousands, decimal }) = marks(cell, mark) else {
            if self == Self::Stated(mark) {
                settle_amount(cell, mark);
            }
            return;
        };
        let doubtful = self == Self::LikelyComma && !decimal && cell.contains(&b'.');
        if doubtful || !(thousands || decimal) {
            return;
        }
        let end = cell.iter().position(|byte| matches!(byte, b'e' | b'E')).unwrap_or(cell.len());
        let start = cell.len() - unsigned(cell).len();
        let mut len = start;
        for at in start..end {
            if cell[at].is_ascii_digit() || cell[at] == mark {
                cell[len] = if cell[at] == mark { b'.' } else { cell[at] };
                len += 1;
            }
        }
        cell[len..end].fill(b'0');
        if !decimal {
            cell[len] = b'.';
        }
    }
}

/// Rewrites an amount whose value depends on the decimal mark as a plain number, which is shorter.
/// The encoder reads the other amounts as they are.
fn settle_amount(cell: &mut [u8], mark: u8) {
    let amount = Amount::of(Cell::Text(cell)).filter(Amount::is_twofold);
    let value = amount.and_then(|a| if mark == b',' { a.with_comma } else { a.with_point });
    if let Some(value) = value {
        let padded = format!("{value:<width$}", width = cell.len());
        cell.iter_mut().zip(padded.bytes()).for_each(|(out, byte)| *out = byte);
    }
}
