//! A stale copy of the model, on which the rates are judged for a frozen scorer.
//!
//! Copying the table would cost more than learning does. So a weight is copied when a sampled row
//! first needs it: at once for the common features, through which a fast rate chases the latest labels.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Lanes;
use super::target::Target;

/// The most units that are copied. Further features count with their present weights.
const MAX_UNITS: usize = 1 << 15;

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Snapshot {
    pub target: Target,
    /// Where the features lie in the table, in the order of their `weights`.
    places: Vec<u32>,
    weights: Vec<Lanes>,
    /// The position of each place.
    positions: FxHashMap<u32, u32>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    target: Target,
    places: Vec<u32>,
    weights: Vec<Lanes>,
}

impl From<Snapshot> for Stored {
    fn from(Snapshot { target, places, weights, .. }: Snapshot) -> Self {
        Self { target, places, weights }
    }
}

impl From<Stored> for Snapshot {
    fn from(Stored { target, places, weights }: Stored) -> Self {
        Self { target, positions: places.iter().copied().zip(0..).collect(), places, weights }
    }
}

impl Snapshot {
    pub fn new(target: Target) -> Self {
        Self { target, places: Vec::new(), weights: Vec::new(), positions: FxHashMap::default() }
    }

    /// Starts again from the present, in the same memory.
    pub fn renew(&mut self, target: &Target) {
        self.target.clone_from(target);
        self.places.clear();
        self.weights.clear();
        self.positions.clear();
    }

    /// The copy of the feature at `place`, which now has the weights `present` in its units.
    #[inline]
    pub fn weights(
        &mut self,
        place: u32,
        present: impl ExactSizeIterator<Item = Lanes>,
    ) -> Option<&[Lanes]> {
        let units = present.len();
        let position = match self.positions.entry(place) {
            Entry::Occupied(known) => *known.get() as usize,
            Entry::Vacant(_) if self.weights.len() + units > MAX_UNITS => return None,
            Entry::Vacant(new) => {
                new.insert(self.places.len() as u32);
                self.places.push(place);
                self.weights.extend(present);
                self.places.len() - 1
            }
        };
        self.weights.get(position * units..(position + 1) * units)
    }
}
