//! The ways to begin a replay: on a new log, on one shard of it, or from a checkpoint.

mod block;
mod ordered;
mod results;
mod run;
mod stages;
mod state;

use std::collections::HashSet;

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::learn::settings::Task;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};

use super::labels::Setup;
use super::monitor::Monitor;
use super::options::{Controls, Options, TaskChoice};
use crate::source::{Block, Source, Step};
pub use results::Results;
pub use run::Replayed;
use run::Run;
use state::Candidate;
pub use state::Checkpoint;

/// The task and the classes are inferred from this many leading rows.
const SAMPLE_ROWS: usize = 10_000;

/// A log whose leading rows have been looked at.
pub struct Replay {
    source: Source,
    sample: RecordList,
    setup: Setup,
}

impl Replay {
    /// Reads the sample and infers the task. A run with checkpoints must be `resumable`.
    pub fn open(
        mut source: Source,
        options: Options,
        resumable: bool,
        monitor: &Monitor,
    ) -> Result<Self> {
        options.check()?;
        if resumable {
            source.track();
        }
        let mut unread: HashSet<String> = options.ignored.iter().cloned().collect();
        unread.retain(|name| options.columns().all(|own| own != name));
        source.select(move |name| !unread.contains(name));
        let sample = source.sample(SAMPLE_ROWS, &mut || monitor.is_interrupted())?;
        if sample.is_empty() {
            return Err(no_rows(&mut source));
        }
        let setup = Setup::infer(options, source.roles()?, &sample)?;
        Ok(Self { source, sample, setup })
    }

    /// What the models must learn from.
    pub fn task(&self) -> Task {
        self.setup.task()
    }

    /// Settles the classes, and starts the pipelines that are new.
    fn start(&mut self, pipelines: Vec<(String, Pipeline)>) -> Result<Vec<Candidate>> {
        let asked = self.setup.options.task;
        let models: Vec<_> = pipelines.iter().map(|(_, pipeline)| &pipeline.model).collect();
        self.setup.find_classes(&models, &self.sample)?;
        let start = |(name, mut pipeline): (String, Pipeline)| {
            if pipeline.model.task() != self.task() {
                let model = &pipeline.model.spec().name;
                let task = format!("{:?}", self.task()).to_lowercase();
                return Err(Error::Parameter(format!("{model} is not a model for {task}")));
            }
            let (encoder, model) = pipeline.parts()?;
            if let Some(task @ (TaskChoice::Binary | TaskChoice::Multiclass)) = asked {
                model.set_binary(task == TaskChoice::Binary);
            }
            model.positive = self.setup.classes.given_positive().cloned();
            let is_new = !encoder.is_started();
            if is_new {
                encoder.check_header(self.sample.fields())?;
            }
            self.setup.withheld().for_each(|column| encoder.exclude(column));
            self.setup.options.label.iter().for_each(|label| encoder.set_label(label));
            if !pipeline.is_started() {
                pipeline.start(&self.sample)?;
            }
            Ok(Candidate { name, pipeline, is_new })
        };
        pipelines.into_iter().map(start).collect()
    }

    /// Settles what all shards of the log must share, for [`replay_shard`]. With `primed`, that
    /// includes the sample's columns and dense places, so that the shards' models can be merged.
    pub fn prepare(
        mut self,
        pipelines: Vec<(String, Pipeline)>,
        primed: bool,
    ) -> Result<(Vec<Pipeline>, Setup)> {
        let mut pipelines: Vec<_> =
            self.start(pipelines)?.into_iter().map(|candidate| candidate.pipeline).collect();
        for encoder in pipelines.iter_mut().filter_map(|p| p.encoder.as_mut()).filter(|_| primed) {
            encoder.prime(&self.sample);
        }
        Ok((pipelines, self.setup))
    }

    /// Has each named pipeline predict each row and then learn from it.
    pub fn run(
        mut self,
        pipelines: Vec<(String, Pipeline)>,
        controls: &Controls,
        monitor: &mut Monitor,
    ) -> Result<Replayed> {
        let candidates = self.start(pipelines)?;
        drop(self.sample);
        let state = Checkpoint::new(self.setup, candidates, controls.request.clone())?;
        Run::new(self.source, state, controls)?.complete(monitor)
    }
}

/// Goes on with prepared pipelines over one shard, from [`Controls::start`].
pub fn replay_shard(
    mut source: Source,
    mut setup: Setup,
    pipelines: Vec<(String, Pipeline)>,
    controls: &Controls,
    monitor: &mut Monitor,
) -> Result<Replayed> {
    if controls.start.is_some() || controls.max_rows.is_some() {
        source.resume(&controls.start.unwrap_or_default(), &mut || monitor.is_interrupted())?;
    }
    // Other shards may have shown the models classes that the sample did not.
    for label in pipelines.iter().flat_map(|(_, pipeline)| pipeline.model.classes().labels()) {
        setup.classes.column(label, usize::MAX);
    }
    let candidates =
        pipelines.into_iter().map(|(name, pipeline)| Candidate { name, pipeline, is_new: false });
    let state = Checkpoint::new(setup, candidates.collect(), String::new())?;
    Run::new(source, state, controls)?.complete(monitor)
}

/// Goes on from a checkpoint, which [`Controls::checkpoint`] names.
pub fn resume(
    mut source: Source,
    state: Checkpoint,
    controls: &Controls,
    monitor: &mut Monitor,
) -> Result<Replayed> {
    if controls.predictions.is_some() && state.spooled.is_none() {
        return Err(Error::Parameter(
            "the run of this checkpoint kept no predictions, so they cannot be written now".into(),
        ));
    }
    source.resume(&state.ordered.position, &mut || monitor.is_interrupted())?;
    Run::new(source, state, controls)?.complete(monitor)
}

/// Why a source whose sample is empty has no rows.
fn no_rows(source: &mut Source) -> Error {
    let mut block = Block::default();
    while let Ok(Step::Chunk) = source.read(&mut block) {
        if let Some(row) = block.bad_rows().first() {
            return Error::Input(row.to_string());
        }
    }
    Error::Input("the log has no rows".into())
}
