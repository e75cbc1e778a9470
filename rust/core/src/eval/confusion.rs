//! The margins and the diagonal of a confusion matrix, which are all that F1 and kappa need.

use super::outcome::Outcome;
use crate::stored_as;

/// A row's right class, and the class that was predicted.
pub(super) type Decision = [u32; 2];

#[derive(Clone, Default)]
pub(super) struct Confusion {
    /// By class, the weight of the rows that were given it rightly, that had it and were given
    /// another, and that were given it wrongly.
    classes: Vec<[f64; 3]>,
}

stored_as!(Confusion { "classes" => classes });

impl Confusion {
    fn cover(&mut self, classes: usize) {
        self.classes.resize(self.classes.len().max(classes), [0.0; 3]);
    }

    pub fn add(&mut self, outcomes: &[Outcome], decisions: &[Decision]) {
        self.cover(decisions.as_flattened().iter().max().map_or(0, |&last| last as usize + 1));
        for (outcome, &[right, predicted]) in outcomes.iter().zip(decisions) {
            let is_wrong = right != predicted;
            self.classes[right as usize][usize::from(is_wrong)] += outcome.weight;
            self.classes[predicted as usize][2] += outcome.weight * f64::from(is_wrong);
        }
    }

    /// Adds the rows of `other`. `column` says where each of its classes is here.
    pub fn merge(&mut self, other: &Self, column: impl Fn(usize) -> usize) {
        for (class, theirs) in other.classes.iter().enumerate() {
            self.cover(column(class) + 1);
            let pairs = self.classes[column(class)].iter_mut().zip(theirs);
            pairs.for_each(|(mine, theirs)| *mine += theirs);
        }
    }

    /// The mean F1 of the classes that occurred or were predicted.
    pub fn macro_f1(&self) -> Option<f64> {
        let met = self.classes.iter().filter(|weights| weights.iter().any(|&weight| weight > 0.0));
        let count = met.clone().count();
        let scores = met.map(|[hits, misses, alarms]| 2.0 * hits / (2.0 * hits + misses + alarms));
        (count > 0).then(|| scores.sum::<f64>() / count as f64)
    }

    /// Cohen's kappa: the share of the errors of chance that were avoided.
    pub fn kappa(&self) -> Option<f64> {
        let sum = |term: &dyn Fn(&[f64; 3]) -> f64| self.classes.iter().map(term).sum::<f64>();
        let total = sum(&|[hits, misses, _]| hits + misses);
        let errors = sum(&|[_, misses, _]| *misses);
        let by_chance =
            sum(&|[hits, misses, alarms]| (hits + misses) * (1.0 - (hits + alarms) / total));
        (by_chance > 0.0).then(|| 1.0 - errors / by_chance)
    }
}
