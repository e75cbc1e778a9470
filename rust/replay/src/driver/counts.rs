//! The rows that a run used, and the bad ones that it passed over.

use onepass_core::{Error, Result, stored_as};

use crate::source::Block;

/// So many bad rows are described; the rest are only counted.
const DESCRIBED_ROWS: usize = 10;

/// A record that was parsed and cannot be used.
pub struct BadRecord {
    pub record: usize,
    pub cause: String,
}

/// Of the `values` of a block's records, removes those of the `bad` ones, which must be in order.
pub fn drop_bad<T>(values: &mut Vec<T>, bad: &[BadRecord]) {
    if bad.is_empty() {
        return;
    }
    let mut bad = bad.iter().peekable();
    let mut records = 0..;
    values.retain(|_| {
        let record = records.next();
        bad.next_if(|bad| Some(bad.record) == record).is_none()
    });
}

/// How many rows met each fate.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    /// Rows that were predicted.
    pub rows: u64,
    /// Those of them whose label was empty.
    pub unlabelled: u64,
    /// Bad rows that were passed over.
    pub skipped: u64,
    /// The place and cause of the first of those.
    pub skipped_rows: Vec<String>,
}

stored_as!(Counts {
    "rows" => rows,
    "unlabelled" => unlabelled,
    "skipped" => skipped,
    "skipped_rows" => skipped_rows,
});

impl Counts {
    /// Counts a block's bad rows, or fails on the first. Leaves each record once in `bad`, in order.
    pub fn add_bad_rows(
        &mut self,
        block: &Block,
        bad: &mut Vec<BadRecord>,
        skip: bool,
    ) -> Result<()> {
        bad.sort_by_key(|bad| bad.record);
        bad.dedup_by_key(|bad| bad.record);
        let unparsed =
            block.bad_rows().iter().map(|row| (row.before, row.place.clone(), &row.cause));
        let unusable = bad.iter().map(|bad| (bad.record, block.place(bad.record), &bad.cause));
        let mut first: Vec<_> =
            unparsed.take(DESCRIBED_ROWS).chain(unusable.take(DESCRIBED_ROWS)).collect();
        first.sort_by_key(|&(record, ..)| record);
        if !skip && let Some((_, place, cause)) = first.first() {
            let remedy = "--on-error skip passes over such rows";
            return Err(Error::Input(format!("{place}: {cause} ({remedy})")));
        }
        self.skipped += (block.bad_rows().len() + bad.len()) as u64;
        self.describe(first.into_iter().map(|(_, place, cause)| {
            format!("{place}: {}", without_values(cause, block.fields()))
        }));
        Ok(())
    }

    fn describe(&mut self, rows: impl Iterator<Item = String>) {
        self.skipped_rows.extend(rows.take(DESCRIBED_ROWS - self.skipped_rows.len()));
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.unlabelled += other.unlabelled;
        self.skipped += other.skipped;
        self.describe(other.skipped_rows.iter().cloned());
    }
}

/// Blanks whatever `cause` quotes, but for the names of `fields`. Descriptions end up in reports and
/// checkpoints, and any cell of a broken row may be someone's address.
fn without_values(cause: &str, fields: &[String]) -> String {
    // Without its escaped backslashes and quotes, every second piece is a quoted one.
    let plain = cause.replace("\\\\", "").replace("\\\"", "");
    let pieces = plain.split('"').enumerate().map(|(index, piece)| {
        if index % 2 == 0 || fields.iter().any(|field| field == piece) { piece } else { "…" }
    });
    pieces.collect::<Vec<_>>().join("\"")
}

/// Appends those of `more` that are not there yet.
pub fn extend_distinct<T: Clone + PartialEq>(items: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !items.contains(item) {
            items.push(item.clone());
        }
    }
}
