//! Everything that a run carries from block to block, which is what a checkpoint holds.

use std::sync::Arc;

use onepass_core::base::store::Stored;
use onepass_core::data::label::Label;
use onepass_core::data::late_labels::{PendingNotes, Waiting};
use onepass_core::eval::Baseline;
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{LearnedFiles, Model};
use onepass_core::{Result, stored_as};

use super::ordered::{OrderedStage, SharedEncoder};
use super::results::Results;
use super::schedule::Warmup;
use super::snapshots::Snapshots;
use super::timeline::Timeline;
use crate::driver::labels::Setup;
use crate::output::{Mark, OutputSchema, prediction_columns};

/// A started pipeline that is about to enter a run.
pub(super) struct Candidate {
    pub name: String,
    pub pipeline: Pipeline,
    /// Whether it had never seen data before this run, so that it can share an encoder.
    pub is_new: bool,
}

/// A model, and the position of the encoder whose rows it learns from.
pub(super) struct RunningModel {
    pub model: Model,
    pub encoder: usize,
    /// Its notes on the rows that wait with that encoder.
    pub notes: PendingNotes,
    /// Those that it had learned before this run.
    pub files: LearnedFiles,
    /// Its frozen copy from the last refresh.
    pub snapshot: Option<Arc<Model>>,
}

stored_as!(RunningModel {
    "model" => model,
    "group" => encoder,
    #[serde(default)] "notes" => notes,
    #[serde(default)] "files" => files,
    #[serde(default)] "snapshot" => snapshot,
});

impl RunningModel {
    /// What it predicts for each row.
    pub fn output(&self) -> Output {
        self.model.full_output()
    }
}

/// A run between two blocks.
pub struct Checkpoint {
    /// What the caller asked for, in its own words.
    pub request: String,
    /// Whether the whole input has been read.
    pub finished: bool,
    pub(super) setup: Setup,
    pub(super) ordered: OrderedStage,
    pub(super) models: Vec<RunningModel>,
    pub(super) baseline: Baseline,
    pub(super) results: Results,
    pub(super) output: OutputSchema,
    /// The predictions so far, if they are kept.
    pub(super) spooled: Option<Mark>,
}

stored_as!(Checkpoint {
    "request" => request,
    "finished" => finished,
    "setup" => setup,
    "gate" => ordered,
    "lanes" => models,
    "trivial" => baseline,
    "tally" => results,
    "sheet" => output,
    "spooled" => spooled,
});

impl Stored for Checkpoint {
    const SIGNATURE: [u8; 8] = *b"ONEPCKPT";
    const NOUN: &'static str = "checkpoint";
}

impl Checkpoint {
    /// The state before the first row.
    pub(super) fn new(setup: Setup, candidates: Vec<Candidate>, request: String) -> Result<Self> {
        let mut state = Self {
            request,
            finished: false,
            ordered: OrderedStage {
                classes: setup.classes.clone(),
                warmup: Warmup::new(&setup),
                ..OrderedStage::default()
            },
            models: Vec::new(),
            baseline: Baseline::new(setup.options.log.negative_rate, setup.options.fixed),
            results: Results::new(&setup),
            output: OutputSchema::new(&[]),
            spooled: None,
            setup,
        };
        let encoders = &mut state.ordered.encoders;
        let mut shareable = Vec::new();
        for Candidate { name, pipeline, is_new } in candidates {
            let own = pipeline.encoder()?.clone();
            let queue = pipeline.waiting.queue_for(state.setup.classes.labels());
            let Pipeline { model, waiting: Waiting { rows, notes, .. }, files, .. } = pipeline;
            let is_equal = |&index: &usize| {
                let other = &encoders[index].encoder;
                is_new && other.settings() == own.settings() && other.layout() == own.layout()
            };
            let encoder = shareable.iter().copied().find(is_equal).unwrap_or_else(|| {
                shareable.extend(is_new.then_some(encoders.len()));
                encoders.push(SharedEncoder {
                    encoder: own,
                    queue,
                    pending: Arc::unwrap_or_clone(rows),
                    lacks_labels: model.rows_learned() == 0,
                    snapshots: Snapshots::new(&state.setup, model.rows_learned()),
                });
                encoders.len() - 1
            });
            state.results.add_model(name, &model, &state.setup);
            state.models.push(RunningModel { model, encoder, notes, files, snapshot: None });
        }
        state.results.report_losses(state.models.iter().map(|own| &own.model));
        let first = encoders.first().map(|shared| &shared.encoder);
        state.results.timeline = Timeline::new(&state.setup, first);
        state.output = state.output_schema(state.setup.classes.labels())?;
        Ok(state)
    }

    /// What its models learn from.
    pub fn task(&self) -> Task {
        self.models.first().map_or(self.setup.task(), |own| own.model.task())
    }

    /// The columns of the predictions file while there are these `classes`.
    pub(super) fn output_schema(&self, classes: &[Label]) -> Result<OutputSchema> {
        let mut schema = OutputSchema::new(&self.setup.options.ids);
        for (RunningModel { model, .. }, results) in self.models.iter().zip(&self.results.models) {
            let name = (self.models.len() > 1).then_some(results.name.as_str());
            schema.add(name, model, classes, prediction_columns(model, classes.len())?);
        }
        Ok(schema)
    }
}
