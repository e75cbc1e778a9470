//! What the features of the label will be as the waiting labels arrive.
//!
//! A model that learned with a delay ends its log with labels that history has not taken in. A
//! later row must see those that are due by its time, or its lags would be older than in training.

use rustc_hash::FxHashMap;

use super::events::{Events, NO_KEY};
use super::feature::Moment;
use super::labels::WaitingLabels;
use super::table::KeyTable;
use crate::encode::schema::Schema;

/// By feature and key: when each label arrives, in ascending order, and the value from then on.
pub(super) struct Outlook(Vec<FxHashMap<u64, Vec<(f64, f64)>>>);

impl Outlook {
    pub fn new(schema: &Schema, tables: &[KeyTable], waiting: &WaitingLabels) -> Self {
        let settings = schema.settings();
        let arrivals = waiting.arrivals(settings.clock().is_some());
        let mut features = vec![FxHashMap::<_, Vec<_>>::default(); tables.len()];
        for (index, feature) in settings.history.iter().enumerate() {
            if !feature.is_of_label(schema.declared.label.as_deref()) {
                continue;
            }
            let (statistic, mut memories) = (&feature.statistic, FxHashMap::default());
            for &(due, row, label) in arrivals.iter().filter(|own| own.1.keys[index] != NO_KEY) {
                let key = row.keys[index];
                let memory = memories.entry(key).or_insert_with(|| {
                    tables[index].get(key).cloned().unwrap_or_else(|| statistic.blank(row.moment))
                });
                statistic.remember(memory, label, row.moment, settings.max_keys);
                let value = statistic.recall(Some(memory), row.moment);
                features[index].entry(key).or_default().push((due, value));
            }
        }
        Self(features)
    }

    /// Brings the features that have just been appended for a `record` up to its time.
    pub fn advance(&self, events: &mut Events, record: usize, at: Moment) {
        let count = self.0.len();
        let keys = &events.keys[record * count..][..count];
        for ((by_key, key), out) in
            self.0.iter().zip(keys).zip(&mut events.features[record * count..])
        {
            let Some(values) = by_key.get(key) else { continue };
            if let [.., (_, value)] = values[..values.partition_point(|&(due, _)| due <= at.now)] {
                *out = value;
            }
        }
    }
}
