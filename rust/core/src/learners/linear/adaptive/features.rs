//! One row in the form that the update rules read.

use crate::base::simd::{Simd, all_within};
use crate::data::rows::Row;

/// The widest group of features that a rule takes at once.
pub const GROUP: usize = 16;

/// A row's non-zero values and their places in the table, followed by zeros up to a whole group.
#[derive(Default)]
pub struct Features {
    places: Vec<u32>,
    values: Vec<f32>,
    len: usize,
    has_intercept: bool,
}

impl Features {
    /// Loads `row`, and a 1 at the place `intercept` if there is one.
    #[inline(always)]
    pub fn load(&mut self, row: Row, intercept: Option<u32>) {
        let most = row.entries();
        if self.places.len() <= most + GROUP {
            self.places.resize(most + GROUP + 1, 0);
            self.values.resize(most + GROUP + 1, 0.0);
        }
        let places = &mut self.places[..];
        let values = &mut self.values[..];
        let mut len = 0;
        if let Row::Sparse32(row) = row {
            len = most;
            places[..len].copy_from_slice(row.indices);
            values[..len].copy_from_slice(row.values);
        } else {
            row.for_each(|column, value| {
                (places[len], values[len]) = (column as u32, value as f32);
                len += usize::from(value != 0.0);
            });
        }
        if let Some(place) = intercept {
            (places[len], values[len]) = (place, 1.0);
            len += 1;
        }
        places[len..][..GROUP].fill(0);
        values[len..][..GROUP].fill(0.0);
        self.len = len;
        self.has_intercept = intercept.is_some();
    }

    /// The number of features, rounded up to whole groups.
    #[inline(always)]
    pub fn padded_len(&self) -> usize {
        self.len.next_multiple_of(GROUP)
    }

    /// The position of the intercept's 1 among the features.
    pub fn intercept(&self) -> Option<usize> {
        self.has_intercept.then(|| self.len - 1)
    }

    /// Whether no value is past `limit`.
    #[inline(always)]
    pub fn is_within<S: Simd>(&self, simd: S, limit: f32) -> bool {
        all_within(simd, &self.values[..self.padded_len()], limit)
    }

    /// The value of each feature, without the padding.
    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        &self.values[..self.len]
    }

    /// The place of each feature, without the padding.
    #[inline(always)]
    pub fn places(&self) -> &[u32] {
        &self.places[..self.len]
    }

    /// [`Self::places`], to be redirected.
    #[inline(always)]
    pub fn places_mut(&mut self) -> &mut [u32] {
        &mut self.places[..self.len]
    }

    /// The places and values in groups of `N`, with the padding.
    #[inline(always)]
    pub fn groups<const N: usize>(&self) -> impl Iterator<Item = (&[u32; N], &[f32; N])> {
        let len = self.len.next_multiple_of(N);
        self.places[..len].as_chunks().0.iter().zip(self.values[..len].as_chunks().0)
    }
}
