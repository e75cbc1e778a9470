//! What a model file holds.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::model::Model;
use crate::store::Stored;

/// A model, and the encoder in front of it if it takes raw records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pipeline {
    /// The learner and what it knows of its data.
    pub model: Model,
}

impl Pipeline {
    /// A model that takes numbers as they are.
    pub fn bare(model: Model) -> Self {
        Self { model }
    }

    /// Takes in what `other` has learned since `start`, as [`Model::merge`] does.
    pub fn merge(&mut self, other: &Self, start: Option<&Self>) -> Result<()> {
        self.model.merge(&other.model, start.map(|start| &start.model))
    }

    /// A copy that can only predict.
    pub fn freeze(&self) -> Self {
        Self { model: self.model.freeze() }
    }
}

impl Stored for Pipeline {
    const SIGNATURE: [u8; 8] = *b"\x89ONEPASS";
    const NOUN: &'static str = "model";
}
