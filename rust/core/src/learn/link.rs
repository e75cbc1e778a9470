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
    rows: u64,
    weight: f64,
}

impl Link {
    /// Without a `loss`, it is the log loss for classes and the squared error for a quantity.
    pub fn new(loss: Option<LossName>, epsilon: f64, task: Task) -> Result<Self> {
        let (usual, classes) = match task {
            Task::Classification => (LossName::LogLoss, 2),
            _ => (LossName::SquaredError, 0),
        };
        Ok(Self {
            loss: AnyLoss::new(loss.unwrap_or(usual), epsilon, task)?,
            handicaps: Handicaps::default(),
            classes,
            targets: RobustMoments::default(),
            rows: 0,
            weight: 0.0,
        })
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

    /// The mean and the standard deviation of a quantity; 0 and 1 for classes.
    #[inline(always)]
    pub fn scale(&self) -> (f64, f64) {
        if self.classes > 0 { (0.0, 1.0) } else { (self.targets.mean(), self.targets.deviation()) }
    }

    /// Counts a row. Returns its target, clipped if it is wild, and its weight in average rows.
    #[inline(always)]
    pub fn observe(&mut self, target: f64, weight: f64) -> (f64, f64) {
        self.rows += 1;
        self.weight += weight;
        let target = if self.classes > 0 { target } else { self.targets.add(target, 1.0) };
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
        self.targets.merge(&merge.other.targets, &merge.start.targets);
        self.handicaps.merge(&merge.other.handicaps);
    }
}

/// Registers a classifier and a regressor that share the parameters `$parameters`, which has the
/// methods `offers`, `check` and `build`. Each takes the task first.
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
