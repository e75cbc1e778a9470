//! A replay from its first block to its results, with checkpoints on the way.

use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use onepass_core::base::store::{AtomicFile, Stored};
use onepass_core::data::late_labels::Waiting;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};

use super::holdouts::Holdouts;
use super::ordered::SharedEncoder;
use super::results::Results;
use super::stages::{self, BlockBuffers, RunContext};
use super::state::{Checkpoint, RunningModel};
use crate::driver::counts::extend_distinct;
use crate::driver::coverage::Coverage;
use crate::driver::labels::classes::list;
use crate::driver::monitor::{Monitor, Progress};
use crate::driver::options::Controls;
use crate::driver::scheduler::{self, BlockReader, Ending};
use crate::output::{Spool, Writer};
use crate::source::{Position, Source};

/// What a replay gives.
pub struct Replayed {
    /// The models, in the order in which they came.
    pub pipelines: Vec<Pipeline>,
    /// How they did.
    pub results: Results,
    /// Where to go on, if the run ended at [`Controls::max_rows`].
    pub rest: Option<Position>,
    /// The last checkpoint and the predictions, for the caller to commit with its own files.
    pub drafts: Vec<AtomicFile>,
}

pub struct Run<'a> {
    source: Source,
    state: Checkpoint,
    controls: &'a Controls,
    writer: Option<Writer>,
    /// By encoder.
    holdouts: Vec<Holdouts>,
    /// Files that are written and not in place yet.
    drafts: Vec<AtomicFile>,
}

impl<'a> Run<'a> {
    pub fn new(mut source: Source, state: Checkpoint, controls: &'a Controls) -> Result<Self> {
        let own: HashSet<String> = state.setup.columns().cloned().collect();
        let schemas = Vec::from_iter(state.ordered.encoders.iter().map(|e| e.encoder.schema()));
        source.select(move |name| own.contains(name) || schemas.iter().any(|s| s.reads(name)));

        let path = controls.predictions.as_deref();
        let mut drafts = Vec::new();
        let spool = match (&controls.checkpoint, state.spooled) {
            (Some(checkpoint), Some(mark)) => Some(Spool::resume(checkpoint, mark)?),
            (Some(checkpoint), None) if path.is_some() => {
                let (spool, draft) = Spool::create(checkpoint)?;
                drafts.push(draft);
                Some(spool)
            }
            _ => None,
        };
        let names = state.output.names.clone();
        let writer = (path.is_some() || spool.is_some()).then(|| Writer::open(path, names, spool));
        let holdouts = Holdouts::of_run(&state);
        Ok(Self { source, state, controls, holdouts, writer: writer.transpose()?, drafts })
    }

    /// Reads the rest of the log, or as much as the controls allow.
    pub fn complete(mut self, monitor: &mut Monitor) -> Result<Replayed> {
        // An earlier checkpoint stays until this run has something to show.
        let is_vacant = |path: &Path| !path.metadata().is_ok_and(|file| file.len() > 0);
        if self.controls.checkpoint.as_deref().is_some_and(is_vacant) {
            self.save_checkpoint()?;
        }
        self.learn_log(monitor)?;
        extend_distinct(&mut self.state.results.notes, self.source.notes());
        self.draft_checkpoint()?;

        let Checkpoint { setup, ordered, results, .. } = &mut self.state;
        if setup.has_groups() {
            results.end_group();
        }
        extend_distinct(&mut results.notes, &ordered.notes);
        results.notes.extend(ordered.waits.note());
        results.set_classes(&ordered.classes);
        self.finish_predictions()?;

        let Checkpoint { setup, ordered, models, mut results, finished, .. } = self.state;
        for (model, held_out) in self.holdouts.into_iter().flat_map(Holdouts::finish) {
            results.models[model].held_out = Some(held_out);
        }
        let classes = ordered.classes.labels();
        let unshared = |SharedEncoder { encoder, queue, pending, .. }| {
            (encoder, Waiting::new(queue, pending, classes))
        };
        let encoders: Vec<_> = ordered.encoders.into_iter().map(unshared).collect();
        let pipeline = |RunningModel { mut model, encoder, notes, mut files, .. }| {
            results.name_positive(&mut model);
            if !model.is_frozen() {
                model.log_options = setup.log_options();
                files.extend(self.source.marks());
            }
            let (encoder, waiting) = &encoders[encoder];
            let waiting = waiting.with_notes(notes);
            Pipeline { model, encoder: Some(encoder.clone()), waiting, files }
        };
        let mut pipelines: Vec<_> = models.into_iter().map(pipeline).collect();
        if setup.has_groups() && !setup.options.fixed {
            pipelines.iter_mut().try_for_each(Pipeline::end_group)?;
        }
        results.notes.extend(pipelines.first().and_then(waiting_note));
        let rest = (!finished).then_some(ordered.position);
        Ok(Replayed { pipelines, results, rest, drafts: self.drafts })
    }

    fn learn_log(&mut self, monitor: &mut Monitor) -> Result<()> {
        let controls = self.controls;
        // With a checkpoint to save, an interrupt waits for the blocks that are under way.
        let saves = controls.checkpoint.is_some();
        let fixed = self.state.ordered.encoders.first().filter(|_| self.state.setup.options.fixed);
        let context = RunContext {
            coverage: fixed.map(|shared| Coverage::new(&shared.encoder)),
            controls,
            threads: scheduler::threads(controls.threads),
            progress: Progress::new(self.source.total()),
            interrupt: if saves { &|| Ok(()) } else { monitor.interrupt },
            at_row_limit: AtomicBool::new(false),
        };
        let buffers = scheduler::buffers(context.threads, || BlockBuffers::new(&self.state));
        while !self.state.finished {
            let started = Instant::now();
            let is_due = || saves && started.elapsed().as_secs_f64() >= controls.checkpoint_seconds;
            let mut interrupted = false;
            let mut supervise = || match monitor.poll(&context.progress) {
                Err(Error::Interrupted) if saves => {
                    interrupted = true;
                    Ok(false)
                }
                polled => polled.map(|()| !is_due()),
            };
            let reader = BlockReader {
                caller_only: self.source.needs_caller(),
                read: &mut |to: &BlockBuffers| self.source.read(&mut to.prepared.write().block),
            };
            let graph =
                stages::graph(&mut self.state, &mut self.holdouts, self.writer.as_mut(), &context);
            match graph.run(&buffers, context.threads, reader, &mut supervise) {
                Err(Error::Interrupted) if context.at_row_limit.load(Relaxed) => break,
                ending => self.state.finished = ending? == Ending::Finished,
            }
            if interrupted || !self.state.finished {
                self.save_checkpoint()?;
            }
            if interrupted {
                return Err(Error::Interrupted);
            }
        }
        self.state.results.notes.extend(context.coverage.and_then(Coverage::into_note));
        Ok(())
    }

    fn save_checkpoint(&mut self) -> Result<()> {
        extend_distinct(&mut self.state.results.notes, self.source.notes());
        self.draft_checkpoint()?;
        AtomicFile::commit(self.drafts.drain(..))
    }

    fn draft_checkpoint(&mut self) -> Result<()> {
        let Some(path) = &self.controls.checkpoint else { return Ok(()) };
        self.state.spooled = self.writer.as_ref().map_or(Ok(None), Writer::secure)?;
        self.drafts.push(self.state.draft(path)?);
        Ok(())
    }

    /// Rewrites the predictions if the whole log has other classes, or another positive one, than
    /// its leading rows showed.
    fn finish_predictions(&mut self) -> Result<()> {
        let Some(mut writer) = self.writer.take() else { return Ok(()) };
        let classes = self.state.ordered.classes.labels().clone();
        let names = self.state.output_schema(&classes)?.names;
        let Checkpoint { models, results, output, .. } = &mut self.state;
        let outputs: Vec<_> = models.iter().map(RunningModel::output).collect();
        let late = output.lacks(&classes);
        if !late.is_empty() && writer.can_widen() {
            writer = writer.widened(names, |row, style, out| {
                output.widen(row, &classes, &outputs, style, out);
            })?;
        } else if !late.is_empty() {
            results.notes.push(format!(
                "the predictions went to a stream, so classes that came late have no column: {}; \
                 write them to a file",
                list(late)
            ));
        } else if results.is_reversed() && writer.can_widen() {
            writer = writer.widened(names, |row, style, out| {
                output.reverse(row, &outputs, style, out);
            })?;
        } else if results.is_reversed() {
            results.class_rows = None;
            results.notes.push(format!(
                "the predictions went to a stream, so the first rows settled the positive class; \
                 the whole log points to {}, which --positive can name",
                classes[0]
            ));
        }
        self.drafts.extend(writer.finish(&mut results.notes)?);
        Ok(())
    }
}

/// What a user should know about the labels that outlast the log, if any do.
fn waiting_note(pipeline: &Pipeline) -> Option<String> {
    let waiting = pipeline.waiting.queue.waiting() as u64;
    let start = match waiting {
        0 => return None,
        1 => "1 label had not arrived by the last row, and waits".into(),
        _ => format!("{waiting} labels had not arrived by the last row, and wait"),
    };
    let doubt = match pipeline.model.rows_learned() {
        0 => "; the log is shorter than its delay, so nothing has been learned yet".into(),
        learned if learned < waiting => format!(
            "; the log is short beside its delay, so the {learned} that were learned may not be typical"
        ),
        _ => String::new(),
    };
    Some(format!("{start} in the model for its next log{doubt}"))
}
