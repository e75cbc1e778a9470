//! Compact dense rows, whose places are given out in the order in which features arrive.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize, Serializer};

use super::column::Column;
use super::moments::Moments;
use super::schema::Schema;
use super::{Kind, SAMPLE_ROWS, keys};
use crate::data::records::{Cell, Records};
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::settings::Layout;
use crate::{Error, Result};

pub(super) const MAX_WIDTH: usize = 1 << 16;
/// The most codes of one column. Later categories share them by hash.
const MAX_CODES: u32 = 1 << 10;
/// The most places that ready-made features get unless `width` asks for more.
const MAX_FEATURES: usize = 1 << 10;
/// Places for columns that the sample lacks.
const SPARE: usize = 2;

/// The three parts of a dense row, in order: a place per numeric column, a code per categorical
/// column, and a pool for indicators and ready-made features.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Geometry {
    numbers: u32,
    codes: u32,
    pool: u32,
    /// The columns and ready-made features of the sample.
    inputs: u32,
    numbers_taken: u32,
    codes_taken: u32,
    /// In place of all that, for rows with views, how many fields have been numbered.
    #[serde(default)]
    fields: u32,
}

impl Geometry {
    /// Sizes are rounded up and rest on the number of columns, not on their values, so that one
    /// record gives the same width as a thousand.
    pub fn new(schema: &Schema, sample: &impl Records) -> Result<Self> {
        let count = |kind| schema.columns().iter().filter(|column| column.kind == kind).count();
        let [numeric, categorical, text, times] =
            [Kind::Number, Kind::Category, Kind::Text, Kind::Time].map(|kind| count(Some(kind)));
        let columns = numeric + categorical + text + times + count(None);
        let found = count_features(schema, sample).min(MAX_FEATURES);
        let features = (found + found.div_ceil(4)).next_multiple_of(4).min(MAX_FEATURES);
        let only_features = features > 0 && columns == 0;
        let places =
            |count: usize| if only_features { 0 } else { (count + SPARE).next_multiple_of(4) };
        let crossed = !schema.crosses.is_empty();
        let asked = schema.settings().width;

        let (numbers, codes, pool) = if schema.declared.layout == Layout::Coded {
            if text > 0 || crossed {
                return Err(Error::Parameter(
                    "this learner takes one value per column, so it cannot use text or \
                     interactions; use a linear learner or MultinomialNB"
                        .into(),
                ));
            }
            let numbers = places(numeric + count(None));
            let codes = places(categorical + 2 * times + count(None));
            let extra = asked.map_or(0, |width| width.saturating_sub(numbers + codes + features));
            match features {
                0 => (numbers + extra / 2, codes + extra.div_ceil(2), 0),
                _ => (numbers, codes, features + extra),
            }
        } else {
            let numbers = places(columns);
            let pooled = categorical + text + times > 0 || crossed;
            let pool = features + if pooled { (8 * numbers).clamp(64, 256) } else { 0 };
            match asked {
                None => (numbers, 0, pool),
                Some(width) => {
                    let numbers = (numeric + count(None)).min(width - usize::from(pool > 0));
                    (numbers, 0, width - numbers)
                }
            }
        };
        if numbers + codes + pool > MAX_WIDTH {
            return Err(Error::TooLarge(format!(
                "{columns} columns are too many for dense rows, whose limit is {MAX_WIDTH} places; \
                 use a linear learner"
            )));
        }
        let [numbers, codes, pool] = [numbers, codes, pool].map(|count| count as u32);
        Ok(Self { numbers, codes, pool, inputs: (columns + found) as u32, ..Self::default() })
    }

    #[inline]
    pub fn width(&self) -> usize {
        (self.numbers + self.codes + self.pool) as usize
    }

    pub fn has_pool(&self) -> bool {
        self.pool > 0
    }

    pub fn inputs(&self) -> Option<usize> {
        (self.inputs > 0).then_some(self.inputs as usize)
    }

    pub fn holds_codes(&self, place: usize) -> bool {
        (self.numbers..self.numbers + self.codes).contains(&(place as u32))
    }

    /// Finds a place for a column at its first value. `None` sends its features to the pool.
    pub fn admit(&mut self, column: &Column, layout: Layout) -> Result<Option<u32>, String> {
        let coded = layout == Layout::Coded;
        let codes = if column.kind == Some(Kind::Time) { 2 } else { 1 };
        match column.kind {
            Some(Kind::Vector) => Ok(None),
            _ if layout == Layout::Views => Ok(column.place.or_else(|| {
                self.fields += 1;
                Some(self.fields - 1)
            })),
            Some(Kind::Number) if self.numbers_taken < self.numbers => {
                self.numbers_taken += 1;
                Ok(Some(self.numbers_taken - 1))
            }
            Some(Kind::Category | Kind::Time) if self.codes_taken + codes <= self.codes => {
                self.codes_taken += codes;
                Ok(Some(self.numbers + self.codes_taken - codes))
            }
            kind if self.pool > 0 && (!coded || kind == Some(Kind::Features)) => Ok(None),
            _ => Err(self.no_room(&column.name)),
        }
    }

    fn no_room(&self, column: &str) -> String {
        format!(
            "column {column:?} came too late for this learner's rows, whose {} places were laid \
             out for the first records; name it in categorical or numbers, give the encoder a \
             larger width, or ignore it",
            self.width()
        )
    }
}

/// How many different ready-made features the sample has.
fn count_features(schema: &Schema, sample: &impl Records) -> usize {
    let seed = |name: &String| {
        let column = &schema.columns()[schema.id(name)? as usize];
        (column.kind == Some(Kind::Features)).then_some(column.seed)
    };
    let seeds: Vec<_> = sample.fields().iter().map(seed).collect();
    let mut found = FxHashSet::default();
    for record in 0..sample.len().min(SAMPLE_ROWS) {
        sample.visit(record, |field, cell| {
            if let (Some(seed), Cell::Feature { name, .. }) = (seeds[field], cell) {
                found.insert(keys::text(seed, name));
            }
        });
    }
    found.len()
}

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

impl Places {
    /// Writes one row. A new feature stands where it would if the row were learned.
    pub fn write(&self, schema: &Schema, entries: &[Entry], row: &mut [f64], claims: &mut Claims) {
        let geometry = &schema.declared.geometry;
        let (fixed, pool) = row.split_at_mut((geometry.numbers + geometry.codes) as usize);
        let coded = schema.declared.layout == Layout::Coded;
        fixed.fill(if coded { f64::NAN } else { 0.0 });
        if !self.numbers.is_empty() {
            for (place, known) in fixed.iter_mut().zip(&self.numbers) {
                *place = known.mean();
            }
            for entry in entries {
                if let Place::Number(place) = entry.place {
                    fixed[place as usize] = 0.0;
                }
            }
        }
        pool.fill(0.0);
        claims.clear();
        for &entry in entries {
            match entry.place {
                Place::Number(place) if coded => fixed[place as usize] = entry.value,
                Place::Number(place) => add(&mut fixed[place as usize], entry.value),
                Place::Code(place) => {
                    let code = self.given.get(&entry.key).copied().unwrap_or_else(|| {
                        let next = self.codes_taken.get(place as usize).copied().unwrap_or(0);
                        claims.extend((next < MAX_CODES).then_some((entry, next)));
                        if next < MAX_CODES { next } else { by_hash(entry.key, MAX_CODES) }
                    });
                    fixed[place as usize] = code.into();
                }
                Place::Pool if pool.is_empty() => {}
                Place::Pool => match self.pooled(geometry, entry.key) {
                    Some(place) => add(&mut pool[place as usize], entry.value),
                    None => claims.push((entry, 0)),
                },
            }
        }
        // By key, so that the order of a dict's keys cannot matter.
        claims.sort_unstable_by_key(|(entry, _)| entry.key);
        let mut next = self.pool_taken;
        for same in claims.chunk_by_mut(|a, b| a.0.key == b.0.key) {
            if same[0].0.place == Place::Pool {
                let place =
                    if next < geometry.pool { next } else { by_hash(same[0].0.key, geometry.pool) };
                same.iter().for_each(|(entry, _)| add(&mut pool[place as usize], entry.value));
                same.iter_mut().for_each(|claim| claim.1 = next);
                next += 1;
            }
        }
        claims.retain(|&(entry, place)| entry.place != Place::Pool || place < geometry.pool);
    }

    #[inline]
    fn pooled(&self, geometry: &Geometry, key: u64) -> Option<u32> {
        let shared = || (self.pool_taken == geometry.pool).then(|| by_hash(key, geometry.pool));
        self.given.get(&key).copied().or_else(shared)
    }

    /// The place in the row of a feature that has been learned from.
    pub fn place(&self, geometry: &Geometry, entry: &Entry) -> Option<u32> {
        match entry.place {
            Place::Number(place) | Place::Code(place) => Some(place),
            Place::Pool => {
                Some(geometry.numbers + geometry.codes + self.pooled(geometry, entry.key)?)
            }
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
        for entry in entries {
            if let Place::Number(place) = entry.place {
                let place = place as usize;
                if self.numbers.len() <= place {
                    self.numbers.resize(place + 1, Moments::default());
                }
                self.numbers[place].add(entry.value);
            }
        }
    }

    /// Whether `other` gave out nothing that this has not, in the same places.
    pub fn includes(&self, other: &Self) -> bool {
        other.given.iter().all(|(key, place)| self.given.get(key) == Some(place))
    }
}
