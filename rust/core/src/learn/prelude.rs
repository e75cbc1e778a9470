//! What nearly every learner imports.

pub(crate) use crate::base::memory;
pub(crate) use crate::base::table::Table;
pub(crate) use crate::data::batch::{Batch, Example};
pub(crate) use crate::data::label::Label;
pub(crate) use crate::data::rows::{Row, Rows};
pub(crate) use crate::learn::abilities::{
    Attributes, Explaining, Retuning, RowCheck, WholeSetFitting, Widening, abilities,
};
pub(crate) use crate::learn::learner::{Learner, Output};
pub(crate) use crate::learn::merge::{Merge, Merging};
pub(crate) use crate::learn::resampling::{ResampledBatch, Resampling};
pub(crate) use crate::learn::settings::{Call, Feeding, Layout, Settings, Shape, Task, require};
pub(crate) use crate::learn::value::Value;
pub(crate) use crate::{Error, Result};
pub(crate) use serde::{Deserialize, Serialize};
