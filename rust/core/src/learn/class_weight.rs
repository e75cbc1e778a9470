//! The parameter `class_weight`.

use serde::{Deserialize, Serialize};

use crate::data::label::Label;
use crate::data::rows::MAX_MAGNITUDE;
use crate::learn::settings::require;
use crate::{Error, Result};

/// How much each class counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClassWeight {
    /// In inverse proportion to its rows.
    Balanced,
    /// As listed, and 1 otherwise.
    Items(Vec<(Label, f64)>),
}

impl ClassWeight {
    fn items(&self) -> &[(Label, f64)] {
        match self {
            Self::Balanced => &[],
            Self::Items(items) => items,
        }
    }

    /// Refuses a weight that is out of range.
    pub fn check(&self) -> Result<()> {
        self.items()
            .iter()
            .try_for_each(|item| require("class_weight", item.1, 0.0..=MAX_MAGNITUDE))
    }

    /// The weight that is listed for `label`, or 1.
    pub fn listed(&self, label: &Label) -> f64 {
        self.items().iter().find(|item| item.0 == *label).map_or(1.0, |item| item.1)
    }

    /// Refuses `labels` that the list seems to misspell. The caller may know them to be `all`.
    pub fn check_labels(&self, labels: &[Label], all: bool) -> Result<()> {
        let keys = || self.items().iter().map(|item| &item.0);
        let Some(unlisted) = labels.iter().find(|&label| keys().all(|key| key != label)) else {
            return Ok(());
        };
        // A class may be still to come, but strings and numbers never mix.
        let is_foreign = |key: &Label| key.number().is_some() != unlisted.number().is_some();
        let is_stray = |key: &&Label| is_foreign(key) || all && !labels.contains(key);
        let Some(stray) = keys().find(is_stray) else { return Ok(()) };
        let kind = if stray.number().is_some() { "number" } else { "string" };
        Err(Error::Parameter(format!(
            "class_weight names the {kind} {stray}, which is not a class, and not the class \
             {unlisted}; use the labels of y as its keys"
        )))
    }
}
