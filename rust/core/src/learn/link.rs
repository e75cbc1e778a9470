//! How a row's scores stand for its class or its quantity.
//!
//! A learner keeps one *unit* per score: one for a quantity or for two classes, and otherwise one
//! per class.

use crate::base::robust::RobustMoments;
use crate::base::simd;
use crate::dispatch;
use crate::learn::late_classes::Handicaps;
use crate::learn::loss::{AnyLoss, Loss, LossName};
use crate::learn::prelude::*;

/// No row counts as more than this many average ones.
const HEAVIEST: f64 = 1e4;

/// An intercept follows the odds of two classes for so many rows.
const FOLLOWED_ROWS: f64 = 1024.0;
/// In those odds each class starts with a few rows, because gradients follow the first labels too.
const PRIOR_ROWS: f64 = 4.0;

/// What a row of this `weight` and `class` adds to an intercept, after rows of the two classes that
/// weigh `before`. Gradients alone would share a rare event's low odds among all the features that
/// happen to come first.
#[inline(always)]
pub fn base_rate_step(before: [f64; 2], class: usize, weight: f64) -> Option<f32> {
    (before[0] + before[1] < FOLLOWED_ROWS).then(|| {
        let growth = (weight / (before[class] + PRIOR_ROWS)).ln_1p() as f32;
        if class == 1 { growth } else { -growth }
    })
}

/// A loss, with what the targets and weights so far have shown.
#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    /// The loss of each unit's score.
    pub loss: AnyLoss,
    /// What is still taken off the scores of late classes.
    pub handicaps: Handicaps,
    /// The number of class slots, or 0 for a quantity.
    classes: usize,
    targets: RobustMoments,
    has_negative: bool,
    rows: u64,
    weight: f64,
}

impl Link {
    /// Before any row.
    pub fn new(loss: AnyLoss, task: Task) -> Self {
        Self {
            loss,
            handicaps: Handicaps::default(),
            classes: if task == Task::Classification { 2 } else { 0 },
            targets: RobustMoments::default(),
            has_negative: false,
            rows: 0,
            weight: 0.0,
        }
    }

    /// [`Settings::offers`] for a learner with this `loss`.
    pub fn offers(loss: Option<LossName>, task: Task, output: Output) -> bool {
        match (task, output) {
            (Task::Regression, _) => output == Output::Value,
            (_, Output::Probability) => loss.is_none_or(LossName::has_probability),
            _ => output == Output::Score,
        }
    }

    /// What a step reports.
    pub fn output(&self) -> Output {
        match self.classes {
            0 => Output::Value,
            _ if self.loss.name.has_probability() => Output::Probability,
            _ => Output::Score,
        }
    }

    /// The number of class slots, or 0 for a quantity.
    #[inline(always)]
    pub fn classes(&self) -> usize {
        self.classes
    }

    /// The number of scores per row.
    #[inline(always)]
    pub fn units(&self) -> usize {
        if self.classes > 2 { self.classes } else { 1 }
    }

    /// The class slot that a unit scores.
    #[inline(always)]
    pub fn class_of(&self, unit: usize) -> usize {
        if self.classes > 2 { unit } else { 1 }
    }

    /// Whether the scores compete in one softmax.
    #[inline(always)]
    pub fn is_softmax(&self) -> bool {
        self.classes > 2 && self.loss.name == LossName::LogLoss
    }

    /// The rows observed.
    #[inline(always)]
    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// Whether a score is a quantity's z-score, and no logarithm of odds or of a rate.
    #[inline(always)]
    pub fn is_standardised(&self) -> bool {
        self.classes == 0 && !self.loss.name.has_log_link()
    }

    /// Keeps a predicted quantity from going below zero, if no target has.
    #[inline(always)]
    pub fn keep_sign(&self, scores: &mut [f64]) {
        if let (0, false, [value]) = (self.classes, self.has_negative, scores) {
            *value = value.max(0.0);
        }
    }

    /// The mean and the standard deviation behind a z-score; otherwise 0 and 1.
    #[inline(always)]
    pub fn scale(&self) -> (f64, f64) {
        if self.is_standardised() {
            (self.targets.mean(), self.targets.deviation())
        } else {
            (0.0, 1.0)
        }
    }

    /// Counts a row. Returns its target, clipped if it is wild, and its weight in average rows.
    #[inline(always)]
    pub fn observe(&mut self, target: f64, weight: f64) -> (f64, f64) {
        self.rows += 1;
        self.weight += weight;
        self.has_negative |= target < 0.0;
        let target = if self.is_standardised() { self.targets.add(target, 1.0) } else { target };
        (target, (weight / self.weight * self.rows as f64).min(HEAVIEST))
    }

    /// A target as a probability, or else as it is.
    #[inline(always)]
    pub fn outcome(&self, unit: usize, target: f64) -> f64 {
        if self.classes > 0 { f64::from(target == self.class_of(unit) as f64) } else { target }
    }

    /// Takes a class, and adds what it needs to `units`. With the third, the one unit so far
    /// becomes that of slot 1, and slot 0 keeps its odds with a `blank` one.
    pub fn add_class<U>(&mut self, slot: usize, units: &mut Vec<U>, blank: impl Fn() -> U) {
        if slot == 2 {
            units.insert(0, blank());
        }
        if slot >= 2 {
            units.push(blank());
            self.classes = slot + 1;
            self.handicaps.add_class(slot, self.rows as f64);
        }
    }

    /// Turns the rows of scores at the front of `out` into the `output` that fills it.
    pub fn finish(&self, output: Output, out: &mut [f64]) {
        match output {
            Output::Probability if self.is_softmax() => {
                dispatch!(simd => simd::softmax_rows(simd, out, self.classes));
            }
            Output::Probability => self.loss.probabilities(out, self.units()),
            _ => {}
        }
    }

    /// Replaces a row's scores by the slopes of the loss. A quantity comes as its z-score.
    #[inline(always)]
    pub fn slopes<S: simd::Simd>(&self, simd: S, scores: &mut [f64], target: f64) {
        if self.is_softmax() {
            simd::softmax(simd, scores);
            scores[target as usize] -= 1.0;
            return;
        }
        for (unit, score) in scores.iter_mut().enumerate() {
            let outcome = self.outcome(unit, target);
            let y = if self.classes > 0 { 2.0 * outcome - 1.0 } else { outcome };
            *score = self.loss.slope(*score, y);
        }
    }

    /// Takes in what another has observed since their common start.
    pub fn merge(&mut self, merge: &Merge<Self>) {
        merge.add(&mut self.rows, |link| link.rows);
        merge.add(&mut self.weight, |link| link.weight);
        self.has_negative |= merge.other.has_negative;
        self.targets.merge(&merge.other.targets, &merge.start.targets);
        self.handicaps.merge(&merge.other.handicaps);
    }
}

/// Registers a classifier and a regressor that share the parameters `$parameters`, which has the
/// methods `loss`, `offers`, `check` and `build`. Each takes the task first.
macro_rules! classifier_and_regressor {
    ($classifier:ident, $regressor:ident, $parameters:ty) => {
        classifier_and_regressor!(@one $classifier, Classification, $parameters);
        classifier_and_regressor!(@one $regressor, Regression, $parameters);
    };
    (@one $name:ident, $task:ident, $parameters:ty) => {
        #[derive(Deserialize)]
        #[serde(transparent)]
        #[allow(clippy::upper_case_acronyms)]
        struct $name($parameters);

        #[typetag::deserialize]
        impl Settings for $name {
            fn task(&self) -> Task {
                Task::$task
            }

            fn layout(&self) -> Layout {
                Layout::Views
            }

            fn offers(&self, output: Output) -> bool {
                self.0.offers(Task::$task, output)
            }

            fn loss(&self) -> Option<$crate::learn::loss::AnyLoss> {
                self.0.loss(Task::$task).ok()
            }

            fn wants_standard_target(&self, _: &Shape) -> bool {
                false
            }

            fn check(&self) -> Result<()> {
                self.0.check(Task::$task)
            }

            fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
                self.0.build(Task::$task, shape, seed)
            }
        }
    };
}
pub(crate) use classifier_and_regressor;
