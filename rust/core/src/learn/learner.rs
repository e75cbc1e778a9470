//! The one interface that every learner has.

use std::any::Any;

use serde::Deserialize;

use crate::data::batch::{Batch, Example};
use crate::data::dataset::Dataset;
use crate::data::label::Label;
use crate::data::rows::{Matrix, Row, Rows};
use crate::learn::merge::{self, Merge};
use crate::learn::settings::Settings;
use crate::learn::value::Value;
use crate::{Error, Result};

/// What a learner can say about a row. A classifier's columns are in slot order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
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

/// A batch as an ensemble hands it to a member: each row is learned a number of times.
pub struct Lesson<'a> {
    /// The examples.
    pub batch: Batch<'a>,
    /// How often each is learned: a whole number, which may be 0.
    pub repeats: &'a [f64],
    /// The learner's [`Output::of_step`].
    pub output: Output,
    /// Unless empty, receives each row's prediction from before it was learned.
    pub before: &'a mut [f64],
    /// Unless empty, receives each row's prediction from right after it was learned.
    pub after: &'a mut [f64],
}

/// Turns the scores at the front of a slice into the output that fills it.
pub type Link<'a> = Box<dyn Fn(Output, &mut [f64]) + Sync + 'a>;

/// A learner's predictions, where they all follow from one score `weights · x + intercept`.
pub struct LoneScore<'a> {
    /// One per feature.
    pub weights: Vec<f64>,
    /// The score of a row of zeros.
    pub intercept: f64,
    /// From scores to predictions.
    pub link: Link<'a>,
}

/// The most steps that one row of a [`Lesson`] takes, so that a huge weight costs bounded time.
pub const MAX_REPEATS: usize = 100;

/// Which call is feeding a learner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `fit`: the data is all there is, and every class has been announced.
    Fit,
    /// `partial_fit`: the data continues a stream.
    PartialFit,
}

/// An online learner. Implement it under `#[typetag::serde(name = "...")]`; the name and the
/// serialised fields are part of the model format.
///
/// Input is checked before it gets here, and a step cannot fail: it must keep the state finite.
#[typetag::serde]
pub trait Learner: Any + Send + Sync + CloneLearner {
    /// The number of columns of an `output` that its settings offer.
    fn columns(&self, output: Output) -> usize;

    /// Learns one example. Unless `before` is empty, it receives the prediction
    /// ([`Output::of_step`]) made before the update.
    fn step(&mut self, example: Example, before: &mut [f64]);

    /// Writes `output` for one row.
    fn predict(&self, output: Output, row: Row, out: &mut [f64]);

    /// The memory that the state takes.
    fn bytes(&self) -> usize;

    /// Steps through a batch. Override it to match options once and look ahead.
    fn step_batch(&mut self, batch: Batch, before: &mut [f64]) {
        let columns = before.len() / batch.rows.len().max(1);
        for index in 0..batch.rows.len() {
            self.step(batch.example(index), &mut before[index * columns..][..columns]);
        }
    }

    /// Learns as a member of an ensemble. A learner for which weight `k` equals `k` steps
    /// overrides this to take one.
    fn take_lesson(&mut self, lesson: Lesson) {
        let Lesson { batch, repeats, output, before, after } = lesson;
        let columns = self.columns(output);
        let (mut befores, mut afters) = (before.chunks_mut(columns), after.chunks_mut(columns));
        for (index, &repeats) in repeats.iter().enumerate() {
            let (example, before) = (batch.example(index), befores.next().unwrap_or_default());
            if repeats > 0.0 {
                self.step(example, before);
            } else if !before.is_empty() {
                self.predict(output, example.row, before);
            }
            (1..MAX_REPEATS.min(repeats as usize)).for_each(|_| self.step(example, &mut []));
            match afters.next() {
                Some(after) if repeats == 0.0 && !before.is_empty() => {
                    after.copy_from_slice(before)
                }
                Some(after) => self.predict(output, example.row, after),
                None => {}
            }
        }
    }

    /// Writes `output` for each row.
    fn predict_batch(&self, output: Output, rows: Rows, out: &mut [f64]) {
        for (index, out) in out.chunks_exact_mut(self.columns(output)).enumerate() {
            self.predict(output, rows.row(index), out);
        }
    }

    /// Writes [`Output::Transform`] for each row in single precision, which can be faster.
    fn transform_singles(&self, rows: Rows, out: &mut [f32]) {
        let mut doubles = vec![0.0; out.len()];
        self.predict_batch(Output::Transform, rows, &mut doubles);
        out.iter_mut().zip(doubles).for_each(|(out, value)| *out = value as f32);
    }

    /// Whether it can check the rows of `matrix` as it scores or `learns` them, which saves a pass.
    /// A sparse row may then repeat a column. Such a learner has no [`Self::check_rows`], and
    /// overrides the next two methods.
    fn screens(&self, _matrix: &Matrix, _learns: bool) -> bool {
        false
    }

    /// [`Self::step_batch`] on rows whose values and columns are unchecked. It stops before the first
    /// row that may not be valid, and returns how many it took.
    fn step_unchecked(&mut self, _batch: Batch, _before: &mut [f64]) -> usize {
        0
    }

    /// [`Self::predict_batch`] on rows whose values and columns are unchecked.
    /// Returns false if a row may not be valid.
    fn predict_unchecked(&self, _output: Output, _rows: Rows, _out: &mut [f64]) -> bool {
        false
    }

    /// Its one linear score, if it has just that and no [`Self::check_rows`]. Data frames are then
    /// scored as they lie, without being turned into rows.
    fn lone_score(&self) -> Option<LoneScore<'_>> {
        None
    }

    /// Refuses to learn from a stream, under parameters that only suit `fit`.
    fn check_stream(&self) -> Result<()> {
        Ok(())
    }

    /// Announces a class before its first example. Slots come in order from 0. Slots 0 and 1
    /// exist from the start, so only a later one adds a column.
    fn add_class(&mut self, _slot: usize, _label: &Label) {}

    /// Refuses to grow to `count` classes. With [`Call::Fit`], those are all that there are.
    fn check_classes(&self, _count: usize, _call: Call) -> Result<()> {
        Ok(())
    }

    /// Refuses `labels` that its parameters seem to misspell. The caller may know them to be `all`.
    fn check_labels(&self, _labels: &[Label], _all: bool) -> Result<()> {
        Ok(())
    }

    /// Refuses rows that are finite but outside what this learner takes, such as negative counts.
    /// `first_row` is the number of the first of them, for the message.
    fn check_rows(&self, _rows: Rows, _first_row: usize) -> Result<()> {
        Ok(())
    }

    /// Whether this learner takes the data of `call` whole, through [`Self::learn_whole`],
    /// to make several passes or to treat it as one batch.
    fn takes_whole(&self, _call: Call) -> bool {
        false
    }

    /// Learns from all the data of a call, which is checked and may hold zero weights.
    fn learn_whole(&mut self, _call: Call, _data: &Dataset) -> Result<()> {
        Err(Error::Unsupported("this learner takes rows one at a time".into()))
    }

    /// Adopts changed parameters and keeps what was learned. Returns false, unchanged, if it can't.
    fn retune(&mut self, _settings: &dyn Settings) -> bool {
        false
    }

    /// Takes in what another learner has learned since their common start, or says why it can't.
    /// After an error this learner is dropped.
    fn merge(&mut self, _merge: &Merge) -> Result<()> {
        Err(merge::no_rule())
    }

    /// Before a merge, moves a classifier's classes: `slot` takes the state of `order[slot]`.
    /// There are at least two, all announced. A single score of two classes changes sign.
    fn reorder_classes(&mut self, _order: &[usize]) -> Result<()> {
        Err(merge::no_rule())
    }

    /// A copy that is only ever asked to predict, so it may drop what only learning needs.
    fn freeze(&self) -> Box<dyn Learner> {
        self.clone_learner()
    }

    /// A fitted attribute, by its Python name. Per-class values are in slot order.
    fn attribute(&self, _name: &str) -> Option<Value> {
        None
    }

    /// Replaces a fitted attribute, or fails unchanged.
    fn set_attribute(&mut self, name: &str, _value: Value) -> Result<()> {
        Err(Error::Unsupported(format!("{name} cannot be set")))
    }

    /// For a linear learner, writes the weight of `feature` in each column of its score or value,
    /// and returns true. The feature after the last is the intercept.
    fn feature_weights(&self, _feature: usize, _out: &mut [f64]) -> bool {
        false
    }

    /// For a learner whose score is not linear in its [`Self::feature_weights`], writes for each
    /// of `features` the weights that do add up to the score of `row`, and returns true.
    fn row_weights(&self, _row: Row, _features: &[usize], _out: &mut [f64]) -> bool {
        false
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
}
