//! A learner's parameters, from their loose form to a checked one.

use std::any::Any;
use std::fmt::Display;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::label::Label;
use crate::data::rows::{MAX_MAGNITUDE, Precision};
use crate::data::views::Views;
use crate::learn::learner::{Learner, Output};
use crate::learn::loss::AnyLoss;
use crate::learn::standardised::Standardised;
use crate::learn::unknown_parameter;
use crate::{Error, Result};

/// What a learner learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// A class per row.
    Classification,
    /// One or more numbers per row.
    Regression,
    /// The rows alone.
    Unsupervised,
}

/// The rows that a learner wants from an encoder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Sparse rows over `2^bits` hashed columns.
    Hashed,
    /// Like `Hashed`, with indicators and counts only: no value is negative.
    Counts,
    /// Compact dense rows: scaled numbers, and an indicator per category.
    OneHot,
    /// Like `OneHot`, for a learner that needs no scaling and would take a moving scale for
    /// drift. By default a number stays as it is, and a missing one is its column's mean so far.
    Unscaled,
    /// Dense rows with one value per column: a number as it is, or a category's code from 0.
    /// NaN marks a missing value.
    Coded,
    /// `Hashed` rows that go on with the event's other [`Views`].
    Views,
    /// Like `OneHot` with no spare place for a number, for a learner whose results show its
    /// columns, as centres and components do.
    Tight,
}

impl Layout {
    /// What a dense row holds in a place that has no value.
    #[inline]
    pub fn blank(self) -> f64 {
        if self == Self::Coded { f64::NAN } else { 0.0 }
    }
}

/// Which call is feeding a learner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `fit`: the data is all there is, and every class has been announced.
    Fit,
    /// `partial_fit`: the data continues a stream.
    PartialFit,
}

/// How a learner takes the rows of a call. What it takes whole goes to its
/// [`WholeSetFitting`](super::abilities::WholeSetFitting).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feeding {
    /// In order, a row at a time.
    Stream,
    /// Likewise, but `fit` takes its rows whole, to make several passes.
    Epochs,
    /// Each call is one batch, taken whole.
    Batches,
    /// It has only `fit`, which takes its rows whole.
    FitOnly,
}

impl Feeding {
    /// Whether the data of `call` is taken whole.
    pub fn takes_whole(self, call: Call) -> bool {
        self != Self::Stream && (self != Self::Epochs || call == Call::Fit)
    }
}

/// What is known about the data when a learner is built.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// Columns per row.
    pub width: usize,
    /// How many inputs the columns stand for: fewer than `width` where an encoder spreads
    /// categories over several columns or keeps some for later.
    pub inputs: usize,
    /// Numbers per target: 1 for a classifier, 0 without supervision.
    pub targets: usize,
    /// The precision of the first rows. Later ones may differ.
    pub precision: Precision,
    /// For [`Layout::Coded`] rows, which columns hold category codes; otherwise empty.
    pub categorical: Vec<bool>,
    /// For [`Layout::Views`] rows, where each view lies.
    #[serde(default)]
    pub views: Option<Views>,
    /// Whether all numbers are of the order of 1, as z-scores and indicators are.
    #[serde(default)]
    pub is_scaled: bool,
    /// Whether the user leaves units to the model, as in a pipeline unless numbers are `"raw"`.
    #[serde(default)]
    pub has_any_units: bool,
}

/// [`Layout::Coded`] rows grow by groups of this many numbers and then as many codes.
pub const LATE_GROUP: usize = 2;

impl Shape {
    /// That of rows which come from no encoder.
    pub fn plain(width: usize, targets: usize, precision: Precision) -> Self {
        Self {
            width,
            inputs: width,
            targets,
            precision,
            categorical: Vec::new(),
            views: None,
            is_scaled: false,
            has_any_units: false,
        }
    }

    /// This shape of dense rows, once an encoder has added columns up to `width`.
    pub fn widened(&self, width: usize) -> Self {
        let mut categorical = self.categorical.clone();
        if !categorical.is_empty() {
            categorical.extend((0..width - self.width).map(|late| late / LATE_GROUP % 2 == 1));
        }
        Self { width, categorical, ..self.clone() }
    }

    /// The shape of the hashed view alone, or this one if rows have no views.
    pub fn hashed(&self) -> Self {
        let Some(views) = self.views else { return self.clone() };
        let width = views.hashed_width as usize;
        Self { width, inputs: width, views: None, ..self.clone() }
    }
}

/// The parameters of one public learner, and what follows from them before any row is seen.
///
/// Implement this under `#[typetag::deserialize(name = "PythonClassName")]`, on a struct whose
/// `Default` matches the Python signature. That registers the learner everywhere.
#[typetag::deserialize]
pub trait Settings: Any + Send + Sync {
    /// What the learner learns from.
    fn task(&self) -> Task;

    /// The rows that it wants from an encoder.
    fn layout(&self) -> Layout;

    /// Whether it offers `output`.
    fn offers(&self, output: Output) -> bool;

    /// Refuses parameters that are out of range.
    fn check(&self) -> Result<()>;

    /// A learner that has learned nothing. `seed` stands in for a `random_state` of `None`.
    fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>>;

    /// How it takes the rows of a call.
    fn feeding(&self) -> Feeding {
        Feeding::Stream
    }

    /// Why it cannot start on a stream, under parameters that only suit `fit`.
    fn stream_obstacle(&self) -> Option<&'static str> {
        None
    }

    /// The learner that it wraps, such as an ensemble's member. That one must learn row by row,
    /// and answers the methods below.
    fn inner(&self) -> Option<&Checked> {
        None
    }

    /// Whether a regressor is given its target as a z-score where the user leaves units to the
    /// model. One that copes with any target by itself says no.
    fn wants_standard_target(&self, _shape: &Shape) -> bool {
        self.inner().is_none()
    }

    /// Its loss, if that can be one which [is reported](super::loss::LossName::is_reported).
    fn loss(&self) -> Option<AnyLoss> {
        self.inner()?.settings.loss()
    }

    /// Whether multiplying a regressor's targets only multiplies its steps.
    fn is_linear_in_target(&self) -> bool {
        false
    }

    /// Whether a regressor takes several targets per row.
    fn takes_several_targets(&self) -> bool {
        self.inner().is_some_and(|inner| inner.settings.takes_several_targets())
    }

    /// Whether it takes any finite value in any column, and not only counts or codes.
    fn takes_any_number(&self) -> bool {
        self.inner().is_none_or(|inner| inner.settings.takes_any_number())
    }

    /// Why it cannot be merged, if it has a reason of its own.
    fn merge_obstacle(&self) -> Option<&'static str> {
        self.inner()?.settings.merge_obstacle()
    }

    /// Refuses to have `count` classes. With [`Call::Fit`], those are all that there are.
    fn check_class_count(&self, count: usize, call: Call) -> Result<()> {
        self.inner().map_or(Ok(()), |inner| inner.settings.check_class_count(count, call))
    }

    /// Refuses `labels` that its parameters seem to misspell. The caller may know them to be `all`.
    fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
        self.inner().map_or(Ok(()), |inner| inner.settings.check_labels(labels, all))
    }
}

/// The first three methods of [`Settings`], for a learner that only turns rows into new features.
macro_rules! transformer_methods {
    () => {
        fn task(&self) -> $crate::learn::settings::Task {
            $crate::learn::settings::Task::Unsupervised
        }

        fn layout(&self) -> $crate::learn::settings::Layout {
            $crate::learn::settings::Layout::Tight
        }

        fn offers(&self, output: $crate::learn::learner::Output) -> bool {
            output == $crate::learn::learner::Output::Transform
        }
    };
}
pub(crate) use transformer_methods;

impl dyn Settings {
    /// Whether its scores are the logarithms of its predictions, so that no target may be negative.
    #[inline]
    pub fn has_log_link(&self) -> bool {
        self.loss().is_some_and(|loss| loss.name.has_log_link())
    }

    /// These settings as their own type.
    pub fn downcast<T: Settings>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

/// A learner's name and parameters as the user gave them. Absent parameters take their defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    /// The name of the Python class.
    pub name: String,
    /// Its parameters. One that is itself a learner is a nested `Spec`.
    pub params: serde_json::Map<String, serde_json::Value>,
}

impl Spec {
    /// Checks the parameters.
    pub fn settings(&self) -> Result<Box<dyn Settings>> {
        self.read().map_err(|error| unknown_parameter::refusal(self).unwrap_or(error))
    }

    /// [`Self::settings`], with serde's words for an unknown parameter.
    pub(super) fn read(&self) -> Result<Box<dyn Settings>> {
        let tagged = serde_json::json!({ &self.name: self.params });
        let settings: Box<dyn Settings> =
            serde_path_to_error::deserialize(tagged).map_err(|error| {
                let parameter = error.path().iter().nth(1).map(|name| format!(" parameter {name}"));
                let name = &self.name;
                let cause = error.inner();
                Error::Parameter(format!("{name}{}: {cause}", parameter.unwrap_or_default()))
            })?;
        settings.check()?;
        settings.inner().map_or(Ok(()), Checked::check_wrappable)?;
        Ok(settings)
    }
}

/// A [`Spec`] with its checked form. Only the spec is saved. It is also the type of a parameter
/// that is itself a learner.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Spec", into = "Spec")]
pub struct Checked {
    /// As given.
    pub spec: Spec,
    /// As checked.
    pub settings: Arc<dyn Settings>,
}

impl Checked {
    /// Whether it is a regressor that is given the z-score of its target, for rows of this `shape`.
    pub fn scales_target(&self, shape: &Shape) -> bool {
        self.settings.task() == Task::Regression
            && shape.has_any_units
            && self.settings.wants_standard_target(shape)
            && !self.settings.has_log_link()
    }

    /// [`Settings::build`], with the scaling of its target if it wants that.
    pub fn build(&self, shape: &Shape, seed: u64) -> Result<Box<dyn Learner>> {
        let learner = self.settings.build(shape, seed)?;
        if !self.scales_target(shape) {
            return Ok(learner);
        }
        Ok(Box::new(Standardised::new(
            learner,
            vec![Default::default(); shape.targets],
            shape.width,
        )))
    }

    /// Refuses to stream rows to a learner that has `fit` alone.
    #[inline]
    pub fn check_streams(&self) -> Result<()> {
        if self.settings.feeding() != Feeding::FitOnly {
            return Ok(());
        }
        Err(Error::Unsupported(format!(
            "{} needs all its rows at once, so it only has fit; \
             for a stream, use an SGD or AdaGrad learner",
            self.spec.name
        )))
    }

    /// Refuses a learner that another cannot feed row by row.
    pub(crate) fn check_wrappable(&self) -> Result<()> {
        self.check_streams()?;
        if self.settings.feeding() == Feeding::Batches {
            return Err(Error::Parameter(format!(
                "estimator must learn a row at a time, and {} does not; \
                 use scikit-learn's make_pipeline",
                self.spec.name
            )));
        }
        self.settings.stream_obstacle().map_or(Ok(()), |cause| Err(Error::Parameter(cause.into())))
    }
}

impl TryFrom<Spec> for Checked {
    type Error = Error;

    fn try_from(spec: Spec) -> Result<Self> {
        Ok(Self { settings: spec.settings()?.into(), spec })
    }
}

impl From<Checked> for Spec {
    fn from(checked: Checked) -> Self {
        checked.spec
    }
}

/// A parameter that is one number or a list of them. It reads as a slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a list of numbers, of the right type and sign")]
#[allow(missing_docs)]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> std::ops::Deref for OneOrMany<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

/// The range of numbers above zero, for [`require`].
pub const POSITIVE: (Bound<f64>, Bound<f64>) = (Bound::Excluded(0.0), Bound::Unbounded);

/// Refuses a parameter past the limit that holds for data.
pub fn require_moderate(name: &str, value: f64) -> Result<()> {
    if value <= MAX_MAGNITUDE {
        return Ok(());
    }
    Err(Error::Parameter(format!("{name} must be at most {MAX_MAGNITUDE:e}; got {value:e}")))
}

/// A number as text, with an exponent in place of a long run of zeros.
fn briefly(number: &impl Display) -> String {
    let text = number.to_string();
    match text.parse::<f64>() {
        Ok(parsed) if text.len() > 24 => format!("{parsed:e}"),
        _ => text,
    }
}

/// Refuses a parameter outside `range`, naming the range and the value.
pub fn require<T: PartialOrd + Display>(
    name: &str,
    value: T,
    range: impl RangeBounds<T>,
) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    let value = briefly(&value);
    let low = match range.start_bound() {
        Bound::Included(low) => format!("[{}", briefly(low)),
        Bound::Excluded(low) => format!("({}", briefly(low)),
        Bound::Unbounded => "(-inf".into(),
    };
    let high = match range.end_bound() {
        Bound::Included(high) => format!("{}]", briefly(high)),
        Bound::Excluded(high) => format!("{})", briefly(high)),
        Bound::Unbounded => "inf)".into(),
    };
    Err(Error::Parameter(format!("{name} must be in the range {low}, {high}; got {value}")))
}
