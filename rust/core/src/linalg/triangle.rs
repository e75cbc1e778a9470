//! A positive definite matrix as `U'DU`, with `U` unit upper triangular and `D` diagonal.

use serde::{Deserialize, Serialize};

use crate::simd::vectors::f64x8;
use crate::simd::{LANES, Lanes, Simd, SimdBase, SimdFloat, tame};
use crate::table::Table;
use crate::{Result, dispatch};

/// Eight rows of one group of eight columns.
pub type Tile = [Lanes; LANES];

/// So many rows' sums fill the registers of AVX2.
const ROWS_AT_ONCE: usize = 6;

/// No entry of `D` falls below this, so that a singular problem still has a finite answer.
pub const SMALLEST_PIVOT: f64 = 1e-100;

#[inline(always)]
fn forward_in_tile<S: Simd>(simd: S, diagonal: &Tile, mut x: f64x8<S>) -> f64x8<S> {
    for (lane, stored) in diagonal[..LANES - 1].iter().enumerate() {
        x = f64x8::load_array(simd, *stored).mul_add(-x[lane], x);
    }
    x
}

/// `U`, `D`, and right-hand sides `θ` as further columns of `U`.
///
/// A row to go with it has the features, then the right-hand sides, each padded to whole groups.
#[derive(Clone, Serialize, Deserialize)]
pub struct Triangle {
    width: usize,
    sides: usize,
    /// For each panel of eight rows, its tiles from the diagonal on. The ones are not stored.
    tiles: Table<f64>,
    /// `1/D`, padded with zeros to whole groups.
    inverse_pivots: Vec<f64>,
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
        let (mut factors, mut row) = (Self::new(0, 0, 1.0)?, Vec::new());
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
        let (panels, extra) = (width.div_ceil(LANES), sides.div_ceil(LANES));
        [LANES * panels, LANES / 2 * (panels + 1 + 2 * extra)]
    }

    /// Returns to `pivot · I`.
    pub fn reset(&mut self, pivot: f64) {
        self.tiles.fill(0.0);
        self.inverse_pivots[..self.width].fill(1.0 / pivot.max(SMALLEST_PIVOT));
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
    fn span(&self, panel: usize) -> std::ops::Range<usize> {
        let start = panel * (2 * self.groups() + 1 - panel) / 2;
        start..start + self.groups() - panel
    }

    #[inline(always)]
    fn panel(&self, panel: usize) -> &[Tile] {
        &bytemuck::cast_slice(&self.tiles)[self.span(panel)]
    }

    fn panel_mut(&mut self, panel: usize) -> &mut [Tile] {
        self.panel_with_pivots(panel).0
    }

    /// The tiles of a panel from the diagonal on, and its part of `1/D`.
    #[inline(always)]
    pub fn panel_with_pivots(&mut self, panel: usize) -> (&mut [Tile], &mut Lanes) {
        let span = self.span(panel);
        let tiles = &mut bytemuck::cast_slice_mut(&mut self.tiles)[span];
        (tiles, &mut self.inverse_pivots.as_chunks_mut().0[panel])
    }

    /// Adds a feature. `column` is its column of `U` above the diagonal; missing entries are zero.
    pub fn push(&mut self, column: impl IntoIterator<Item = f64>, pivot: f64) {
        let (panels, lane) = (self.width / LANES, self.width % LANES);
        if lane == 0 {
            let tiles = Table::grown(Self::storage(self.width + 1, self.sides).iter().product());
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
        let (panel, lane) = (index / LANES, index % LANES);
        let stored = group.checked_sub(panel).map(|tile| self.panel(panel)[tile][lane]);
        let mut values = stored.unwrap_or_default();
        values[lane] += f64::from(group == panel);
        values
    }

    /// Replaces `b` by `A⁻¹b`.
    pub fn divide(&self, row: &mut [Lanes]) {
        self.forward(row);
        row.as_flattened_mut().iter_mut().zip(&self.inverse_pivots).for_each(|(p, e)| *p *= e);
        self.backward(row);
    }

    /// Replaces the features `x` by `p` with `U'p = x`, and returns `x'A⁻¹x`.
    pub fn forward(&self, row: &mut [Lanes]) -> f64 {
        dispatch!(simd => {
            let (row, mut sum) = (&mut row[..self.panels()], f64x8::splat(simd, 0.0));
            for (panel, inverses) in self.inverse_pivots.as_chunks().0.iter().enumerate() {
                let tiles = self.panel(panel);
                let p = forward_in_tile(simd, &tiles[0], f64x8::load_array(simd, row[panel]));
                row[panel] = *p;
                sum = (p * f64x8::load_array(simd, *inverses)).mul_add(p, sum);
                for (tile, group) in tiles[1..].iter().zip(&mut row[panel + 1..]) {
                    let mut x = f64x8::load_array(simd, *group);
                    for (lane, stored) in tile.iter().enumerate() {
                        x = f64x8::load_array(simd, *stored).mul_add(-p[lane], x);
                    }
                    *group = *x;
                }
            }
            sum.reduce_sum()
        })
    }

    /// [`Self::forward`], bit for bit, for rows of `pitch` groups. Several share each load.
    pub fn forward_each(&self, rows: &mut [Lanes], pitch: usize) {
        let (blocks, rest) = rows.split_at_mut(rows.len() - rows.len() % (ROWS_AT_ONCE * pitch));
        let tiles: &[Tile] = bytemuck::cast_slice(&self.tiles);
        dispatch!(simd => for group in 0..self.panels() {
            for block in blocks.chunks_exact_mut(ROWS_AT_ONCE * pitch) {
                let mut xs = [f64x8::splat(simd, 0.0); ROWS_AT_ONCE];
                for (row, x) in xs.iter_mut().enumerate() {
                    *x = f64x8::load_array(simd, block[row * pitch + group]);
                }
                for panel in 0..group {
                    let solved: [_; ROWS_AT_ONCE] = std::array::from_fn(|row| &block[row * pitch + panel]);
                    for (lane, stored) in tiles[self.span(panel).start + group - panel].iter().enumerate() {
                        let negated = -f64x8::load_array(simd, *stored);
                        for (x, p) in xs.iter_mut().zip(solved) {
                            *x = negated.mul_add(p[lane], *x);
                        }
                    }
                }
                let diagonal = &tiles[self.span(group).start];
                for (row, &x) in xs.iter().enumerate() {
                    block[row * pitch + group] = *forward_in_tile(simd, diagonal, x);
                }
            }
        });
        rest.chunks_exact_mut(pitch).for_each(|row| _ = self.forward(row));
    }

    /// Replaces `v` by `w` with `Uw = v`.
    pub fn backward(&self, row: &mut [Lanes]) {
        dispatch!(simd => for panel in (0..self.panels()).rev() {
            let tiles = self.panel(panel);
            let mut sums = [f64x8::splat(simd, 0.0); LANES];
            for (tile, solved) in tiles[1..].iter().zip(&row[panel + 1..self.panels()]) {
                let solved = f64x8::load_array(simd, *solved);
                for (sum, stored) in sums.iter_mut().zip(tile) {
                    *sum = f64x8::load_array(simd, *stored).mul_add(solved, *sum);
                }
            }
            let mut w = row[panel];
            for lane in (0..LANES).rev() {
                w[lane] -= sums[lane].reduce_sum();
                for later in (lane + 1..LANES).rev() {
                    w[lane] -= tiles[0][lane][later] * w[later];
                }
            }
            row[panel] = w;
        });
        row.as_flattened_mut().iter_mut().for_each(|w| *w = tame(*w, 1e200));
    }

    /// Writes the least-squares solution for right-hand side `side`.
    pub fn solve(&self, side: usize, row: &mut [Lanes]) {
        for (panel, group) in row.iter_mut().enumerate() {
            let tile = &self.panel(panel)[self.panels() - panel + side / LANES];
            *group = tile.map(|stored| stored[side % LANES]);
        }
        self.backward(row);
    }
}
