//! One full binary tree of halvings.

use serde::{Deserialize, Serialize};

use super::range::{RecentRange, Span};
use crate::base::random::Random;

/// A window that has counted fewer rows leaves the old tree to score.
const LEAST_ROWS: f64 = 8.0;
/// A box reaches this much further from its centre than the furthest recent value does.
const MARGIN: f64 = 1.5;
/// Every cell is credited with this part of a row.
const CREDIT: f64 = 0.5;

/// A column, and the value above which a point takes the second branch.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Cut(u32, f64);

#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    /// Node `n` leads to `2n + 1` and `2n + 2`, and the cells follow the last cut.
    cuts: Vec<Cut>,
    /// The mass of each cell while the tree counts, and then its score.
    cells: Vec<f64>,
    rows: f64,
}

impl Tree {
    pub fn bytes(depth: u32) -> usize {
        size_of::<Self>() + ((size_of::<Cut>() + size_of::<f64>()) << depth)
    }

    /// Cuts the steady columns, within a box that is centred on a random point of their `range`.
    pub fn new(range: &RecentRange, depth: u32, random: &mut Random) -> Self {
        let mut sides: Vec<(u32, Span)> = range
            .steady_columns()
            .map(|(column, (low, high))| {
                let centre = low + random.uniform() * (high - low);
                let reach = MARGIN * (centre - low).max(high - centre);
                (column, (centre - reach, centre + reach))
            })
            .collect();
        let mut cuts = vec![Cut(0, f64::MAX); (1 << depth) - 1];
        if !sides.is_empty() {
            halve(&mut cuts, 0, &mut sides, random);
        }
        Self { cuts, cells: vec![0.0; 1 << depth], rows: 0.0 }
    }

    /// A missing value goes the way of the lowest.
    #[inline(always)]
    fn cell_of(&self, point: &[f64]) -> usize {
        let mut node = 0;
        while let Some(&Cut(column, threshold)) = self.cuts.get(node) {
            node = 2 * node + 1 + usize::from(point[column as usize] > threshold);
        }
        node - self.cuts.len()
    }

    #[inline(always)]
    pub fn count(&mut self, point: &[f64], weight: f64) {
        let cell = self.cell_of(point);
        self.cells[cell] += weight;
        self.rows += 1.0;
    }

    #[inline(always)]
    pub fn score(&self, point: &[f64]) -> f64 {
        self.cells[self.cell_of(point)]
    }

    /// Turns masses into the logarithms of densities, less their mean over the counted rows.
    pub fn into_reference(mut self) -> Option<Self> {
        if self.rows < LEAST_ROWS {
            return None;
        }
        let row_weight = self.cells.iter().sum::<f64>() / self.rows;
        self.cells.iter_mut().for_each(|mass| *mass /= row_weight);
        let mean = densities(&mut self.cells, self.rows) / self.rows;
        self.cells.iter_mut().for_each(|score| *score -= mean);
        Some(self)
    }
}

/// Fills in the cuts from `node` down, whose box has these `sides`.
fn halve(cuts: &mut [Cut], node: usize, sides: &mut [(u32, Span)], random: &mut Random) {
    let chosen = random.below(sides.len());
    let (column, (low, high)) = sides[chosen];
    let middle = 0.5 * (low + high);
    cuts[node] = Cut(column, middle);
    if 2 * node + 1 < cuts.len() {
        for (child, half) in [(2 * node + 1, (low, middle)), (2 * node + 2, (middle, high))] {
            sides[chosen].1 = half;
            halve(cuts, child, sides, random);
        }
        sides[chosen].1 = (low, high);
    }
}

/// Replaces the masses of a node's `cells`, which add up to `rows`, by the logarithms of their
/// densities. Returns the sum of those over the rows. A nearly empty node is one large cell, as in
/// the paper, so a point scores lower the earlier it parts from all others.
fn densities(cells: &mut [f64], rows: f64) -> f64 {
    if cells.len() == 1 || rows <= 1.0 {
        let density = ((rows + CREDIT) / cells.len() as f64).ln();
        cells.fill(density);
        return rows * density;
    }
    let (first, second) = cells.split_at_mut(cells.len() / 2);
    [first, second].into_iter().map(|half| densities(half, half.iter().sum())).sum()
}
