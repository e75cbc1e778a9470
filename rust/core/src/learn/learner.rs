//! The one interface that every learner has.

use std::any::{Any, TypeId};

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::base::memory;
use crate::data::batch::Batch;
use crate::data::label::Label;
use crate::data::rows::Rows;
use crate::learn::settings::Settings;

/// What a learner can say about a row. A classifier's columns are in slot order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// A regressor's targets, a cluster's number, or ±1 for inlier and outlier.
    Value,
    /// `decision_function`: with two classes one column, positive for slot 1; else one per class.
    Score,
    /// One column per class, at least two.
    Probability,
    /// Like `Probability`, the logarithm of the joint probability of the row and each class.
    Joint,
    /// The uncertainty of each column of the prediction, as a standard deviation; or the
    /// distance from a row to its cluster's centre.
    Spread,
    /// A regressor's value, then the bounds of its prediction interval. No learner is asked for it.
    Interval,
    /// New features.
    Transform,
}

impl Output {
    /// What a step reports, given what the learner offers.
    pub fn of_step(settings: &dyn Settings) -> Self {
        let preferred = [Self::Probability, Self::Score, Self::Value];
        preferred.into_iter().find(|&output| settings.offers(output)).unwrap_or(Self::Transform)
    }

    /// The columns of this output for a learner that keeps so many `scores` per row.
    #[inline]
    pub fn columns_for(self, scores: usize) -> usize {
        scores.max(if self == Self::Probability { 2 } else { 1 })
    }
}

/// An online learner. Implement it under `#[typetag::serde(name = "...")]`; the name and the
/// serialised fields are part of the model format.
///
/// Input is checked before it gets here, and no input may put NaN into the state. A method fails
/// only for want of memory, and leaves a learner that can go on.
#[typetag::serde]
pub trait Learner: Any + Send + Sync + CloneLearner {
    /// The number of columns of an `output` that its settings offer.
    fn columns(&self, output: Output) -> usize;

    /// Learns the examples in order; one event is a batch of one. Unless `before` is empty, it
    /// receives each one's prediction ([`Output::of_step`]) from before it was learned.
    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()>;

    /// Writes `output` for each row.
    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()>;

    /// The memory that the state takes.
    fn bytes(&self) -> usize;

    /// Announces a class before its first example, or fails unchanged. Slots come in order from 0.
    /// Slots 0 and 1 exist from the start, so only a later one adds a column.
    fn add_class(&mut self, _slot: usize, _label: &Label) -> Result<()> {
        Ok(())
    }

    /// About what [`Self::bytes`] would be with `count` classes, unless it cannot hold so many.
    /// With it, a call that brings too many classes is refused before anything is learned.
    fn bytes_with_classes(&self, _count: usize) -> Result<usize> {
        Ok(self.bytes())
    }

    /// A copy that is only ever asked to predict, so it may drop what only learning needs.
    fn freeze(&self) -> Box<dyn Learner> {
        self.clone_learner()
    }

    /// Finds one of its optional traits. Write it with [`abilities!`](super::abilities::abilities).
    fn find_ability(&self, _wanted: TypeId) -> Option<&'static dyn Any> {
        None
    }
}

/// Lets a boxed learner be cloned. Every learner that is `Clone` has it.
pub trait CloneLearner {
    /// A boxed copy.
    fn clone_learner(&self) -> Box<dyn Learner>;
}

impl<T: Learner + Clone> CloneLearner for T {
    fn clone_learner(&self) -> Box<dyn Learner> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn Learner> {
    fn clone(&self) -> Self {
        self.as_ref().clone_learner()
    }
}

impl dyn Learner {
    /// This learner as its own type.
    pub fn downcast<T: Learner>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }

    /// Refuses to grow to `count` classes if the state would be past the limit, or would not fit.
    pub fn check_growth(&self, count: usize) -> Result<()> {
        let bytes = self.bytes_with_classes(count)?;
        let state = || format!("the state of {count} classes");
        if bytes > self.bytes() {
            memory::check_limit(bytes, state)?;
            memory::require(bytes - self.bytes(), state)?;
        }
        Ok(())
    }
}
