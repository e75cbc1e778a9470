//! One regression tree, and the sum of a unit's trees.

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use serde::{Deserialize, Serialize};

use crate::base::store::packed;
use crate::dispatch;

pub const MAX_LEAVES: usize = 128;
/// A node is a position among the leaves if this bit is set, and otherwise among the splits.
pub const LEAF: u8 = 1 << 7;
/// Columns of inputs are padded to a multiple of this many rows, which fill a vector.
pub const STRIDE: usize = 16;
const ABREAST: usize = 8;

/// Sends a row to its second child if the input is above the threshold.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Split {
    pub threshold: f32,
    /// What it would give as a leaf. Only explanations read this.
    pub value: f32,
    pub input: u16,
    pub children: [u8; 2],
}

/// A split comes before its children. Without any, the tree gives 0.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    #[serde(with = "packed")]
    pub splits: Vec<Split>,
    #[serde(with = "packed")]
    pub leaves: Vec<f32>,
    /// Multiplies the leaves, and fades with age.
    pub weight: f32,
}

impl Tree {
    /// Visits each split on a row's way, with the node that it leads to.
    #[inline(always)]
    fn descend(&self, input: impl Fn(usize) -> f32, mut visit: impl FnMut(&Split, u8)) {
        let mut node = 0;
        while let Some(split) = self.splits.get(usize::from(node)) {
            node = split.children[usize::from(input(split.input.into()) > split.threshold)];
            visit(split, node);
        }
    }

    #[inline(always)]
    fn value(&self, node: u8) -> f32 {
        match node.checked_sub(LEAF) {
            Some(leaf) => self.leaves[usize::from(leaf)],
            None => self.splits[usize::from(node)].value,
        }
    }

    /// Adds `factor` times its value to the `scores` of rows whose inputs lie in columns. Every
    /// split meets `N` rows at once, which is quicker than any one row's way down.
    #[inline(always)]
    fn add_to_tile<'a, const N: usize>(
        &self,
        column: &impl Fn(usize) -> &'a [f32],
        first: usize,
        factor: f32,
        scores: &mut [f32],
    ) {
        let mut nodes = [0u32; N];
        for (index, split) in (0u32..).zip(&self.splits) {
            let inputs = &column(split.input.into())[first..first + N];
            let [low, high] = split.children.map(u32::from);
            for lane in 0..N {
                let child = if inputs[lane] > split.threshold { high } else { low };
                nodes[lane] = if nodes[lane] == index { child } else { nodes[lane] };
            }
        }
        for (score, node) in scores.iter_mut().zip(nodes) {
            *score += factor * self.leaves[(node - u32::from(LEAF)) as usize];
        }
    }
}

/// Adds `sign` times the sum of `trees` to the `scores` of some rows. `column` gives an input of
/// each, and runs on to a multiple of [`STRIDE`] unless there is just one row.
pub fn add_scores<'a>(
    trees: impl Iterator<Item = &'a Tree> + Clone,
    sign: f32,
    column: impl Fn(usize) -> &'a [f32],
    scores: &mut [f32],
) {
    let trees = trees.filter(|tree| !tree.splits.is_empty());
    if let [score] = scores {
        return add_to_row(trees, sign, |input| column(input)[0], score);
    }
    let (long, rest) = scores.split_at_mut(scores.len() / (4 * STRIDE) * 4 * STRIDE);
    let after_long = long.len();
    dispatch!(_ => {
        for (first, scores) in (0..).step_by(4 * STRIDE).zip(long.chunks_mut(4 * STRIDE)) {
            for tree in trees.clone() {
                tree.add_to_tile::<{ 4 * STRIDE }>(&column, first, sign * tree.weight, scores);
            }
        }
        for (first, scores) in (after_long..).step_by(STRIDE).zip(rest.chunks_mut(STRIDE)) {
            for tree in trees.clone() {
                tree.add_to_tile::<STRIDE>(&column, first, sign * tree.weight, scores);
            }
        }
    });
}

/// One row goes down [`ABREAST`] trees in step, so that the waits for their splits overlap.
#[inline(always)]
fn add_to_row<'a>(
    mut trees: impl Iterator<Item = &'a Tree>,
    sign: f32,
    input: impl Fn(usize) -> f32,
    score: &mut f32,
) {
    while let Some(first) = trees.next() {
        let mut group = [first; ABREAST];
        let others =
            group[1..].iter_mut().zip(&mut trees).map(|(place, tree)| *place = tree).count();
        let mut nodes = [0u8; ABREAST];
        let mut all = 0;
        while all & LEAF == 0 {
            all = LEAF;
            for (tree, node) in group.iter().zip(&mut nodes) {
                let is_leaf = *node >= LEAF;
                let split = &tree.splits[usize::from(select_unpredictable(is_leaf, 0, *node))];
                let child =
                    split.children[usize::from(input(split.input.into()) > split.threshold)];
                *node = select_unpredictable(is_leaf, *node, child);
                all &= *node;
            }
        }
        for (tree, leaf) in group.iter().zip(nodes).take(1 + others) {
            *score += sign * tree.weight * tree.value(leaf);
        }
    }
}

/// The trees of one score, oldest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Unit {
    pub trees: VecDeque<Tree>,
    pub intercept: f64,
}

impl Unit {
    /// Credits each input with how far its splits move the score of a row (Saabas 2014).
    pub fn explain(&self, inputs: &[f32], mut credit: impl FnMut(usize, f64)) {
        for tree in &self.trees {
            tree.descend(
                |input| inputs[input],
                |split, child| {
                    let moved = tree.weight * (tree.value(child) - split.value);
                    credit(split.input.into(), moved.into());
                },
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_side_by_side_get_the_scores_of_rows_alone() {
        let split = |input, threshold, children| Split { threshold, value: 0.0, input, children };
        let splits = vec![split(0, 3.5, [LEAF, 1]), split(1, 0.5, [LEAF + 1, LEAF + 2])];
        let trees = [Tree { splits, leaves: vec![1.0, 10.0, 100.0], weight: 0.5 }];
        let columns = [7, 2].map(|period| Vec::from_iter((0..96).map(|row| (row % period) as f32)));
        let mut together = [0.0; 85];
        add_scores(trees.iter(), 1.0, |input| &columns[input], &mut together);
        for (row, together) in together.into_iter().enumerate() {
            let mut alone = [0.0];
            add_scores(trees.iter(), 1.0, |input| &columns[input][row..], &mut alone);
            let expected = if row % 7 < 4 { 0.5 } else { [5.0, 50.0][row % 2] };
            assert_eq!([together, alone[0]], [expected; 2]);
        }
    }
}
