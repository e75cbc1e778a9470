//! Crossed rows for a learner that takes dense ones. Features get places as they are learned.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::data::rows::{Dense, MAX_MAGNITUDE, Row, Rows};

/// Least squares takes the square of this per action, so later features share places by hash.
const USUAL_LIMIT: usize = 1024;
/// Places that nothing has been learned in. New features stand there, and so are uncertain.
const SPARE: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "StoredPlaces", into = "StoredPlaces")]
pub(super) struct Places {
    given: FxHashMap<u32, u32>,
    limit: usize,
}

#[derive(Serialize, Deserialize)]
struct StoredPlaces {
    /// By place.
    features: Vec<u32>,
    limit: usize,
}

impl From<StoredPlaces> for Places {
    fn from(StoredPlaces { features, limit }: StoredPlaces) -> Self {
        Self { given: features.into_iter().zip(0..).collect(), limit }
    }
}

impl From<Places> for StoredPlaces {
    fn from(Places { given, limit }: Places) -> Self {
        let mut features: Vec<_> = given.keys().copied().collect();
        features.sort_unstable_by_key(|feature| given[feature]);
        Self { features, limit }
    }
}

impl Places {
    pub fn new(limit: Option<usize>) -> Self {
        Self { given: FxHashMap::default(), limit: limit.unwrap_or(USUAL_LIMIT) }
    }

    /// The width of rows once so many `new` features have their places.
    pub fn width(&self, new: usize) -> usize {
        (self.given.len() + new + SPARE).next_multiple_of(SPARE).min(self.limit)
    }

    /// The features of `row` that would get a place, in an order that a dict's keys do not affect.
    pub fn newcomers(&self, row: Row) -> Vec<u32> {
        let mut features = Vec::new();
        row.for_each(|feature, _| {
            features.extend(Some(feature as u32).filter(|own| !self.given.contains_key(own)));
        });
        features.sort_unstable();
        features.dedup();
        features.truncate(self.limit - self.given.len());
        features
    }

    pub fn admit(&mut self, newcomers: &[u32]) {
        for &feature in newcomers {
            self.given.insert(feature, self.given.len() as u32);
        }
    }

    pub fn write<'a>(&self, rows: Rows, values: &'a mut Vec<f64>) -> Rows<'a> {
        let width = self.width(0);
        let shared = if self.given.len() < width { self.given.len()..width } else { 0..width };
        values.clear();
        values.resize(rows.len() * width, 0.0);
        for (index, out) in values.chunks_exact_mut(width).enumerate() {
            rows.row(index).for_each(|feature, value| {
                let place = match self.given.get(&(feature as u32)) {
                    Some(&place) => place as usize,
                    None => shared.start + feature % shared.len(),
                };
                out[place] = (out[place] + value).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            });
        }
        Rows::Dense64(Dense { values, width })
    }
}
