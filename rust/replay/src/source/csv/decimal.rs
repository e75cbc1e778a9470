//! Numbers with a decimal comma, or with marks between their thousands.

use std::net::Ipv4Addr;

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
}

/// Besides the comma or point that is not the decimal mark, these may stand between thousands.
const GAPS: [&[u8]; 5] = [b" ", b"'", "\u{a0}".as_bytes(), "\u{202f}".as_bytes(), "’".as_bytes()];

fn digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn unsigned(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text)
}

/// What a number holds besides its digits.
#[derive(Clone, Copy)]
struct Marks {
    thousands: bool,
    decimal: bool,
}

/// The marks of `cell`, if it is a number whose decimal mark is `mark`.
fn marks(cell: &[u8], mark: u8) -> Option<Marks> {
    let other = [if mark == b',' { b'.' } else { b',' }];
    let number = unsigned(cell);
    let lead = digits(number);
    let (mut rest, mut thousands) = (&number[lead..], false);
    if (1..=3).contains(&lead) && number[0] != b'0' && rest.len() > 3 {
        let gap = GAPS.into_iter().chain([&other[..]]).find(|gap| rest.starts_with(gap));
        while let Some(group) =
            gap.and_then(|gap| rest.strip_prefix(gap)).filter(|g| digits(g) == 3)
        {
            (rest, thousands) = (&group[3..], true);
        }
    }
    let decimal = rest.first() == Some(&mark) && digits(&rest[1..]) > 0;
    let whole = match if decimal { &rest[1 + digits(&rest[1..])..] } else { rest } {
        [] => lead > 0 || decimal,
        [b'e' | b'E', power @ ..] => {
            decimal && !power.is_empty() && digits(unsigned(power)) == unsigned(power).len()
        }
        _ => false,
    };
    let is_address = || str::from_utf8(cell).is_ok_and(|text| text.parse::<Ipv4Addr>().is_ok());
    (whole && !(thousands && is_address())).then_some(Marks { thousands, decimal })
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
    let style = |(index, cells): &(usize, Vec<&[u8]>)| {
        let mark = stated.map(|mark| mark as u8).or(proven_mark(cells.iter().copied())).or(usual);
        match mark {
            Some(b',') => Some((*index, Style::Comma)),
            None if separator == b';' => Some((*index, Style::LikelyComma)),
            _ => (grouped || stated.is_some()).then_some((*index, Style::Point)),
        }
    };
    Ok(columns.iter().filter_map(style).collect())
}

impl Style {
    /// Rewrites a number with a decimal point and no other marks, in as many bytes.
    #[inline]
    pub fn respell(self, cell: &mut [u8]) {
        let mark = if self == Self::Point { b'.' } else { b',' };
        let Some(Marks { thousands, decimal }) = marks(cell, mark) else { return };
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
