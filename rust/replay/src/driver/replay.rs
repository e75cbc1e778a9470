//! A replay from its sample to its results.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use onepass_core::base::store::{AtomicFile, Stored};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::encode::Encoder;
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};

use super::gate::Prepared;
use super::options::{Controls, Options};
use super::schedule::{Ending, Feed, threads_and_blocks};
use super::setup::Setup;
use super::stages::{self, Slot, Surroundings};
use super::state::{self, Checkpoint, Entrant, no_encoder};
use super::tally::{FEW_CLASSES, Tally, extend_distinct};
use super::{Meter, Watch, classes, take_sample};
use crate::output::{Spool, Writer};
use crate::source::{Position, Source};

/// The task and the classes are inferred from this many leading rows.
const SAMPLE_ROWS: usize = 10_000;
/// A file up to this size is read as one block.
const SMALL_LOG_BYTES: u64 = 128 << 10;
/// Labels that outlast the log are learned this many at a time.
const RELEASED_AT_ONCE: usize = 1024;

/// What a replay gives.
pub struct Outcome {
    /// The models, in the order in which they came.
    pub pipelines: Vec<Pipeline>,
    /// How they did.
    pub tally: Tally,
    /// Where to go on, if the run ended at [`Controls::max_rows`].
    pub rest: Option<Position>,
}

/// A log whose leading rows have been looked at.
pub struct Replay {
    source: Source,
    sample: RecordList,
    setup: Setup,
}

impl Replay {
    /// Reads the sample and infers the task.
    pub fn open(
        mut source: Source,
        options: Options,
        tracked: bool,
        watch: &mut Watch,
    ) -> Result<Self> {
        options.check()?;
        if tracked {
            source.track();
        }
        let mut unread: HashSet<String> = options.ignored.iter().cloned().collect();
        unread.retain(|name| options.columns().all(|own| own != name));
        source.select(move |name| !unread.contains(name));
        let sample = take_sample(&mut source, SAMPLE_ROWS, watch)?;
        if sample.is_empty() {
            return Err(super::no_rows(&mut source));
        }
        let setup = Setup::infer(options, source.roles()?, &sample)?;
        Ok(Self { source, sample, setup })
    }

    /// What the models must learn from.
    pub fn task(&self) -> Task {
        self.setup.task()
    }

    fn enter(&mut self, pipelines: Vec<(String, Pipeline)>) -> Result<Vec<Entrant>> {
        let models: Vec<_> = pipelines.iter().map(|(_, pipeline)| &pipeline.model).collect();
        self.setup.adopt(&models, &self.sample)?;
        let start = |(name, mut pipeline): (String, Pipeline)| {
            if pipeline.model.task() != self.task() {
                let (model, task) = (&pipeline.model.spec().name, self.task());
                let task = format!("{task:?}").to_lowercase();
                return Err(Error::Parameter(format!("{model} is not a model for {task}")));
            }
            let encoder = pipeline.encoder.as_mut().ok_or_else(no_encoder)?;
            let fresh = !encoder.is_started();
            if fresh {
                encoder.check_header(self.sample.fields())?;
            }
            self.setup.withheld().for_each(|column| encoder.exclude(column));
            self.setup.options.label.iter().for_each(|label| encoder.set_label(label));
            if !pipeline.is_started() {
                pipeline.start(&self.sample)?;
            }
            Ok(Entrant { name, pipeline, fresh })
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
            self.enter(pipelines)?.into_iter().map(|e| e.pipeline).collect();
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
        watch: &mut Watch,
    ) -> Result<Outcome> {
        let entrants = self.enter(pipelines)?;
        let is_small = self.source.total().is_some_and(|bytes| bytes <= SMALL_LOG_BYTES);
        let is_brief = is_small && self.sample.len() < SAMPLE_ROWS && entrants.len() == 1;
        drop(self.sample);
        let state = Checkpoint::new(self.setup, entrants, controls.request.clone())?;
        let spooled = controls.checkpoint.as_ref().filter(|_| controls.predictions.is_some());
        let spool = spooled.map(|path| Spool::beside(path, None)).transpose()?;
        Running { is_brief, ..Running::new(self.source, state, spool, controls)? }.run(watch)
    }
}

/// Goes on with prepared pipelines over one shard, from [`Controls::start`].
pub fn replay_shard(
    mut source: Source,
    mut setup: Setup,
    pipelines: Vec<(String, Pipeline)>,
    controls: &Controls,
    watch: &mut Watch,
) -> Result<Outcome> {
    if controls.start.is_some() || controls.max_rows.is_some() {
        source.resume(&controls.start.unwrap_or_default(), &mut || watch.is_interrupted())?;
    }
    // Other shards may have shown the models classes that the sample did not.
    for label in pipelines.iter().flat_map(|(_, pipeline)| pipeline.model.classes().labels()) {
        setup.classes.column(label, usize::MAX);
    }
    let entrants =
        pipelines.into_iter().map(|(name, pipeline)| Entrant { name, pipeline, fresh: false });
    let state = Checkpoint::new(setup, entrants.collect(), String::new())?;
    Running::new(source, state, None, controls)?.run(watch)
}

/// Goes on from a checkpoint, which [`Controls::checkpoint`] names.
pub fn resume(
    mut source: Source,
    state: Checkpoint,
    controls: &Controls,
    watch: &mut Watch,
) -> Result<Outcome> {
    if controls.predictions.is_some() && state.spooled.is_none() {
        return Err(Error::Parameter(
            "the run of this checkpoint kept no predictions, so they cannot be written now".into(),
        ));
    }
    source.resume(&state.gate.position, &mut || watch.is_interrupted())?;
    let kept = controls.checkpoint.as_ref().filter(|_| state.spooled.is_some());
    let spool = kept.map(|path| Spool::beside(path, state.spooled)).transpose()?;
    Running::new(source, state, spool, controls)?.run(watch)
}

struct Running<'a> {
    source: Source,
    state: Checkpoint,
    writer: Option<Writer>,
    controls: &'a Controls,
    /// Whether there is too little work for a second worker to pay for its start.
    is_brief: bool,
}

impl<'a> Running<'a> {
    fn new(
        mut source: Source,
        state: Checkpoint,
        spool: Option<Spool>,
        controls: &'a Controls,
    ) -> Result<Self> {
        let own: HashSet<String> = state.setup.columns().cloned().collect();
        let encoders: Vec<Encoder> =
            state.gate.groups.iter().map(|group| group.encoder.clone()).collect();
        source.select(move |name| own.contains(name) || encoders.iter().any(|e| e.reads(name)));
        let (path, names) = (controls.predictions.as_deref(), state.sheet.names.clone());
        let writer = (path.is_some() || spool.is_some()).then(|| Writer::open(path, names, spool));
        Ok(Self { source, state, writer: writer.transpose()?, controls, is_brief: false })
    }

    fn run(mut self, watch: &mut Watch) -> Result<Outcome> {
        let (threads, blocks) = threads_and_blocks(self.controls.threads);
        let (workers, blocks) = if self.is_brief { (1, 1) } else { (threads, blocks) };
        let slots: Vec<_> = (0..blocks).map(|_| Slot::new(&self.state)).collect();
        let (meter, full) = (Meter::new(self.source.total()), AtomicBool::new(false));
        // With a checkpoint to save, an interrupt waits for the blocks that are under way.
        let patient = self.controls.checkpoint.is_some();
        let interrupt = if patient { &|| Ok(()) } else { watch.interrupt };
        let around = Surroundings {
            controls: self.controls,
            threads,
            meter: &meter,
            interrupt,
            full: &full,
        };
        self.save()?;
        while !self.state.finished && !full.load(Relaxed) {
            let (started, seconds) = (Instant::now(), self.controls.checkpoint_seconds);
            let mut interrupted = false;
            let mut supervise = || match watch.look(&meter) {
                Err(Error::Interrupted) if patient => {
                    interrupted = true;
                    Ok(false)
                }
                looked => looked.map(|()| !patient || started.elapsed().as_secs_f64() < seconds),
            };
            let caller_only = self.source.needs_caller();
            let read = &mut |slot: &Slot| self.source.read(&mut slot.prepared.write().block);
            let plan = stages::plan(&mut self.state, self.writer.as_mut(), &around);
            let ending = plan.run(&slots, workers, Feed { read, caller_only }, &mut supervise);
            drop(plan);
            match ending {
                Err(Error::Interrupted) if full.load(Relaxed) => {}
                ending => self.state.finished = ending? == Ending::Finished,
            }
            self.save()?;
            if interrupted {
                return Err(Error::Interrupted);
            }
        }
        drop(slots);
        self.finish(watch)
    }

    fn save(&mut self) -> Result<()> {
        extend_distinct(&mut self.state.tally.notes, self.source.notes());
        let Some(path) = &self.controls.checkpoint else { return Ok(()) };
        self.state.spooled = self.writer.as_ref().map_or(Ok(None), Writer::secure)?;
        self.state.save(path)
    }

    /// Gives the predictions a column for each class that came after the sample.
    fn widen(&mut self) -> Result<()> {
        let Checkpoint { setup, gate, lanes, tally, sheet, .. } = &mut self.state;
        let labels = gate.classes.labels();
        let late = sheet.lacks(labels);
        let Some(writer) = self.writer.take_if(|_| !late.is_empty()) else { return Ok(()) };
        if !writer.can_widen() {
            gate.notes.push(format!(
                "the predictions went to a stream, so classes that came late have no column: {}; \
                 write them to a file",
                classes::list(late)
            ));
            return writer.finish(&mut gate.notes).map(drop);
        }
        let names = state::sheet(setup, lanes, &tally.scores, labels)?.names;
        let outputs: Vec<_> =
            lanes.iter().map(|lane| Output::of_step(lane.model.settings())).collect();
        let wide =
            writer.widened(names, |row, style, out| sheet.widen(row, labels, &outputs, style, out));
        self.writer = Some(wide?);
        Ok(())
    }

    fn finish(mut self, watch: &mut Watch) -> Result<Outcome> {
        self.widen()?;
        let Checkpoint { mut gate, mut lanes, mut tally, finished, .. } = self.state;
        let mut notes = std::mem::take(&mut gate.notes);
        if let waiting @ 1.. = gate.queue.len() {
            let (noun, verb) = if waiting == 1 { ("label", "was") } else { ("labels", "were") };
            notes.push(format!(
                "{waiting} {noun} arrived after the last row, and {verb} learned then"
            ));
        }
        let mut work = Prepared::default();
        while gate.queue.len() > 0 {
            gate.release(RELEASED_AT_ONCE, &mut work)?;
            for lane in &mut lanes {
                (watch.interrupt)()?;
                let batch = work.batch(lane.group, lane.model.task());
                lane.model.learn_block(batch, gate.classes.labels(), &mut [])?;
            }
        }
        if !gate.classes.is_settled() {
            notes.push(FEW_CLASSES.into());
        }
        extend_distinct(&mut tally.notes, &notes);
        tally.classes = gate.classes.labels().to_vec();
        AtomicFile::commit(self.writer.map_or(Ok(None), |w| w.finish(&mut tally.notes))?)?;
        let pipelines = lanes.into_iter().map(|mut lane| {
            lane.model.positive =
                gate.classes.positive().filter(|_| gate.classes.is_settled()).cloned();
            Pipeline { model: lane.model, encoder: Some(gate.groups[lane.group].encoder.clone()) }
        });
        Ok(Outcome {
            pipelines: pipelines.collect(),
            tally,
            rest: (!finished).then_some(gate.position),
        })
    }
}
