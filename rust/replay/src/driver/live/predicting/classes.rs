//! The classes of a service, which has no sample of labels to find them in.

use onepass_core::data::label::{Label, MAX_CLASSES};
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::{Error, Result};

use crate::driver::labels::classes::{ClassList, list};
use crate::driver::live::Feedback;

/// The classes that the `model` has learned, those that are `declared`, and the `default`.
pub(super) fn first_classes(
    model: &Model,
    default: Option<&Feedback>,
    declared: &[Label],
    positive: Option<&Label>,
) -> Result<ClassList> {
    if model.task() == Task::Regression {
        return match declared.is_empty() && positive.is_none() {
            true => Ok(ClassList::default()),
            false => Err(Error::Parameter("a regressor has no classes".into())),
        };
    }
    let mut classes = model.classes().clone();
    for label in declared.iter().chain(positive) {
        classes.insert(label)?;
    }
    if let Some(Feedback::Class(label)) = default {
        if classes.labels().len() >= 2 && classes.slot(label).is_none() {
            return Err(Error::Parameter(format!(
                "default_label {:?} is none of the classes {}; if it is a class too, list it \
                     in classes",
                label.to_string(),
                list(classes.labels())
            )));
        }
        classes.insert(label)?;
    }
    let own = model.positive_class().filter(|_| classes.labels().len() <= 2);
    if model.log_options.negative_rate.is_some() && positive.is_some_and(|p| Some(p) != own) {
        let cause = "a model with a negative_rate cannot change its positive class";
        return Err(Error::Parameter(cause.into()));
    }
    ClassList::of_labels(classes.labels(), positive.or(own))
}

/// The column of `label`, and the classes once it has come. Two classes never become three,
/// because a service relies on the shape of its predictions.
pub(super) fn with_class(classes: &ClassList, label: &Label) -> Result<(usize, ClassList)> {
    let mut classes = match classes.known().next() {
        Some(known) if known.number().is_some() != label.number().is_some() => {
            return Err(Error::Input(format!(
                "the labels {:?} and {:?} mix strings with numbers; give them all one type",
                known.to_string(),
                label.to_string()
            )));
        }
        Some(_) => classes.clone(),
        None => ClassList::of_labels(std::slice::from_ref(label), None)?,
    };
    let most = if classes.labels().len() > 2 { MAX_CLASSES } else { 2 };
    match classes.column(label, most) {
        Some(column) => Ok((column, classes)),
        None => Err(Error::Input(format!(
            "the label {:?} is none of the classes {}; if it is a class too, list it in classes \
             when you make the Live",
            label.to_string(),
            list(classes.labels())
        ))),
    }
}
