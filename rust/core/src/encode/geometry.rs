//! How wide a dense row is, and where each column lies in it.

use std::ops::Range;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::column::Column;
use super::schema::Schema;
use super::{Kind, SAMPLE_ROWS, keys};
use crate::data::records::{Cell, Records};
use crate::learn::settings::{LATE_GROUP, Layout};
use crate::{Error, Result};

pub(super) const MAX_WIDTH: usize = 1 << 16;
/// The most places that ready-made features get unless `width` asks for more.
const MAX_FEATURES: usize = 1 << 10;
/// Places for columns that the sample lacks, so that a row need not grow for the first few.
const RESERVED: usize = 2;
/// The most places that a row gains for the late columns of one kind.
const MAX_LATE: u32 = 1 << 10;
const GROUP: u32 = LATE_GROUP as u32;
/// The codes that say which words a coded row has. More of them tell words apart better, but
/// drown the other columns where the text is irrelevant.
const WORDS: u32 = 128;

/// Where the codes of words begin.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Words {
    /// At the first code.
    Sampled,
    /// At this one of the late codes.
    Late(u32),
}

/// The parts of a dense row, in order: a place per numeric column, a code per categorical column,
/// a pool for indicators and ready-made features, and groups of late numbers and codes. A row
/// only ever grows at its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Geometry {
    numbers: u32,
    codes: u32,
    pool: u32,
    /// The columns and ready-made features of the sample.
    inputs: u32,
    numbers_taken: u32,
    codes_taken: u32,
    /// The places taken in the late groups, which only coded rows have.
    #[serde(default)]
    late_numbers: u32,
    #[serde(default)]
    late_codes: u32,
    /// What coded rows with text have in place of a pool. As counts, rare words would have no
    /// variance in some class, and so outvote every other column.
    #[serde(default)]
    words: Option<Words>,
    /// In place of all that, for rows with views, how many fields have been numbered.
    #[serde(default)]
    fields: u32,
}

impl Geometry {
    /// Sizes rest on the number of columns, not on their values, and but for tight rows are
    /// rounded up, so that one record gives the same width as a thousand.
    pub fn new(schema: &Schema, sample: &impl Records) -> Result<Self> {
        let count = |kind| schema.columns().iter().filter(|column| column.kind == kind).count();
        let [numeric, categorical, text, times] =
            [Kind::Number, Kind::Category, Kind::Text, Kind::Time].map(|kind| count(Some(kind)));
        let columns = numeric + categorical + text + times + count(None);
        let found = count_features(schema, sample).min(MAX_FEATURES);
        let features = (found + found.div_ceil(4)).next_multiple_of(4).min(MAX_FEATURES);
        let only_features = features > 0 && columns == 0;
        let places =
            |count: usize| if only_features { 0 } else { (count + RESERVED).next_multiple_of(4) };
        let crossed = !schema.crosses.is_empty();
        let asked = schema.settings().width;
        let coded = schema.declared.layout == Layout::Coded;
        let has_words = coded && text > 0 && features == 0;

        let (numbers, codes, pool) = if coded {
            if crossed {
                return Err(Error::Parameter(
                    "this learner takes one value per column, so it cannot use interactions; \
                     use a linear learner or MultinomialNB"
                        .into(),
                ));
            }
            let numbers = places(numeric + count(None));
            let words = if has_words { WORDS as usize } else { 0 };
            let codes = words + places(categorical + 2 * times + count(None));
            let extra = asked.map_or(0, |width| width.saturating_sub(numbers + codes + features));
            match features {
                0 => (numbers + extra / 2, codes + extra.div_ceil(2), 0),
                _ => (numbers, codes, features + extra),
            }
        } else {
            let numbers = places(columns);
            let pooled = categorical + text + times > 0 || crossed;
            let pool = features + if pooled { pool_for(numbers) } else { 0 };
            match asked {
                None if schema.declared.layout == Layout::Tight => {
                    ((numeric + count(None)).max(usize::from(pool == 0)), 0, pool)
                }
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
        let (words, codes_taken) =
            if has_words { (Some(Words::Sampled), WORDS) } else { (None, 0) };
        let inputs = (columns + found) as u32;
        Ok(Self { numbers, codes, pool, inputs, codes_taken, words, ..Self::default() })
    }

    #[inline]
    pub fn width(&self) -> usize {
        let groups = self.late_numbers.max(self.late_codes).div_ceil(GROUP);
        self.pool().end + (2 * GROUP * groups) as usize
    }

    #[inline]
    pub fn pool(&self) -> Range<usize> {
        let start = (self.numbers + self.codes) as usize;
        start..start + self.pool as usize
    }

    pub fn has_words(&self) -> bool {
        self.words.is_some()
    }

    /// How many places the features without one of their own share: the pool's, or the words'.
    #[inline]
    pub fn shared(&self) -> u32 {
        if self.has_words() { WORDS } else { self.pool }
    }

    /// Where in a row one of those is.
    #[inline]
    pub fn shared_place(&self, index: u32) -> usize {
        match self.words {
            None => self.pool().start + index as usize,
            Some(Words::Sampled) => (self.numbers + index) as usize,
            Some(Words::Late(first)) => self.late_place(first + index, GROUP) as usize,
        }
    }

    /// The place of a late number, or at an `offset` of a group that of a late code.
    fn late_place(&self, index: u32, offset: u32) -> u32 {
        self.pool().end as u32 + index / GROUP * 2 * GROUP + offset + index % GROUP
    }

    pub fn inputs(&self) -> Option<usize> {
        Some(self.inputs.max(self.fields) as usize).filter(|&inputs| inputs > 0)
    }

    pub fn holds_codes(&self, place: usize) -> bool {
        match place.checked_sub(self.pool().end) {
            Some(late) => late / LATE_GROUP % 2 == 1,
            None => (self.numbers as usize..self.pool().start).contains(&place),
        }
    }

    /// Finds a place for a column at its first value. `None` sends its features to the pool.
    pub fn admit(&mut self, column: &Column, schema: &Schema) -> Result<Option<u32>, String> {
        let coded = schema.declared.layout == Layout::Coded;
        let codes = if column.kind == Some(Kind::Time) { 2 } else { 1 };
        match column.kind {
            Some(Kind::Vector) => Ok(None),
            _ if schema.views().is_some() => Ok(column.place.or_else(|| {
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
            Some(Kind::Text) if self.shared() > 0 => Ok(None),
            kind if self.pool > 0 && (!coded || kind == Some(Kind::Features)) => Ok(None),
            _ if schema.settings().width.is_some() => Err(format!(
                "column {:?} finds no place in rows whose width is set to {}; give the encoder \
                 a larger width or none, or ignore the column",
                column.name,
                self.width()
            )),
            Some(Kind::Text) if coded => {
                self.words = Some(Words::Late(self.late_codes));
                self.late_codes += WORDS;
                Ok(None)
            }
            _ if coded => self.admit_to_group(column, codes).map(Some),
            // Without codes or a pool, the numbers end the row.
            Some(Kind::Number) if self.numbers < self.inputs + MAX_LATE => {
                self.numbers += if schema.declared.layout == Layout::Tight { 1 } else { 2 * GROUP };
                self.admit(column, schema)
            }
            _ => {
                self.pool = pool_for(self.numbers as usize) as u32;
                Ok(None)
            }
        }
    }

    fn admit_to_group(&mut self, column: &Column, count: u32) -> Result<u32, String> {
        let name = &column.name;
        let (taken, offset) = match column.kind {
            Some(Kind::Number) => (&mut self.late_numbers, 0),
            Some(Kind::Category | Kind::Time) => (&mut self.late_codes, GROUP),
            _ => {
                return Err(format!(
                    "this learner takes one value per column, and {name:?} holds a list; \
                     name it in categorical or ignore, or use a linear learner"
                ));
            }
        };
        // A time's two codes lie side by side.
        let index = taken.next_multiple_of(count);
        if index >= MAX_LATE {
            return Err(format!(
                "column {name:?} comes after {MAX_LATE} others that the first records lacked; \
                 put ids and words in values, not in the names of columns, or use a linear learner"
            ));
        }
        *taken = index + count;
        Ok(self.late_place(index, offset))
    }
}

/// The size of the pool beside so many numbers.
fn pool_for(numbers: usize) -> usize {
    (8 * numbers).clamp(64, 256)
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
