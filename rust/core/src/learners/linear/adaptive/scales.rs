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
pub struct Scales(Table<f32>);

/// The numbers in a [`Magnitude`].
const LEN: usize = size_of::<Magnitude>() / size_of::<f32>();

/// The size by which the values of `feature` are divided: 1 without scales, and for the intercept.
#[inline(always)]
pub fn size_in(scales: &Option<Scales>, feature: usize) -> f32 {
    scales.as_ref().and_then(|scales| scales.all().get(feature)).map_or(1.0, Magnitude::size)
}

impl Scales {
    pub fn new(features: usize) -> Result<Self> {
        Table::zeros(&[features, LEN]).map(Self)
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// That of each feature.
    #[inline(always)]
    pub fn all(&self) -> &[Magnitude] {
        bytemuck::cast_slice(&self.0)
    }

    #[inline(always)]
    fn all_mut(&mut self) -> &mut [Magnitude] {
        bytemuck::cast_slice_mut(&mut self.0)
    }

    #[inline(always)]
    pub fn prefetch(&self, features: &[u32]) {
        prefetch_each(&self.0, features, LEN);
    }

    /// Scales a row that is only scored.
    #[inline(always)]
    pub fn apply(&self, row: &mut Features) {
        let all = self.all();
        for (feature, value) in row.entries_mut() {
            *value = all[feature as usize].scaled(*value);
        }
    }

    /// Scales a row that will be learned, and lists in `news` the values for [`Self::learn`].
    #[inline(always)]
    pub fn prepare(&mut self, row: &mut Features, states: &States, news: &mut Vec<(u32, f32)>) {
        let all = self.all_mut();
        for (feature, value) in row.entries_mut() {
            let magnitude = &mut all[feature as usize];
            if magnitude.is_changed_by(*value) & !(magnitude.is_empty() & (*value == 1.0)) {
                if !magnitude.is_empty() {
                    news.push((feature, *value));
                } else if states.is_blank(feature as usize) {
                    // With no weight yet, its first scale cannot change this row's score.
                    magnitude.add(*value);
                } else {
                    *magnitude = Magnitude::ONE;
                    news.push((feature, *value));
                }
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
        for (own, other) in self.all_mut().iter_mut().zip(other.all()) {
            if !other.is_empty() {
                own.merge(other);
            }
        }
    }
}
