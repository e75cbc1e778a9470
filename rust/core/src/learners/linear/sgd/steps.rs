//! What the learning loops take, and the choice among them.

use super::linear::{Linear, Weight};
use super::rule::SgdRule;
use super::score::{Native, Trust, converted};
use crate::data::rows::Rows;
use crate::data::shuffle::IndexedBatch;
use crate::dispatch;
use crate::learn::settings::Task;

/// How an example's target becomes a loss's.
#[derive(Clone, Copy)]
pub enum TargetCoding<'a> {
    /// As it is.
    Quantity,
    /// +1, for a one-class SVM.
    Inlier,
    /// +1 for one class slot and -1 for the rest, with the class weight of the rest and of it.
    Against(usize, [f64; 2]),
    /// Each class against the rest, with the class weight of each slot.
    Each(&'a [f64]),
}

impl<'a> TargetCoding<'a> {
    /// The coding of a whole model, given the weight of each class slot.
    #[inline]
    pub fn of(task: Task, class_weights: &'a [f64]) -> Self {
        match (task, class_weights) {
            (Task::Regression, _) => Self::Quantity,
            (Task::Unsupervised, _) => Self::Inlier,
            (_, &[first, second]) => Self::Against(1, [first, second]),
            (_, each) => Self::Each(each),
        }
    }

    /// The target and the class weight of example `index`, for a single score.
    #[inline(always)]
    pub fn single(&self, examples: &IndexedBatch, index: usize) -> (f64, f64) {
        match self {
            Self::Quantity => (examples.targets[index], 1.0),
            Self::Against(slot, weights) => {
                let side = usize::from(examples.targets[index] == *slot as i64 as f64);
                ([-1.0, 1.0][side], weights[side])
            }
            Self::Inlier | Self::Each(_) => (1.0, 1.0),
        }
    }
}

/// The objective of an epoch so far, and the norms of the true weights that it is charged for.
#[derive(Clone, Copy, Default)]
pub struct EpochObjective {
    pub objective: f64,
    pub squares: f64,
    pub magnitudes: f64,
}

/// What the losses of the steps are used for.
#[derive(Clone, Copy)]
pub enum Monitor {
    Nothing,
    /// The adaptive rate of a stream.
    Windows,
    /// The stopping rule of a single score.
    Objective(EpochObjective),
}

/// Examples with weights above zero, and how to take them.
#[derive(Clone, Copy)]
pub struct StepInput<'a> {
    pub examples: IndexedBatch<'a>,
    pub coding: TargetCoding<'a>,
    pub rule: &'a SgdRule,
    pub trust: Trust,
}

impl<T: Weight> Linear<T> {
    /// Steps through the examples and returns how many it took. Unless `before` is empty, it
    /// receives each one's reported scores.
    pub fn learn(&mut self, input: &StepInput, monitor: &mut Monitor, before: &mut [f64]) -> usize {
        let examples = input.examples;
        match (Native::<T>::of(examples.rows), input.coding) {
            (Some(Native::Dense(rows)), TargetCoding::Each(class_weights)) => {
                dispatch!(simd => self.learn_classes(simd, rows, input, class_weights, before))
            }
            (Some(Native::Sparse(rows)), TargetCoding::Each(class_weights)) => {
                dispatch!(simd => self.learn_classes(simd, rows, input, class_weights, before))
            }
            (Some(Native::Dense(rows)), _) => self.learn_single(rows, input, monitor, before),
            (Some(Native::Sparse(rows)), _) => self.learn_single(rows, input, monitor, before),
            (None, _) if input.trust == Trust::Unchecked => 0,
            (None, _) => converted::<T, _>(examples.rows, |rows: Rows| {
                self.learn(
                    &StepInput { examples: IndexedBatch { rows, ..examples }, ..*input },
                    monitor,
                    before,
                )
            }),
        }
    }
}
