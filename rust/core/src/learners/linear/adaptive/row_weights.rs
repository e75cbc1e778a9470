//! How much a row counts: its own weight times its class's, for AdaGrad relative to the usual.

use serde::{Deserialize, Serialize};

use crate::base::robust::Magnitude;
use crate::data::label::Label;
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::class_weight::ClassWeight;
use crate::learn::merge::{self, Merge};

/// The default takes weights as they are, as format 1 did.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RowWeights {
    pub class_weight: Option<ClassWeight>,
    /// For each slot, the class and the weight of its rows since it has had a `class_weight`.
    labels: Vec<Label>,
    totals: Vec<f64>,
    usual: Option<Magnitude>,
}

impl RowWeights {
    pub fn new(class_weight: Option<ClassWeight>, relative: bool) -> Self {
        Self { class_weight, usual: relative.then(Magnitude::default), ..Self::default() }
    }

    pub fn add_class(&mut self, slot: usize, label: &Label) {
        // Format 1 did not keep the labels before this one.
        if slot == self.labels.len() {
            self.labels.push(label.clone());
            self.totals.push(0.0);
        }
    }

    /// Whether it could weigh classes, which it can unless it began in format 1.
    pub fn knows_classes(&self) -> bool {
        !self.labels.is_empty()
    }

    /// Takes in a row, and returns how much it counts, which may be 0.
    #[inline(always)]
    pub fn weigh(&mut self, target: f64, mut weight: f64) -> f64 {
        if self.class_weight.is_some() {
            weight = (weight * self.of_class(target as usize, weight)).min(MAX_MAGNITUDE);
        }
        let Some(usual) = self.usual.as_mut().filter(|_| weight > 0.0) else { return weight };
        let weight = (weight as f32).max(f32::MIN_POSITIVE);
        if usual.is_changed_by(weight) {
            usual.add(weight);
        }
        if weight == usual.size() { 1.0 } else { usual.clipped(weight).into() }
    }

    fn of_class(&mut self, slot: usize, weight: f64) -> f64 {
        self.totals[slot] += weight;
        match &self.class_weight {
            Some(ClassWeight::Balanced) => {
                let classes = self.totals.iter().filter(|&&total| total > 0.0).count();
                self.totals.iter().sum::<f64>() / (classes as f64 * self.totals[slot])
            }
            listed => listed.as_ref().map_or(1.0, |listed| listed.listed(&self.labels[slot])),
        }
    }

    pub fn merge(&mut self, merge: &Merge<Self>) {
        merge.add_each(&mut self.totals, |weights| &weights.totals);
        if let Some((usual, other)) = self.usual.as_mut().zip(merge.other.usual.as_ref()) {
            usual.merge(other);
        }
    }

    pub fn reorder(&mut self, order: &[usize]) {
        if self.labels.len() == order.len() {
            merge::reorder(&mut self.labels, order, 1, order.len());
            merge::reorder(&mut self.totals, order, 1, order.len());
        }
    }
}
