//! Trees for rows that share a context, without the splits that the context decides.

use super::tree::{LEAF, Split, Tree, Unit};

impl Unit {
    /// Becomes `whole`, as it scores rows for which some inputs are `known`.
    pub fn prune_from(&mut self, whole: &Self, known: &[Option<f32>]) {
        self.intercept = whole.intercept;
        self.trees.resize_with(whole.trees.len() + 1, Tree::default);
        let mut decided = 0.0;
        for (own, tree) in self.trees.iter_mut().zip(&whole.trees) {
            own.splits.clear();
            own.leaves.clear();
            own.weight = tree.weight;
            if !tree.splits.is_empty() && own.copy_below(tree, 0, known) == LEAF {
                decided += tree.weight * own.leaves[0];
            }
        }
        // The trees without a split left add the same to every row.
        let last = &mut self.trees[whole.trees.len()];
        last.splits
            .splice(.., [Split { threshold: 0.0, value: 0.0, input: 0, children: [LEAF; 2] }]);
        last.leaves.splice(.., [decided]);
        last.weight = 1.0;
    }
}

impl Tree {
    /// Appends what can still be reached from a `node` of `whole`, and returns its first node.
    fn copy_below(&mut self, whole: &Self, mut node: u8, known: &[Option<f32>]) -> u8 {
        while let Some(&split) = whole.splits.get(usize::from(node)) {
            if let Some(value) = known[usize::from(split.input)] {
                node = split.children[usize::from(value > split.threshold)];
                continue;
            }
            let own = self.splits.len();
            self.splits.push(split);
            for side in 0..2 {
                self.splits[own].children[side] =
                    self.copy_below(whole, split.children[side], known);
            }
            return own as u8;
        }
        self.leaves.push(whole.leaves[usize::from(node - LEAF)]);
        LEAF + (self.leaves.len() - 1) as u8
    }
}
