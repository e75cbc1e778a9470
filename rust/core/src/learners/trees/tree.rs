//! Growing a tree by the Hoeffding bound, within its memory.

use super::leaf::{Choice, Leaf, LeafKind, Observer, Split, Summary};
use super::settings::TreeSettings;
use super::subsets::{Sampler, Subset};
use crate::learn::prelude::*;
use crate::learners::columns::schema::{Positions, Schema};

/// A position among the leaves if this bit is set, otherwise among the forks.
const LEAF: u32 = 1 << 31;
/// Leaves stop at this depth even without a `max_depth`, which bounds the time for a row.
const DEEPEST: u32 = 1000;
/// A forest's leaf also waits for this part of its weight between attempts to split. Its grace
/// period is short, and its attempts would otherwise take most of the time.
const PATIENCE: f64 = 0.25;

/// Sends a value to its first child if it lies in `low..=high`.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Fork {
    low: f64,
    high: f64,
    column: u32,
    /// For a value in the range, one outside it, and a missing one.
    children: [u32; 3],
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Tree<K: LeafKind> {
    pub(super) settings: TreeSettings<K::Prediction>,
    pub(super) schema: Schema,
    /// The number of classes, or 1.
    #[serde(alias = "classes")]
    pub(super) outputs: usize,
    /// The root is the first fork, or else the only leaf.
    forks: Vec<Fork>,
    pub(super) leaves: Vec<Leaf<K>>,
    /// For each leaf, the fork above it.
    parents: Vec<u32>,
    pub(super) observer_bytes: usize,
    pub(super) rows: f64,
    weight: f64,
    /// For each column, the gain of its splits times their weight.
    pub(super) gains: Vec<f64>,
    #[serde(default)]
    pub(super) sampler: Sampler,
    #[serde(default)]
    pub(super) shared: K,
}

impl<K: LeafKind> Tree<K> {
    pub fn new(settings: TreeSettings<K::Prediction>, shape: &Shape, seed: u64) -> Result<Self> {
        let schema = Schema::new(shape, Positions::list(&settings.categorical_features))?;
        let outputs = K::FIRST_OUTPUTS;
        let mut tree = Self {
            outputs,
            forks: Vec::new(),
            leaves: vec![Leaf::new(K::Summary::new(outputs), 0)],
            parents: vec![0],
            observer_bytes: 0,
            rows: 0.0,
            weight: 0.0,
            gains: Vec::new(),
            sampler: Sampler::new(settings.random_state.unwrap_or(seed)),
            shared: K::new(&settings),
            settings,
            schema,
        };
        tree.bytes_with_outputs(outputs)?;
        memory::require(tree.least_observer_bytes(outputs), || "a leaf".into())?;
        tree.fit_schema();
        Ok(tree)
    }

    /// Goes back to one empty leaf.
    #[cold]
    pub(super) fn restart(&mut self) {
        self.forks.clear();
        self.leaves = vec![Leaf::new(K::Summary::new(self.outputs), 0)];
        self.parents = vec![0];
        self.gains.fill(0.0);
        self.share_memory();
    }

    /// Sizes all that depends on the columns.
    pub(super) fn fit_schema(&mut self) {
        self.gains.resize(self.schema.width, 0.0);
        if self.settings.max_features.is_some() {
            self.sampler.widen(self.schema.width);
        }
        for leaf in self.leaves.iter_mut().filter(|leaf| leaf.subset.is_none()) {
            leaf.observer.iter_mut().for_each(|own| own.widen(&self.schema, self.outputs));
        }
        self.shared.widen(&self.schema);
        self.share_memory();
    }

    #[inline(always)]
    pub(super) fn leaf_of(&self, row: &[f64]) -> usize {
        let mut node = if self.forks.is_empty() { LEAF } else { 0 };
        while let Some(fork) = self.forks.get(node as usize) {
            let value = row[fork.column as usize];
            let outside = (value < fork.low) | (value > fork.high);
            node = fork.children[if value.is_nan() { 2 } else { usize::from(outside) }];
        }
        (node - LEAF) as usize
    }

    /// The weight of an average row.
    #[inline(always)]
    pub(super) fn row_weight(&self) -> f64 {
        (self.weight / self.rows.max(1.0)).max(1e-300)
    }

    /// Ends the learning of a `row`, after which leaf `index` has taken `unjudged` weight since its
    /// last attempt to split, and has `grown` by so many bytes.
    #[inline(always)]
    pub(super) fn grow(
        &mut self,
        index: usize,
        row: &[f64],
        weight: f64,
        unjudged: f64,
        grown: usize,
    ) -> Result<()> {
        self.observer_bytes += grown;
        self.rows += 1.0;
        self.weight += weight;
        if self.sampler.note(row) {
            self.observe_afresh(index);
        } else if unjudged >= self.settings.grace_period {
            self.attempt_split(index)?;
        }
        if grown > 0 {
            self.keep_within_memory();
        }
        Ok(())
    }

    /// Splits a leaf if the Hoeffding bound shows that its best column is the best, or nearly so.
    #[inline(never)]
    fn attempt_split(&mut self, index: usize) -> Result<()> {
        let Leaf { summary, depth, observer, subset } = &mut self.leaves[index];
        let Some(observer) = observer else { return Ok(()) };
        let weight = observer.weight();
        let patience = if subset.is_some() { PATIENCE * weight } else { 0.0 };
        observer.wait_from(weight + (patience - self.settings.grace_period).max(0.0));
        let range = summary.lead_range();
        if range == 0.0 || *depth >= self.settings.max_depth.unwrap_or(DEEPEST).min(DEEPEST) {
            return Ok(());
        }
        let schema = self.sampler.schema(subset, &self.schema);
        let bound = range * (-self.settings.delta.ln() / (2.0 * weight)).sqrt();
        let is_tie = bound < self.settings.tau;
        match observer.best_split(schema, summary) {
            Some(Choice { mut split, lead }) if lead > bound || is_tie => {
                memory::require(2 * observer.bytes(), || "a larger tree".into())?;
                let branches = observer.branches(schema, summary, split);
                if let Some(subset) = subset {
                    split.column = subset.columns[split.column] as usize;
                }
                self.gains[split.column] += split.gain * weight;
                self.split(index, split, branches);
            }
            // Constant columns would keep it from ever splitting.
            None if is_tie && subset.is_some() => self.observe_afresh(index),
            _ => {}
        }
        Ok(())
    }

    fn split(&mut self, index: usize, split: Split, branches: [K::Summary; 2]) {
        let fork = self.forks.len() as u32;
        let depth = self.leaves[index].depth + 1;
        let indices = [index, self.leaves.len()];
        let [first, second] = indices.map(|index| LEAF + index as u32);
        if let Some(parent) = self.forks.get_mut(self.parents[index] as usize) {
            parent
                .children
                .iter_mut()
                .filter(|child| **child == first)
                .for_each(|child| *child = fork);
        }
        let heavier = if branches[0].weight() >= branches[1].weight() { first } else { second };
        let Split { column, low, high, .. } = split;
        let children = [first, second, heavier];
        self.forks.push(Fork { low, high, column: column as u32, children });
        self.observer_bytes -= self.leaves[index].observer_bytes();
        let [first, second] = branches.map(|summary| Leaf::new(summary, depth));
        (self.leaves[index], self.parents[index]) = (first, fork);
        self.leaves.push(second);
        self.parents.push(fork);
        indices.into_iter().for_each(|index| self.observe(index));
        self.keep_within_memory();
    }

    /// Gives a leaf a new observer, of newly drawn columns if it takes a subset.
    fn observe(&mut self, index: usize) {
        let draw = |max_features| self.sampler.draw(max_features, &self.schema);
        let subset: Option<Subset> = self.settings.max_features.map(draw);
        let schema = self.sampler.schema(&subset, &self.schema);
        let leaf = &mut self.leaves[index];
        self.observer_bytes -= leaf.observer_bytes();
        leaf.observer = Some(Box::new(K::Observer::new(schema, self.outputs)));
        leaf.subset = subset;
        self.observer_bytes += leaf.observer_bytes();
    }

    #[cold]
    fn observe_afresh(&mut self, index: usize) {
        self.observe(index);
        self.keep_within_memory();
    }

    /// A copy whose leaves cannot split.
    pub(super) fn without_observers(&self) -> Self {
        let leaves = self.leaves.iter().map(|leaf| Leaf::new(leaf.summary.clone(), leaf.depth));
        Self {
            settings: self.settings.clone(),
            schema: self.schema.clone(),
            forks: self.forks.clone(),
            leaves: leaves.collect(),
            parents: self.parents.clone(),
            observer_bytes: 0,
            gains: self.gains.clone(),
            sampler: Sampler::default(),
            shared: self.shared.clone(),
            ..*self
        }
    }

    pub(super) fn total_bytes(&self) -> usize {
        self.frame_bytes(self.outputs) + self.observer_bytes
    }

    /// The memory of all but the observers, were there so many `outputs`.
    pub(super) fn frame_bytes(&self, outputs: usize) -> usize {
        let summary = K::Summary::heap_bytes(self.schema.width, outputs);
        let leaf = size_of::<Leaf<K>>() + size_of::<Fork>() + size_of::<u32>() + summary;
        size_of::<Self>() + self.shared.bytes() + 20 * self.schema.width + self.leaves.len() * leaf
    }

    /// The most that a new observer takes.
    fn least_observer_bytes(&self, outputs: usize) -> usize {
        let Schema { width, categorical, .. } = &self.schema;
        let Some(max_features) = self.settings.max_features else {
            return K::Observer::least_bytes(&self.schema, outputs);
        };
        let count = max_features.of(*width);
        let numbers = count.min(width - categorical.len());
        let largest = Schema::numbers_then_codes(numbers, count.min(categorical.len()));
        K::Observer::least_bytes(&largest, outputs) + count * size_of::<u32>()
    }

    /// [`Learner::bytes_with_classes`].
    pub(super) fn bytes_with_outputs(&self, count: usize) -> Result<usize> {
        let fits = if self.forks.is_empty() {
            self.least_observer_bytes(count.max(self.outputs)) <= self.observer_budget(count)
        } else {
            count <= self.outputs || self.frame_bytes(count) <= self.settings.max_bytes()
        };
        if fits {
            let grown = (self.total_bytes() / self.outputs).saturating_mul(count);
            return Ok(grown.min(self.settings.max_bytes()));
        }
        let classes = if count > 1 { format!(" and {count} classes") } else { String::new() };
        Err(Error::TooLarge(format!(
            "a tree over {} columns{classes} does not fit in max_size={} MiB; raise it",
            self.schema.width, self.settings.max_size
        )))
    }

    pub(super) fn keep_within_memory(&mut self) {
        if self.total_bytes() > self.settings.max_bytes() {
            self.share_memory();
        }
    }

    /// The memory that observers are given. A quarter stays free, so that sharing is rare.
    fn observer_budget(&self, outputs: usize) -> usize {
        (self.settings.max_bytes() / 4 * 3).saturating_sub(self.frame_bytes(outputs))
    }

    /// Leaves observers to the most promising leaves, as many as fit.
    #[cold]
    pub(super) fn share_memory(&mut self) {
        let budget = self.observer_budget(self.outputs);
        let least = self.least_observer_bytes(self.outputs);
        let promises = self.leaves.iter().map(|leaf| leaf.summary.promise());
        let mut ranked: Vec<_> = promises.enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        self.observer_bytes = 0;
        for (index, _) in ranked {
            let left = budget.saturating_sub(self.observer_bytes);
            let leaf = &mut self.leaves[index];
            if leaf.observer.is_some() && leaf.observer_bytes() <= left {
                self.observer_bytes += leaf.observer_bytes();
                continue;
            }
            (leaf.observer, leaf.subset) = (None, None);
            if least <= left {
                self.observe(index);
            }
        }
    }
}
