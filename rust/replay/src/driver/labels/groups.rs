//! Groups: consecutive rows that share a value, such as the results of one search.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::encode::GroupKey;
use onepass_core::eval::MAX_GROUP_ROWS;
use onepass_core::{Error, Result, stored_as};
use rustc_hash::FxHashSet;

use crate::source::Block;

/// A format's own groups are passed over if so many leading rows are in one.
const ONE_QUERY_ROWS: usize = 1000;

/// The key of each group of the sample, in order, leaving out the rows that are alone.
fn sample_groups(sample: &RecordList, column: &str) -> Vec<GroupKey> {
    let Some(field) = sample.find_field(column) else { return Vec::new() };
    let key = |record| GroupKey::of(sample.cell(record, field).untyped());
    let mut found: Vec<_> = (0..sample.len()).map(key).collect();
    found.retain(|&key| key != GroupKey::ALONE);
    found.dedup();
    found
}

/// Whether a format's own `column` divides the sample. Some files give every row one query.
pub fn divides(sample: &RecordList, column: &str) -> bool {
    sample_groups(sample, column).len() > usize::from(sample.len() >= ONE_QUERY_ROWS)
}

/// A note if the sample has rows of one group that are not together.
pub fn scattered_note(sample: &RecordList, column: &str) -> Option<String> {
    let mut seen = FxHashSet::default();
    sample_groups(sample, column).iter().any(|key| !seen.insert(*key)).then(|| {
        format!(
            "a value of {column:?} comes back after other rows, and then starts a new group; if \
             those rows are one group, sort the log so that they are together"
        )
    })
}

/// The group of the latest row.
#[derive(Clone, Copy, Default)]
pub struct LatestGroup {
    key: GroupKey,
    rows: u64,
}

stored_as!(LatestGroup { "key" => key, "rows" => rows });

impl LatestGroup {
    /// For each record with these `keys`, whether it is in the group of the `good` one before it.
    pub fn follow(&mut self, block: &Block, keys: &[GroupKey], good: &[u32]) -> Result<Vec<bool>> {
        let mut continues = vec![false; keys.len()];
        for record in good.iter().map(|&record| record as usize).filter(|_| !keys.is_empty()) {
            continues[record] = keys[record].continues(self.key);
            *self =
                Self { key: keys[record], rows: if continues[record] { self.rows + 1 } else { 1 } };
            if self.rows > MAX_GROUP_ROWS {
                return Err(Error::TooLarge(format!(
                    "{}: a group has more than {MAX_GROUP_ROWS} rows; give --group the column \
                     that names each request or query",
                    block.place(record)
                )));
            }
        }
        Ok(continues)
    }
}
