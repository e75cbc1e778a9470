//! Compact dense rows, whose places are given out in the order in which features arrive.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::geometry::Geometry;
use super::schema::Schema;
use crate::base::moments::Moments;
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::settings::Layout;

/// The most codes of one column. Later categories share them by hash.
const MAX_CODES: u32 = 1 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Number(u32),
    Code(u32),
    Pool,
}

/// A feature on its way into a dense row.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub key: u64,
    pub value: f64,
    pub place: Place,
}

/// The places and codes that have been given out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Places {
    #[serde(serialize_with = "in_order")]
    given: Arc<FxHashMap<u64, u32>>,
    pool_taken: u32,
    /// For each place in a row, how many codes it has given out.
    codes_taken: Vec<u32>,
    /// For each place of a number, its values so far, if their mean stands in for a missing one.
    #[serde(default)]
    numbers: Vec<Moments>,
    /// The first of those places that the first row lacked. Earlier rows had 0 there, so from
    /// this one on a number stands as its distance from the mean.
    #[serde(default)]
    first_centred: Option<u32>,
}

fn in_order<S: Serializer>(map: &FxHashMap<u64, u32>, serializer: S) -> Result<S::Ok, S::Error> {
    map.iter().collect::<BTreeMap<_, _>>().serialize(serializer)
}

/// What the new features of a row would be given: a place in the pool, or a code.
pub(super) type Claims = Vec<(Entry, u32)>;

fn by_hash(key: u64, choices: u32) -> u32 {
    (((key >> 32) * u64::from(choices)) >> 32) as u32
}

fn add(place: &mut f64, value: f64) {
    *place = (*place + value).clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE);
}

/// Puts a feature in one of the shared places. That of a word only says whether it is there.
#[inline]
fn share(geometry: &Geometry, row: &mut [f64], index: u32, value: f64) {
    let place = &mut row[geometry.shared_place(index)];
    if geometry.has_words() { *place = 1.0 } else { add(place, value) }
}

impl Places {
    /// Writes one row. A new feature stands where it would if the row were learned.
    pub fn write(&self, schema: &Schema, entries: &[Entry], row: &mut [f64], claims: &mut Claims) {
        let geometry = &schema.declared.geometry;
        let (pool, size) = (geometry.pool(), geometry.shared());
        let coded = schema.declared.layout == Layout::Coded;
        row.fill(schema.declared.layout.blank());
        if !self.numbers.is_empty() {
            for (place, known) in row.iter_mut().zip(&self.numbers) {
                *place = known.mean();
            }
            for entry in entries {
                if let Place::Number(place) = entry.place {
                    row[place as usize] = 0.0;
                }
            }
        }
        if coded {
            (0..size).for_each(|index| row[geometry.shared_place(index)] = 0.0);
        }
        claims.clear();
        for &entry in entries {
            match entry.place {
                Place::Number(place) if coded => row[place as usize] = entry.value,
                Place::Number(place) => add(&mut row[place as usize], entry.value),
                Place::Code(place) => {
                    let code = self.given.get(&entry.key).copied().unwrap_or_else(|| {
                        let next = self.codes_taken.get(place as usize).copied().unwrap_or(0);
                        claims.extend((next < MAX_CODES).then_some((entry, next)));
                        if next < MAX_CODES { next } else { by_hash(entry.key, MAX_CODES) }
                    });
                    row[place as usize] = code.into();
                }
                Place::Pool if size == 0 => {}
                Place::Pool => match self.pooled(geometry, entry.key) {
                    Some(place) => share(geometry, row, place, entry.value),
                    None => claims.push((entry, 0)),
                },
            }
        }
        if let Some(first) = self.first_centred {
            for (place, value) in row[..pool.start].iter_mut().enumerate().skip(first as usize) {
                let known = self.numbers.get(place).filter(|&known| *known != Moments::default());
                add(value, -known.map_or(*value, Moments::mean));
            }
        }
        // By key, so that the order of a dict's keys cannot matter.
        claims.sort_unstable_by_key(|(entry, _)| entry.key);
        let mut next = self.pool_taken;
        for same in claims.chunk_by_mut(|a, b| a.0.key == b.0.key) {
            if same[0].0.place == Place::Pool {
                let place = if next < size { next } else { by_hash(same[0].0.key, size) };
                same.iter().for_each(|(entry, _)| share(geometry, row, place, entry.value));
                same.iter_mut().for_each(|claim| claim.1 = next);
                next += 1;
            }
        }
        claims.retain(|&(entry, place)| entry.place != Place::Pool || place < size);
    }

    #[inline]
    fn pooled(&self, geometry: &Geometry, key: u64) -> Option<u32> {
        let size = geometry.shared();
        let shared = || (self.pool_taken == size).then(|| by_hash(key, size));
        self.given.get(&key).copied().or_else(shared)
    }

    /// The place in the row of a feature that has been learned from.
    pub fn place(&self, geometry: &Geometry, entry: &Entry) -> Option<u32> {
        match entry.place {
            Place::Number(place) | Place::Code(place) => Some(place),
            Place::Pool => Some(geometry.shared_place(self.pooled(geometry, entry.key)?) as u32),
        }
    }

    /// Makes the claims of a learned row lasting.
    pub fn grant(&mut self, claims: &Claims) {
        for &(entry, given) in claims {
            Arc::make_mut(&mut self.given).insert(entry.key, given);
            if let Place::Code(place) = entry.place {
                self.codes_taken.resize(self.codes_taken.len().max(place as usize + 1), 0);
                self.codes_taken[place as usize] = given + 1;
            } else {
                self.pool_taken = given + 1;
            }
        }
    }

    /// Counts the numbers of a learned row into the means that stand in for missing ones.
    pub fn learn_means(&mut self, entries: &[Entry]) {
        let is_first_row = self.numbers.is_empty() && self.first_centred.is_none();
        for entry in entries {
            if let Place::Number(place) = entry.place {
                let place = place as usize;
                if self.numbers.len() <= place {
                    self.numbers.resize(place + 1, Moments::default());
                }
                self.numbers[place].add(entry.value, 1.0);
            }
        }
        if is_first_row {
            self.first_centred = Some(self.numbers.len() as u32);
        }
    }

    /// Whether `other` gave out nothing that this has not, in the same places.
    pub fn includes(&self, other: &Self) -> bool {
        let is_centred =
            |own: &Self, place| own.first_centred.is_some_and(|first| place >= first as usize);
        (0..other.numbers.len()).all(|place| is_centred(self, place) == is_centred(other, place))
            && other.given.iter().all(|(key, place)| self.given.get(key) == Some(place))
    }
}
