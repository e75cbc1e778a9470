//! Substitution with a [`Triangle`].

use std::ops::Range;

use super::triangle::{Tile, Triangle, each_offset};
use super::{TILE_ROWS, has_wide_tiles};
use crate::base::simd::vectors::f64x8;
use crate::base::simd::{self, LANES, Lanes, Select, Simd, SimdBase, SimdFloat, tame};
use crate::dispatch;

impl Triangle {
    /// Replaces `b` by `A⁻¹b`.
    pub fn divide(&self, row: &mut [Lanes]) {
        self.forward(row);
        row.as_flattened_mut().iter_mut().zip(&self.inverse_pivots).for_each(|(p, e)| *p *= e);
        self.backward(row);
    }

    /// Replaces the features `x` by `p` with `U'p = x`, and returns `x'A⁻¹x`.
    pub fn forward(&self, row: &mut [Lanes]) -> f64 {
        dispatch!(simd => self.forward_one(simd, row))
    }

    #[inline(always)]
    fn forward_one<S: Simd>(&self, simd: S, row: &mut [Lanes]) -> f64 {
        let row = &mut row[..self.panels()];
        let mut sum = f64x8::splat(simd, 0.0);
        let mut earlier = [sum; LANES];
        let mut unfinished = &[][..];
        for (panel, inverses) in self.inverse_pivots.as_chunks().0.iter().enumerate() {
            let tiles = self.panel(panel);
            let p = forward_in_tile(simd, &tiles[0], &row[panel]);
            let whole = packed(simd, p);
            row[panel] = *whole;
            sum = (whole * f64x8::load_array(simd, *inverses)).mul_add(whole, sum);
            // Most of the panel before was left until now, to fill the wait for `p`.
            for (tile, group) in unfinished.iter().zip(&mut row[panel + 1..]) {
                subtract_tile(simd, tile, &earlier, group);
            }
            if let Some(group) = row.get_mut(panel + 1) {
                subtract_tile(simd, &tiles[1], &p, group);
                (earlier, unfinished) = (p, &tiles[2..]);
            }
        }
        sum.reduce_sum()
    }

    /// [`Self::forward`], bit for bit, for rows of `pitch` groups. Several share each load, which
    /// makes Nystroem 1.9 times as fast.
    pub fn forward_each(&self, rows: &mut [Lanes], pitch: usize) {
        if rows.len() == pitch {
            self.forward(rows);
            return;
        }
        dispatch!(simd => self.forward_blocks(simd, rows, pitch));
    }

    #[inline(always)]
    fn forward_blocks<S: Simd>(&self, simd: S, rows: &mut [Lanes], pitch: usize) {
        const WIDE: usize = 4;
        let mut first = 0;
        while first < self.panels() {
            // The odd groups come first, where the columns are short.
            let wide = has_wide_tiles::<S>() && (self.panels() - first).is_multiple_of(WIDE);
            let (groups, done) =
                if wide { (first..first + WIDE, first) } else { (first..first + 1, 0) };
            for rows in rows.chunks_mut(TILE_ROWS * pitch).filter(|_| wide) {
                let mut block = Block::of(rows, pitch);
                block.store(first, self.reduced::<S, WIDE>(simd, &block, 0..done, first));
            }
            // One group of every block in turn, so that their chains of substitution overlap.
            for group in groups.clone() {
                for rows in rows.chunks_mut(TILE_ROWS * pitch) {
                    let mut block = Block::of(rows, pitch);
                    let mut xs = self.reduced::<S, 1>(simd, &block, done..group, group);
                    for (lane, stored) in self.panel(group)[0][..LANES - 1].iter().enumerate() {
                        for [x] in &mut xs {
                            *x = (-f64x8::load_array(simd, *stored)).mul_add(x[lane], *x);
                        }
                    }
                    block.store(group, xs);
                }
            }
            first = groups.end;
        }
    }

    /// `GROUPS` groups of each row from `first` on, less what its solved `panels` account for.
    #[inline(always)]
    fn reduced<S: Simd, const GROUPS: usize>(
        &self,
        simd: S,
        block: &Block,
        panels: Range<usize>,
        first: usize,
    ) -> [[f64x8<S>; GROUPS]; TILE_ROWS] {
        let all: &[Tile] = bytemuck::cast_slice(&self.tiles);
        let mut xs = [[f64x8::splat(simd, 0.0); GROUPS]; TILE_ROWS];
        let mut solved = [&block.rows[..panels.end]; TILE_ROWS];
        for ((xs, solved), start) in xs.iter_mut().zip(&mut solved).zip(block.starts) {
            *solved = &block.rows[start..][..panels.end];
            for (x, group) in xs.iter_mut().zip(&block.rows[start + first..][..GROUPS]) {
                *x = f64x8::load_array(simd, *group);
            }
        }
        let mut at = self.span(panels.start).start + first - panels.start;
        let groups = self.groups();
        for panel in panels {
            let tiles = &all[at..][..GROUPS];
            at += groups - panel - 1;
            for lane in 0..LANES {
                let mut negated = [f64x8::splat(simd, 0.0); GROUPS];
                for (group, negated) in negated.iter_mut().enumerate() {
                    *negated = -f64x8::load_array(simd, tiles[group][lane]);
                    simd::prefetch(all.as_flattened(), (at + group) * LANES + lane);
                }
                for (xs, solved) in xs.iter_mut().zip(solved) {
                    for (x, negated) in xs.iter_mut().zip(negated) {
                        *x = negated.mul_add(solved[panel][lane], *x);
                    }
                }
            }
        }
        xs
    }

    /// Replaces `v` by `w` with `Uw = v`.
    pub fn backward(&self, row: &mut [Lanes]) {
        dispatch!(simd => self.backward_from(simd, None, row));
    }

    /// The least-squares solution for right-hand side `side`.
    pub fn solve(&self, side: usize) -> Vec<Lanes> {
        let mut weights = vec![[0.0; LANES]; self.panels()];
        dispatch!(simd => self.backward_from(simd, Some(side), &mut weights));
        weights
    }

    /// [`Self::backward`] of `row` plus a right-hand side.
    #[inline(always)]
    fn backward_from<S: Simd>(&self, simd: S, side: Option<usize>, row: &mut [Lanes]) {
        let row = &mut row[..self.panels()];
        let mut chosen = [0.0; LANES];
        chosen[side.unwrap_or(0) % LANES] = -1.0;
        for panel in (0..row.len()).rev() {
            let (tiles, sides) = self.panel(panel).split_at(row.len() - panel);
            let mut sums = [f64x8::splat(simd, 0.0); LANES];
            if let Some(side) = side {
                add_products(simd, &sides[side / LANES], &chosen, &mut sums);
            }
            // From the far end, so that only the last tile waits for the panel below.
            for (tile, solved) in tiles[1..].iter().zip(&row[panel + 1..]).rev() {
                add_products(simd, tile, solved, &mut sums);
            }
            let left = f64x8::load_array(simd, row[panel]) - totals(sums);
            row[panel] = *packed(simd, backward_in_tile(simd, &tiles[0], &left));
        }
        for w in row.as_flattened_mut() {
            *w = tame(*w, 1e200);
        }
    }
}

/// Rows that are solved together. The last stands in for missing ones.
struct Block<'a> {
    rows: &'a mut [Lanes],
    starts: [usize; TILE_ROWS],
}

impl<'a> Block<'a> {
    #[inline(always)]
    fn of(rows: &'a mut [Lanes], pitch: usize) -> Self {
        Self { starts: std::array::from_fn(|row| (row * pitch).min(rows.len() - pitch)), rows }
    }

    #[inline(always)]
    fn store<S: Simd, const GROUPS: usize>(
        &mut self,
        first: usize,
        xs: [[f64x8<S>; GROUPS]; TILE_ROWS],
    ) {
        for (xs, start) in xs.iter().zip(self.starts) {
            for (x, group) in xs.iter().zip(&mut self.rows[start + first..][..GROUPS]) {
                *group = **x;
            }
        }
    }
}

/// Takes from `x` the rows of `tile`, each times its one of `factors`.
#[inline(always)]
fn subtract_tile<S: Simd>(simd: S, tile: &Tile, factors: &Apart<S>, x: &mut Lanes) {
    let mut left = f64x8::load_array(simd, *x);
    for (stored, &factor) in tile.iter().zip(factors) {
        left = (-f64x8::load_array(simd, *stored)).mul_add(factor, left);
    }
    *x = *left;
}

/// Eight numbers, each in every lane of its own vector. Substitution on these has no shuffles in
/// its chain.
pub type Apart<S> = [f64x8<S>; LANES];

/// The numbers of a group, apart.
#[inline(always)]
pub fn spread<S: Simd>(simd: S, values: &Lanes) -> Apart<S> {
    let mut apart = [f64x8::splat(simd, values[0]); LANES];
    each_offset!(lane => { apart[lane] = f64x8::splat(simd, values[lane]); });
    apart
}

/// The numbers as one vector.
#[inline(always)]
pub fn packed<S: Simd>(simd: S, values: Apart<S>) -> f64x8<S> {
    let lanes = f64x8::from_fn(
        simd,
        #[inline(always)]
        |lane| lane as f64,
    );
    let mut all = values[0];
    each_offset!(lane => { all = lanes.simd_eq(lane as f64).select(values[lane], all); });
    all
}

/// The sum of each vector's lanes.
#[inline(always)]
fn totals<S: Simd>(mut sums: [f64x8<S>; LANES]) -> f64x8<S> {
    for round in 1..=LANES.ilog2() {
        for pair in 0..LANES >> round {
            let (even, odd) = sums[2 * pair].deinterleave(sums[2 * pair + 1]);
            sums[pair] = even + odd;
        }
    }
    sums[0]
}

/// `p` with `U'p = x`, for the `U` of a tile on the diagonal.
#[inline(always)]
pub fn forward_in_tile<S: Simd>(simd: S, diagonal: &Tile, x: &Lanes) -> Apart<S> {
    let mut p = spread(simd, x);
    each_offset!(column => {
        for (row, stored) in diagonal[..column].iter().enumerate() {
            p[column] = (-p[row]).mul_add(stored[column], p[column]);
        }
    });
    p
}

/// `w` with `Uw = v`, likewise.
#[inline(always)]
fn backward_in_tile<S: Simd>(simd: S, diagonal: &Tile, v: &Lanes) -> Apart<S> {
    let mut w = spread(simd, v);
    each_offset!(offset => {
        let column = LANES - offset;
        for (row, stored) in diagonal[..column].iter().enumerate() {
            w[row] = (-w[column]).mul_add(stored[column], w[row]);
        }
    });
    w
}

/// Adds to each of `sums` its row of `tile`, lane by lane times `factors`.
#[inline(always)]
fn add_products<S: Simd>(simd: S, tile: &Tile, factors: &Lanes, sums: &mut [f64x8<S>; LANES]) {
    let factors = f64x8::load_array(simd, *factors);
    for (sum, stored) in sums.iter_mut().zip(tile).rev() {
        *sum = f64x8::load_array(simd, *stored).mul_add(factors, *sum);
    }
}
