//! The stages that each block of a replay passes.
//!
//! parse and hash → admit → for each model, learn → evaluate; and, from all models, format → write.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use onepass_core::base::parallel;
use onepass_core::data::dataset::Interrupt;
use onepass_core::encode::Schema;
use onepass_core::{Error, Result};
use parking_lot::{Mutex, RwLock};

use super::block::PreparedBlock;
use super::holdouts::Holdouts;
use super::learning::Predictions;
use super::ordered::OrderedStage;
use super::scoring::BaselineStage;
use super::state::Checkpoint;
use crate::driver::columns::require_columns;
use crate::driver::coverage::Coverage;
use crate::driver::labels::Setup;
use crate::driver::monitor::Progress;
use crate::driver::options::Controls;
use crate::driver::scheduler::StageGraph;
use crate::output::{Listing, OutputSchema, RowBuffer, Style, Writer};
use crate::with_records;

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
    /// The columns that a fixed model needs.
    pub coverage: Option<Coverage>,
    pub threads: usize,
    pub progress: Progress,
    pub interrupt: Interrupt<'a>,
    /// Set when the run is cut off at [`Controls::max_rows`].
    pub at_row_limit: AtomicBool,
}

pub fn graph<'a>(
    state: &'a mut Checkpoint,
    holdouts: &'a mut [Holdouts],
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
        let prepared = &mut buffers.prepared.write();
        parse(setup, &schemas, prepared)?;
        context.coverage.iter().try_for_each(|coverage| coverage.add(&prepared.block))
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
        let encoder = model.encoder;
        let is_detector = model.model.is_detector();
        learned.push(graph.ordered(&[admitted], move |buffers| {
            let out = &mut buffers.predictions[index].write();
            parallel::at_most(context.threads, || {
                model.take_block(setup, &buffers.prepared.read(), out, context.interrupt)
            })
        }));
        graph.ordered(&[learned[index]], move |buffers| {
            let prepared = buffers.prepared.read();
            let predictions = buffers.predictions[index].read();
            results.add(
                output,
                is_detector,
                &prepared,
                &prepared.by_encoder[encoder],
                &predictions,
            );
            Ok(())
        });
    }
    for holdouts in holdouts {
        let after = Vec::from_iter(holdouts.models.iter().map(|&model| learned[model]));
        graph.ordered(&after, move |buffers| {
            let held =
                |model: usize| std::mem::take(&mut *buffers.predictions[model].read().held.lock());
            holdouts.add(&buffers.prepared.read(), held);
            Ok(())
        });
    }
    if let Some(usual) = &mut results.baseline {
        let last_label = &mut results.last_label;
        let mut stage = BaselineStage { baseline, usual, last_label, predictions: <_>::default() };
        graph.ordered(&[admitted], move |buffers| {
            stage.add(setup, &buffers.prepared.read());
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
            models: &Vec::from_iter(models.map(|own| (&own.values[..], own.columns))),
        };
        output.write(&prepared.block, rows, style, &mut text);
    }
}
