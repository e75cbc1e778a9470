//! A time as a clock showed it, and the instant that this was.

use std::fmt;

/// Stands for the offset of a time that has no zone. An `Option` would widen every stored cell.
const NO_ZONE: i32 = i32::MIN;

/// A date and time of day, with its zone's offset if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timestamp {
    /// Seconds since 1970 on the wall clock.
    pub wall: i64,
    /// The fraction of its second.
    pub nanoseconds: u32,
    offset: i32,
}

impl Timestamp {
    /// `offset` is in seconds ahead of UTC.
    #[inline]
    pub fn new(wall: i64, nanoseconds: u32, offset: Option<i32>) -> Self {
        Self { wall, nanoseconds, offset: offset.unwrap_or(NO_ZONE) }
    }

    /// The seconds by which its zone is ahead of UTC.
    #[inline]
    pub fn offset(self) -> Option<i32> {
        (self.offset != NO_ZONE).then_some(self.offset)
    }

    /// The same instant on the clock of UTC. A time without a zone stays as it is.
    #[inline]
    pub fn in_utc(self) -> Self {
        let wall = self.wall.saturating_sub(self.offset().unwrap_or(0).into());
        Self::new(wall, self.nanoseconds, self.offset().map(|_| 0))
    }

    /// Seconds since 1970 in UTC.
    #[inline]
    pub fn instant(self) -> f64 {
        self.in_utc().wall as f64 + f64::from(self.nanoseconds) / 1e9
    }

    /// The wall clock to the second, which is all that format 1 knew of a frame's times.
    pub fn truncated(self) -> Self {
        Self::new(self.wall, 0, None)
    }
}

/// As Python prints it: `2016-04-01 13:00:07.250000+02:00`. The alternate form is the date alone
/// at midnight without a zone.
impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let epoch = jiff::civil::datetime(1970, 1, 1, 0, 0, 0, 0);
        let Ok(clock) = epoch.checked_add(jiff::SignedDuration::from_secs(self.wall)) else {
            return write!(out, "{}", self.wall);
        };
        write!(out, "{}", clock.date())?;
        if out.alternate() && *self == self.truncated() && self.wall % 86_400 == 0 {
            return Ok(());
        }
        write!(out, " {}", clock.time())?;
        match self.nanoseconds {
            0 => {}
            nanoseconds if nanoseconds % 1000 == 0 => write!(out, ".{:06}", nanoseconds / 1000)?,
            nanoseconds => write!(out, ".{nanoseconds:09}")?,
        }
        let Some(offset) = self.offset() else { return Ok(()) };
        let sign = if offset < 0 { '-' } else { '+' };
        write!(out, "{sign}{:02}:{:02}", offset.abs() / 3600, offset.abs() / 60 % 60)?;
        if offset % 60 == 0 { Ok(()) } else { write!(out, ":{:02}", offset.abs() % 60) }
    }
}
