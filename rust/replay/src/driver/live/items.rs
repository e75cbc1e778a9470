//! What feedback calls the candidates of a ranking.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells;
use onepass_core::model::pipeline::Candidates;
use onepass_core::{Error, Result};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// A candidate's index, or the hash of its key. It need only differ within one ranking.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ItemId(pub u64);

impl ItemId {
    /// That of the `record` which has one value in the column `key`. Keys are compared as text.
    pub fn of_key(records: &RecordList, record: usize, key: &str) -> Option<Self> {
        let (field, mut id, mut values) = (records.find_field(key)?, None, 0);
        records.visit(record, |own, cell| {
            if own == field && !matches!(cell, Cell::Missing) {
                id = Some(Self(xxhash_rust::xxh3::xxh3_64(cells::word(cell).as_bytes())));
                values += 1;
            }
        });
        id.filter(|_| values == 1)
    }
}

/// A candidate that was shown. The names are those of the file.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Item {
    pub id: ItemId,
    /// Among the candidates of its request.
    pub index: u32,
}

impl Item {
    pub fn new(candidates: Candidates, index: usize, key: Option<&str>) -> Result<Self> {
        let id = match key {
            None => ItemId(index as u64),
            Some(key) => ItemId::of_key(candidates.records(), index, key).ok_or_else(|| {
                Error::Input(format!("candidate {index} needs one value for its item_key {key:?}"))
            })?,
        };
        Ok(Self { id, index: index as u32 })
    }
}

/// Where the items that were `shown` are among the `candidates` of a request that came again, which
/// may have changed. Those that are gone are left out.
pub(super) fn find_again(
    shown: impl Iterator<Item = (Item, f64)>,
    candidates: Candidates,
    key: Option<&str>,
) -> Vec<(u32, f64)> {
    let Some(key) = key else { return shown.map(|(item, score)| (item.index, score)).collect() };
    let records = candidates.records();
    let id_at = |index: usize| ItemId::of_key(records, index, key);
    let mut moved: Option<FxHashMap<ItemId, u32>> = None;
    let mut find = |Item { id, index }| {
        if (index as usize) < records.len() && id_at(index as usize) == Some(id) {
            return Some(index);
        }
        let all = (0..records.len()).filter_map(|index| Some((id_at(index)?, index as u32)));
        moved.get_or_insert_with(|| all.collect()).get(&id).copied()
    };
    shown.filter_map(|(item, score)| Some((find(item)?, score))).collect()
}
