//! Everything that a run carries from block to block, which is what a checkpoint holds.

use onepass_core::base::store::Stored;
use onepass_core::data::label::Label;
use onepass_core::encode::Encoder;
use onepass_core::eval::{Evaluator, Measure};
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::classes::ClassList;
use super::delay::{Queue, Shelf};
use super::setup::Setup;
use super::tally::{Counts, Score, Tally};
use super::trivial::Trivial;
use crate::output::{Mark, OutputSchema};
use crate::source::Position;

/// An encoder, which models with equal encoders share.
#[derive(Serialize, Deserialize)]
pub(super) struct Group {
    pub encoder: Encoder,
    pub shelf: Shelf,
}

/// A model, and the group whose rows it learns from.
#[derive(Serialize, Deserialize)]
pub(super) struct Lane {
    pub model: Model,
    pub group: usize,
}

/// What changes as rows are let in, before any model sees them.
#[derive(Serialize, Deserialize)]
pub(super) struct Gate {
    pub groups: Vec<Group>,
    pub classes: ClassList,
    pub queue: Queue,
    /// Just after the last row that was let in.
    pub position: Position,
    /// The notes of things that happened on the way.
    pub notes: Vec<String>,
}

/// A run between two blocks.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    /// What the caller asked for, in its own words.
    pub request: String,
    /// Whether the whole input has been read.
    pub finished: bool,
    pub(super) setup: Setup,
    pub(super) gate: Gate,
    pub(super) lanes: Vec<Lane>,
    pub(super) trivial: Trivial,
    pub(super) tally: Tally,
    pub(super) sheet: OutputSchema,
    /// The predictions so far, if they are kept.
    pub(super) spooled: Option<Mark>,
}

impl Stored for Checkpoint {
    const SIGNATURE: [u8; 8] = *b"ONEPCKPT";
    const NOUN: &'static str = "checkpoint";
}

/// A pipeline with its name, and whether it had never seen data before this run.
pub(super) struct Entrant {
    pub name: String,
    pub pipeline: Pipeline,
    pub fresh: bool,
}

pub(super) fn encoder_of(pipeline: &Pipeline) -> Result<&Encoder> {
    pipeline.encoder.as_ref().ok_or_else(no_encoder)
}

pub(super) fn no_encoder() -> Error {
    Error::Unsupported(
        "this model has learned from arrays, so it has no encoder for the rows of a log".into(),
    )
}

/// The columns of a step's prediction when there are so many classes.
pub(super) fn step_columns(model: &Model, classes: usize) -> Result<usize> {
    model.columns(Output::of_step(model.settings()), classes)
}

/// The columns of the predictions file while there are these classes.
pub(super) fn sheet(
    setup: &Setup,
    lanes: &[Lane],
    scores: &[Score],
    labels: &[Label],
) -> Result<OutputSchema> {
    let mut sheet = OutputSchema::new(&setup.options.ids);
    for (Lane { model, .. }, score) in lanes.iter().zip(scores) {
        let name = (lanes.len() > 1).then_some(score.name.as_str());
        sheet.add(name, model, labels, step_columns(model, labels.len())?);
    }
    Ok(sheet)
}

impl Checkpoint {
    /// The state before the first row. The pipelines are started.
    pub(super) fn new(setup: Setup, entrants: Vec<Entrant>, request: String) -> Result<Self> {
        let (mut groups, mut lanes, mut scores) = (Vec::<Group>::new(), Vec::new(), Vec::new());
        let (mut shareable, window) = (Vec::new(), setup.options.window);
        for Entrant { name, pipeline, fresh } in entrants {
            let Pipeline { model, encoder } = pipeline;
            let encoder = encoder.ok_or_else(no_encoder)?;
            let alike = |&group: &usize| {
                let other = &groups[group].encoder;
                fresh
                    && other.settings() == encoder.settings()
                    && other.layout() == encoder.layout()
            };
            let group = shareable.iter().copied().find(alike).unwrap_or_else(|| {
                shareable.extend(fresh.then_some(groups.len()));
                groups.push(Group { encoder, shelf: Shelf::default() });
                groups.len() - 1
            });
            let measure = measure(setup.task(), model.settings().offers(Output::Probability));
            let evaluator = measure.map(|measure| Evaluator::new(measure, window));
            scores.push(Score { name, evaluator, verdicts: Default::default(), seconds: 0.0 });
            lanes.push(Lane { model, group });
        }
        let sheet = sheet(&setup, &lanes, &scores, setup.classes.labels())?;
        let tally = Tally {
            counts: Counts::default(),
            baseline: measure(setup.task(), true).map(|measure| Evaluator::plain(measure, window)),
            scores,
            label: setup.options.label.clone().filter(|_| setup.task() != Task::Unsupervised),
            classes: Vec::new(),
            notes: setup.notes.clone(),
        };
        let gate = Gate {
            groups,
            classes: setup.classes.clone(),
            queue: Queue::default(),
            position: Position::default(),
            notes: Vec::new(),
        };
        let trivial = Trivial::default();
        Ok(Self {
            request,
            finished: false,
            setup,
            gate,
            lanes,
            trivial,
            tally,
            sheet,
            spooled: None,
        })
    }
}

fn measure(task: Task, probabilities: bool) -> Option<Measure> {
    match task {
        Task::Classification if probabilities => Some(Measure::Probabilities),
        Task::Classification => Some(Measure::Scores),
        Task::Regression => Some(Measure::Values),
        Task::Unsupervised => None,
    }
}
