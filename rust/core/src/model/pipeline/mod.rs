//! What a model file holds.

mod candidates;
mod explain;
mod rank;
mod records;
mod waiting;

use serde::{Deserialize, Serialize};

use super::Started;
use crate::base::robust::RobustMoments;
use crate::base::store::Stored;
use crate::data::late_labels::Waiting;
pub use crate::data::merged::Merged;
use crate::data::records::Records;
use crate::encode::{Encoder, EncoderSettings};
use crate::learn::settings::Shape;
use crate::learn::standardised::Standardised;
use crate::model::{LearnedFiles, Model};
use crate::{Error, Result};
pub use candidates::{Candidates, Catalogue};
pub use explain::{Explanation, Weighted};
pub use rank::best;
pub use records::{AnyRecords, RecordStream};

/// A model, and the encoder in front of it if it takes raw records.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pipeline {
    /// The learner and what it knows of its data.
    pub model: Model,
    /// Absent if the model takes numbers as they are.
    pub encoder: Option<Encoder>,
    /// The labels that had not arrived by the end of its last log.
    #[serde(default)]
    pub waiting: Waiting,
    /// The log files that it has learned.
    #[serde(default)]
    pub files: LearnedFiles,
}

impl Pipeline {
    /// A model that takes numbers as they are.
    pub fn bare(model: Model) -> Self {
        Self::of(model, None)
    }

    /// The two halves, with no memory of any log.
    pub fn of(model: Model, encoder: Option<Encoder>) -> Self {
        Self { model, encoder, waiting: Waiting::default(), files: LearnedFiles::default() }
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
        let mut encoder = Encoder::new(settings, model.settings().layout())?;
        // With no label to say which words matter, they would hide the outliers of other columns.
        if model.is_detector() {
            encoder.keep_sentences_whole();
        }
        Ok(Self::of(model, Some(encoder)))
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
        self.start_with_targets(sample, self.model.target_len())
    }

    /// [`Self::start`] for `targets` numbers per target.
    pub fn start_with_targets(&mut self, sample: &impl Records, targets: usize) -> Result<()> {
        let mut encoder = self.encoder()?.clone();
        check_targets(&encoder, targets)?;
        encoder.start(sample)?;
        self.model.start(encoder.shape(targets))?;
        self.encoder = Some(encoder);
        Ok(())
    }

    /// [`Encoder::prime`], for a started pipeline.
    pub fn prime(&mut self, sample: &impl Records) -> Result<()> {
        let (encoder, model) = self.parts()?;
        encoder.prime(sample);
        model.widen(encoder.shape(0).width)
    }

    /// Whether a learner that is fitted apart is given the z-scores of targets with these `moments`.
    /// One that needs no help keeps the numbers that it gives in scikit-learn.
    pub fn scales_targets(&self, moments: &[RobustMoments]) -> Result<bool> {
        let is_near_zero = |own: &RobustMoments| own.mean().abs() <= 10.0 * own.deviation();
        let copes = self.model.settings().is_linear_in_target() && moments.iter().all(is_near_zero);
        Ok(self.model.spec.scales_target(&self.encoder()?.shape(1)) && !copes)
    }

    /// Brings a learner that was fitted apart, to z-scores under these `moments`, to the targets' units.
    pub fn restore_targets(&mut self, moments: Vec<RobustMoments>) -> Result<()> {
        let Shape { is_scaled, has_any_units, .. } = self.encoder()?.shape(1);
        self.model.started = self.model.started.take().map(|Started { shape, learner }| Started {
            learner: Box::new(Standardised::new(learner, moments, shape.width)),
            shape: Shape { is_scaled, has_any_units, ..shape },
        });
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
        self.files.extend(other.files.marks());
        self.merge_waiting(other, start)
    }

    /// A copy that can only predict. It holds no waiting rows.
    pub fn freeze(&self) -> Result<Self> {
        let frozen = Self::of(self.model.freeze()?, self.encoder.as_ref().map(Encoder::frozen));
        Ok(Self { files: self.files.clone(), ..frozen })
    }

    /// The size of what a copy would take.
    pub fn bytes(&self) -> usize {
        self.model.bytes() + self.encoder.as_ref().map_or(0, Encoder::history_bytes)
    }

    /// A copy, unless it does not fit in memory.
    pub fn try_clone(&self) -> Result<Self> {
        self.model.require_copy().map(|()| self.clone())
    }
}

/// Refuses history of the label, unless rows have exactly one of their `targets`.
fn check_targets(encoder: &Encoder, targets: usize) -> Result<()> {
    let Some(name) = encoder.label_feature().filter(|_| targets != 1) else { return Ok(()) };
    Err(Error::Parameter(format!(
        "the history feature {name:?} is of the label, so it needs one label for each row, and \
         there are {targets}; give y, or name the feature's column"
    )))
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
