//! A random subset of the columns for each leaf, as in a random forest.

use crate::base::random::Random;
use crate::base::simd::{LANES, Lanes};
use crate::learn::prelude::*;
use crate::learners::columns::schema::Schema;

/// The parameter `max_features`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected \"sqrt\", \"log2\", a count, a fraction or None")]
pub enum MaxFeatures {
    Count(usize),
    Fraction(f64),
    Rule(CountRule),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CountRule {
    Sqrt,
    Log2,
}

impl MaxFeatures {
    pub fn check(self) -> Result<()> {
        match self {
            Self::Count(count) => require("max_features", count, 1..),
            Self::Fraction(share) if share > 0.0 && share <= 1.0 => Ok(()),
            Self::Fraction(share) => Err(Error::Parameter(format!(
                "max_features must be a count from 1, or a fraction in (0, 1]; got {share:?}"
            ))),
            Self::Rule(_) => Ok(()),
        }
    }

    /// How many it takes of so many `columns`.
    pub fn of(self, columns: usize) -> usize {
        let count = match self {
            Self::Count(count) => count as f64,
            Self::Fraction(share) => share * columns as f64,
            Self::Rule(CountRule::Sqrt) => (columns as f64).sqrt(),
            Self::Rule(CountRule::Log2) => (columns as f64).log2(),
        };
        (count.round() as usize).max(1).min(columns)
    }
}

/// The columns of one leaf: its numbers, and then its categories.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subset {
    pub columns: Box<[u32]>,
    /// Its place among the sampler's schemas.
    schema: u32,
}

impl Subset {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.columns[..])
    }
}

/// Room for a subset of a row, which is on the stack unless it is wide.
pub struct Gathered {
    narrow: [Lanes; 2],
    wide: Vec<Lanes>,
}

impl Gathered {
    #[inline(always)]
    pub fn new() -> Self {
        Self { narrow: [[f64::NAN; LANES]; 2], wide: Vec::new() }
    }

    /// The values of `row` that a leaf with this `subset` observes.
    #[inline(always)]
    pub fn of<'a>(&'a mut self, subset: &Option<Subset>, row: &'a [Lanes]) -> &'a [Lanes] {
        let Some(Subset { columns, .. }) = subset else { return row };
        let vectors = columns.len().div_ceil(LANES);
        let out = self.narrow.get_mut(..vectors).unwrap_or_else(|| {
            self.wide.resize(vectors, [f64::NAN; LANES]);
            &mut self.wide
        });
        for (out, &column) in out.as_flattened_mut().iter_mut().zip(columns) {
            *out = row.as_flattened()[column as usize];
        }
        out
    }
}

/// Draws subsets from the columns that have had a value. An encoder keeps others for late keys.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sampler {
    seed: u64,
    draws: u64,
    seen: Vec<u32>,
    unseen: Vec<u32>,
    /// One for each mix of numbers and categories, so that leaves share them.
    schemas: Vec<Schema>,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub fn widen(&mut self, width: usize) {
        self.unseen.extend((self.seen.len() + self.unseen.len()) as u32..width as u32);
    }

    /// Notes the columns of `row`, and says whether they are the first with a value.
    #[inline(always)]
    pub fn note(&mut self, row: &[f64]) -> bool {
        self.unseen.iter().any(|&column| !row[column as usize].is_nan()) && self.admit(row)
    }

    #[cold]
    fn admit(&mut self, row: &[f64]) -> bool {
        let are_first = self.seen.is_empty();
        self.seen.extend(self.unseen.extract_if(.., |column| !row[*column as usize].is_nan()));
        are_first
    }

    pub fn draw(&mut self, max_features: MaxFeatures, whole: &Schema) -> Subset {
        let count = max_features.of(self.seen.len());
        Random::new(self.seed, self.draws).shuffle_front(&mut self.seen, count);
        self.draws += 1;
        let is_code = |column: &u32| whole.holds_codes(*column as usize);
        let mut columns: Box<[u32]> = self.seen[..count].into();
        columns.sort_unstable_by_key(|column| (is_code(column), *column));
        let codes = columns.iter().filter(|column| is_code(column)).count();
        let fits = |schema: &Schema| schema.width == count && schema.categorical.len() == codes;
        let schema = self.schemas.iter().position(fits).unwrap_or_else(|| {
            self.schemas.push(Schema::numbers_then_codes(count - codes, codes));
            self.schemas.len() - 1
        });
        Subset { columns, schema: schema as u32 }
    }

    /// The schema of the values that a leaf with this `subset` observes.
    #[inline(always)]
    pub fn schema<'a>(&'a self, subset: &Option<Subset>, whole: &'a Schema) -> &'a Schema {
        subset.as_ref().map_or(whole, |subset| &self.schemas[subset.schema as usize])
    }
}
