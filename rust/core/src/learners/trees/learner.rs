//! Growing the tree within its memory.

use super::leaf::{Leaf, Observer};
use super::settings::{HoeffdingTreeClassifier, LeafPrediction};
use super::split::{Split, Test, best_split};
use crate::base::simd::{Lanes, Simd};
use crate::learn::late_classes::Handicaps;
use crate::learn::prelude::*;
use crate::learners::columns::padded::{self, PaddedClassifier};
use crate::learners::columns::schema::{Positions, Schema};

/// A position among the leaves if this bit is set, otherwise among the forks.
const LEAF: u32 = 1 << 31;
/// Leaves stop at this depth even without a `max_depth`, which bounds the time for a row.
const DEEPEST: u32 = 1000;

/// Sends a value to its first child if it lies in `low..=high`, which serves both kinds of test.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Fork {
    low: f64,
    high: f64,
    column: u32,
    /// For a value in the range, one outside it, and a missing one.
    children: [u32; 3],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    settings: HoeffdingTreeClassifier,
    schema: Schema,
    classes: usize,
    /// The root is the first fork, or else the only leaf.
    forks: Vec<Fork>,
    leaves: Vec<Leaf>,
    /// For each leaf, the fork above it.
    parents: Vec<u32>,
    observer_bytes: usize,
    rows: f64,
    weight: f64,
    /// For each column, the gain of its splits times their weight.
    gains: Vec<f64>,
    #[serde(default)]
    handicaps: Handicaps,
    #[serde(skip)]
    joint: Vec<f64>,
}

impl Tree {
    pub fn new(settings: HoeffdingTreeClassifier, shape: &Shape) -> Result<Self> {
        let schema = Schema::new(shape, Positions::list(&settings.categorical_features))?;
        let mut tree = Self {
            settings,
            classes: 2,
            forks: Vec::new(),
            leaves: vec![Leaf { weights: vec![0.0; 2], depth: 0, observer: None }],
            parents: vec![0],
            observer_bytes: 0,
            rows: 0.0,
            weight: 0.0,
            gains: vec![0.0; schema.width],
            handicaps: Handicaps::default(),
            joint: Vec::new(),
            schema,
        };
        tree.bytes_with_classes(2)?;
        memory::require(Observer::least_bytes(&tree.schema, 2), || "a leaf".into())?;
        tree.share_memory();
        Ok(tree)
    }

    #[inline(always)]
    fn leaf_of(&self, row: &[Lanes]) -> usize {
        let row = row.as_flattened();
        let mut node = if self.forks.is_empty() { LEAF } else { 0 };
        while let Some(fork) = self.forks.get(node as usize) {
            let value = row[fork.column as usize];
            let outside = (value < fork.low) | (value > fork.high);
            node = fork.children[if value.is_nan() { 2 } else { usize::from(outside) }];
        }
        (node - LEAF) as usize
    }

    #[inline(always)]
    fn row_weight(&self) -> f64 {
        (self.weight / self.rows.max(1.0)).max(1e-300)
    }

    /// The memory of all but the observers, were there `classes` classes.
    fn frame_bytes(&self, classes: usize) -> usize {
        let leaf = size_of::<Leaf>() + size_of::<Fork>() + size_of::<u32>() + 8 * classes;
        size_of::<Self>() + 16 * self.schema.width + self.leaves.len() * leaf
    }

    /// Splits a leaf if the Hoeffding bound shows that its best column is the best, or nearly so.
    #[inline(never)]
    fn attempt_split(&mut self, index: usize) -> Result<()> {
        let leaf = &mut self.leaves[index];
        let Some(observer) = &mut leaf.observer else { return Ok(()) };
        observer.weight_at_last_attempt = observer.weight;
        let present = leaf.weights.iter().filter(|&&weight| weight > 0.0).count();
        if present < 2 || leaf.depth >= self.settings.max_depth.unwrap_or(DEEPEST).min(DEEPEST) {
            return Ok(());
        }
        let Some((split, runner_up)) = best_split(observer, &self.schema, self.classes) else {
            return Ok(());
        };
        let confidence = -self.settings.delta.ln();
        let bound = (present as f64).log2() * (confidence / (2.0 * observer.weight)).sqrt();
        if split.gain - runner_up > bound || bound < self.settings.tau {
            memory::require(2 * observer.bytes(), || "a larger tree".into())?;
            self.gains[split.column] += split.gain * observer.weight;
            self.observer_bytes -= observer.bytes();
            self.split(index, split);
        }
        Ok(())
    }

    fn split(&mut self, index: usize, Split { column, test, branches, .. }: Split) {
        let fork = self.forks.len() as u32;
        let depth = self.leaves[index].depth + 1;
        let first = LEAF + index as u32;
        let second = LEAF + self.leaves.len() as u32;
        if let Some(parent) = self.forks.get_mut(self.parents[index] as usize) {
            parent
                .children
                .iter_mut()
                .filter(|child| **child == first)
                .for_each(|child| *child = fork);
        }
        let [first_weight, second_weight] = branches.each_ref().map(|b| b.iter().sum::<f64>());
        let heavier = if first_weight >= second_weight { first } else { second };
        let (low, high) = match test {
            Test::AtMost(threshold) => (f64::MIN, threshold),
            Test::Equals(code) => (code, code),
        };
        self.forks.push(Fork {
            low,
            high,
            column: column as u32,
            children: [first, second, heavier],
        });
        let [first, second] = branches.map(|weights| {
            let observer = Observer::new(&self.schema, self.classes);
            self.observer_bytes += observer.bytes();
            Leaf { weights, depth, observer: Some(observer) }
        });
        (self.leaves[index], self.parents[index]) = (first, fork);
        self.leaves.push(second);
        self.parents.push(fork);
        self.keep_within_memory();
    }

    fn keep_within_memory(&mut self) {
        if self.bytes() > self.settings.max_bytes() {
            self.share_memory();
        }
    }

    /// The memory that observers are given. A quarter stays free, so that sharing is rare.
    fn observer_budget(&self, classes: usize) -> usize {
        (self.settings.max_bytes() / 4 * 3).saturating_sub(self.frame_bytes(classes))
    }

    /// Leaves observers to the most promising leaves, as many as fit.
    #[cold]
    fn share_memory(&mut self) {
        let budget = self.observer_budget(self.classes);
        let least = Observer::least_bytes(&self.schema, self.classes);
        let mut ranked: Vec<_> =
            self.leaves.iter_mut().map(|leaf| (leaf.promise(), leaf)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.observer_bytes = 0;
        for (_, leaf) in ranked {
            let left = budget - self.observer_bytes;
            let old = leaf.observer.take().filter(|observer| observer.bytes() <= left);
            let fresh = || (least <= left).then(|| Observer::new(&self.schema, self.classes));
            leaf.observer = old.or_else(fresh);
            self.observer_bytes += leaf.observer.as_ref().map_or(0, |observer| observer.bytes());
        }
    }
}

impl PaddedClassifier for Tree {
    fn sizes(&self) -> (usize, usize) {
        (self.schema.width, self.classes)
    }

    #[inline(always)]
    fn log_joint<S: Simd>(&self, simd: S, row: &[Lanes], out: &mut [f64]) {
        let leaf = &self.leaves[self.leaf_of(row)];
        let mode = self.settings.leaf_prediction;
        leaf.log_joint(simd, &self.schema, mode, self.row_weight(), row, out);
        leaf.hold_back(&self.handicaps, out);
    }

    #[inline(always)]
    fn learn<S: Simd>(
        &mut self,
        simd: S,
        row: &[Lanes],
        class: usize,
        weight: f64,
        before: &mut [f64],
    ) -> Result<()> {
        let index = self.leaf_of(row);
        let row_weight = self.row_weight();
        let leaf = &mut self.leaves[index];
        let mode = self.settings.leaf_prediction;
        leaf.log_joint(simd, &self.schema, mode, row_weight, row, before);
        leaf.hold_back(&self.handicaps, before);
        if weight == 0.0 {
            return Ok(());
        }
        if mode == LeafPrediction::Adaptive {
            if !before.is_empty() && leaf.uses_bayes(mode) {
                leaf.keep_score(before, class, weight);
            } else {
                self.joint.resize(self.classes, 0.0);
                let bayes = LeafPrediction::NaiveBayes;
                leaf.log_joint(simd, &self.schema, bayes, row_weight, row, &mut self.joint);
                leaf.hold_back(&self.handicaps, &mut self.joint);
                leaf.keep_score(&self.joint, class, weight);
            }
        }
        let grown = leaf.learn(simd, &self.schema, row, class, weight);
        self.observer_bytes += grown;
        self.handicaps.relieve(class);
        self.rows += 1.0;
        self.weight += weight;
        if let Some(observer) = &leaf.observer
            && observer.weight - observer.weight_at_last_attempt >= self.settings.grace_period
        {
            self.attempt_split(index)?;
        }
        if grown > 0 {
            self.keep_within_memory();
        }
        Ok(())
    }
}

#[typetag::serde(name = "hoeffding_tree")]
impl Learner for Tree {
    fn columns(&self, _: Output) -> usize {
        self.sizes().1
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        padded::step(self, batch, before)
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        padded::predict(self, output, rows, out)
    }

    fn bytes(&self) -> usize {
        self.frame_bytes(self.classes) + self.observer_bytes
    }

    fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
        if slot >= 2 {
            // A full table doubles.
            memory::require(2 * self.bytes(), || format!("class number {slot}"))?;
            self.handicaps.add_class(slot, self.rows);
            self.classes += 1;
            self.leaves.iter_mut().for_each(|leaf| leaf.add_class(&self.schema));
            let observers = self.leaves.iter().filter_map(|leaf| leaf.observer.as_ref());
            self.observer_bytes = observers.map(|observer| observer.bytes()).sum();
            self.keep_within_memory();
        }
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let fits = if self.forks.is_empty() {
            Observer::least_bytes(&self.schema, count.max(2)) <= self.observer_budget(count)
        } else {
            count <= self.classes || self.frame_bytes(count) <= self.settings.max_bytes()
        };
        if fits {
            let grown = (self.bytes() / self.classes).saturating_mul(count);
            return Ok(grown.min(self.settings.max_bytes()));
        }
        Err(Error::TooLarge(format!(
            "a tree over {} columns and {count} classes does not fit in max_size={} MiB; raise it",
            self.schema.width, self.settings.max_size
        )))
    }

    abilities!(Attributes, Resampling, Retuning, RowCheck, Widening);
}

impl Widening for Tree {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.schema = Schema::new(shape, [])?;
        self.gains.resize(shape.width, 0.0);
        self.leaves.iter_mut().for_each(|leaf| leaf.widen(&self.schema));
        self.share_memory();
        Ok(())
    }
}

impl Attributes for Tree {
    fn attribute(&self, name: &str) -> Result<Value> {
        let count = match name {
            "n_leaves_" => self.leaves.len(),
            "n_active_leaves_" => self.leaves.iter().filter(|leaf| leaf.observer.is_some()).count(),
            "depth_" => self.leaves.iter().map(|leaf| leaf.depth as usize).max().unwrap_or(0),
            "nbytes_" => self.bytes(),
            "feature_importances_" => {
                let total = self.gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                return Ok(Value::vector(self.gains.iter().map(|gain| gain / total).collect()));
            }
            _ => return Ok(Value::Absent),
        };
        Ok(Value::Integer(count as i64))
    }
}

impl Resampling for Tree {
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        padded::step_resampled(self, resampled)
    }
}

impl Retuning for Tree {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(new) = settings.downcast::<HoeffdingTreeClassifier>().filter(|new| {
            new.categorical_features == self.settings.categorical_features
                && new.max_bytes() >= self.frame_bytes(self.classes)
        }) else {
            return Ok(false);
        };
        let resized = new.max_size != self.settings.max_size;
        self.settings = new.clone();
        if resized {
            self.share_memory();
        }
        Ok(true)
    }
}

impl RowCheck for Tree {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.schema.check_rows(rows, first_row)
    }
}
