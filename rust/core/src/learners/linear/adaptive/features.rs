//! One row in the form that the update rules read.

use crate::base::simd::{Simd, all_within};
use crate::data::rows::{Real, Row, SparseRow};

/// The widest group of features that a rule takes at once.
pub const GROUP: usize = 16;

/// A row's values and their places in the table, followed by zeros up to a whole group. A dense
/// row's own zeros are left out.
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
        let most = row.entries() + GROUP + 1;
        if self.places.len() < most {
            self.places.resize(most, 0);
            self.values.resize(most, 0.0);
        }
        let mut len = match row {
            Row::Dense32(row) => self.copy_dense(row),
            Row::Dense64(row) => self.copy_dense(row),
            Row::Sparse32(row) => self.copy_sparse(row),
            Row::Sparse64(row) => self.copy_sparse(row),
        };
        if let Some(place) = intercept {
            (self.places[len], self.values[len]) = (place, 1.0);
            len += 1;
        }
        self.places[len..][..GROUP].fill(0);
        self.values[len..][..GROUP].fill(0.0);
        self.len = len;
        self.has_intercept = intercept.is_some();
    }

    #[inline(always)]
    fn copy_sparse<T: Real>(&mut self, row: SparseRow<T>) -> usize {
        self.places[..row.indices.len()].copy_from_slice(row.indices);
        for (out, &value) in self.values.iter_mut().zip(row.values) {
            *out = value.into() as f32;
        }
        row.indices.len()
    }

    #[inline(always)]
    fn copy_dense<T: Real>(&mut self, row: &[T]) -> usize {
        let places = &mut self.places[..row.len()];
        let values = &mut self.values[..row.len()];
        let mut has_zero = false;
        for (column, ((place, out), &value)) in
            places.iter_mut().zip(&mut *values).zip(row).enumerate()
        {
            (*place, *out) = (column as u32, value.into() as f32);
            has_zero |= *out == 0.0;
        }
        if !has_zero {
            return row.len();
        }
        let mut len = 0;
        for (column, &value) in row.iter().enumerate() {
            let value = value.into() as f32;
            (places[len], values[len]) = (column as u32, value);
            len += usize::from(value != 0.0);
        }
        len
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

    /// The number and the value of each feature but the intercept, before they are located.
    #[inline(always)]
    pub fn entries_mut(&mut self) -> impl Iterator<Item = (u32, &mut f32)> {
        let len = self.len - usize::from(self.has_intercept);
        self.places[..len].iter().copied().zip(&mut self.values[..len])
    }

    /// The places and values in groups of `N`, with the padding.
    #[inline(always)]
    pub fn groups<const N: usize>(&self) -> impl Iterator<Item = (&[u32; N], &[f32; N])> {
        let len = self.len.next_multiple_of(N);
        self.places[..len].as_chunks().0.iter().zip(self.values[..len].as_chunks().0)
    }
}
