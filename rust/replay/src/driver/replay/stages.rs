//! The stages that each block of a replay passes.
//!
//! parse and hash → admit → for each model, learn → evaluate; and, from all models, format → write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use onepass_core::base::parallel;
use onepass_core::data::dataset::Interrupt;
use onepass_core::encode::Schema;
use onepass_core::eval::{Baseline, Evaluator};
use onepass_core::learn::learner::Output;
use onepass_core::{Error, Result};
use parking_lot::{Mutex, RwLock};

use super::block::PreparedBlock;
use super::ordered::OrderedStage;
use super::results::ModelResults;
use super::state::{Checkpoint, RunningModel};
use crate::driver::columns::require_columns;
use crate::driver::labels::Setup;
use crate::driver::monitor::Progress;
use crate::driver::options::Controls;
use crate::driver::scheduler::StageGraph;
use crate::output::{Listing, OutputSchema, RowBuffer, Style, Writer, prediction_columns};
use crate::with_records;

/// A slow learner is asked to stop after at most this many rows.
const ROWS_PER_CHECK: usize = 1024;

/// One model's predictions for the good rows of a block.
#[derive(Default)]
struct Predictions {
    /// By span: the predictions, and their number per row.
    spans: Vec<(Vec<f64>, usize)>,
    seconds: f64,
}

/// The reused buffers of one block. The stages order all access, so no lock is ever waited for.
pub struct BlockBuffers {
    pub prepared: RwLock<PreparedBlock>,
    /// By model.
    predictions: Vec<RwLock<Predictions>>,
    text: Mutex<RowBuffer>,
}

impl BlockBuffers {
    pub fn new(state: &Checkpoint) -> Self {
        let mut prepared = PreparedBlock::default();
        prepared.by_encoder.resize_with(state.ordered.encoders.len(), Default::default);
        let predictions = state.models.iter().map(|_| RwLock::default()).collect();
        Self { prepared: RwLock::new(prepared), predictions, text: Mutex::default() }
    }
}

/// What the stages share besides the state.
pub struct RunContext<'a> {
    pub controls: &'a Controls,
    pub threads: usize,
    pub progress: Progress,
    pub interrupt: Interrupt<'a>,
    /// Set when the run is cut off at [`Controls::max_rows`].
    pub at_row_limit: AtomicBool,
}

pub fn graph<'a>(
    state: &'a mut Checkpoint,
    writer: Option<&'a mut Writer>,
    context: &'a RunContext,
) -> StageGraph<'a, BlockBuffers> {
    let Checkpoint { setup, ordered, models, baseline, results, output, .. } = state;
    let setup = &*setup;
    let mut graph = StageGraph::<BlockBuffers>::new();

    // The ordered stage hands the parallel one each new state of the encoders.
    let published = Arc::new(Mutex::new(schemas(ordered)));
    let latest = published.clone();
    let parsed = graph.parallel(&[], move |buffers| {
        let schemas = latest.lock().clone();
        parse(setup, &schemas, &mut buffers.prepared.write())
    });
    let counts = &mut results.counts;
    let admitted = graph.ordered(&[parsed], move |buffers| {
        let Controls { max_rows, skip_bad_rows, .. } = *context.controls;
        if max_rows.is_some_and(|most| counts.rows + counts.skipped >= most.max(1)) {
            context.at_row_limit.store(true, Relaxed);
            return Err(Error::Interrupted);
        }
        let prepared = &mut *buffers.prepared.write();
        ordered.admit(setup, skip_bad_rows, counts, prepared)?;
        *published.lock() = schemas(ordered);
        context.progress.set(counts.rows, prepared.block.done());
        Ok(())
    });

    let mut learned = Vec::new();
    for (index, (model, results)) in models.iter_mut().zip(&mut results.models).enumerate() {
        let output = model.output();
        learned.push(graph.ordered(&[admitted], move |buffers| {
            let out = &mut buffers.predictions[index].write();
            parallel::at_most(context.threads, || {
                learn(model, &buffers.prepared.read(), out, context.interrupt)
            })
        }));
        graph.ordered(&[learned[index]], move |buffers| {
            evaluate(results, output, &buffers.prepared.read(), &buffers.predictions[index].read());
            Ok(())
        });
    }
    if let Some(evaluator) = &mut results.baseline {
        let mut scratch = Vec::new();
        graph.ordered(&[admitted], move |buffers| {
            evaluate_baseline(baseline, evaluator, &buffers.prepared.read(), &mut scratch);
            Ok(())
        });
    }
    let (label_order, timeline) = (&mut results.label_order, &mut results.timeline);
    graph.ordered(&[admitted], move |buffers| {
        let prepared = buffers.prepared.read();
        let classes = prepared.spans.last().map_or(0, |span| span.classes.len());
        label_order.add(&prepared.labels.targets, classes);
        timeline.add(setup, &prepared);
        Ok(())
    });
    if let Some(writer) = writer {
        let output = &*output;
        let style = writer.style();
        let widens = writer.can_widen();
        let formatted = graph.parallel(&learned, move |buffers| {
            format(output, style, widens, buffers);
            Ok(())
        });
        graph.ordered(&[formatted], move |buffers| writer.write(&buffers.text.lock()));
    }
    graph
}

fn schemas(ordered: &OrderedStage) -> Vec<Arc<Schema>> {
    ordered.encoders.iter().map(|shared| shared.encoder.schema()).collect()
}

fn parse(setup: &Setup, schemas: &[Arc<Schema>], prepared: &mut PreparedBlock) -> Result<()> {
    let PreparedBlock { block, labels, by_encoder, .. } = prepared;
    block.parse()?;
    require_columns(block, setup.columns())?;
    labels.read(setup, block);
    with_records!(block, records => {
        for (schema, own) in schemas.iter().zip(by_encoder) {
            schema.encode(records, &mut own.encoded);
        }
    });
    Ok(())
}

fn learn(
    RunningModel { model, encoder, notes, .. }: &mut RunningModel,
    prepared: &PreparedBlock,
    out: &mut Predictions,
    interrupt: Interrupt,
) -> Result<()> {
    let start = Instant::now();
    let own = &prepared.by_encoder[*encoder];
    let batch = own.batch(model.target_len());
    out.spans.resize_with(prepared.spans.len(), Default::default);
    for (span, (values, columns)) in prepared.spans.iter().zip(&mut out.spans) {
        *columns = prediction_columns(model, span.classes.len())?;
        values.resize(span.records.len() * *columns, 0.0);
        let mut unwritten = &mut values[..];
        let all = own.steps.of_rows(span.records.clone());
        for first in all.clone().step_by(ROWS_PER_CHECK) {
            interrupt()?;
            let steps = first..all.end.min(first + ROWS_PER_CHECK);
            let actions = &own.steps.actions[steps.clone()];
            let scored = actions.iter().filter(|action| action.scores()).count();
            let out = unwritten.split_off_mut(..scored * *columns).unwrap_or_default();
            match own.late_rows {
                None => model.learn_block(batch.slice(steps), &span.classes, out)?,
                Some(_) => {
                    model.learn_late(batch.slice(steps), actions, notes, &span.classes, out)?
                }
            }
        }
        prepared.keep_good_rows(span, *columns, values);
    }
    out.seconds = start.elapsed().as_secs_f64();
    Ok(())
}

fn evaluate(
    results: &mut ModelResults,
    output: Output,
    prepared: &PreparedBlock,
    predictions: &Predictions,
) {
    results.seconds += predictions.seconds;
    for (span, (values, _)) in prepared.spans.iter().zip(&predictions.spans) {
        match &mut results.evaluator {
            Some(evaluator) => evaluator.add(prepared.scored(span, values)),
            None if output == Output::Transform => {}
            None => values.iter().for_each(|&value| {
                let assignment = match output {
                    Output::Score if value < 0.0 => -1,
                    Output::Score => 1,
                    _ => value as i64,
                };
                *results.assignments.entry(assignment).or_default() += 1;
            }),
        }
    }
}

fn evaluate_baseline(
    baseline: &mut Baseline,
    evaluator: &mut Evaluator,
    prepared: &PreparedBlock,
    predictions: &mut Vec<f64>,
) {
    for span in &prepared.spans {
        let columns = span.classes.len().max(1);
        predictions.resize(span.records.len() * columns, 0.0);
        let steps = &prepared.by_encoder[0].steps;
        baseline.learn(steps, steps.of_rows(span.records.clone()), span.classes.len(), predictions);
        prepared.keep_good_rows(span, columns, predictions);
        evaluator.add(prepared.scored(span, predictions));
    }
}

fn format(output: &OutputSchema, style: Style, widens: bool, buffers: &BlockBuffers) {
    let prepared = buffers.prepared.read();
    let predictions: Vec<_> = buffers.predictions.iter().map(RwLock::read).collect();
    let mut text = buffers.text.lock();
    text.clear();
    for (index, span) in prepared.spans.iter().enumerate() {
        let models = predictions.iter().map(|model| &model.spans[index]);
        let rows = Listing {
            records: &mut prepared.rows[span.rows.clone()].iter().map(|&record| record as usize),
            offsets: prepared.labels.offsets.get(span.rows.clone()).unwrap_or_default(),
            labels: &span.classes,
            widens,
            models: &Vec::from_iter(models.map(|(values, columns)| (&values[..], *columns))),
        };
        output.write(&prepared.block, rows, style, &mut text);
    }
}
