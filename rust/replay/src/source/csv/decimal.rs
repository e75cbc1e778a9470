//! Numbers with a decimal comma, or with marks between their thousands.

use onepass_core::data::records::Cell;
use onepass_core::encode::amounts::{Amount, Marks, digits, marks, unsigned};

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

/// What the numbers of some cells show.
#[derive(Clone, Copy, Default)]
struct Evidence<'a> {
    /// How many prove each decimal mark. A number such as 1,234 or 1.234 proves neither.
    commas: usize,
    points: usize,
    /// Whether one has marks between its thousands, if the decimal mark is a point.
    grouped: bool,
    /// Whether one has a currency or percent sign.
    has_amounts: bool,
    /// One whose value may depend on the decimal mark.
    unsure: Option<&'a [u8]>,
}

impl<'a> Evidence<'a> {
    /// Nothing unless nearly all of `cells` are numbers.
    fn of(cells: &[&'a [u8]], separator: u8) -> Option<Self> {
        let mut evidence = Self::default();
        let mut allowed = cells.len() / 10 + usize::from(cells.len() > 2);
        for &cell in cells {
            if digits(cell) == cell.len() {
                continue;
            }
            if let Some(amount) = Amount::of(Cell::Text(cell)) {
                evidence.add_amount(amount, cell, separator);
                continue;
            }
            let (comma, point) = (marks(cell, b','), marks(cell, b'.'));
            evidence.grouped |= point.is_some_and(|marks| marks.thousands);
            match (comma, point) {
                (Some(_), None) => evidence.commas += 1,
                (None, Some(_)) => evidence.points += 1,
                (None, None) => allowed = allowed.checked_sub(usize::from(!is_number(cell)))?,
                _ if cell.contains(&b',') || (separator == b';' && cell.contains(&b'.')) => {
                    evidence.unsure.get_or_insert(cell);
                }
                _ => {}
            }
        }
        Some(evidence)
    }

    fn add_amount(&mut self, amount: Amount, cell: &'a [u8], separator: u8) {
        self.has_amounts = true;
        self.commas += usize::from(amount.with_point.is_none());
        self.points += usize::from(amount.with_comma.is_none());
        // Custom settles `$1.200`, but not in a file of the kind that has decimal commas.
        let is_foreign = separator == b';' && cell.contains(&b'.');
        if amount.is_twofold() && (amount.value().is_none() || is_foreign) {
            self.unsure.get_or_insert(cell);
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            commas: self.commas + other.commas,
            points: self.points + other.points,
            grouped: self.grouped || other.grouped,
            has_amounts: self.has_amounts || other.has_amounts,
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
pub fn styles(
    rows: &[Row],
    width: usize,
    separator: u8,
    stated: Option<char>,
) -> Result<Vec<(usize, Style)>, String> {
    let column = |index: usize| {
        let cells = rows.iter().filter(|row| row.cells.len() == width).map(|row| row.cells[index]);
        let cells: Vec<_> = cells.filter(|cell| !is_missing(cell)).collect();
        Some((index, Evidence::of(&cells, separator)?))
    };
    let columns: Vec<_> = (0..width).filter_map(column).collect();
    let all = columns.iter().fold(Evidence::default(), |all, &(_, evidence)| all.and(evidence));
    if let (None, None, Some(cell)) = (stated, all.proven_mark(), all.unsure) {
        return Err(format!(
            "cannot tell whether {} has decimals or thousands; name the decimal mark with \
             --decimal",
            excerpt(cell)
        ));
    }
    let style = |evidence: Evidence| match (stated, evidence.proven_mark().or(all.proven_mark())) {
        (Some(mark), _) => Some(Style::Stated(mark as u8)),
        (_, Some(b',')) => Some(Style::Comma),
        (_, None) if separator == b';' => Some(Style::LikelyComma),
        (_, Some(_)) if evidence.has_amounts => Some(Style::Point),
        _ => all.grouped.then_some(Style::Point),
    };
    Ok(columns.iter().filter_map(|&(index, evidence)| Some((index, style(evidence)?))).collect())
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
            if self != Self::LikelyComma && may_be_twofold(cell) {
                settle_amount(cell, mark, self == Self::Point);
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

/// Whether the last mark in `cell` stands before three digits.
fn may_be_twofold(cell: &[u8]) -> bool {
    let mark = cell.iter().rposition(|byte| matches!(byte, b'.' | b','));
    mark.is_some_and(|at| digits(&cell[at + 1..]) == 3)
}

/// Rewrites an amount whose value depends on the decimal mark as a plain number, which is shorter.
/// The encoder reads the other amounts as they are, and also `$1,200` if `custom_agrees`.
fn settle_amount(cell: &mut [u8], mark: u8, custom_agrees: bool) {
    let is_open = |a: &Amount| a.is_twofold() && !(custom_agrees && a.value().is_some());
    let amount = Amount::of(Cell::Text(cell)).filter(is_open);
    let value = amount.and_then(|a| if mark == b',' { a.with_comma } else { a.with_point });
    if let Some(value) = value {
        let padded = format!("{value:<width$}", width = cell.len());
        cell.iter_mut().zip(padded.bytes()).for_each(|(out, byte)| *out = byte);
    }
}
