//! What a model file holds.

mod explain;
mod records;

use serde::{Deserialize, Serialize};

use crate::base::store::Stored;
use crate::data::records::Records;
use crate::encode::{Encoder, EncoderSettings};
use crate::learn::settings::Task;
use crate::model::Model;
use crate::{Error, Result};
pub use explain::{Explanation, Weighted};
pub use records::{AnyRecords, RecordStream};

/// A model, and the encoder in front of it if it takes raw records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pipeline {
    /// The learner and what it knows of its data.
    pub model: Model,
    /// Absent if the model takes numbers as they are.
    pub encoder: Option<Encoder>,
}

impl Pipeline {
    /// A model that takes numbers as they are.
    pub fn bare(model: Model) -> Self {
        Self { model, encoder: None }
    }

    /// A model that has seen nothing, behind an encoder that makes the rows it wants.
    pub fn new(settings: EncoderSettings, model: Model) -> Result<Self> {
        if model.shape().is_some() {
            return Err(Error::Parameter(format!(
                "this {} has learned from plain numbers, so it cannot take an encoder's rows; \
                 give the pipeline a new learner",
                model.spec().name
            )));
        }
        Ok(Self { encoder: Some(Encoder::new(settings, model.settings().layout())?), model })
    }

    /// The encoder, or the refusal of a model that has none.
    #[inline]
    pub fn encoder(&self) -> Result<&Encoder> {
        self.encoder.as_ref().ok_or_else(no_encoder)
    }

    /// Both halves, to learn with.
    #[inline]
    pub fn parts(&mut self) -> Result<(&mut Encoder, &mut Model)> {
        Ok((self.encoder.as_mut().ok_or_else(no_encoder)?, &mut self.model))
    }

    /// Whether the learner has been built.
    #[inline]
    pub fn is_started(&self) -> bool {
        self.model.shape().is_some()
    }

    /// Types the columns by the leading `sample` and builds the learner, or changes nothing.
    pub fn start(&mut self, sample: &impl Records) -> Result<()> {
        self.start_with_targets(sample, usize::from(self.model.task() != Task::Unsupervised))
    }

    /// [`Self::start`] for `targets` numbers per target.
    pub fn start_with_targets(&mut self, sample: &impl Records, targets: usize) -> Result<()> {
        let mut encoder = self.encoder()?.clone();
        encoder.start(sample)?;
        self.model.start(encoder.shape(targets))?;
        self.encoder = Some(encoder);
        Ok(())
    }

    /// Takes in what `other` has learned since `start`, as [`Model::merge`] does.
    pub fn merge(&mut self, other: &Self, start: Option<&Self>) -> Result<()> {
        let mut encoder = self.encoder.clone();
        match (&mut encoder, &other.encoder) {
            (None, None) => {}
            (Some(mine), Some(theirs)) => {
                mine.merge(theirs, start.and_then(|start| start.encoder.as_ref()))?;
            }
            _ => {
                let cause = "a pipeline cannot be merged with a learner that has no encoder";
                return Err(Error::Unsupported(cause.into()));
            }
        }
        self.model.merge(&other.model, start.map(|start| &start.model))?;
        self.encoder = encoder;
        Ok(())
    }

    /// A copy that can only predict.
    pub fn freeze(&self) -> Result<Self> {
        Ok(Self { model: self.model.freeze()?, encoder: self.encoder.clone() })
    }

    /// A copy, unless it does not fit in memory.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { model: self.model.try_clone()?, encoder: self.encoder.clone() })
    }
}

#[cold]
fn no_encoder() -> Error {
    Error::Unsupported(
        "this model takes plain numbers; for raw records use Pipeline(Encoder(), learner)".into(),
    )
}

impl Stored for Pipeline {
    const SIGNATURE: [u8; 8] = *b"\x89ONEPASS";
    const NOUN: &'static str = "model";
}
