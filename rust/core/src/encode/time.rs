//! Timestamps in their usual spellings.

use jiff::civil::{Date, date};

use super::cells;
use crate::data::records::Cell;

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
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp {
    /// Seconds since 1970 on the wall clock.
    wall: i64,
    fraction: f64,
    offset: i64,
    /// Whether the spelling leaves open which of day and month comes first.
    pub needs_order: bool,
}

impl Stamp {
    pub fn instant(self) -> f64 {
        (self.wall - self.offset) as f64 + self.fraction
    }
}

/// The wall-clock seconds of a cell in a column of times. A number counts from 1970, in seconds
/// or in milli-, micro- or nanoseconds, whichever puts it before the year 5000.
pub(super) fn wall_clock(cell: Cell, day_first: bool) -> Option<i64> {
    match cell {
        Cell::Time(seconds) => return Some(seconds),
        Cell::Text(text) if let Some(stamp) = parse(text, day_first) => return Some(stamp.wall),
        _ => {}
    }
    let count = cells::number(cell)?;
    let mut in_units = [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| count / unit);
    in_units.find(|seconds| seconds.abs() < 1e11).map(|seconds| seconds.floor() as i64)
}

/// The hour, and the weekday from Monday as 0.
#[inline]
pub(super) fn hour_and_weekday(wall: i64) -> [u64; 2] {
    [(wall.rem_euclid(DAY) / 3600) as u64, (wall.div_euclid(DAY) + 3).rem_euclid(7) as u64]
}

/// `2016-04-01 13:00:07`, or the date alone at midnight.
pub(super) fn spell(wall: i64) -> String {
    let Ok(instant) = jiff::Timestamp::from_second(wall) else { return wall.to_string() };
    instant.strftime(if wall % DAY == 0 { "%Y-%m-%d" } else { "%Y-%m-%d %H:%M:%S" }).to_string()
}

/// Reads a date, with or without a time of day and a zone.
pub(super) fn parse(text: &[u8], day_first: bool) -> Option<Stamp> {
    let text = text.trim_ascii();
    let bracketed = text.strip_prefix(b"[").and_then(|inner| inner.strip_suffix(b"]"));
    let mut rest = Rest(bracketed.unwrap_or(text));
    let mut stamp = rest.date(day_first)?;
    if !rest.0.is_empty() {
        rest.one_of(b"Tt :,_")?;
        rest.clock(&mut stamp)?;
        stamp.offset = rest.zone()?;
    }
    rest.0.is_empty().then_some(stamp)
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

    fn date(&mut self, day_first: bool) -> Option<Stamp> {
        if self.name(&WEEKDAYS).is_some() {
            self.one_of(b",");
            self.spaces();
        }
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
        Some(Stamp { wall, needs_order, ..Stamp::default() })
    }

    fn clock(&mut self, stamp: &mut Stamp) -> Option<()> {
        self.spaces();
        let mut hour = self.up_to(24)?;
        self.one_of(b":")?;
        let minute = self.up_to(59)?;
        let second = if self.one_of(b":").is_some() { self.up_to(60)? } else { 0 };
        if self.one_of(b".,").is_some() {
            let digits = self.take_while(u8::is_ascii_digit).iter().rev();
            stamp.fraction = digits.fold(0.0, |sum, digit| (sum + f64::from(digit - b'0')) / 10.0);
        }
        self.spaces();
        if let [half @ (b'a' | b'A' | b'p' | b'P'), b'm' | b'M', rest @ ..] = self.0 {
            hour = hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
            self.0 = rest;
        }
        stamp.wall += 3600 * hour + 60 * minute + second;
        Some(())
    }

    /// Seconds ahead of UTC. A zone's name is passed over.
    fn zone(&mut self) -> Option<i64> {
        self.take_while(|byte| *byte == b' ' || byte.is_ascii_uppercase() || *byte == b'z');
        let Some(sign) = self.one_of(b"+-") else { return Some(0) };
        let minutes = match self.digits()? {
            (packed, 4) => packed / 100 * 60 + packed % 100,
            (hours, _) if self.one_of(b":").is_some() => 60 * hours + self.up_to(59)?,
            (hours, _) => 60 * hours,
        };
        self.take_while(|byte| !byte.is_ascii_digit());
        Some(if sign == b'-' { -60 * minutes } else { 60 * minutes })
    }
}
