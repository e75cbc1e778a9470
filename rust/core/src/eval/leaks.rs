//! Columns that give the label away.
//!
//! With the rows sorted by such a column, neighbours have the same label. How much they differ,
//! over how much shuffled rows would, is the column's *roughness*: one minus Chatterjee's (2021)
//! coefficient. It treats numbers, categories and gaps alike.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::columns::Columns;
use super::label_order::shuffled_changes;
use crate::data::record_list::RecordList;
use crate::data::records::{Cell, Records};
use crate::encode::cells;

/// The roughness of a column that misses one row in 40 of two even classes.
const CLASS_LEAK: f64 = 0.1;
/// That of a column with a correlation of 0.9998.
const QUANTITY_LEAK: f64 = 0.02;
/// All columns are screened on this many rows of the commonest label, and as many of the others.
const SCREENED_ROWS: usize = 64;
const SUSPECT: f64 = 0.4;
const MOST_SUSPECTS: usize = 8;
/// Fewer rows outside the commonest label could be set apart by chance.
const FEWEST_ROWS: usize = 10;

/// Sorts no value first, then numbers, then text by its first bytes.
type SortKey = (u8, u64, u64);

fn sort_key(cell: Cell) -> SortKey {
    match cells::number(cell) {
        _ if cells::is_missing(cell) => SortKey::default(),
        Some(number) => {
            let bits = (number + 0.0).to_bits();
            (1, if number < 0.0 { !bits } else { bits | 1 << 63 }, 0)
        }
        None => {
            let text = cells::spell(cell);
            let start = std::array::from_fn(|at| text.get(at).copied().unwrap_or(0));
            (2, u64::from_be_bytes(start), xxh3_64(&text))
        }
    }
}

/// Labelled rows.
struct Labels {
    rows: Vec<usize>,
    /// Each one's rank among the labels. Equal labels share the middle one.
    ranks: Vec<f64>,
    are_classes: bool,
    /// The total distance between neighbours: at least, and on average when shuffled.
    least: f64,
    shuffled: f64,
}

impl Labels {
    fn new(labelled: &[(usize, SortKey)], are_classes: bool) -> Self {
        let counts = label_counts(labelled);
        let all = labelled.len() as f64;
        let mut ranks = BTreeMap::new();
        let mut below = 0.0;
        let mut rank_distance = 0.0;
        for (label, &count) in &counts {
            let count = count as f64;
            let rank = below + count / 2.0;
            ranks.insert(label, rank);
            rank_distance += 2.0 * count * rank * (2.0 * rank - all) / all;
            below += count;
        }
        let (least, shuffled) = match are_classes {
            true => (counts.len() as f64 - 1.0, shuffled_changes(counts.values().copied())),
            false => (all, rank_distance),
        };
        let (rows, ranks) = labelled.iter().map(|(row, label)| (*row, ranks[label])).unzip();
        Self { rows, ranks, are_classes, least, shuffled }
    }

    /// The roughness of the rows in this `order`.
    fn roughness(&self, order: impl Iterator<Item = usize> + Clone) -> f64 {
        let ranks = order.map(|at| self.ranks[at]);
        let distance = |(a, b): (f64, f64)| match self.are_classes {
            true => f64::from(a != b),
            false => (a - b).abs(),
        };
        let total: f64 = ranks.clone().zip(ranks.skip(1)).map(distance).sum();
        let excess = (total - self.least).max(0.0);
        // A few changes could be luck, so two standard errors are added.
        (excess + 2.0 * excess.sqrt()) / (self.shuffled - self.least).max(0.0)
    }

    /// The roughness of those `wanted` columns that enough rows have, smoothest first.
    fn rank_columns(
        &self,
        records: &RecordList,
        columns: &Columns,
        wanted: impl Fn(usize) -> bool,
    ) -> Vec<(usize, f64)> {
        let mut present = vec![Vec::new(); columns.names.len()];
        for (at, &row) in self.rows.iter().enumerate() {
            columns.visit(records, row, |column, cell| {
                if wanted(column) {
                    present[column].push((at, sort_key(cell)));
                }
            });
        }
        // Ties are broken at random, or a constant would seem as smooth as the log's own order.
        let tiebreaks = Vec::from_iter(self.rows.iter().map(|row| xxh3_64(&row.to_le_bytes())));
        let roughness = |(column, cells): (usize, &Vec<(usize, SortKey)>)| {
            let mut keys = vec![SortKey::default(); self.rows.len()];
            cells.iter().for_each(|&(at, key)| keys[at] = key);
            let mut order = Vec::from_iter(0..keys.len());
            order.sort_unstable_by_key(|&at| (keys[at], tiebreaks[at]));
            (column, self.roughness(order.iter().copied()))
        };
        let judged = present.iter().enumerate().filter(|(_, cells)| cells.len() >= FEWEST_ROWS);
        let mut ranked = Vec::from_iter(judged.map(roughness));
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        ranked
    }
}

fn label_counts(labelled: &[(usize, SortKey)]) -> BTreeMap<SortKey, u64> {
    let mut labels = Vec::from_iter(labelled.iter().map(|&(_, label)| label));
    labels.sort_unstable();
    labels.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as u64)).collect()
}

/// A few rows in which even a rare class is well represented, unless there are too few of it.
fn rows_to_screen(labelled: &[(usize, SortKey)]) -> Option<Vec<(usize, SortKey)>> {
    let spread = |rows: &[(usize, SortKey)]| -> Vec<_> {
        rows.iter().copied().step_by(rows.len().div_ceil(SCREENED_ROWS).max(1)).collect()
    };
    let (commonest, _) = label_counts(&spread(labelled)).into_iter().max_by_key(|entry| entry.1)?;
    let (usual, others): (Vec<_>, Vec<_>) = labelled.iter().partition(|row| row.1 == commonest);
    (others.len() >= FEWEST_ROWS).then(|| [spread(&usual), spread(&others)].concat())
}

/// The columns that alone all but settle the field `label`, among the fields that are `features`.
pub fn leaking_columns<'a>(
    records: &RecordList,
    label: impl Fn(usize) -> Cell<'a>,
    are_classes: bool,
    features: impl Fn(&str) -> bool,
) -> Vec<String> {
    let labels = (0..records.len()).map(|row| (row, sort_key(label(row))));
    let labelled = Vec::from_iter(labels.filter(|row| row.1 != SortKey::default()));
    let Some(screened) = rows_to_screen(&labelled) else { return Vec::new() };
    let screened = Labels::new(&screened, are_classes);
    let columns = Columns::of(records, &screened.rows);
    let is_feature = Vec::from_iter(records.fields().iter().map(|name| features(name)));
    let ranked = screened.rank_columns(records, &columns, |at| is_feature[columns.fields[at]]);
    let suspects = ranked.into_iter().filter(|&(_, roughness)| roughness <= SUSPECT);
    let suspects = Vec::from_iter(suspects.map(|(column, _)| column).take(MOST_SUSPECTS));
    if suspects.is_empty() {
        return Vec::new();
    }

    let all = Labels::new(&labelled, are_classes);
    // Where labels change slowly, a time or a row number is as smooth as the log, and no leak.
    let of_log = all.roughness(0..labelled.len());
    let limit = (of_log / 4.0).min(if are_classes { CLASS_LEAK } else { QUANTITY_LEAK });
    let ranked = all.rank_columns(records, &columns, |column| suspects.contains(&column));
    let leaks = ranked.into_iter().filter(|&(_, roughness)| roughness < limit);
    leaks.map(|(column, _)| columns.names[column].clone()).collect()
}
