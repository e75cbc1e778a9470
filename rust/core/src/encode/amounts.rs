//! Numbers as people write them: with marks between their thousands, a decimal comma, a currency
//! sign or a percent sign.

use std::net::Ipv4Addr;

use super::cells;
use crate::data::records::Cell;
use crate::data::rows::MAX_MAGNITUDE;

/// Besides the comma or point that is not the decimal mark, these may stand between thousands.
const GAPS: [&[u8]; 5] = [b" ", b"'", "\u{a0}".as_bytes(), "\u{202f}".as_bytes(), "’".as_bytes()];

/// How many digits `text` starts with.
pub fn digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// `text` without its sign.
pub fn unsigned(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text)
}

/// What a number holds besides its digits.
#[derive(Clone, Copy)]
pub struct Marks {
    /// Marks between its thousands.
    pub thousands: bool,
    /// A decimal mark.
    pub decimal: bool,
}

/// The marks of `cell`, if it is a number whose decimal mark is `mark`.
pub fn marks(cell: &[u8], mark: u8) -> Option<Marks> {
    let other = [if mark == b',' { b'.' } else { b',' }];
    let number = unsigned(cell);
    let lead = digits(number);
    let (mut rest, mut thousands) = (&number[lead..], false);
    if (1..=3).contains(&lead) && number[0] != b'0' && rest.len() > 3 && rest[0] != mark {
        let gap = [&other[..]].into_iter().chain(GAPS).find(|gap| rest.starts_with(gap));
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

/// The value of `figures`, if they are a number whose decimal mark is `mark`.
fn marked(figures: &[u8], mark: u8) -> Option<f64> {
    marks(figures, mark)?;
    let plain = figures.iter().filter_map(|&byte| match byte {
        b'0'..=b'9' | b'-' | b'e' | b'E' => Some(byte),
        _ => (byte == mark).then_some(b'.'),
    });
    let value: f64 = fast_float2::parse(plain.collect::<Vec<u8>>()).ok()?;
    (value.abs() <= MAX_MAGNITUDE).then_some(value)
}

/// The value of a number with a comma that reads only one way: `1,234.5` or `2,5`, but not `1,234`.
#[inline(never)]
pub(super) fn with_commas(text: &[u8]) -> Option<f64> {
    text.contains(&b',').then(|| marked(text, b'.').xor(marked(text, b',')))?
}

/// The value of a plain number, or of an [`Amount`] that reads only one way.
#[inline]
pub fn number_or_amount(cell: Cell) -> Option<f64> {
    cells::number(cell).or_else(|| Amount::of(cell)?.value())
}

/// A number with a currency or percent sign, such as `$1,200.50`, `(3,50 €)` or `12%`.
#[derive(Clone, Copy)]
pub struct Amount {
    /// The sign.
    pub unit: char,
    /// Its value if the decimal mark is a point.
    pub with_point: Option<f64>,
    /// Its value if the decimal mark is a comma.
    pub with_comma: Option<f64>,
    /// Whether custom settles a doubt in favour of the point: `$1,200`, `£3.459`, `12.345%`.
    point_is_usual: bool,
}

fn is_currency(sign: char) -> bool {
    matches!(sign, '$' | '¢'..='¥' | '\u{20a0}'..='\u{20cf}')
}

impl Amount {
    /// The amount that a cell spells.
    #[inline(never)]
    pub fn of(cell: Cell) -> Option<Self> {
        let Cell::Text(text) = cell else { return None };
        text.iter().find(|byte| matches!(byte, b'$' | b'%' | 0x80..))?;
        let text = str::from_utf8(text).ok()?.trim();
        let owed = text.strip_prefix('(').and_then(|inner| inner.strip_suffix(')'));
        let signed = owed.or(text.strip_prefix('-'));
        let text = signed.unwrap_or(text);
        let leading = text.chars().next().filter(|&sign| is_currency(sign));
        let trailing = text.chars().next_back().filter(|&sign| sign == '%' || is_currency(sign));
        let unit = leading.xor(trailing)?;
        let figures = text.strip_prefix(unit).or(text.strip_suffix(unit))?.trim().as_bytes();
        let value = |mark: u8| match signed {
            None => marked(figures, mark),
            Some(_) => Some(-marked(figures, mark).filter(|_| unsigned(figures) == figures)?),
        };
        let (with_point, with_comma) = (value(b'.'), value(b','));
        let point_is_usual = matches!(leading, Some('$' | '£' | '¥' | '₹'))
            || unit == '%' && figures.contains(&b'.');
        with_point.or(with_comma).map(|_| Self { unit, with_point, with_comma, point_is_usual })
    }

    /// Whether its value depends on the decimal mark, as that of `1.200 €` does.
    pub fn is_twofold(&self) -> bool {
        self.with_point.zip(self.with_comma).is_some_and(|(point, comma)| point != comma)
    }

    /// The number as written, so 12 for `12%`, unless that is in doubt.
    pub fn value(self) -> Option<f64> {
        self.with_point.or(self.with_comma).filter(|_| self.point_is_usual || !self.is_twofold())
    }
}
