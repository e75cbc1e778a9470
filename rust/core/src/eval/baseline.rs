//! The predictor that looks at no feature: what a model must beat to have learned anything.

use std::ops::Range;

use crate::data::late_labels::Steps;
use crate::stored_as;

/// Predicts the share of each class, or the mean target, among the labels that have arrived.
#[derive(Clone, Default)]
pub struct Baseline {
    rows: f64,
    weight: f64,
    weighted_targets: f64,
    class_weights: Vec<f64>,
}

stored_as!(Baseline {
    "rows" => rows,
    "weight" => weight,
    "weighted_targets" => weighted_targets,
    "class_weights" => class_weights,
});

impl Baseline {
    /// Takes `some` of the steps, like a model. There are no `classes` in regression.
    pub fn learn(&mut self, steps: &Steps, some: Range<usize>, classes: usize, before: &mut [f64]) {
        self.class_weights.resize(classes, 0.0);
        let mut rows = before.chunks_exact_mut(classes.max(1));
        for step in some {
            let (target, weight) = (steps.targets[step], steps.weights[step]);
            let before = steps.actions[step].scores().then(|| rows.next()).flatten();
            let before = before.unwrap_or_default();
            let per_weight = if self.weight > 0.0 { 1.0 / self.weight } else { 0.0 };
            if classes == 0 {
                before.fill(self.weighted_targets * per_weight);
            }
            // Each class starts with half a row (Krichevsky and Trofimov).
            let per_row = 1.0 / (self.rows + 0.5 * classes as f64);
            for (share, class_weight) in before.iter_mut().zip(&self.class_weights) {
                *share = (class_weight * per_weight * self.rows + 0.5) * per_row;
            }
            if weight > 0.0 {
                self.rows += 1.0;
                self.weight += weight;
                match self.class_weights.get_mut(target as u32 as usize) {
                    Some(class_weight) => *class_weight += weight,
                    None => self.weighted_targets += weight * target,
                }
            }
        }
    }
}
