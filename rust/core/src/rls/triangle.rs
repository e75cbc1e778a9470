//! A positive definite matrix as `U'DU`, with `U` unit upper triangular and `D` diagonal.
//!
//! Rows join it by Givens rotations without square roots (Gentleman 1973). These are as stable as
//! plain ones, and the sweep along a row never waits for a division.

use std::hint::cold_path;

use serde::{Deserialize, Serialize};

use crate::simd::vectors::f64x8;
use crate::simd::{Simd, SimdBase, SimdFloat};
use crate::table::Table;
use crate::{Result, dispatch};

/// Columns are handled in groups of this many.
pub const LANES: usize = 8;
/// One group of columns of one row.
pub type Lanes = [f64; LANES];
type Tile = [Lanes; LANES];

/// No entry of `D` falls below this, so that a singular problem still has a finite answer.
pub const SMALLEST_PIVOT: f64 = 1e-100;
/// Far above what accepted input gives, and low enough that no product overflows.
const LARGEST_ENTRY: f64 = 1e80;
/// A column whose own part has less than this share of its energy is rounding noise.
const DEPENDENT: f64 = 1e-24;

/// `value` within `±limit`, and 0 for NaN.
#[inline(always)]
pub fn tame(value: f64, limit: f64) -> f64 {
    if value.is_nan() { 0.0 } else { value.clamp(-limit, limit) }
}

/// The first eight of `values`, or all of them and then `filling`.
#[inline(always)]
pub fn padded<S: Simd>(simd: S, values: &[f64], filling: f64) -> f64x8<S> {
    match values.first_chunk() {
        Some(whole) => f64x8::load_array(simd, *whole),
        None => f64x8::from_fn(
            simd,
            #[inline(always)]
            |lane| *values.get(lane).unwrap_or(&filling),
        ),
    }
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
    /// `1/D`, padded to whole groups.
    inverse_pivots: Vec<f64>,
}

/// How a row joins a [`Triangle`].
#[derive(Clone, Copy)]
pub struct Update<'a> {
    /// Its weight. A negative one takes it out.
    pub weight: f64,
    /// What was there before is first divided by this.
    pub growth: f64,
    /// Columns before this one are zero.
    pub first: usize,
    /// Each column's sum of squares, to pass over dependent columns; or empty.
    pub energy: &'a [Lanes],
}

impl Update<'_> {
    /// A whole row of `weight`, with no forgetting.
    pub fn of(weight: f64) -> Self {
        Self { weight, growth: 1.0, first: 0, energy: &[] }
    }
}

impl Triangle {
    /// `pivot · I`, with `sides` right-hand sides of zeros.
    pub fn new(width: usize, sides: usize, pivot: f64) -> Result<Self> {
        let tiles = Table::zeros(&Self::storage(width, sides))?;
        let inverse_pivots = vec![1.0 / pivot.max(SMALLEST_PIVOT); width.next_multiple_of(LANES)];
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
        self.inverse_pivots.fill(1.0 / pivot.max(SMALLEST_PIVOT));
    }

    /// The number of features.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The groups that the features take.
    pub fn panels(&self) -> usize {
        self.width.div_ceil(LANES)
    }

    /// The groups that a whole row takes.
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
        let span = self.span(panel);
        &mut bytemuck::cast_slice_mut(&mut self.tiles)[span]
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

    /// Writes row `index` of `(U, θ)`.
    pub fn read_row(&self, index: usize, row: &mut [Lanes]) {
        let (panel, lane) = (index / LANES, index % LANES);
        row[..panel].fill([0.0; LANES]);
        for (group, tile) in row[panel..].iter_mut().zip(self.panel(panel)) {
            *group = tile[lane];
        }
        row[panel][lane] = 1.0;
    }

    /// Rotates `row` in, and returns `1 + weight · x'A⁻¹x`.
    ///
    /// `predicted` gains what the old solution makes of the features, and the right-hand sides of
    /// `row` become the errors of that.
    #[inline(always)]
    pub fn absorb<S: Simd>(
        &mut self,
        simd: S,
        row: &mut [Lanes],
        update: Update,
        predicted: &mut [Lanes],
    ) -> f64 {
        let Update { weight, growth, first, energy } = update;
        let (panels, groups) = (self.panels(), self.groups());
        let start = self.span(first / LANES).start;
        let mut tiles: &mut [Tile] = &mut bytemuck::cast_slice_mut(&mut self.tiles)[start..];
        let inverse_pivots = self.inverse_pivots.as_chunks_mut::<LANES>().0;
        let mut total = 1.0;
        for panel in first / LANES..panels {
            let (diagonal, others);
            (diagonal, tiles) = tiles.split_at_mut(1);
            (others, tiles) = tiles.split_at_mut(groups - panel - 1);
            let (diagonal, inverses) = (&mut diagonal[0], &mut inverse_pivots[panel]);
            let (count, energy) = (self.width - panel * LANES, energy.get(panel));
            let mut rotations = [Rotation { entry: 0.0, keep: 1.0, gain: 0.0 }; LANES];
            let mut x = f64x8::load_array(simd, row[panel]);
            each_lane!(lane, count => {
                let mut entry = x[lane];
                x[lane] = 0.0;
                let grown = inverses[lane] * growth;
                let inverse = if grown < 1.0 / SMALLEST_PIVOT { grown } else { 1.0 / SMALLEST_PIVOT };
                if entry.abs() > LARGEST_ENTRY {
                    cold_path();
                    entry = LARGEST_ENTRY.copysign(entry);
                }
                if let Some(energy) = energy
                    && DEPENDENT * energy[lane] * inverse > 1.0
                {
                    cold_path();
                    if weight.abs() * entry * entry <= DEPENDENT * energy[lane] {
                        entry = 0.0;
                    }
                }
                let pull = weight * inverse * entry;
                let before = total;
                total += pull * entry;
                let share = 1.0 / total;
                rotations[lane] = Rotation { entry, keep: before * share, gain: pull * share };
                inverses[lane] = inverse * rotations[lane].keep;
                x = rotations[lane].apply(simd, x, &mut diagonal[lane]);
            });

            let (features, sides) = others.split_at_mut(panels - panel - 1);
            for (tile, group) in features.iter_mut().zip(&mut row[panel + 1..]) {
                let mut x = f64x8::load_array(simd, *group);
                for (rotation, stored) in rotations.iter().zip(tile) {
                    x = rotation.apply(simd, x, stored);
                }
                *group = *x;
            }
            for ((tile, group), sum) in
                sides.iter_mut().zip(&mut row[panels..]).zip(&mut *predicted)
            {
                // Summed apart from the errors, so that no trace of a target is in its prediction.
                let mut prediction = f64x8::load_array(simd, *sum);
                let mut y = f64x8::load_array(simd, *group);
                each_lane!(lane, count => {
                    let old = f64x8::load_array(simd, tile[lane]);
                    prediction = old.mul_add(rotations[lane].entry, prediction);
                    y = rotations[lane].apply(simd, y, &mut tile[lane]);
                });
                (*group, *sum) = (*y, *prediction);
            }
        }
        total
    }

    /// [`Self::absorb`], for callers outside the hot loop.
    pub fn add(&mut self, row: &mut [Lanes], update: Update, predicted: &mut [Lanes]) -> f64 {
        dispatch!(simd => self.absorb(simd, row, update, predicted))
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
                let mut p = f64x8::load_array(simd, row[panel]);
                each_lane!(lane, LANES - 1 => {
                    p = f64x8::load_array(simd, tiles[0][lane]).mul_add(-p[lane], p);
                });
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

/// What one pivot does to the later columns of its row of `U` and of the new row.
#[derive(Clone, Copy)]
struct Rotation {
    entry: f64,
    keep: f64,
    gain: f64,
}

impl Rotation {
    #[inline(always)]
    fn apply<S: Simd>(&self, simd: S, x: f64x8<S>, stored: &mut Lanes) -> f64x8<S> {
        let old = f64x8::load_array(simd, *stored);
        // Adding `gain` times the reduced row would save a product, but is unstable.
        *stored = *x.mul_add(self.gain, old * self.keep);
        old.mul_add(-self.entry, x)
    }
}

/// A loop over the first `count` lanes, unrolled so that each lane is picked from a register.
macro_rules! each_lane {
    ($lane:ident, $count:expr => $body:block) => {
        each_lane!($lane, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($lane:ident, $count:expr, $body:block, $($index:literal)*) => {
        $(let $lane: usize = $index;
        if $lane < $count {
            $body
        })*
    };
}
use each_lane;
