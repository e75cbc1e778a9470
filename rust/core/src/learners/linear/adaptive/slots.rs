//! Where each feature's slots lie.
//!
//! A feature has one slot per unit, that is per class and bank of rates. With a single unit, a
//! feature's number is its place. With more, they lie side by side in rows that are given out on
//! first use, so that many classes cost memory only for the features that occur.

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::merge::Joining;
use crate::base::simd::prefetch;
use crate::base::table::Table;
use crate::learn::merge::{self, Merge};
use crate::{Result, dispatch};

#[derive(Clone, Serialize, Deserialize)]
struct Directory {
    /// Each feature's row. Row 0 stays zero, and stands for the features not yet seen.
    rows: Table<u32>,
    used: usize,
}

/// The state of every feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct Slots {
    table: Table<f32>,
    directory: Option<Directory>,
    /// Numbers per slot.
    slot_len: usize,
    /// Slots per row; it can run ahead of the units in use.
    stride: usize,
}

impl Slots {
    /// Zeros for `features` features of `units` slots each.
    pub fn new(features: usize, units: usize, slot_len: usize) -> Result<Self> {
        let (rows, directory) = match units {
            1 => (features, None),
            _ => (1, Some(Directory { rows: Table::zeros(&[features])?, used: 1 })),
        };
        Ok(Self {
            table: Table::zeros(&[rows, units, slot_len])?,
            directory,
            slot_len,
            stride: units,
        })
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.directory.as_ref().map_or(0, |directory| directory.rows.bytes())
    }

    fn row_len(&self) -> usize {
        self.stride * self.slot_len
    }

    /// The table as `unit` sees it: a located feature's slot number indexes it.
    #[inline(always)]
    pub fn unit(&self, unit: usize) -> &[f32] {
        &self.table[unit * self.slot_len..]
    }

    #[inline(always)]
    pub fn unit_mut(&mut self, unit: usize) -> &mut [f32] {
        &mut self.table[unit * self.slot_len..]
    }

    /// The slots of `feature`, unit by unit.
    pub fn of(&self, feature: usize) -> impl Iterator<Item = &[f32]> {
        self.table[self.place(feature)].chunks_exact(self.slot_len)
    }

    fn place(&self, feature: usize) -> std::ops::Range<usize> {
        let row = self.directory.as_ref().map_or(feature, |found| found.rows[feature] as usize);
        row * self.row_len()..(row + 1) * self.row_len()
    }

    /// Starts loading what these features will need first.
    #[inline(always)]
    pub fn prefetch(&self, features: &[u32]) {
        let (table, step): (&[u32], _) = match &self.directory {
            None => (bytemuck::cast_slice(&self.table), self.slot_len),
            Some(directory) => (&directory.rows, 1),
        };
        let (groups, rest) = features.as_chunks::<8>();
        for group in groups {
            group.iter().for_each(|&feature| prefetch(table, feature as usize * step));
        }
        rest.iter().for_each(|&feature| prefetch(table, feature as usize * step));
    }

    /// Replaces the features' numbers by those of their first slots.
    #[inline(always)]
    pub fn locate(&self, features: &mut Features) {
        let Some(directory) = &self.directory else { return };
        let (rows, table) = (&*directory.rows, &*self.table);
        for at in features.slots_mut() {
            *at = rows[*at as usize] * self.stride as u32;
            prefetch(table, *at as usize * self.slot_len);
        }
    }

    /// Gives a row to each of `features` that has none, or fails unchanged.
    #[inline(always)]
    pub fn admit(&mut self, features: &[u32]) -> Result<()> {
        let Some(directory) = &self.directory else { return Ok(()) };
        let most = directory.rows.len() + 1;
        let needed = (directory.used + features.len()).min(most);
        if needed * self.row_len() > self.table.len() {
            self.reshape((2 * needed).min(most), self.stride)?;
        }
        let Some(directory) = &mut self.directory else { return Ok(()) };
        let rows = &mut *directory.rows;
        for &feature in features {
            if rows[feature as usize] == 0 {
                rows[feature as usize] = directory.used as u32;
                directory.used += 1;
            }
        }
        Ok(())
    }

    /// About the memory that `units` slots per feature would take.
    pub fn bytes_with(&self, units: usize) -> usize {
        let rows = self.directory.as_ref().map_or(0, |directory| directory.used);
        self.bytes().max(rows * units * self.slot_len * size_of::<f32>())
    }

    /// Makes room for `units` slots per feature, or fails unchanged. Those that exist keep their place.
    pub fn widen(&mut self, units: usize) -> Result<()> {
        let stride = units + units / 4;
        if self.directory.is_some() {
            let rows = self.table.len() / self.row_len();
            return if units > self.stride { self.reshape(rows, stride) } else { Ok(()) };
        }
        let slots = || self.table.chunks_exact(self.slot_len).enumerate();
        let occurred = || slots().filter(|(_, slot)| slot.iter().any(|&number| number != 0.0));
        let used = 1 + occurred().count();
        let mut rows = Table::zeros(&[slots().len()])?;
        let mut table = Table::zeros(&[used, stride, self.slot_len])?;
        for (row, (feature, slot)) in (1..).zip(occurred()) {
            rows[feature] = row as u32;
            table[row * stride * self.slot_len..][..self.slot_len].copy_from_slice(slot);
        }
        *self = Self { table, directory: Some(Directory { rows, used }), stride, ..*self };
        Ok(())
    }

    /// Every slot.
    pub fn each_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.table.chunks_exact_mut(self.slot_len)
    }

    #[cold]
    fn reshape(&mut self, rows: usize, stride: usize) -> Result<()> {
        let (old_len, new_len) = (self.row_len(), stride * self.slot_len);
        let mut table = Table::zeros(&[rows, stride, self.slot_len])?;
        for (old, new) in self.table.chunks_exact(old_len).zip(table.chunks_exact_mut(new_len)) {
            new[..old_len].copy_from_slice(old);
        }
        (self.table, self.stride) = (table, stride);
        Ok(())
    }

    /// Swaps the first `units` slots of each feature with the next `units`.
    pub fn swap_leading(&mut self, units: usize) {
        let (row_len, len) = (self.row_len(), units * self.slot_len);
        self.table.chunks_exact_mut(row_len).for_each(|row| row[..2 * len].rotate_left(len));
    }

    /// Gives each run of `units` slots of a feature what the run at `order[run]` held.
    pub fn reorder(&mut self, order: &[usize], units: usize) {
        let row_len = self.row_len();
        merge::reorder(&mut self.table, order, units * self.slot_len, row_len);
    }

    /// Joins each slot with the same slot of the other.
    pub fn merge(&mut self, merge: &Merge<Self>, joining: &Joining) -> Result<()> {
        let (len, Merge { other, start, .. }) = (self.slot_len, merge);
        let join_all = |mine: &mut [f32], other: &[f32], start: &[f32]| {
            let theirs = other.chunks_exact(len).zip(start.chunks_exact(len));
            dispatch!(_ => for (unit, (mine, (a, b))) in mine.chunks_exact_mut(len).zip(theirs).enumerate() {
                joining.join(unit, mine, a, b);
            })
        };
        let Some(theirs) = &other.directory else {
            join_all(&mut self.table, &other.table, &start.table);
            return Ok(());
        };
        for feature in 0..theirs.rows.len() {
            if theirs.rows[feature] != 0 {
                self.admit(&[feature as u32])?;
            }
            let place = self.place(feature);
            if place.start != 0 {
                let (other, start) =
                    (&other.table[other.place(feature)], &start.table[start.place(feature)]);
                join_all(&mut self.table[place], other, start);
            }
        }
        Ok(())
    }

    /// The same layout with slots of `slot_len` numbers, each made by `convert` from its own.
    pub fn map(&self, slot_len: usize, convert: impl Fn(&[f32], &mut [f32])) -> Self {
        let slots = self.table.chunks_exact(self.slot_len);
        let mut table = Table::of_len(slots.len() * slot_len);
        slots.zip(table.chunks_exact_mut(slot_len)).for_each(|(old, new)| convert(old, new));
        Self { table, directory: self.directory.clone(), slot_len, stride: self.stride }
    }
}
