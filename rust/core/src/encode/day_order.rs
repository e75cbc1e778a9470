//! Whether the day or the month comes first in dates such as `01/04/2016`.

use std::cmp::Ordering;

use super::{cells, time};
use crate::data::records::{Cell, Records};

/// What one field of a block shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DayOrder {
    /// It has no such dates.
    Needless,
    /// They are all valid either way, or there is no value.
    Unclear,
    /// More are valid with the day first, or with the month first.
    Shown {
        /// Which of the two.
        day_first: bool,
    },
}

/// Whether the first date of the field is such a one. Nothing if it has no value.
fn needs_order(records: &impl Records, field: usize) -> Option<bool> {
    let values = (0..records.len()).map(|record| records.cell(record, field));
    let mut values =
        values.filter(|&cell| !cells::is_missing(cell) && !cells::is_placeholder(cell));
    values.next().map(|cell| leading_pair(cell).is_some())
}

/// The day and the month, in either order, that a cell starts with.
fn leading_pair(cell: Cell) -> Option<[i64; 2]> {
    if let Cell::Text(text) = cell { time::day_and_month(text) } else { None }
}

impl DayOrder {
    /// What `field` shows in these records alone.
    pub fn of(records: &impl Records, field: usize) -> Self {
        if needs_order(records, field) == Some(false) {
            return Self::Needless;
        }
        let pairs = (0..records.len()).filter_map(|row| leading_pair(records.cell(row, field)));
        let votes = pairs.map(|[first, second]| i64::from(first > 12) - i64::from(second > 12));
        match votes.sum::<i64>().cmp(&0) {
            Ordering::Equal => Self::Unclear,
            sign => Self::Shown { day_first: sign.is_gt() },
        }
    }

    /// Whether the day comes first, if that is shown.
    pub fn day_first(self) -> Option<bool> {
        if let Self::Shown { day_first } = self { Some(day_first) } else { None }
    }
}

/// Whether the day comes first in a field, as the whole file or frame shows, or else these records.
pub fn day_first(records: &impl Records, field: usize) -> Option<bool> {
    needs_order(records, field).filter(|&needed| needed)?;
    let whole = records.origin().and_then(|origin| origin.day_first(&records.fields()[field]));
    whole.or_else(|| DayOrder::of(records, field).day_first())
}

/// Why the dates of a `column` cannot be read.
pub(super) fn doubt(column: &str, example: &str) -> String {
    format!(
        "column {column:?} has dates such as {example:?}, where the day or the month could come \
         first; say which with day_first=True or day_first=False, or write them as in \
         2016-04-01"
    )
}
