//! The inputs of a few rows, column by column.

use std::ops::{Index, IndexMut};

use super::tree::{STRIDE, Unit, add_scores};

/// The most rows.
pub const TILE_ROWS: usize = 4 * STRIDE;

#[derive(Clone, Default)]
pub struct Tile {
    values: Vec<f32>,
    /// The length of a column.
    pitch: usize,
    rows: usize,
}

/// The inputs of one row of a tile.
pub struct TileRow<'a> {
    values: &'a mut [f32],
    pitch: usize,
}

impl Tile {
    /// Empties it, for so many `rows`.
    #[inline(always)]
    pub fn reset(&mut self, rows: usize) {
        self.pitch = if rows == 1 { 1 } else { rows.next_multiple_of(STRIDE) };
        self.rows = 0;
        self.values.clear();
    }

    /// Adds a row of `blanks`. If there are more than before, the earlier rows get them too.
    #[inline(always)]
    pub fn push(&mut self, blanks: &[f32]) -> TileRow<'_> {
        self.cover(blanks);
        self.rows += 1;
        TileRow { values: &mut self.values[self.rows - 1..], pitch: self.pitch }
    }

    /// Adds a column for each of `blanks` that has none.
    #[inline(always)]
    pub fn cover(&mut self, blanks: &[f32]) {
        if self.pitch == 1 {
            self.values.extend(&blanks[self.values.len()..]);
        } else if self.values.len() < blanks.len() * self.pitch {
            for &blank in &blanks[self.values.len() / self.pitch..] {
                self.values.resize(self.values.len() + self.pitch, blank);
            }
        }
    }

    /// One input of each row.
    #[inline(always)]
    pub fn column(&self, input: usize) -> &[f32] {
        &self.values[input * self.pitch..][..self.rows]
    }

    /// Every input of its only row.
    pub fn only_row(&self) -> &[f32] {
        &self.values
    }

    /// The sum of a unit's trees for each row.
    #[inline]
    fn sums<'a>(&self, unit: &Unit, out: &'a mut [f32; TILE_ROWS]) -> &'a [f32] {
        let sums = &mut out[..self.rows];
        sums.fill(0.0);
        let column = |input: usize| &self.values[input * self.pitch..];
        add_scores(unit.trees.iter(), 1.0, column, sums);
        sums
    }

    /// Writes a row of scores for each row.
    pub fn scores(&self, units: &[Unit], out: &mut [f64]) {
        for (at, unit) in units.iter().enumerate() {
            let outs = out[at..].iter_mut().step_by(units.len());
            for (out, &sum) in outs.zip(self.sums(unit, &mut [0.0; TILE_ROWS])) {
                *out = unit.intercept + f64::from(sum);
            }
        }
    }
}

impl Index<usize> for TileRow<'_> {
    type Output = f32;

    #[inline(always)]
    fn index(&self, input: usize) -> &f32 {
        &self.values[input * self.pitch]
    }
}

impl IndexMut<usize> for TileRow<'_> {
    #[inline(always)]
    fn index_mut(&mut self, input: usize) -> &mut f32 {
        &mut self.values[input * self.pitch]
    }
}
