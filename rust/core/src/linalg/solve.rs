//! Substitution with a [`Triangle`].

use std::ops::Range;

use super::triangle::{Tile, Triangle};
use super::{TILE_ROWS, has_wide_tiles};
use crate::dispatch;
use crate::simd::vectors::f64x8;
use crate::simd::{self, LANES, Lanes, Simd, SimdBase, SimdFloat, tame};

impl Triangle {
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
            let (mut earlier, mut unfinished) = ([0.0; LANES], &[][..]);
            for (panel, inverses) in self.inverse_pivots.as_chunks().0.iter().enumerate() {
                let tiles = self.panel(panel);
                let p = forward_in_tile(simd, &tiles[0], f64x8::load_array(simd, row[panel]));
                row[panel] = *p;
                sum = (p * f64x8::load_array(simd, *inverses)).mul_add(p, sum);
                // Most of the panel before was left until now, to fill the wait for `p`.
                for (tile, group) in unfinished.iter().zip(&mut row[panel + 1..]) {
                    subtract_tile(simd, tile, &earlier, group);
                }
                if let Some(group) = row.get_mut(panel + 1) {
                    subtract_tile(simd, &tiles[1], &p, group);
                    (earlier, unfinished) = (*p, &tiles[2..]);
                }
            }
            sum.reduce_sum()
        })
    }

    /// [`Self::forward`], bit for bit, for rows of `pitch` groups. Several share each load.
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
            for rows in rows.chunks_mut(TILE_ROWS * pitch) {
                let starts = std::array::from_fn(|row| (row * pitch).min(rows.len() - pitch));
                let mut block = Block { rows, starts };
                if wide {
                    block.store(first, self.reduced::<S, WIDE>(simd, &block, 0..done, first));
                }
                for group in groups.clone() {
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
        let (mut at, groups) =
            (self.span(panels.start).start + first - panels.start, self.groups());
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
        dispatch!(simd => {
            for panel in (0..self.panels()).rev() {
                let tiles = &self.panel(panel)[..self.panels() - panel];
                let mut sums = [f64x8::splat(simd, 0.0); LANES];
                let mut diagonal = sums;
                // From the far end, so that only the last tile waits for the panel below.
                for (tile, solved) in tiles[1..].iter().zip(&row[panel + 1..self.panels()]).rev() {
                    let solved = f64x8::load_array(simd, *solved);
                    for (sum, stored) in sums.iter_mut().zip(tile).rev() {
                        *sum = f64x8::load_array(simd, *stored).mul_add(solved, *sum);
                    }
                }
                for (vector, stored) in diagonal.iter_mut().zip(&tiles[0]) {
                    *vector = f64x8::load_array(simd, *stored);
                }
                let [a, b, c, d, e, f, g, h] = transposed(sums);
                let mut w = f64x8::load_array(simd, row[panel]) - (((a + b) + (c + d)) + ((e + f) + (g + h)));
                for (lane, column) in transposed(diagonal).into_iter().enumerate().skip(1).rev() {
                    w = (-column).mul_add(w[lane], w);
                }
                row[panel] = *w;
            }
            for w in row.as_flattened_mut() {
                *w = tame(*w, 1e200);
            }
        });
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

/// Rows that are solved together. The last stands in for missing ones.
struct Block<'a> {
    rows: &'a mut [Lanes],
    starts: [usize; TILE_ROWS],
}

impl Block<'_> {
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

/// Takes from `x` the rows of `tile`, each times its lane of `factors`.
#[inline(always)]
fn subtract_tile<S: Simd>(simd: S, tile: &Tile, factors: &Lanes, x: &mut Lanes) {
    let mut left = f64x8::load_array(simd, *x);
    for (stored, &factor) in tile.iter().zip(factors) {
        left = (-f64x8::load_array(simd, *stored)).mul_add(factor, left);
    }
    *x = *left;
}

#[inline(always)]
fn transposed<S: Simd>(mut rows: [f64x8<S>; LANES]) -> [f64x8<S>; LANES] {
    for _ in 0..LANES.ilog2() {
        let old = rows;
        for pair in 0..LANES / 2 {
            (rows[2 * pair], rows[2 * pair + 1]) = old[pair].interleave(old[pair + LANES / 2]);
        }
    }
    rows
}

/// `p` with `U'p = x`, for the `U` of a tile on the diagonal.
#[inline(always)]
pub fn forward_in_tile<S: Simd>(simd: S, diagonal: &Tile, mut x: f64x8<S>) -> f64x8<S> {
    for (lane, stored) in diagonal[..LANES - 1].iter().enumerate() {
        x = (-f64x8::load_array(simd, *stored)).mul_add(x[lane], x);
    }
    x
}
