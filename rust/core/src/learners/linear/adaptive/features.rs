//! One row in the form that the update rules read.

use crate::base::simd::{Simd, all_within};
use crate::data::rows::Row;

/// The widest group of features that a rule takes at once.
pub const GROUP: usize = 16;

/// A row's non-zero values and their slots, followed by zeros up to a whole group.
#[derive(Default)]
pub struct Features {
    slots: Vec<u32>,
    values: Vec<f32>,
    len: usize,
}

impl Features {
    /// Loads `row`, and a 1 in the slot `constant` if there is one.
    #[inline(always)]
    pub fn load(&mut self, row: Row, constant: Option<u32>) {
        let most = row.entries();
        if self.slots.len() <= most + GROUP {
            self.slots.resize(most + GROUP + 1, 0);
            self.values.resize(most + GROUP + 1, 0.0);
        }
        let (slots, values, mut len) = (&mut self.slots[..], &mut self.values[..], 0);
        if let Row::Sparse32(row) = row {
            len = most;
            slots[..len].copy_from_slice(row.indices);
            values[..len].copy_from_slice(row.values);
        } else if let Row::Dense64(row) = row
            && row.iter().fold(true, |all, &value| all & (value != 0.0))
        {
            // With no zeros to squeeze out, this loop runs as vectors.
            len = most;
            for (column, ((slot, out), &value)) in
                slots.iter_mut().zip(&mut *values).zip(row).enumerate()
            {
                (*slot, *out) = (column as u32, value as f32);
            }
        } else {
            row.for_each(|column, value| {
                (slots[len], values[len]) = (column as u32, value as f32);
                len += usize::from(value != 0.0);
            });
        }
        if let Some(slot) = constant {
            (slots[len], values[len]) = (slot, 1.0);
            len += 1;
        }
        slots[len..][..GROUP].fill(0);
        values[len..][..GROUP].fill(0.0);
        self.len = len;
    }

    /// The number of features, rounded up to whole groups.
    #[inline(always)]
    pub fn padded_len(&self) -> usize {
        self.len.next_multiple_of(GROUP)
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

    /// The slot of each feature, without the padding.
    #[inline(always)]
    pub fn slots(&self) -> &[u32] {
        &self.slots[..self.len]
    }

    /// [`Self::slots`], to be redirected.
    #[inline(always)]
    pub fn slots_mut(&mut self) -> &mut [u32] {
        &mut self.slots[..self.len]
    }

    /// The slots and values in groups of `N`, with the padding.
    #[inline(always)]
    pub fn groups<const N: usize>(&self) -> impl Iterator<Item = (&[u32; N], &[f32; N])> {
        let len = self.len.next_multiple_of(N);
        self.slots[..len].as_chunks().0.iter().zip(self.values[..len].as_chunks().0)
    }
}
