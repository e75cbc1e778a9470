//! Timestamps in their usual spellings.

use jiff::civil::{Date, date};

use super::cells;
use crate::data::records::Cell;
use crate::data::timestamp::Timestamp;

const DAY: i64 = 86_400;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A timestamp that was read from text.
#[derive(Clone, Copy)]
pub(super) struct Parsed {
    pub time: Timestamp,
    /// Whether the spelling leaves open which of day and month comes first.
    pub needs_order: bool,
}

/// The timestamp in `text`. One that is valid only with its day in the other place is read so.
/// Without `day_first`, one that could be two dates gives nothing.
pub fn read(text: &[u8], day_first: Option<bool>) -> Option<Timestamp> {
    let order = day_first.unwrap_or_default();
    let other = || parse(text, !order).map(|parsed| parsed.time);
    match parse(text, order) {
        Some(Parsed { time, needs_order }) if !needs_order || day_first.is_some() => Some(time),
        Some(Parsed { time, .. }) => other().is_none_or(|other| other == time).then_some(time),
        None => other(),
    }
}

/// The wall-clock seconds of a timestamp, or of a number in a column of times. That counts from
/// 1970, in seconds or in milli-, micro- or nanoseconds, whichever puts it before the year 5000.
pub(super) fn wall_clock(cell: Cell) -> Option<i64> {
    if let Cell::Time(time) = cell {
        return Some(time.wall);
    }
    let count = cells::number(cell)?;
    let mut in_units = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| count / unit);
    in_units.find(|seconds| seconds.abs() < 1e11).map(|seconds| seconds.floor() as i64)
}

/// The hour of the day in a cell of a column of times.
pub fn hour(cell: Cell) -> Option<u64> {
    let spelled = if let Cell::Text(text) = cell { read(text, Some(true)) } else { None };
    wall_clock(spelled.map_or(cell, Cell::Time)).map(|wall| hour_and_weekday(wall)[0])
}

/// The seconds since 1970 that `count` is, if in any unit it falls in the years 2000 to 2039.
pub fn usual_epoch(count: f64) -> Option<f64> {
    let mut in_units = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| count / unit);
    in_units.find(|seconds| (946_684_800.0..2_208_988_800.0).contains(seconds))
}

/// A number that counts time since 1970 tells its unit by its size: how many make a second, and
/// their name.
pub fn unit_of(count: f64) -> (f64, &'static str) {
    match count {
        1e17.. => (1e9, "nanoseconds"),
        1e14.. => (1e6, "microseconds"),
        1e11.. => (1e3, "milliseconds"),
        _ => (1.0, "seconds"),
    }
}

/// The first two numbers of a date such as `01/04/2016`, of which either may be the day.
pub(super) fn day_and_month(text: &[u8]) -> Option<[i64; 2]> {
    let text = text.trim_ascii_start();
    let mut rest = Rest(text.strip_prefix(b"[").unwrap_or(text));
    rest.weekday();
    let first = rest.up_to(31)?;
    let mark = rest.one_of(b"-/")?;
    let second = rest.up_to(31)?;
    rest.one_of(&[mark]).map(|_| [first, second])
}

/// The seconds of a time of day or a duration: `14:03:01.5`, `1 day, 2:00:00`, `-1 days +23:59:59`.
pub fn duration(text: &[u8]) -> Option<f64> {
    let mut rest = Rest(text.trim_ascii());
    let sign = if rest.one_of(b"-").is_some() { -1.0 } else { 1.0 };
    let lead = f64::from(cells::digits(rest.take_while(u8::is_ascii_digit))?);
    let Some(after_days) = rest.0.strip_prefix(b" day") else {
        return Some(sign * (3600.0 * lead + rest.minutes_and_seconds()?));
    };
    rest.0 = after_days;
    rest.take_while(|byte| b"s, +".contains(byte));
    let days = sign * lead * DAY as f64;
    if rest.0.is_empty() {
        return Some(days);
    }
    Some(days + 3600.0 * rest.up_to(23)? as f64 + rest.minutes_and_seconds()?)
}

/// The hour, and the weekday from Monday as 0.
#[inline]
pub(super) fn hour_and_weekday(wall: i64) -> [u64; 2] {
    [(wall.rem_euclid(DAY) / 3600) as u64, (wall.div_euclid(DAY) + 3).rem_euclid(7) as u64]
}

/// Reads a date, with or without a time of day and a zone.
pub(super) fn parse(text: &[u8], day_first: bool) -> Option<Parsed> {
    let text = text.trim_ascii();
    let bracketed = text.strip_prefix(b"[").and_then(|inner| inner.strip_suffix(b"]"));
    let mut rest = Rest(bracketed.unwrap_or(text));
    let mut parsed = rest.date(day_first)?;
    if !rest.0.is_empty() {
        rest.one_of(b"Tt :,_")?;
        let (seconds, nanoseconds) = rest.clock()?;
        parsed.time = Timestamp::new(parsed.time.wall + seconds, nanoseconds, rest.zone()?);
    }
    rest.0.is_empty().then_some(parsed)
}

/// The text that is still to be read.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    #[inline(always)]
    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(self.0.iter().take_while(|byte| wanted(byte)).count());
        taken
    }

    #[inline(always)]
    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn spaces(&mut self) {
        self.take_while(|&byte| byte == b' ');
    }

    /// A number of up to four digits, and how many they are.
    #[inline(always)]
    fn digits(&mut self) -> Option<(i64, usize)> {
        let digits =
            Some(self.take_while(u8::is_ascii_digit)).filter(|d| matches!(d.len(), 1..=4))?;
        Some((digits.iter().fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0')), digits.len()))
    }

    #[inline(always)]
    fn up_to(&mut self, largest: i64) -> Option<i64> {
        self.digits().map(|(value, _)| value).filter(|&value| value <= largest)
    }

    /// The position from 1 of the next word among `names`, which it may shorten.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let mut ahead = Rest(self.0);
        let word = Some(ahead.take_while(u8::is_ascii_alphabetic)).filter(|word| word.len() > 2)?;
        let begins = |name: &&str| {
            name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let position = names.iter().position(begins)?;
        self.0 = ahead.0;
        Some(position as i64 + 1)
    }

    fn year(&mut self, may_be_short: bool) -> Option<i64> {
        match self.digits()? {
            (year, 4) => Some(year),
            (year, 2) if may_be_short => Some(year + if year < 69 { 2000 } else { 1900 }),
            _ => None,
        }
    }

    #[inline(always)]
    fn weekday(&mut self) {
        if self.name(&WEEKDAYS).is_some() {
            self.one_of(b",");
            self.spaces();
        }
    }

    fn date(&mut self, day_first: bool) -> Option<Parsed> {
        self.weekday();
        let mut needs_order = false;
        let (year, month, day) = if let Some(month) = self.name(&MONTHS) {
            self.spaces();
            let day = self.up_to(31)?;
            self.one_of(b",");
            self.spaces();
            (self.year(false)?, month, day)
        } else {
            let (first, len) = self.digits()?;
            let mark = self.one_of(b"-/. ")?;
            let named = self.name(&MONTHS);
            let second = named.or_else(|| self.up_to(31).filter(|_| mark != b' '))?;
            self.one_of(&[mark])?;
            if len == 4 {
                (first, second, self.up_to(31)?)
            } else {
                needs_order = named.is_none() && mark != b'.';
                let year = self.year(named.is_some() || mark == b'/')?;
                if needs_order && !day_first {
                    (year, first, second)
                } else {
                    (year, second, first)
                }
            }
        };
        let day = Date::new(year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        let wall = day.duration_since(date(1970, 1, 1)).as_secs();
        Some(Parsed { time: Timestamp::new(wall, 0, None), needs_order })
    }

    /// The nanoseconds of a fraction of a second, if one follows.
    #[inline(always)]
    fn fraction(&mut self) -> u32 {
        if self.one_of(b".,").is_none() {
            return 0;
        }
        let digits = self.take_while(u8::is_ascii_digit).iter().chain(std::iter::repeat(&b'0'));
        digits.take(9).fold(0, |sum, digit| 10 * sum + u32::from(digit - b'0'))
    }

    /// The seconds in `:03:01.5`, which must end the text.
    fn minutes_and_seconds(&mut self) -> Option<f64> {
        let mut seconds = 0;
        for _ in 0..2 {
            self.one_of(b":")?;
            seconds =
                60 * seconds + self.digits().filter(|&(value, len)| value < 60 && len == 2)?.0;
        }
        let fraction = f64::from(self.fraction()) / 1e9;
        self.0.is_empty().then_some(seconds as f64 + fraction)
    }

    /// The seconds since midnight, and the nanoseconds past those.
    fn clock(&mut self) -> Option<(i64, u32)> {
        self.spaces();
        let mut hour = self.up_to(24)?;
        self.one_of(b":")?;
        let minute = self.up_to(59)?;
        let second = if self.one_of(b":").is_some() { self.up_to(60)? } else { 0 };
        let nanoseconds = self.fraction();
        self.spaces();
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0 {
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest;
        }
        Some((3600 * hour + 60 * minute + second, nanoseconds))
    }

    /// Seconds ahead of UTC, if they are stated. The name of any other zone is passed over.
    fn zone(&mut self) -> Option<Option<i32>> {
        let name = self.take_while(|byte| matches!(byte, b' ' | b'A'..=b'Z' | b'z'));
        let Some(sign) = self.one_of(b"+-") else {
            return Some(matches!(name.trim_ascii(), b"Z" | b"z" | b"UTC" | b"GMT").then_some(0));
        };
        let minutes = match self.digits()? {
            (packed, 4) => packed / 100 * 60 + packed % 100,
            (hours, _) if self.one_of(b":").is_some() => 60 * hours + self.up_to(59)?,
            (hours, _) => 60 * hours,
        };
        let seconds = 60 * minutes + if self.one_of(b":").is_some() { self.up_to(59)? } else { 0 };
        self.take_while(|byte| !byte.is_ascii_digit());
        Some(Some(if sign == b'-' { -seconds } else { seconds } as i32))
    }
}
