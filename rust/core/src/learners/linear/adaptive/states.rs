//! The table of states, and where each feature's lie.
//!
//! A feature has one state per unit, that is per class and bank of rates. With a single unit, a
//! feature's number is its place. With more, they lie side by side in rows that are given out on
//! first use, so that many classes cost memory only for the features that occur.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use serde::{Deserialize, Serialize};

use super::features::Features;
use crate::base::parallel;
use crate::base::simd::{prefetch, prefetch_each};
use crate::base::table::Table;
use crate::learn::merge::{self, Merge};
use crate::{Result, dispatch};

/// Copying fewer is not worth a thread.
const STATES_PER_THREAD: usize = 1 << 18;

#[derive(Clone, Serialize, Deserialize)]
struct Directory {
    /// Each feature's row. Row 0 stays zero, and stands for the features not yet seen.
    rows: Table<u32>,
    used: usize,
}

/// The state of every feature.
#[derive(Clone, Serialize, Deserialize)]
pub struct States {
    table: Table<f32>,
    directory: Option<Directory>,
    /// Numbers per state.
    #[serde(rename = "slot_len")]
    state_len: usize,
    /// States per row; it can run ahead of the units in use.
    stride: usize,
}

impl States {
    /// Zeros for `features` features of `units` states each.
    pub fn new(features: usize, units: usize, state_len: usize) -> Result<Self> {
        let (rows, directory) = match units {
            1 => (features, None),
            _ => (1, Some(Directory { rows: Table::zeros(&[features])?, used: 1 })),
        };
        Ok(Self {
            table: Table::zeros(&[rows, units, state_len])?,
            directory,
            state_len,
            stride: units,
        })
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + self.directory.as_ref().map_or(0, |directory| directory.rows.bytes())
    }

    /// The states from one feature's to the next.
    pub fn stride(&self) -> usize {
        self.stride
    }

    fn row_len(&self) -> usize {
        self.stride * self.state_len
    }

    /// The table as `unit` sees it: a located feature's place indexes it.
    #[inline(always)]
    pub fn unit<T: Pod>(&self, unit: usize) -> &[T] {
        &cast_slice(&self.table)[unit..]
    }

    #[inline(always)]
    pub fn unit_mut<T: Pod>(&mut self, unit: usize) -> &mut [T] {
        &mut cast_slice_mut(&mut self.table)[unit..]
    }

    /// The states of `feature`, unit by unit.
    pub fn of(&self, feature: usize) -> impl Iterator<Item = &[f32]> {
        self.table[self.place(feature)].chunks_exact(self.state_len)
    }

    /// [`Self::of`], to be changed.
    pub fn of_mut<T: Pod>(&mut self, feature: usize) -> &mut [T] {
        let place = self.place(feature);
        cast_slice_mut(&mut self.table[place])
    }

    /// Whether `feature` has learned nothing.
    pub fn is_blank(&self, feature: usize) -> bool {
        self.table[self.place(feature)].iter().all(|&number| number == 0.0)
    }

    /// The number of rows, whether in use or not.
    pub fn capacity(&self) -> usize {
        self.table.len() / self.row_len()
    }

    /// The states of each row in part `index` of `parts` even ones.
    pub fn part_mut<T: Pod>(&mut self, index: u64, parts: u64) -> impl Iterator<Item = &mut [T]> {
        let [start, end] =
            [index, index + 1].map(|k| (self.capacity() as u64 * k / parts) as usize);
        let stride = self.stride;
        self.unit_mut(0)[start * stride..end * stride].chunks_exact_mut(stride)
    }

    fn place(&self, feature: usize) -> std::ops::Range<usize> {
        let row = self.directory.as_ref().map_or(feature, |found| found.rows[feature] as usize);
        row * self.row_len()..(row + 1) * self.row_len()
    }

    /// Starts loading what these features will need first.
    #[inline(always)]
    pub fn prefetch(&self, features: &[u32]) {
        let (table, step): (&[u32], _) = match &self.directory {
            None => (cast_slice(&self.table), self.state_len),
            Some(directory) => (&directory.rows, 1),
        };
        prefetch_each(table, features, step);
    }

    /// Replaces the features' numbers by those of their first states.
    #[inline(always)]
    pub fn locate(&self, features: &mut Features) {
        let Some(directory) = &self.directory else { return };
        let rows = &*directory.rows;
        let table = &*self.table;
        for at in features.places_mut() {
            *at = rows[*at as usize] * self.stride as u32;
            prefetch(table, *at as usize * self.state_len);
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

    /// About the memory that `units` states per feature would take.
    pub fn bytes_with(&self, units: usize) -> usize {
        let rows = self.directory.as_ref().map_or(0, |directory| directory.used);
        self.bytes().max(rows * units * self.state_len * size_of::<f32>())
    }

    /// Makes space for `units` states per feature, or fails unchanged. Those that exist keep their place.
    pub fn widen(&mut self, units: usize) -> Result<()> {
        let stride = units + units / 4;
        if self.directory.is_some() {
            return if units > self.stride {
                self.reshape(self.capacity(), stride)
            } else {
                Ok(())
            };
        }
        let states = || self.table.chunks_exact(self.state_len).enumerate();
        let occurred = || states().filter(|(_, state)| state.iter().any(|&number| number != 0.0));
        let used = 1 + occurred().count();
        let mut rows = Table::zeros(&[states().len()])?;
        let mut table = Table::zeros(&[used, stride, self.state_len])?;
        for (row, (feature, state)) in (1..).zip(occurred()) {
            rows[feature] = row as u32;
            table[row * stride * self.state_len..][..self.state_len].copy_from_slice(state);
        }
        *self = Self { table, directory: Some(Directory { rows, used }), stride, ..*self };
        Ok(())
    }

    #[cold]
    fn reshape(&mut self, rows: usize, stride: usize) -> Result<()> {
        let old_len = self.row_len();
        let new_len = stride * self.state_len;
        let mut table = Table::zeros(&[rows, stride, self.state_len])?;
        for (old, new) in self.table.chunks_exact(old_len).zip(table.chunks_exact_mut(new_len)) {
            new[..old_len].copy_from_slice(old);
        }
        (self.table, self.stride) = (table, stride);
        Ok(())
    }

    /// Swaps the first `units` states of each feature with the next `units`.
    pub fn swap_leading(&mut self, units: usize) {
        let row_len = self.row_len();
        let len = units * self.state_len;
        self.table.chunks_exact_mut(row_len).for_each(|row| row[..2 * len].rotate_left(len));
    }

    /// Gives each run of `units` states of a feature what the run at `order[run]` held.
    pub fn reorder(&mut self, order: &[usize], units: usize) {
        let row_len = self.row_len();
        merge::reorder(&mut self.table, order, units * self.state_len, row_len);
    }

    /// Hands `join` each state with its feature and unit, and the same state of the other and of the start.
    pub fn merge<T: Pod>(
        &mut self,
        merge: &Merge<Self>,
        join: impl Fn((usize, usize), &mut T, &T, &T),
    ) -> Result<()> {
        let Merge { other, start, .. } = merge;
        // Without a feature, the states are those of every feature's only unit.
        let join_all = |feature: Option<usize>, mine: &mut [f32], other: &[f32], start: &[f32]| {
            let theirs = cast_slice(other).iter().zip(cast_slice(start));
            dispatch!(_ => for (at, (mine, (other, start))) in cast_slice_mut(mine).iter_mut().zip(theirs).enumerate() {
                join(feature.map_or((at, 0), |feature| (feature, at)), mine, other, start);
            })
        };
        let Some(theirs) = &other.directory else {
            join_all(None, &mut self.table, &other.table, &start.table);
            return Ok(());
        };
        for feature in 0..theirs.rows.len() {
            if theirs.rows[feature] != 0 {
                self.admit(&[feature as u32])?;
            }
            let place = self.place(feature);
            if place.start != 0 {
                join_all(
                    Some(feature),
                    &mut self.table[place],
                    &other.table[other.place(feature)],
                    &start.table[start.place(feature)],
                );
            }
        }
        Ok(())
    }

    /// The same layout, with each state made by `convert` from its own.
    pub fn map<Old: Pod + Sync, New: Pod + Send>(
        &self,
        convert: impl Fn(&Old) -> New + Sync,
    ) -> Self {
        let states: &[Old] = cast_slice(&self.table);
        let state_len = size_of::<New>() / size_of::<f32>();
        let mut table = Table::of_len(states.len() * state_len);
        let share = states.len().div_ceil(parallel::threads()).max(STATES_PER_THREAD);
        let parts = states.chunks(share).zip(cast_slice_mut(&mut table).chunks_mut(share));
        let converted = parallel::each(parts, |(old, new): (_, &mut [New])| {
            old.iter().zip(new).for_each(|(old, new)| *new = convert(old));
            Ok(())
        });
        converted.expect("no part fails");
        Self { table, directory: self.directory.clone(), state_len, stride: self.stride }
    }
}
