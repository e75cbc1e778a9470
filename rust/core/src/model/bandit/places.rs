//! Crossed rows for a learner that takes dense ones. Features get places as they are learned.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::data::rows::{Dense, MAX_MAGNITUDE, Row, Rows};

/// Least squares takes the square of this per action, so later features share places by hash.
const USUAL_LIMIT: usize = 512;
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

    /// The features of `rows` that would get a place, in an order that a dict's keys do not affect.
    pub fn newcomers(&self, rows: [Row; 2]) -> Vec<u32> {
        let mut features = Vec::new();
        for row in rows {
            row.for_each(|feature, _| features.push(feature as u32));
        }
        features.retain(|feature| !self.given.contains_key(feature));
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

    /// Each of `rows` with the `shared` features, as a dense row.
    pub fn write<'a>(&self, shared: Row, rows: Rows, values: &'a mut Vec<f64>) -> Rows<'a> {
        let width = self.width(0);
        let spare = if self.given.len() < width { self.given.len()..width } else { 0..width };
        let add = |row: Row, out: &mut [f64]| {
            row.for_each(|feature, value| {
                let place = match self.given.get(&(feature as u32)) {
                    Some(&place) => place as usize,
                    None => spare.start + feature % spare.len(),
                };
                out[place] = (out[place] + value).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
            });
        };
        values.clear();
        values.resize(width, 0.0);
        add(shared, values);
        (1..rows.len()).for_each(|_| values.extend_from_within(..width));
        values.chunks_exact_mut(width).enumerate().for_each(|(at, out)| add(rows.row(at), out));
        Rows::Dense64(Dense { values, width })
    }
}
