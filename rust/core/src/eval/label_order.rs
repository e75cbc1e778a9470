//! Whether a log is sorted by its label, which a model that follows its last rows exploits.

use crate::stored_as;

/// Sorted labels change at most this share of the times that shuffled ones would. Labels that are
/// merely correlated in time, such as a day's prices, change far more often.
const SORTED_CHANGES: f64 = 0.005;
/// Fewer changes than this could all go one way by chance.
const FEWEST_CHANGES: f64 = 20.0;
/// After more changes each way than this, a log is not sorted and need not be watched.
const MOST_TURNS: u64 = 10_000;

/// How each label compares with the one before it.
#[derive(Clone, Default)]
pub struct LabelOrder {
    last: Option<f64>,
    rises: u64,
    falls: u64,
    /// Empty for a quantity.
    class_rows: Vec<u64>,
}

stored_as!(LabelOrder {
    "last" => last,
    "rises" => rises,
    "falls" => falls,
    "class_rows" => class_rows,
});

impl LabelOrder {
    /// Adds the next targets, which are quantities unless there are `classes`. NaN is no label.
    pub fn add(&mut self, targets: &[f64], classes: usize) {
        if self.turns() > MOST_TURNS {
            return;
        }
        self.class_rows.resize(self.class_rows.len().max(classes), 0);
        for &target in targets.iter().filter(|target| !target.is_nan()) {
            let last = self.last.replace(target).unwrap_or(target);
            self.rises += u64::from(target > last);
            self.falls += u64::from(target < last);
            if let Some(rows) = self.class_rows.get_mut(target as u32 as usize) {
                *rows += 1;
            }
        }
    }

    /// Adds the counts of other rows.
    pub fn merge(&mut self, other: &Self) {
        self.rises += other.rises;
        self.falls += other.falls;
        self.class_rows.resize(self.class_rows.len().max(other.class_rows.len()), 0);
        self.class_rows.iter_mut().zip(&other.class_rows).for_each(|(mine, more)| *mine += more);
    }

    fn turns(&self) -> u64 {
        self.rises.min(self.falls)
    }

    /// Whether a quantity almost only rises or falls, or the classes come one after another.
    pub fn is_sorted(&self) -> bool {
        let changes = (self.rises + self.falls) as f64;
        if self.turns() > MOST_TURNS {
            return false;
        }
        if self.class_rows.is_empty() {
            let turns = self.turns() as f64;
            return changes >= FEWEST_CHANGES && turns <= 1.0 + SORTED_CHANGES * changes;
        }
        let shuffled = shuffled_changes(self.class_rows.iter().copied());
        let classes = self.class_rows.iter().filter(|&&rows| rows > 0).count() as f64;
        // Two sorted files, one after the other, have each class twice.
        let allowed = (2.0 * classes).max(SORTED_CHANGES * shuffled);
        shuffled >= FEWEST_CHANGES && changes <= allowed.min(shuffled / 4.0)
    }
}

/// How often the class changes from row to row, on average, when the rows are shuffled.
pub(super) fn shuffled_changes(class_rows: impl Iterator<Item = u64> + Clone) -> f64 {
    let all = class_rows.clone().sum::<u64>() as f64;
    class_rows.map(|rows| rows as f64 * (1.0 - rows as f64 / all.max(1.0))).sum()
}
