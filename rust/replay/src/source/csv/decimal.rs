//! Numbers with a decimal comma, or with marks between their thousands.

use onepass_core::data::records::Cell;
use onepass_core::encode::amounts::{Amount, Marks, digits, marks, unsigned};
use onepass_core::encode::cells;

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

/// The usual proof of a decimal point, which is quicker than finding a number's [`marks`].
fn shows_a_point(cell: &[u8]) -> bool {
    matches!(cell, [.., b'.', _] | [.., b'.', _, _] | [.., b'.', _, _, _, _])
        && cells::short_decimal(cell).is_some()
}

/// What the numbers of some cells show.
#[derive(Clone, Copy, Default)]
struct Tally<'a> {
    /// How many prove each decimal mark. A number such as 1,234 or 1.234 proves neither.
    commas: usize,
    points: usize,
    /// Whether one has marks between its thousands, if the decimal mark is a point.
    grouped: bool,
    /// One whose value may depend on the decimal mark.
    unsure: Option<&'a [u8]>,
}

impl<'a> Tally<'a> {
    /// Nothing unless nearly all of `cells` are numbers.
    fn of(cells: &[&'a [u8]], separator: u8) -> Option<Self> {
        let mut tally = Self::default();
        let mut allowed = cells.len() / 10 + usize::from(cells.len() > 2);
        for &cell in cells {
            if shows_a_point(cell) {
                tally.points += 1;
                continue;
            } else if digits(cell) == cell.len() {
                continue;
            }
            let (comma, point) = (marks(cell, b','), marks(cell, b'.'));
            tally.grouped |= point.is_some_and(|marks| marks.thousands);
            match (comma, point) {
                (Some(_), None) => tally.commas += 1,
                (None, Some(_)) => tally.points += 1,
                (None, None) => allowed = allowed.checked_sub(usize::from(!is_number(cell)))?,
                _ if cell.contains(&b',') || (separator == b';' && cell.contains(&b'.')) => {
                    tally.unsure.get_or_insert(cell);
                }
                _ => {}
            }
        }
        Some(tally)
    }

    fn and(self, other: Self) -> Self {
        Self {
            commas: self.commas + other.commas,
            points: self.points + other.points,
            grouped: self.grouped || other.grouped,
            unsure: self.unsure.or(other.unsure),
        }
    }

    fn proven_mark(self) -> Option<u8> {
        (self.commas + self.points > 0).then_some(if self.commas > self.points {
            b','
        } else {
            b'.'
        })
    }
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
        let cells: Vec<_> = cells.filter(|cell| !is_missing(cell)).collect();
        Some((index, Tally::of(&cells, separator)?))
    };
    let columns: Vec<_> = (0..width).filter_map(column).collect();
    let all = columns.iter().fold(Tally::default(), |all, &(_, tally)| all.and(tally));
    if let (None, None, Some(cell)) = (stated, all.proven_mark(), all.unsure) {
        return Err(format!(
            "cannot tell whether {} has decimals or thousands; name the decimal mark with \
             --decimal (decimal)",
            excerpt(cell)
        ));
    }
    let style = |tally: Tally| match (stated, tally.proven_mark().or(all.proven_mark())) {
        (Some(mark), _) => Some(Style::Stated(mark as u8)),
        (_, Some(b',')) => Some(Style::Comma),
        (_, None) if separator == b';' => Some(Style::LikelyComma),
        _ => all.grouped.then_some(Style::Point),
    };
    Ok(columns.iter().filter_map(|&(index, tally)| Some((index, style(tally)?))).collect())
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
