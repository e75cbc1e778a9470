//! Each feature's usual size, by which AdaGrad divides its values, as in normalised online
//! learning (Ross, Mineiro and Langford 2013). Its weights are in those units.

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::rule::UpdateRule;
use super::states::States;
use crate::Result;
use crate::base::robust::Magnitude;
use crate::base::simd::prefetch_each;
use crate::base::table::Table;

/// An indicator has none until it takes another value than 1.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scales {
    table: Table<f32>,
    /// A bit for each class of features that holds one with a scale. It stays in the cache, so that
    /// indicators need not fetch the table.
    filter: Vec<u64>,
    /// The bits that are set.
    marked: usize,
}

/// The words of the filter.
const FILTER_WORDS: usize = 1 << 10;
/// So many scales stay in the cache by themselves.
const FEW_SCALES: usize = 1 << 13;
/// The numbers in a [`Magnitude`].
const LEN: usize = size_of::<Magnitude>() / size_of::<f32>();

/// The size by which the values of `feature` are divided: 1 without scales, and for the intercept.
#[inline(always)]
pub fn size_in(scales: &Option<Scales>, feature: usize) -> f32 {
    scales.as_ref().and_then(|scales| scales.all().get(feature)).map_or(1.0, Magnitude::size)
}

/// The word and the bit of a feature.
#[inline(always)]
fn place_in_filter(feature: u32) -> (usize, u64) {
    (feature as usize / 64 % FILTER_WORDS, 1 << (feature % 64))
}

#[inline(always)]
fn is_surely_indicator(filter: &[u64], feature: u32, value: f32) -> bool {
    let (word, bit) = place_in_filter(feature);
    value == 1.0 && filter[word] & bit == 0
}

impl Scales {
    pub fn new(features: usize) -> Result<Self> {
        Ok(Self {
            table: Table::zeros(&[features, LEN])?,
            filter: vec![0; FILTER_WORDS],
            marked: 0,
        })
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes()
    }

    /// That of each feature.
    #[inline(always)]
    pub fn all(&self) -> &[Magnitude] {
        bytemuck::cast_slice(&self.table)
    }

    #[inline(always)]
    fn all_mut(&mut self) -> &mut [Magnitude] {
        bytemuck::cast_slice_mut(&mut self.table)
    }

    #[inline(always)]
    pub fn prefetch(&self, features: &[u32]) {
        if self.marked > FEW_SCALES {
            prefetch_each(&self.table, features, LEN);
        }
    }

    /// Scales a row that is only scored.
    #[inline(always)]
    pub fn apply(&self, row: &mut Features) {
        let all = self.all();
        for (feature, value) in row.entries_mut() {
            if !is_surely_indicator(&self.filter, feature, *value) {
                *value = all[feature as usize].scaled(*value);
            }
        }
    }

    /// Scales a row that will be learned, and lists in `news` the values for [`Self::learn`].
    #[inline(always)]
    pub fn prepare(&mut self, row: &mut Features, states: &States, news: &mut Vec<(u32, f32)>) {
        let all: &mut [Magnitude] = bytemuck::cast_slice_mut(&mut self.table);
        let filter = &mut self.filter[..FILTER_WORDS];
        for (feature, value) in row.entries_mut() {
            if is_surely_indicator(filter, feature, *value) {
                continue;
            }
            let magnitude = &mut all[feature as usize];
            if magnitude.is_settled() && !magnitude.is_changed_by(*value) {
                *value /= magnitude.size();
                continue;
            }
            if *value == 0.0 || (magnitude.is_empty() && *value == 1.0) {
                continue;
            }
            if magnitude.is_empty() {
                let (word, bit) = place_in_filter(feature);
                self.marked += usize::from(filter[word] & bit == 0);
                filter[word] |= bit;
            }
            if !magnitude.is_empty() {
                news.push((feature, *value));
            } else if states.is_blank(feature as usize) {
                // With no weight yet, its first scale cannot change this row's score.
                magnitude.add(*value);
            } else {
                *magnitude = Magnitude::ONE;
                news.push((feature, *value));
            }
            *value = magnitude.scaled(*value);
        }
    }

    /// Whether the `news` of a row hold a wild value, from which no weight should learn.
    pub fn has_wild(&self, news: &[(u32, f32)]) -> bool {
        news.iter().any(|&(feature, value)| self.all()[feature as usize].lets_through(value))
    }

    /// Takes in and clears the `news` of a row that has been learned.
    ///
    /// A young weight follows its scale, since it took steps of the wrong size. A settled one keeps
    /// its effect.
    #[inline(never)]
    pub fn learn<R: UpdateRule>(
        &mut self,
        news: &mut Vec<(u32, f32)>,
        rule: &R,
        states: &mut States,
    ) {
        for (feature, value) in news.drain(..) {
            let magnitude = &mut self.all_mut()[feature as usize];
            let old = *magnitude;
            magnitude.add(value);
            if old.is_settled() && magnitude.size() != old.size() {
                for state in states.of_mut(feature as usize) {
                    rule.rescale(state, magnitude.size() / old.size());
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.filter.iter_mut().zip(&other.filter).for_each(|(own, other)| *own |= other);
        self.marked = self.filter.iter().map(|word| word.count_ones() as usize).sum();
        for (own, other) in self.all_mut().iter_mut().zip(other.all()) {
            if !other.is_empty() {
                own.merge(other);
            }
        }
    }
}
