//! What only some learners can do: a small trait each, and the one way to reach them.
//!
//! A learner implements a trait and lists it in [`abilities!`]. A caller asks for it with
//! `learner.ability::<dyn Trait>()`. Any trait will do, so the list is open:
//! [`Merging`](super::merge::Merging) and [`Resampling`](super::resampling::Resampling) lie beside
//! what they use.

use std::any::{Any, TypeId};

use crate::data::batch::Batch;
use crate::data::dataset::Dataset;
use crate::data::rows::{Matrix, Row, Rows};
use crate::learn::learner::{Learner, Output};
use crate::learn::settings::{Call, Settings, Shape};
use crate::learn::value::Value;
use crate::{Error, Result};

/// Inside `impl Learner`, lists the optional traits that the learner implements.
macro_rules! abilities {
    ($($ability:path),+) => {
        fn find_ability(&self, wanted: std::any::TypeId) -> Option<&'static dyn std::any::Any> {
            $(if wanted == std::any::TypeId::of::<dyn $ability>() {
                return Some(&$crate::learn::abilities::Cast::<dyn $ability> {
                    shared: |learner| Some(learner.downcast_ref::<Self>()?),
                    exclusive: |learner| Some(learner.downcast_mut::<Self>()?),
                });
            })+
            None
        }
    };
}
pub(crate) use abilities;

/// The optional traits that a wrapper passes through to a learner which has them.
pub(crate) trait Forwarding {
    fn find_ability(&self, wanted: TypeId) -> Option<&'static dyn Any>;
}

/// From one type of learner to its ability `T`.
pub(crate) struct Cast<T: ?Sized> {
    pub shared: fn(&dyn Any) -> Option<&T>,
    pub exclusive: fn(&mut dyn Any) -> Option<&mut T>,
}

impl dyn Learner {
    /// This learner as the optional trait `T`, if it lists that.
    #[inline]
    pub fn ability<T: ?Sized + 'static>(&self) -> Option<&T> {
        (self.cast()?.shared)(self)
    }

    /// [`Self::ability`], to change the learner.
    #[inline]
    pub fn ability_mut<T: ?Sized + 'static>(&mut self) -> Option<&mut T> {
        (self.cast()?.exclusive)(self)
    }

    #[inline]
    fn cast<T: ?Sized + 'static>(&self) -> Option<&'static Cast<T>> {
        self.find_ability(TypeId::of::<T>())?.downcast_ref()
    }

    /// [`Attributes::attribute`], for any learner.
    pub fn attribute(&self, name: &str) -> Result<Value> {
        self.ability::<dyn Attributes>().map_or(Ok(Value::Absent), |own| own.attribute(name))
    }

    /// [`Retuning::retune`], for any learner.
    pub fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        self.ability_mut::<dyn Retuning>().map_or(Ok(false), |own| own.retune(settings))
    }

    /// [`Widening::widen`], for any learner.
    pub fn widen(&mut self, shape: &Shape) -> Result<()> {
        let cause = || Error::Unsupported("this learner cannot take late columns".into());
        self.ability_mut::<dyn Widening>().ok_or_else(cause)?.widen(shape)
    }

    /// [`RowCheck::check_rows`], for any learner.
    #[inline]
    pub fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.ability::<dyn RowCheck>().map_or(Ok(()), |own| own.check_rows(rows, first_row))
    }
}

/// Shows fitted attributes.
pub trait Attributes {
    /// The attribute that Python calls `name`. Per-class values are in slot order.
    fn attribute(&self, name: &str) -> Result<Value>;

    /// Replaces an attribute, or fails unchanged.
    fn set_attribute(&mut self, name: &str, _value: Value) -> Result<()> {
        Err(Error::Unsupported(format!("{name} cannot be set")))
    }
}

/// Goes on learning under changed parameters.
pub trait Retuning {
    /// Adopts `settings` and keeps what was learned. Returns false, unchanged, if it can't.
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool>;
}

/// Takes the columns that an encoder adds for late keys. Every learner of dense rows has it.
pub trait Widening {
    /// Grows to `shape`. Its new columns come last, and were missing from all rows so far.
    fn widen(&mut self, shape: &Shape) -> Result<()>;
}

/// Takes only some finite rows, such as counts.
pub trait RowCheck {
    /// Refuses the others. `first_row` is the number of the first of `rows`, for the message.
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()>;
}

/// Takes all the data of a call at once, where its [`Feeding`](super::settings::Feeding) says so.
pub trait WholeSetFitting {
    /// Learns from `data`, which is checked and may hold zero weights.
    fn learn_whole(&mut self, call: Call, data: &Dataset) -> Result<()>;

    /// Whether a `fit` has settled what its [`Settings::stream_obstacle`] objects to.
    fn has_cleared_obstacle(&self) -> bool {
        false
    }
}

/// Has a weight per feature.
pub trait Explaining {
    /// Writes the weight of `feature` in each column of the score or value. The feature after the
    /// last is the intercept.
    fn feature_weights(&self, feature: usize, out: &mut [f64]);

    /// Writes, for each of `features`, the weights that add up to the score of `row`. They differ
    /// from [`Self::feature_weights`] only where the score is not linear in those.
    fn row_weights(&self, _row: Row, features: &[usize], out: &mut [f64]) {
        let columns = (out.len() / features.len().max(1)).max(1);
        for (&feature, out) in features.iter().zip(out.chunks_mut(columns)) {
            self.feature_weights(feature, out);
        }
    }
}

/// Can tell what each column of the records adds to a score, beyond any weights of features.
pub trait FieldContributions {
    /// Calls `credit` with a field, a column of the score, and an amount; often for the same ones.
    fn contribute(&self, row: Row, credit: &mut dyn FnMut(u32, usize, f64));
}

/// Knows how uncertain its predictions are, and how their errors go together.
pub trait Posterior {
    /// The standard deviation of a target about its prediction.
    fn noise(&self) -> f64;

    /// Appends equally many numbers for each row. The covariance of the predictions for two rows
    /// is the product of theirs, times the square of the noise.
    fn append_loadings(&self, rows: Rows, out: &mut Vec<f64>);
}

/// Predicts differently once no more labels are coming.
pub trait Settling {
    /// Ends a `fit`. It predicts as its frozen copy would, until it next learns.
    fn settle(&mut self) -> Result<()>;
}

/// Validates rows in the pass that scores them, which makes SGD 1.1 to 1.5 times as fast. Such a
/// learner has no [`RowCheck`], and a sparse row may reach it with a repeated column.
pub trait FusedValidation {
    /// Whether it can do so as it scores or `learns` the rows of `matrix`.
    fn validates(&self, matrix: &Matrix, learns: bool) -> bool;

    /// [`Learner::step`] on rows whose values and columns are unchecked. It stops before the first
    /// row that may not be valid, and returns how many it took.
    fn step_unchecked(&mut self, batch: Batch, before: &mut [f64]) -> usize;

    /// [`Learner::predict`] on such rows. Returns false if a row may not be valid.
    fn predict_unchecked(&self, output: Output, rows: Rows, out: &mut [f64]) -> bool;
}

/// Predicts from one score `weights · x + intercept`, so a data frame is scored column by column
/// and never turned into rows: for SGD, 1.3 to 1.9 times as fast. It has no [`RowCheck`].
pub trait ColumnScoring: Sync {
    /// That score, unless it has several now.
    fn linear_score(&self) -> Option<LinearScore>;

    /// Turns the scores at the front of `out` into the `output` that fills it.
    fn link(&self, output: Output, out: &mut [f64]);
}

/// The score of [`ColumnScoring`].
pub struct LinearScore {
    /// One per feature.
    pub weights: Vec<f64>,
    /// The score of a row of zeros.
    pub intercept: f64,
}

/// Makes new features in single precision, which for Fourier features is 2.1 times as fast.
pub trait SinglePrecision {
    /// Writes [`Output::Transform`] for each row.
    fn transform_singles(&self, rows: Rows, out: &mut [f32]) -> Result<()>;
}
