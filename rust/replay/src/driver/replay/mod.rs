//! The ways to begin a replay: on a new log, on one shard of it, or from a checkpoint.

mod block;
mod cut_off;
mod holdouts;
mod learning;
mod ordered;
mod results;
mod run;
mod schedule;
mod scoring;
mod snapshots;
mod stages;
mod starting;
mod state;
mod timeline;

use std::collections::HashSet;

use onepass_core::data::late_labels::Waiting;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::encode::EncoderSettings;
use onepass_core::eval::leaking_columns;
use onepass_core::learn::settings::Task;
use onepass_core::model::LearnedFiles;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};

use super::counts::extend_distinct;
use super::coverage::stale_history_note;
use super::labels::Setup;
use super::monitor::Monitor;
use super::options::{Controls, Options};
use crate::source::{Block, Shard, Source, Step};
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
    /// Leaves out the files that the models have `learned`, reads the sample and infers the task.
    /// A run with checkpoints must be `resumable`.
    pub fn open(
        mut source: Source,
        options: Options,
        learned: &[LearnedFiles],
        resumable: bool,
        monitor: &Monitor,
    ) -> Result<Self> {
        options.check()?;
        let mut notes = source.pass_over(if options.relearn { &[] } else { learned })?;
        if options.fixed && learned.iter().any(|files| source.overlaps(files)) {
            let note = "the model has learned from some of these files, so the metrics flatter it";
            notes.push(note.into());
        }
        if resumable {
            source.track();
        }
        let mut unread: HashSet<String> = options.ignored.iter().cloned().collect();
        unread.retain(|name| options.columns().all(|own| own != name));
        source.select(move |name| !unread.contains(name));
        let sample = source.sample(SAMPLE_ROWS, &mut || monitor.is_interrupted())?;
        if sample.is_empty() {
            require_reason_for_no_rows(&mut source)?;
        }
        let mut setup = Setup::infer(options, source.roles()?, &sample)?;
        setup.notes.extend(notes);
        Ok(Self { source, sample, setup })
    }

    /// What the models must learn from.
    pub fn task(&self) -> Task {
        self.setup.task()
    }

    /// Settles the classes, and starts the pipelines that are new.
    fn start(
        &mut self,
        mut pipelines: Vec<(String, Pipeline)>,
        monitor: &Monitor,
    ) -> Result<Vec<Candidate>> {
        for (_, pipeline) in &mut pipelines {
            self.take_up_waiting(pipeline, monitor)?;
        }
        let asked = self.setup.options.task;
        let models: Vec<_> = pipelines.iter().map(|(_, pipeline)| pipeline).collect();
        self.setup.find_classes(&models, &self.sample)?;
        let has_new = models.iter().any(|pipeline| !pipeline.is_started());
        let mut later = if has_new { self.setup.filled_in_later(&self.sample) } else { Vec::new() };
        for encoder in models.iter().filter_map(|pipeline| pipeline.encoder.as_ref()) {
            let EncoderSettings { numbers, categorical, .. } = encoder.settings();
            later.retain(|name| !numbers.contains(name) && !categorical.contains(name));
        }
        let start = |(name, pipeline)| self.candidate(name, pipeline, asked, &later);
        let candidates = pipelines.into_iter().map(start).collect::<Result<Vec<_>>>()?;
        self.setup.notes.extend((!later.is_empty()).then(|| {
            format!(
                "left out what is filled in only when the label is: {}; to keep a column, \
                 list it in --numbers or --categorical",
                quoted(&later)
            )
        }));
        self.setup.notes.extend(self.leak_note(&candidates));
        let fixed = candidates.first().filter(|_| self.setup.options.fixed);
        self.setup
            .notes
            .extend(fixed.and_then(|own| stale_history_note(own.pipeline.encoder.as_ref()?)));
        Ok(candidates)
    }

    /// Names the features that give the label away in the sample, if any do.
    fn leak_note(&self, candidates: &[Candidate]) -> Option<String> {
        let label = self.sample.find_field(self.setup.label()?)?;
        let encoders = candidates.iter().filter_map(|own| own.pipeline.encoder.as_ref());
        let is_feature = |name: &str| encoders.clone().any(|encoder| encoder.emits(name));
        let are_classes = self.task() == Task::Classification;
        let label = |row| self.setup.plain_label(self.sample.cell(row, label));
        let leaks = leaking_columns(&self.sample, label, are_classes, is_feature);
        let names = quoted(&leaks);
        let subject = if leaks.len() > 1 { "each of the columns" } else { "the column" };
        (!leaks.is_empty()).then(|| {
            format!(
                "{subject} {names} alone gives the label away; unless it is known before the \
                 label is, leave it out with --ignore"
            )
        })
    }

    /// Labels can only go on waiting by the clock that they waited by. Otherwise they have arrived.
    fn take_up_waiting(&mut self, pipeline: &mut Pipeline, monitor: &Monitor) -> Result<()> {
        let clock = pipeline.model.log_options.clock();
        if pipeline.model.is_frozen() || clock == self.setup.options.log.clock() {
            return Ok(());
        }
        if pipeline.waiting.queue.waiting() > 0 {
            let note = "this log has no delay like that of the model's last one, so the labels \
                        that waited in the model were learned before its first row";
            extend_distinct(&mut self.setup.notes, &[note.into()]);
        }
        pipeline.learn_waiting(f64::INFINITY, monitor.interrupt)?;
        pipeline.waiting = Waiting::default();
        Ok(())
    }

    /// The shards of the log, without what the models have learned.
    pub fn shards(&self) -> Result<Vec<Shard>> {
        self.source.shards()
    }

    /// Settles what all shards of the log must share, for [`replay_shard`]. With `primed`, that
    /// includes the sample's columns and dense places, so that the shards' models can be merged.
    pub fn prepare(
        mut self,
        pipelines: Vec<(String, Pipeline)>,
        primed: bool,
        monitor: &Monitor,
    ) -> Result<(Vec<Pipeline>, Setup)> {
        let candidates = self.start(pipelines, monitor)?;
        let mut pipelines = Vec::from_iter(candidates.into_iter().map(|own| own.pipeline));
        let learning = pipelines.iter_mut().filter(|own| !own.model.is_frozen());
        learning.for_each(|pipeline| pipeline.files.extend(self.source.marks()));
        for pipeline in pipelines.iter_mut().filter(|own| primed && own.encoder.is_some()) {
            pipeline.encoder()?.check_merges()?;
            pipeline.prime(&self.sample)?;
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
        let candidates = self.start(pipelines, monitor)?;
        drop(self.sample);
        let state = Checkpoint::new(self.setup, candidates, controls.request.clone())?;
        Run::new(self.source, state, controls)?.complete(monitor)
    }
}

fn quoted(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| format!("{name:?}"))).join(", ")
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
    mut state: Checkpoint,
    controls: &Controls,
    monitor: &mut Monitor,
) -> Result<Replayed> {
    if controls.predictions.is_some() && state.spooled.is_none() {
        return Err(Error::Parameter(
            "the run of this checkpoint kept no predictions, so they cannot be written now".into(),
        ));
    }
    state.ordered.share_out_queue(state.results.rows());
    let learned = state.models.iter().filter(|_| !state.setup.options.relearn);
    source.pass_over(&Vec::from_iter(learned.map(|model| model.files.clone())))?;
    source.resume(&state.ordered.position, &mut || monitor.is_interrupted())?;
    Run::new(source, state, controls)?.complete(monitor)
}

/// Refuses a source whose sample is empty, unless that is because the models have learned its rows.
pub(super) fn require_reason_for_no_rows(source: &mut Source) -> Result<()> {
    let mut block = Block::default();
    while let Ok(Step::Chunk) = source.read(&mut block) {
        if let Some(row) = block.bad_rows().first() {
            return Err(Error::Input(row.to_string()));
        }
    }
    if source.has_passed_over() { Ok(()) } else { Err(Error::Input("the log has no rows".into())) }
}
