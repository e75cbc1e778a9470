//! A positive definite matrix as `U'DU`, with `U` unit upper triangular and `D` diagonal.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::base::simd::{LANES, Lanes};
use crate::base::table::Table;

/// Eight rows of one group of eight columns.
pub type Tile = [Lanes; LANES];

/// No entry of `D` falls below this, so that a singular problem still has a finite answer.
pub const SMALLEST_PIVOT: f64 = 1e-100;

/// Runs a block for the offsets 1 to 7, unrolled so that arrays of vectors stay in registers.
macro_rules! each_offset {
    ($offset:ident => $body:block) => {
        each_offset!($offset, $body, 1 2 3 4 5 6 7)
    };
    ($offset:ident, $body:block, $($index:literal)*) => {
        $({
            let $offset: usize = $index;
            $body
        })*
    };
}
pub(super) use each_offset;

/// `U`, `D`, and right-hand sides `θ` as further columns of `U`.
///
/// A row to go with it has the features, then the right-hand sides, each padded to whole groups.
#[derive(Clone, Serialize, Deserialize)]
pub struct Triangle {
    width: usize,
    sides: usize,
    /// For each panel of eight rows, its tiles from the diagonal on. The ones are not stored.
    pub(super) tiles: Table<f64>,
    /// `1/D`, padded with zeros to whole groups.
    pub(super) inverse_pivots: Vec<f64>,
}

impl Triangle {
    /// `pivot · I`, with `sides` right-hand sides of zeros.
    pub fn new(width: usize, sides: usize, pivot: f64) -> Result<Self> {
        let tiles = Table::zeros(&Self::storage(width, sides))?;
        let mut inverse_pivots = vec![1.0 / pivot.max(SMALLEST_PIVOT); width];
        inverse_pivots.resize(width.next_multiple_of(LANES), 0.0);
        Ok(Self { width, sides, tiles, inverse_pivots })
    }

    /// The factors of the symmetric matrix with `entry(i, j)` for `i <= j`. A pivot that rounding
    /// has eaten is raised.
    pub fn factor(size: usize, entry: impl Fn(usize, usize) -> f64) -> Result<Self> {
        let mut factors = Self::new(0, 0, 1.0)?;
        let mut row = Vec::new();
        for j in 0..size {
            row.resize(j.div_ceil(LANES), [0.0; LANES]);
            (0..j).for_each(|i| row.as_flattened_mut()[i] = entry(i, j));
            let pivot = (entry(j, j) - factors.forward(&mut row)).max(1e-15 * entry(j, j));
            let column = &mut row.as_flattened_mut()[..j];
            column.iter_mut().zip(&factors.inverse_pivots).for_each(|(p, e)| *p *= e);
            factors.push(column.iter().copied(), pivot);
        }
        Ok(factors)
    }

    fn storage(width: usize, sides: usize) -> [usize; 2] {
        let panels = width.div_ceil(LANES);
        let extra = sides.div_ceil(LANES);
        [LANES * panels, LANES / 2 * (panels + 1 + 2 * extra)]
    }

    /// Returns to `pivot · I`.
    pub fn reset(&mut self, pivot: f64) {
        self.tiles.fill(0.0);
        self.inverse_pivots[..self.width].fill(1.0 / pivot.max(SMALLEST_PIVOT));
    }

    /// Replaces an entry of `D`.
    pub fn set_pivot(&mut self, index: usize, pivot: f64) {
        self.inverse_pivots[index] = 1.0 / pivot.max(SMALLEST_PIVOT);
    }

    /// The number of features.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    /// The groups that the features take.
    #[inline(always)]
    pub fn panels(&self) -> usize {
        self.width.div_ceil(LANES)
    }

    /// The groups that a whole row takes.
    #[inline(always)]
    pub fn groups(&self) -> usize {
        self.panels() + self.sides.div_ceil(LANES)
    }

    /// `1/D`.
    pub fn inverse_pivots(&self) -> &[f64] {
        &self.inverse_pivots[..self.width]
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        self.tiles.bytes() + size_of_val(&*self.inverse_pivots)
    }

    #[inline(always)]
    pub(super) fn span(&self, panel: usize) -> Range<usize> {
        let start = panel * (2 * self.groups() + 1 - panel) / 2;
        start..start + self.groups() - panel
    }

    #[inline(always)]
    pub(super) fn panel(&self, panel: usize) -> &[Tile] {
        &bytemuck::cast_slice(&self.tiles)[self.span(panel)]
    }

    fn panel_mut(&mut self, panel: usize) -> &mut [Tile] {
        let span = self.span(panel);
        &mut bytemuck::cast_slice_mut(&mut self.tiles)[span]
    }

    /// The tiles of each panel from the diagonal on, and its part of `1/D`.
    #[inline(always)]
    pub(super) fn panels_mut(&mut self) -> impl Iterator<Item = (&mut [Tile], &mut Lanes)> {
        let lengths = (0..=self.groups()).rev();
        let mut tiles: &mut [Tile] = bytemuck::cast_slice_mut(&mut self.tiles);
        lengths.zip(self.inverse_pivots.as_chunks_mut().0).map(
            #[inline(always)]
            move |(len, inverses)| (tiles.split_off_mut(..len).unwrap_or_default(), inverses),
        )
    }

    /// Adds a feature. `column` is its column of `U` above the diagonal; missing entries are zero.
    pub fn push(&mut self, column: impl IntoIterator<Item = f64>, pivot: f64) {
        let panels = self.width / LANES;
        let lane = self.width % LANES;
        if lane == 0 {
            let tiles = Table::of_len(Self::storage(self.width + 1, self.sides).iter().product());
            let mut inverse_pivots = std::mem::take(&mut self.inverse_pivots);
            inverse_pivots.resize(self.width + LANES, 0.0);
            let mut wider = Self { width: self.width + 1, tiles, inverse_pivots, ..*self };
            for panel in 0..panels {
                let (features, sides) = self.panel(panel).split_at(panels - panel);
                wider.panel_mut(panel)[..features.len()].copy_from_slice(features);
                wider.panel_mut(panel)[features.len() + 1..].copy_from_slice(sides);
            }
            *self = wider;
        } else {
            self.width += 1;
        }
        self.inverse_pivots[self.width - 1] = 1.0 / pivot.max(SMALLEST_PIVOT);
        for (row, value) in column.into_iter().enumerate() {
            self.panel_mut(row / LANES)[panels - row / LANES][row % LANES][lane] = value;
        }
    }

    /// One group of row `index` of `(U, θ)`.
    pub fn group_of_row(&self, index: usize, group: usize) -> Lanes {
        let panel = index / LANES;
        let lane = index % LANES;
        let stored = group.checked_sub(panel).map(|tile| self.panel(panel)[tile][lane]);
        let mut values = stored.unwrap_or_default();
        values[lane] += f64::from(group == panel);
        values
    }
}
