//! A learner with what every learner needs around it: checks, classes and whole-call semantics.

pub mod bandit;
mod call;
mod columns;
mod criterion;
mod down_sampling;
mod intervals;
mod late;
mod learn;
mod learned_files;
mod log_options;
mod merge;
pub mod pipeline;
mod predict;
mod scorer;

use serde::{Deserialize, Serialize};

use crate::base::memory;
use crate::compose::ensemble::Ensemble;
use crate::compose::intervals::Intervals;
use crate::data::label::{Classes, Label};
use crate::data::positive;
use crate::data::rows::Precision;
use crate::learn::abilities::Attributes;
use crate::learn::learner::{Learner, Output};
use crate::learn::settings::{Call, Checked, Settings, Shape, Spec, Task};
use crate::learn::value::Value;
use crate::{Error, Result};
pub use call::{LearnCall, MatrixRows, Predictions, RowBlock, RowStream};
pub use learn::Target;
pub use learned_files::{FileMark, LearnedFiles, MAX_LEARNED_FILES};
pub use log_options::{Clock, LogOptions};
pub use scorer::{Answer, Scorer};

/// The part of a model that exists once the first rows have given it a shape.
#[derive(Clone, Serialize, Deserialize)]
struct Started {
    shape: Shape,
    learner: Box<dyn Learner>,
}

/// A learner, its parameters and its classes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    spec: Checked,
    seed: u64,
    started: Option<Started>,
    classes: Classes,
    rows_learned: u64,
    frozen: bool,
    /// The column names of the first data frame, if the model began with one.
    pub feature_names: Option<Vec<String>>,
    /// The class that a replay took as the positive one.
    pub positive: Option<Label>,
    /// Whether the positive class is otherwise the event. In format 1 it is the larger.
    #[serde(default)]
    event_is_positive: bool,
    /// The options of the replay that it last learned from.
    #[serde(default)]
    pub log_options: LogOptions,
    #[serde(default)]
    intervals: Option<Box<Intervals>>,
    /// [`Shape::inputs`], if it is to be fitted apart on an encoder's rows, which do not tell.
    #[serde(skip)]
    inputs: Option<usize>,
}

impl Model {
    /// A model that has seen nothing. `seed` stands in for a `random_state` of `None`.
    pub fn new(spec: Spec, seed: u64) -> Result<Self> {
        Ok(Self {
            spec: spec.try_into()?,
            seed,
            started: None,
            classes: Classes::default(),
            rows_learned: 0,
            frozen: false,
            feature_names: None,
            positive: None,
            event_is_positive: true,
            log_options: LogOptions::default(),
            inputs: None,
            intervals: None,
        })
    }

    /// The name and parameters as they were given.
    pub fn spec(&self) -> &Spec {
        &self.spec.spec
    }

    /// The checked parameters.
    pub fn settings(&self) -> &dyn Settings {
        &*self.spec.settings
    }

    /// What the model learns from.
    pub fn task(&self) -> Task {
        self.settings().task()
    }

    /// Whether it scores rows without labels, below zero for an outlier.
    pub fn is_detector(&self) -> bool {
        self.task() == Task::Unsupervised && self.settings().offers(Output::Score)
    }

    /// The shape of its data, once started.
    pub fn shape(&self) -> Option<&Shape> {
        self.started.as_ref().map(|started| &started.shape)
    }

    /// The learner, once started.
    pub fn learner(&self) -> Option<&dyn Learner> {
        self.started.as_ref().map(|started| &*started.learner)
    }

    /// The classes so far.
    pub fn classes(&self) -> &Classes {
        &self.classes
    }

    /// See [`Classes::set_binary`].
    pub fn set_binary(&mut self, binary: bool) {
        self.classes.set_binary(binary);
    }

    /// Of two classes, the one whose probability is written for the rows of a log.
    pub fn positive_class(&self) -> Option<&Label> {
        let pair = match self.classes.labels() {
            [] | [_] => return self.positive.as_ref(),
            [first, second] => [first, second],
            _ => return None,
        };
        let replayed = pair.iter().position(|&label| Some(label) == self.positive.as_ref());
        Some(match replayed {
            Some(side) => pair[side],
            None if self.event_is_positive => pair[positive::event(pair, [0, 0])],
            None => pair[positive::larger(pair)],
        })
    }

    /// How many rows it has learned from, not counting further passes over them.
    pub fn rows_learned(&self) -> u64 {
        self.rows_learned
    }

    /// Whether it can only predict.
    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// The memory that its state takes.
    pub fn bytes(&self) -> usize {
        self.learner().map_or(0, Learner::bytes)
            + self.intervals.as_ref().map_or(0, |own| own.bytes())
    }

    /// Builds the learner for data of `shape`. A started model instead checks that `shape` fits.
    pub fn start(&mut self, shape: Shape) -> Result<()> {
        let name = &self.spec().name;
        if self.started.is_some() {
            return self.check_width(shape.width).and(self.check_targets(shape.targets));
        }
        if shape.width == 0 {
            return Err(Error::Input("X has no columns; at least one feature is required".into()));
        }
        let several = self.settings().takes_several_targets() && shape.targets > 1;
        if self.task() != Task::Unsupervised && shape.targets != 1 && !several {
            return Err(Error::Input(format!(
                "y should be a 1d array: {name} takes one target per row, not {}",
                shape.targets
            )));
        }
        let shape = Shape { inputs: self.inputs.unwrap_or(shape.inputs), ..shape };
        self.started = Some(Started { learner: self.spec.build(&shape, self.seed)?, shape });
        Ok(())
    }

    /// The usual number of targets per row.
    pub fn target_len(&self) -> usize {
        usize::from(self.task() != Task::Unsupervised)
    }

    /// The shape of plain rows of `width` with the usual number of targets.
    pub fn plain_shape(&self, width: usize, precision: Precision) -> Shape {
        Shape::plain(width, self.target_len(), precision)
    }

    /// Refuses rows of another width than the first ones had.
    #[inline]
    pub fn check_width(&self, width: usize) -> Result<()> {
        match self.shape() {
            Some(shape) if shape.width != width => Err(Error::Input(format!(
                "X has {width} features, but {} is expecting {} features as input",
                self.spec().name,
                shape.width
            ))),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn check_targets(&self, columns: usize) -> Result<()> {
        match self.shape() {
            Some(shape) if shape.targets != columns => Err(Error::Input(format!(
                "y has {columns} columns, but {} is expecting {}",
                self.spec().name,
                shape.targets
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses an output that the learner does not offer.
    #[inline]
    pub fn check_offers(&self, output: Output) -> Result<()> {
        if output == Output::Interval {
            return self.intervals().map(drop);
        }
        if self.settings().offers(output) {
            return Ok(());
        }
        let (name, output) = (&self.spec().name, format!("{output:?}").to_lowercase());
        Err(Error::Unsupported(format!("{name} gives no {output} with these parameters")))
    }

    /// Adopts changed parameters, keeping what was learned.
    pub fn retune(&mut self, spec: Spec) -> Result<()> {
        if spec == *self.spec() {
            return Ok(());
        }
        let changed = Checked::try_from(spec)?;
        let adopts = |started: &mut Started| started.learner.retune(&*changed.settings);
        if changed.settings.task() != self.task()
            || !self.started.as_mut().map_or(Ok(true), adopts)?
        {
            return Err(Error::Parameter(format!(
                "{} cannot go on learning with these changed parameters; \
                 restore them, or start again with fit or a clone",
                changed.spec.name
            )));
        }
        self.spec = changed;
        Ok(())
    }

    /// A copy that can only predict.
    pub fn freeze(&self) -> Result<Self> {
        self.require_copy()?;
        let learner = self.learner().map(Learner::freeze);
        let intervals = self.intervals.as_ref().map(|own| Box::new(own.freeze()));
        Ok(Self { frozen: true, intervals, ..self.around(self.spec.clone(), learner) })
    }

    /// A copy, unless it does not fit in memory.
    pub fn try_clone(&self) -> Result<Self> {
        self.require_copy().map(|()| self.clone())
    }

    fn require_copy(&self) -> Result<()> {
        memory::require(self.bytes(), || "a copy of the model".into())
    }

    /// Refuses to grow to `count` classes, of which `labels` are still to be checked. With
    /// [`Call::Fit`] there are no others, and the caller may know `labels` to be `all`.
    fn check_classes(&self, count: usize, call: Call, labels: &[Label], all: bool) -> Result<()> {
        self.settings().check_class_count(count, call)?;
        if count > self.classes.labels().len() {
            self.started()?.learner.check_growth(count)?;
        }
        self.settings().check_labels(labels, all)
    }

    /// A copy of each member of an ensemble, as a model of its own. Other models have none.
    pub fn members(&self) -> Result<Vec<Self>> {
        let Some(ensemble) = self.learner().and_then(|own| own.ability::<dyn Ensemble>()) else {
            return Ok(Vec::new());
        };
        self.require_copy()?;
        let (spec, members) = ensemble.members();
        let spec = Checked::try_from(spec.clone())?;
        let alone = |member: &dyn Learner| self.around(spec.clone(), Some(member.clone_learner()));
        Ok(members.into_iter().map(alone).collect())
    }

    fn around(&self, spec: Checked, learner: Option<Box<dyn Learner>>) -> Self {
        let started = self.shape().cloned().zip(learner);
        Self {
            spec,
            started: started.map(|(shape, learner)| Started { shape, learner }),
            classes: self.classes.clone(),
            feature_names: self.feature_names.clone(),
            positive: self.positive.clone(),
            log_options: self.log_options.clone(),
            intervals: None,
            ..*self
        }
    }

    /// Replaces a fitted attribute.
    pub fn set_attribute(&mut self, name: &str, value: Value) -> Result<()> {
        let attributes = self.learner_mut()?.ability_mut::<dyn Attributes>();
        attributes
            .ok_or_else(|| Error::Unsupported(format!("{name} cannot be set")))?
            .set_attribute(name, value)
    }

    #[inline]
    fn started(&self) -> Result<&Started> {
        self.started.as_ref().ok_or_else(not_started)
    }

    #[inline]
    fn check_thawed(&self) -> Result<()> {
        match self.frozen {
            true => Err(Error::frozen()),
            false => Ok(()),
        }
    }

    #[inline]
    fn learner_mut(&mut self) -> Result<&mut dyn Learner> {
        self.check_thawed()?;
        Ok(&mut *self.started.as_mut().ok_or_else(not_started)?.learner)
    }
}

#[cold]
fn not_started() -> Error {
    Error::Unsupported("the model has not seen any rows yet".into())
}
