//! One row's Givens rotations without square roots (Gentleman 1973), a panel at a time.

use super::solve::{Apart, forward_in_tile, packed, spread};
use super::triangle::{SMALLEST_PIVOT, Tile};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{
    LANES, Lanes, Select, Simd, SimdBase, SimdFloat, SimdMask, at_most, within,
};

/// Far above what accepted input gives, and low enough that no product overflows.
const LARGEST_ENTRY: f64 = 1e80;
/// A column whose own part has less than this share of its energy is rounding noise.
const DEPENDENT: f64 = 1e-24;
/// Below this share, forgetting has faded a column's own part so far that fitting the rows'
/// rounding errors would move its weight.
const FADED: f64 = 1e-12;
/// An entry with less than this share of its column's energy is such a rounding error.
const ROUNDING: f64 = 1e-28;

/// Eight pivots, each about to meet a row.
#[derive(Clone, Copy)]
pub struct Pivots<S: Simd> {
    /// `1/D`, after forgetting.
    pub inverse: f64x8<S>,
    /// The row's weight.
    pub weight: f64x8<S>,
    /// The column's sum of squares, if dependent columns are to be passed over.
    energy: Option<f64x8<S>>,
}

impl<S: Simd> Pivots<S> {
    /// Forgetting multiplies `inverse` by `growth`.
    #[inline(always)]
    pub fn new(
        inverse: f64x8<S>,
        growth: f64x8<S>,
        weight: f64x8<S>,
        energy: Option<f64x8<S>>,
    ) -> Self {
        Self { inverse: at_most(inverse * growth, 1.0 / SMALLEST_PIVOT), weight, energy }
    }

    /// The rows' entries at the pivots, bounded and cleared of noise.
    #[inline(always)]
    pub fn admit(&self, simd: S, entry: f64x8<S>) -> f64x8<S> {
        let entry = within(entry, LARGEST_ENTRY);
        let Some(whole) = self.energy else { return entry };
        let added = self.weight.abs() * entry * entry;
        let ratio = whole * self.inverse;
        let dependent = added.simd_le(whole * DEPENDENT) & ratio.simd_gt(1.0 / DEPENDENT);
        let rounding = added.simd_le(whole * ROUNDING) & ratio.simd_gt(1.0 / FADED);
        (dependent | rounding).select(f64x8::splat(simd, 0.0), entry)
    }
}

/// Mixes `x` into `stored`, and returns what is left of it for the next pivot.
#[inline(always)]
pub fn rotate<S: Simd, V: SimdFloat<S>>(x: V, stored: &mut V, entry: V, keep: V, gain: V) -> V {
    let old = *stored;
    // Adding `gain` times the reduced row would save a product, but is unstable.
    *stored = old.mul_add(keep, x * gain);
    (-old).mul_add(entry, x)
}

/// The rotations of one row on the pivots of one panel.
#[derive(Clone, Copy)]
pub struct Rotations<S: Simd> {
    entries: Apart<S>,
    keeps: f64x8<S>,
    gains: f64x8<S>,
}

impl<S: Simd> Rotations<S> {
    /// Those that change nothing.
    #[inline(always)]
    pub fn none(simd: S) -> Self {
        let zero = f64x8::splat(simd, 0.0);
        Self { entries: [zero; LANES], keeps: zero + 1.0, gains: zero }
    }

    /// Rotates `x` into the `diagonal` tile and its `inverses`, and adds its part to `total`.
    ///
    /// The entries do not depend on the divisions, so they are found first, by substitution, and
    /// one vector division serves all eight.
    #[inline(always)]
    pub fn find(
        simd: S,
        pivots: Pivots<S>,
        x: &Lanes,
        diagonal: &mut Tile,
        inverses: &mut Lanes,
        total: &mut f64,
    ) -> Self {
        let mut apart = forward_in_tile(simd, diagonal, x);
        let mut entries = packed(simd, apart);
        let mut x = f64x8::load_array(simd, *x);
        if !pivots.admit(simd, entries).simd_eq(entries).all_true() {
            entries = x;
            for (lane, stored) in diagonal.iter().enumerate() {
                let entry = pivots.admit(simd, entries)[lane];
                entries = f64x8::load_array(simd, *stored).mul_add(-entry, entries);
            }
            entries = pivots.admit(simd, entries);
            apart = spread(simd, &entries);
        }
        let pulls = pivots.weight * entries * pivots.inverse;
        let first = f64x8::splat(simd, *total);
        let lanes = f64x8::from_fn(simd, |lane| lane as f64);
        let mut totals = first;
        for (lane, &entry) in apart.iter().enumerate() {
            let grown = f64x8::splat(simd, pulls[lane]).mul_add(entry, totals);
            totals = lanes.simd_ge(lane as f64).select(grown, totals);
        }
        let shares = f64x8::splat(simd, 1.0) / totals;
        let keeps = first.slide::<{ LANES - 1 }>(totals) * shares;
        let gains = pulls * shares;
        (*inverses, *total) = (*(pivots.inverse * keeps), totals[LANES - 1]);
        let found = Self { entries: apart, keeps, gains };
        for (lane, stored) in diagonal[..LANES - 1].iter_mut().enumerate() {
            x = lanes.simd_gt(lane as f64).select(x, f64x8::splat(simd, 0.0));
            x = found.turn(simd, lane, stored, x);
        }
        found
    }

    #[inline(always)]
    fn turn(&self, simd: S, lane: usize, stored: &mut Lanes, x: f64x8<S>) -> f64x8<S> {
        let mut values = f64x8::load_array(simd, *stored);
        let (keep, gain) =
            (f64x8::splat(simd, self.keeps[lane]), f64x8::splat(simd, self.gains[lane]));
        let left = rotate(x, &mut values, self.entries[lane], keep, gain);
        *stored = *values;
        left
    }

    /// Rotates a `group` of the row into its tile, right of the diagonal.
    #[inline(always)]
    pub fn apply(&self, simd: S, tile: &mut Tile, group: &mut Lanes) {
        let mut x = f64x8::load_array(simd, *group);
        for (lane, stored) in tile.iter_mut().enumerate() {
            x = self.turn(simd, lane, stored, x);
        }
        *group = *x;
    }

    /// Adds to `sums` what a tile of right-hand sides predicts for the row.
    #[inline(always)]
    pub fn predict(&self, simd: S, tile: &Tile, sums: &mut Lanes) {
        let mut sum = f64x8::load_array(simd, *sums);
        for (stored, &entry) in tile.iter().zip(&self.entries) {
            sum = f64x8::load_array(simd, *stored).mul_add(entry, sum);
        }
        *sums = *sum;
    }
}
