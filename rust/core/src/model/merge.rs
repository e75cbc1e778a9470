//! What every merge needs around the learner's own rule: checks, row shares and class slots.

use std::borrow::Cow;

use serde_json::Value as Json;

use super::Model;
use crate::data::label::Classes;
use crate::learn::merge::Merge;
use crate::learn::settings::Shape;
use crate::{Error, Result};

impl Model {
    /// Takes in what `other` has learned since `start`, from which both went on. Without a start,
    /// they began apart. After an error this model is of no further use, so merge into a copy.
    pub fn merge(&mut self, other: &Self, start: Option<&Self>) -> Result<()> {
        self.merge_checked(other, start).map_err(|cause| {
            Error::Unsupported(format!("{} cannot be merged: {cause}", self.spec().name))
        })
    }

    fn merge_checked(&mut self, other: &Self, start: Option<&Self>) -> Result<()> {
        [other].into_iter().chain(start).try_for_each(|model| self.check_alike(model))?;
        let Some(shape) = other.shape() else { return Ok(()) };
        if self.started.is_none() {
            *self = other.try_clone()?;
            return Ok(());
        }
        if let Some(obstacle) = self.settings().merge_obstacle() {
            return Err(Error::Unsupported(obstacle.into()));
        }
        let mut start = match start.filter(|start| start.started.is_some()) {
            Some(start) => Cow::Borrowed(start),
            None => Cow::Owned(self.blank(shape)?),
        };
        let gained = |model: &Self| {
            let knows = |label| model.classes.slot(label).is_some();
            let follows = start.classes.labels().iter().all(knows);
            model.rows_learned.checked_sub(start.rows_learned).filter(|_| follows).ok_or_else(
                || {
                    Error::Input(
                        "the start has learned more than a model that went on from it".into(),
                    )
                },
            )
        };
        let (own_rows, rows) = (gained(self)?, gained(other)?);

        other.classes.labels().iter().try_for_each(|label| self.add_class(label).map(drop))?;
        let mut other = Cow::Borrowed(other);
        align(&mut other, &self.classes)?;
        align(&mut start, &self.classes)?;
        self.learner_mut()?.merging()?.merge(&Merge {
            other: &*other.started()?.learner,
            start: &*start.started()?.learner,
            rows,
            share: rows as f64 / (own_rows + rows).max(1) as f64,
        })?;
        self.rows_learned += rows;
        self.feature_names = self.feature_names.take().or_else(|| other.feature_names.clone());
        Ok(())
    }

    fn blank(&self, shape: &Shape) -> Result<Self> {
        let mut blank = Self::new(self.spec().clone(), self.seed)?;
        blank.start(self.shape().unwrap_or(shape).clone())?;
        Ok(blank)
    }

    fn check_alike(&self, other: &Self) -> Result<()> {
        let differ = |cause: String| Err(Error::Parameter(cause));
        if self.frozen || other.frozen {
            return differ("a frozen scorer has dropped the state that merging needs".into());
        }
        if self.spec().name != other.spec().name {
            return differ(format!("another of the models is {}", other.spec().name));
        }
        if let Some(cause) = difference(&self.spec().params, &other.spec().params) {
            return differ(format!("the settings differ: {cause}"));
        }
        if let (Some(mine), Some(theirs)) = (self.shape(), other.shape()) {
            let sizes =
                [("features", mine.width, theirs.width), ("targets", mine.targets, theirs.targets)];
            if let Some((what, mine, theirs)) = sizes.iter().find(|(_, a, b)| a != b) {
                return differ(format!("one model has {mine} {what} and another {theirs}"));
            }
            if self.log_options.negative_rate != other.log_options.negative_rate {
                return differ("the models have learned with different negative_rate".into());
            }
            if mine.categorical != theirs.categorical {
                return differ("the models take different columns as categories".into());
            }
        }
        match (&self.feature_names, &other.feature_names) {
            (Some(mine), Some(theirs)) if mine != theirs => {
                differ("the models' columns differ in name or order".into())
            }
            _ => Ok(()),
        }
    }
}

/// Gives `model` the same classes in the same slots as `classes`, which include its own.
fn align(model: &mut Cow<Model>, classes: &Classes) -> Result<()> {
    if model.classes.slots() == classes.slots() {
        return Ok(());
    }
    model.require_copy()?;
    let model = model.to_mut();
    let mut arrivals: Vec<_> = classes.slots().iter().zip(classes.labels()).collect();
    arrivals.sort_unstable();
    let order = arrivals.iter().map(|(_, label)| model.add_class(label));
    let order = order.collect::<Result<Vec<_>>>()?;
    if !order.is_sorted() {
        model.learner_mut()?.merging()?.reorder_classes(&order)?;
    }
    model.classes = classes.clone();
    Ok(())
}

type Params = serde_json::Map<String, Json>;

/// The first parameter that both name with different values. Seeds may differ.
fn difference(mine: &Params, theirs: &Params) -> Option<String> {
    mine.iter().filter(|(name, _)| *name != "random_state").find_map(|(name, mine)| {
        match (mine, theirs.get(name)?) {
            (Json::Object(mine), Json::Object(theirs)) => difference(mine, theirs),
            (mine, theirs) if same(mine, theirs) => None,
            (mine, theirs) => {
                Some(format!("{name} is {mine} in one model and {theirs} in another"))
            }
        }
    })
}

fn same(mine: &Json, theirs: &Json) -> bool {
    match (mine, theirs) {
        (Json::Number(mine), Json::Number(theirs)) => mine.as_f64() == theirs.as_f64(),
        (Json::Array(mine), Json::Array(theirs)) => {
            mine.len() == theirs.len() && mine.iter().zip(theirs).all(|(a, b)| same(a, b))
        }
        _ => mine == theirs,
    }
}
